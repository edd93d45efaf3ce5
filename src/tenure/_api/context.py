"""What a job is given: the one object through which it keeps Tenure's promises.

Every app imports this for its annotations, so what only a runner needs is imported on use.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn, ParamSpec, TypeVar, cast, overload

from tenure._api.run import Run
from tenure._attempt import batches
from tenure._attempt.batches import BIGGEST, Batch
from tenure._model.labels import meta_of
from tenure._model.states import Health, Status
from tenure._util.text import NAME_LIMIT, cleaned
from tenure._util.units import Duration, invalid, seconds
from tenure.errors import Misuse

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    import httpx
    from sqlalchemy import Connection
    from sqlalchemy.orm import Session

    from tenure._api.job import Job
    from tenure._attempt.attempt import Attempt
    from tenure._attempt.journal.journal import Journal
    from tenure._attempt.journal.steps import Steps
    from tenure._attempt.stops import Stage
    from tenure._features.children.calls import Children
    from tenure._features.children.maps import MappedRuns
    from tenure._features.messages.receiving import Receiver
    from tenure._features.output.emitter import Emitter
    from tenure._features.undos import Undos
    from tenure._model.limits import Limit

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class First:
    """What won a `ctx.first`. If it was a message, `signal` and `child` are both `None`."""

    signal: str | None = None
    """The signal's name."""
    child: Run[Any] | None = None
    """The child, which has ended in some way."""
    value: Any = None
    """The signal's or the message's value."""


