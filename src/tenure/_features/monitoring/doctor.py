"""What is stuck, why, and what to type. It needs the database, and none of the app's code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import MissingKey
from tenure._db.migrations import migrate
from tenure._db.schema import VERSION, events, runs
from tenure._features.locks import lock
from tenure._features.monitoring import diagnoses
from tenure._features.monitoring.diagnoses import Fleet
from tenure._features.monitoring.wording import counted, span
from tenure._model.hidden_runs import describe_job
from tenure._model.states import HELD, Health
from tenure._runs import records, rows, workers
from tenure._runs.claiming import lanes
from tenure._runs.ending import timer
from tenure._runs.parts import PURGED
from tenure._runs.reading import reads
from tenure._runs.rows import HIDDEN_BY_NAME, RunRow
from tenure._runs.runtime import Handle, runtime_of
from tenure._util.units import SECOND

MOST = 50
"""The most findings of one kind."""
MAX_WAIT = 300.0
MAX_HOLD = 3600.0
COUNT_CAP = 1000
"""Where counting a backlog stops."""


@dataclass(frozen=True)
class Finding:
    kind: str
    problem: str
    remedy: str
    """What to type. What follows a `#` is advice."""
    run_id: str | None = None


def examine(
    app: Handle, *, max_wait: float = MAX_WAIT, max_hold: float = MAX_HOLD
) -> list[Finding]:
    """The faults, gravest first. An empty list means that all is well."""
    database = runtime_of(app).database
    # On a replica the workers' locks cannot be seen, so nothing else would be true.
    if unusable := database.inspect(lambda db: list(_unusable_database(db))):
        return unusable
    try:
        database.require_schema()
    except MissingKey as error:
        return [Finding("encryption", str(error), "export TENURE_ENCRYPTION_KEYS=...")]
    lock_findings = _long_locks(lock.listing(runtime_of(app)), max_wait, max_hold)
    return [*database.read(_runs_and_workers, max_wait), *islice(lock_findings, MOST)]


def _unusable_database(db: StoreConnection) -> Iterator[Finding]:
    found = migrate.stored_version(db)
    if db.dialect.read_only(db) and (found or not db.dialect.migrates_itself):
        problem = "The database is read-only, as a replica is. No run can start or finish on it."
        yield Finding("read_only", problem, "export TENURE_DATABASE_URL=...  # the primary's")
    if found and found > VERSION:
        problem = f"The schema has format {found}, and this Tenure reads {VERSION}."
        yield Finding("schema", problem, "pip install --upgrade tenure")
    elif found != VERSION and (found or not db.dialect.migrates_itself):
        state = f"has a format older than {VERSION}" if found else "has none of Tenure's tables"
        yield Finding("schema", f"The schema is behind: the database {state}.", "tenure migrate")


def _runs_and_workers(db: StoreConnection, max_wait: float) -> list[Finding]:
    held = _held_runs(db)
    fleet = diagnoses.read_fleet(db)
    oldest = _oldest_pending(db)
    overdue = [run for run in oldest if fleet.now - run.due_at > max_wait * SECOND]
    kinds = (
        _split_cluster(db),
        (_not_evicted(row, fleet.now) for row in workers.failed_evictions(db)),
        (_lost(run.row) for run in held if run.health == Health.LOST),
        (_in_review(db, run) for run in _runs_where(db, runs.c.status == "needs_review")),
        _failing_workers(db),
        _without_worker(db, fleet, oldest),
        _overdue_waits(db, fleet),
        _paused(fleet),
        (_slow(run.row, fleet.now) for run in held if run.health == Health.SLOW),
        _long_waits(db, fleet, overdue),
        (_failed_hook(run) for run in _failed_hook_runs(db)),
        *(_of_feature(db, fleet, kind) for kind in diagnoses.FAULT_FINDERS),
    )
    return [finding for kind in kinds for finding in islice(kind, MOST)]


def _oldest_pending(db: StoreConnection) -> list[Any]:
    """For each job and queue with a backlog, the longest-waiting run that an index can find."""
    found = [_next_in_lane(db, lane.lane) for lane in lanes.ready_lanes(db)]
    found += [_oldest_of_job(db, job) for job in reads.jobs_with(db, "pending")]
    oldest: dict[tuple[str, str], Any] = {}
    for run in sorted(filter(None, found), key=lambda run: run.due_at):
        oldest.setdefault((run.job, run.queue), run)
    return list(oldest.values())


def _split_cluster(db: StoreConnection) -> Iterator[Finding]:
    if db.dialect.home.node and (problem := workers.split_cluster(workers.statuses(db))):
        yield Finding("galera", problem, "export TENURE_DATABASE_URL=...  # one node's, everywhere")


def _not_evicted(row: Any, now: int) -> Finding:
    problem = (
        f"A stale worker's connection ({row.lock_name}) has kept its locks for "
        f"{(now - row.at) // SECOND:,} s since Tenure tried to end it: {row.cause}"
    )
    return Finding("eviction", problem, "kill -9 ...  # that worker; give all workers one account")


def _lost(run: RunRow) -> Finding:
    found = diagnoses.lost(run.id)
    problem = f"Run {run.id} of {describe_job(run.job)} is lost. {found.cause}"
    return Finding("lost", problem, found.remedy, run.id)


def _slow(run: RunRow, now: int) -> Finding:
    found = diagnoses.slow(run.id)
    where = f" in the stage {run.stage}" if run.stage else ""
    problem = (
        f"Run {run.id} of {describe_job(run.job)} is slow{where}, and "
        f"{span((now - (run.slow_at or now)) / SECOND)} overdue. {found.cause}"
    )
    return Finding("slow", problem, found.remedy, run.id)


def _in_review(db: StoreConnection, run: Any) -> Finding:
    doubts = records.doubts(db, run.id)
    found = diagnoses.in_review(run.id, run.reason, *doubts[:1])
    settled = run.reason == "effect_uncertain" and not doubts
    detail = "Every effect is resolved, so it can be resumed." if settled else run.message or ""
    problem = f"Run {run.id} of {describe_job(run.job)} needs review ({run.reason})."
    return Finding("needs_review", f"{problem} {detail}".strip(), found.remedy, run.id)


def _failing_workers(db: StoreConnection) -> Iterator[Finding]:
    for worker in workers.statuses(db):
        if worker.silent_but_connected:
            cause = "It is connected and does not beat, so it is frozen or cannot write."
        elif worker.fault and not worker.lost:
            cause = worker.fault
        else:
            continue
        problem = f"{worker.id} (pid {worker.row.pid} on {worker.row.host}) cannot work. {cause}"
        yield Finding("failing_worker", problem, diagnoses.failing(worker).remedy)


def _without_worker(db: StoreConnection, fleet: Fleet, oldest: list[Any]) -> Iterator[Finding]:
    for run in oldest:
        if found := diagnoses.no_worker(fleet, run.job, run.queue):
            problem = f"{_backlog(db, run.job)}. {found.cause}"
            if run.due_at <= fleet.now:
                problem += f" The oldest has waited {span((fleet.now - run.due_at) / SECOND)}."
            yield Finding("no_worker", problem, found.remedy, run.id)


def _overdue_waits(db: StoreConnection, fleet: Fleet) -> Iterator[Finding]:
    if not fleet.live and timer.waiting_run_is_due(db):
        problem = "A waiting run is due to go on. No worker is running."
        yield Finding("no_worker", problem, "tenure worker")


def _paused(fleet: Fleet) -> Iterator[Finding]:
    for queue in sorted(fleet.paused):
        if found := diagnoses.paused(fleet, queue):
            age = span((fleet.now - fleet.paused[queue]) / SECOND)
            yield Finding("paused", f"The queue {queue} has been paused for {age}.", found.remedy)


def _long_waits(db: StoreConnection, fleet: Fleet, overdue: list[Any]) -> Iterator[Finding]:
    for run in overdue:
        if run.queue in fleet.paused or diagnoses.no_worker(fleet, run.job, run.queue):
            continue  # A paused queue and a missing worker are reported separately.
        found = diagnoses.at_limit(db, fleet, run.id, run.job) or diagnoses.no_free_slot(run.id)
        problem = (
            f"{_backlog(db, run.job)}. The oldest in the queue {run.queue} has waited "
            f"{span((fleet.now - run.due_at) / SECOND)}. {found.cause}"
        )
        yield Finding("long_wait", problem, found.remedy, run.id)


def _failed_hook(run: Any) -> Finding:
    problem = f"Run {run.id}, which delivers {describe_job(run.job)}, has failed for good."
    remedy = f"tenure show {run.id} --diagnostics  # once it is fixed: tenure rerun {run.id}"
    if run.purged & PURGED["result"]:
        problem += " The run that it was about has expired, so it cannot be rerun."
        remedy = f"tenure show {run.id}  # fix the hook; this is reported for a week"
    return Finding("hook_failed", problem, remedy, run.id)


def _of_feature(db: StoreConnection, fleet: Fleet, kind: str) -> Iterator[Finding]:
    for fault in diagnoses.FAULT_FINDERS[kind](db, fleet, MOST):
        yield Finding(kind, fault.cause, fault.remedy, fault.run_id)


def _long_locks(
    entries: list[lock.LockEntry], max_wait: float, max_hold: float
) -> Iterator[Finding]:
    for holder in (entry for entry in entries if entry.state == "held"):
        ages = [e.age or 0 for e in entries if e.key == holder.key and e.state == "waiting"]
        # Other programs may hold a lock for life, to choose a leader.
        too_long = not holder.foreign and (holder.age or 0) > max_hold
        if too_long or any(wait > max_wait for wait in ages):
            problem = f"The lock {holder.name:.200} has been held by {holder.process}"
            problem += "." if holder.age is None else f" for {span(holder.age)}."
            if ages:
                problem += f" {len(ages)} waiting, for up to {span(max(ages))}."
            yield Finding("lock", problem, "tenure locks  # ending that process frees it")


def _backlog(db: StoreConnection, job: str) -> str:
    count = reads.count(db, ["pending"], [job], COUNT_CAP)
    runs = f"{count:,}+ runs" if count == COUNT_CAP else counted(count, "run")
    return f"{runs} of {describe_job(job)} {'is' if count == 1 else 'are'} pending"


# Queries. Each is an index probe or has a limit, so none grows slow.


_BY_STATUS = "tenure_runs_status"
_SHOWN = (runs.c.id, runs.c.job, runs.c.queue, runs.c.due_at, runs.c.reason, runs.c.message)


def _held_runs(db: StoreConnection) -> list[reads.Record]:
    """Every run that a worker holds, with its health. There are no more of them than slots."""
    query = sa.select(*rows.COLUMNS).where(runs.c.status.in_(HELD))
    return reads.records(db, rows.fetch(db, db.dialect.by_index(query, runs, _BY_STATUS)))


def _failed_hook_runs(db: StoreConnection) -> Sequence[Any]:
    """Hidden runs that have failed, and that nobody has rerun."""
    reruns = sa.select(sa.func.count()).where(
        events.c.run_id == runs.c.id, events.c.kind == "rerun"
    )
    # A run that is itself a rerun has one `rerun` event from its creation.
    untouched = reruns.scalar_subquery() == sa.case((runs.c.rerun_of.is_(None), 0), else_=1)
    return _runs_where(db, runs.c.status == "failed", HIDDEN_BY_NAME, untouched)


def _oldest_of_job(db: StoreConnection, job: str) -> Any:
    # With `job` in the ORDER BY as well, MariaDB would sort every pending run of the job.
    query = sa.select(*_SHOWN).where(runs.c.status == "pending", runs.c.job == job)
    return db.row(db.dialect.by_index(query.order_by(runs.c.due_at).limit(1), runs, _BY_STATUS))


def _next_in_lane(db: StoreConnection, lane: int) -> Any:
    query = sa.select(*_SHOWN).where(runs.c.ready == sa.literal_column("1"), runs.c.lane == lane)
    query = query.order_by(runs.c.rank, runs.c.due_at, runs.c.id).limit(1)
    return db.row(db.dialect.by_index(query, runs, "tenure_runs_ready"))


def _runs_where(db: StoreConnection, *conditions: Any) -> Sequence[Any]:
    query = sa.select(*_SHOWN, runs.c.purged).where(*conditions)
    query = query.order_by(runs.c.job, runs.c.due_at).limit(MOST)
    return db.rows(db.dialect.by_index(query, runs, _BY_STATUS))
