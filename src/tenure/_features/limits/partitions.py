"""Partitions take turns: among a lane's due runs of one priority, each gives one run in a round.

The partitions form a ring in the order of their keys, and each worker remembers where it stopped.
An index leads from one partition straight to the next, so the size of a backlog does not matter.

Going round the ring means stepping over each partition that is at its limit. A lane with many of
those is *crowded*. Its claims go straight to the partitions that are known to have room, and learn
of others from the lane's first and newest runs, and from a sweep that reads a page now and then.
"""

from __future__ import annotations

import bisect
import itertools
import math
import time
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param
from tenure._db.dialects.base import Dialect
from tenure._db.dialects.batch_sql import MOST_ROWS, Probe
from tenure._db.schema import runs
from tenure._features.limits.usage import Limits, Usage
from tenure._runs.claiming import lanes
from tenure._util.units import SECOND, micros

Position = tuple[int, str]
"""Where a partition stands in the index: a rank, and the partition's key."""

_START: Position = (-(2**31), "")
_STATEMENTS = 8
"""The most steps of one search. It then makes do with the partitions that it has found, if any."""
_SHORTCUTS_AT_ONCE = 200
_REMEMBERED = 2000
_CROWD = 50
"""A lane is crowded once a search has to step over more full partitions than this."""
_REST_AFTER_SWEEP = 9
"""After a page of the sweep, the next waits this many times as long as it took."""
_SOON = 30 * SECOND
"""A full partition that regains room within this time is remembered, and not left to the sweep."""


