"""The order of a run's records: how far a replay has got, and where a new record goes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence

from tenure._model.replay import STRIDE


class Order:
    """The order for a synchronous job, which asks for one result at a time and so never waits.

    `AsyncOrder` makes a job's tasks wait, so that they get their results in the same order in every
    attempt.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest = 0
        self._top = 0
        self.reached = 0
        """The highest position among the records that this attempt has replayed or written."""
        self.caught_up = True

    def expect(self, positions: Sequence[int], top: int) -> None:
        """Begins a replay of these positions, oldest first. `top` is the highest that is stored."""
        self._top = top
        if positions:
            self._latest, self.caught_up = positions[-1], False

    def give(self, position: int) -> None:
        """Returns when the job may be given the expected record at this position."""
        with self._lock:
            self.reached = max(self.reached, position)
            self.caught_up = self.caught_up or position == self._latest

    def hold(self, *, is_wait: bool) -> None:
        """Returns when the job may go on with a call that has no record."""

    def new_position(self, *, of_result: bool = False) -> int:
        """A new record's position. If `of_result`, pass it later to `hand_over` or `abandon`."""
        with self._lock:
            if self.caught_up:
                self.reached = max(self.reached, self._top) + STRIDE
            else:
                self.reached += 1
            return self.reached

    def hand_over(self, position: int) -> None:
        """Returns when the job may be given the new result at this position."""

    def abandon(self, position: int) -> None:
        """The job will not be given the new result at this position."""

    def blocked(self) -> contextlib.AbstractContextManager[None]:
        """Marks the calling task as waiting for a signal, a time or a child, during the block."""
        return contextlib.nullcontext()

    @property
    def busy(self) -> bool:
        """Whether any of the job's tasks is waiting for its turn."""
        return False
