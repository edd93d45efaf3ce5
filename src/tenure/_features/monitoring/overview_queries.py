"""What the panel and the metrics read. No query here grows with the number of runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import metrics, runs, workers
from tenure._model.hidden_runs import is_hidden
from tenure._runs import hidden, rows
from tenure._runs.claiming import lanes
from tenure._runs.reading import reads

CAP = 10_000
"""Counting stops here."""

_SUMS = (
    sa.cast(sa.func.sum(metrics.c.n), sa.BigInteger).label("n"),
    sa.cast(sa.func.sum(metrics.c.total), sa.BigInteger).label("total"),
)


def probe(db: StoreConnection) -> None:
    """Fails unless Tenure's tables can be read."""
    db.row(sa.select(metrics.c.minute).limit(1))


def in_status(
    db: StoreConnection, statuses: Collection[str], limit: int = CAP
) -> list[reads.Record]:
    """Runs in these statuses. They come in the index's order, which needs no sorting."""
    query = sa.select(*reads.COLUMNS).where(
        runs.c.status.in_(statuses), hidden.is_visible(runs.c.job)
    )
    ordered = query.order_by(runs.c.status, runs.c.job, runs.c.due_at)
    return reads.records(db, rows.fetch(db, ordered.limit(limit)))


def due_by_queue(db: StoreConnection) -> Counter[str]:
    """How many runs are due in each queue. Each job's count stops at the cap."""
    found: Counter[str] = Counter()
    for lane in lanes.ready_lanes(db):
        if not is_hidden(lane.job):
            waiting = sa.select(runs.c.lane).where(
                runs.c.ready == sa.literal_column("1"), runs.c.lane == lane.lane
            )
            capped = waiting.order_by(runs.c.rank, runs.c.due_at).limit(CAP).subquery()
            count = db.value(sa.select(sa.func.count()).select_from(capped))
            found[lane.queue] += int(count)
    return found


def sums(db: StoreConnection, kind: str, since: int, *by: str) -> Sequence[Any]:
    """The `n` and `total` of the metrics from that minute on, grouped by these columns."""
    groups = [metrics.c[name] for name in by]
    chosen = (metrics.c.minute >= since, metrics.c.kind == kind, hidden.is_visible(metrics.c.job))
    return db.rows(sa.select(*groups, *_SUMS).where(*chosen).group_by(*groups))


def hosts_of(db: StoreConnection, run_ids: Sequence[str]) -> dict[str, str]:
    """By run, the host of the worker that has it."""
    query = sa.select(runs.c.id, workers.c.host).join(workers, workers.c.id == runs.c.worker)
    query = query.where(db.dialect.among(runs.c.id, "ids"))
    return {row.id: row.host for row in db.rows(query, ids=db.dialect.pack(run_ids))}
