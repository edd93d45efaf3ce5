"""Selecting runs by public status. A waiting run is stored as a pending one that is never due."""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from tenure._db.schema import runs
from tenure._model.states import Status
from tenure._model.waits import FAR

_FAR = sa.literal_column(str(FAR), sa.BigInteger)
_PENDING = runs.c.status == sa.literal_column("'pending'")

IS_WAITING = sa.and_(_PENDING, runs.c.due_at == _FAR)
IS_BACKLOG = sa.and_(_PENDING, runs.c.due_at < _FAR)
"""Like `IS_WAITING`, a range of the index on the status, the job and `due_at`."""

PUBLIC = sa.case((IS_WAITING, sa.literal_column("'waiting'")), else_=runs.c.status)
DUE_AT = sa.func.coalesce(runs.c.real_due_at, runs.c.due_at)


def among(wanted: Collection[str]) -> sa.ColumnElement[bool]:
    """True of the runs that have one of these public statuses."""
    stored = sorted({Status.PENDING if each == Status.WAITING else each for each in wanted})
    condition: sa.ColumnElement[bool] = runs.c.status.in_(stored)
    if (Status.WAITING in wanted) == (Status.PENDING in wanted):
        return condition
    due = runs.c.due_at == _FAR if Status.WAITING in wanted else runs.c.due_at < _FAR
    return sa.and_(condition, due if len(stored) == 1 else sa.or_(due, ~_PENDING))
