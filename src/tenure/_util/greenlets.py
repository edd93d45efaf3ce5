"""SQLAlchemy's `greenlet_spawn`, with greenlets that are used again.

Making a greenlet costs more than all the rest of a short attempt.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]

T = TypeVar("T")

_KEPT = 100


class _Caller(greenlet):  # type: ignore[misc]
    # SQLAlchemy's `await_only` then switches to this greenlet's parent, with what is to be awaited.
    __sqlalchemy_greenlet_provider__ = True

    def run(self) -> None:
        while True:
            self._serve(*self.parent.switch())

    def _serve(self, function: Callable[..., Any], args: tuple[Any, ...], out: list[Any]) -> None:
        out.append(function(*args))


class Greenlets:
    """For one event loop that always runs on the same thread."""

    def __init__(self) -> None:
        self._idle: list[_Caller] = []

    async def spawn(self, function: Callable[..., T], /, *args: Any) -> T:
        """If `function` raises, the error ends its greenlet and is raised here."""
        if self._idle:
            caller = self._idle.pop()
        else:
            caller = _Caller()
            caller.switch()
        caller.gr_context = getcurrent().gr_context
        result: list[T] = []
        awaitable = caller.switch(function, args, result)
        while not result:
            try:
                value = await awaitable
            except BaseException as error:
                awaitable = caller.throw(type(error), error, error.__traceback__)
            else:
                awaitable = caller.switch(value)
        caller.gr_context = None
        if len(self._idle) < _KEPT:
            self._idle.append(caller)
        else:
            caller.throw()  # The collector cannot free a greenlet that is suspended.
        return result[0]
