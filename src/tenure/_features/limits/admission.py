"""Applying limits: which due runs a claim may take, and which starts fit in the backlog."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._features.limits import partitions, usage
from tenure._features.limits.usage import Limits, Usage
from tenure._model.start_request import StartRequest
from tenure._model.states import Status
from tenure._runs.claiming import claims
from tenure._runs.claiming.claims import Shares
from tenure._runs.claiming.lanes import Lane
from tenure._runs.reading import reads
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy, QueueFull

_SKIP_HELD_LOCKS_FOR = 10.0


class Limiter:
    """One worker's claims from the lanes that have limits. See `claims.Limiter`."""

    def __init__(self, database: Database, worker: str) -> None:
        self._database = database
        self._worker = worker
        self._turns: dict[int, partitions.Turns] = defaultdict(partitions.Turns)
        self._created: set[str] = set()
        """The locks whose rows are known to exist."""
        self._skip_until = -math.inf

    def caps(self, db: StoreConnection, lanes: Sequence[Lane], slots: int) -> dict[int, int]:
        used = usage.of(db, {lane.limits for lane in lanes})
        caps = {lane.number: used[lane.limits].room for lane in lanes}
        want = min(slots, max(8, 2 * slots // len(lanes)))
        # A job with room may still have nothing to give, if all its due runs' partitions are full.
        searches = [
            self._search(lane, want, used[lane.limits])
            for lane in lanes
            if lane.limits.partitioned and lane.limits.concurrency
            if used[lane.limits].room > 0 and used[lane.limits].running
        ]
        partitions.run(db, searches)
        for search in searches:
            if search.exhausted:
                caps[search.lane] = min(caps[search.lane], len(search.chosen))
        return caps

    def take(self, shares: Shares) -> tuple[Sequence[Any], Collection[int]]:
        database = self._database
        if new := {lane.limits.lock for lane in shares} - self._created:
            database.write(usage.create_locks, new)
            self._created |= new
        wait = database.clock.monotonic() >= self._skip_until
        try:
            rows, searches = database.write(self._take_under_locks, shares, wait)
        except Busy:
            if database.dialect.one_writer or not wait:
                raise
            # A frozen worker may hold one job's lock, and other jobs need not wait for that.
            warn_sparingly("The lock of a job's limit is held for long. Other jobs go first.")
            self._skip_until = database.clock.monotonic() + _SKIP_HELD_LOCKS_FOR
            return self.take(shares)
        for search in searches:
            search.pass_turns()
        return rows, {search.lane for search in searches if not search.exhausted}

    def _take_under_locks(
        self, db: StoreConnection, shares: Shares, wait: bool
    ) -> tuple[Sequence[Any], list[partitions.Search]]:
        limits: dict[int, Limits] = {lane.number: lane.limits for lane in shares}
        locks = {each.lock for each in limits.values()}
        locked = usage.lock_many(db, locks, wait=wait)
        self._created -= locks - locked  # A row that was not locked may have been deleted.
        used = usage.of(db, {each for each in limits.values() if each.lock in locked})
        in_order, searches, ids = {}, [], []
        for lane, share in shares.items():
            if lane.limits not in used or (share := min(share, used[lane.limits].room)) <= 0:
                continue
            used[lane.limits].room -= share
            if lane.only is not None:
                ready = claims.permitted(db, lane)
                admitted = (run.id for run in ready if _admit(lane.limits, used, run.partition_key))
                ids += list(admitted)[:share]
            elif lane.limits.partitioned:
                searches.append(self._search(lane, share, used[lane.limits]))
            else:
                in_order[lane] = share
        partitions.run(db, searches)
        # A job's lanes are searched side by side, so together they may overfill a partition.
        ids += [
            run_id
            for search in searches
            for run_id, position in search.chosen
            if _admit(limits[search.lane], used, position[1] if position else None)
        ]
        ids += claims.lock_next(db, in_order)
        rows = claims.take_chosen(db, self._worker, next(iter(shares)).hooks, ids)
        usage.count_starts(db, Counter(limits[row.lane] for row in rows))
        return rows, searches

    def _search(self, lane: Lane, want: int, used: Usage) -> partitions.Search:
        turns = self._turns[lane.number]
        return partitions.Search(lane.number, want, turns, used.running, lane.limits.concurrency)


def _admit(limits: Limits, used: Mapping[Limits, Usage], partition: str | None) -> bool:
    """Counts one more run in the partition, if the partition has room for it."""
    running = used[limits].running
    if limits.partitioned and limits.concurrency and running[partition] >= limits.concurrency:
        return False
    running[partition] += 1
    return True


def lock_backlog(db: StoreConnection, request: StartRequest) -> None:
    """Makes the starts of a job with `max_pending` take turns, so that each counts the others."""
    if request.max_pending is not None:
        usage.lock(db, f"backlog:{request.names[0]}")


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
