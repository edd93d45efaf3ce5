"""A worker in the test's own process, and its clock. It works runs as a real worker does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import sqlalchemy as sa

from tenure._api.app import App
from tenure._api.executor import Executor
from tenure._api.run import Run
from tenure._attempt.error_reports import log_failure
from tenure._attempt.stops import YIELDED
from tenure._db.connection import StoreConnection
from tenure._db.dialects.base import Dialect
from tenure._features.children import deadlocks, trees
from tenure._features.keys.settling import LineSettler
from tenure._features.messages.forwarding import Forwarder
from tenure._features.messages.receiving import Receiver
from tenure._features.waits import revisits, waits
from tenure._features.waits.waits import Wait
from tenure._model.attempts import AttemptRecord, Claim
from tenure._model.limits import Limit
from tenure._model.messages import AttemptMessage
from tenure._model.start_request import lane_of
from tenure._model.states import AT_REST, Status
from tenure._model.waits import earliest
from tenure._runs.claiming import lanes
from tenure._runs.claiming.claims import Claimer
from tenure._runs.claiming.lanes import Lane
from tenure._runs.ending import attempt_ends, timer
from tenure._runs.rows import RunRow
from tenure._runs.runtime import runtime_of
from tenure._testing.cutter import WORKER_NAME, Cutter, PathProof, PathWatcher
from tenure._util.awaiting import outside_a_loop
from tenure._util.clock import Clock
from tenure._util.units import SECOND, micros

_ATTEMPTS_LIMIT = 1000
_WAITS_LIMIT = 2000


class MovableClock(Clock):
    ahead = 0.0

    def monotonic(self) -> float:
        return super().monotonic() + self.ahead

    def wall(self) -> int:
        return super().wall() + micros(self.ahead)

    def skip(self, duration: float) -> float:
        self.ahead += duration
        return 0.0

    def govern(self, dialect: Dialect) -> None:
        """Moves the database's clock too. SQLite has none but this one."""
        if dialect.has_server:
            ahead = sa.bindparam("ahead", callable_=lambda: micros(self.ahead), type_=sa.BigInteger)
            dialect.now = dialect.now + ahead


class InlineWorker:
    lease_until = math.inf
    is_shared = False

    def __init__(self, app: App) -> None:
        self._runtime = runtime_of(app)
        self._executor = Executor(app, self)
        self.cut_at: Callable[[str], bool] = lambda point: False
        """Asked at each point where an attempt can be cut."""
        self.after_cut = YIELDED
        """The outcome of a cut attempt. By default it is resumed, whatever `on_interrupt` says."""
        self.path_proof: PathProof | None = None
        """While this is set, a run that would wait is first replayed, and watched."""
        self._waits: Counter[str] = Counter()
        self._last_received: Counter[str] = Counter()
        """By run, the latest attempt that took a message. The limits on attempts count from it."""
        self.applied: dict[str, Any] = {}
        """The result of each effect that was called, by its key."""

    @cached_property
    def _claimer(self) -> Claimer:
        """Made on first use, when the app has the sandbox's database."""
        return Claimer(self._runtime.database, WORKER_NAME)

    def send(self, message: AttemptMessage) -> None:
        """There is no supervisor to tell."""

    def close(self) -> None:
        outside_a_loop(self._executor.close)

    def work_next(self) -> Claim | None:
        """Executes one attempt of the run whose turn it is."""
        database, jobs = self._runtime.database, self._runtime.workable()
        self.catch_up()
        ready = [lane for lane in database.read(lanes.ready_lanes) if lane.job in jobs]
        return self._work([self._lane(lane.job, lane.queue) for lane in ready])

    def work_on(self, run: Any) -> Claim | None:
        """Executes one attempt of this run, if it is due."""
        self.catch_up()
        return self._work([self._lane(run.job, run.queue, run.id)])

    def catch_up(self) -> None:
        """Acts on the times that have come, and revisits the runs and lines that are listed."""
        database = self._runtime.database
        tasks = LineSettler(database).attend, Forwarder(self._runtime).attend
        # A task returns 0 if it has more to do. Any other pause means that it is done, or has met
        # a lock that the test holds.
        while database.write(timer.fire) or (
            database.read(timer.read).revisits
            and 0 in (revisits.attend(database), *(attend() for attend in tasks))
        ):
            pass

    def sweep(self) -> bool:
        """Whether the sweep broke a deadlock."""
        return deadlocks.break_cycles(self._runtime.database)

    def _lane(self, job: str, queue: str, only: str | None = None) -> Lane:
        """Partitions take turns here too, but no limit holds a run back."""
        declared, limits = self._runtime.workable()[job], None
        if declared.partition is not None:
            limits = (Limit(declared.name, per=declared.partition, own=True),)
        hooks = self._runtime.registry.hooks.bits_of(job)
        return Lane(lane_of(job, queue), job, queue, declared.kind == "job", hooks, limits, only)

    def _work(self, live: list[Lane]) -> Claim | None:
        for (claim,) in self._claimer.fill({lane.number: lane for lane in live}, 1):
            record = self._execute(claim)
            self._runtime.database.write(attempt_ends.record, [record])
            self._waits[claim.id] += record.outcome.kind in ("waiting", "restarted")
            waited = self._waits[claim.id]
            attempts = claim.attempt - self._last_received[claim.id]
            if attempts - waited > _ATTEMPTS_LIMIT or waited > _WAITS_LIMIT:
                raise AssertionError(f"Run {claim.id} of {claim.job} keeps putting itself back.")
            if self.path_proof is not None and claim.id in self.path_proof.due:
                self.work_on(claim)  # before its children, or anything else, can move
            return claim
        return None

    def _execute(self, claim: Claim) -> AttemptRecord:
        job, began = self._runtime.workable()[claim.job], self._runtime.clock.monotonic()
        attempt = self._executor.new_attempt(job, claim, began)
        if self.path_proof is None:
            cutter = attempt.observer = Cutter(attempt, self.cut_at, self.applied)
        else:
            cutter = attempt.observer = PathWatcher(attempt, self.applied, self.path_proof)
        execute = partial(self._executor.execute_without_runner, attempt)
        outcome = outside_a_loop(execute) if job.is_async else execute()
        if cutter.keyboard_interrupt is not None:
            self._runtime.database.write(
                attempt_ends.record, [AttemptRecord(*claim[:3], outcome, 0.0)]
            )
            raise cutter.keyboard_interrupt
        if cutter.has_cut or self.cut_at("after the job has ended, before the record of that"):
            outcome = self.after_cut
        if isinstance(cutter, PathWatcher):
            outcome = cutter.conclude(outcome)
        log_failure(attempt, outcome)
        if (receiver := Receiver.find(attempt)) and receiver.has_received:
            self._last_received[claim.id], self._waits[claim.id] = claim.attempt, 0
        took = 0.0 if outcome.kind == "released" else attempt.now() - began
        report = attempt.stages.report() if attempt.stages else None
        spent = (claim.spent or 0) + micros(max(0.0, took - attempt.excused))
        is_child = claim.parent is not None
        return AttemptRecord(*claim[:3], outcome, took, report, spent=spent, is_child=is_child)


