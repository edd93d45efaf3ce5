"""Stages, their budgets, and the progress that an attempt reports."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from tenure._attempt.stops import Stage, StageStop, Stopping
from tenure._model.attempts import Report
from tenure._model.messages import AttemptMessage, Progress, StageEnded
from tenure._model.pace import Pace
from tenure._runs import tracing
from tenure.errors import StageTimeout

_REPORT_EVERY = 0.2
_TIMED_STAGES = 200
"""How many of an attempt's stages are timed. A job may open one for each row."""
_ALWAYS_TIMED_FROM = 1.0
"""A stage that takes this many seconds is timed, even if it only replayed records."""


class Stages:
    def __init__(
        self,
        attempt: Stopping,
        send: Callable[[AttemptMessage], None],
        only_repeating: Callable[[], bool],
    ) -> None:
        self._attempt = attempt
        self._send_message = send
        self._only_repeating = only_repeating
        self._lock = threading.RLock()
        self.open = [Stage(None, attempt.began, math.inf)]
        self._shown = self.open[0]
        """The stage to report: the innermost, or the last, so that a run shows where it ended."""
        self._number = 0
        self._sent: object = None
        self._sent_at = -math.inf
        self._timed = 0
        self.deadline = math.inf

    @contextlib.contextmanager
    def stage(
        self, name: str, budget: float = math.inf, *, done: int = 0, total: int | None = None
    ) -> Iterator[Stage]:
        attempt, now = self._attempt, self._attempt.now()
        stage = Stage(name, now, now + budget)
        stage.done, stage.total, stage.paced = done, total, done
        with self._lock:
            self._shown = stage
            self._set_open([*self.open, stage])
        try:
            with tracing.stage(name):
                yield stage
        except BaseException as error:
            self.leave(stage, cleanly=False)
            stop = attempt.stop_behind(error)
            if not isinstance(stop, StageStop) or stop.stage is not stage:
                raise
            stage.timed_out = True
            raise StageTimeout(str(stop)) from error
        overran = stage.timed_out = attempt.now() >= stage.deadline
        self.leave(stage, cleanly=not overran)
        if overran:
            raise StageTimeout(str(StageStop(stage)))

    def leave(self, stage: Stage, *, cleanly: bool) -> None:
        attempt = self._attempt
        with self._lock:
            if stage not in self.open or attempt.over:
                return
            rest = [other for other in self.open if other is not stage]
            if cleanly and len(rest) > 1:
                self._shown = rest[-1]
            replayed = self._only_repeating() and attempt.now() - stage.began < _ALWAYS_TIMED_FROM
            if not replayed and self._timed < _TIMED_STAGES:
                self._timed += 1
                self._send_message(
                    StageEnded(attempt.id, stage.name or "", stage.began, attempt.now())
                )
            self._set_open(rest)

    def close_all(self) -> None:
        for stage in reversed(self.open[1:]):
            self.leave(stage, cleanly=False)

    def excuse(self, since: float) -> None:
        """Adds the time from `since` until now to the budgets that had not run out by then."""
        with self._lock:
            now = self._attempt.now()
            for stage in self.open:
                if stage.deadline > since:
                    extra = now - max(since, stage.began)
                    stage.deadline += extra
                    stage.budget_ends += extra
            self._set_open(self.open)

    def _set_open(self, stages: list[Stage]) -> None:
        self.open = stages
        self.deadline = min(stage.budget_ends for stage in stages)
        # Sent at once: the next line of the job may hold the GIL past this budget.
        self._send()

    def progress(self, done: int, total: int | None, stage: Stage | None = None) -> None:
        with self._lock:
            stage = self._shown = stage or self.open[-1]
            if done > stage.done:
                stage.done = done
            if total is not None:
                stage.total = total

    def tick(self) -> None:
        with self._lock:
            self._measure_pace(self._shown)
            if self._state() != self._sent and self._attempt.now() - self._sent_at > _REPORT_EVERY:
                self._send()

    def report(self, stage: Stage | None = None, done: int | None = None) -> Report:
        """Reports the current stage, or `stage` as it will be once `done` has been committed."""
        with self._lock:
            stage = stage or self._shown
            done = max(stage.done, done or 0)
            self._measure_pace(stage, done)
            total = None if stage.total is None else max(stage.total, done)
            pace = stage.pace if stage in self.open else None
            eta = pace.eta(total - done) if pace and total else None
            self._number += 1
            slow_at = pace.slow_at() if pace else None
            return Report(self._number, stage.name, done, total, eta, slow_at)

    def committed(self, stage: Stage, done: int) -> None:
        """The database already has this progress, so the supervisor need not write it."""
        with self._lock:
            self.progress(done, None, stage)
            self._sent = self._state()

    def _measure_pace(self, stage: Stage, done: int = 0) -> None:
        done = max(done, stage.done)
        if done > stage.paced:
            # The first figure is only a starting point: a resumed run begins part way.
            if stage.pace is None:
                stage.pace = Pace(self._attempt.now(), done)
            else:
                stage.pace.advance(self._attempt.now(), done)
            stage.paced = done

    def _state(self) -> object:
        return (self._shown, self._shown.done, self._shown.total)

    def _send(self) -> None:
        self._sent, self._sent_at = self._state(), self._attempt.now()
        self._send_message(Progress(self._attempt.id, self.report(), self.deadline))
