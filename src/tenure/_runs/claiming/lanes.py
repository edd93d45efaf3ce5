"""Lanes, the due runs of one job in one queue: which have runs, and whose runs come next.

No claim takes a user's run from a paused queue.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.dialects.batch_sql import Probe
from tenure._db.schema import pauses, runs
from tenure._model.states import HELD, Status
from tenure._runs.ending import timer
from tenure._runs.rows import VISIBLE

INDEX = "tenure_runs_ready"
# A literal, since a planner cannot match a partial index to a parameter.
READY = runs.c.ready == sa.literal_column("1")
ORDER = (runs.c.rank, runs.c.due_at, runs.c.id)
MOST = sa.bindparam("most", type_=sa.Integer)

_LOWEST = -(2**63)
_READ_AT_ONCE = 1000
"""Reading this many rows costs about as much as a round trip that would save reading them."""


@dataclass(frozen=True, eq=False)
class Lane:
    number: int
    job: str
    queue: str
    pausable: bool
    hooks: int
    """What a claim stores in a run's `hooks`."""
    limits: Any = None
    """The job's limits, if it has any. Only the `Limiter` looks inside."""
    only: str | None = None
    """The one run that may be taken."""
    descendants: bool = False
    """Whether that run's descendants may be taken too."""


class ReadyLane(NamedTuple):
    lane: int
    job: str
    queue: str


class Spread(NamedTuple):
    """How many lanes a claim took runs from, and the most from one lane. It predicts the next."""

    slots: int
    lanes: int
    deepest: int


def first_in_lane(dialect: Dialect, lane: Any, *columns: Any) -> sa.Select[Any]:
    query = sa.select(*columns).where(READY, runs.c.lane == lane).order_by(*ORDER)
    return dialect.by_index(query, runs, INDEX)


def ready_lanes(db: StoreConnection, expected: Iterable[int] = ()) -> list[ReadyLane]:
    """Each lane with a due run, found by stepping through the index from one lane to the next."""
    if db.dialect.seeks_in_subqueries:
        return [ReadyLane(*row) for row in db.rows(_every_lane(db.dialect))]
    # A step needs the result of the one before, so we step from many lanes at once. With the
    # `expected` lanes among them, one statement is usually enough.
    found: dict[int, ReadyLane] = {}
    tried: set[int] = set()
    starts = {_LOWEST, *(lane + 1 for lane in expected)}
    while starts:
        tried |= starts
        probes = db.dialect.probes.pack([Probe(1, start) for start in starts])
        rows = db.rows(_next_lanes(db.dialect), probes=probes)
        new = {row.lane: ReadyLane(*row) for row in rows if row.lane not in found}
        found |= new
        starts = {lane + 1 for lane in new} - tried
        if len(found) > 1:
            starts |= {_scattered(start, n) for start in starts for n in (1, 2, 3)}
    return sorted(found.values())


def _scattered(start: int, n: int) -> int:
    """Lanes are hashes, so evenly spread starting points split those that are left to find."""
    return (start + n * 0x9E3779B97F4A7C15) % 2**64 + _LOWEST


