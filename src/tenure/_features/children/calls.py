"""`start`, `join` and `call`: a run's single children."""

from __future__ import annotations

import bisect
import json
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._attempt.attempt import Attempt, Extension
from tenure._attempt.journal.journal import Journal
from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children as child_rows
from tenure._db.schema import events, results, runs
from tenure._db.schema import records as record_rows
from tenure._features.children import children, resumes
from tenure._features.children.child_starts import ChildStarter, ParentRecord
from tenure._features.children.endings import ChildrenWait
from tenure._features.waits.waiter import IfUncaught, Waiter
from tenure._features.waits.waits import Wait
from tenure._model.attempts import AttemptId
from tenure._model.messages import AwaitsChild
from tenure._model.states import FINAL, Status
from tenure._model.values import codec
from tenure._model.values.stored_json import compact
from tenure._runs import fence, history
from tenure._runs import rows as run_rows
from tenure._runs.parts import PURGED
from tenure._runs.reading import reads
from tenure._runs.starting.starter import JobHandle, Starter
from tenure._util.batching import batched
from tenure._util.units import SECOND
from tenure.errors import AlreadyRunning, ChildFailed, Misuse, NoResult, NotFound, QueueFull

Run = Any
"""The `Run` of a child, whose class is in a layer above this one."""

_PAGE = 500
_FRESH = 0.5
"""Seconds for which a child's snapshot that was read ahead still counts as current."""
_INLINE_RESULT = 1_000
"""A result up to this size is copied to its call's record, so that a replay needs no query."""
_WATCHED = 64
"""The most children of a join that are looked at each time one of them ends."""
_KEPT = "children_kept"


class _Child(NamedTuple):
    """What a parent records under a child's name."""

    run: str | None
    """The child's id or, if the start was refused, that of the run that held its key."""
    job: str
    arguments: str | None = None
    """The digest of the arguments."""
    result: str | None = None
    refusal: str | None = None
    """The text of the error, if the start was refused."""
    full: bool = False
    """Whether it was refused for its job's backlog, and not for its key."""

    def dump(self) -> str:
        return compact({name: value for name, value in self._asdict().items() if value})

    @classmethod
    def load(cls, value: str, state: str) -> _Child:
        stored = json.loads(value)
        if isinstance(stored, dict):
            return cls(stored.pop("run", None), **stored)
        run, job, *rest = stored  # as format 0002 recorded it
        if state == "refused":
            return cls(run, job, refusal=rest[0], full=len(rest) > 1)
        return cls(run, job, result="\t".join(filter(None, rest)) or None)


class ChildOutcome(NamedTuple):
    status: Status
    result: str
    """The stored result, which is valid only if the child has completed."""
    seconds: float | None
    """From the child's start to its end, if it has ended."""


