"""What an async job is given: `Context`'s members, awaitable."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar, cast, overload

from tenure._api.context import BaseContext, First, checked_runs, sleep
from tenure._attempt import batches
from tenure._util.units import Duration
from tenure.errors import Misuse

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    import httpx
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

    from tenure._api.job import Job
    from tenure._api.run import Run
    from tenure._attempt.async_attempt import AsyncAttempt
    from tenure._attempt.journal.replay import Replay
    from tenure._features.children.maps import MappedRuns
    from tenure._features.files.batch_files import BatchFile
    from tenure._features.files.result_files import AsyncFile
    from tenure._model.limits import Limit

P = ParamSpec("P")
T = TypeVar("T")


class AsyncContext(BaseContext):
    """Each member does what `Context`'s does. A function given to one may be async or not."""

    _attempt: AsyncAttempt

    def check(self) -> Awaitable[None]:
        """Raises a stop that is due at once, so that a thread can call it without `await`."""
        self._attempt.raise_if_due()
        return _IfAwaited(lambda: self._attempt.spawn(self._attempt.check))

    def progress(self, done: int, total: int | None = None) -> Awaitable[None]:
        """Takes effect at once; `await` is optional."""
        self._progress(done, total)
        return _NOTHING

    def emit(self, value: object) -> Awaitable[None]:
        """Takes effect at once; `await` is optional."""
        self._emitter.emit(value)
        return _NOTHING

    async def sleep(self, seconds: Duration) -> None:
        """Sleeps, and wakes for a stop."""
        await self._attempt.spawn(sleep, self._attempt, seconds)

    async def throttle(self, limit: Limit, cost: int = 1) -> None:
        """Takes `cost` from the limit's rate, and sleeps as `sleep` does until that is possible."""
        await self._attempt.spawn(self._throttle, limit, cost)

    async def pause_limit(self, limit: Limit, seconds: Duration) -> None:
        """Holds the limit, or this run's value of it, for everyone. This run itself goes on."""
        await self._attempt.spawn(self._pause_limit, limit, seconds)

    def stage(self, name: str, budget: Duration | None = None) -> _Stage:
        """Names a phase. Past its `budget`, the block is unwound and `StageTimeout` leaves it."""
        replay = None if budget is None else self._journal.replay
        return _Stage(self._attempt, replay, self._stage(name, budget))

    def transaction(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """Commits only if this attempt holds the run and has time. A later attempt repeats it."""
        from tenure._attempt.fenced import fenced

        return _Block(self._attempt, fenced(self._attempt))

    def session(
        self, sessionmaker: Callable[..., AsyncSession] | None = None
    ) -> AbstractAsyncContextManager[AsyncSession]:
        """`transaction()` as an ORM session, which is flushed as the block ends."""
        from tenure._attempt.fenced import fenced
        from tenure._attempt.transactions.sessions import in_session

        return _Block(self._attempt, in_session(fenced(self._attempt), sessionmaker))

    @overload
    def batches(
        self,
        name: str,
        source: Iterable[T] | AsyncIterable[T],
        *,
        size: int = 500,
        total: int | None = None,
    ) -> AsyncIterator[AsyncBatch[T]]: ...
    @overload
    def batches(
        self,
        name: str,
        source: Callable[[Any, int], Awaitable[Iterable[T]] | Iterable[T]],
        *,
        size: int = 500,
        total: int | None = None,
        cursor: Callable[[T], object],
    ) -> AsyncIterator[AsyncBatch[T]]: ...
    def batches(
        self,
        name: str,
        source: Any,
        *,
        size: int = 500,
        total: int | None = None,
        cursor: Callable[[T], object] | None = None,
    ) -> AsyncIterator[AsyncBatch[T]]:
        """A loop that a later attempt continues after the last committed batch."""
        source = self._as_iterable(source)
        return _Batches(self._attempt, self._loop(name, source, size, total, cursor))

    @overload
    async def step(self, name: str, fn: Callable[[], Awaitable[T]]) -> T: ...

    @overload
    async def step(self, name: str, fn: Callable[[], T]) -> T: ...

    async def step(self, name: str, fn: Callable[[], object]) -> Any:
        """Calls `fn` and records its result. Later attempts get the record."""
        return await self._recorded(self._steps.step, name, fn)

    @overload
    async def once(
        self,
        name: str,
        fn: Callable[[AsyncConnection], Awaitable[T]],
        *,
        undo: Callable[[AsyncConnection, T], object] | None = None,
    ) -> T: ...

    @overload
    async def once(
        self,
        name: str,
        fn: Callable[[AsyncConnection], T],
        *,
        undo: Callable[[AsyncConnection, T], object] | None = None,
    ) -> T: ...

    async def once(
        self,
        name: str,
        fn: Callable[[AsyncConnection], object],
        *,
        undo: Callable[[AsyncConnection, Any], object] | None = None,
    ) -> Any:
        """A step whose writes commit together with its record: exactly once."""
        return await self._recorded(self._undos.once, name, fn, undo)

    @overload
    async def effect(
        self,
        name: str,
        fn: Callable[[str], Awaitable[T]],
        *,
        verify: Callable[[str], object] | None = None,
        idempotent: bool = False,
        undo: Callable[[str, T], object] | None = None,
    ) -> T: ...

    @overload
    async def effect(
        self,
        name: str,
        fn: Callable[[str], T],
        *,
        verify: Callable[[str], object] | None = None,
        idempotent: bool = False,
        undo: Callable[[str, T], object] | None = None,
    ) -> T: ...

    async def effect(
        self,
        name: str,
        fn: Callable[[str], object],
        *,
        verify: Callable[[str], object] | None = None,
        idempotent: bool = False,
        undo: Callable[[str, Any], object] | None = None,
    ) -> Any:
        """Calls `fn(key)` on the outside world. What may have happened is not just repeated."""
        return await self._recorded(self._undos.effect, name, fn, verify, idempotent, undo)

    def patched(self, name: str) -> Awaitable[bool]:
        """False in a run that passed this point before the call was added, and otherwise true."""
        return _Answer(lambda: self._attempt.spawn(self._journal.patched, name))

    async def start(
        self, name: str, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Run[T]:
        """Starts a child exactly once. A later attempt gets that child as it is then."""
        run: Run[T] = await self._recorded(self._children.start, name, job, args, kwargs)
        return run

    async def join(self, *runs: Run[T]) -> list[Run[T]]:
        """Waits, holding nothing, until these children have ended in any way."""
        return await self._attempt.spawn(self._join, runs)

    async def call(self, name: str, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Starts a child, waits for it, and returns its result or raises `ChildFailed`."""
        result: T = await self._recorded(
            self._joining(self._children.call), name, job, args, kwargs
        )
        return result

    async def map(
        self,
        name: str,
        job: Job[..., T],
        arguments: Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]],
        *,
        tolerate: int | None = 0,
    ) -> MappedRuns[Run[T]]:
        """What it returns can be read with `async for` too."""
        source = self._as_iterable(arguments)
        runs: MappedRuns[Run[T]] = await self._recorded(
            self._joining(self._map), name, job, source, tolerate
        )
        return runs

    @overload
    async def wait_for(
        self, name: str, *, timeout: Duration | None = None, type: type[T], note: str | None = None
    ) -> T: ...

    @overload
    async def wait_for(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any: ...

    async def wait_for(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any:
        """Waits, holding nothing, for the value of `run.signal(name)`, or raises `WaitTimeout`."""
        return await self._recorded(self._children.waiter.wait_for, name, timeout, type, note)

    async def wait_until(
        self, name: str, when: Duration | datetime, *, note: str | None = None
    ) -> None:
        """Waits, holding nothing, until an instant, or for a duration from the first time here."""
        await self._recorded(self._children.waiter.wait_until, name, when, note)

    @overload
    async def receive(
        self, name: str, *, timeout: Duration | None = None, type: type[T], note: str | None = None
    ) -> T: ...

    @overload
    async def receive(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any: ...

    async def receive(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any:
        """Waits, holding nothing, for the run's oldest unread message, or raises `WaitTimeout`."""
        return await self._recorded(self._receiver.receive, name, timeout, type, note)

    async def first(
        self,
        name: str,
        /,
        *,
        signals: Iterable[str] = (),
        children: Iterable[Run[Any]] = (),
        message: bool = False,
        timeout: Duration | None = None,
        cancel_rest: bool = False,
        note: str | None = None,
    ) -> First:
        """Waits for whichever comes first: a signal, a child's end or a message."""
        details = (signals, checked_runs(children), message, timeout, cancel_rest, note)
        return First(*await self._recorded(self._receiver.first, name, *details))

    async def restart(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        """Ends the attempt, forgets the run's records, and calls the job with these arguments."""
        await self._attempt.spawn(self._restart, args, kwargs)
        raise AssertionError("A restart always raises.")

    def _joining(self, method: Callable[..., T]) -> Callable[..., T]:
        """Wraps a method that starts children and waits for them. Other tasks may race it."""

        def call(name: str, *details: Any) -> T:
            self._journal.replay.load()
            stored = self._journal.stored_name(str(name))
            with self._children.waiter.joining([stored], has_own_record=True):
                return method(name, *details)

        return call

    def _as_iterable(self, source: Any) -> Any:
        """Turns an async iterable into a plain one, which Tenure's synchronous code can read."""
        if not isinstance(source, AsyncIterable):
            return source
        items, end = aiter(source), object()
        return iter(lambda: self._attempt.call(anext, items, end), end)

    async def _recorded(self, method: Callable[..., Any], name: str, *details: Any) -> Any:
        """Calls a synchronous method that makes a record under `name`, in a greenlet."""
        results: list[Any] = []
        # Passed on, since inside the greenlet `sys.exception()` does not show the job's error.
        self._journal.caught.handling(sys.exception())
        try:
            await self._attempt.spawn(lambda: results.append(method(name, *details)))
        except BaseException:
            if results:
                # The task was cancelled before it got its result, so it may ask for it again.
                self._journal.take_back(name)
            raise
        return results[0]

    @cached_property
    def http(self) -> httpx.AsyncClient:
        """A client whose every request, body included, ends within the budget."""
        from tenure._attempt.http import BoundedAsyncClient

        return BoundedAsyncClient(self._attempt)

    async def subprocess(self, args: Any, **options: Any) -> CompletedProcess[Any]:
        """Like `subprocess.run`. On a stop, it ends the whole process tree."""
        from tenure._attempt import subprocesses

        attempt = self._attempt
        return await attempt.interruptibly(lambda: subprocesses.run(attempt, args, **options))

    def file(self, name: str) -> AsyncFile:
        """A file for a large result. Open it with `async with`, or `await`."""
        from tenure._features.files.result_files import AsyncFile, ResultFile

        attempt = self._attempt
        return AsyncFile(attempt, name, lambda: ResultFile(attempt, self._journal, name))


class AsyncBatch(Generic[T]):
    """End it with `async with batch.transaction()` or with `await batch.done()`."""

    def __init__(self, attempt: AsyncAttempt, batch: batches.Batch[T]) -> None:
        self.items = batch.items
        self._attempt = attempt
        self._batch = batch

    def count(self, /, **amounts: int) -> None:
        """Adds to the run's counts. They commit with this batch."""
        self._batch.count(**amounts)

    def transaction(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """A fenced transaction that commits the batch's rows, position and counts together."""
        return _Block(self._attempt, self._batch.transaction())

    def session(
        self, sessionmaker: Callable[..., AsyncSession] | None = None
    ) -> AbstractAsyncContextManager[AsyncSession]:
        """`transaction`, as an `AsyncSession`."""
        from tenure._attempt.transactions.sessions import in_session

        return _Block(self._attempt, in_session(self._batch.transaction(), sessionmaker))

    def file(self, name: str) -> AsyncFile:
        """This batch's part of a result file, for `async with`, or `await`."""
        from tenure._features.files.result_files import AsyncFile

        return AsyncFile(self._attempt, name, lambda: cast("BatchFile", self._batch.file(name)))

    async def done(self) -> None:
        """Ends a batch that writes nothing, and saves its position."""
        await self._attempt.spawn(self._batch.done)


def plain_batch(batch: AsyncBatch[T]) -> batches.Batch[T]:
    return batch._batch  # noqa: SLF001


class _Batches(AsyncIterator[AsyncBatch[T]]):
    """The loop of `ctx.batches`. After `break`, an async generator would keep its stage open."""

    def __init__(self, attempt: AsyncAttempt, loop: Iterator[batches.Batch[T]]) -> None:
        self._attempt = attempt
        self._loop = loop

    async def __anext__(self) -> AsyncBatch[T]:
        batch = await self._attempt.spawn(lambda: next(self._loop, None))
        if batch is None:
            raise StopAsyncIteration
        return AsyncBatch(self._attempt, batch)


class _Block(AbstractAsyncContextManager[Any]):
    """Enters and leaves a synchronous `with` block in a greenlet, for `async with`."""

    def __init__(self, attempt: AsyncAttempt, block: AbstractContextManager[Any]) -> None:
        self._attempt = attempt
        self._block = block
        self._entered = contextlib.ExitStack()

    async def __aenter__(self) -> Any:
        try:
            return await self._attempt.spawn(self._entered.enter_context, self._block)
        except BaseException as error:
            # A cancellation may arrive just after the block has been entered.
            await self.__aexit__(type(error), error, error.__traceback__)
            raise

    async def __aexit__(self, *problem: Any) -> bool | None:
        return await self._attempt.spawn(self._entered.__exit__, *problem)


class _Stage:
    """What `ctx.stage` returns. It works in `async with`, and in a plain `with`."""

    def __init__(
        self, attempt: AsyncAttempt, replay: Replay | None, block: AbstractContextManager[Any]
    ) -> None:
        self._attempt = attempt
        self._replay = replay
        self._block = self._timed(block)

    @contextlib.contextmanager
    def _timed(self, block: AbstractContextManager[Any]) -> Iterator[None]:
        self._attempt.raise_if_due()
        with block as stage, self._attempt.timing(stage):
            yield

    def __enter__(self) -> None:
        self._block.__enter__()

    def __exit__(self, *problem: Any) -> None:
        self._block.__exit__(*problem)

    async def __aenter__(self) -> None:
        await self._attempt.spawn(self._attempt.check)
        if self._replay is not None and not self._replay.loaded:
            # Loaded here, since `__enter__` would block the event loop while it reads the records.
            await self._attempt.spawn(self._replay.load)
        self.__enter__()

    async def __aexit__(self, *problem: Any) -> None:
        self.__exit__(*problem)


class _Answer:
    """A yes or no that has to be awaited. A bare coroutine would count as true in an `if`."""

    def __init__(self, begin: Callable[[], Awaitable[bool]]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, bool]:
        return self._begin().__await__()

    def __bool__(self) -> bool:
        raise Misuse("In an async job, write `await ctx.patched(name)`.")


class _IfAwaited:
    """An awaitable that, unlike a coroutine, gives no warning if nobody awaits it."""

    def __init__(self, begin: Callable[[], Awaitable[None]] | None) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, None]:
        if self._begin is not None:
            yield from self._begin().__await__()


_NOTHING = _IfAwaited(None)
