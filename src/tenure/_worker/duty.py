"""A supervisor's thread, which outlasts every error."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from tenure._store.database import Database, Manner
from tenure._worker.logs import log
from tenure.errors import Busy, DatabaseUnavailable

_RETRY_AFTER = 0.25
_COMPLAIN_EVERY = 30.0

Chore = Callable[[], float]
"""Does its work, and returns the seconds until it wants to be called again."""


class Duty:
    """Calls its chores as they fall due. If it has only one, `bell` calls that too."""

    def __init__(
        self,
        name: str,
        database: Database,
        manner: Manner,
        chores: list[Chore],
        bell: threading.Event | None = None,
    ) -> None:
        self.bell = bell or threading.Event()
        self.rounds = 0
        self._database = database
        self._manner = manner
        self._due = dict.fromkeys(chores, 0.0)
        self._hurried: set[Chore] = set()
        self._stopped = False
        self._complained = -math.inf
        self._thread = threading.Thread(target=self._run, name=f"tenure-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def hurry(self, chore: Chore) -> None:
        self._hurried.add(chore)
        self.bell.set()

    def stop(self) -> None:
        self._stopped = True
        self.bell.set()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        with self._database.acting(self._manner):
            while not self._stopped:
                for chore, due in self._due.items():
                    if due <= time.monotonic() or chore in self._hurried or len(self._due) == 1:
                        self._hurried.discard(chore)
                        self._due[chore] = self._call(chore) + time.monotonic()
                self.rounds += 1
                self.bell.wait(min(max(0.0, min(self._due.values()) - time.monotonic()), 60.0))
                self.bell.clear()

    def _call(self, chore: Chore) -> float:
        try:
            return chore()
        except Busy:
            return 0.05
        except Exception as error:
            if time.monotonic() - self._complained > _COMPLAIN_EVERY and not self._stopped:
                self._complained = time.monotonic()
                if isinstance(error, DatabaseUnavailable):
                    log.warning("%s Trying again.", error)
                else:
                    log.exception("%s failed: %r. Trying again.", self._thread.name, error)
            if len(self._due) == 1:
                time.sleep(_RETRY_AFTER)  # the bell must not make a failing chore spin
                return 0.0
            return _RETRY_AFTER
