"""The thread that records ends and claims for free slots, both in batches."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from tenure._db.connection import StoreConnection, Wakeup
from tenure._db.database import Database
from tenure._model.attempts import AttemptRecord
from tenure._model.limits import Limit
from tenure._model.start_request import lane_of
from tenure._model.states import AT_REST
from tenure._model.waits import CHILD_NEEDS_REVIEW
from tenure._runs.claiming import lanes
from tenure._runs.claiming.claims import Claimer
from tenure._runs.claiming.lanes import Lane, ReadyLane
from tenure._runs.reading import reads
from tenure._util.logs import warn_sparingly
from tenure._worker.active_attempts import ActiveAttempts
from tenure._worker.processes.pools import Pool
from tenure._worker.services.heartbeat import Heartbeat
from tenure._worker.services.recorder import Recorder
from tenure._worker.services.service import Trouble
from tenure._worker.workload import Settings

_LEAST_SURVEY_GAP = 0.02
_CLAIM_AT_MOST = 500
_OVERLAP_FROM = 100
"""Writing this many ends takes long enough that claiming at the same time pays off."""


class LiveLanes:
    """The lanes that may have a due run for this worker, known from notifications and surveys.

    Other threads may call `hear` and `resurvey`. The rest is for the thread that claims.
    """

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
        """Surveys if that is due, and adds the notified lanes. Returns the next survey's time."""
        age = self._now() - self._surveyed
        # Without notifications, only a survey tells whether something more urgent has come.
        stale = after_ends and not listening and age > max(_LEAST_SURVEY_GAP, 5 * self._survey_cost)
        if stale or age >= self._survey_interval(listening):
            self.survey()
        for job, queue in {self._news.popleft() for _ in range(len(self._news))}:
            lane = self._lane(job, queue)
            # A notification for a paused queue means either a new run, or that the queue was
            # unpaused. The next survey tells which.
            self._may_be_unpaused |= lane is not None and not self._add(lane)
        return self._surveyed + self._survey_interval(listening)

    def survey(self) -> None:
        """Reads which lanes have a due run, and replaces all that was known."""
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
        """Notes that a limit may have kept a lane from filling its claim."""
        self._held_back.setdefault(lane.job, set()).add(lane.queue)

    def revive(self, jobs: set[str]) -> None:
        """The limits of these jobs may have room again."""
        for job in jobs.intersection(self._held_back):
            for queue in self._held_back.pop(job):
                if lane := self._lane(job, queue):
                    self._add(lane)

    def _survey_interval(self, listening: bool) -> float:
        all_is_heard = listening and not self._held_back and not self._may_be_unpaused
        return self._intervals.survey_when_listening if all_is_heard else self._intervals.survey

    def _read(self, db: StoreConnection) -> tuple[list[ReadyLane], set[str]]:
        expected = (
            lane.number if lane else lane_of(*key) for key, lane in self._last_found.items()
        )
        found = lanes.ready_lanes(db, expected)
        return found, set(lanes.paused(db) if found else ())

    def _lane(self, job: str, queue: str) -> Lane | None:
        return self._last_found.get((job, queue)) or self._describe(job, queue)

    def _add(self, lane: Lane) -> bool:
        if lane.pausable and lane.queue in self._paused:
            return False
        self.by_pool[self._pools[lane.job]][lane.number] = lane
        return True


