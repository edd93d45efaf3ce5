"""Calling Tenure's synchronous code from an event loop without blocking it."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakSet

from tenure._util.python_insides import running_loop

T = TypeVar("T")

lasting_tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
"""Tasks that belong to a resource, and so outlast the run in which they began."""


@functools.cache
def _threads() -> ThreadPoolExecutor:
    # Not the loop's small pool: calls that wait for a lock could fill it, and starve its holder.
    return ThreadPoolExecutor(1000, "tenure-async")


os.register_at_fork(after_in_child=_threads.cache_clear)


def on_thread(function: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
    loop = asyncio.get_running_loop()
    return loop.run_in_executor(_threads(), contextvars.copy_context().run, function, *args)


async def shield(work: Awaitable[T], *, at_once: bool = False) -> T:
    """Finishes `work` even if this task is cancelled.

    With `at_once`, the cancellation is then raised here. Otherwise it arrives at the next `await`.
    """
    future, cancelled = asyncio.ensure_future(work), False
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled and (task := asyncio.current_task()):
        if at_once:
            raise asyncio.CancelledError from future.exception()
        task.uncancel()
        task.cancel()
    return future.result()


def outside_a_loop(function: Callable[[], T]) -> T:
    """Calls `function` where no event loop is running: here, or else on another thread."""
    if running_loop() is None:
        return function()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def passing_tasks(loop: asyncio.AbstractEventLoop) -> set[asyncio.Task[Any]]:
    """The loop's unfinished tasks, without those that are meant to last."""
    return {task for task in asyncio.all_tasks(loop) if task not in lasting_tasks}
