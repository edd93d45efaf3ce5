"""Partitions take turns: among a lane's due runs of one priority, each gives one run in a round.

The partitions form a ring in the order of their keys, and each worker remembers where it stopped.
An index leads from one partition straight to the next, so the size of a backlog does not matter.
"""

from __future__ import annotations

import bisect
import itertools
import math
import time
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param
from tenure._db.dialects.base import Dialect
from tenure._db.dialects.batch_sql import MOST_ROWS, Probe
from tenure._db.schema import runs
from tenure._features.limits.usage import Limits, Usage
from tenure._runs.claiming import lanes

Position = tuple[int, str]
"""Where a partition stands in the index: a rank, and the partition's key."""

_START: Position = (-(2**31), "")
_STATEMENTS = 8
"""The most steps of one search. It then makes do with the partitions that it has found, if any."""
_SHORTCUTS_AT_ONCE = 200
_REMEMBERED = 2000
_REST_AFTER_SCAN = 4
"""After a scan that found nothing, the next waits this many times as long as it took."""


@dataclass
class Turns:
    """What one worker remembers of one lane."""

    last: dict[int, str] = field(default_factory=dict)
    """By rank, the partition that had the latest turn. The latest rank comes last."""
    long: set[str] = field(default_factory=set)
    """Partitions whose end a search did not reach. The next search skips past them at once."""
    scan_after: float = -math.inf


