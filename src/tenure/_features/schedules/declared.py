"""How far each schedule in code has fired. Its row is locked while a tick is turned into a run.

A job has a row under each of its names, all kept alike, so that workers from before and after a
rename meet on one of them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import schedules
from tenure._features.schedules.ticks import TickLog, tick_after
from tenure._model.cron import CronExpression
from tenure._util.units import instant

_NEVER = 2**62


@dataclass(kw_only=True)
class State(TickLog):
    name: str | None
    """The job's present name, or `None` if it has been declared without `cron` since."""
    expression: str
    timezone: str
    since: int
    """Ticks up to this instant came before the expression did, and are not owed."""
    next_tick: int
    paused_until: int | None = None
    """Ticks up to this instant fell in a pause, and are not owed either."""
    changed_by: str | None = None

    @property
    def paused(self) -> bool:
        return self.paused_until == _NEVER


@dataclass(frozen=True)
class Listed:
    job: str
    expression: str
    timezone: str
    last_tick: datetime | None
    next_tick: datetime
    last_run: str | None
    skipped: int
    last_skipped: datetime | None
    skip_reason: str | None
    paused: bool


_STATE = [schedules.c[field.name] for field in fields(State)]


def fresh(name: str, cron: CronExpression, now: int) -> State:
    return State(
        name=name,
        expression=cron.expression,
        timezone=cron.timezone,
        since=now,
        next_tick=tick_after(cron, now),
    )


def lock(db: StoreConnection, names: Sequence[str], cron: CronExpression) -> State:
    """The job's state, locked until the transaction ends. Missing rows are made."""
    keep = db.dialect.upsert(schedules, lambda new: {"since": schedules.c.since})
    new = asdict(fresh(names[0], cron, db.now()))
    for name in sorted(names):
        db.change(keep, job=name, **new)
    state = lock_existing(db, names)
    assert state is not None
    return state


def lock_existing(db: StoreConnection, names: Sequence[str]) -> State | None:
    query = sa.select(*_STATE).where(schedules.c.job.in_(names)).order_by(schedules.c.job)
    locking = db.dialect.by_index(query.with_for_update(), schedules, "PRIMARY")
    found = [State(**row._asdict()) for row in db.rows(locking)]
    return max(found, key=lambda state: (state.last_tick or 0, -state.since), default=None)


def set_paused(
    db: StoreConnection, names: Sequence[str], cron: CronExpression, paused: bool, by: str | None
) -> State:
    # The rows of former names count too, also for a caller who does not have the code.
    former = sa.select(schedules.c.job).where(schedules.c.name == names[0])
    names = list(dict.fromkeys([*names, *(job for (job,) in db.rows(former))]))
    state = lock(db, names, cron)
    if paused != state.paused:
        now = db.now()
        state.paused_until, state.changed_by = _NEVER if paused else now, by
        state.next_tick = tick_after(cron, max(now, state.last_tick or 0))
        save(db, names, state)
    return state


def states(db: StoreConnection) -> dict[str, State]:
    """By each name of each job."""
    rows = [row._asdict() for row in db.rows(sa.select(schedules.c.job, *_STATE))]
    return {row["job"]: State(**{c.name: row[c.name] for c in _STATE}) for row in rows}


def save(db: StoreConnection, names: Sequence[str], state: State) -> None:
    db.change(sa.update(schedules).where(schedules.c.job.in_(names)).values(asdict(state)))


def in_force(db: StoreConnection) -> set[str]:
    query = sa.select(schedules.c.job).where(schedules.c.name.is_not(None))
    return {job for (job,) in db.rows(query)}


def retire(db: StoreConnection, names: Collection[str]) -> int:
    """The rows stay, so that workers which still have the schedule cannot repeat a tick."""
    chosen = sa.and_(schedules.c.job.in_(names), schedules.c.name.is_not(None))
    return db.change(sa.update(schedules).where(chosen).values(name=None))


def listing(db: StoreConnection) -> list[Listed]:
    query = sa.select(*_STATE).where(schedules.c.job == schedules.c.name).order_by(schedules.c.job)
    return [
        Listed(
            row.name,
            row.expression,
            row.timezone,
            row.last_tick and instant(row.last_tick),
            instant(row.next_tick),
            row.last_run,
            row.skipped,
            row.last_skipped and instant(row.last_skipped),
            row.skip_reason,
            row.paused_until == _NEVER,
        )
        for row in db.rows(query)
    ]
