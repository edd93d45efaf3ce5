"""An async job's attempt: its waits go to the event loop, and a stop cancels its task."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy.util.concurrency import await_, greenlet_spawn, in_greenlet

from tenure._awaiting import on_thread, uncut
from tenure._context.aio.context import AsyncContext
from tenure._context.aio.http import BoundedAsyncClient
from tenure._context.aio.link import AsyncLink
from tenure._context.attempt import Attempt
from tenure._context.execution import execute
from tenure._context.interrupts import Interrupt
from tenure._context.stages import Stage
from tenure._context.stops import Halt, StageStop
from tenure._context.transactions import Link
from tenure._outcome import Ending
from tenure.errors import Stop

T = TypeVar("T")

_on_cancel: ContextVar[list[Interrupt] | None] = ContextVar("tenure_on_cancel", default=None)


class AsyncAttempt(Attempt):
    _task: asyncio.Task[Any] | None = None
    _calls = 0
    """How many of the user's functions are under way. Only they are ever cancelled."""
    _thrown: Stop | None = None

    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self.on_threads: set[Future[Any]] = set()
        self._given: set[object] = set()
        self._stage_tasks: dict[Stage, asyncio.Task[Any] | None] = {}

    async def work(self, end: Callable[[Attempt, Ending], None]) -> None:
        self._task = asyncio.current_task()
        ending = await greenlet_spawn(execute, self)
        # A run is not reported as stopped while a thread still works for it.
        while self.first_halt is not None and self.on_threads:
            await uncut(asyncio.sleep(0.01))
        end(self, ending)

    # Stops

    def tick(self) -> None:
        super().tick()
        if self._calls and self._new_stop() is not None:
            self.host.event_loop.loop.call_soon_threadsafe(self._cancel)

    def _new_stop(self) -> Stop | None:
        """Each stop cancels once, so that the job's `finally` blocks can await."""
        in_transaction = "turn" in vars(self) and self.turn.locked()
        stop = self.due(soft=not in_transaction)
        return None if stop is None or self._identity(stop) in self._given else stop

    def _identity(self, stop: Stop) -> object:
        return stop.stage if isinstance(stop, StageStop) else (str(stop), self.asked == "force")

    def _cancel(self) -> None:
        if self._calls and (stop := self._new_stop()) is not None:
            task = self._stage_tasks.get(stop.stage) if isinstance(stop, StageStop) else self._task
            if task is not None:
                self._thrown = self.giving(stop)
                task.cancel()

    def giving(self, stop: Stop) -> Stop:
        self._given.add(self._identity(stop))
        return super().giving(stop)

    def stop_behind(self, error: BaseException | None) -> Stop | None:
        if isinstance(error, asyncio.CancelledError):
            return self._thrown if self.first_halt is None else Halt(self.first_halt)
        return super().stop_behind(error)

    @contextlib.contextmanager
    def timing(self, stage: Stage) -> Iterator[None]:
        """The stage's budget cancels the task that entered it, as `asyncio.timeout` does."""
        self._stage_tasks[stage] = asyncio.current_task()
        try:
            yield
        finally:
            task = self._stage_tasks.pop(stage)
            self._given.discard(stage)
            if task and isinstance(self._thrown, StageStop) and self._thrown.stage is stage:
                task.uncancel()

    # For the context

    async def spawn(self, function: Callable[..., T], /, *args: Any) -> T:
        """Calls synchronous code of Tenure's, whose seams then await."""
        try:
            return await greenlet_spawn(function, *args)
        finally:
            if (task := asyncio.current_task()) and task.cancelling():
                await asyncio.sleep(0)  # a cancellation that had to wait arrives here

    async def interruptibly(self, function: Callable[[], T]) -> T:
        """Calls `function` on a thread. If this task is cancelled, its waits are broken off."""
        interrupts: list[Interrupt] = []

        def call() -> T:
            _on_cancel.set(interrupts)
            return function()

        future = on_thread(call)

        async def break_off() -> None:
            while not future.done():
                for interrupt in interrupts:
                    interrupt.fire()
                await asyncio.wait([future], timeout=0.05)
            future.exception()

        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            await uncut(break_off(), at_once=True)
            raise
        return future.result()

    @contextlib.contextmanager
    def interruptible(self, end: Callable[[], None], *, soft: bool = False) -> Iterator[Interrupt]:
        with super().interruptible(end, soft=soft) as interrupt:
            if (interrupts := _on_cancel.get()) is not None:
                interrupts.append(interrupt)
            yield interrupt

    @cached_property
    def http(self) -> BoundedAsyncClient:
        client = BoundedAsyncClient(self)
        self.resources.callback(lambda: await_(uncut(client.aclose())))
        return client

    # Seams

    def execute(self) -> Ending:
        return self.host.event_loop.run(self)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._calls += 1
        try:
            result = function(*args, **kwargs)
            return await_(result) if inspect.isawaitable(result) else result
        finally:
            self._calls -= 1

    def blocking(self, function: Callable[..., T], /, *args: Any) -> T:
        return await_(uncut(on_thread(function, *args))) if in_greenlet() else function(*args)

    def pause(self, duration: float) -> None:
        if in_greenlet():
            await_(asyncio.sleep(duration))
        else:
            super().pause(duration)

    def check(self) -> None:
        self.pause(0)  # a loop that never waits must still let other runs, and a stop, in
        super().check()

    def uncut(self, function: Callable[[], T]) -> T:
        return await_(uncut(greenlet_spawn(function))) if in_greenlet() else function()

    def link(self) -> Link:
        return AsyncLink(self)

    def context(self) -> Any:
        return AsyncContext(self)

    def left_work(self) -> bool:
        return bool(self.on_threads or asyncio.all_tasks(self.host.event_loop.loop))