class Children(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._journal = Journal.of(attempt)
        self.waiter = Waiter(attempt)
        self.starter = ChildStarter(attempt)
        self._names: dict[str, str] = {}
        """The names of the children that `start` has returned, by id."""
        self._earlier: list[str] | None = None
        """The ids of the children that earlier attempts started, in order."""
        self._ahead: dict[str, tuple[Run, float]] = {}
        """The snapshots that were read ahead, each with the time at which it was read."""
        self._noted_difference = False
        self._last_took = math.inf
        """Seconds from the start to the end of the last child that `call` waited for."""

    def before_job(self) -> None:
        if self._attempt.claim.lineage is not None:
            resumes.restart_unfinished(self._attempt, self.starter)

    def before_end(self, error: Exception | None) -> None:
        if error is not None:
            self.waiter.note_uncaught(error, self._if_no_result)

    def start(
        self, name: str, given: JobHandle, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Run:
        job = self.starter.require_job(given)
        with self.waiter.calling("start"), self._journal.using(name, "child") as record:
            child = self._child(name, job, args, kwargs, record)
            run = child if isinstance(child, Exception) else self.snapshot(child.run or "")
        if isinstance(run, Exception):
            raise run
        if len(self._names) > 2 * self._journal.names_held + _PAGE:
            # A batch loop may start any number of children, and seals their names as it goes.
            self._names = {id: n for id, n in self._names.items() if self._journal.holds(n)}
        self._names[run.id] = name
        return renamed_if_unknown(self._attempt, run, job.name)

    def join(self, runs: Sequence[Run]) -> list[Run]:
        with self.waiter.calling("join"):
            self._attempt.check()
            self.require_joinable([run.id for run in runs])
            ended = {run.id: run for run in runs if run.status in FINAL}
            ended |= self._ended([run.id for run in runs if run.id not in ended])
            self._mark_joined([id for id, run in ended.items() if run.status != Status.COMPLETED])
            return [renamed_if_unknown(self._attempt, ended[run.id], run.job) for run in runs]

    def call(
        self, name: str, given: JobHandle, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Any:
        job = self.starter.require_job(given)
        self.waiter.require_allowed("call")
        # Every wake-up passes through each earlier call again, so this path is kept short.
        if (record := self._journal.finished(name, "child")) is not None:
            return self._result(name, job, self._recorded(name, job, args, kwargs, record))
        with self.waiter.calling("call"), self._journal.using(name, "child") as record:
            child = self._child(name, job, args, kwargs, record)
            if not isinstance(child, Exception) and child.result is None:
                child = self._wait(name, job, child, new=record is None)
        if isinstance(child, Exception):
            raise child
        return self._result(name, job, child)

    def _result(self, name: str, job: Starter, child: _Child) -> Any:
        declaration = self._attempt.runtime.registry.declared.get(child.job, job.declaration)
        try:
            return declaration.results.load(child.result or "null")
        except codec.Unreadable as error:
            raise self._journal.unreadable(name, error) from None

    def _child(
        self,
        name: str,
        job: Starter,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        record: Any,
    ) -> _Child | Exception:
        """Finds or starts the child of this name. Returns the error if its start was refused."""
        if record is not None and record.state != "not_applied":
            child = self._recorded(name, job, args, kwargs, record)
            if child.refusal is None:
                return child
            refusal = (
                QueueFull(child.refusal) if child.full else self.refusal(child.run, child.refusal)
            )
        else:
            request = self.starter.request(job, [(args, kwargs)])
            (new,) = request.items
            child = _Child(new["id"], job.name, job.declaration.arguments.digest(new["args"]))
            started = ParentRecord(name, "child", child.dump())
            try:
                self.starter.commit(request, started, f"the start of child {name!r}")
            except AlreadyRunning as error:
                refusal, child = error, _Child(error.run.id if error.run else None, job.name)
            except QueueFull as error:
                refusal, child = error, _Child(None, job.name, full=True)
            else:
                return child
            child = child._replace(refusal=str(refusal))
            self._journal.save(name, "child", "refused", child.dump())
        return self.waiter.blamed(refusal, IfUncaught(name, "child", "not_applied", None))

    def _recorded(
        self,
        name: str,
        job: Starter,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        record: Any,
    ) -> _Child:
        """The child that was recorded. It is kept even if the replay would start another."""
        child = _Child.load(record.value, record.state)
        if self._noted_difference or child.refusal is not None:
            return child
        if self.is_another_job(child.job, job):
            self.note_kept(f"The child {name!r:.200} now names another job")
        elif child.arguments is not None and child.arguments != _digest(job, args, kwargs):
            self.note_kept(f"The arguments of the child {name!r:.200} have changed")
        return child

    def is_another_job(self, recorded: str, job: Starter) -> bool:
        """A recorded name that this code does not know counts as the same job, renamed."""
        declared = self._attempt.runtime.registry.declared.get(recorded)
        return declared is not None and declared.name != job.name

    def note_kept(self, difference: str) -> None:
        """Notes in the run's history that a replay asked for other children than it started."""
        if not self._noted_difference:
            self._noted_difference = True
            note = f"{difference}. The run keeps the children that it has started."
            self._attempt.write(_write_kept_note, False, self._attempt.id, note)

    def _if_no_result(self, error: BaseException) -> IfUncaught | None:
        """What to record if this error left the job, and came from a child's `result()`."""
        run_id = error.run_id if isinstance(error, NoResult) else None
        if run_id is None:
            return None
        found = self._attempt.read(_record_of, self._attempt.run_id, run_id)
        # A retry does no more work on a `fatal` map, so one that is not done stays as it is.
        if found and (found.kind == "child" or found.state == "done"):
            return IfUncaught(found.name, found.kind, "fatal", found.value)
        return None

    def _mark_joined(self, unsuccessful: list[str]) -> None:
        """Notes that the job has seen these children fail, so the run's message need not say so."""
        if unsuccessful:
            self._attempt.write(_write_joined, False, unsuccessful)

    def refusal(self, holder: str | None, message: str) -> AlreadyRunning:
        """Rebuilds the error that an earlier attempt got when the child's key was busy."""
        found = read_runs(self._attempt, [holder]) if holder else {}
        return AlreadyRunning(message, found.get(holder or ""))

    def _wait(self, name: str, job: Starter, child: _Child, *, new: bool) -> _Child | Exception:
        """Waits for the child's end.

        A `new` child is not read before the wait. If it has already ended, the parent is woken
        as soon as it begins to wait.
        """
        run_id = child.run or ""
        found = self._wait_briefly(run_id, job) if new else None

        def look() -> Wait | None:
            nonlocal found, new
            if not new:
                found = self._attempt.read(_read_outcome, run_id)
            new = False
            ended = found is not None and found.status in FINAL
            return None if ended else ChildrenWait(name, children=[run_id])

        self.waiter.until(look)
        assert found is not None
        status, text, took = found
        self._last_took = math.inf if took is None else took
        if status != Status.COMPLETED:
            self._mark_joined([run_id])
            error = self.failure(
                f"Its child {name!r:.200}", read_runs(self._attempt, [run_id])[run_id]
            )
            return self.waiter.blamed(error, IfUncaught(name, "child", "fatal", child.dump()))
        child = child._replace(result=text)
        if len(text) <= _INLINE_RESULT:
            done = ParentRecord(name, "child", child.dump(), "done")
            earlier, self.starter.unsaved = self.starter.unsaved, done
            if earlier is not None:
                self._journal.save(earlier.name, earlier.kind, earlier.state, earlier.value)
        return child

    def _wait_briefly(self, run_id: str, job: Starter) -> ChildOutcome | None:
        """Polls a new child for a moment, without ending the attempt, if the last child was quick.

        A wait costs two more commits and a replay, which is more than all of such a child's work.
        """
        attempt, expected = self._attempt, max(self._last_took, 0.002)
        if not attempt.host.is_shared or expected > attempt.runtime.clock.intervals.quick_child:
            return None
        stage_ends = math.inf if attempt.stages is None else attempt.stages.deadline
        if attempt.claim.budget is not None or stage_ends < math.inf:
            return None  # Polling counts against a budget, while a real wait does not.
        attempt.host.send(AwaitsChild(attempt.id, job.name, job.shared["queue"]))
        give_up = attempt.now() + 3 * expected
        attempt.pause(expected / 2)
        while True:
            found = self._attempt.read(_read_outcome, run_id)
            if found.status in FINAL or attempt.now() >= give_up:
                return found
            attempt.pause(expected / 8)
            attempt.raise_if_due()

    def failure(self, subject: str, run: Run) -> ChildFailed:
        # A run's message is shown only to that run's owner.
        detail = run.message if run.owner == self._attempt.claim.owner else None
        state = "failed" if run.status == Status.FAILED else f"is {run.status}"
        return ChildFailed(f"{subject}, run {run.id}, {state}. {detail or ''}".strip(), run)

    def _ended(self, ids: list[str]) -> dict[str, Run]:
        """Waits for these children's ends."""
        ended: dict[str, Run] = {}
        for run_id in ids:
            if run_id in self._ahead and self._ahead[run_id][0].status in FINAL:
                ended[run_id] = self._ahead.pop(run_id)[0]

        def look() -> Wait | None:
            left = [run_id for run_id in dict.fromkeys(ids) if run_id not in ended]
            found = read_runs(self._attempt, left)
            for run_id in left:
                if run_id not in found:
                    raise reads.no_such_run(run_id)
                if found[run_id].status in FINAL:
                    ended[run_id] = found[run_id]
            left = [run_id for run_id in left if run_id not in ended]
            if not left:
                return None
            name, watched = self.name_of(left[0]), _watched(left)
            return ChildrenWait(name, children=watched, unwatched=len(left) - len(watched))

        self.waiter.until(look)
        return ended

    def name_of(self, run_id: str) -> str:
        return self._names.get(run_id, run_id)

    def require_joinable(self, ids: list[str]) -> None:
        unknown = [id for id in ids if not self._journal.holds(self._names.get(id, ""))]
        if not unknown:
            return
        sealed = self._attempt.read(_read_sealed, self._attempt.run_id, unknown)
        for run_id in unknown:
            if run_id not in sealed:
                raise Misuse(f"Run {run_id} is not a child of this run, so it cannot be joined.")
            if sealed[run_id]:
                raise Misuse(
                    f"Run {run_id} was started in a batch that has committed. A later attempt "
                    "skips that batch, and could not join it. Join it sooner, or use ctx.map."
                )

    def snapshot(self, run_id: str) -> Run:
        """The child's snapshot. A replay asks for them in order, so it reads a page ahead."""
        run, read_at = self._ahead.pop(run_id, (None, 0.0))
        if run is not None and (run.status in FINAL or time.monotonic() - read_at < _FRESH):
            return run
        if self._earlier is None:
            values = self._journal.unused_values("child")
            self._earlier = sorted(
                filter(None, (_Child.load(value, "open").run for value in values))
            )
        after = bisect.bisect_right(self._earlier, run_id)
        found = read_runs(self._attempt, [run_id, *self._earlier[after : after + _PAGE]])
        now = time.monotonic()
        if run_id not in found:
            raise reads.no_such_run(run_id)
        run = found.pop(run_id)
        self._ahead = {id: (other, now) for id, other in found.items()}
        return run


def read_runs(attempt: Attempt, ids: list[str]) -> dict[str, Run]:
    """By id. A run that has been purged is left out."""
    return {
        record.row.id: attempt.runtime.make_run(record)
        for page in batched(ids, 2 * _PAGE)
        for record in attempt.read(reads.many, page)
    }


def _watched(ids: list[str]) -> list[str]:
    """The children whose ends wake a join: the newest, which tend to end last, and a sample."""
    if len(ids) <= _WATCHED:
        return ids
    half, ids = _WATCHED // 2, sorted(ids)
    return [ids[n * (len(ids) - half) // half] for n in range(half)] + ids[-half:]


def _digest(job: Starter, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str | None:
    arguments = job.declaration.arguments
    try:
        return arguments.digest(arguments.check(args, kwargs)[1])
    except Exception:  # An application's validator may raise anything.
        return None


def renamed_if_unknown(attempt: Attempt, run: Run, job: str) -> Run:
    """Gives the child of a renamed job the new name, so that its result has the job's type."""
    if run.job not in attempt.runtime.registry.declared:
        object.__setattr__(run, "job", job)
    return run


# What a parent reads and writes about a child


def _write_joined(db: StoreConnection, ids: Sequence[str]) -> bool:
    """Needs no fence: the job has seen these children's ends, whoever holds the run now."""
    children.change(db, ids, joined=1)
    return True


def _write_kept_note(db: StoreConnection, holder: AttemptId, note: str) -> bool:
    """Adds the note to the history, unless an earlier attempt has added one."""
    noted = sa.select(events.c.seq).where(events.c.run_id == holder[0], events.c.kind == _KEPT)
    if db.row(noted.limit(1)) is not None:
        return True
    held = run_rows.fetch(
        db, sa.select(*run_rows.COLUMNS).where(fence.holds()), **fence.params(holder)
    )
    history.add(db, [history.row(run, db.now(), _KEPT, run.status, None, note) for run in held])
    return bool(held)


def _record_of(db: StoreConnection, parent: str, child: str) -> Any:
    """The parent's record that started this run, or `None` if it is not that parent's child."""
    query = sa.select(*record_rows.c["name", "kind", "value", "state"]).where(
        child_rows.c.run_id == child,
        child_rows.c.parent == parent,
        record_rows.c.run_id == parent,
        record_rows.c.name_hash == child_rows.c.name_hash,
    )
    return db.row(query)


def _read_outcome(db: StoreConnection, child: str) -> ChildOutcome:
    row = db.row(_outcome(db.dialect), run=child)
    if row is None or row.purged & PURGED["result"]:
        raise NotFound(f"The child {child} has been purged.")
    seconds = None if row.finished_at is None else (row.finished_at - row.created_at) / SECOND
    return ChildOutcome(Status(row.status), row.value or "null", seconds)


@built_once
def _outcome(dialect: Dialect) -> sa.Executable:
    query = sa.select(*runs.c["status", "purged", "created_at", "finished_at"], results.c.value)
    query = query.outerjoin_from(runs, results, results.c.run_id == runs.c.id)
    return query.where(runs.c.id == text_param("run"))


def _read_sealed(db: StoreConnection, parent: str, ids: Sequence[str]) -> dict[str, bool]:
    """For each of `ids` that is a child of `parent`: whether a committed batch started it."""
    rows = db.rows(_sealed(db.dialect), ids=db.dialect.pack(ids))
    return {row.run_id: bool(row.sealed) for row in rows if row.parent == parent}


@built_once
def _sealed(dialect: Dialect) -> sa.Executable:
    found = sa.select(record_rows.c.sealed).where(
        record_rows.c.run_id == child_rows.c.parent,
        record_rows.c.name_hash == child_rows.c.name_hash,
    )
    query = sa.select(
        child_rows.c.run_id, child_rows.c.parent, found.scalar_subquery().label("sealed")
    )
    return query.where(dialect.among(child_rows.c.run_id, "ids"))
