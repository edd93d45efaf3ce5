"""Killing the runners of attempts that ignore a stop, or use too much memory."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tenure._model.outcome import AttemptOutcome
from tenure._util.logs import log
from tenure._worker.active_attempt import ActiveAttempt
from tenure._worker.processes.pools import RunnerProcess

_STACK_BEFORE_KILL = 3.0
"""For how much of its grace an attempt is asked where it is."""


def runners_to_kill(runners: Iterable[RunnerProcess], now: float) -> list[RunnerProcess]:
    """Schedules a kill for each runner with an overdue attempt, and returns those that are due."""
    due = []
    for runner in runners:
        if runner.killed:
            continue
        attempts = runner.attempts.values()
        for attempt in attempts:
            soon = now + min(_STACK_BEFORE_KILL, attempt.job.grace + 0.25)
            if attempt.returned or not attempt.overdue(soon):
                continue
            attempt.ask_for_stack(now)
            if runner.kill_at == math.inf and (cause := attempt.overdue(now)):
                _schedule_kill(runner, attempt, cause, now)
        if now >= runner.kill_at or (
            runner.kill_at < math.inf
            and attempts
            and all(not attempt.returned and attempt.overdue(now) for attempt in attempts)
        ):
            due.append(runner)
    return due


def _schedule_kill(
    runner: RunnerProcess, overdue: ActiveAttempt, cause: AttemptOutcome, now: float
) -> None:
    """The other runs of a shared runner first get one grace in which to end or yield."""
    log.warning("Run %s must be killed: %s", overdue.claim.id, cause.reason or cause.kind)
    overdue.known_outcome = overdue.known_outcome or cause
    others = [attempt for attempt in runner.attempts.values() if attempt is not overdue]
    runner.closing = True
    runner.kill_at = now + max((attempt.job.grace for attempt in others), default=0)
    for attempt in others:
        attempt.request_yield(now)


def over_memory(
    runners: Iterable[RunnerProcess],
) -> list[tuple[RunnerProcess, ActiveAttempt, AttemptOutcome]]:
    """Measuring a tree of processes is slow, so call this without the lock."""
    found = []
    for runner in runners:
        if runner.pool.shared or runner.killed:
            continue
        for attempt in list(runner.attempts.values()):
            limit = attempt.job.memory
            if limit is not None and not attempt.returned and runner.memory_used() > limit:
                message = f"The run used more than its {limit / 1e6:,.0f} MB of memory."
                found.append((runner, attempt, AttemptOutcome("failed", "memory", message)))
    return found