# Working one run and its descendants to a standstill


R = TypeVar("R")


def finish(
    worker: InlineWorker,
    clock: MovableClock,
    run: Run[R],
    signals: Mapping[str, Any] | None = None,
    messages: list[Any] | None = None,
) -> Run[R]:
    """Returns once the run has ended, or needs a person, a sender or another tree to go on.

    With `signals`, each is sent when it is waited for, and the clock skips to other timeouts.
    Each of `messages` is taken off that list and sent when a message is waited for.
    """
    database = runtime_of(run).database
    while True:
        worker.catch_up()
        if (run := run.refresh()).status in AT_REST:
            return run
        active = database.read(trees.active, run.id)
        # A child that was started by name stays pending: its code is not here.
        known = [row for row in active if row.job in runtime_of(run).registry.declared]
        if ready := [row for row in known if row.status == Status.PENDING and row.ready]:
            worked = [worker.work_on(row) for row in ready]
            if not any(worked) and active == database.read(trees.active, run.id):
                raise AssertionError(f"Run {ready[0].id} cannot begin: its queue is paused.")
            continue
        parked = database.read(waits.read, [row.id for row in active])
        asked = {run_id: each.waits for run_id, each in parked.items()}
        if _send(run, asked, signals or {}, messages or []):
            continue
        due = earliest(
            _goes_on_at(row, asked.get(row.id, ()), signals is not None) for row in known
        )
        if due is not None:
            clock.skip(max(0, due - database.read(StoreConnection.now) + 1) / SECOND)
        elif not worker.sweep():
            return run


def _send(
    root: Run[Any],
    asked: Mapping[str, tuple[Wait, ...]],
    signals: Mapping[str, Any],
    messages: list[Any],
) -> bool:
    for run_id, every in asked.items():
        for wait in every:
            if wait.takes_messages and messages:
                runtime_of(root).get_run(run_id).send(messages.pop(0), by="test")
                return True
            for name in filter(signals.__contains__, wait.signal_names):
                runtime_of(root).get_run(run_id).signal(name, signals[name], by="test")
                return True
    return False


def _goes_on_at(row: RunRow, asked: tuple[Wait, ...], timeouts: bool) -> int | None:
    if row.status == Status.PENDING:
        return row.due_at
    if not timeouts and any(wait.signal_names or wait.takes_messages for wait in asked):
        return None  # The test may be about to send it.
    # Only other trees can make room.
    return earliest(wait.until for wait in asked if wait.kind != "room")
