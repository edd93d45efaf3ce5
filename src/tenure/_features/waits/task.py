"""Waking the runs that wait: the nudged, those whose time has come, and the missed."""

from __future__ import annotations

from collections.abc import Callable

from tenure._db.database import Database
from tenure._features.waits import sweep, waits

_WHEN_LOCKED = 0.02


class Waiting:
    def __init__(self, database: Database, woken: Callable[[], None]) -> None:
        self._database = database
        self._intervals = database.clock.intervals
        self._woken = woken
        self._sweep = sweep.Sweep(database)

    def attend(self) -> float:
        wait = self._database.read(waits.next_in)
        if wait is None or wait > 0:
            return min(wait or self._intervals.due, self._intervals.due)
        unhindered = self._sweep.attend()
        self._woken()
        return 0.0 if unhindered else _WHEN_LOCKED

    def sweep(self) -> float:
        if not self._sweep.run():
            return self._intervals.sweep
        self._woken()
        return _WHEN_LOCKED
