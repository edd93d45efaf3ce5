"""The worker's task that fires cron ticks: one run for each tick, however many workers try.

`Scheduler.tick` finds the schedules that are due and locks their rows, `_owed` picks the ticks, and
`firing.fire` turns each into a run in the same transaction. Times are microseconds.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.database import split_on_error
from tenure._db.errors import Duplicate, Rejected
from tenure._db.schema import schedules
from tenure._features.schedules import firing, table
from tenure._features.schedules.table import ScheduleRow, parse_cron, tick_after
from tenure._model.cron import CronExpression
from tenure._model.job_options import Declaration
from tenure._runs.runtime import Runtime
from tenure._util.batching import batched
from tenure._util.logs import warn_sparingly
from tenure._util.units import SECOND, instant, micros, stamp
from tenure.errors import Busy

_SEARCH_EVERY = 30.0
"""Seconds between searches for stranded ticks, which a deploy can leave at any time."""
_LOCKED_WAIT = 0.2
_SET_ASIDE_FOR = 5.0
_UNREADABLE_WAIT = 60 * SECOND
_DELAY = 3 * SECOND
"""A tick that a working worker reaches within this time was delayed, not missed."""
_READ_AT_ONCE = 1_000
_PER_TRANSACTION = 50


@dataclass
class _InCode:
    """This worker's view of a schedule in its code.

    The row cannot hold it: during a deploy, workers with two expressions share the row, and the
    ticks of both fire.
    """

    job: Declaration
    cron: CronExpression
    since: int | None = None
    """Ticks up to this time are not fired. `None` until this worker has seen the row."""
    served_at: int | None = None
    """When this worker last dealt with the schedule, unless there has been an outage since."""
    next_tick: int = 0


class Scheduler:
    def __init__(
        self, runtime: Runtime, queues: Sequence[str], notified: Callable[[], bool] = lambda: False
    ) -> None:
        """`notified` says whether the caller will call `tick` as soon as a schedule is edited."""
        self._notified = notified
        self._registry, self._database, self._queues = runtime.registry, runtime.database, queues
        jobs = self._registry.declared
        served = [name for name, job in jobs.items() if not queues or job.queue in queues]
        self._in_code = [
            _InCode(job, job.schedule)
            for name in served
            if (job := jobs[name]).schedule is not None and name == job.name
        ]
        self._to_retire = [name for name, job in jobs.items() if job.schedule is None]
        self._ours = [table.IS_STORED, schedules.c.job.in_([*jobs])]
        if queues:
            by_default = sa.and_(schedules.c.queue.is_(None), schedules.c.job.in_(served))
            self._ours.append(schedules.c.queue.in_(queues) | by_default)
        self._set_aside: dict[str, float] = {}
        """Stored schedules whose tick met a lock, each with the time until which it is skipped."""
        self._next_search = 0.0
        self._failure: Exception | None = None
        """Why a schedule in code could not be fired in this round."""

    def tick(self) -> float:
        """Fires what is due, and returns the seconds until it should be called again."""
        self._failure = None
        try:
            self._retire_dropped()
            self._fire_stranded()
            wait = self._fire_due()
            if self._failure is not None:
                raise self._failure
        except Busy:
            raise
        except Exception:
            # An outage is downtime, after which only the latest tick runs.
            for entry in self._in_code:
                entry.served_at = None
            raise
        return wait

    def _fire_due(self) -> float:
        """Returns the seconds until the next tick or poll. With nothing due, it sends one query."""
        intervals = self._database.clock.intervals
        poll = intervals.schedules_when_listening if self._notified() else intervals.schedules
        while True:
            now, earliest = self._database.read(self._earliest, poll)
            fired = self._fire_in_code(now)
            due, ticks = [], [] if earliest is None else [earliest]
            if earliest is not None and earliest <= now:
                due = self._database.read(self._stored_due, now)
            for ids in batched(due, _PER_TRANSACTION):
                fired += self._fire_stored(ids)
                if self._in_code and len(due) > _PER_TRANSACTION:
                    # Thousands may be due at once, which must not delay the schedules in code.
                    self._fire_in_code(self._database.read(StoreConnection.now))
            if not fired:
                # What is still due is locked: by another worker, or by someone's edit.
                ticks += [entry.next_tick for entry in self._in_code]
                waits = [(tick - now) / SECOND if tick > now else _LOCKED_WAIT for tick in ticks]
                return min([poll, *waits])

    def _earliest(self, db: StoreConnection, ahead: float) -> tuple[int, int | None]:
        """The time, and the earliest tick of a stored schedule, if it is at most `ahead` away."""
        now, next_tick = db.dialect.now, schedules.c.next_tick
        query = sa.select(now, sa.func.min(next_tick))
        time_now, earliest = db.rows(query.where(*self._ours, next_tick <= now + micros(ahead)))[0]
        return int(time_now), earliest

    def _stored_due(self, db: StoreConnection, now: int) -> list[str]:
        query = sa.select(schedules.c.id).where(*self._ours, schedules.c.next_tick <= now)
        query = query.order_by(schedules.c.next_tick, schedules.c.id).limit(_READ_AT_ONCE)
        moment = time.monotonic()
        self._set_aside = {id: until for id, until in self._set_aside.items() if until > moment}
        return [id for (id,) in db.rows(query) if id not in self._set_aside]

    # Schedules in code

    def _retire_dropped(self) -> None:
        """Retires the schedules of jobs that have lost their `cron`, once, as the worker starts."""
        if self._to_retire:
            rows = self._database.read(table.select, table.IS_IN_CODE, schedules.c.in_force == 1)
            if dropped := {row.id for row in rows}.intersection(self._to_retire):
                self._database.write(table.retire, sorted(dropped))
            self._to_retire = []

    def _fire_in_code(self, now: int) -> int:
        """Returns how many schedules it moved on."""
        count = 0
        for entry in self._in_code:
            clock_went_back = now < (entry.served_at or 0)
            if entry.next_tick > now and not clock_went_back:
                continue
            try:
                row, entry.served_at = self._database.write(self._advance_in_code, entry)
            except Duplicate:
                continue  # A caller took the key just now. The next try will see that run.
            except (Busy, Rejected) as error:
                self._failure = error  # It is raised once the other schedules have had their turn.
                continue
            entry.since = row.since
            entry.next_tick = tick_after(entry.cron, max(entry.served_at, row.last_tick or 0))
            count += 1
        return count

    def _advance_in_code(self, db: StoreConnection, entry: _InCode) -> tuple[ScheduleRow, int]:
        job, cron = entry.job, entry.cron
        row = table.lock_or_add(db, table.new_in_code(job.name, cron, db.now()), job.names)
        now = db.now()
        if entry.since is not None:
            row.since = entry.since
        elif not row.in_force:
            # Only a worker that is starting brings a retired schedule back.
            row.since, row.in_force = now, 1
        elif (row.expression, row.timezone) != (cron.expression, cron.timezone):
            # A new expression fires no past ticks, unless the old expression had missed some too.
            unserved = row.next_tick is not None and row.next_tick <= now - _DELAY
            row.since = row.next_tick - 1 if row.next_tick and unserved else now
        row.job, row.expression, row.timezone = job.name, cron.expression, cron.timezone
        if not row.paused:
            first = tick_after(cron, max(row.since, row.last_tick or 0, row.unpaused_at or 0))
            for tick in _owed(cron, first, now, row.since, awake=entry.served_at is not None):
                firing.fire(db, self._registry, job, row, tick)
            row.plan_next_tick(cron, now)
        table.write_one(db, row, job.names)
        return row, now

    # Stored schedules

    def _fire_stored(self, ids: Sequence[str]) -> int:
        """Returns how many schedules it moved on."""
        began, one_writer = time.monotonic(), self._database.dialect.one_writer

        def write(batch: Sequence[str]) -> int:
            return self._database.write(self._advance_stored, batch)

        errors = (Busy, Duplicate, Rejected)
        fired = sum(
            split_on_error(self._database, ids, write, errors, self._postpone, one_by_one=True)
        )
        if len(ids) == _PER_TRANSACTION and one_writer:
            # SQLite does not queue its writers, so starts and claims need a gap to get in.
            time.sleep(min((time.monotonic() - began) / 2, 0.1))
        return fired

    def _postpone(self, id: str, error: Exception) -> int:
        # After a Duplicate, the next try finds the run that has just taken the key.
        if not isinstance(error, Duplicate):
            warn_sparingly("A tick of the schedule %r has to wait. %s", id, error)
            self._set_aside[id] = time.monotonic() + _SET_ASIDE_FOR
        return 0

    def _advance_stored(self, db: StoreConnection, ids: Sequence[str]) -> int:
        locked, now = table.lock(db, "stored", ids, wait=False), db.now()
        jobs = self._registry.declared
        # A schedule may have been fired, paused or edited since it was found to be due.
        due = [row for row in locked if row.next_tick and row.next_tick <= now and row.job in jobs]
        # In the order of their jobs, so that all workers take the jobs' limit locks in one order.
        for row in sorted(due, key=lambda row: row.job):
            first = row.next_tick or now
            try:
                cron = parse_cron(row.expression, row.timezone)
            except ValueError as error:
                # This machine may lack a time zone that the one which saved the schedule has.
                warn_sparingly("The schedule %r cannot be read. %s", row.id, error)
                row.note_skip(first, f"its run could not be made: {error}", broken=True)
                row.next_tick = now + _UNREADABLE_WAIT
                continue
            # After `_UNREADABLE_WAIT`, `next_tick` is not a real tick, so it is rounded up to one.
            first = first if first <= row.since else tick_after(cron, first - 1)
            for tick in _owed(cron, first, now, row.since, awake=True):
                firing.fire(db, self._registry, jobs[row.job], row, tick)
            row.plan_next_tick(cron, now)
        table.write(db, due)
        return len(due)

    def _fire_stranded(self) -> None:
        """Fires the ticks whose hidden runs no worker takes any more, because of a deploy."""
        registry, database = self._registry, self._database
        if time.monotonic() < self._next_search:
            return
        self._next_search = time.monotonic() + _SEARCH_EVERY
        jobs = [n for n, job in registry.declared.items() if not firing.needs_runner(registry, job)]
        for hidden_id in database.read(firing.stranded, jobs, self._queues) if jobs else ():
            try:
                database.write(firing.fire_stranded, registry, hidden_id)
            except (Busy, Duplicate, Rejected) as error:
                warn_sparingly("A tick that was left from earlier code has to wait. %s", error)
                return


def _owed(cron: CronExpression, first: int, now: int, since: int, *, awake: bool) -> list[int]:
    """The ticks to fire, given the first that is not yet fired. After downtime, only the latest.

    `cron` applies to the ticks after `since`. An earlier `first` is from the previous expression.
    """
    if first > now:
        return []
    ticks, after = [first], max(first, since)
    if tick_after(cron, after) <= now and (not awake or now - first > _DELAY):
        return [_latest(cron, after, now) or first]
    while (after := tick_after(cron, after)) <= now:
        ticks.append(after)
    return ticks


@functools.lru_cache(maxsize=4096)
def _latest(cron: CronExpression, after: int, until: int) -> int | None:
    found = cron.latest(instant(after), instant(until))
    return None if found is None else stamp(found, "tick")