class Dispatch:
    def __init__(
        self,
        database: Database,
        active: ActiveAttempts,
        heartbeat: Heartbeat,
        pools: dict[str, Pool],
        settings: Settings,
        limits: Mapping[str, tuple[Limit, ...]],
        recorded: Callable[[], None],
    ) -> None:
        self.idle = False
        """Nothing is due or running that this worker could take."""
        self.may_idle = False
        self._database = database
        self._now = database.clock.monotonic
        self._active = active
        self._heartbeat = heartbeat
        self._pools = pools
        self._settings = settings
        self._recorded = recorded
        self._claimer = Claimer(database, heartbeat.identity["id"])
        self._recorder = Recorder(database, active, heartbeat.identity["id"])
        self._lanes = LiveLanes(database, pools, self._lane)
        self._limits = limits
        self._makes_room_for = {
            job: {other for each in its if each.concurrency for other in each.jobs}
            for job, its in limits.items()
            if any(each.concurrency for each in its)
        }
        """For each job under a `concurrency`, the jobs for which the end of its run makes room."""
        self._last_record_failed = False

    @property
    def blocked_end(self) -> Trouble | None:
        """A locked row holds up its own run's end, and does not make `cycle` fail."""
        return self._recorder.trouble

    def hear(self, wakeups: Iterable[Wakeup]) -> None:
        """Called from any thread."""
        if news := [(job, queue) for job, queue, due in wakeups if due and job in self._pools]:
            self._lanes.hear(news)
            self._active.changed.set()

    def resurvey(self) -> None:
        self._lanes.resurvey()
        self._active.changed.set()

    def cycle(self) -> float:
        active = self._active
        if self._heartbeat.holds_unknown_runs:
            self._heartbeat.holds_unknown_runs = False
            self._recorder.release_unknown_runs()
        if records := self._record():
            self._recorded()
        if not active.may_claim:
            return 0.1
        if problem := self._database.keyring.problem:
            warn_sparingly("This worker cannot work. %s", problem)
            self.idle = self.may_idle and active.all_recorded
            return 0.5
        for job in self._makes_room_for.keys() & {record.job for record in records}:
            self._lanes.revive(self._makes_room_for[job])
        if self._claimer.room_is_due():
            self._lanes.revive(set(self._limits))
        after_ends = bool(records) or self._recorder.writing
        next_survey = self._lanes.update(listening=self._heartbeat.listening, after_ends=after_ends)
        if self._fill_pools() or (active.has_ended and not self._recorder.writing):
            return 0.0
        if self.may_idle and active.all_recorded and not any(self._lanes.by_pool.values()):
            self.idle = self._nothing_left()
        wait = max(0.0, min(next_survey, self._claimer.room_at) - self._now())
        return min(wait, 0.1) if self._recorder.waiting or self.may_idle else wait

    def _record(self) -> list[AttemptRecord]:
        """Writes the ends, or begins to. Returns those that were written since the last call."""
        recorder, ends = self._recorder, self._active.peek_ended()
        # Claim during a write only while few ends are waiting, since a crash of this process would
        # lose them.
        if recorder.writing and len(ends) < self._settings.shared and self._may_overlap(ends):
            return []
        # Count this try as failed until it succeeds. After a failure, claims must wait for the
        # write, so that no runs are taken while ends cannot be written.
        failed_before, self._last_record_failed = self._last_record_failed, True
        records = recorder.finish()
        ends = self._active.peek_ended()
        if len(ends) >= _OVERLAP_FROM and not failed_before and self._may_overlap(ends):
            recorder.begin()
        else:
            records += recorder.record()
        self._last_record_failed = False
        return records

    def _may_overlap(self, ends: list[AttemptRecord]) -> bool:
        """Whether runs may be claimed before these ends are written."""
        if self._database.dialect.one_writer or not self._active.may_claim:
            return False
        # A limit counts a run as running until its end is written. An earlier claim would give its
        # slot to a less urgent job.
        limited = self._makes_room_for.keys()
        return not limited or limited.isdisjoint(end.job for end in ends)

    def _lane(self, job: str, queue: str) -> Lane | None:
        served, pool = self._settings.queues, self._pools.get(job)
        if pool is None or (served and queue not in served):
            return None
        hook = self._active.jobs[job].kind != "job"
        only = None if hook else self._settings.only
        return Lane(
            lane_of(job, queue),
            job,
            queue,
            not hook,
            pool.hooks(job),
            self._limits.get(job),
            only,
            descendants=True,
        )

    def _fill_pools(self) -> bool:
        """Claims for the free slots of each pool. Returns whether to try again at once."""
        again = False
        for pool, live in self._lanes.by_pool.items():
            if live and self._active.would_grow(pool):
                # Check that runs are really waiting: the last claim may have emptied the lane, and
                # a new runner costs an import of the app.
                self._lanes.survey()
            if free := self._active.begin_claim(pool, _CLAIM_AT_MOST if live else 0):
                self._fill(pool, live, free)
                again = again or bool(live)
        return again

    def _fill(self, pool: Pool, live: dict[int, Lane], free: int) -> None:
        limited = [lane for lane in live.values() if lane.limits]
        try:
            for claims in self._claimer.fill(live, free):
                self._active.assign(pool, claims)
        finally:
            self._active.end_claim(pool)
            for lane in limited:
                if lane.number not in live:
                    self._lanes.hold_back(lane)

    def _nothing_left(self) -> bool:
        jobs: Sequence[str] = list(self._pools)
        if (only := self._settings.only) is not None:
            found = self._database.read(reads.many, [only])
            run = found[0].row if found else None
            if run and run.status not in AT_REST and run.reason != CHILD_NEEDS_REVIEW:
                return False
            jobs = [job for job in jobs if self._active.jobs[job].kind != "job"]
        return not self._database.read(lanes.work_remains, jobs, self._settings.queues)
