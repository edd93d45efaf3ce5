"""A snapshot of a run, and what a caller can do with it."""

from __future__ import annotations

import contextlib
import json
import math
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar, cast, get_args

from tenure._api import on_use
from tenure._db.errors import Outage, WrongSchema
from tenure._model import labels
from tenure._model.attempts import current_attempt
from tenure._model.replay import EFFECT_NAME_LIMIT
from tenure._model.reports import (
    Diagnostic,
    Effect,
    Eta,
    Event,
    Message,
    OutputItem,
    Progress,
    RunRecord,
)
from tenure._model.states import AT_REST, Action, Health, Status
from tenure._model.values import codec, stored_json
from tenure._model.waits import CHILD_NEEDS_REVIEW, SIGNAL_SIZE_LIMIT
from tenure._runs.runtime import Handle, Runtime, runtime_of
from tenure._runs.starting import requests
from tenure._runs.starting.starter import already_running
from tenure._util.text import KEY_LIMIT, checked, cleaned
from tenure._util.units import SECOND, Duration, instant, invalid, seconds, whole
from tenure.errors import Busy, InvalidArguments, InvalidTransition, NoResult, NotFound

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

    from tenure._runs.reading.filters import FilterOptions
    from tenure._runs.rows import Record


R = TypeVar("R", covariant=True)


def at_rest(run: Run[Any]) -> bool:
    """Whether the run has ended, or it or a descendant needs review."""
    return run.status in AT_REST or run.reason == CHILD_NEEDS_REVIEW


