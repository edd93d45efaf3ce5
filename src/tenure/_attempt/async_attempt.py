"""An async job's attempt: its waits go to the event loop, and a stop cancels its task."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from tenure._attempt.attempt import Attempt, Gate, current
from tenure._attempt.journal.async_order import AsyncOrder
from tenure._attempt.stops import AttemptStopped, Interrupt, Stage, StageStop
from tenure._attempt.transactions.adapters import EngineAdapter, TransactionAdapter
from tenure._db.dialects.base import CONNECT_WAIT
from tenure._model.messages import CleanupBegan
from tenure._model.outcome import AttemptOutcome
from tenure._runs import workers
from tenure._util.awaiting import on_thread, passing_tasks, shield
from tenure._util.greenlets import await_only, greenlet_spawn, in_greenlet
from tenure._util.logs import warn_sparingly
from tenure._util.python_insides import running_loop
from tenure.errors import Stop, TenureError


class AsyncAdapter(EngineAdapter):
    """A fenced transaction on an `AsyncConnection`."""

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
        """False if the job's own timeout dropped the connection: nothing was committed then."""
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


class AsyncGate(Gate):
    """For tasks of one event loop."""

    blocks_thread = False

    def __init__(self) -> None:
        self._opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wait(self) -> None:
        await_only(shield(self._opened))

    def open(self) -> None:
        self._opened.set_result(None)


T = TypeVar("T")

_stages_here: ContextVar[tuple[Stage, ...]] = ContextVar("tenure_stages", default=())
_on_cancel: ContextVar[list[Interrupt] | None] = ContextVar("tenure_on_cancel", default=None)


