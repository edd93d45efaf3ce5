"""Running synchronous code that can await, through SQLAlchemy's greenlets.

The three functions that this takes from SQLAlchemy are not in its manual, so Tenure imports them
only from here. `tests/unit/test_insides.py` fails if they change.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

from sqlalchemy.util.concurrency import await_only, greenlet_spawn, in_greenlet

__all__ = ["Greenlets", "await_only", "greenlet_spawn", "in_greenlet"]

T = TypeVar("T")

_KEPT = 100


class Greenlets:
    """`greenlet_spawn` with greenlets that are reused, for an event loop that keeps its thread.

    Making a greenlet costs more than all the rest of a short attempt (`benchmarks/greenlets.py`).
    Each one here is a `greenlet_spawn` that never returns. One task after another drives it.
    """

    def __init__(self) -> None:
        from greenlet import getcurrent  # type: ignore[import-untyped]

        self._current = getcurrent
        self._idle: list[Coroutine[Any, Any, None]] = []

    async def spawn(self, function: Callable[..., T], /, *args: Any) -> T:
        """If `function` raises, the error ends its greenlet and is raised here."""
        if self._idle:
            server = self._idle.pop()
        else:
            server = greenlet_spawn(self._serve)
            server.send(None)
        result: T = await _Call(server, (function, args, self._current().gr_context))
        if len(self._idle) < _KEPT:
            self._idle.append(server)
        else:
            with contextlib.suppress(StopIteration):
                server.send(None)  # The garbage collector cannot free a suspended greenlet.
        return result

    def _serve(self) -> None:
        returned, greenlet = _Returned(), self._current()
        while call := await_only(returned):
            greenlet.gr_context = call[2]
            returned.values.append(call[0](*call[1]))
            call = greenlet.gr_context = None


class _Returned:
    """A greenlet awaits this to pass its result to `spawn`, and to receive its next call."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def __await__(self) -> Generator[Any, Any, Any]:
        return (yield self)


class _Call:
    """Drives a greenlet's coroutine as `await` would, but only until its call has returned."""

    def __init__(self, server: Any, call: object) -> None:
        self._server = server
        self._unsent = call

    def __await__(self) -> Any:
        return self

    def __next__(self) -> object:
        call, self._unsent = self._unsent, None
        return self.send(call)

    def send(self, value: object) -> object:
        return self._unless_returned(self._server.send(value))

    def throw(self, *error: Any) -> object:
        return self._unless_returned(self._server.throw(*error))

    def _unless_returned(self, awaited: object) -> object:
        if type(awaited) is _Returned:
            raise StopIteration(awaited.values.pop())
        return awaited

    def __getattr__(self, name: str) -> Any:
        """Code that follows a task's awaits, as for a stack, reads `cr_frame` and `cr_await`."""
        return getattr(self._server, name)
