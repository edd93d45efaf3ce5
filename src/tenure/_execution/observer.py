"""How a sandbox or `tenure check` watches an attempt, and cuts it short."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Observer:
    """In a worker, nobody watches, and these do nothing."""

    dry_run = False
    """If true, the attempt writes no record, rolls its transactions back, and skips its sleeps."""

    def reached(self, point: str) -> None:
        """Called just before and just after each commit and each effect."""

    def before_check(self) -> None:
        """Called at each safe point, before the attempt looks for a stop."""

    def before_query(self) -> None:
        """Called before the attempt reads or writes its own records."""

    def caught_up(self) -> None:
        """Called when a replay has been given its latest record, or has found it unfinished."""

    def began(self, kind: str, name: str) -> None:
        """Called when the job goes ahead with a name that has no record."""

    def replayed(self, name: str, function: Callable[..., Any], value: object) -> None:
        """Called with a recorded value that stands in for a call of this function."""

    def before_outside(self, what: str) -> None:
        """Called before the job uses a member of its context that leaves no record."""

    def before_transaction(self, label: str, has_record: bool) -> None:
        """A batch's transaction and a `once`'s commit a record too."""

    def call_function(self, kind: str, name: str, call: Callable[[], Any]) -> Any:
        """Calls the function of a step, a `once` or an effect."""
        return call()

    def call_effect(self, key: str, call: Callable[[], Any]) -> Any:
        """Calls the function of an effect, or its `verify`."""
        return call()

    def raised(self, error: BaseException) -> None:
        """Called with what left the job, or one of its deferred functions."""
