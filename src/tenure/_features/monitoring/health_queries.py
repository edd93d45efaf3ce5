"""What `doctor` looks for. Each query is an index probe or has a limit, so none grows slow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import events, runs
from tenure._model.states import HELD
from tenure._runs import rows
from tenure._runs.reading import reads
from tenure._runs.rows import HIDDEN_BY_NAME

_BY_STATUS = "tenure_runs_status"
_SHOWN = (runs.c.id, runs.c.job, runs.c.queue, runs.c.due_at, runs.c.reason, runs.c.message)


def held(db: StoreConnection) -> list[reads.Record]:
    """Every run that has a holder, with its health. Workers' slots bound their number."""
    query = sa.select(*rows.COLUMNS).where(runs.c.status.in_(HELD))
    return reads.records(db, rows.fetch(db, db.dialect.by_index(query, runs, _BY_STATUS)))


def in_review(db: StoreConnection, limit: int) -> Sequence[Any]:
    return _first(db, limit, runs.c.status == "needs_review")


def failed_hooks(db: StoreConnection, limit: int) -> Sequence[Any]:
    """Hidden runs that have failed, and that nobody has rerun."""
    reruns = sa.select(sa.func.count()).where(
        events.c.run_id == runs.c.id, events.c.kind == "rerun"
    )
    # A run that is itself a rerun begins with one such event.
    untouched = reruns.scalar_subquery() == sa.case((runs.c.rerun_of.is_(None), 0), else_=1)
    return _first(db, limit, runs.c.status == "failed", HIDDEN_BY_NAME, untouched)


def oldest_pending(db: StoreConnection, job: str) -> Any:
    # With `job` in the ORDER BY as well, MariaDB would sort every pending run of the job.
    query = sa.select(*_SHOWN).where(runs.c.status == "pending", runs.c.job == job)
    return db.row(db.dialect.by_index(query.order_by(runs.c.due_at).limit(1), runs, _BY_STATUS))


def next_in_lane(db: StoreConnection, lane: int) -> Any:
    query = sa.select(*_SHOWN).where(runs.c.ready == sa.literal_column("1"), runs.c.lane == lane)
    query = query.order_by(runs.c.rank, runs.c.due_at, runs.c.id).limit(1)
    return db.row(db.dialect.by_index(query, runs, "tenure_runs_ready"))


def _first(db: StoreConnection, limit: int, *conditions: Any) -> Sequence[Any]:
    query = sa.select(*_SHOWN, runs.c.purged).where(*conditions)
    query = query.order_by(runs.c.job, runs.c.due_at).limit(limit)
    return db.rows(db.dialect.by_index(query, runs, _BY_STATUS))
