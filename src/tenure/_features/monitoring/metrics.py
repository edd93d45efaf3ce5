"""The counts and times that workers have recorded, for the charts and for Prometheus."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from tenure._api.app import App
from tenure._db import metrics
from tenure._db.connection import StoreConnection
from tenure._features.monitoring import overview_queries
from tenure._model.hidden_runs import is_hidden
from tenure._runs.runtime import runtime_of
from tenure._util.units import SECOND, instant

BUCKET_BOUNDS = metrics.BOUNDS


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


def recent(app: App, minutes: int) -> Recent:
    return runtime_of(app).database.read(_recent, minutes)


def all_time(app: App) -> tuple[list[Total], list[Total]]:
    """The totals of runs, and those of stages."""
    rows = runtime_of(app).database.read(metrics.between, metrics.ALL_TIME, metrics.ALL_TIME)
    runs, stages = (
        [
            Total(row.job, row.label, row.bucket, row.n, row.total / SECOND)
            for row in rows
            if row.kind == kind and not is_hidden(row.job)
        ]
        for kind in ("run", "stage")
    )
    return runs, stages


def _recent(db: StoreConnection, minutes: int) -> Recent:
    first = metrics.minute_of(db.now()) - minutes + 1
    ended = overview_queries.sums(db, "run", first, "minute", "label")
    backlog = overview_queries.sums(db, "backlog", first, "minute")
    runs = overview_queries.sums(db, "run", first, "job", "label", "bucket")
    return Recent(
        began_at=instant(first * 60 * SECOND),
        ended=[(row.minute - first, row.label, row.n) for row in ended],
        backlog={row.minute - first: row.n for row in backlog},
        runs=[Total(row.job, row.label, row.bucket, row.n, row.total / SECOND) for row in runs],
    )
