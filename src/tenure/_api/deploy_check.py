"""`tenure check`: replaying active runs under new code, without changing anything."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn

import sqlalchemy as sa

from tenure._api.app import App
from tenure._api.executor import Executor
from tenure._attempt.attempt import Attempt, Observer
from tenure._attempt.journal.journal import Journal
from tenure._attempt.stops import YIELDED
from tenure._db.connection import StoreConnection
from tenure._db.schema import records as record_rows
from tenure._db.schema import runs
from tenure._features.waits import waits
from tenure._model.attempts import Claim
from tenure._model.messages import AttemptMessage
from tenure._model.outcome import AttemptOutcome
from tenure._model.replay import AWAITED
from tenure._model.states import FINAL, HELD, Status
from tenure._model.values.arguments import resolve, signature_of
from tenure._runs.reading import reads
from tenure._runs.rows import VISIBLE
from tenure._runs.runtime import runtime_of
from tenure._util.batching import batched
from tenure._util.units import micros
from tenure.errors import NotFound

# Reading the active runs, without claiming them


_ACTIVE = runs.c.status.in_([status.value for status in Status if status not in FINAL])


def _replayable_ids(db: StoreConnection, jobs: Collection[str] | None) -> list[str]:
    """The active `"resume"` runs that have records, oldest first."""
    record = sa.select(record_rows.c.run_id).where(record_rows.c.run_id == runs.c.id).limit(1)
    query = sa.select(runs.c.id).where(
        _ACTIVE, VISIBLE, runs.c.on_interrupt == "resume", record.scalar_subquery().is_not(None)
    )
    found = db.rows(query if jobs is None else query.where(runs.c.job.in_(jobs)))
    return sorted(row.id for row in found)


def _claims(db: StoreConnection, run_ids: Sequence[str]) -> list[Claim]:
    """What each run's next attempt would be given, but with no deadline.

    A run that has ended meanwhile, or that only waits for its children to end, is left out.
    """
    computed: dict[str, sa.ColumnElement[int] | sa.Null] = {
        "attempt": runs.c.attempt + 1,
        "until_deadline": sa.null(),
        "attempt_began_at": db.dialect.now,
    }
    columns = (computed[f].label(f) if f in computed else runs.c[f] for f in Claim._fields)
    rows = db.rows(sa.select(*columns).where(runs.c.id.in_(run_ids), _ACTIVE).order_by(runs.c.id))
    ending = {run_id for run_id, parked in waits.read(db, run_ids).items() if parked.outcome}
    return [Claim(*row) for row in rows if row.id not in ending]


# Replaying them


Kind = Literal["diverged", "other_wait", "arguments", "records", "job_gone", "cannot_tell"]

_BUDGET = 60
"""Seconds that one run's replay may take."""
_PAGE = 200
_FROM_DATA = re.compile(r"[\w-]*\d[\w-]*")
"""The parts of a message that differ from run to run, such as the 7 of `charge:7`."""


class Verdict(NamedTuple):
    kind: Kind
    message: str


@dataclass
class Group:
    """Runs of one job with the same verdict. `message` is that of the first."""

    kind: Kind
    job: str
    message: str
    runs: list[str] = field(default_factory=list)


@dataclass
class Report:
    checked: int
    groups: list[Group]
    """Faults before "cannot tell", and larger groups first. A run that passed is in no group."""

    @property
    def ok(self) -> bool:
        return all(group.kind == "cannot_tell" for group in self.groups)


def check(app: App, job: str | None = None) -> Report:
    """Replays each active `"resume"` run that has records, or only those of one job."""
    declared = runtime_of(app).registry.declared
    names = None if job is None else declared[job].names if job in declared else (job,)
    checked, groups = 0, dict[object, Group]()
    with contextlib.closing(_Checker(app)) as checker:
        for claim in checker.claims(names):
            checked += 1
            if (verdict := checker.verdict(claim)) is not None:
                key = (verdict.kind, claim.job, _FROM_DATA.sub("", verdict.message))
                group = groups.setdefault(key, Group(verdict.kind, claim.job, verdict.message))
                group.runs.append(claim.id)
    if job is not None and job not in declared and not checked:
        raise NotFound(f"There is no job {job!r:.200}, and no run of it to check.")
    ordered = sorted(groups.values(), key=lambda g: (g.kind == "cannot_tell", -len(g.runs)))
    return Report(checked, ordered)


