"""A supervisor's small, regular writes: due runs, progress, metrics and purging."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tenure._db import metrics
from tenure._db.connection import StoreConnection
from tenure._db.database import Database, split_on_error
from tenure._db.errors import Rejected
from tenure._features.limits import counters
from tenure._model.attempts import AttemptId
from tenure._runs import fence, purging
from tenure._runs.ending import attempt_ends, timer
from tenure._runs.fence import Update
from tenure._runs.reading import reads
from tenure._runs.runtime import Runtime
from tenure._util.batching import batched
from tenure._util.logs import warn_sparingly
from tenure._worker.active_attempts import ActiveAttempts
from tenure.errors import Busy

_PROGRESS_BATCH = 500
_BACKLOG_CAP = 100_000
"""The most that a sample of one job's backlog counts."""


class Timer:
    """Acts on the runs whose time has come. Its query also shows if any must be revisited."""

    def __init__(
        self, database: Database, on_due: Callable[[], None], on_revisits: Callable[[], None]
    ) -> None:
        self._database = database
        self._on_due = on_due
        self._on_revisits = on_revisits

    def tick(self) -> float:
        wait, revisits = self._database.read(timer.read)
        if revisits:
            self._on_revisits()
        if wait is None or wait > 0:
            poll = self._database.clock.intervals.due
            return min(wait or poll, poll)
        fired = self._database.write(timer.fire)
        self._on_due()
        return 0.0 if fired else 0.05


class Maintenance:
    def __init__(self, runtime: Runtime, active: ActiveAttempts) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._now = runtime.clock.monotonic
        self._intervals = self._database.clock.intervals
        self._active = active
        self._flushed_at = 0.0

    @property
    def wants_metrics_flush(self) -> bool:
        return self._now() - self._flushed_at >= self._intervals.metrics

    def flush_metrics(self) -> float:
        """Writes the metrics soon after a single run ends, and a few times a second under load."""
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

    def purge(self) -> float:
        began = self._now()
        if purging.purge_batch(self._runtime, call_hooks=False) < purging.BATCH:
            return self._intervals.purge
        # Pausing lets purging fall behind, but on SQLite other writers need a gap to get in.
        return (self._now() - began) / 2 if self._database.dialect.one_writer else 0.0

    def forget_values(self) -> float:
        """Deletes unused counters of limits with `per`. Without such limits, it runs hourly."""
        if counters.forget_values(self._database):
            return 0.1
        return 60.0 if any(each.per for each in self._runtime.registry.limits.values()) else 3600.0

    def sample(self) -> float:
        backlog = self._database.read(_backlog)
        self._database.write(metrics.sample_backlog, backlog)
        self._database.write(metrics.trim)
        return 60.0


def _backlog(db: StoreConnection) -> int:
    return reads.count(db, ["pending"], reads.jobs_with(db, "pending"), cap=_BACKLOG_CAP)


class ProgressSaver:
    """Saves what running attempts report, and the time that they have spent."""

    def __init__(self, database: Database, active: ActiveAttempts) -> None:
        self._database = database
        self._now = database.clock.monotonic
        self._intervals = database.clock.intervals
        self._active = active
        self._spent_at = 0.0
        self._refused: set[AttemptId] = set()
        """Attempts whose last report was refused. Their next one is written by itself."""

    def save(self) -> float:
        began, reports, spent = self._now(), self._active.unsaved_reports(), {}
        if began - self._spent_at >= self._intervals.spent_time:
            self._spent_at = began
            spent = self._active.spent_times(older_than=0.25)
        if self._refused:
            self._refused &= self._active.running_ids()
        apart = {id: reports.pop(id) for id in self._refused & reports.keys()}
        self._refused -= apart.keys()
        updates = [Update(id, reports.get(id), spent.get(id)) for id in reports.keys() | spent]
        for batch in batched(updates, _PROGRESS_BATCH):
            self._write(batch)
        for id, report in apart.items():
            self._write([Update(id, report, None)])
        return max(self._intervals.progress - (self._now() - began), self._intervals.progress / 2)

    def _write(self, updates: Sequence[Update]) -> None:
        split_on_error(self._database, updates, self._write_together, Rejected, self._give_up)

    def _write_together(self, updates: Sequence[Update]) -> None:
        try:
            done = self._database.write(fence.save, updates, self._now())
        except Busy:
            raise
        except Exception as error:
            self._database.read(StoreConnection.now)  # This raises if the cause is an outage.
            raise Rejected(str(error)) from error
        self._active.mark_saved({id: report for id, report, _ in done if report})

    def _give_up(self, update: Update, error: Exception) -> None:
        warn_sparingly("The progress of run %s could not be saved. %s", update.id[0], error)
        if update.report is not None:
            self._refused.add(update.id)
            self._active.mark_saved({update.id: update.report})
            if update.spent is not None:
                self._write([update._replace(report=None)])
