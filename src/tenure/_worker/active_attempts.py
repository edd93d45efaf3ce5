"""The attempts that one worker holds, from their claim until their end is recorded.

The supervisor's threads share this state, and each public method takes the one lock that guards
it. Nothing here waits on the database.
"""

from __future__ import annotations

import math
import operator
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tenure._model import messages
from tenure._model.attempts import AttemptId, AttemptRecord, Claim, Report, Span
from tenure._model.job_options import Declaration
from tenure._model.outcome import AttemptOutcome
from tenure._model.states import CANCEL_FORCED
from tenure._util.clock import Clock
from tenure._util.logs import log, warn_sparingly
from tenure._worker.active_attempt import SHUT_DOWN, ActiveAttempt
from tenure._worker.processes import runner_manager
from tenure._worker.processes.fork_server import ForkServer
from tenure._worker.processes.pools import Pool, RunnerProcess
from tenure._worker.processes.runner_manager import RunnerManager

_CHECK_TIME_EVERY = 0.05
_CHECK_MEMORY_EVERY = 0.1
_SPANS_KEPT = 10_000
_ID = operator.itemgetter(0, 1)
"""Gives the `AttemptId` of a claim or a record."""
_COMPLETED = AttemptOutcome("completed")
_RELEASED = AttemptOutcome("released", None, "Put back before it began.")


