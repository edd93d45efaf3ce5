"""The one timer: a run's `wake_at` is the next time at which a worker must act on it.

For a pending run, that is when it falls due or times out. For a waiting run, it is when one of its
waits ends or the run times out.
"""

from __future__ import annotations

from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import revisits, runs
from tenure._model.outcome import decide, is_late, timed_out
from tenure._model.states import Status
from tenure._runs import rows
from tenure._runs.ending import transitions
from tenure._runs.ending.transitions import Move, facts_of
from tenure._util.units import SECOND

_BATCH = 500
_HAS_WAKE_AT = runs.c.wake_at.is_not(None)


class Next(NamedTuple):
    seconds: float | None
    """Until the earliest `wake_at`; zero or less if that has passed."""
    revisits: bool
    """Whether any run is listed to be looked at again."""


def read(db: StoreConnection) -> Next:
    """One query, which is all that an idle worker sends on behalf of delayed and waiting runs."""
    wait, listed = db.row(_next(db.dialect))
    return Next(None if wait is None else float(wait / SECOND), listed is not None)


@built_once
def _next(dialect: Dialect) -> sa.Executable:
    earliest = sa.select(runs.c.wake_at).where(_HAS_WAKE_AT).order_by(runs.c.wake_at).limit(1)
    listed = sa.select(revisits.c.seq).order_by(revisits.c.seq).limit(1)
    return sa.select(earliest.scalar_subquery() - dialect.now, listed.scalar_subquery())


def waiting_run_is_due(db: StoreConnection) -> bool:
    """Whether a waiting run needs a worker's attention now."""
    due = sa.exists().where(runs.c.wake_at <= db.dialect.now, runs.c.status == Status.WAITING)
    return bool(db.value(sa.select(due | sa.select(revisits.c.seq).exists())))


def fire(db: StoreConnection) -> int:
    """Acts on one batch of the runs whose time has come, and returns how many there were.

    A run that someone has locked keeps its `wake_at`, so a later call finds it.
    """
    found, now = rows.fetch(db, _time_has_come(db.dialect)), db.now()
    waiting, expired, due = transitions.new_revisits(True), [], []
    for run in found:
        if run.status == Status.WAITING:
            waiting.add(run.id)
        elif is_late(run.expires_at, now):
            expired.append(run)
        else:
            due.append(run)
    # These come first, because the end of another run below may cancel one of them.
    if due:
        db.change(_make_ready(db.dialect), ids=db.dialect.pack([run.id for run in due]))
        db.wakeups.update([(run.job, run.queue, True) for run in due])
    facts = facts_of(db, expired)
    moves = [Move(run, decide(timed_out(run.expiry_reason), facts[run.id])) for run in expired]
    transitions.apply(db, moves, now, waiting)
    return len(found)


@built_once
def _time_has_come(dialect: Dialect) -> sa.Executable:
    query = sa.select(*rows.COLUMNS).where(_HAS_WAKE_AT, runs.c.wake_at <= dialect.now)
    query = query.order_by(runs.c.wake_at).limit(_BATCH).with_for_update(skip_locked=True)
    return dialect.by_index(query, runs, "tenure_runs_wake_at")


@built_once
def _make_ready(dialect: Dialect) -> sa.Executable:
    statement = sa.update(runs).where(dialect.among(runs.c.id, "ids"))
    sooner = sa.or_(runs.c.deadline_at.is_(None), runs.c.start_by < runs.c.deadline_at)
    expires_at = sa.case(
        (runs.c.ending.is_not(None), sa.null()),
        (sa.and_(runs.c.started_at.is_(None), sooner), runs.c.start_by),
        else_=runs.c.deadline_at,
    )
    return statement.values(ready=1, wake_at=expires_at)
