"""An attempt's waits for resources to open, during which its budgets stand still."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from tenure._attempt.attempt import Attempt, Extension
from tenure._model.messages import AwaitsResource, GotResource
from tenure._model.outcome import AttemptOutcome


class ResourceWaits(Extension):
    """Several of a job's tasks may wait at once. That time counts only once."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._lock = threading.Lock()
        self._waits: list[AwaitsResource] = []

    @contextlib.contextmanager
    def waiting(self, until: float, late: AttemptOutcome) -> Iterator[None]:
        """If the block is stuck past `until`, the supervisor kills it and records `late`."""
        attempt = self._attempt
        this = AwaitsResource(attempt.id, until, late)
        with self._lock:
            if not self._waits:
                attempt.pause_budgets()
            self._waits.append(this)
            self._report_earliest()
        try:
            yield
        finally:
            with self._lock:
                self._waits.remove(this)
                if self._waits:
                    self._report_earliest()
                else:
                    self._resume()

    def _resume(self) -> None:
        attempt = self._attempt
        if attempt.stages is not None and attempt.paused_at is not None:
            attempt.stages.excuse(attempt.paused_at)
        attempt.host.send(GotResource(attempt.id, attempt.resume_budgets()))

    def _report_earliest(self) -> None:
        self._attempt.host.send(min(self._waits, key=lambda wait: wait.until))