class ActiveAttempts:
    def __init__(
        self,
        jobs: dict[str, Declaration],
        expected: Iterable[str],
        pools: list[Pool],
        fork_server: Callable[[], ForkServer],
        clock: Clock,
    ) -> None:
        """`expected` names the jobs of the queues that this worker serves."""
        self.jobs = jobs
        self.pools = pools
        self.changed = threading.Event()
        """Set when there is something to record, or room to claim for."""
        self.on_new_run: Callable[[str, str], None] = lambda job, queue: None
        """Called when a runner starts a child, so that the claim need not wait for a survey."""
        self._now = clock.monotonic
        self._lock = threading.Lock()
        self._unrecorded: set[AttemptId] = set()
        """Claimed, and not yet recorded as ended."""
        self._ended: list[AttemptRecord] = []
        self._spans: list[Span] = []
        self._lease_until = 0.0
        self._draining = False
        self._time_checked = self._memory_checked = 0.0
        self._memory_limits = {name: job.memory for name, job in jobs.items() if job.memory}
        self._leftover_limit = math.inf
        """How much memory earlier runs may leave in a runner before it is replaced."""
        self._lower_leftover_limit(expected)
        self._runners = RunnerManager(fork_server, clock, self._on_message, self._on_exit)

    # Claiming

    @property
    def may_claim(self) -> bool:
        return not self._draining and self._now() <= self._lease_until

    def would_grow(self, pool: Pool) -> bool:
        with self._lock:
            return pool.would_grow(self._now())

    def begin_claim(self, pool: Pool, at_most: int) -> int:
        """Returns how many runs to claim. Unless that is 0, `end_claim` must follow.

        An `at_most` of 0 says that no runs are waiting for this pool.
        """
        with self._lock:
            free = 0 if self._draining else min(pool.free_slots, at_most)
            pool.backlog, pool.claiming = at_most > 0 and not free, free > 0
            first_run = pool.backlog and not pool.in_use
            pool.in_use |= first_run
        if first_run:
            self._runners.wake()
        return free

    def end_claim(self, pool: Pool) -> None:
        with self._lock:
            pool.claiming = False

    def assign(self, pool: Pool, claims: Sequence[Claim]) -> None:
        now, jobs = self._now(), self.jobs
        with self._lock:
            for runner in () if self._draining else pool.runners:
                share, claims = claims[: runner.room], claims[runner.room :]
                send = runner.channel.send
                if share:
                    send(messages.Assign.of(share, now, self._lease_until))
                begun = {c[:2]: ActiveAttempt(c, jobs[c.job], send, now) for c in share}
                runner.attempts |= begun
                self._unrecorded.update(begun)
            # The runner for these died, or the drain began, while they were being claimed.
            self._release(claims)
            wake = pool.runners_needed(now) > 0 or any(r.channel.backlog for r in pool.runners)
        if wake:
            self._runners.wake()

    def release_unknown(self, rows: Sequence[Any]) -> None:
        """Puts back the runs that the database says we hold, but that were never assigned here."""
        with self._lock:
            self._release([row for row in rows if (row.id, row.attempt) not in self._unrecorded])

    # Recording

    @property
    def has_ended(self) -> bool:
        return bool(self._ended)

    @property
    def all_recorded(self) -> bool:
        """No attempt is being claimed, running, or waiting for its end to be recorded."""
        with self._lock:
            return not self._unrecorded and not any(pool.claiming for pool in self.pools)

    def peek_ended(self) -> list[AttemptRecord]:
        with self._lock:
            return self._ended[:]

    def take_ended(self) -> list[AttemptRecord]:
        """The ended attempts. The caller must pass each to `mark_recorded` or `put_back`."""
        with self._lock:
            ended, self._ended = self._ended, []
        return ended

    def mark_recorded(self, records: Iterable[AttemptRecord]) -> None:
        with self._lock:
            self._unrecorded.difference_update(map(_ID, records))

    def put_back(self, records: Iterable[AttemptRecord]) -> None:
        """Has `take_ended` give these again, except those that are marked as recorded."""
        with self._lock:
            self._ended += [record for record in records if record[:2] in self._unrecorded]

    # Progress

    def unsaved_reports(self) -> dict[AttemptId, Report]:
        with self._lock:
            return {
                id: attempt.report
                for id, attempt in self._running().items()
                if attempt.report and attempt.report.number > attempt.saved_report
            }

    def mark_saved(self, reports: dict[AttemptId, Report]) -> None:
        with self._lock:
            running = self._running()
            for id in reports.keys() & running.keys():
                running[id].saved_report = reports[id].number

    def spent_times(self, *, older_than: float) -> dict[AttemptId, int]:
        """What each run with a budget has spent by now, over all its attempts."""
        now = self._now()
        with self._lock:
            return {
                id: attempt.spent(now)
                for id, attempt in self._running().items()
                if attempt.claim.budget and now - attempt.began > older_than
            }

    def logs(self, older_than: float) -> dict[AttemptId, str]:
        now = self._now()
        with self._lock:
            return {
                id: attempt.log
                for id, attempt in self._running().items()
                if attempt.log and now - attempt.began > older_than
            }

    def unsaved_spans(self) -> list[Span]:
        with self._lock:
            return self._spans[:]

    def drop_spans(self, count: int) -> None:
        """Forgets the oldest `count` spans, which have been saved."""
        with self._lock:
            del self._spans[:count]

    # The heartbeat

    def running_ids(self) -> set[AttemptId]:
        with self._lock:
            return set(self._running())

    def reconcile(self, before: set[AttemptId], rows: Sequence[Any]) -> bool:
        """Stops the attempts that were cancelled or taken from us.

        `rows` is what the database says we hold, read after `running_ids` gave `before`.
        Returns whether any of them is unknown here.
        """
        now, stored = self._now(), {(row.id, row.attempt): row for row in rows}
        with self._lock:
            for id, attempt in self._running().items():
                if (row := stored.get(id)) is not None:
                    if row.cancel:
                        forced = row.cancel == CANCEL_FORCED
                        attempt.request_stop("force" if forced else "cancel", now)
                elif id in before and attempt.stop_request != "lost":
                    log.warning("Run %s was taken from this worker.", attempt.claim.id)
                    attempt.request_stop("lost", now)
            return not self._unrecorded.issuperset(stored)

    def renew_lease(self, until: float) -> None:
        with self._lock:
            expired = self._lease_until < self._now()
            self._lease_until = until
            for runner in self._runners.all():
                if runner.attempts:
                    runner.channel.send(messages.RenewLease(until))
        if expired:
            self.changed.set()

    # The main thread

    @property
    def running_count(self) -> int:
        with self._lock:
            return sum(len(runner.attempts) for runner in self._runners.all())

    @property
    def runners_ready(self) -> bool:
        with self._lock:
            in_use = [pool for pool in self.pools if pool.in_use]
            return all(any(runner.ready for runner in pool.runners) for pool in in_use)

    def runner_fault(self, *, permanent_only: bool = False) -> str | None:
        """Why runners cannot start at present."""
        with self._lock:
            faulty = [pool for pool in self.pools if pool.fault_is_permanent or not permanent_only]
            return next((pool.fault for pool in faulty if pool.fault), None)

    def step(self) -> None:
        """Waits briefly for the runners, and does what is due."""
        self._listen(_CHECK_TIME_EVERY)
        now, too_big = self._now(), []
        if now - self._memory_checked >= _CHECK_MEMORY_EVERY:
            self._memory_checked = now
            if runner_manager.over_memory(self._runners.all()):
                self._listen(0)  # a resource may just have begun to open, and be the cause
                too_big = runner_manager.over_memory(self._runners.all())
        with self._lock:
            for runner, attempt, outcome in too_big:
                attempt.known_outcome = attempt.known_outcome or outcome
                self._runners.kill(runner)
            if now - self._time_checked >= _CHECK_TIME_EVERY:
                self._time_checked = now
                for runner in runner_manager.runners_to_kill(self._runners.all(), now):
                    self._runners.kill(runner)
            for pool in () if self._draining else self.pools:
                self._runners.resize(pool, now)

    def _listen(self, longest: float) -> None:
        for handle in self._runners.wait(longest):
            with self._lock:
                handle()

    def drain(self) -> None:
        with self._lock:
            self._draining = True
            for attempt in self._running().values():
                attempt.request_yield(self._now())

    def kill_all(self) -> None:
        with self._lock:
            for runner in self._runners.all():
                if runner.attempts:
                    self._runners.kill(runner, SHUT_DOWN)

    def close(self) -> None:
        """Lets idle runners exit by themselves, so that their `atexit` handlers run."""
        with self._lock:
            self._draining = True
            for runner in self._runners.all():
                self._runners.retire(runner, self._now())
        give_up = time.monotonic() + runner_manager.EXIT_WITHIN + 1
        while any(runner.pid for runner in self._runners.all()) and time.monotonic() < give_up:
            self.step()
        self._runners.close()

    # Called with the lock held

    def _running(self) -> dict[AttemptId, ActiveAttempt]:
        return {id: a for runner in self._runners.all() for id, a in runner.attempts.items()}

    def _release(self, runs: Iterable[Any]) -> None:
        """Ends attempts that never reached a runner, so that their runs go back to the queue."""
        for run in runs:
            self._unrecorded.add((run.id, run.attempt))
            self._ended.append(AttemptRecord(run.id, run.attempt, run.job, _RELEASED, 0.0))

    def _on_message(
        self, runner: RunnerProcess, message: messages.RunnerMessage, now: float
    ) -> None:
        if isinstance(message, messages.Ready):
            runner.ready, runner.pool.fault = True, None
            runner.measure_leftover()
            self.changed.set()
        elif isinstance(message, messages.StartFailed):
            runner.start_failure = message
        elif isinstance(message, messages.ResourceMemory):
            runner.resources = message
        elif isinstance(message, messages.Completed):
            self._complete(runner, message.successes, now)
        elif (attempt := runner.attempts.get(message.attempt)) is None:
            return
        elif isinstance(message, messages.Ended):
            attempt.report = message.report or attempt.report
            attempt.add_log(message.log)
            if message.left_behind:
                self._end_with_runner(runner, attempt, message, now)
            else:
                del runner.attempts[message.attempt]
                self._end(runner, [attempt.record(message.outcome, now, runner.closing)], now)
        elif isinstance(message, messages.Progress):
            attempt.report, attempt.stage_deadline = message.report, message.stage_deadline
        elif isinstance(message, messages.Stack):
            attempt.set_stack(message.text)
        elif isinstance(message, messages.LogLines):
            attempt.add_log(message.text)
        elif isinstance(message, messages.CleanupBegan):
            attempt.cleanup_began(message.outcome, now)
        elif isinstance(message, messages.AwaitsResource):
            attempt.awaits_resource(message, now)
        elif isinstance(message, messages.GotResource):
            attempt.got_resource(message.seconds)
        elif isinstance(message, messages.AwaitsChild):
            self.on_new_run(message.job, message.queue)
        elif len(self._spans) >= _SPANS_KEPT:
            warn_sparingly("Stages end faster than their times can be saved, so some are lost.")
        elif attempt.claim.kind == "job":
            self._spans.append(
                Span(message.attempt, attempt.claim.job, message.name, message.began, message.ended)
            )

    def _complete(
        self, runner: RunnerProcess, successes: Iterable[messages.Success], now: float
    ) -> None:
        records, attempts, closing = [], runner.attempts, runner.closing
        for id, result in successes:
            if attempt := attempts.pop(id, None):
                outcome = AttemptOutcome("completed", result=result) if result else _COMPLETED
                records.append(attempt.record(outcome, now, closing))
        self._end(runner, records, now)

    def _end_with_runner(
        self, runner: RunnerProcess, attempt: ActiveAttempt, ended: messages.Ended, now: float
    ) -> None:
        """Ends a runner whose job left work running. The end is recorded once both are gone."""
        attempt.job_returned(ended.outcome, logged=ended.exiting)
        log.warning(
            "Run %s left %s, so its runner is replaced.", attempt.claim.id, ended.left_behind
        )
        if ended.exiting:
            self._runners.await_exit(runner, now)
        else:
            self._runners.kill(runner)

    def _on_exit(self, runner: RunnerProcess, exit_code: int | None, dump: str, now: float) -> None:
        records = [
            attempt.record_without_runner(exit_code, dump, runner.pool.shared, now)
            for attempt in runner.attempts.values()
        ]
        runner.attempts.clear()
        self._end(runner, records, now)

    def _end(self, runner: RunnerProcess, records: list[AttemptRecord], now: float) -> None:
        """Queues the ends for recording. The caller has removed them from `runner.attempts`."""
        if not records:
            return
        self._ended += records
        runner.runs += len(records)
        if runner.runs == runner.pool.max_runs:
            self._runners.retire(runner, now)
        runner.idle_since = now
        if self._memory_limits and not (runner.pool.shared or runner.closing):
            self._lower_leftover_limit(record.job for record in records)
            runner.measure_leftover()
            if runner.leftover > self._leftover_limit:
                warn_sparingly(
                    "Runs left %d MB in a runner, which is over a quarter of a job's `memory`, "
                    "so the runner is replaced.",
                    runner.leftover / 1e6,
                )
                self._runners.retire(runner, now)
        if not self.changed.is_set():
            self.changed.set()

    def _lower_leftover_limit(self, jobs: Iterable[str]) -> None:
        for job in self._memory_limits.keys() & jobs:
            self._leftover_limit = min(self._leftover_limit, self._memory_limits[job] // 4)
