"""Fires the schedules that are stored in the database. When none is due, that is one query."""

from __future__ import annotations

import time
from collections.abc import Sequence

from tenure._api.app import App
from tenure._db.connection import StoreConnection
from tenure._db.errors import Duplicate, Rejected
from tenure._features.schedules import firing, stored
from tenure._features.schedules.stored import Stored
from tenure._features.schedules.tick_starts import stranded
from tenure._features.schedules.ticks import BROKEN, owed, parse_cron, tick_after
from tenure._runs.runtime import runtime_of
from tenure._util.logs import warn_sparingly
from tenure._util.units import SECOND
from tenure.errors import Busy

_READ_AT_ONCE = 1_000
_CHUNK = 50
"""Schedules in one transaction."""
_LOCKED_WAIT = 0.2
_REST = 5.0
_SEARCH_EVERY = 30.0
"""Seconds between looks for stranded ticks, which a deploy can leave at any time."""
_UNREADABLE_WAIT = 60 * SECOND


class StoredCron:
    def __init__(self, app: App, queues: Sequence[str]) -> None:
        self._registry = runtime_of(app).registry
        self._database = runtime_of(app).database
        self._queues = queues
        self._resting: dict[str, float] = {}
        """Schedules whose tick met a lock, and until when the others go first."""
        self._next_search = 0.0

    def tick(self) -> float:
        """Fires what is due, and returns the seconds until it should be called again."""
        self._fire_stranded()
        jobs = self._registry.declared
        served = [name for name, job in jobs.items() if job.queue in self._queues]
        while True:
            found = self._database.read(
                stored.due, [*jobs], self._queues, served, SECOND, _READ_AT_ONCE
            )
            now = time.monotonic()
            self._resting = {id: until for id, until in self._resting.items() if until > now}
            found = [row for row in found if row.id not in self._resting]
            due = [row.id for row in found if row.wait <= 0]
            if not due:
                poll = self._database.clock.intervals.schedules
                return min(poll, found[0].wait / SECOND) if found else poll
            if not sum(self._fire(due[at : at + _CHUNK]) for at in range(0, len(due), _CHUNK)):
                return _LOCKED_WAIT  # Another worker, or someone's edit, has them all.

    def _fire_stranded(self) -> None:
        """Ticks that earlier code left to a hidden run, which this code's workers do not take."""
        registry, database = self._registry, self._database
        if time.monotonic() < self._next_search:
            return
        self._next_search = time.monotonic() + _SEARCH_EVERY
        jobs = [n for n, job in registry.declared.items() if not registry.ticks_need_runner(job)]
        for hidden_id in database.read(stranded, jobs, self._queues) if jobs else ():
            try:
                database.write(firing.fire_stranded, registry, hidden_id)
            except (Busy, Duplicate, Rejected) as error:
                warn_sparingly("A tick that was left from earlier code has to wait. %s", error)
                return

    def _fire(self, ids: list[str]) -> int:
        began = time.monotonic()
        try:
            fired = self._database.write(self._fire_locked, ids)
        except (Busy, Duplicate, Rejected) as error:
            if isinstance(error, Busy) and self._database.dialect.one_writer:
                raise  # The whole database is locked, so no other schedule would fare better.
            if len(ids) > 1:
                return sum(self._fire([id]) for id in ids)  # One must not hold up the others.
            # After a Duplicate, the next try finds the run that has just taken the key.
            if not isinstance(error, Duplicate):
                warn_sparingly("A tick of the schedule %r has to wait. %s", ids[0], error)
                self._resting[ids[0]] = time.monotonic() + _REST
            return 0
        if len(ids) == _CHUNK and self._database.dialect.one_writer:
            # SQLite does not queue its writers, so starts and claims need a gap to get in.
            time.sleep(min((time.monotonic() - began) / 2, 0.1))
        return fired

    def _fire_locked(self, db: StoreConnection, ids: list[str]) -> int:
        locked, now = stored.lock(db, ids, wait=False), db.now()
        # It may have been fired, paused or edited since it was found to be due.
        due = [
            row
            for row in locked
            if row.next_tick and row.next_tick <= now and row.job in self._registry.declared
        ]
        # In the order of their jobs, so that all workers take the jobs' limit locks in one order.
        for row in sorted(due, key=lambda row: row.job):
            self._advance(db, row, now)
        stored.record_ticks(db, due)
        return len(due)

    def _advance(self, db: StoreConnection, row: Stored, now: int) -> None:
        first, job = row.next_tick or now, self._registry.declared[row.job]
        try:
            cron = parse_cron(row.expression, row.timezone)
        except ValueError as error:
            # This machine may lack a time zone that the one which saved the schedule has.
            warn_sparingly("The schedule %r cannot be read. %s", row.id, error)
            row.note_skip(first, f"{BROKEN}{error}")
            row.next_tick = now + _UNREADABLE_WAIT
            return
        # After such a wait, the row's next tick is none of the expression's.
        first = first if first <= row.since else tick_after(cron, first - 1)
        in_runner = self._registry.ticks_need_runner(job)
        for tick in owed(cron, first, now, since=row.since, awake=True):
            firing.fire(db, self._registry, job, tick, row, in_runner=in_runner)
        row.next_tick = tick_after(cron, now)
