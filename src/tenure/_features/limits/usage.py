"""How much of each limit is in use, and so how many more runs may begin.

A `value` is the digest of a run's partition. A limit without `per` counts all values as one.
A run from before the database had a key has a plain digest, and counts with the keyed one.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.payloads import keyed
from tenure._db.schema import runs, workers
from tenure._features.limits import counters
from tenure._features.limits.counters import Count
from tenure._model.limits import Limit, load
from tenure._model.states import HELD

Limits = tuple[Limit, ...]
"""All of one job's limits."""

_LISTED = sa.bindparam("listed", expanding=True, type_=sa.String)


class Usage:
    """A reading of some limits' use. It stays true only while their locks are held."""

    def __init__(
        self,
        db: StoreConnection,
        limits: Collection[Limit],
        other_jobs: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`other_jobs` has, by a limit's lock, the jobs that name it in other workers' code."""
        self._db = db
        self.now = db.now() if any(map(_has_counter, limits)) else 0
        self.next_room: int | None = None
        """The earliest time at which a rate or a pause that held a run back has room again."""
        self._counts: dict[str, Count] = {}
        self._running: dict[str, Counter[str | None]] = defaultdict(Counter)
        """By lock, and then by value. Only limits with `concurrency` are counted."""
        self._admitted: Counter[tuple[str, bool]] = Counter()
        """By counter, and by whether it has a rate, since a job's own two limits share a name."""
        by_job = defaultdict(list)
        for limit in limits:
            if limit.concurrency:
                for job in {*limit.jobs, *(other_jobs or {}).get(limit.lock, ())}:
                    by_job[job].append(limit)
        for job, value in db.rows(_running(db.dialect), listed=list(by_job)) if by_job else ():
            for limit in by_job[job]:
                self._running[limit.lock][self._value(limit, value)] += 1
        self.load((limit, None) for limit in limits if not limit.per)

    def _value(self, limit: Limit, value: str | None) -> str | None:
        return keyed(self._db.dialect.cipher, value) if limit.per and value else None

    def _counter(self, limit: Limit, value: str | None) -> str:
        return limit.counter(self._value(limit, value))

    def load(self, wanted: Iterable[tuple[Limit, str | None]]) -> None:
        """Reads these values' counters. A value must be loaded before anything is asked of it."""
        named = {self._counter(each, value): each for each, value in wanted if _has_counter(each)}
        new = {name: limit for name, limit in named.items() if name not in self._counts}
        self._counts |= counters.read(self._db, new, self.now)

    def running_values(self, limit: Limit) -> list[str | None]:
        return list(self._running[limit.lock]) if limit.concurrency else []

    def all_values(self, limit: Limit) -> Collection[str | None]:
        """Loads every value that uses the limit, at a cost that grows with their number."""
        return self._values(limit, "", 2**31 - 1) if limit.per else {None}

    def values_after(self, limits: Limits, after: str, most: int) -> list[str]:
        """In order, the values after `after` that use any of these limits.

        There are none after a plain digest once digests are keyed, since the two sort differently.
        """
        if not after or keyed(self._db.dialect.cipher, after) != after:
            return []
        found = {value for limit in limits for value in self._values(limit, after, most)}
        return sorted(value for value in found if value and value > after)[:most]

    def _values(self, limit: Limit, after: str, most: int) -> set[str | None]:
        values = set(self.running_values(limit))
        if _has_counter(limit):
            found = counters.read_values(self._db, limit, self.now, after, most)
            self._counts |= found
            values |= {name.rpartition(":")[2] or None for name in found}
        self.load((limit, value) for value in values)
        return values

    def running(self, limit: Limit, value: str | None) -> int:
        return self._running[limit.lock][self._value(limit, value)] if limit.concurrency else 0

    def count(self, limit: Limit, value: str | None) -> Count:
        return self._counts[self._counter(limit, value)] if _has_counter(limit) else Count()

    def room(self, limits: Iterable[Limit], value: str | None = None) -> int:
        """How many more runs of this value all of these limits allow."""
        return min((self._room(limit, value) for limit in limits), default=sys.maxsize)

    def _room(self, limit: Limit, value: str | None) -> int:
        if at := self.room_at([limit], value):
            self.expect_room(at)
            return 0
        admitted = self._admitted[self._counter(limit, value), bool(limit.rate)]
        room = (
            limit.rate[0] - self.count(limit, value).taken - admitted if limit.rate else sys.maxsize
        )
        if limit.concurrency:
            room = min(room, limit.concurrency - self.running(limit, value) - admitted)
        return max(room, 0)

    def room_at(self, limits: Iterable[Limit], value: str | None) -> int:
        """When the pauses and rates that hold this value back may have room, or 0 if none does."""
        at = 0
        for limit in limits:
            count = self.count(limit, value)
            admitted = self._admitted[self._counter(limit, value), True]
            if count.paused_until > self.now:
                at = max(at, count.paused_until)
            elif limit.rate and count.taken + admitted >= limit.rate[0]:
                at = max(at, (count.first_at or self.now) + counters.period_of(limit))
        return at

    def expect_room(self, at: int) -> None:
        self.next_room = min(at, self.next_room or at)

    def admit(self, limits: Limits, value: str | None) -> bool:
        """Counts one more run, if all of its limits have room for it."""
        if not self.room(limits, value):
            return False
        self._admitted.update((self._counter(each, value), bool(each.rate)) for each in limits)
        return True

    def record(self, begun: Iterable[tuple[Limits, str | None]]) -> None:
        """Takes one from each rate for each of these runs, which have just been claimed."""
        amounts: dict[str, tuple[Limit, int]] = {}
        for limits, value in begun:
            for limit in limits:
                if limit.rate:
                    name = self._counter(limit, value)
                    amounts[name] = limit, amounts.get(name, (limit, 0))[1] + 1
        counters.take(self._db, amounts, self._counts, self.now)


def _has_counter(limit: Limit) -> bool:
    """A limit that jobs share has a counter even without a rate, since it can be paused."""
    return limit.rate is not None or not limit.own


class Published:
    """Which jobs name each shared limit in any worker's code, which may differ from this one's."""

    def __init__(self) -> None:
        self._by_worker: dict[str, list[Limit]] = {}
        self._jobs: dict[str, set[str]] = {}

    def jobs(self, db: StoreConnection, limits: Iterable[Limit]) -> Mapping[str, Collection[str]]:
        """By the limit's lock. A worker's code never changes, so its limits are read only once."""
        if not any(limit.concurrency and not limit.own for limit in limits):
            return {}
        known, ids = self._by_worker, {worker for (worker,) in db.rows(_workers(db.dialect))}
        if ids != known.keys():
            new = sa.select(workers.c.id, workers.c.limits).where(workers.c.id.in_(ids - {*known}))
            known = known | {worker: load(stored) for worker, stored in db.rows(new)}
            self._by_worker = {worker: known[worker] for worker in ids & known.keys()}
            self._jobs = defaultdict(set)
            for published in self._by_worker.values():
                for limit in published:
                    self._jobs[limit.lock].update(limit.jobs)
        return self._jobs


def value_of(db: StoreConnection, run_id: str) -> str | None:
    value: str | None = db.value(_value(db.dialect), listed=[run_id])
    return value and keyed(db.dialect.cipher, value)


@built_once
def _value(dialect: Dialect) -> sa.Executable:
    return sa.select(runs.c.partition_key).where(runs.c.id.in_(_LISTED))


@built_once
def _workers(dialect: Dialect) -> sa.Executable:
    return sa.select(workers.c.id)


@built_once
def _running(dialect: Dialect) -> sa.Executable:
    query = sa.select(runs.c.job, runs.c.partition_key)
    return query.where(runs.c.status.in_(HELD), runs.c.job.in_(_LISTED))
