"""Watching an attempt in a sandbox: cutting it short as a kill would, or checking a replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tenure._attempt.attempt import Attempt, Observer
from tenure._attempt.journal.journal import Journal
from tenure._attempt.stops import LOST, YIELDED
from tenure._model.outcome import AttemptOutcome
from tenure._model.states import CANCEL_FORCED
from tenure._runs import workers

WORKER_NAME = "inline"


class Cutter(Observer):
    """Ends the attempt at the first point for which `cut_at` is true."""

    def __init__(
        self, attempt: Attempt, cut_at: Callable[[str], bool], applied: dict[str, Any]
    ) -> None:
        self.has_cut = False
        self.keyboard_interrupt: KeyboardInterrupt | None = None
        """Ctrl-C is meant for the test run, and not for the job."""
        self._attempt = attempt
        self._cut_at = cut_at
        self._applied = applied
        self._effects_under_way = 0

    def reached(self, point: str) -> None:
        if self.has_cut or self._cut_at(point):
            self.has_cut = True
            self._die()

    def before_check(self) -> None:
        """Looks for a cancel, as a worker's heartbeat would."""
        attempt = self._attempt
        for run in attempt.database.read(workers.holdings, WORKER_NAME):
            if run.cancel and run.id == attempt.run_id:
                attempt.request_stop("force" if run.cancel == CANCEL_FORCED else "cancel")

    def before_query(self) -> None:
        if self.has_cut:
            self._die()

    def call_effect(self, key: str, call: Callable[[], Any]) -> Any:
        self._effects_under_way += 1
        try:
            result = self._applied[key] = call()
        finally:
            self._effects_under_way -= 1
        return result

    def raised(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.keyboard_interrupt = error

    def _die(self) -> NoReturn:
        """As after a kill: no cleanup runs, and nothing more is written."""
        self._attempt.deferred.clear()
        # Effects on other tasks may finish first, so that we know whether they were applied.
        # Count turns and not seconds, so that a stalled machine does not cut the wait short.
        for _ in range(200):
            if not self._effects_under_way:
                break
            self._attempt.pause(0.005)
        raise self._attempt.abort(LOST)


class PathProof:
    """What `PathWatcher` remembers between attempts. Each run is replayed before it may wait."""

    def __init__(self) -> None:
        self.answered: dict[tuple[str, str], bool] = {}
        """For each function that a run has called, by its name: whether it returned a value."""
        self.due: dict[str, str] = {}
        """The runs whose next attempt is that replay, with a description of their wait."""


class PathWatcher(Cutter):
    """Fails a replay that does anything new, since nothing has happened after the wait began."""

    def __init__(self, attempt: Attempt, applied: dict[str, Any], proof: PathProof) -> None:
        super().__init__(attempt, lambda point: False, applied)
        self._proof = proof
        self._wait = proof.due.pop(attempt.run_id, None)
        self._fault: str | None = None

    def call_function(self, kind: str, name: str, call: Callable[[], Any]) -> Any:
        answered, key = self._proof.answered, (self._attempt.run_id, name)
        if self._replaying:
            if answered.get(key, True):
                self._fail(f"it called the function of the {kind} {name!r} again")
            return None  # It raised or was cancelled last time, so do not call it again.
        answered[key] = False
        result = call()
        answered[key] = True
        return result

    def began(self, kind: str, name: str) -> None:
        if self._replaying and (self._attempt.run_id, name) not in self._proof.answered:
            self._fail(f"it began the {kind} {name!r}, which it had not begun before")

    def conclude(self, outcome: AttemptOutcome) -> AttemptOutcome:
        """The outcome to record. Raises `AssertionError` if this was a replay, and it strayed."""
        __tracebackhide__ = True
        if self._fault is None and self._replaying and outcome.kind != "waiting":
            how = outcome.cause or outcome.message or f"It ended as {outcome.kind}."
            self._fault = f"it did not get back to that wait. {how.rstrip('.')}"
        if self._fault is not None:
            raise AssertionError(
                f"The job {self._attempt.job.name} was replayed while {self._wait}, and "
                f"{self._fault}. Whatever decides a job's path belongs in a step."
            )
        if outcome.kind != "waiting" or self._wait is not None:
            return outcome
        described = outcome.message or ""
        self._proof.due[self._attempt.run_id] = described.replace("W", "w", 1).rstrip(".")
        return YIELDED

    @property
    def _replaying(self) -> bool:
        journal = Journal.find(self._attempt)
        return self._wait is not None and not (journal is not None and journal.caught_up)

    def _fail(self, fault: str) -> NoReturn:
        self._fault = self._fault or fault
        raise self._attempt.abort(YIELDED)
