"""The machine's clocks and Tenure's intervals, behind one object that tests can change."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

monotonic = functools.partial(time.monotonic)
"""`time.monotonic` for code that waits for time to pass, and that a sandbox runs.

freezegun replaces that function wherever a module holds it, but does not look inside a `partial`.
"""

_patching = threading.RLock()


@contextlib.contextmanager
def real_date_classes() -> Iterator[None]:
    """Lets pydantic build a schema under freezegun, which replaces `date` and `datetime`.

    pydantic knows those classes by identity, and an annotation may hold either version.
    """
    with contextlib.ExitStack() as patches:
        if freezegun := sys.modules.get("freezegun.api"):
            from unittest.mock import patch

            patches.enter_context(_patching)
            for fake in (freezegun.FakeDate, freezegun.FakeDatetime):
                real = fake.__base__
                as_real = staticmethod(lambda _, handler, real=real: handler.generate_schema(real))
                hook = patch.object(fake, "__get_pydantic_core_schema__", as_real, create=True)
                patches.enter_context(hook)
                patches.enter_context(patch(f"datetime.{real.__name__}", real))
        yield


class Intervals(NamedTuple):
    """How often Tenure polls and how long it waits, in seconds. Only its own tests change them."""

    # Liveness
    busy_beat: float = 0.4
    idle_beat: float = 1.0
    ping: float = 5.0
    """Between checks that the connection which holds the presence lock still works."""
    absent_after: float = 2.0
    """Without a beat for this long, a worker that has no presence lock is lost."""
    watch_beat: float = 1.1
    """How long a beat must be seen unchanged, so that a clock's jump makes no worker look lost."""
    recovery: float = 0.5
    """Between looks for lost workers. A worker that is alone waits twice as long."""
    strays: float = 10.0
    """Between looks for held runs whose worker has no row."""

    # Finding work
    survey: float = 0.2
    survey_when_listening: float = 1.0
    due: float = 0.5
    """Between looks for delayed and waiting runs whose time has come."""
    deadlocks: float = 3.0
    """Between looks for trees that wait for each other's keys."""
    schedules: float = 1.0
    """Between looks at stored schedules, and so the longest that an edit goes unseen."""
    schedules_when_listening: float = 5.0
    quick_child: float = 0.04
    """After a child that took less, a parent on the shared runner stays for its next child."""

    # Bookkeeping
    progress: float = 0.25
    spent_time: float = 0.5
    output_write: float = 0.04
    """How long a job's emitted items wait in memory."""
    live_log: float = 0.75
    metrics: float = 0.25
    purge: float = 5.0
    encryption_keys: float = 10.0
    """Between looks at which keys are in use, in a process that has keys."""
    plain_text: float = 2.0
    """How long a process without keys may rely on having seen that the database has none."""

    # Trouble
    retry: float = 0.25
    """Before a worker's task that has failed is tried again."""
    quiet_wait: float = 3.0
    """For this long, a worker's wait for a lock is routine, and is not logged."""
    last_ends: float = 5.0
    """How long a stopping worker tries to record its last ends. Recovery deals with the rest."""

    # Callers
    result: float = 0.25
    """The longest pause of a caller that waits for a run's end."""
    events: float = 0.5
    """Between reads of the runs that browsers are watching."""
    output_read: float = 0.08
    """Between reads of the output that is being followed."""
    reconnect: float = 5.0
    """How long a start whose reply was lost tries to find out whether it was stored."""


class Clock:
    intervals = Intervals()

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
