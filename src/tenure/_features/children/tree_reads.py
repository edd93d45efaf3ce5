"""Reading a tree of runs from outside."""

from __future__ import annotations

from collections import Counter

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import children as records
from tenure._db.schema import runs
from tenure._features.children import children
from tenure._model.states import ACTIVE, Status
from tenure._runs import rows, statuses
from tenure._runs.rows import RunRow

_BY_INTEREST = (
    *(children.REVIEW, Status.FAILED, Status.TIMED_OUT),
    *(children.LIVE, Status.CANCELLED, Status.COMPLETED),
)


def active(db: StoreConnection, root: str) -> list[RunRow]:
    """The runs of this tree that have not ended, oldest first. It reads every active run."""
    query = sa.select(*rows.COLUMNS).where(statuses.among(ACTIVE))
    query = query.where((runs.c.id == root) | (runs.c.root == root)).order_by(runs.c.id)
    return rows.fetch(db, query)


def counts(db: StoreConnection, parent: str) -> dict[Status, int]:
    """The run's children by status. Only those that have not ended are looked up."""
    of_parent, unended = records.c.parent == parent, records.c.state.in_(children.UNENDED)
    ended = sa.select(records.c.state.label("status")).where(of_parent, ~unended)
    status = sa.select(statuses.PUBLIC).where(runs.c.id == records.c.run_id).scalar_subquery()
    live = sa.select(status.label("status")).where(
        of_parent, records.c.state.in_((children.LIVE, children.REVIEW))
    )
    every = sa.union_all(ended, live).subquery()
    found = Counter(dict(map(tuple, db.rows(sa.select(every, sa.func.count()).group_by(*every.c)))))
    return {status: found[status] for status in Status if found[status]}


def notable(db: StoreConnection, parent: str, most: int) -> list[RunRow]:
    """Up to `most` children, oldest first. If there are more, trouble is chosen before success."""
    ids: list[str] = []
    for state in _BY_INTEREST:
        query = sa.select(records.c.run_id).where(
            records.c.parent == parent, records.c.state == state
        )
        query = query.order_by(records.c.name_hash, records.c.place).limit(most - len(ids))
        ids += [run_id for (run_id,) in db.rows(query)] if len(ids) < most else []
    return sorted(rows.read_many(db, ids), key=lambda run: run.id)