class BaseContext(batches.AttemptHandle):
    """What `Context` and `AsyncContext` share: the members that never wait, and helpers."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def run_id(self) -> str:
        """The id of the run that this attempt belongs to."""
        return self._attempt.claim.id

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return self._attempt.claim.attempt

    @cached_property
    def meta(self) -> dict[str, Any]:
        """The `meta` that the run was started with. Changing this copy stores nothing."""
        return meta_of(self._attempt.claim.meta)

    @cached_property
    def run(self) -> Run[Any]:
        """The run as it was when this attempt began. Reading it costs no query."""
        from tenure._runs.rows import Record, from_dict

        attempt = self._attempt
        row = from_dict(attempt.claim._asdict() | {"status": Status.RUNNING})
        record = Record(row, Health.OK, row.attempt_began_at)
        return cast("Run[Any]", attempt.runtime.make_run(record))

    @property
    def counts(self) -> dict[str, int]:
        """What committed batches have counted, over all attempts."""
        return dict(self._attempt.counts)

    @property
    def remaining(self) -> float:
        """Seconds until the nearest budget or deadline; `math.inf` without one."""
        return self._attempt.remaining

    def timeout(self, cap: Duration) -> float:
        """A timeout for one operation: `cap`, or what is left if that is less."""
        longest = seconds(cap, "cap")
        while (left := self._live.remaining) <= 0:
            self._attempt.raise_if_due()
        return min(longest, left)

    def defer(self, fn: Callable[[], object]) -> None:
        """Calls `fn` when this attempt ends: last in, first out, and within the job's grace."""
        self._live.deferred.append(fn)

    def _progress(self, done: int, total: int | None) -> None:
        if not (0 <= done <= BIGGEST and 0 <= (total or 0) <= BIGGEST):
            raise invalid("progress", (done, total), "zero or more")
        self._live.require_stages().progress(int(done), None if total is None else int(total))

    def _throttle(self, limit: Limit, cost: int) -> None:
        from tenure._features.limits import throttling

        throttling.throttle(self._live, limit, cost, sleep)

    def _pause_limit(self, limit: Limit, duration: Duration) -> None:
        from tenure._features.limits import throttling

        throttling.pause(self._live, limit, duration)

    def _stage(self, name: str, budget: Duration | None) -> AbstractContextManager[Stage]:
        from tenure._attempt.attempt import inside

        limit = math.inf if budget is None else seconds(budget, "budget")
        if self._attempt.claim.ending:
            limit = math.inf  # The undos may be called inside this stage, but are no part of it.
        name = cleaned(str(name), NAME_LIMIT)
        block = self._attempt.require_stages().stage(name, limit)
        # A stage inside a step needs no record: a replay skips the whole step.
        return block if budget is None or inside.get() else self._journal.timed(name, block)

    @cached_property
    def _journal(self) -> Journal:
        from tenure._attempt.journal.journal import Journal

        return Journal.of(self._attempt)

    @cached_property
    def _steps(self) -> Steps:
        from tenure._attempt.journal.steps import Steps

        return Steps.of(self._attempt)

    @cached_property
    def _undos(self) -> Undos:
        from tenure._features.undos import Undos

        return Undos.of(self._attempt)

    @cached_property
    def _children(self) -> Children:
        from tenure._features.children.calls import Children

        return Children.of(self._attempt)

    @cached_property
    def _emitter(self) -> Emitter:
        from tenure._features.output.emitter import Emitter

        return Emitter.of(self._live)

    @cached_property
    def _receiver(self) -> Receiver:
        from tenure._features.messages.receiving import Receiver

        return Receiver.of(self._attempt)

    def _restart(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> NoReturn:
        from tenure._features.messages.restarting import restart

        restart(self._live, args, kwargs)

    def _map(self, name: str, job: Job[..., Any], arguments: Any, tolerate: int | None) -> Any:
        from tenure._features.children.maps import Mapper

        return Mapper(self._children, name, job, tolerate).run(arguments)

    def _join(self, runs: Sequence[Run[T]]) -> list[Run[T]]:
        ids = [run.id for run in checked_runs(runs)]
        with self._children.waiter.joining(ids, has_own_record=False):
            return self._children.join(runs)

    def _loop(self, name: str, *options: Any) -> Generator[Batch[Any], None, None]:
        from tenure._features.files.batch_files import LoopFiles

        return batches.loop(self._live, self._journal, LoopFiles.of(self._attempt), name, *options)

    @property
    def _live(self) -> Attempt:
        if self._attempt.over:
            raise Misuse(f"This context belongs to an attempt of run {self.run_id} that is over.")
        return self._attempt


class Context(BaseContext):
    """A `def` job's first argument, through which it records its work, waits and is stopped."""

    def check(self) -> None:
        """Raises a `Stop` if the run is cancelled, out of time, lost, or asked to yield."""
        self._attempt.check()

    def sleep(self, seconds: Duration) -> None:
        """Sleeps, and wakes for a stop."""
        sleep(self._attempt, seconds)

    def throttle(self, limit: Limit, cost: int = 1) -> None:
        """Takes `cost` from the limit's rate, and sleeps as `sleep` does until that is possible.

        A replay takes nothing until it has caught up, except inside a function that really runs.
        """
        self._throttle(limit, cost)

    def pause_limit(self, limit: Limit, seconds: Duration) -> None:
        """Holds the limit, or this run's value of it, for everyone. This run itself goes on."""
        self._pause_limit(limit, seconds)

    @contextmanager
    def stage(self, name: str, budget: Duration | None = None) -> Iterator[None]:
        """Names a phase. Past its `budget`, the block is unwound and `StageTimeout` leaves it."""
        self._attempt.check()
        with self._stage(name, budget):
            yield

    def progress(self, done: int, total: int | None = None) -> None:
        """Cheap enough for every row. Within a stage it never goes backwards."""
        self._progress(done, total)

    def emit(self, value: object) -> None:
        """Appends to the run's output, from any of the job's threads. See `run.output`.

        It waits for the database only if the job emits faster than that can write.
        """
        self._emitter.emit(value)

    def transaction(self) -> AbstractContextManager[Connection]:
        """Commits only if this attempt holds the run and has time. A later attempt repeats it."""
        from tenure._attempt.fenced import fenced

        return fenced(self._attempt)

    def session(
        self, sessionmaker: Callable[..., Session] | None = None
    ) -> AbstractContextManager[Session]:
        """`transaction()` as an ORM session, which is flushed as the block ends."""
        from tenure._attempt.transactions.sessions import in_session

        return in_session(self.transaction(), sessionmaker)

    @overload
    def batches(
        self, name: str, source: Iterable[T], *, size: int = 500, total: int | None = None
    ) -> Iterator[Batch[T]]: ...
    @overload
    def batches(
        self,
        name: str,
        source: Callable[[Any, int], Iterable[T]],
        *,
        size: int = 500,
        total: int | None = None,
        cursor: Callable[[T], object],
    ) -> Iterator[Batch[T]]: ...
    def batches(
        self,
        name: str,
        source: Any,
        *,
        size: int = 500,
        total: int | None = None,
        cursor: Callable[[T], object] | None = None,
    ) -> Iterator[Batch[T]]:
        """A loop that a later attempt continues after the last committed batch."""
        return self._loop(name, source, size, total, cursor)

    def step(self, name: str, fn: Callable[[], T]) -> T:
        """Calls `fn` and records its result. Later attempts get the record."""
        return cast("T", self._steps.step(name, fn))

    def once(
        self,
        name: str,
        fn: Callable[[Connection], T],
        *,
        undo: Callable[[Connection, T], object] | None = None,
    ) -> T:
        """A step whose writes commit together with its record: exactly once.

        If the run does not complete, `undo(db, result)` commits exactly once too.
        """
        return cast("T", self._undos.once(name, fn, undo))

    def effect(
        self,
        name: str,
        fn: Callable[[str], T],
        *,
        verify: Callable[[str], object] | None = None,
        idempotent: bool = False,
        undo: Callable[[str, T], object] | None = None,
    ) -> T:
        """Calls `fn(key)` on the outside world. What may have happened is not just repeated.

        If the run does not complete, `undo(key, result)` is called, as an effect with its own key.
        """
        return cast("T", self._undos.effect(name, fn, verify, idempotent, undo))

    def patched(self, name: str) -> bool:
        """False in a run that passed this point before the call was added, and otherwise true."""
        return self._journal.patched(name)

    def start(self, name: str, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]:
        """Starts a child exactly once. A later attempt gets that child as it is then."""
        run: Run[T] = self._children.start(name, job, args, kwargs)
        return run

    def join(self, *runs: Run[T]) -> list[Run[T]]:
        """Waits, holding nothing, until these children have ended in any way."""
        return self._join(runs)

    def call(self, name: str, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Starts a child, waits for it, and returns its result or raises `ChildFailed`."""
        result: T = self._children.call(name, job, args, kwargs)
        return result

    def map(
        self,
        name: str,
        job: Job[..., T],
        arguments: Iterable[Mapping[str, Any]],
        *,
        tolerate: int | None = 0,
    ) -> MappedRuns[Run[T]]:
        """Starts a child for each dict, and waits for all. Past `tolerate` failures, it raises."""
        runs: MappedRuns[Run[T]] = self._map(name, job, arguments, tolerate)
        return runs

    @overload
    def wait_for(
        self, name: str, *, timeout: Duration | None = None, type: type[T], note: str | None = None
    ) -> T: ...

    @overload
    def wait_for(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any: ...

    def wait_for(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any:
        """Waits, holding nothing, for the value of `run.signal(name)`, or raises `WaitTimeout`.

        `type` checks and converts the value. One that does not fit raises `InvalidArguments`.
        While any wait lasts, its `note` is the run's message.
        """
        return self._children.waiter.wait_for(name, timeout, type, note)

    def wait_until(self, name: str, when: Duration | datetime, *, note: str | None = None) -> None:
        """Waits, holding nothing, until an instant, or for a duration from the first time here."""
        self._children.waiter.wait_until(name, when, note)

    @overload
    def receive(
        self, name: str, *, timeout: Duration | None = None, type: type[T], note: str | None = None
    ) -> T: ...

    @overload
    def receive(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any: ...

    def receive(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        type: Any = Any,
        note: str | None = None,
    ) -> Any:
        """Waits, holding nothing, for the run's oldest unread message, or raises `WaitTimeout`.

        `name` names this receipt, so that a replay gets the same message. A message that does
        not fit `type` is used up, and raises `InvalidArguments`.
        """
        return self._receiver.receive(name, timeout, type, note)

    def first(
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
        """Waits for whichever comes first: a signal, a child's end or a message.

        Only a message that wins is used up. `cancel_rest` cancels the children that did not win,
        also before a `WaitTimeout`.
        """
        details = (signals, checked_runs(children), message, timeout, cancel_rest, note)
        return First(*self._receiver.first(name, *details))

    def restart(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        """Ends the attempt, forgets the run's records, and calls the job with these arguments.

        The run keeps its id, its key and its unread messages, so it can live for ever.
        """
        self._restart(args, kwargs)

    @cached_property
    def http(self) -> httpx.Client:
        """A client whose every request, body included, ends within the budget."""
        from tenure._attempt.http import BoundedClient

        return BoundedClient(self._live)

    def subprocess(self, args: Any, **options: Any) -> CompletedProcess[Any]:
        """Like `subprocess.run`. On a stop, it ends the whole process tree."""
        from tenure._attempt import subprocesses

        return subprocesses.run(self._attempt, args, **options)

    def file(self, name: str) -> BinaryIO:
        """A file for a large result. `run.open(name)` sees it once it has been closed."""
        from tenure._features.files.result_files import ResultFile

        return cast(BinaryIO, ResultFile(self._attempt, self._journal, name))


def checked_runs(children: Iterable[Run[T]]) -> list[Run[T]]:
    runs = list(children)
    for run in runs:
        if not isinstance(run, Run):
            raise invalid("What is joined", run, "a run that ctx.start returned")
    return runs


def sleep(attempt: Attempt, duration: Duration) -> None:
    until = attempt.now() + seconds(duration, "The time to sleep")
    attempt.check()
    while (left := until - attempt.now()) > 0 and not attempt.observer.dry_run:
        attempt.pause(min(attempt.runtime.clock.skip(min(left, attempt.remaining)), 0.25))
        attempt.check()
