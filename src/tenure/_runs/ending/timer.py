"""Pending runs whose time has come: those that fall due, and those that reach their deadline."""

from __future__ import annotations

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._model.outcome import decide, timed_out
from tenure._runs import rows, wakeups
from tenure._runs.ending import transitions
from tenure._runs.ending.moves import Move
from tenure._util.units import SECOND

_BATCH = 500
_HAS_WAKE_AT = runs.c.wake_at.is_not(None)


def next_in(db: StoreConnection) -> float | None:
    """Seconds until a run's time next comes; zero or less if it has."""
    wait = db.value(_next(db.dialect))
    return None if wait is None else float(wait / SECOND)


def promote(db: StoreConnection) -> int:
    """Makes one batch of runs ready, or times them out. Returns its size."""
    found = rows.fetch(db, _time_has_come(db.dialect))
    now = db.now()
    expired = [run for run in found if run.expires_at is not None and run.expires_at <= now]
    facts = transitions.facts_of(db, expired)
    moves = [Move(run, decide(timed_out(run.expiry_reason), facts[run.id])) for run in expired]
    transitions.apply(db, moves, now)
    if due := [run for run in found if run.id not in facts]:
        db.change(_make_ready(db.dialect), ids=db.dialect.pack([run.id for run in due]))
        wakeups.send(db, [(run.job, run.queue, True) for run in due])
    return len(found)


@built_once
def _next(dialect: Dialect) -> sa.Executable:
    return (
        sa.select(runs.c.wake_at - dialect.now)
        .where(_HAS_WAKE_AT)
        .order_by(runs.c.wake_at)
        .limit(1)
    )


@built_once
def _time_has_come(dialect: Dialect) -> sa.Executable:
    query = sa.select(*rows.COLUMNS).where(_HAS_WAKE_AT, runs.c.wake_at <= dialect.now)
    query = query.order_by(runs.c.wake_at).limit(_BATCH).with_for_update(skip_locked=True)
    due: sa.Executable = dialect.by_index(query, runs, "tenure_runs_wake_at")
    return due


@built_once
def _make_ready(dialect: Dialect) -> sa.Executable:
    statement = sa.update(runs).where(dialect.among(runs.c.id, "ids"))
    sooner = sa.or_(runs.c.deadline_at.is_(None), runs.c.start_by < runs.c.deadline_at)
    expires_at = sa.case(
        (sa.and_(runs.c.started_at.is_(None), sooner), runs.c.start_by), else_=runs.c.deadline_at
    )
    return statement.values(ready=1, wake_at=expires_at)
