"""All that Tenure needs from the standard library and can reach only through private names.

`tests/unit/test_python_insides.py` fails if a new version of Python changes any of it.
"""

from __future__ import annotations

import asyncio
import atexit
import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

_WAITS_FOR_TASKS = ("_wait_for_one", "__aexit__", "acquire")
"""The coroutines in which `as_completed`, a task group, and a lock or semaphore wait."""
_POOL_MODULE = "concurrent.futures.thread"


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


def awaits_other_tasks(task: asyncio.Task[Any]) -> bool:
    """Whether the task waits only for other tasks, and not for I/O or a timer. False if unsure.

    asyncio has no public way to ask what a task awaits, so this knows its usual ways to wait.
    """
    future = getattr(task, "_fut_waiter", None)
    if future is None or future.done():
        return False
    awaited = getattr(future, "_children", [future])  # A `gather` has children.
    coroutine: Any = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_globals.get("__name__", "").startswith("asyncio."):
            if frame.f_code.co_name in _WAITS_FOR_TASKS:
                return True
            if frame.f_code.co_name == "_wait":
                awaited = frame.f_locals.get("fs", awaited)
        coroutine = getattr(coroutine, "cr_await", None)
    return all(isinstance(each, asyncio.Task) or each.done() for each in awaited)


def thread_frames() -> dict[int, FrameType]:
    """The innermost frame of each thread, by the thread's id."""
    return sys._current_frames()


def is_idle_in_pool(thread: threading.Thread) -> bool:
    """Whether the thread belongs to a `ThreadPoolExecutor`, and has no work."""
    frame = thread_frames().get(thread.ident or 0)
    return (
        frame is not None
        and frame.f_code.co_name == "_worker"
        and frame.f_globals.get("__name__") == _POOL_MODULE
    )


def asyncio_may_copy(error: BaseException) -> bool:
    """Whether asyncio would replace this error with a copy, if it left the calling thread.

    Older Pythons do that to a plain `TimeoutError` from a `ThreadPoolExecutor`.
    """
    if type(error) is not TimeoutError or sys.version_info >= (3, 14):
        return False
    if asyncio.futures._convert_future_exc(error) is error:  # type: ignore[attr-defined]
        return False
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_globals.get("__name__") == _POOL_MODULE for frame, _ in frames)


def main_thread_has_ended() -> bool:
    """`main_thread().is_alive()` does not tell: under gevent, it stays true during the exit."""
    return bool(threading._SHUTTING_DOWN)  # type: ignore[attr-defined]


def run_exit_handlers() -> None:
    """For a forked process, which ends with `os._exit` and would otherwise skip them."""
    atexit._run_exitfuncs()


def wrap_imports(block: Callable[[], AbstractContextManager[object]]) -> None:
    """From now on, each import of a new module runs in `block()`, with the imports that it causes.

    Python has no hook for the end of an import. Every import calls the function that this replaces,
    whether by a statement or through `importlib`.
    """
    machinery: Any = importlib.import_module("importlib._bootstrap")
    find_and_load = machinery._find_and_load

    def wrapped(name: str, *rest: Any) -> Any:
        if name in sys.modules:
            return find_and_load(name, *rest)
        machinery._find_and_load = find_and_load
        try:
            with block():
                return find_and_load(name, *rest)
        finally:
            machinery._find_and_load = wrapped

    machinery._find_and_load = wrapped
