"""The table of schedules. A schedule's row is locked while it is edited, or a tick is fired.

A schedule is declared in code (`@app.job(cron=...)`) or stored (`job.schedule(...)`). A schedule in
code has a row under each of its job's names. Those rows are kept alike, so that workers from before
and after a rename meet on one of them. Times are microseconds.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import schedules
from tenure._model.cron import CronExpression
from tenure._model.states import Status
from tenure._util.units import instant, stamp
from tenure.errors import NotFound

Source = Literal["code", "stored"]

KEEPS_FAILING = 3
"""A schedule needs attention once this many of its runs in a row have failed."""

parse_cron = functools.lru_cache(maxsize=4096)(CronExpression)


@functools.lru_cache(maxsize=4096)
def tick_after(cron: CronExpression, moment: int) -> int:
    return stamp(cron.after(instant(moment)), "tick")


@dataclass(kw_only=True)
class ScheduleRow:
    """The columns of `schema.schedules`. A list does not read `args`, `meta` or `options`."""

    id: str
    source: Source
    job: str
    expression: str
    timezone: str
    owner: str | None = None
    queue: str | None = None
    args: str | None = None
    meta: str | None = None
    options: str | None = None
    revision: str | None = None
    changed_by: str | None = None
    in_force: int = 1
    since: int = 0
    unpaused_at: int | None = None
    next_tick: int | None = None
    last_tick: int | None = None
    last_run: str | None = None
    failed_before: int = 0
    skipped: int = 0
    last_skipped: int | None = None
    skip_reason: str | None = None
    broken: int = 0

    @property
    def in_code(self) -> bool:
        return self.source == "code"

    @property
    def paused(self) -> bool:
        return self.next_tick is None

    def plan_next_tick(self, cron: CronExpression, now: int) -> None:
        """Plans a tick after the last one, so that setting the clock back repeats no tick."""
        self.next_tick = tick_after(cron, max(now, self.last_tick or 0))

    def note_skip(self, tick: int, reason: str, *, broken: bool = False) -> None:
        self.skipped += 1
        self.last_skipped, self.skip_reason, self.broken = tick, reason, int(broken)

    def note_run(self, run_id: str, previous: str | None) -> None:
        """`previous` is the status that the run in `last_run` has now."""
        if run_id != self.last_run:
            self.last_run, self.failed_before = run_id, self.failures_in_a_row(previous)

    def failures_in_a_row(self, last: str | None) -> int:
        """How many runs in a row have failed. `last` is the status of `last_run`."""
        if last == Status.COMPLETED:
            return 0
        return self.failed_before + (last in (Status.FAILED, Status.TIMED_OUT))

    def clear_fault(self) -> None:
        if self.broken:
            self.skip_reason, self.broken = None, 0


def new_in_code(name: str, cron: CronExpression, now: int) -> ScheduleRow:
    return ScheduleRow(
        id=name,
        source="code",
        job=name,
        expression=cron.expression,
        timezone=cron.timezone,
        since=now,
        next_tick=tick_after(cron, now),
    )


def no_such_schedule(id: str) -> NotFound:
    return NotFound(f"There is no schedule {id!r:.200}. `tenure schedules` lists them.")


IS_STORED = schedules.c.source == "stored"
IS_IN_CODE = schedules.c.source == "code"

_LARGE = ("args", "meta", "options")
_SMALL_COLUMNS = [column for column in schedules.c if column.name not in _LARGE]
_STATE = [column.name for column in _SMALL_COLUMNS if not column.primary_key]


# Reading


def find(db: StoreConnection, source: Source, id: str) -> ScheduleRow | None:
    return next(iter(_fetch(db, _one(db.dialect), of=id, of_source=source)), None)


def select(
    db: StoreConnection,
    *conditions: sa.ColumnElement[bool],
    limit: int | None = None,
    order: Sequence[Any] = (),
) -> list[ScheduleRow]:
    """Rows without their large columns, in `order` and then by id."""
    query = sa.select(*_SMALL_COLUMNS).where(*conditions)
    return _fetch(db, query.order_by(*order, schedules.c.id).limit(limit))


def _fetch(db: StoreConnection, query: sa.Executable, **params: Any) -> list[ScheduleRow]:
    return [ScheduleRow(**row._asdict()) for row in db.rows(query, **params)]


_IS_THE_ROW = schedules.c.id == text_param("of"), schedules.c.source == text_param("of_source")


@built_once
def _one(dialect: Dialect) -> sa.Executable:
    return sa.select(schedules).where(*_IS_THE_ROW)


# Locking


def lock(
    db: StoreConnection, source: Source, ids: Sequence[str], *, wait: bool = True
) -> list[ScheduleRow]:
    """In the order of the ids. Without `wait`, it skips rows that someone has locked."""
    query = sa.select(schedules).where(schedules.c.id.in_(ids), schedules.c.source == source)
    query = query.order_by(schedules.c.id).with_for_update(skip_locked=not wait)
    return _fetch(db, db.dialect.by_index(query, schedules, "PRIMARY"))


def lock_one(db: StoreConnection, source: Source, ids: Sequence[str]) -> ScheduleRow | None:
    """Locks all the rows of one schedule, and returns the row that has fired furthest."""
    found = lock(db, source, ids)
    return max(found, key=lambda row: (row.last_tick or 0, -row.since), default=None)


def lock_or_add(db: StoreConnection, new: ScheduleRow, ids: Sequence[str]) -> ScheduleRow:
    """`lock_one`, after adding `new` under each of the ids that has no row."""
    for id in sorted(ids):
        db.change(_insert_if_missing(db.dialect), **vars(replace(new, id=id)))
    row = lock_one(db, new.source, ids)
    assert row is not None
    return replace(row, id=new.id)


@built_once
def _insert_if_missing(dialect: Dialect) -> sa.Executable:
    return dialect.upsert(schedules, lambda _: {"since": schedules.c.since})


# Writing


def write(db: StoreConnection, locked: Sequence[ScheduleRow], *, whole: bool = False) -> None:
    """Writes rows back. Only with `whole` does it write their large columns."""
    names = [*_STATE, *_LARGE] if whole else _STATE
    changes = [
        {name: getattr(row, name) for name in names} | {"of": row.id, "of_source": row.source}
        for row in locked
    ]
    db.each(_update(db.dialect), changes)


def write_one(db: StoreConnection, locked: ScheduleRow, ids: Sequence[str]) -> None:
    """Writes back what `lock_one` gave, to all the rows of the schedule."""
    write(db, [replace(locked, id=id) for id in ids])


@built_once
def _update(dialect: Dialect) -> sa.Executable:
    return sa.update(schedules).where(*_IS_THE_ROW)


def delete(db: StoreConnection, id: str) -> None:
    if not db.change(sa.delete(schedules).where(schedules.c.id == id, IS_STORED)):
        raise no_such_schedule(id)


def retire(db: StoreConnection, names: Collection[str]) -> int:
    """Retires schedules in code. The rows stay, so that older code cannot repeat a tick."""
    chosen = schedules.c.id.in_(names), IS_IN_CODE, schedules.c.in_force == 1
    return db.change(sa.update(schedules).where(*chosen).values(in_force=0))
