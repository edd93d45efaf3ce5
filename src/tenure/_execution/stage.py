"""One named phase of a job: its time limit and its progress."""

from __future__ import annotations

from tenure._core.pace import Pace


class Stage:
    def __init__(self, name: str | None, began: float, deadline: float) -> None:
        self.name = name
        self.began = began
        self.deadline = deadline
        self.budget_ends = deadline
        """The same as `deadline`, unless a replay has ended the stage sooner."""
        self.timed_out = False
        self.done = 0
        self.total: int | None = None
        self.pace: Pace | None = None
        self.paced = 0
        """The last `done` that the pace was told of."""

    def expire(self, now: float) -> None:
        """Has the stage time out at its next safe point."""
        self.deadline = min(self.deadline, now)
