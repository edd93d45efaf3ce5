"""Reading runs, and what they left behind."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import diagnostics, events, results, runs, stages
from tenure._model.reports import Diagnostic, Event
from tenure._model.states import FINAL, HELD, Health, Status
from tenure._model.values import codec
from tenure._runs import rows as run_rows
from tenure._runs import workers
from tenure._runs.parts import PURGED, needed_until
from tenure._runs.rows import COLUMNS as COLUMNS
from tenure._runs.rows import Record as Record
from tenure._runs.rows import RunRow
from tenure._runs.rows import no_such_run as no_such_run
from tenure._util.units import instant
from tenure.errors import NoResult

DESCRIBERS: list[Callable[[StoreConnection, Sequence[RunRow]], Sequence[RunRow]]] = []
"""Each returns all the runs that it is given, after working out the `message` of some of them."""


def get(db: StoreConnection, run_id: str) -> Record:
    if found := many(db, [run_id]):
        return found[0]
    raise no_such_run(run_id)


def many(db: StoreConnection, ids: Sequence[str]) -> list[Record]:
    possible = [id for id in ids if id.isascii() and id.isalnum()]
    return records(db, run_rows.read_many(db, possible))


def records(db: StoreConnection, rows: Sequence[RunRow]) -> list[Record]:
    reruns = latest_reruns(db, [row.id for row in rows if row.status in FINAL])
    for describe in DESCRIBERS:
        rows = describe(db, rows)
    if not any(row.status in HELD for row in rows):
        return [Record(row, rerun_as=reruns.get(row.id)) for row in rows]
    now = db.now()
    holders = {seen.id: seen for seen in workers.statuses(db)}

    def with_health(row: RunRow) -> Record:
        if (holder := holders.get(row.worker or "")) is None:
            return Record(row, Health.LOST)
        slow = row.slow_at is not None and row.slow_at < now
        health = Health.LOST if holder.lost else Health.SLOW if slow else Health.OK
        return Record(row, health, max(holder.beat_at, row.attempt_began_at or 0))

    return [
        with_health(row) if row.status in HELD else Record(row, rerun_as=reruns.get(row.id))
        for row in rows
    ]


def latest_reruns(db: StoreConnection, ids: Sequence[str]) -> dict[str, str]:
    """Maps each of these runs that has been rerun to its latest rerun.

    A rerun is kept as long as its origin, and ends later, so it is never purged first.
    """
    rows = db.rows(_reruns(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {row.rerun_of: row.id for row in sorted(rows, key=lambda row: row.id)}


@built_once
def _reruns(dialect: Dialect) -> sa.Executable:
    chosen = runs.c.rerun_of.is_not(None), dialect.among(runs.c.rerun_of, "ids")
    return sa.select(runs.c.rerun_of, runs.c.id).where(*chosen)


def backlog(db: StoreConnection, jobs: Sequence[str], most: int, parent: str | None = None) -> int:
    """The pending runs of these jobs and those in line, counted up to `most`.

    If a `parent` is about to start children, the count leaves out other runs that are in line
    behind a run with children. Those move only when that run ends, and that run may itself be
    waiting for room.
    """
    found = sa.select(runs.c.id).where(
        runs.c.status.in_([Status.PENDING, Status.WAITING]),
        runs.c.job.in_(jobs),
        sa.func.coalesce(runs.c.waiting, "line") == "line",
    )
    if parent is not None:
        holder = runs.alias("holder")
        behind_a_parent = sa.select(holder.c.id).where(
            holder.c.active_key == runs.c.key_hash,
            (holder.c.id == parent) | holder.c.children.is_not(None) | (holder.c.waiting == "room"),
        )
        can_move = runs.c.waiting.is_(None) | behind_a_parent.scalar_subquery().is_(None)
        found = found.where(can_move | (runs.c.parent == parent))
    return count_rows(db, found.limit(most))


def count(
    db: StoreConnection, statuses: Collection[str], jobs: Collection[str], cap: int | None = None
) -> int:
    """With a `cap`, stops counting there, so that the cost is bounded."""
    rows = sa.select(runs.c.status).where(runs.c.status.in_(statuses), runs.c.job.in_(jobs))
    return count_rows(db, rows.limit(cap))


def count_rows(db: StoreConnection, query: sa.Select[Any]) -> int:
    return int(db.value(sa.select(sa.func.count()).select_from(query.subquery())))


def jobs_with(db: StoreConnection, status: str) -> list[str]:
    """The jobs that have a run in this status, found by one index probe each."""
    found = [""]
    while job := db.value(_next_job(db.dialect), of=status, after=found[-1]):
        found.append(job)
    return found[1:]


@built_once
def _next_job(dialect: Dialect) -> sa.Executable:
    later = sa.and_(runs.c.status == text_param("of"), runs.c.job > text_param("after"))
    return sa.select(runs.c.job).where(later).order_by(runs.c.job).limit(1)


def oldest_due(db: StoreConnection, job: str) -> int | None:
    pending = sa.select(runs.c.due_at).where(runs.c.status == Status.PENDING, runs.c.job == job)
    due: int | None = db.value(pending.order_by(runs.c.due_at).limit(1))
    return due


def kept(db: StoreConnection, run_id: str, part: str, *extra: Any, overdue: bool = False) -> Any:
    """The run's row, if that part (`result` or `diagnostics`) has not expired.

    `overdue` also allows a part that has expired but is not purged yet.
    """
    keep = runs.c[f"keep_{part}"].label("keep")
    query = sa.select(*runs.c["status", "finished_at", "purged", "parent"], keep, *extra)
    row = db.row(query.where(runs.c.id == run_id))
    if row is None:
        raise no_such_run(run_id)
    expired = row.finished_at is not None and row.finished_at + row.keep <= db.now()
    if expired and part == "result" and row.parent is not None:
        now = db.now()
        expired = needed_until(db, [run_id], now)[run_id] <= now
    if row.purged & PURGED[part] or (expired and not overdue):
        raise NoResult(f"The {part} of run {run_id} expired, as the job's `keep` says.", True)
    return row


def result(db: StoreConnection, run_id: str) -> str:
    return codec.plain_json(exact_result(db, run_id))


def exact_result(db: StoreConnection, run_id: str, overdue: bool = False) -> str:
    """The result as it is stored, with its types. A result of `None` has no row."""
    stored = sa.select(results.c.value).where(results.c.run_id == run_id).scalar_subquery()
    row = kept(db, run_id, "result", runs.c.message, stored.label("value"), overdue=overdue)
    if row.status != Status.COMPLETED:
        message = f"Run {run_id} has no result: it is {row.status}. {row.message or ''}".strip()
        raise NoResult(message, run_id=run_id if row.status in FINAL else None)
    return str(row.value or "null")


def arguments(db: StoreConnection, run_id: str, overdue: bool = False) -> str:
    return str(kept(db, run_id, "result", runs.c.args, overdue=overdue).args)


def meta(db: StoreConnection, run_id: str, overdue: bool = False) -> str | None:
    """The run's stored meta, which expires with its arguments."""
    stored: str | None = kept(db, run_id, "result", runs.c.meta, overdue=overdue).meta
    return stored


