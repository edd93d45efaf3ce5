"""The two signs that a worker lives: it holds its presence lock, and it beats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tenure._db.database import Database
from tenure._db.dialects.base import Presence
from tenure._db.pool import reserved_connection
from tenure._model.attempts import presence_lock
from tenure._runs import workers
from tenure._worker.active_attempts import ActiveAttempts
from tenure.errors import Busy


class Heartbeat:
    def __init__(
        self,
        database: Database,
        active: ActiveAttempts,
        identity: dict[str, Any],
        lease: float,
        on_notifications: Callable[[list[str]], None],
    ) -> None:
        self.identity = identity
        self.fault: str | None = None
        """Why this worker cannot work. Each beat publishes it."""
        self.holds_unknown_runs = False
        """The last beat found a run in our name that this worker never received."""
        self._database = database
        self._now = database.clock.monotonic
        self._intervals = database.clock.intervals
        self._active = active
        self._lease = lease
        self._on_notifications = on_notifications
        self._presence: Presence | None = None
        self._last_beat: float | None = None
        self._failed = False
        self._last_outage_at = -math.inf

    @property
    def listening(self) -> bool:
        presence = self._presence
        return presence is not None and presence.listens

    @property
    def healthy_for(self) -> float | None:
        """Seconds since this worker last saw the database in trouble, or `None` while it does."""
        now = self._now()
        if self._presence is None or self._failed or self._beats_paused(now):
            return None
        return now - self._last_outage_at

    def _beats_paused(self, now: float) -> bool:
        """Whether our beats paused. The database may have been the cause, for all workers."""
        return self._last_beat is not None and now - self._last_beat > 0.75 * self._lease

    @reserved_connection()
    def beat(self) -> float:
        active, began = self._active, self._now()
        before = active.running_ids()
        try:
            fault = self._database.keyring.problem or self.fault
            registered = workers.beat(self._database, self.identity["id"], fault)
            rows = self._database.read(workers.holdings, self.identity["id"])
            # Lost attempts are stopped before anything more is written: on SQLite, one of them
            # may hold the write lock until it is asked to stop.
            unknown = active.reconcile(before, rows)
            if not registered:  # It has just started, or was given up for lost.
                self._database.write(workers.register, self.identity)
                return 0.0
        except Exception as error:
            # On SQLite, a frozen worker may hold the write lock. That must not count as an
            # outage, because recovery, which would end that worker, pauses during outages.
            self._failed = not (isinstance(error, Busy) and self._database.dialect.one_writer)
            if not self._failed:
                self._last_beat = None
            active.renew_lease(0.0)
            raise
        now = self._now()
        if self._failed or self._beats_paused(now):
            self._last_outage_at = now
        self._last_beat, self._failed = now, False
        active.renew_lease(began + self._lease)
        if unknown:
            self.holds_unknown_runs = True
            active.changed.set()
        wait = self._intervals.busy_beat if rows else self._intervals.idle_beat
        return min(self._lease / 4, wait)

    def take_presence_lock(self) -> None:
        with self._database.translating():
            lock_name = presence_lock(self.identity["id"])
            self._presence = self._database.dialect.presence(self._database, lock_name)

    def stay_present(self) -> float:
        if (presence := self._presence) is None:
            self.take_presence_lock()
            self._last_outage_at = self._now()
            self._on_notifications([])
            return 0.0
        try:
            with self._database.translating():
                if payloads := presence.wait(self._intervals.ping):
                    self._on_notifications(payloads)
        except Exception:
            self._presence = None
            presence.close()
            raise
        return 0.0

    def leave(self, wait: Callable[[], None]) -> None:
        """`wait` returns once the thread that stays present has ended."""
        if (presence := self._presence) is not None:
            presence.wake()
        wait()
        if (presence := self._presence) is not None:
            presence.close()
