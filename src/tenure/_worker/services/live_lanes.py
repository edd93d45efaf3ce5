"""Which lanes may have a run for this worker, from notifications and from surveys."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._model.start_request import lane_of
from tenure._runs.claiming import lanes, pauses
from tenure._runs.claiming.lanes import Lane, ReadyLane
from tenure._worker.processes.pools import Pool

_FRESH = 0.02


class LiveLanes:
    """Other threads may call `hear` and `resurvey`. The rest is for the thread that claims."""

    def __init__(
        self,
        database: Database,
        pools: Mapping[str, Pool],
        describe: Callable[[str, str], Lane | None],
    ) -> None:
        """`describe` gives the lane of a job and a queue, if this worker serves it."""
        self.by_pool: dict[Pool, dict[int, Lane]] = {pool: {} for pool in pools.values()}
        self._database = database
        self._now = database.clock.monotonic
        self._intervals = database.clock.intervals
        self._pools = pools
        self._describe = describe
        self._news: deque[tuple[str, str]] = deque()
        self._surveyed = -math.inf
        self._survey_cost = 0.0
        self._last_found: dict[tuple[str, str], Lane | None] = {}
        self._paused: set[str] = set()
        self._may_be_unpaused = False
        self._held_back: dict[str, set[str]] = {}
        """The queues, by job, where a limit may be holding runs back."""

    def hear(self, news: Iterable[tuple[str, str]]) -> None:
        """These jobs have new due runs, in these queues."""
        self._news.extend(news)

    def resurvey(self) -> None:
        self._surveyed = -math.inf

    def update(self, *, listening: bool, after_ends: bool) -> float:
        """Returns when it is next due."""
        age = self._now() - self._surveyed
        # Without notifications, only a survey tells whether something more urgent has come.
        stale = after_ends and not listening and age > max(_FRESH, 5 * self._survey_cost)
        if stale or age >= self._poll(listening):
            self.survey()
        for job, queue in {self._news.popleft() for _ in range(len(self._news))}:
            lane = self._lane(job, queue)
            # News of a paused queue is a start or its unpausing, and the next survey tells which.
            self._may_be_unpaused |= lane is not None and not self._add(lane)
        return self._surveyed + self._poll(listening)

    def survey(self) -> None:
        """Reads which lanes have a due run, in place of all that was known."""
        began = self._now()
        found, self._paused = self._database.read(self._read)
        self._surveyed = self._now()
        self._survey_cost = self._surveyed - began
        self._may_be_unpaused = False
        self._held_back.clear()
        for live in self.by_pool.values():
            live.clear()
        self._last_found = {(job, queue): self._lane(job, queue) for _, job, queue in found}
        for lane in filter(None, self._last_found.values()):
            self._add(lane)

    def hold_back(self, lane: Lane) -> None:
        """A lane with limits gave less than it was asked for."""
        self._held_back.setdefault(lane.job, set()).add(lane.queue)

    def revive(self, jobs: set[str]) -> None:
        """Runs of these jobs have ended, which may have made room under their limits."""
        for job in jobs.intersection(self._held_back):
            for queue in self._held_back.pop(job):
                if lane := self._lane(job, queue):
                    self._add(lane)

    def _poll(self, listening: bool) -> float:
        all_is_heard = listening and not self._held_back and not self._may_be_unpaused
        return self._intervals.survey_when_listening if all_is_heard else self._intervals.survey

    def _read(self, db: StoreConnection) -> tuple[list[ReadyLane], set[str]]:
        expected = (
            lane.number if lane else lane_of(*key) for key, lane in self._last_found.items()
        )
        found = lanes.ready_lanes(db, expected)
        return found, set(pauses.paused(db) if found else ())

    def _lane(self, job: str, queue: str) -> Lane | None:
        return self._last_found.get((job, queue)) or self._describe(job, queue)

    def _add(self, lane: Lane) -> bool:
        if lane.pausable and lane.queue in self._paused:
            return False
        self.by_pool[self._pools[lane.job]][lane.number] = lane
        return True
