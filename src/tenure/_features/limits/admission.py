"""Applying limits: which due runs a claim may take, and which starts fit in the backlog."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._features.limits import counters, partitions
from tenure._features.limits.usage import Limits, Published, Usage
from tenure._model.start_request import StartRequest
from tenure._model.states import Status
from tenure._runs.claiming import claims
from tenure._runs.claiming.claims import Shares
from tenure._runs.claiming.lanes import Lane
from tenure._runs.reading import reads
from tenure._util.logs import warn_sparingly
from tenure._util.units import SECOND
from tenure.errors import Busy, QueueFull

_SKIP_HELD_LOCKS_FOR = 10.0
_SHORTEST_PAUSE = 0.02
"""The least seconds between claims that a rate prompts, since each value frees up separately."""


class _Candidate(NamedTuple):
    rank: int
    due_at: int
    id: str
    lane: Lane
    value: str | None


class Limiter:
    """One worker's claims from the lanes that have limits. See `claims.Limiter`."""

    def __init__(self, database: Database, worker: str) -> None:
        self.room_at = math.inf
        self._database = database
        self._now = database.clock.monotonic
        self._worker = worker
        self._turns: dict[int, partitions.Turns] = defaultdict(partitions.Turns)
        self._published = Published()
        self._created: set[str] = set()
        """The locks whose rows are known to exist."""
        self._skip_until = -math.inf

    def caps(self, db: StoreConnection, lanes: Sequence[Lane], slots: int) -> dict[int, int]:
        used, began = self._usage(db, lanes), self._now()
        caps = {lane.number: _room(used, lane.limits) for lane in lanes}
        want = min(slots, max(8, 2 * slots // len(lanes)))
        # A job with room may still have nothing to give, if all its due runs' partitions are full.
        searches = [
            self._search(lane, want, used)
            for lane in lanes
            if caps[lane.number]
            and any(
                each.per and (not each.own or used.running_values(each)) for each in lane.limits
            )
        ]
        partitions.run(db, searches, used)
        for search in searches:
            if search.exhausted:
                caps[search.lane] = min(caps[search.lane], len(search.chosen))
        self._expect_room(used, began)
        return caps

    def take(self, shares: Shares) -> tuple[Sequence[Any], Collection[int]]:
        database = self._database
        if new := _locks(shares) - self._created:
            if database.keyring.keys and not self._created:
                database.write(counters.key_values)
            database.write(counters.create_locks, new)
            self._created |= new
        wait = self._now() >= self._skip_until
        try:
            return database.write(self._take_under_locks, shares, wait)
        except Busy:
            if database.dialect.one_writer or not wait:
                raise
            # A frozen worker may hold one limit's lock, and other jobs need not wait for that.
            warn_sparingly("The lock of a job's limit is held for long. Other jobs go first.")
            self._skip_until = self._now() + _SKIP_HELD_LOCKS_FOR
            return self.take(shares)

    def _take_under_locks(
        self, db: StoreConnection, shares: Shares, wait: bool
    ) -> tuple[Sequence[Any], Collection[int]]:
        locks = _locks(shares)
        locked = counters.lock_many(db, locks, wait=wait)
        self._created -= locks - locked  # A row that was not locked may have been deleted.
        usable = [lane for lane in shares if _locks([lane]) <= locked]
        used, began = self._usage(db, usable), self._now()
        wanted = {lane: min(shares[lane], _room(used, lane.limits)) for lane in usable}
        offered, searches = self._offers(db, {k: n for k, n in wanted.items() if n}, used)
        unfinished = {search.lane for search in searches if not search.exhausted}
        admitted = {}
        # Lanes that share a limit may together offer more than it allows. The most urgent go first.
        for run in heapq.merge(*offered, key=lambda run: run[:3]):
            if wanted[run.lane] and used.admit(run.lane.limits, run.value):
                wanted[run.lane] -= 1
                admitted[run.id] = run
            elif _room(used, run.lane.limits):
                unfinished.add(run.lane.number)  # Only this value is full.
        rows = claims.take_chosen(db, self._worker, next(iter(shares)).hooks, list(admitted))
        used.record((admitted[row.id].lane.limits, admitted[row.id].value) for row in rows)
        for search in searches:
            search.pass_turns(admitted)
        self._expect_room(used, began)
        return rows, unfinished

    def _offers(
        self, db: StoreConnection, wanted: Shares, used: Usage
    ) -> tuple[list[list[_Candidate]], list[partitions.Search]]:
        """For each lane, the runs that it would begin next, in its own order."""
        found, in_order, searches = {}, {}, {}
        for lane, share in wanted.items():
            if lane.only is not None:
                found[lane] = claims.permitted(db, lane)
                used.load((each, run.partition_key) for each in lane.limits for run in found[lane])
            elif any(limit.per for limit in lane.limits):
                searches[lane] = self._search(lane, share, used)
            else:
                in_order[lane] = share
        partitions.run(db, list(searches.values()), used)
        found |= {lane: search.chosen for lane, search in searches.items()}
        found |= claims.lock_next(db, in_order)
        offered = [
            [_Candidate(run.rank, run.due_at, run.id, lane, run.partition_key) for run in runs]
            for lane, runs in found.items()
        ]
        return offered, list(searches.values())

    def _usage(self, db: StoreConnection, lanes: Iterable[Lane]) -> Usage:
        limits = {limit for lane in lanes for limit in lane.limits}
        return Usage(db, limits, self._published.jobs(db, limits))

    def _search(self, lane: Lane, want: int, used: Usage) -> partitions.Search:
        per_value = tuple(limit for limit in lane.limits if limit.per)
        return partitions.Search(lane.number, want, self._turns[lane.number], used, per_value)

    def _expect_room(self, used: Usage, read_at: float) -> None:
        if used.next_room is not None:
            soonest = self._now() + max(_SHORTEST_PAUSE, self._now() - read_at)
            expected = read_at + (used.next_room - used.now) / SECOND
            self.room_at = min(self.room_at, max(expected, soonest))


def _locks(lanes: Iterable[Lane]) -> set[str]:
    return {limit.lock for lane in lanes for limit in lane.limits}


def _room(used: Usage, limits: Limits) -> int:
    """How many more runs a job may begin, in all its partitions together."""
    return used.room(limit for limit in limits if not limit.per)


def lock_backlog(db: StoreConnection, request: StartRequest) -> None:
    """Makes the starts of a job with `max_pending` take turns, so that each counts the others."""
    if request.max_pending is not None:
        counters.lock(db, f"backlog:{request.names[0]}")


def require_backlog_room(db: StoreConnection, request: StartRequest, adding: int) -> None:
    if (most := request.max_pending) is None:
        return
    if request.if_running == "refuse":
        backlog = reads.count(db, [Status.PENDING], request.names, cap=most)
    else:
        # Runs in line count too, or nothing would bound a line.
        backlog = reads.backlog(db, request.names, most + 1, request.shared.get("parent"))
    if backlog + adding > most:
        raise QueueFull(
            f"{request.names[0]} has {min(backlog, most):,} pending runs, and allows {most:,}."
        )
