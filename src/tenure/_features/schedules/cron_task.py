"""Turns the ticks of schedules in code into runs: one per tick, however many workers try."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenure._db.connection import StoreConnection
from tenure._db.errors import Duplicate
from tenure._features.schedules import declared, firing
from tenure._features.schedules.ticks import DELAY, owed, tick_after
from tenure._model.cron import CronExpression
from tenure._model.job_options import Declaration
from tenure._runs.registry import Registry
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.starter import declaration_of
from tenure._util.units import SECOND
from tenure.errors import Busy

if TYPE_CHECKING:
    from tenure._api.app import App

_LONGEST_SLEEP = 30.0
"""The database's clock may be set, or this machine suspended, while we wait."""


@dataclass
class _Entry:
    job: Declaration
    schedule: CronExpression
    since: int | None = None
    """Ticks up to here are not owed. `None` until this worker has seen the schedule's row."""
    looked_at: int | None = None
    """When this worker last dealt with the schedule, unless it has failed to since."""
    next_tick: int = 0


class Cron:
    """Each worker follows its own code: during a deploy, the ticks of both expressions fire."""

    def __init__(self, app: App, queues: Sequence[str]) -> None:
        self._app = app
        self._entries: list[_Entry] = []
        self._unscheduled: set[str] = set()
        for job in app.jobs.values():
            declaration = declaration_of(job)
            if declaration.schedule is None:
                self._unscheduled.update(declaration.names)
            elif not queues or declaration.queue in queues:
                self._entries.append(_Entry(declaration, declaration.schedule))

    def tick(self) -> float:
        """Fires what is due, and returns the seconds until it should be called again."""
        database = runtime_of(self._app).database
        if self._unscheduled:
            if dropped := self._unscheduled & database.read(declared.in_force):
                database.write(declared.retire, sorted(dropped))
            self._unscheduled = set()
        if not self._entries:
            return math.inf
        try:
            self._fire_due(database.read(StoreConnection.now))
            wait = min(entry.next_tick for entry in self._entries) - database.read(
                StoreConnection.now
            )
        except Busy:
            raise
        except Exception:
            # An outage is downtime, after which only the latest tick runs.
            for entry in self._entries:
                entry.looked_at = None
            raise
        return min(max(wait / SECOND, 0.0), _LONGEST_SLEEP)

    def _fire_due(self, now: int) -> None:
        busy = None
        for entry in self._entries:
            # The second case is a clock that was set back.
            if entry.next_tick <= now or now < (entry.looked_at or 0):
                try:
                    self._advance(entry)
                except Busy as error:
                    busy = error  # one schedule's locked row must not hold up the others
        if busy is not None:
            raise busy

    def _advance(self, entry: _Entry) -> None:
        try:
            state, entry.looked_at = runtime_of(self._app).database.write(
                _fire, runtime_of(self._app).registry, entry
            )
        except Duplicate:
            return  # a caller took the key just now; the entry stays due, and will see that run
        entry.since, entry.next_tick = state.since, state.next_tick


def _fire(db: StoreConnection, registry: Registry, entry: _Entry) -> tuple[declared.State, int]:
    names, schedule = entry.job.names, entry.schedule
    state = declared.lock(db, names, schedule)
    now = db.now()
    if entry.since is not None:
        state.since = entry.since
    elif state.name is None:
        state.since = now
    elif (state.expression, state.timezone) != (schedule.expression, schedule.timezone):
        # A new expression owes nothing for the past, unless the old one was left unserved too.
        state.since = now if state.next_tick > now - DELAY else state.next_tick - 1
    # Only a worker that is starting brings a retired schedule back.
    if entry.since is None or state.name is not None:
        state.name = names[0]
    state.expression, state.timezone = schedule.expression, schedule.timezone
    if not state.paused:
        first = tick_after(
            schedule, max(state.since, state.last_tick or 0, state.paused_until or 0)
        )
        in_runner = registry.ticks_need_runner(entry.job)
        for tick in owed(schedule, first, now, awake=entry.looked_at is not None):
            firing.fire(db, registry, entry.job, tick, state, in_runner=in_runner)
    state.next_tick = tick_after(schedule, max(now, state.last_tick or 0))
    declared.save(db, names, state)
    return state, now