class EndPoller(Generic[R]):
    """One wait for a run's end. The caller does the sleeping, which differs under asyncio."""

    def __init__(self, run: Run[R], timeout: Duration | None) -> None:
        self._run = run
        self._began = time.monotonic()
        self._timeout = math.inf if timeout is None else seconds(timeout, "timeout")
        if (attempt := current_attempt.get()) is not None:
            from tenure._util.logs import warn_sparingly

            warn_sparingly(
                "Job %s holds its slot while it waits for a run of %s, which may need that slot. "
                "Use ctx.call, which holds nothing.",
                *(attempt.job.name, run.job),
            )

    def poll(self) -> Run[R] | None:
        """The run, if it has ended or needs review."""
        try:
            self._run = self._run.refresh()
        except WrongSchema:
            raise
        except (Outage, Busy):
            return None
        return self._run if at_rest(self._run) else None

    def pause(self) -> float:
        """Seconds to sleep before the next poll. Raises `TimeoutError` once the time is up."""
        waited = time.monotonic() - self._began
        if waited >= self._timeout:
            run = self._run
            raise TimeoutError(f"Run {run.id} is still {run.status} after {self._timeout:g} s.")
        longest = runtime_of(self._run).clock.intervals.result
        return min(0.005 + waited / 10, longest, self._timeout - waited)


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(Handle, Generic[R]):
    """A run as it was when it was read. It holds nothing that its owner may not see."""

    id: str
    job: str
    queue: str
    status: Status
    ending: Status | None = None
    """The final status that it takes once its children have stopped and its undos are done."""
    key: str | None
    owner: str | None
    attempt: int
    stage: str | None
    progress: Progress
    counts: dict[str, int] = field(hash=False)
    health: Health | None
    message: str | None
    reason: str | None
    rerun_of: str | None
    rerun_as: str | None = field(default=None, compare=False)
    """The id of its latest rerun. It is not compared, so that a rerun leaves snapshots equal."""
    tags: tuple[str, ...]
    parent: str | None = None
    created_at: datetime
    due_at: datetime
    started_at: datetime | None
    heartbeat_at: datetime | None
    finished_at: datetime | None

    if TYPE_CHECKING:
        # Not fields, so that comparing, copying or printing a run never reaches them.
        _runtime: Runtime = field(init=False)
        _overdue: bool = field(init=False)
        """Lets an `on_purge` hook read what has expired, but has not been purged yet."""
        _result: str | None = field(init=False)
        """The stored result, if it was read together with the row, as a map does."""

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.job} {self.status}>"

    def refresh(self) -> Run[R]:
        """The run as it is now."""
        return read_run(self._runtime, self.id)

    def wait(self, timeout: Duration | None = None) -> Run[R]:
        """The snapshot once the run has ended or needs review. Waits through an outage."""
        poller = EndPoller(self, timeout)
        while (run := poller.poll()) is None:
            time.sleep(poller.pause())
        return run

    def result(self) -> R:
        """What the job returned. Raises `NoResult` unless the run has completed."""
        text = self._result or self._runtime.database.read(
            on_use.reads.exact_result, self.id, self._overdue
        )
        job = self._runtime.registry.declared.get(self.job)
        try:
            return cast(R, job.results.load(text) if job else codec.load(text))
        except codec.Unreadable as error:
            raise NoResult(f"The result of run {self.id} {error}.") from error

    def open(self, name: str) -> IO[bytes]:
        """A file that the job wrote with `ctx.file(name)` or `batch.file(name)`, for reading."""
        found = self._runtime.database.read(on_use.files.visible, self.id, self._overdue).get(name)
        if found is None:
            raise NotFound(f"Run {self.id} has no file {name!r:.200}.")
        return on_use.storage.files_of(self._runtime).open(found)

    def output(self, *, after: int = 0, follow: bool = False) -> Iterator[OutputItem]:
        """What the job has emitted, in order. Raises `NoResult` once the result has expired.

        With `follow`, it goes on until the run has ended or needs review. With `follow` or `after`,
        an item's `withdraws` may list earlier items to drop.
        """
        reader = self._reader(after, follow)
        while not reader.done:
            yield from reader.read()
            time.sleep(reader.pause)

    async def aoutput(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[OutputItem]:
        """`output`, under asyncio."""
        import asyncio

        reader = await self._runtime.on_thread(self._reader, after, follow)
        while not reader.done:
            for item in await self._runtime.on_thread(reader.read):
                yield item
            await asyncio.sleep(reader.pause)

    def _reader(self, after: int, follow: bool) -> on_use.output.Reader:
        after = whole(after, "after", 0, 2**62)
        return on_use.output.Reader(
            self._runtime, self.id, after, follow=follow, overdue=self._overdue
        )

    def children(
        self,
        *,
        status: str | Iterable[str] | None = None,
        limit: int = 100,
        before: Run[Any] | str | datetime | None = None,
    ) -> list[Run[Any]]:
        """A page of the run's children, newest first, as `app.runs` gives it."""
        return newest_runs(
            self._runtime, {"parent": self.id, "status": status, "before": before}, limit
        )

    def history(self) -> list[Event]:
        """What has happened to the run, oldest first."""
        return self._runtime.database.read(on_use.reads.history, self.id)

    def args(self) -> dict[str, Any]:
        """The arguments as plain JSON. For operators."""
        text = self._runtime.database.read(on_use.reads.arguments, self.id, self._overdue)
        return dict(json.loads(codec.plain_json(text)))

    def meta(self) -> dict[str, Any]:
        """The `meta` that the run was started with.

        It is as private as the arguments, and is kept as long as they are.
        """
        try:
            return labels.meta_of(
                self._runtime.database.read(on_use.reads.meta, self.id, self._overdue)
            )
        except codec.Unreadable as error:
            raise NoResult(f"The meta of run {self.id} {error}.") from error

    def effects(self) -> list[Effect]:
        """The run's outside effects, and whether each was applied. For operators."""
        return self._runtime.database.read(on_use.records.effects, self.id)

    def records(self, *, limit: int = 100, after: RunRecord | str | None = None) -> list[RunRecord]:
        """A page of the run's steps, effects, loops, children and waits, oldest first.

        For the next page, give the last record, or its `cursor`, as `after`. For operators.
        """
        cursor = after.cursor if isinstance(after, RunRecord) else after
        return self._runtime.database.read(
            on_use.run_records.page, self.id, whole(limit, "limit", 0), cursor
        )

    def diagnostics(self) -> list[Diagnostic]:
        """Each attempt's trace and log, with credentials masked. For operators."""
        return self._runtime.database.read(on_use.reads.diagnostics_of, self.id)

    def cancel(
        self, *, by: str | None = None, note: str | None = None, force: bool = False
    ) -> Run[R]:
        """Asks the run to stop, and then to call its undos. `force` kills it after its grace."""
        self._runtime.database.write(
            on_use.actions.cancel, self.id, checked_by(by), cleaned_note(note), force
        )
        flush_metrics(self._runtime)
        return self.refresh()

    def erase(self, *, by: str | None = None) -> None:
        """Calls `on_purge`, and then deletes this ended run and its descendants for good.

        Raises `InvalidTransition` if the run or its parent is still active.
        """
        on_use.erasing.erase_one(self._runtime, self.id, checked_by(by))

    def recover(
        self, action: Action, *, by: str, note: str | None = None, force: bool = False
    ) -> Run[R]:
        """Resumes, fails or cancels a lost run or one in review, if it is still at this attempt."""
        require_action(action)
        details = (self.id, self.attempt, action, checked(by, "by"), cleaned_note(note), force)
        on_use.actions.recover(self._runtime.database, *details)
        flush_metrics(self._runtime)
        return self.refresh()

    def resolve(self, effect: str, *, applied: bool, by: str, result: Any = None) -> Run[R]:
        """Says whether an effect in doubt happened. If it did, the job gets `result` from it."""
        text = _stored(result, "The result") if applied else None
        details = (self.id, checked(effect, "effect", EFFECT_NAME_LIMIT), text, checked(by, "by"))
        if not self._runtime.database.write(on_use.actions.resolve, *details):
            raise InvalidTransition(f"The effect {effect!r} is not in doubt.")
        return self.refresh()

    def rerun(
        self, *, by: str | None = None, resume: bool = False, request_id: str | None = None
    ) -> Run[R]:
        """A new run like this ended one. With `resume`, it goes on from this one's checkpoints.

        The same `request_id` again returns the run that it made.
        """
        by, database, columns = checked_by(by), self._runtime.database, None
        if request_id is not None:
            request_id = checked(request_id, "request_id", KEY_LIMIT)
            columns = on_use.reruns.request_columns(self.id, request_id, resume)
        try:
            origin = database.read(on_use.reruns.origin, self.id, resume)
        except (InvalidTransition, NotFound):
            # An earlier call with this `request_id` may be why the run cannot be rerun now.
            if columns and (earlier := database.read(on_use.reruns.requested, columns)):
                return read_run(self._runtime, earlier)
            raise
        request = requests.for_rerun(self._runtime.registry, *origin, resume=resume)
        try:
            new_id = on_use.reruns.accept(database, request, by, resume, columns)
        except on_use.starts.KeyHeld as held:
            raise already_running(self._runtime, held) from None
        return read_run(self._runtime, new_id)

    def signal(
        self,
        name: str,
        value: Any = True,
        *,
        by: str | None = None,
        connection: Connection | Session | None = None,
    ) -> Run[R]:
        """Gives the job's `wait_for(name)` this value, now or when it gets there.

        In a caller's transaction, nothing has changed yet, so it returns this snapshot.
        """
        text = _stored(value, "The signal's value", SIGNAL_SIZE_LIMIT)
        details = (self.id, checked(name, "The signal's name", KEY_LIMIT), text, checked_by(by))
        if (borrowed := self._runtime.borrow(connection)) is not None:
            on_use.signals.send_in(self._runtime.database, borrowed, *details)
            return self
        on_use.signals.send(self._runtime.database, *details)
        return self.refresh()

    def send(
        self,
        value: Any,
        *,
        by: str | None = None,
        request_id: str | None = None,
        connection: Connection | Session | None = None,
    ) -> Run[R]:
        """Adds a message for the job's `receive`. The same `request_id` again adds none."""
        if request_id is not None:
            request_id = checked(request_id, "request_id", KEY_LIMIT)
        details = (self.id, value, checked_by(by), request_id, connection)
        return cast("Run[R]", on_use.sending.to_run(self._runtime, *details) or self)

    async def asend(
        self,
        value: Any,
        *,
        by: str | None = None,
        request_id: str | None = None,
        connection: AsyncConnection | AsyncSession | None = None,
    ) -> Run[R]:
        """`send`, under asyncio."""

        def send(lent: Any) -> Run[R]:
            return self.send(value, by=by, request_id=request_id, connection=lent)

        return cast("Run[R]", await on_use.sending.lending(self._runtime, connection, send))

    def messages(self) -> list[Message]:
        """The messages that the run has not received, oldest first."""
        found = self._runtime.database.read(on_use.inbox.unread, self.id)
        try:
            return [Message(codec.load(value), by, instant(at)) for value, by, at in found]
        except codec.Unreadable as error:
            raise NoResult(f"A message of run {self.id} {error}.") from error

    def wake(self, *, by: str | None = None) -> Run[R]:
        """Makes a delayed or backing-off run due now, or ends its `wait_until` early."""
        self._runtime.database.write(on_use.waits.wake, self.id, checked_by(by))
        return self.refresh()

    async def asignal(
        self,
        name: str,
        value: Any = True,
        *,
        by: str | None = None,
        connection: AsyncConnection | AsyncSession | None = None,
    ) -> Run[R]:
        """`signal`, under asyncio."""

        def send(lent: Any) -> Run[R]:
            return self.signal(name, value, by=by, connection=lent)

        return await self._runtime.lending(connection, send)

    async def awake(self, *, by: str | None = None) -> Run[R]:
        """`wake`, under asyncio."""
        return await self._runtime.on_thread(lambda: self.wake(by=by))

    async def aerase(self, *, by: str | None = None) -> None:
        """`erase`, under asyncio."""
        await self._runtime.on_thread(lambda: self.erase(by=by))

    async def arefresh(self) -> Run[R]:
        """`refresh`, under asyncio."""
        return await self._runtime.on_thread(self.refresh)

    async def await_end(self, timeout: Duration | None = None) -> Run[R]:
        """`wait`, under asyncio."""
        import asyncio

        poller = EndPoller(self, timeout)
        while (run := await self._runtime.on_thread(poller.poll)) is None:
            await asyncio.sleep(poller.pause())
        return run

    async def aresult(self) -> R:
        """`result`, under asyncio."""
        return await self._runtime.on_thread(self.result)

    async def acancel(
        self, *, by: str | None = None, note: str | None = None, force: bool = False
    ) -> Run[R]:
        """`cancel`, under asyncio."""
        return await self._runtime.on_thread(lambda: self.cancel(by=by, note=note, force=force))


def flush_metrics(runtime: Runtime) -> None:
    """Writes the metrics of a caller's action, since this process may have no worker to do so."""
    with contextlib.suppress(Outage, Busy):  # They stay in memory for the next flush.
        runtime.database.flush_metrics()


def require_action(action: Action) -> None:
    if action not in get_args(Action):
        raise invalid("action", action, '"resume", "fail" or "cancel"')


def checked_by(by: str | None) -> str | None:
    return None if by is None else checked(by, "by")


def cleaned_note(note: str | None) -> str | None:
    return None if note is None else cleaned(note)


def _stored(value: object, subject: str, limit: int = stored_json.RESULT_LIMIT) -> str:
    try:
        return codec.dump(value, limit)
    except stored_json.Unstorable as error:
        raise InvalidArguments(f"{subject} {error}.") from None


def result_json(run: Run[Any]) -> str:
    """The result as plain JSON, for a front end that passes it on without loading it."""
    return runtime_of(run).database.read(on_use.reads.result, run.id)


def newest_runs(runtime: Runtime, options: FilterOptions, limit: int) -> list[Run[Any]]:
    filters = on_use.filters.parse_filters(runtime.registry, options)
    found = runtime.database.read(on_use.search.newest, filters, whole(limit, "limit", 0))
    return [runtime.make_run(record) for record in found]


def read_run(runtime: Runtime, run_id: str) -> Run[Any]:
    return snapshot_of(runtime, runtime.database.read(on_use.reads.get, run_id), False, None)


def snapshot_of(runtime: Runtime, record: Record, overdue: bool, result: str | None) -> Run[Any]:
    """Builds a `Run` from what was read. Lower layers reach this through `Runtime.make_run`."""
    row, eta = record.row, None
    if record.health == Health.OK and row.eta_low is not None and row.eta_high is not None:
        eta = Eta(row.eta_low / SECOND, row.eta_high / SECOND)
    # Not through `__init__`, which is slow in a frozen dataclass.
    run: Run[Any] = object.__new__(Run)
    vars(run).update(
        id=row.id,
        job=row.job,
        queue=row.queue,
        status=row.status,
        ending=Status(row.ending) if row.ending else None,
        key=row.key,
        owner=row.owner,
        attempt=row.attempt,
        stage=row.stage,
        progress=Progress(row.done or 0, row.total, eta),
        counts=json.loads(row.counts) if row.counts else {},
        health=record.health,
        message=row.message,
        reason=row.reason,
        rerun_of=row.rerun_of,
        rerun_as=record.rerun_as,
        tags=labels.tags_of(row.tags),
        parent=row.parent,
        created_at=_instant(row.created_at),
        due_at=_instant(row.due_at),
        started_at=_instant(row.started_at),
        heartbeat_at=_instant(record.heartbeat_at),
        finished_at=_instant(row.finished_at),
        _runtime=runtime,
        _overdue=overdue,
        _result=result,
    )
    return run


def _instant(stored: int | None) -> datetime | None:
    return None if stored is None else instant(stored)
