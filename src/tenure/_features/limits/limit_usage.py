"""What a job's limits have used up, read without the limit lock that a claim takes."""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import guards, runs, starts
from tenure._model.states import HELD


def running_in_partition(db: StoreConnection, names: Collection[str], run_id: str) -> int:
    """How many runs of these jobs are running in the partition of this run."""
    partition = db.value(sa.select(runs.c.partition_key).where(runs.c.id == run_id))
    held = sa.and_(runs.c.status.in_(HELD), runs.c.job.in_(names))
    return int(db.value(sa.select(sa.func.count()).where(held, runs.c.partition_key == partition)))


def starts_since(db: StoreConnection, job: str, since: int) -> int:
    recent = sa.and_(starts.c.job == job, starts.c.at > since)
    before = sa.select(sa.func.min(starts.c.earlier)).where(recent).scalar_subquery()
    return int(db.value(sa.select(guards.c.starts - before).where(guards.c.name == job)) or 0)
