"""Saving what running attempts report, and the time that they have spent."""

from __future__ import annotations

from collections.abc import Sequence

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._model.attempts import AttemptId
from tenure._runs import fence
from tenure._runs.fence import Update
from tenure._util.logs import warn_sparingly
from tenure._worker.active_attempts import ActiveAttempts
from tenure.errors import Busy

_BATCH = 500


class ProgressSaver:
    def __init__(self, database: Database, active: ActiveAttempts) -> None:
        self._database = database
        self._now = database.clock.monotonic
        self._intervals = database.clock.intervals
        self._active = active
        self._spent_at = 0.0
        self._refused: set[AttemptId] = set()
        """Their last report was refused, so their next is written apart from the others."""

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
        for start in range(0, len(updates), _BATCH):
            self._write(updates[start : start + _BATCH])
        for id, report in apart.items():
            self._write([Update(id, report, None)])
        return max(self._intervals.progress - (self._now() - began), self._intervals.progress / 2)

    def _write(self, updates: Sequence[Update]) -> None:
        """Halves a batch that the database refuses, so that one bad report holds up no other."""
        try:
            done = self._database.write(fence.save, updates, self._now())
        except Busy:
            raise
        except Exception as error:
            self._database.read(StoreConnection.now)  # This raises if the cause is an outage.
            if len(updates) > 1:
                self._write(updates[: len(updates) // 2])
                self._write(updates[len(updates) // 2 :])
                return
            done = list(updates)
            self._give_up(updates[0], error)
        self._active.mark_saved({id: report for id, report, _ in done if report})

    def _give_up(self, update: Update, error: Exception) -> None:
        warn_sparingly("The progress of run %s could not be saved. %s", update.id[0], error)
        if update.report is not None:
            self._refused.add(update.id)
            if update.spent is not None:
                self._write([update._replace(report=None)])
