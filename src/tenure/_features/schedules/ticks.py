"""Which ticks a schedule owes, and what became of them. Times are microseconds."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from tenure._model.cron import CronExpression
from tenure._model.states import Status
from tenure._util.units import SECOND, instant, stamp

DELAY = 3 * SECOND
"""A tick that a working worker reaches within this time was delayed, not missed."""

UNSTARTABLE = "its key or partition could not be worked out"
"""Why a tick of a schedule in code was skipped. The first release compares this very text."""
BROKEN = "its run could not be made: "
"""How the same reason begins for a stored schedule, which goes on to give the cause."""
BACKLOG_FULL = "its backlog was at max_pending"

KEEPS_FAILING = 3
"""A schedule needs attention once this many of its runs in a row have failed."""

parse_cron = functools.lru_cache(maxsize=4096)(CronExpression)


@dataclass(kw_only=True)
class TickLog:
    last_tick: int | None = None
    """The latest tick that was fired or skipped."""
    last_run: str | None = None
    failed_before: int = 0
    """How many runs in a row had failed before `last_run`."""
    skipped: int = 0
    last_skipped: int | None = None
    skip_reason: str | None = None

    def note_skip(self, tick: int, reason: str) -> None:
        self.skipped += 1
        self.last_skipped, self.skip_reason = tick, reason

    def note_run(self, run_id: str, previous: str | None) -> None:
        """`previous` is the status that `last_run` has now."""
        if run_id != self.last_run:
            self.last_run, self.failed_before = run_id, self.failures_in_a_row(previous)
        self.clear_fault()

    def failures_in_a_row(self, last: str | None) -> int:
        """Given the status of `last_run`. Only a success ends a row of failures."""
        if last == Status.COMPLETED:
            return 0
        return self.failed_before + (last in (Status.FAILED, Status.TIMED_OUT))

    def clear_fault(self) -> None:
        if self.skip_reason and self.skip_reason.startswith((BROKEN, UNSTARTABLE)):
            self.skip_reason = None


@functools.lru_cache(maxsize=4096)
def tick_after(cron: CronExpression, moment: int) -> int:
    return stamp(cron.after(instant(moment)), "tick")


@functools.lru_cache(maxsize=4096)
def _latest(cron: CronExpression, after: int, until: int) -> int | None:
    found = cron.latest(instant(after), instant(until))
    return None if found is None else stamp(found, "tick")


def owed(cron: CronExpression, first: int, now: int, *, since: int = 0, awake: bool) -> list[int]:
    """The ticks to fire, given the first that is not yet fired. After downtime, only the latest.

    The expression holds for ticks after `since`. An earlier `first` is left from the one before.
    """
    if first > now:
        return []
    ticks, after = [first], max(first, since)
    if tick_after(cron, after) <= now and (not awake or now - first > DELAY):
        return [_latest(cron, after, now) or first]
    while (after := tick_after(cron, after)) <= now:
        ticks.append(after)
    return ticks
