"""Taking pending runs. Claiming a run is starting it.

A claim serves any number of lanes, and makes no more round trips for that.
"""

from __future__ import annotations

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.dialects.batch_sql import MOST_ROWS, Probe
from tenure._features.limits import limit_locks
from tenure._features.limits.limit_locks import Limits, Usage
from tenure._model.attempts import Claim
from tenure._runs.claiming import lanes, statements, turns
from tenure._runs.claiming.lanes import Lane
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy

_SKIP_HELD_LOCKS_FOR = 10.0
_LANE = operator.itemgetter(0)
_IN_ORDER = operator.itemgetter(1, 2, 3)

Shares = Mapping[Lane, int]
"""How many runs to take from each lane, best lane first."""


class _Terms(NamedTuple):
    """What the lanes of one group have in common."""

    hooks: int
    short: bool

    @classmethod
    def of(cls, shares: Shares) -> _Terms:
        return cls(next(iter(shares)).hooks, False)


class Claimer:
    """One worker's claims. Only one thread may use it."""

    def __init__(self, database: Database, worker: str) -> None:
        self._database = database
        self._worker = worker
        self._turns: dict[int, turns.Memory] = defaultdict(turns.Memory)
        self._spreads: dict[int, lanes.Spread] = {}
        """Of the last claim that filled its slots, by the lowest of the lanes that it looked at."""
        self._created: set[str] = set()
        self._skip_until = -math.inf

    def fill(self, live: dict[int, Lane], slots: int) -> Iterator[list[Claim]]:
        """Claims the next runs by priority and age, and gives each batch as soon as it is ours.

        A lane that has no more to give now is removed from `live`.
        """
        slots = min(slots, MOST_ROWS - 1)
        while slots and live:
            shares, all_there_is = self._shares(live, slots)
            spent = set(live) if all_there_is else set()
            for group in _groups(shares):
                rows, unfinished = self._take(group)
                taken = Counter(map(_LANE, rows))
                for lane, share in group.items():
                    if taken[lane.number] and lane.number in unfinished:
                        spent.discard(lane.number)
                    elif taken[lane.number] < share:
                        spent.add(lane.number)
                if rows:
                    slots -= len(rows)
                    # RETURNING keeps no order.
                    yield _as_claims(sorted(rows, key=_IN_ORDER))
            for number in spent:
                del live[number]

    def _shares(self, live: dict[int, Lane], slots: int) -> tuple[Shares, bool]:
        if len(live) == 1:
            return dict.fromkeys(live.values(), slots), False
        caps = dict.fromkeys(live, slots + 1)
        if limited := [lane for lane in live.values() if lane.limits and lane.only is None]:
            # Read without a lock, so that a lane at its limit costs no transaction.
            caps |= self._database.read(self._caps, limited, slots)
            for number in [number for number, cap in caps.items() if cap <= 0]:
                del live[number], caps[number]
        group = min(caps, default=0)
        last = self._spreads.pop(group, None)
        counts, all_there_is = self._database.read(lanes.shares, caps, slots, last)
        if counts.total() == slots:
            self._spreads[group] = lanes.Spread(slots, len(counts), max(counts.values()))
        return {live[number]: count for number, count in counts.items()}, all_there_is

    def _caps(self, db: StoreConnection, limited: Sequence[Lane], slots: int) -> dict[int, int]:
        usage = limit_locks.usage(db, {lane.limits for lane in limited if lane.limits})
        caps = {lane.number: usage[lane.limits].room for lane in limited if lane.limits}
        want = min(slots, max(8, 2 * slots // len(limited)))
        searches = [
            self._search(lane, want, usage)
            for lane in limited
            if (limits := lane.limits) and limits.partitioned and limits.concurrency
            if usage[limits].room > 0 and usage[limits].running
        ]
        turns.run(db, searches)
        for search in searches:
            if search.exhausted:
                caps[search.lane] = min(caps[search.lane], len(search.chosen))
        return caps

    def _search(self, lane: Lane, want: int, usage: Mapping[Limits, Usage]) -> turns.Search:
        assert lane.limits is not None
        memory, running = self._turns[lane.number], usage[lane.limits].running
        return turns.Search(lane.number, want, memory, running, lane.limits.concurrency)

    def _take(self, shares: Shares) -> tuple[Sequence[Any], Collection[int]]:
        """The rows that were claimed, and the lanes that may have more despite a short share."""
        database, first = self._database, next(iter(shares))
        if first.limits is None and first.only is None:
            write = database.write_one if database.dialect.update_returning else database.write
            return write(_take_next, self._worker, shares), ()
        if new := {lane.limits.names[0] for lane in shares if lane.limits} - self._created:
            database.write(limit_locks.create, new)
            self._created |= new
        wait = database.clock.monotonic() >= self._skip_until
        try:
            rows, searches = database.write(self._take_within_limits, shares, wait)
        except Busy:
            if database.dialect.one_writer or not wait:
                raise
            # A frozen worker may hold one job's lock, and other jobs need not wait for that.
            warn_sparingly("The lock of a job's limit is held for long. Other jobs go first.")
            self._skip_until = database.clock.monotonic() + _SKIP_HELD_LOCKS_FOR
            return self._take(shares)
        for search in searches:
            search.pass_turns()
        return rows, {search.lane for search in searches if not search.exhausted}

    def _take_within_limits(
        self, db: StoreConnection, shares: Shares, wait: bool
    ) -> tuple[Sequence[Any], list[turns.Search]]:
        names = {lane.limits.names[0] for lane in shares if lane.limits}
        locked = limit_locks.take_many(db, names, wait=wait) if names else set()
        self._created -= names - locked  # In case the row is not held, but gone.
        jobs = {lane.limits for lane in shares if lane.limits and lane.limits.names[0] in locked}
        usage = limit_locks.usage(db, jobs)
        in_order, searches, ids = {}, [], []
        for lane, share in shares.items():
            if lane.limits and lane.limits not in usage:
                continue
            used = usage[lane.limits] if lane.limits else Usage()
            if (share := min(share, used.room)) <= 0:
                continue
            used.room -= share
            if lane.only is not None:
                ids += _named(db, lane, share, used)
            elif lane.limits and lane.limits.partitioned:
                searches.append(self._search(lane, share, usage))
            else:
                in_order[lane] = share
        turns.run(db, searches)
        ids += _within_partitions(searches, shares, usage) + _lock_next(db, in_order)
        rows = _take_chosen(db, self._worker, _Terms.of(shares), ids)
        by_number = {lane.number: lane.limits for lane in shares}
        limit_locks.count_starts(db, Counter(job for row in rows if (job := by_number[row[0]])))
        return rows, searches


def _as_claims(rows: Sequence[Any]) -> list[Claim]:
    """The fields that a short claim leaves out are `None`."""
    new, left_out = tuple.__new__, (None,) * (3 + len(Claim._fields) - len(rows[0]))
    return [new(Claim, row[3:] + left_out) for row in rows]


def _groups(shares: Shares) -> list[Shares]:
    """Lanes that one statement, or one transaction, can take from. There are only a few kinds."""
    groups: dict[tuple[int, bool], dict[Lane, int]] = defaultdict(dict)
    for lane, share in shares.items():
        groups[lane.hooks, lane.limits is None and lane.only is None][lane] = share
    return list(groups.values())


def _within_partitions(
    searches: Sequence[turns.Search], shares: Shares, usage: Mapping[Limits, Usage]
) -> list[str]:
    """A job's lanes are searched side by side, so together they may overfill a partition."""
    jobs = {lane.number: lane.limits for lane in shares if lane.limits}
    return [
        run_id
        for search in searches
        for run_id, place in search.chosen
        if _admit(jobs[search.lane], usage[jobs[search.lane]], place[1] if place else None)
    ]


def _admit(limits: Limits | None, used: Usage, partition: str | None) -> bool:
    if limits and limits.concurrency and used.running[partition] >= limits.concurrency:
        return False
    used.running[partition] += 1
    return True


def _named(db: StoreConnection, lane: Lane, most: int, used: Usage) -> list[str]:
    """The lane's one permitted run if it is ready, or else its descendants that are."""
    run = db.row(statements.read_by_id(db.dialect), only=lane.only)
    ready: Sequence[Any] = ()
    if run and run.ready and run.lane == lane.number:
        ready = [run]
    elif run and run.children and lane.descendants:
        ready = db.rows(statements.descendants(db.dialect), only=lane.only, in_lane=lane.number)
    limits = lane.limits if lane.limits and lane.limits.partitioned else None
    return [row.id for row in ready if _admit(limits, used, row.partition_key)][:most]


def _take_next(db: StoreConnection, worker: str, shares: Shares) -> Sequence[Any]:
    dialect, (lane, most) = db.dialect, next(iter(shares.items()))
    terms = _Terms.of(shares)
    if len(shares) > 1 and not dialect.update_returning:
        return _take_chosen(db, worker, terms, _lock_next(db, shares))
    values = {"by": worker, "new_hooks": lane.hooks}
    if len(shares) > 1:
        return db.rows(
            statements.start_in_lanes(dialect, terms.short),
            probes=_probes(dialect, shares),
            **values,
        )
    where = {"in_lane": lane.number, "in_queue": lane.queue if lane.pausable else "", "most": most}
    if dialect.update_returning:
        return db.rows(statements.start_in_lane(dialect, terms.short), **values, **where)
    return _start_locked(
        db, worker, terms, db.rows(statements.lock_in_lane(dialect, terms.short), **where)
    )


def _probes(dialect: Dialect, shares: Shares) -> object:
    return dialect.probes.pack([Probe(share, lane.number) for lane, share in shares.items()])


def _lock_next(db: StoreConnection, shares: Shares) -> list[str]:
    if not shares:
        return []
    found = db.rows(statements.lock_in_lanes(db.dialect), probes=_probes(db.dialect, shares))
    return [run_id for (run_id,) in found]


def _take_chosen(db: StoreConnection, worker: str, terms: _Terms, ids: list[str]) -> Sequence[Any]:
    """Takes those that are still ready, and not in a paused queue."""
    rows = (
        db.rows(statements.lock_by_id(db.dialect, terms.short), ids=db.dialect.pack(ids))
        if ids
        else ()
    )
    return _start_locked(db, worker, terms, rows)


def _start_locked(
    db: StoreConnection, worker: str, terms: _Terms, rows: Sequence[Any]
) -> Sequence[Any]:
    if rows:
        ids = db.dialect.pack([row.id for row in rows])
        db.change(statements.start_by_id(db.dialect), ids=ids, by=worker, new_hooks=terms.hooks)
    return rows