@dataclass
class Turns:
    """What one worker remembers of one lane."""

    last: dict[int, str] = field(default_factory=dict)
    """By rank, the partition that had the latest turn. The latest rank comes last."""
    long: set[str] = field(default_factory=set)
    """Partitions whose end a search did not reach. The next search skips past them at once."""
    crowded: bool = False
    open: dict[Position, int] = field(default_factory=dict)
    """While it is crowded: the partitions to try, in turn, each with the time when it has room."""
    swept: Position = _START
    """How far this round of the sweep has come."""
    swept_full: int = 0
    """How many full partitions the round has met."""
    sweep_at: float = -math.inf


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
        self.turns = turns
        self._used = used
        self.unchecked = {key for limit in limits for key in used.running_values(limit)}
        """The partitions that were met, and whose room is not known yet."""
        self._room: dict[str | None, int] = {}
        self.full: set[str] = set()
        self.first: list[Any] = []
        """The lane's first runs by priority and age, whatever their partitions."""
        self._next: dict[Position, Position | None] = {}
        self._runs: dict[Position, list[Any]] = {}
        self._whole: set[Position] = set()
        """The partitions whose due runs are all in `_runs`."""

    def pass_turns(self, claimed: Container[str]) -> None:
        last = self.turns.last
        for run in self.chosen:
            if run.partition_key and run.id in claimed:
                last.pop(run.rank, None)
                last[run.rank] = run.partition_key
                if self.turns.open.pop((run.rank, run.partition_key), None) is not None:
                    self.turns.open[run.rank, run.partition_key] = 0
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

    def _unpartitioned(self) -> list[Any]:
        """Runs from before the job had a `partition` are not in its index. They go first."""
        return [run for run in self.first if run.partition_key is None][: self._room.get(None, 0)]

    def first_steps(self) -> list[tuple[Position, int]]:
        latest = next(reversed(self.turns.last.items()), None)
        return self.steps_from(_START) + (self.steps_from(latest) if latest else [])

    def steps_from(self, position: Position) -> list[tuple[Position, int]]:
        """The next probes, with their sizes: here, and after each long or full partition ahead."""
        rank, key = position
        keys = [] if position == _START else sorted((self.turns.long | self.full) - {key})
        split = bisect.bisect(keys, key)
        count = min(self.want + len(self.full), _SHORTCUTS_AT_ONCE)
        ahead = [each for each in keys[split:] + keys[:split] if (rank, each) not in self._next]
        ahead = ahead[:count]
        self.turns.long.difference_update(ahead)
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
        elif len(self.turns.long) < _REMEMBERED:
            self.turns.long.add(previous[1])

    def choose(self) -> Position | None:
        """Chooses from what is known. Returns the position after which more should be read."""
        dealt: Counter[str | None] = Counter()
        self.chosen = self._unpartitioned()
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
        """Walks the ring of one rank, from where the last claim stopped.

        Returns the partitions that have room, in turn; the rank's last position; and the position
        after which more must be read, if the walk got that far.
        """
        last = self.turns.last.get(rank)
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

    def note_crowd(self, *, stuck: bool) -> None:
        """Called after a search of the ring. One that is `stuck` ran out of steps."""
        running = sum(len(self._used.running_values(limit)) for limit in self.limits)
        many = len(self.full) - running > max(_CROWD, 2 * len(self.chosen))
        self.turns.crowded = many or (stuck and bool(self.full) and not self.chosen)

    def choose_in_crowd(self, db: StoreConnection) -> None:
        turns, used = self.turns, self._used
        if time.monotonic() >= turns.sweep_at:
            self._sweep(db)
        newest = db.rows(_newest(db.dialect), in_lane=self.lane, most=self.want)
        met = [(run.rank, run.partition_key) for run in (*self.first, *newest) if run.partition_key]
        due = [at for at, since in turns.open.items() if since <= used.now]
        due = sorted((at for at in due if at[1] not in self.full), key=lambda at: at[0])
        # Twice as many, since the last claim may have taken the last run of each of its partitions.
        tried = due[: 2 * self.want]
        self._check(key for _, key in (*tried, *met))
        ring = [at for at in dict.fromkeys((*tried, *met)) if self._keep_open(at)]
        ring.sort(key=lambda at: at[0])
        depth = min(2 * self.want // max(len(ring), 1), self.want) + 1
        found = _probe(db, [Probe(depth, self.lane, *at) for at in ring])
        for position, rows in zip(ring, found, strict=True):
            self._runs[position] = [
                row for row in rows if (row.rank, row.partition_key) == position
            ]
            if len(self._runs[position]) < depth:
                self._whole.add(position)
            if not self._runs[position]:
                del turns.open[position]
        self.chosen, dealt = self._unpartitioned(), Counter[str | None]()
        ranks = itertools.groupby(ring, lambda at: at[0])
        self.exhausted = all(self._deal(list(each), dealt) for _, each in ranks) and tried == due
        if tried != due:
            used.expect_room(used.now + 1)
        if later := [since for since in turns.open.values() if since > used.now]:
            used.expect_room(min(later))
        if turns.swept != _START:
            used.expect_room(used.now + micros(max(turns.sweep_at - time.monotonic(), 0.001)))
        turns.crowded &= len(due) < _REMEMBERED

    def _check(self, keys: Iterable[str]) -> None:
        self.unchecked.update(keys)
        _check_rooms([self], self._used)

    def _keep_open(self, position: Position) -> bool:
        """Remembers a partition if it has room, or soon will. Returns whether it has room now."""
        if (at := self._used.room_at(self.limits, position[1])) < self._used.now + _SOON:
            self.turns.open[position] = at
        else:
            self.turns.open.pop(position, None)
        return position[1] not in self.full

    def _sweep(self, db: StoreConnection) -> None:
        """Reads the next page of partitions, and none of their backlogs.

        Every full partition is a value that uses a limit. So probing just after each such value
        finds the other partitions.
        """
        turns, began = self.turns, time.monotonic()
        rank, key = turns.swept
        *keys, last = key, *self._used.values_after(self.limits, key, _SHORTCUTS_AT_ONCE)
        # A partition with room may use no limit. Probe after it too, or it would hide the next one.
        keys += [each for at, each in turns.open if at == rank and key < each < last]
        probes = [Probe(1, self.lane, rank, f"{each}0") for each in {*keys}]
        found = _probe(db, [*probes, Probe(_SHORTCUTS_AT_ONCE, self.lane, rank, f"{last}0")])
        met = dict.fromkeys((row.rank, row.partition_key) for rows in found for row in rows)
        self._check(key for _, key in met)
        for position in met:
            if position[1] in self.full:
                turns.swept_full += 1
            else:
                turns.open[position] = 0
        if len(found[-1]) == _SHORTCUTS_AT_ONCE:
            turns.swept = found[-1][-1].rank, found[-1][-1].partition_key
        else:
            turns.crowded = turns.swept_full > _CROWD // 2
            turns.swept, turns.swept_full = _START, 0
        ended = time.monotonic()
        turns.sweep_at = ended + _REST_AFTER_SWEEP * (ended - began)


def run(db: StoreConnection, searches: Sequence[Search], used: Usage) -> None:
    """Carries out the searches together, so that their number adds no round trips."""
    if not searches:
        return
    fronts = db.dialect.probes.pack([Probe(search.want, search.lane) for search in searches])
    for row in db.rows(_first(db.dialect), probes=fronts):
        searches[row.probe].first.append(row)
        if row.partition_key is None:
            searches[row.probe].unchecked.add(None)
    _check_rooms(searches, used)
    in_ring = [search for search in searches if not search.turns.crowded]
    steps = [(search, *step) for search in in_ring for step in search.first_steps()]
    for _ in range(_STATEMENTS):
        if not steps:
            break
        # Keys are of one length, so a longer one lies between this key and the next.
        probes = [Probe(rows, each.lane, rank, f"{key}0") for each, (rank, key), rows in steps]
        for (search, after, limit), rows in zip(steps, _probe(db, probes), strict=True):
            search.learn(after, rows, limit)
        _check_rooms(searches, used)
        unknown = {search: search.choose() for search in dict.fromkeys(s for s, _, _ in steps)}
        steps = [
            (search, *step)
            for search, position in unknown.items()
            if position is not None
            for step in search.steps_from(position)
        ]
    stuck = {search for search, _, _ in steps}
    for search in in_ring:
        search.note_crowd(stuck=search in stuck)
    for search in searches:
        if search.turns.crowded and not (search.chosen or search.exhausted):
            search.choose_in_crowd(db)


def _probe(db: StoreConnection, probes: Sequence[Probe]) -> list[list[Any]]:
    """For each probe, the runs from its position on."""
    found: list[list[Any]] = [[] for _ in probes]
    packed = db.dialect.probes.pack(probes)
    for row in db.rows(_from_positions(db.dialect), probes=packed) if probes else ():
        found[row.probe].append(row)
    return found


def _check_rooms(searches: Sequence[Search], used: Usage) -> None:
    """Looks up only the partitions that the searches have met, however many others there are."""
    used.load((limit, key) for each in searches for limit in each.limits for key in each.unchecked)
    for search in searches:
        search.note_rooms()


@built_once
def _newest(dialect: Dialect) -> sa.Executable:
    query = lanes.first_in_lane(dialect, number_param("in_lane"), runs.c.rank, runs.c.partition_key)
    backwards = query.order_by(None).order_by(*(column.desc() for column in lanes.ORDER))
    found: sa.Executable = backwards.limit(lanes.MOST)
    return found


@built_once
def _first(dialect: Dialect) -> sa.Executable:
    columns = (*lanes.ORDER, runs.c.partition_key)
    found = dialect.probes.results(lambda lane, *_: lanes.first_in_lane(dialect, lane, *columns))
    return sa.select(found).order_by(found.c.rank, found.c.due_at, found.c.id)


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
