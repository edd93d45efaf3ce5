"""The counts and times that workers have recorded, for the charts and for Prometheus."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import metrics, schema
from tenure._db.connection import StoreConnection
from tenure._runs.runtime import Handle, runtime_of
from tenure._util.units import SECOND, instant

BUCKET_BOUNDS = metrics.BOUNDS
_SUMS = (
    sa.cast(sa.func.sum(schema.metrics.c.n), sa.BigInteger).label("n"),
    sa.cast(sa.func.sum(schema.metrics.c.total), sa.BigInteger).label("total"),
)


class Total(NamedTuple):
    """The runs or stages of one job that share a label and a bucket of duration."""

    job: str
    label: str
    """For runs, `status:reason`; for stages, their name."""
    bucket: int
    n: int
    seconds: float


@dataclass(frozen=True)
class Recent:
    began_at: datetime
    """The start of the first minute. Minutes below are counted from it."""
    ended: list[tuple[int, str, int]]
    """A minute, a label, and how many runs ended so."""
    backlog: dict[int, int]
    """Pending runs, for each minute in which they were counted."""
    runs: list[Total]


def recent(app: Handle, minutes: int) -> Recent:
    return runtime_of(app).database.read(_recent, minutes)


def all_time(app: Handle) -> tuple[list[Total], list[Total]]:
    """The totals of runs, and those of stages."""
    rows = runtime_of(app).database.read(metrics.between, metrics.ALL_TIME, metrics.ALL_TIME)
    runs = [_total(row) for row in rows if row.kind == "run"]
    return runs, [_total(row) for row in rows if row.kind == "stage"]


def _total(row: Any) -> Total:
    return Total(row.job, row.label, row.bucket, row.n, row.total / SECOND)


def _recent(db: StoreConnection, minutes: int) -> Recent:
    first = metrics.minute_of(db.now()) - minutes + 1
    ended = _sums(db, "run", first, "minute", "label")
    backlog = _sums(db, "backlog", first, "minute")
    runs = _sums(db, "run", first, "job", "label", "bucket")
    return Recent(
        began_at=instant(first * 60 * SECOND),
        ended=[(row.minute - first, row.label, row.n) for row in ended],
        backlog={row.minute - first: row.n for row in backlog},
        runs=[_total(row) for row in runs],
    )


def _sums(db: StoreConnection, kind: str, since: int, *by: str) -> Sequence[Any]:
    """The `n` and `total` of the metrics from that minute on, grouped by these columns."""
    groups = [schema.metrics.c[name] for name in by]
    chosen = (schema.metrics.c.minute >= since, schema.metrics.c.kind == kind)
    return db.rows(sa.select(*groups, *_SUMS).where(*chosen).group_by(*groups))
