"""An async job's result file."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tenure._execution.aio.attempt import AsyncAttempt
    from tenure._execution.batch_files import BatchFile
    from tenure._execution.result_files import ResultFile


class AsyncFile:
    _file: ResultFile | BatchFile

    def __init__(
        self, attempt: AsyncAttempt, name: str, open_file: Callable[[], ResultFile | BatchFile]
    ) -> None:
        self.name = name
        self._attempt = attempt
        self._open_file = open_file
        self._opening = asyncio.Lock()

    async def write(self, data: bytes, /) -> int:
        await self  # opens it, if need be
        return await self._attempt.spawn(self._attempt.blocking, self._file.write, data)

    async def tell(self) -> int:
        await self
        return self._file.tell()

    async def close(self) -> None:
        await self
        await self.__aexit__(None)

    def __await__(self) -> Generator[Any, None, AsyncFile]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncFile:
        async with self._opening:
            if "_file" not in vars(self):
                self._file = await self._attempt.spawn(self._open_file)
        return self

    async def __aexit__(self, problem: object, *_: object) -> None:
        await self._attempt.spawn(lambda: self._file.finish(whole=problem is None))