def diagnostics_of(db: StoreConnection, run_id: str) -> list[Diagnostic]:
    return [Diagnostic(row.attempt, row.trace, row.log) for row in diagnostic_rows(db, run_id)]


def diagnostic_rows(db: StoreConnection, run_id: str) -> Sequence[Any]:
    try:
        kept(db, run_id, "diagnostics")
    except NoResult:
        return []
    query = sa.select(diagnostics).where(diagnostics.c.run_id == run_id)
    return db.rows(query.order_by(diagnostics.c.attempt))


def stages_of(db: StoreConnection, run_id: str) -> Sequence[Any]:
    """The stages that have ended, for a timeline."""
    return db.rows(sa.select(stages).where(stages.c.run_id == run_id).order_by(stages.c.seq))


def history(db: StoreConnection, run_id: str) -> list[Event]:
    """The run's events. Its creation, last start and completion are read from its own row."""
    stored = [events.c[name].label(f"event_{name}") for name in events.c.keys()]  # noqa: SIM118
    # One statement, so that the row and its events are seen at the same instant.
    query = sa.select(*COLUMNS, *stored).outerjoin_from(runs, events, events.c.run_id == runs.c.id)
    rows = db.rows(query.where(runs.c.id == run_id).order_by(events.c.seq))
    if not rows:
        raise no_such_run(run_id)
    run = rows[0]
    found = [(run.created_at, "created", Status.PENDING, run.owner, None, 0)]
    if run.attempt_began_at is not None:
        found.append(
            (run.attempt_began_at, "started", Status.RUNNING, run.worker, None, run.attempt)
        )
    found += [
        (r.event_at, r.event_kind, r.event_status, r.event_actor, r.event_note, r.event_attempt)
        for r in rows
        if r.event_seq is not None
    ]
    found.sort(key=lambda event: (event[5], event[1] != "started"))
    if run.status == Status.COMPLETED:
        index = sum(event[2] != Status.COMPLETED for event in found)
        found.insert(
            index, (run.finished_at, "completed", Status.COMPLETED, run.worker, None, run.attempt)
        )
    return [
        Event(instant(at), kind, Status(status), by, note, attempt)
        for at, kind, status, by, note, attempt in found
    ]
