"""Counts and times of runs and stages, summed per minute, so that reading them scans no runs.

A process gathers them in memory and adds them to the table soon after. They feed charts and
metrics only: a killed worker loses those of its last moment.
"""

from __future__ import annotations

import bisect
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import MetricKind, Sample, StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import metrics
from tenure._util.text import digest
from tenure._util.units import SECOND

BOUNDS = (0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 14400)
"""Upper bounds of the buckets, in seconds. One more bucket holds the rest."""
ALL_TIME = 0
"""The `minute` of the rows that hold totals since the beginning."""
KEPT_MINUTES = 24 * 60

Sums = dict[tuple[str, MetricKind, str, int], list[float]]

_STAGE_NAMES = 50
"""Per job and process. Names made from data would otherwise grow the table without end."""


class MetricsBuffer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sums: Sums = {}
        self._stages: dict[str, set[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._sums)

    def extend(self, new: Iterable[Sample]) -> None:
        # Short runs that were claimed together mostly have the very same duration.
        alike = Counter(new)
        with self._lock:
            for (job, kind, label, duration), count in alike.items():
                if kind == "stage" and label not in (names := self._stages.setdefault(job, set())):
                    label = label if len(names) < _STAGE_NAMES else "other"
                    names.add(label)
                key = (job, kind, label, bisect.bisect_left(BOUNDS, duration))
                entry = self._sums.setdefault(key, [0, 0.0])
                entry[0] += count
                entry[1] += count * duration

    def take(self) -> Sums:
        with self._lock:
            sums, self._sums = self._sums, {}
        return sums

    def give_back(self, sums: Sums) -> None:
        """Restores what `take` returned, after it could not be written."""
        with self._lock:
            for key, (count, duration) in sums.items():
                entry = self._sums.setdefault(key, [0, 0.0])
                entry[0] += count
                entry[1] += duration


def minute_of(stored: int) -> int:
    return stored // (60 * SECOND)


@built_once
def _add(dialect: Dialect) -> sa.Insert:
    return dialect.upsert(
        metrics, lambda new: {"n": metrics.c.n + new.n, "total": metrics.c.total + new.total}
    )


@built_once
def _set(dialect: Dialect) -> sa.Insert:
    return dialect.upsert(metrics, lambda new: {"n": new.n})


def _rows(sums: Sums, minutes: Iterable[int]) -> list[dict[str, Any]]:
    rows = [
        {
            "minute": minute,
            "name_hash": digest(job, kind, label, str(bucket)),
            "job": job,
            "kind": kind,
            "label": label,
            "bucket": bucket,
            "n": int(count),
            "total": round(duration * SECOND),
        }
        for minute in minutes
        for (job, kind, label, bucket), (count, duration) in sums.items()
    ]
    # Every process locks the rows in the same order, which prevents deadlocks.
    return sorted(rows, key=lambda row: (row["minute"], row["name_hash"]))


def add(db: StoreConnection, sums: Sums) -> None:
    db.each(_add(db.dialect), _rows(sums, (ALL_TIME, minute_of(db.now()))))


def sample_backlog(db: StoreConnection, backlog: int) -> None:
    db.each(_set(db.dialect), _rows({("", "backlog", "", 0): [backlog, 0]}, [minute_of(db.now())]))


def between(db: StoreConnection, first: int, last: int) -> Sequence[Any]:
    return db.rows(sa.select(metrics).where(metrics.c.minute.between(first, last)))


def trim(db: StoreConnection) -> None:
    oldest = minute_of(db.now()) - KEPT_MINUTES
    db.change(sa.delete(metrics).where(metrics.c.minute > ALL_TIME, metrics.c.minute < oldest))