class AsyncAttempt(Attempt):
    task: asyncio.Task[Any] | None = None
    """The job's own task, which a stop cancels."""
    _calls = 0
    """How many of the user's functions are under way. Only they are ever cancelled."""
    _cancelled_for: Stop | None = None
    _order_lock: asyncio.Lock | None = None
    _cleanup_context: Context | None = None

    def __init__(self, *details: Any, loop: asyncio.AbstractEventLoop, engine: AsyncEngine) -> None:
        super().__init__(*details)
        self._loop = loop
        self._engine = engine
        self._on_threads: set[object] = set()
        self._delivered: set[object] = set()
        self._stage_tasks: dict[Stage, asyncio.Task[Any] | None] = {}

    # Stops

    def tick(self) -> None:
        super().tick()
        if self._calls and self._new_stop() is not None:
            self._loop.call_soon_threadsafe(self._cancel)

    def _new_stop(self) -> Stop | None:
        """The due stop, unless it has been delivered already.

        Each stop cancels the task only once, so that the job's `finally` blocks can await.
        """
        context = Context() if self._cleanup_context is None else self._cleanup_context.copy()
        stop = context.run(self.due_stop, soft=self.open_transaction is None)
        return None if stop is None or self._key_of(stop) in self._delivered else stop

    def _key_of(self, stop: Stop) -> object:
        if isinstance(stop, StageStop):
            return stop.stage
        return (str(stop), self.stop_request == "force", self._cleanup_context is None)

    def _target(self, stop: Stop) -> asyncio.Task[Any] | None:
        return self._stage_tasks.get(stop.stage) if isinstance(stop, StageStop) else self.task

    def _cancel(self) -> None:
        if self._calls and (stop := self._new_stop()) and (task := self._target(stop)):
            self._delivered.add(self._key_of(stop))
            self._cancelled_for = super().deliver(stop)
            task.cancel()

    def deliver(self, stop: Stop) -> Stop:
        """When a subtask or a thread meets a stop first, the job's own task hears of it at once."""
        loop = self._loop
        if running_loop() is not loop:
            loop.call_soon_threadsafe(self._cancel)
        elif asyncio.current_task() is self._target(stop):
            self._delivered.add(self._key_of(stop))
        else:
            self._cancel()
        return super().deliver(stop)

    def begin_cleanup(self, grace: float) -> None:
        super().begin_cleanup(grace)
        self._cleanup_context = copy_context()

    def stages_here(self) -> Sequence[Stage]:
        return _stages_here.get() if current.get() is self else super().stages_here()

    def stop_behind(self, error: BaseException | None) -> Stop | None:
        if isinstance(error, asyncio.CancelledError):
            return (
                self._cancelled_for if self.first_stop is None else AttemptStopped(self.first_stop)
            )
        return super().stop_behind(error)

    @contextlib.contextmanager
    def timing(self, stage: Stage) -> Iterator[None]:
        """The stage's budget cancels the task that entered it, as `asyncio.timeout` does."""
        self._stage_tasks[stage] = asyncio.current_task()
        outer = _stages_here.get()
        _stages_here.set((*outer, stage))
        try:
            yield
        finally:
            _stages_here.set(outer)
            # Tasks created in the stage may outlive it. Unless its budget has already run out, the
            # stage must not stop them later.
            if self.now() < stage.deadline:
                stage.deadline = math.inf
            task = self._stage_tasks.pop(stage)
            self._delivered.discard(stage)
            if (
                task
                and isinstance(self._cancelled_for, StageStop)
                and self._cancelled_for.stage is stage
            ):
                task.uncancel()

    def wait_for_unfinished_work(self, outcome: AttemptOutcome) -> None:
        if self.first_stop is None and outcome.kind != "timed_out":
            return
        if (
            self._has_thread_or_transaction()
            and self.first_stop is None
            and self._cleanup_context is None
        ):
            # This makes the supervisor kill the runner if the work outlasts the grace.
            self.host.send(CleanupBegan(self.id, outcome))
        while self._has_thread_or_transaction():
            await_only(shield(asyncio.sleep(0.01)))

    def track_thread(self, future: Future[Any] | asyncio.Future[Any]) -> None:
        """Counts a call on another thread as unfinished work, until its `future` is done."""
        self._on_threads.add(future)
        future.add_done_callback(self._on_threads.discard)

    def _has_thread_or_transaction(self) -> bool:
        return bool(self._on_threads or self.open_transaction)

    # For the context

    async def spawn(self, function: Callable[..., T], /, *args: Any) -> T:
        """Calls synchronous code of Tenure's, which then awaits wherever it would block."""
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
        self.track_thread(future)

        async def break_off() -> None:
            while not future.done():
                for interrupt in interrupts:
                    interrupt.fire()
                await asyncio.wait([future], timeout=0.05)
            future.exception()

        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            await shield(break_off(), at_once=True)
            raise
        return future.result()

    @contextlib.contextmanager
    def interruptible(self, end: Callable[[], None], *, soft: bool = False) -> Iterator[Interrupt]:
        with super().interruptible(end, soft=soft) as interrupt:
            if (interrupts := _on_cancel.get()) is not None:
                interrupts.append(interrupt)
            yield interrupt

    # Ways to wait

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._calls += 1
        try:
            result = function(*args, **kwargs)
            return await_only(result) if inspect.isawaitable(result) else result
        except BaseExceptionGroup:
            if self._cancelled_for is not None and self._calls == 1 and in_greenlet():
                # Since Python 3.13, a task group that fails renews our cancellation of its task.
                # The stop has been delivered, and must not also hit the cleanup or the outcome.
                with contextlib.suppress(asyncio.CancelledError):
                    await_only(asyncio.sleep(0))
            raise
        finally:
            self._calls -= 1

    def blocking(self, function: Callable[..., T], /, *args: Any) -> T:
        return await_only(shield(on_thread(function, *args))) if in_greenlet() else function(*args)

    def pause(self, duration: float) -> None:
        if in_greenlet():
            await_only(asyncio.sleep(duration))
        else:
            super().pause(duration)

    def check(self) -> None:
        # Even a job that never awaits must give a turn to other runs, and to a cancellation.
        self.pause(0)
        super().check()

    def new_order(self) -> AsyncOrder:
        return AsyncOrder(self, self._loop)

    def peers(self) -> object:
        return running_loop() if in_greenlet() else super().peers()

    def new_gate(self) -> Gate:
        return AsyncGate() if in_greenlet() else super().new_gate()

    def on_own_task(self) -> bool:
        return asyncio.current_task() is self.task

    @contextlib.contextmanager
    def in_order(self) -> Iterator[None]:
        self._order_lock = self._order_lock or asyncio.Lock()
        await_only(self._order_lock.acquire())
        try:
            yield
        finally:
            self._order_lock.release()

    def uninterrupted(self, function: Callable[[], T]) -> T:
        return await_only(shield(greenlet_spawn(function))) if in_greenlet() else function()

    def sheltered(self, function: Callable[[], T]) -> T:
        def on_its_own_task() -> T:
            task = asyncio.current_task()
            assert task is not None

            def cancel() -> None:
                self._loop.call_soon_threadsafe(task.cancel)

            with self.interruptible(cancel):
                return function()

        return self.uninterrupted(on_its_own_task) if in_greenlet() else function()

    def _engine_adapter(self) -> TransactionAdapter:
        return AsyncAdapter(self, self._engine, self._loop)

    def has_unfinished_work(self) -> bool:
        return bool(self._on_threads or passing_tasks(self._loop))
