"""What a running job does with a limit: taking from its rate, and pausing it."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import TypeVar

from tenure._attempt.attempt import Attempt, inside
from tenure._attempt.journal.journal import Journal
from tenure._db.connection import StoreConnection
from tenure._features.limits import counters, usage
from tenure._model.limits import Limit
from tenure._util.units import SECOND, Duration, invalid, micros, seconds, whole
from tenure.errors import Misuse

T = TypeVar("T")

# A job that must wait books the time at which its cost will fit, so that small costs cannot keep
# passing a large one. A job that is stopped wastes its booking, so bookings are not far ahead.
_BOOK_AHEAD = 60 * SECOND
_BOOK_BEHIND_OTHERS = 5 * SECOND


def throttle(
    attempt: Attempt, limit: Limit, cost: int, sleep: Callable[[Attempt, float], None]
) -> None:
    _require_usable(attempt, limit, "ctx.throttle")
    if limit.rate is None:
        raise Misuse(f"ctx.throttle takes from a rate, and the limit {limit.name!r} has none.")
    if whole(cost, "cost", 0, 2**62) > (allowed := limit.rate[0]):
        raise Misuse(
            f"A cost of {cost:,} can never fit in the limit {limit.name!r}, whose whole rate is "
            f"{allowed:,}. Split the work, or raise the rate."
        )
    attempt.check()
    if _only_replaying(attempt) and not _may_repeat_an_effect(attempt):
        return
    value = attempt.read(usage.value_of, attempt.run_id) if limit.per else None
    while True:
        taken, wait = _write(attempt, lambda db: _take(db, limit, value, cost, allowed))
        sleep(attempt, wait / SECOND)
        if taken and not (wait and attempt.read(_is_paused, limit, value)):
            return


def pause(attempt: Attempt, limit: Limit, duration: Duration) -> None:
    _require_usable(attempt, limit, "ctx.pause_limit")
    length = micros(seconds(duration, "The time to pause"))
    if not _only_replaying(attempt):
        value = attempt.read(usage.value_of, attempt.run_id) if limit.per else None
        _write(attempt, lambda db: counters.pause(db, limit, value, length))


def _require_usable(attempt: Attempt, limit: Limit, what: str) -> None:
    if not isinstance(limit, Limit) or attempt.runtime.registry.limits.get(limit.name) != limit:
        raise invalid(f"The limit of {what}", limit, "one that this app's `app.limit` returned")
    if limit.per is not None and limit.per != attempt.job.partition:
        raise Misuse(
            f"The limit {limit.name!r} counts per {limit.per!r}. For {what}, job "
            f"{attempt.job.name} must have that template as its `partition`, or name the limit "
            "in its `limits`."
        )
    attempt.refuse_in_transaction(what)


def _only_replaying(attempt: Attempt) -> bool:
    """Whether the job is only replaying, so that the work after this call is not really done."""
    if attempt.observer.dry_run:
        return True
    return not (inside.get() or attempt.cleaning or Journal.of(attempt).caught_up)


def _may_repeat_an_effect(attempt: Attempt) -> bool:
    """Whether the replay's only record left is an effect in doubt, which may be called again."""
    replay = Journal.of(attempt).replay
    if attempt.observer.dry_run or (latest := replay.latest) is None:
        return False
    return latest.state == "in_doubt" and replay.is_next(latest)


def _write(attempt: Attempt, work: Callable[[StoreConnection], T]) -> T:
    """There is no fence, since the limited service counts a stale holder's calls too."""
    results = []

    def keep_the_result(db: StoreConnection) -> bool:
        results.append(work(db))
        return True

    attempt.write_together(keep_the_result)
    return results[-1]


def _take(
    db: StoreConnection, limit: Limit, value: str | None, cost: int, allowed: int
) -> tuple[bool, int]:
    """Whether the cost was taken, and how long to wait before using it or asking again."""
    counters.lock(db, limit.lock)
    name, now = limit.counter(value), db.now()
    count, at = counters.read(db, {name: limit}, now)[name], now
    if count.paused_until > now:
        return False, count.paused_until - now
    if not cost:
        return True, 0
    if count.taken + cost > allowed:
        last = counters.time_of(db, name, count.total)
        fits = counters.time_of(db, name, count.total + cost - allowed) + counters.period_of(limit)
        at = max(now, last, fits)
        if (too_early := max(at - _BOOK_AHEAD, last - _BOOK_BEHIND_OTHERS) - now) > 0:
            # At random, so that the jobs which wait do not all ask at the same moment.
            return False, too_early + random.SystemRandom().randrange(_BOOK_BEHIND_OTHERS)
    counters.take(db, {name: (limit, cost)}, {name: count}, at)
    return True, at - now


def _is_paused(db: StoreConnection, limit: Limit, value: str | None) -> bool:
    name, now = limit.counter(value), db.now()
    return counters.read(db, {name: limit}, now)[name].paused_until > now
