"""The order of a run's records: how far a replay has got, and where a new record goes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence

from tenure._model.replay import STRIDE


class Order:
    """A synchronous job asks for one thing after another, so nothing here waits.

    `AsyncOrder` adds the waiting that makes a job's tasks learn things in the same order each time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest = 0
        self._top = 0
        self.reached = 0
        """The furthest position that this attempt has been given, or has made."""
        self.caught_up = True

    def expect(self, positions: Sequence[int], top: int) -> None:
        """Begins a replay of these positions, oldest first. No record at all lies beyond `top`."""
        self._top = top
        if positions:
            self._latest, self.caught_up = positions[-1], False

    def give(self, position: int) -> None:
        """Returns when the job may be given the expected record at this position."""
        with self._lock:
            self.reached = max(self.reached, position)
            self.caught_up = self.caught_up or position == self._latest

    def hold(self, *, is_wait: bool) -> None:
        """Returns when the job may learn something that has no record."""

    def new_position(self, *, of_result: bool = False) -> int:
        """Each position `of_result` must then be passed to `hand_over` or to `abandon`."""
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
        """For as long as the caller waits for a signal, a time or a child."""
        return contextlib.nullcontext()

    @property
    def busy(self) -> bool:
        """Whether any of the job's tasks is waiting for its turn."""
        return False
