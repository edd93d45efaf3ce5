"""A supervisor's small, regular writes: due runs, metrics and purging."""

from __future__ import annotations

from collections.abc import Callable

from tenure._api.app import App
from tenure._db import metrics
from tenure._db.connection import StoreConnection
from tenure._runs import purging
from tenure._runs.ending import attempt_ends, timer
from tenure._runs.reading import reads
from tenure._runs.retention import purge_batch
from tenure._runs.runtime import runtime_of
from tenure._worker.active_attempts import ActiveAttempts

BACKLOG_CAP = 100_000
"""The most that a sample of one job's backlog counts."""


class Maintenance:
    def __init__(self, app: App, active: ActiveAttempts, resurvey: Callable[[], None]) -> None:
        self._app = app
        self._database = runtime_of(app).database
        self._now = runtime_of(app).clock.monotonic
        self._intervals = self._database.clock.intervals
        self._active = active
        self._resurvey = resurvey
        self._flushed_at = 0.0
        self._orphans_after = dict.fromkeys(purging.MAY_HAVE_ORPHANS, "")

    @property
    def wants_metrics_flush(self) -> bool:
        return self._now() - self._flushed_at >= self._intervals.metrics

    def flush_metrics(self) -> float:
        """Soon after a lone run, and a few times a second under load."""
        active, now = self._active, self._now()
        if now - self._flushed_at < self._intervals.metrics:
            return self._flushed_at + self._intervals.metrics - now
        if active.unsaved_spans() or self._database.metrics:
            self._flushed_at = now
            self.flush()
        return self._intervals.metrics

    def flush(self) -> None:
        active = self._active
        if spans := active.unsaved_spans():
            self._database.write(lambda db: attempt_ends.record_stages(db, spans, now=self._now()))
            active.drop_spans(len(spans))
        self._database.flush_metrics()

    def promote_due_runs(self) -> float:
        wait = self._database.read(timer.next_in)
        if wait is None or wait > 0:
            return min(wait or self._intervals.due, self._intervals.due)
        promoted = self._database.write(timer.promote)
        self._resurvey()
        return 0.0 if promoted else 0.05

    def purge(self) -> float:
        began = self._now()
        if purge_batch(runtime_of(self._app), call_hooks=False) < purging.BATCH:
            return self._intervals.purge
        # A pause would let purging fall behind a busy worker, so only a sole writer makes one.
        return (self._now() - began) / 2 if self._database.dialect.one_writer else 0.0

    def _remove_orphans(self) -> None:
        for table, after in self._orphans_after.items():
            self._orphans_after[table] = self._database.write(purging.remove_orphans, table, after)

    def sample(self) -> float:
        backlog = self._database.read(_backlog)
        self._database.write(metrics.sample_backlog, backlog)
        self._database.write(metrics.trim)
        self._remove_orphans()
        return 60.0


def _backlog(db: StoreConnection) -> int:
    return reads.count(db, ["pending"], reads.jobs_with(db, "pending"), cap=BACKLOG_CAP)
