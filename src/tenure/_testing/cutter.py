"""Watches an attempt in a sandbox, and cuts it short as a kill would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tenure._attempt.attempt import Attempt, Observer
from tenure._attempt.stops import LOST
from tenure._model.states import CANCEL_FORCED
from tenure._runs import workers

WORKER_NAME = "inline"


class Cutter(Observer):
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
        # They get a number of turns, about a second's worth, which a stall cannot use up.
        for _ in range(200):
            if not self._effects_under_way:
                break
            self._attempt.pause(0.005)
        raise self._attempt.abort(LOST)
