"""The active runs that a later attempt would replay, read without claiming them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from tenure._core.attempts import Claim
from tenure._core.hidden_runs import is_hidden
from tenure._core.states import FINAL, Status
from tenure._store.connection.store_connection import StoreConnection
from tenure._store.runs import waits
from tenure._store.schema import checkpoints, runs

_ACTIVE = runs.c.status.in_([status.value for status in Status if status not in FINAL])


def ids(db: StoreConnection, jobs: Collection[str] | None) -> list[str]:
    """The active `"resume"` runs that have records, oldest first."""
    record = sa.select(checkpoints.c.run_id).where(checkpoints.c.run_id == runs.c.id).limit(1)
    query = sa.select(runs.c.id, runs.c.job).where(
        _ACTIVE, runs.c.on_interrupt == "resume", record.scalar_subquery().is_not(None)
    )
    found = db.rows(query if jobs is None else query.where(runs.c.job.in_(jobs)))
    return sorted(row.id for row in found if not is_hidden(row.job))


def claims(db: StoreConnection, run_ids: Sequence[str]) -> list[Claim]:
    """What each run's next attempt would be given, but with no deadline.

    A run that has ended meanwhile, or that only waits for its children to end, is left out.
    """
    computed: dict[str, sa.ColumnElement[int] | sa.Null] = {
        "attempt": runs.c.attempt + 1,
        "until_deadline": sa.null(),
        "claimed_at": db.dialect.now,
    }
    columns = (computed[f].label(f) if f in computed else runs.c[f] for f in Claim._fields)
    rows = db.rows(sa.select(*columns).where(runs.c.id.in_(run_ids), _ACTIVE).order_by(runs.c.id))
    ending = {run_id for run_id, parked in waits.read(db, run_ids).items() if parked.outcome}
    return [Claim(*row) for row in rows if row.id not in ending]