def shares(
    db: StoreConnection, caps: Mapping[int, int], slots: int, last: Spread | None = None
) -> tuple[Counter[int], bool]:
    """How many of the next `slots` runs, by priority and age, are in each lane, best lane first.

    No lane gets more than its cap. The second value says whether these are all the runs that can
    be had. A total below `slots` does not prove that, since each lane is read only so far. `last`
    is used only to guess how far.
    """
    width, depth = len(caps), slots
    if last is not None:
        margin = 1.5 * max(1, slots / last.slots)
        width, depth = int(margin * last.lanes) + 1, min(slots, int(margin * last.deepest) + 2)
    limits = {lane: min(cap, depth) for lane, cap in caps.items()}
    unread = None
    if sum(limits.values()) > max(_READ_AT_ONCE, 4 * slots):
        # A lane whose first run comes tenth seldom has more than a tenth of the next runs.
        best = _merged(db, dict.fromkeys(limits, 1), slots)
        spare = 2 * slots // max(len(best), 1) + 2
        limits = {
            lane: min(limits[lane], slots // nth + spare)
            for nth, lane in enumerate(best[:width], 1)
        }
        if len(best) > width:
            # The first run of this lane comes before every run of the lanes that are left out.
            unread = best[width]
            limits[unread] = 1
    found = _merged(db, limits, slots)
    counts: Counter[int] = Counter()
    for lane in found:
        counts[lane] += 1
        if lane == unread or counts[lane] == limits[lane] < caps[lane]:
            return counts, False  # A run that was not read may come next.
    return counts, len(found) < slots and unread is None


def _merged(db: StoreConnection, limits: Mapping[int, int], most: int) -> list[int]:
    """Reads up to its limit from each lane, and gives the lane of each of the `most` first runs."""
    if not limits:
        return []
    probes = db.dialect.probes.pack([Probe(limit, lane) for lane, limit in limits.items()])
    numbers = list(limits)
    return [numbers[n] for (n,) in db.rows(_first_runs(db.dialect), probes=probes, most=most)]


def work_remains(db: StoreConnection, jobs: Sequence[str], queues: Sequence[str]) -> bool:
    """Whether a run of these jobs is due or running, in one statement so that none slips by."""
    among = [runs.c.job.in_(jobs), *([runs.c.queue.in_(queues)] if queues else [])]
    paused = sa.exists().where(pauses.c.queue == runs.c.queue, VISIBLE)
    due = sa.exists().where(
        runs.c.status == Status.PENDING, runs.c.due_at <= db.dialect.now, ~paused, *among
    )
    # Asked first, since attending to a waiting run is what makes it due.
    if timer.waiting_run_is_due(db):
        return True
    return bool(db.value(sa.select(due | sa.exists().where(runs.c.status.in_(HELD), *among))))


@built_once
def _first_runs(dialect: Dialect) -> sa.Executable:
    found = dialect.probes.results(lambda lane, rank, key: first_in_lane(dialect, lane, *ORDER))
    return sa.select(found.c.probe).order_by(found.c.rank, found.c.due_at, found.c.id).limit(MOST)


@built_once
def _next_lanes(dialect: Dialect) -> sa.Executable:
    def scan(lane: Any, rank: Any, key: Any) -> Any:
        query = sa.select(runs.c.lane, runs.c.job, runs.c.queue).where(READY, runs.c.lane >= lane)
        return dialect.by_index(query.order_by(runs.c.lane), runs, INDEX)

    found = dialect.probes.results(scan)
    return sa.select(found.c.lane, found.c.job, found.c.queue)


@built_once
def _every_lane(dialect: Dialect) -> sa.Executable:
    def first(query: Any) -> Any:
        return query.limit(sa.literal_column("1")).scalar_subquery()

    in_order = sa.select(runs.c.lane).where(READY).order_by(runs.c.lane)
    steps = sa.select(first(in_order).label("lane")).cte("steps", recursive=True)
    following = first(in_order.where(runs.c.lane > steps.c.lane).correlate(steps))
    steps = steps.union_all(sa.select(following).where(steps.c.lane.is_not(None)))
    names = [
        first(first_in_lane(dialect, steps.c.lane, column).correlate(steps)).label(column.name)
        for column in (runs.c.job, runs.c.queue)
    ]
    return sa.select(steps.c.lane, *names).where(steps.c.lane.is_not(None))


def pause(db: StoreConnection, queue: str) -> None:
    db.change(db.dialect.upsert(pauses, lambda new: {"at": pauses.c.at}), queue=queue, at=db.now())


def unpause(db: StoreConnection, queue: str) -> None:
    db.change(sa.delete(pauses).where(pauses.c.queue == queue))
    ready = ready_lanes(db)
    db.wakeups.update([(lane.job, queue, True) for lane in ready if lane.queue == queue])


def paused(db: StoreConnection) -> dict[str, int]:
    """Each paused queue, and since when."""
    return {row.queue: row.at for row in db.rows(sa.select(pauses))}
