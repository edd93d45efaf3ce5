"""The machine's clocks, behind one object so that tests can move them."""

from __future__ import annotations

import functools
import threading
import time

monotonic = functools.partial(time.monotonic)
"""`time.monotonic` for code that waits for time to pass, and that a sandbox runs.

freezegun replaces that function wherever a module holds it, but does not look inside a `partial`.
"""


class Clock:
    def monotonic(self) -> float:
        """What budgets are measured on. All processes of a machine share it."""
        return monotonic()

    def wall(self) -> int:
        """Microseconds since 1970. Only SQLite, which has no server, stores this clock."""
        return time.time_ns() // 1000

    def wait(self, event: threading.Event, duration: float) -> None:
        """Returns once the event is set, or `duration` has passed on this clock."""
        event.wait(duration)

    def skip(self, duration: float) -> float:
        """Returns how much of a job's sleep must really be waited for."""
        return duration
