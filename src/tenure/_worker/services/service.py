"""A service: a thread of the supervisor that repeats its tasks, and retries any that fails."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from tenure._db.database import Database, QueryOptions
from tenure._db.errors import Outage
from tenure._util.logs import log
from tenure._util.text import masked
from tenure.errors import Busy

_LOG_EVERY = 30.0

Task = Callable[[], float]
"""Does its work, and returns the seconds until it wants to be called again."""


class Trouble(NamedTuple):
    """Work that has failed at every try from `since`, a time on the monotonic clock."""

    since: float
    cause: str


class Service:
    """Calls its tasks as they fall due. A service with one task also calls it at each `wakeup`."""

    def __init__(
        self,
        name: str,
        database: Database,
        query_options: QueryOptions,
        tasks: list[Task],
        wakeup: threading.Event | None = None,
    ) -> None:
        self.wakeup = wakeup or threading.Event()
        self.rounds = 0
        self._database = database
        self._clock = database.clock
        self._query_options = query_options
        self._due = dict.fromkeys(tasks, 0.0)
        self._hurried: set[Task] = set()
        self._troubles: dict[Task, Trouble] = {}
        self._stopped = False
        self._logged_at = -math.inf
        self._thread = threading.Thread(target=self._run, name=f"tenure-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def runs(self, task: Task) -> bool:
        return task in self._due

    def hurry(self, task: Task) -> None:
        self._hurried.add(task)
        self.wakeup.set()

    def trouble(self, task: Task) -> Trouble | None:
        """Since when the task has been failing, and its last error. Any thread may ask."""
        return self._troubles.get(task)

    def stop(self) -> None:
        self._stopped = True
        self.wakeup.set()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        with self._database.using_options(self._query_options):
            while not self._stopped:
                for task, due in self._due.items():
                    if (
                        due <= self._clock.monotonic()
                        or task in self._hurried
                        or len(self._due) == 1
                    ):
                        self._hurried.discard(task)
                        self._due[task] = self._call(task) + self._clock.monotonic()
                self.rounds += 1
                wait = min(self._due.values()) - self._clock.monotonic()
                self._clock.wait(self.wakeup, min(max(0.0, wait), 60.0))
                self.wakeup.clear()

    def _call(self, task: Task) -> float:
        began = self._clock.monotonic()
        try:
            wait = task()
        except Exception as error:
            earlier = self._troubles.get(task)
            cause = str(error) if isinstance(error, Outage | Busy) else masked(repr(error))
            trouble = self._troubles[task] = Trouble(earlier.since if earlier else began, cause)
            self._log(error, trouble)
            if isinstance(error, Busy):
                return 0.05
            if len(self._due) == 1:
                time.sleep(self._clock.intervals.retry)  # or wakeups would make a failing task spin
                return 0.0
            return self._clock.intervals.retry
        self._troubles.pop(task, None)
        return wait

    def _log(self, error: Exception, trouble: Trouble) -> None:
        now, name = self._clock.monotonic(), self._thread.name
        routine = isinstance(error, Busy) and now - trouble.since < self._clock.intervals.quiet_wait
        if routine or self._stopped or now - self._logged_at <= _LOG_EVERY:
            return
        self._logged_at = now
        if isinstance(error, Busy):
            log.warning("%s has waited %d s for a lock. %s", name, now - trouble.since, error)
        elif isinstance(error, Outage):
            log.warning("%s Trying again.", error)
        else:
            log.exception("%s failed: %s. Trying again.", name, trouble.cause)