class Search:
    """Chooses up to `want` runs of one lane."""

    def __init__(self, lane: int, want: int, turns: Turns, used: Usage, limits: Limits) -> None:
        """`limits` are those of the lane's limits that count for each partition."""
        self.lane = lane
        self.chosen: list[Any] = []
        """The rows of the runs, in turn."""
        self.exhausted = False
        """No other run of the lane could begin now."""
        self.want = want
        self.limits = limits
        self._turns = turns
        self._used = used
        self.unchecked = {key for limit in limits for key in used.running_values(limit)}
        """The partitions that were met, and whose room is not known yet."""
        self._room: dict[str | None, int] = {}
        self.full: set[str] = set()
        self.unpartitioned: list[Any] = []
        self._next: dict[Position, Position | None] = {}
        self._runs: dict[Position, list[Any]] = {}
        self._whole: set[Position] = set()
        """The partitions whose due runs are all in `_runs`."""

    def pass_turns(self, claimed: Container[str]) -> None:
        last = self._turns.last
        for run in self.chosen:
            if run.partition_key and run.id in claimed:
                last.pop(run.rank, None)
                last[run.rank] = run.partition_key
        for rank in list(last)[:-_REMEMBERED]:
            del last[rank]

    def note_rooms(self) -> None:
        """Called once the counters of the unchecked partitions are loaded."""
        for key in self.unchecked - self._room.keys():
            self._room[key] = self._used.room(self.limits, key)
            if key and not self._room[key]:
                self.full.add(key)
        self.unchecked.clear()

    def _has_room(self, dealt: Counter[str | None], key: str | None) -> bool:
        return dealt[key] < self._room[key]

    def first_steps(self) -> list[tuple[Position, int]]:
        latest = next(reversed(self._turns.last.items()), None)
        return self.steps_from(_START) + (self.steps_from(latest) if latest else [])

    def steps_from(self, position: Position) -> list[tuple[Position, int]]:
        """Where to read on, and how many rows: here, and behind the long partitions that follow."""
        rank, key = position
        keys = [] if position == _START else sorted((self._turns.long | self.full) - {key})
        split = bisect.bisect(keys, key)
        count = min(self.want + len(self.full), _SHORTCUTS_AT_ONCE)
        ahead = [each for each in keys[split:] + keys[:split] if (rank, each) not in self._next]
        ahead = ahead[:count]
        self._turns.long.difference_update(ahead)
        rows = min(self.want, self.want // max(len(ahead), 1) + 1) + 1
        # Reading further where many partitions are full gets past them in fewer steps.
        here = min(self.want + 1 + min(len(self.full), _SHORTCUTS_AT_ONCE), MOST_ROWS)
        return [(position, here), *(((rank, each), rows) for each in ahead)]

    def learn(self, after: Position, rows: Sequence[Any], limit: int) -> None:
        """Notes the partitions in these rows, which follow `after` in the index."""
        previous, seen = after, False
        for position, group in itertools.groupby(rows, lambda row: (row.rank, row.partition_key)):
            self._runs[position] = max(self._runs.get(position, []), list(group), key=len)
            self.unchecked.add(position[1])
            self._next[previous] = position
            if seen:
                self._whole.add(previous)
            previous, seen = position, True
        if len(rows) < limit:
            self._next[previous] = None
            if seen:
                self._whole.add(previous)
        elif len(self._turns.long) < _REMEMBERED:
            self._turns.long.add(previous[1])

    def choose(self) -> Position | None:
        """Chooses from what is known. Returns the position after which more should be read."""
        dealt: Counter[str | None] = Counter()
        self.chosen = self.unpartitioned[: self._room.get(None, 0)]
        before = _START
        while len(self.chosen) < self.want:
            if before not in self._next:
                return before
            if (first := self._next[before]) is None:
                self.exhausted = True
                return None
            ring, before, unknown = self._ring(before, first[0], dealt)
            if not self._deal(ring, dealt) or unknown:
                return unknown
        return None

    def _ring(
        self, before: Position, rank: int, dealt: Counter[str | None]
    ) -> tuple[list[Position], Position, Position | None]:
        """The rank's partitions with room, in turn, its last position, and the first unread one."""
        last = self._turns.last.get(rank)
        stopped_at = before if last is None else (rank, last)
        ring: list[Position] = []
        position, end, wrapped = stopped_at, before, False
        while len(ring) < self.want - len(self.chosen):
            if position not in self._next:
                return ring, end, position
            following = self._next[position]
            if following and following[0] == rank and not (wrapped and following > stopped_at):
                position = following
                if self._has_room(dealt, position[1]):
                    ring.append(position)
            elif wrapped:
                break
            else:
                position, end, wrapped = before, position, True
        return ring, end, None

    def _deal(self, ring: list[Position], dealt: Counter[str | None]) -> bool:
        """Takes a run of each partition in turn. Returns whether they have no more to give."""
        for depth in itertools.count():
            remaining = []
            for position in ring:
                due = self._runs[position]
                if not self._has_room(dealt, position[1]):
                    continue
                if depth == len(due) and position in self._whole:
                    continue
                if depth == len(due) or len(self.chosen) >= self.want:
                    return False
                dealt[position[1]] += 1
                self.chosen.append(due[depth])
                remaining.append(position)
            if not (ring := remaining):
                break
        return True

    def scan(self, db: StoreConnection) -> None:
        """Reads past the runs of full partitions, where there are too many to step over."""
        if (began := time.monotonic()) < self._turns.scan_after:
            return
        self.unchecked.update(*map(self._used.all_values, self.limits))
        _check_rooms([self], self._used)
        full = db.dialect.pack(list(self.full))
        rows = db.rows(_outside(db.dialect), in_lane=self.lane, full=full, most=self.want)
        self.unchecked.update(row.partition_key for row in rows)
        _check_rooms([self], self._used)
        dealt: Counter[str | None] = Counter()
        for row in rows:
            if self._has_room(dealt, row.partition_key):
                dealt[row.partition_key] += 1
                self.chosen.append(row)
        self.exhausted = len(rows) < self.want
        if not rows:
            ended = time.monotonic()
            self._turns.scan_after = ended + _REST_AFTER_SCAN * (ended - began)


def run(db: StoreConnection, searches: Sequence[Search], used: Usage) -> None:
    """Carries out the searches together, so that their number adds no round trips."""
    if not searches:
        return
    pack = db.dialect.probes.pack
    # Runs from before the job had a `partition` are not in its index. They go in their old order.
    fronts = pack([Probe(search.want, search.lane) for search in searches])
    for row in db.rows(_unpartitioned(db.dialect), probes=fronts):
        searches[row.probe].unpartitioned.append(row)
        searches[row.probe].unchecked.add(None)
    _check_rooms(searches, used)
    steps = [(search, *step) for search in searches for step in search.first_steps()]
    for _ in range(_STATEMENTS):
        # Keys are of one length, so a longer one lies between this key and the next.
        probes = [Probe(rows, each.lane, rank, f"{key}0") for each, (rank, key), rows in steps]
        found: list[list[Any]] = [[] for _ in steps]
        for row in db.rows(_from_positions(db.dialect), probes=pack(probes)):
            found[row.probe].append(row)
        for (search, after, limit), rows in zip(steps, found, strict=True):
            search.learn(after, rows, limit)
        _check_rooms(searches, used)
        unknown = {search: search.choose() for search in dict.fromkeys(s for s, _, _ in steps)}
        steps = [
            (search, *step)
            for search, position in unknown.items()
            if position is not None
            for step in search.steps_from(position)
        ]
        if not steps:
            break
    for search in dict.fromkeys(search for search, _, _ in steps):
        if search.full and not search.chosen:
            search.scan(db)


def _check_rooms(searches: Sequence[Search], used: Usage) -> None:
    """Only partitions that a search meets are looked up, so the number of others is no matter."""
    used.load((limit, key) for each in searches for limit in each.limits for key in each.unchecked)
    for search in searches:
        search.note_rooms()


@built_once
def _outside(dialect: Dialect) -> sa.Executable:
    columns = (*lanes.ORDER, runs.c.partition_key)
    query = lanes.first_in_lane(dialect, number_param("in_lane"), *columns)
    has_room = runs.c.partition_key.is_not(None) & ~dialect.among(runs.c.partition_key, "full")
    found: sa.Executable = query.where(has_room).limit(lanes.MOST)
    return found


@built_once
def _unpartitioned(dialect: Dialect) -> sa.Executable:
    columns = (*lanes.ORDER, runs.c.partition_key)
    found = dialect.probes.results(lambda lane, *_: lanes.first_in_lane(dialect, lane, *columns))
    query = sa.select(found).where(found.c.partition_key.is_(None))
    return query.order_by(found.c.rank, found.c.due_at, found.c.id)


@built_once
def _from_positions(dialect: Dialect) -> sa.Executable:
    order = (runs.c.rank, runs.c.partition_key, runs.c.due_at, runs.c.id)

    def scan(lane: Any, rank: Any, key: Any) -> Any:
        query = sa.select(*order).where(
            lanes.READY,
            runs.c.partition_key.is_not(None),
            runs.c.lane == lane,
            dialect.probes.at_or_after(order[:2], (rank, key)),
        )
        return dialect.by_index(query.order_by(*order), runs, "tenure_runs_turns")

    found = dialect.probes.results(scan)
    return sa.select(found).order_by(*(found.c[column.name] for column in order))
