"""How a sandbox watches an attempt, and cuts it short as a crash would."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Observer:
    """In a worker, nobody watches, and these do nothing."""

    def reached(self, point: str) -> None:
        """Called just before and just after each commit and each effect."""

    def before_check(self) -> None:
        """Called at each safe point, before the attempt looks for a stop."""

    def before_query(self) -> None:
        """Called before the attempt reads or writes its own records."""

    def caught_up(self) -> None:
        """Called when a replay has been given its latest record, or has found it unfinished."""

    def call_function(self, kind: str, name: str, call: Callable[[], Any]) -> Any:
        """Calls the function of a step or of a `once`."""
        return call()

    def call_effect(self, key: str, call: Callable[[], Any]) -> Any:
        """Calls the function of an effect, or its `verify`."""
        return call()

    def raised(self, error: BaseException) -> None:
        """Called with what left the job, or one of its deferred functions."""
