"""The schedules that `job.schedule` saves. A row is locked while a tick is turned into a run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import stored_schedules as table
from tenure._features.schedules.ticks import BROKEN, KEEPS_FAILING, TickLog, parse_cron, tick_after
from tenure.errors import NotFound


@dataclass(kw_only=True)
class Stored(TickLog):
    id: str
    job: str
    expression: str
    timezone: str
    owner: str | None
    queue: str | None
    """`None` for the job's own."""
    args: str = ""
    options: str = ""
    """JSON, like `args`. A list reads neither."""
    changed_by: str | None = None
    since: int = 0
    """When the expression came into force."""
    next_tick: int | None = None
    """`None` while it is paused."""


_DEFINITION = ("job", "expression", "timezone", "owner", "queue", "args", "options")
_CHANGED_BY_TICKS = ("next_tick", *(field.name for field in fields(TickLog)))
_SMALL_COLUMNS = [column for column in table.c if column.name not in ("args", "options")]


def find(db: StoreConnection, id: str) -> Stored | None:
    return next(iter(_fetch(db, _one(db.dialect, False), of=id)), None)


def no_such_schedule(id: str) -> NotFound:
    return NotFound(f"There is no schedule {id!r:.200}. `tenure schedules` lists them.")


def page(
    db: StoreConnection, jobs: Collection[str] | None, owner: str | None, after: str, limit: int
) -> list[Stored]:
    query = sa.select(*_SMALL_COLUMNS).where(table.c.id > after).order_by(table.c.id).limit(limit)
    if jobs is not None:
        query = query.where(table.c.job.in_(jobs))
    if owner is not None:
        query = query.where(table.c.owner == owner)
    return _fetch(db, query)


def save(db: StoreConnection, new: Stored) -> Stored:
    """Creates or replaces a schedule. A replaced one keeps its record, and stays paused."""
    db.require_room(new.args)
    cron = parse_cron(new.expression, new.timezone)
    new.since = db.now()
    new.next_tick = tick_after(cron, new.since)
    db.change(_insert_if_missing(db.dialect), **vars(new))
    saved = _lock_one(db, new.id)
    if same_definition(saved, new):
        return saved
    if (saved.expression, saved.timezone) != (new.expression, new.timezone):
        saved.since = now = db.now()
        # A tick that is due already stays owed, so that an edit loses none.
        if saved.next_tick is not None and saved.next_tick > now:
            saved.next_tick = tick_after(cron, max(now, saved.last_tick or 0))
    for name in (*_DEFINITION, "changed_by"):
        setattr(saved, name, getattr(new, name))
    saved.clear_fault()
    changed = (*_DEFINITION, *_CHANGED_BY_TICKS, "since", "changed_by")
    db.change(_update(db.dialect), of=new.id, **{name: getattr(saved, name) for name in changed})
    return saved


def same_definition(one: Stored, other: Stored) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in _DEFINITION)


def set_paused(db: StoreConnection, id: str, paused: bool, by: str | None) -> Stored:
    row = _lock_one(db, id)
    if paused != (row.next_tick is None):
        cron, now = parse_cron(row.expression, row.timezone), db.now()
        row.next_tick = None if paused else tick_after(cron, max(now, row.last_tick or 0))
        row.changed_by = by
        db.change(_update(db.dialect), of=id, next_tick=row.next_tick, changed_by=by)
    return row


def delete(db: StoreConnection, id: str) -> None:
    if not db.change(sa.delete(table).where(table.c.id == id)):
        raise no_such_schedule(id)


def due(
    db: StoreConnection,
    jobs: Collection[str],
    queues: Collection[str],
    jobs_in_queues: Collection[str],
    within: int,
    limit: int,
) -> Sequence[Any]:
    """The `id` of each schedule that is due `within` this time, and its `wait`, soonest first."""
    now = db.dialect.now
    query = sa.select(table.c.id, (table.c.next_tick - now).label("wait"))
    query = query.where(table.c.job.in_(jobs), table.c.next_tick <= now + within)
    if queues:
        by_default = sa.and_(table.c.queue.is_(None), table.c.job.in_(jobs_in_queues))
        query = query.where(sa.or_(table.c.queue.in_(queues), by_default))
    return db.rows(query.order_by(table.c.next_tick, table.c.id).limit(limit))


def lock(db: StoreConnection, ids: Sequence[str], *, wait: bool) -> list[Stored]:
    """Without `wait`, it skips rows that someone has locked."""
    query = sa.select(table).where(table.c.id.in_(ids)).with_for_update(skip_locked=not wait)
    return _fetch(db, db.dialect.by_index(query, table, "PRIMARY"))


def record_ticks(db: StoreConnection, locked: Sequence[Stored]) -> None:
    db.each(
        _update(db.dialect),
        [
            {name: getattr(row, name) for name in _CHANGED_BY_TICKS} | {"of": row.id}
            for row in locked
        ],
    )


def earliest_by_job(db: StoreConnection) -> dict[str, int]:
    """For each job with a schedule that is not paused, the earliest next tick."""
    query = sa.select(table.c.job, sa.func.min(table.c.next_tick))
    rows = db.rows(query.where(table.c.next_tick.is_not(None)).group_by(table.c.job))
    return {job: tick for job, tick in rows}  # noqa: C416 (a row is no pair to `dict`)


def due_before(db: StoreConnection, job: str, moment: int, limit: int) -> list[Stored]:
    query = sa.select(*_SMALL_COLUMNS).where(table.c.job == job, table.c.next_tick < moment)
    return _fetch(db, query.order_by(table.c.next_tick).limit(limit))


def broken(db: StoreConnection, limit: int) -> list[Stored]:
    """Those whose last tick could not be turned into a run, unless they are paused."""
    chosen = table.c.skip_reason.startswith(BROKEN), table.c.next_tick.is_not(None)
    return _fetch(db, sa.select(*_SMALL_COLUMNS).where(*chosen).order_by(table.c.id).limit(limit))


def failing(db: StoreConnection, limit: int) -> list[Stored]:
    """Those that keep failing, or do if their last run has failed too, unless they are paused."""
    chosen = table.c.failed_before >= KEEPS_FAILING - 1, table.c.next_tick.is_not(None)
    query = sa.select(*_SMALL_COLUMNS).where(*chosen)
    return _fetch(db, query.order_by(table.c.failed_before.desc(), table.c.id).limit(limit))


def _lock_one(db: StoreConnection, id: str) -> Stored:
    if found := _fetch(db, _one(db.dialect, True), of=id):
        return found[0]
    raise no_such_schedule(id)


def _fetch(db: StoreConnection, query: sa.Executable, **params: Any) -> list[Stored]:
    return [Stored(**row._asdict()) for row in db.rows(query, **params)]


@built_once
def _update(dialect: Dialect) -> sa.Executable:
    return sa.update(table).where(table.c.id == text_param("of"))


@built_once
def _one(dialect: Dialect, locking: bool) -> sa.Executable:
    query = sa.select(table).where(table.c.id == text_param("of"))
    return query.with_for_update() if locking else query


@built_once
def _insert_if_missing(dialect: Dialect) -> sa.Executable:
    return dialect.upsert(table, lambda _: {"since": table.c.since})