class _Checker:
    """Stands in for a worker. Until it is closed, the app's database refuses every write."""

    lease_until = math.inf
    is_shared = False
    _replay: _DryReplay

    def __init__(self, app: App) -> None:
        self._runtime = runtime_of(app)
        self._database = self._runtime.database
        self._executor = Executor(app, self)
        self._database.refuse_write = lambda what: self._replay.cannot_tell(f"The job {what}.")

    def send(self, message: AttemptMessage) -> None:
        """Progress, stages and log lines go nowhere."""

    def close(self) -> None:
        self._database.refuse_write = None
        self._executor.close()

    def claims(self, jobs: Collection[str] | None) -> Iterator[Claim]:
        for ids in batched(self._database.read(_replayable_ids, jobs), _PAGE):
            yield from self._database.read(_claims, ids)

    def verdict(self, claim: Claim) -> Verdict | None:
        """`None` if the run's replay gets as far as its latest record."""
        job = self._runtime.registry.declared.get(claim.job)
        if job is None:
            return Verdict("job_gone", "No job has this name. If it was renamed, add `aliases`.")
        claim = claim._replace(budget=micros(_BUDGET), spent=0)
        attempt = self._executor.new_attempt(job, claim, self._runtime.clock.monotonic())
        # No holder has this number, so the attempt passes no fence and shares no holder's lock.
        attempt.id = (claim.id, 0)
        attempt.observer = self._replay = _DryReplay(attempt)
        return self._replay.verdict(self._executor.execute_without_runner(attempt))


class _DryReplay(Observer):
    """Stops a replay at its latest record, or at the first thing that it would do anew."""

    dry_run = True

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._verdicts: list[Verdict | None] = []
        """Only the first verdict counts. The job's other tasks, and its cleanup, may add more."""
        self._rolled_back = False

    def caught_up(self) -> NoReturn:
        attempt = self._attempt
        # Let an async job's other tasks go on first: a call that was held back may still diverge.
        while (journal := Journal.find(attempt)) and journal.order.busy:
            attempt.pause(0.001)
            attempt.raise_if_due()
        self._stop(None)

    def began(self, kind: str, name: str) -> NoReturn:
        journal = Journal.find(self._attempt)
        assert journal is not None
        is_wait = kind in (*AWAITED, "time")
        left_open = (r for r in journal.replay.records.values() if r.state == "open")
        if is_wait and (not journal.caught_up or any(r.kind == kind for r in left_open)):
            wait = {"signal": "for the signal", "time": "until"}.get(kind, "at")
            message = f"It would wait {wait} {name!r:.200}, which is not what it waits for now."
            self._stop(Verdict("other_wait", message))
        if journal.caught_up:
            self.caught_up()
        self.cannot_tell(f"The job would begin the {kind} {name!r:.200}.")

    def call_function(self, kind: str, name: str, call: Callable[[], Any]) -> NoReturn:
        self.cannot_tell(f"The job would call the {kind} {name!r:.200}.")

    def replayed(self, name: str, function: Callable[..., Any], value: object) -> None:
        if not _could_return(function, value):
            message = (
                f"The value of {name!r:.200} was recorded as {type(value).__name__}, which does "
                "not fit the return annotation of its function."
            )
            self._stop(Verdict("records", message))

    def before_outside(self, what: str) -> None:
        self.cannot_tell(f"The job uses {what}.")

    def before_transaction(self, label: str, has_record: bool) -> None:
        attempt = self._attempt
        if has_record:
            self.cannot_tell(f"The job would commit {label}.")
        run = attempt.read(reads.get, attempt.run_id)
        if run.row.status in HELD:
            # Even if rolled back, this transaction could block the worker's, or deadlock with it.
            self.cannot_tell("The job opens a transaction, and a worker holds the run.")
        self._rolled_back = True

    def raised(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error

    def cannot_tell(self, message: str) -> NoReturn:
        self._stop(Verdict("cannot_tell", message))

    def verdict(self, outcome: AttemptOutcome) -> Verdict | None:
        if self._verdicts:
            return self._verdicts[0]
        message = outcome.cause or outcome.message or ""
        if outcome.reason == "diverged":
            return Verdict("diverged", message)
        if outcome.reason == "invalid_arguments" or outcome.kind == "released":
            return Verdict("arguments", message)
        if outcome.kind == "review" and outcome.reason != "effect_uncertain":
            return Verdict("records", message)
        if outcome.kind in ("error", "failed") and not self._rolled_back:
            return Verdict("records", f"The replay raises {message}")
        ended = "returns" if outcome.kind == "completed" else "ends"
        message = f"The job {ended} before it asks for the run's latest record. {message}"
        return Verdict("cannot_tell", message.strip())

    def _stop(self, verdict: Verdict | None) -> NoReturn:
        if self._attempt.first_stop is None:
            self._verdicts.append(verdict)
        raise self._attempt.abort(YIELDED)


def _could_return(function: Callable[..., Any], value: object) -> bool:
    """True too if the function has no return annotation that can be checked."""
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        annotation = resolve(signature_of(function).return_annotation, function)
        if annotation is not Any:
            TypeAdapter(annotation).validate_python(value, strict=True)
    except ValidationError:
        return False
    except (PydanticUserError, NameError, TypeError, ValueError):
        pass
    return True
