"""The machine's clocks, behind one object so that `tenure.testing` can move them."""

from __future__ import annotations

import threading
import time


class Clock:
    def monotonic(self) -> float:
        """What budgets are measured on. All processes of a machine share it."""
        return time.monotonic()

    def wall(self) -> int:
        """Microseconds since 1970. Only SQLite, which has no server, stores this clock."""
        return time.time_ns() // 1000

    def sleep(self, duration: float, wake: threading.Event) -> None:
        wake.wait(duration)
