"""A runner's event loop. It outlasts each run, so that the application can keep async clients."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar, cast

from sqlalchemy.ext.asyncio import AsyncEngine

from tenure._attempt.async_attempt import AsyncAttempt
from tenure._attempt.attempt import Attempt, current
from tenure._attempt.http import tls
from tenure._db.database import Database
from tenure._model.outcome import AttemptOutcome
from tenure._util.awaiting import passing_tasks
from tenure._util.clock import monotonic
from tenure._util.greenlets import Greenlets, greenlet_spawn
from tenure.errors import Stop

T = TypeVar("T")

End = Callable[[Attempt, AttemptOutcome], None]
ErrorHandler = Callable[[], contextlib.AbstractContextManager[None]]
"""Makes a block that handles an error in Tenure's own code."""


class EventLoop:
    def __init__(self, database: Database, execute: Callable[[Attempt], AttemptOutcome]) -> None:
        self._execute = execute
        self._database = database
        self.loop = asyncio.new_event_loop()
        # Timers must fire even if an application's test has frozen the time.
        self.loop.time = monotonic  # type: ignore[method-assign]
        self.loop.set_default_executor(_JobThreads(1000, "tenure-job"))
        self.loop.set_exception_handler(_report_unless_a_stop)
        self._thread: threading.Thread | None = None
        self._tasks: set[object] = set()
        """A loop keeps only weak references to its tasks."""
        self._greenlets = Greenlets()

    @cached_property
    def engine(self) -> AsyncEngine:
        return self._database.async_engine()

    def warm_up(self) -> None:
        """Does what would otherwise hold up the loop when a job first needs it."""
        tls()
        _ = self.engine

    def new_attempt(self, *details: Any) -> Attempt:
        if "engine" not in vars(self):
            self.warm_up()
        return AsyncAttempt(*details, loop=self.loop, engine=self.engine)

    def run(self, attempt: Attempt) -> AttemptOutcome:
        """Runs the loop on this thread until the attempt has ended."""
        task = self.loop.create_task(greenlet_spawn(self._execute, attempt))
        cast(AsyncAttempt, attempt).task = task
        task.add_done_callback(lambda _: self.loop.stop())
        self._run_until(task.done)
        return task.result()

    def submit(self, attempts: Sequence[Attempt], end: End, handling_errors: ErrorHandler) -> None:
        """Runs the attempts side by side, on a thread of the loop's own."""

        async def work(attempt: AsyncAttempt) -> None:
            # Done here and not in callbacks, each of which would cost a turn of the loop.
            attempt.task = asyncio.current_task()
            self._tasks.add(attempt.task)
            try:
                end(attempt, await self._greenlets.spawn(self._execute, attempt))
            except BaseException:
                with handling_errors():
                    raise
            finally:
                self._tasks.discard(attempt.task)

        def begin() -> None:
            for attempt in cast(Sequence[AsyncAttempt], attempts):
                self._start_task(work(attempt))

        self.loop.call_soon_threadsafe(begin)
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._run_until, args=(lambda: False,), name="tenure-loop", daemon=True
            )
            self._thread.start()

    def _start_task(self, work: Coroutine[Any, Any, None]) -> None:
        if sys.version_info >= (3, 12) and self.loop.get_task_factory() is None:
            asyncio.Task(work, loop=self.loop, eager_start=True)  # saves a turn of the loop
        else:
            self.loop.create_task(work)

    def cancel_leftovers(self) -> None:
        self._cancel(passing_tasks(self.loop))

    def _cancel(self, tasks: set[asyncio.Task[Any]]) -> None:
        if tasks:
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=10))

    def close(self) -> None:
        self._cancel(asyncio.all_tasks(self.loop))
        if "engine" in vars(self):
            self.loop.run_until_complete(self.engine.dispose())
        self.loop.close()

    def _run_until(self, done: Callable[[], bool]) -> None:
        while not done():
            # `sys.exit` in a job's subtask leaves the loop, and also reaches whoever awaits it.
            with contextlib.suppress(SystemExit):
                self.loop.run_forever()


def _report_unless_a_stop(loop: asyncio.AbstractEventLoop, problem: dict[str, Any]) -> None:
    """Ignores unread stops: when a run waits, its tasks that lost a race each end with one."""
    if not isinstance(problem.get("exception"), Stop):
        loop.default_exception_handler(problem)


class _JobThreads(ThreadPoolExecutor):
    """Tracks each attempt's threads, since cancelling `asyncio.to_thread` does not stop one."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if isinstance(attempt := current.get(), AsyncAttempt):
            attempt.track_thread(future)
        return future
