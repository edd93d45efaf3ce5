"""Creates attempts and runs them, for a runner, a sandbox or `tenure check`."""

from __future__ import annotations

import contextvars
import threading
from functools import cached_property
from typing import TYPE_CHECKING

from tenure._api.app import App
from tenure._api.context import Context
from tenure._attempt.attempt import Attempt, Host
from tenure._attempt.error_reports import label_records
from tenure._attempt.execute import execute
from tenure._model.attempts import Claim
from tenure._model.job_options import Declaration
from tenure._model.outcome import AttemptOutcome
from tenure._runs.runtime import runtime_of

if TYPE_CHECKING:
    from tenure._attempt.event_loop import EventLoop


class Executor:
    def __init__(self, app: App, host: Host) -> None:
        self._runtime = runtime_of(app)
        self._host = host
        label_records()

    @cached_property
    def event_loop(self) -> EventLoop:
        """Raises `ImportError` without the `async` extra."""
        from tenure._api.async_context import AsyncContext
        from tenure._attempt.event_loop import EventLoop

        return EventLoop(
            self._runtime.database, lambda attempt: execute(attempt, AsyncContext(attempt), Context)
        )

    def new_attempt(self, job: Declaration, claim: Claim, began: float) -> Attempt:
        details = (self._runtime, job, claim, began, self._host)
        attempt = self.event_loop.new_attempt(*details) if job.is_async else Attempt(*details)
        if claim.ending is not None:
            from tenure._features.undos import Undos

            Undos.of(attempt)  # It reads what is owed before the job begins.
        elif claim.lineage is not None:
            from tenure._features.children.calls import Children

            Children.of(attempt)  # A resumed rerun restarts its children before its job begins.
        if claim.output_settled is not None:
            from tenure._features.output.emitter import Emitter

            # Work that is done again withdraws its items, even if it adds none.
            Emitter.of(attempt)
        return attempt

    def execute(self, attempt: Attempt) -> AttemptOutcome:
        """Runs the attempt to its end, on this thread."""
        if attempt.job.is_async:
            return self.event_loop.run(attempt)
        return execute(attempt, Context(attempt), Context)

    def execute_without_runner(self, attempt: Attempt) -> AttemptOutcome:
        """`execute`, and what a runner does around it: watch the deadlines, and end stray tasks."""
        ended = threading.Event()

        def tick() -> None:
            while not ended.wait(0.02):
                attempt.tick()

        ticker = threading.Thread(target=tick, name="tenure-ticker", daemon=True)
        ticker.start()
        try:
            outcome = contextvars.copy_context().run(self.execute, attempt)
            if attempt.job.is_async:
                self.event_loop.cancel_leftovers()
            return outcome
        finally:
            ended.set()
            ticker.join()

    def close(self) -> None:
        if "event_loop" in vars(self):
            self.event_loop.close()
