"""A fenced transaction on an `AsyncConnection`."""

from __future__ import annotations

import asyncio
import inspect
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from tenure._attempt.attempt import Attempt
from tenure._attempt.transactions.engine_adapter import EngineAdapter
from tenure._db.dialects.base import CONNECT_WAIT
from tenure._runs import workers
from tenure._util.logs import warn_sparingly
from tenure.errors import TenureError


class AsyncAdapter(EngineAdapter):
    _cancelled = False

    def __init__(
        self, attempt: Attempt, engine: AsyncEngine, loop: asyncio.AbstractEventLoop
    ) -> None:
        super().__init__(attempt.database, attempt.lock_name, attempt.check)
        self._attempt = attempt
        self._engine = engine
        self._loop = loop

    def connect(self) -> sa.Connection:
        connection = self._engine.sync_engine.connect()
        connection.info["on_cancel"] = lambda: setattr(self, "_cancelled", True)
        return connection

    def broken(self) -> bool:
        """The job's own timeout on a statement drops the connection, but leaves no doubt."""
        return super().broken() and not self._cancelled

    def open(self) -> Any:
        return AsyncConnection(self._engine, super().open())

    def _finish_interrupt(self, interruption: Any) -> None:
        if inspect.iscoroutine(interruption):
            asyncio.run_coroutine_threadsafe(interruption, self._loop).result(CONNECT_WAIT)

    def close(self) -> None:
        dropped = super().broken() and self._database.dialect.locks_end_with_connection
        super().close()
        if dropped:
            # A cancelled task only drops its connection, and the server goes on with the statement.
            try:
                self._attempt.blocking(self._database.read, workers.evict, [self._lock_name])
            except TenureError as error:
                warn_sparingly("A cancelled job's statement may still be running: %s", error)
