"""Paused queues."""

from __future__ import annotations

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import pauses
from tenure._runs import wakeups
from tenure._runs.claiming import lanes


def pause(db: StoreConnection, queue: str) -> None:
    db.change(db.dialect.upsert(pauses, lambda new: {"at": pauses.c.at}), queue=queue, at=db.now())


def unpause(db: StoreConnection, queue: str) -> None:
    db.change(sa.delete(pauses).where(pauses.c.queue == queue))
    ready = lanes.ready_lanes(db)
    wakeups.send(db, [(lane.job, queue, True) for lane in ready if lane.queue == queue])


def paused(db: StoreConnection) -> dict[str, int]:
    """Each paused queue, and since when."""
    return {row.queue: row.at for row in db.rows(sa.select(pauses))}
