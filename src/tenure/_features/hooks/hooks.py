"""An app's `on_finish` and `on_purge` functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tenure._model.hidden_runs import is_hidden
from tenure._util.units import invalid

if TYPE_CHECKING:
    from tenure._api.run import Run

Hook: TypeAlias = Callable[["Run[Any]"], object]

BUDGET = 60
"""Seconds for one call of a hook."""
RETRIES = 15


class _Added(NamedTuple):
    kind: int
    function: Hook
    jobs: tuple[str, ...] | None
    """The names of the one job that it is for, if it is not for all."""


class Hooks:
    def __init__(self) -> None:
        self._added: list[_Added] = []
        self._bits: dict[str | None, int] = {}

    def add(self, kind: int, function: Hook, jobs: tuple[str, ...] | None = None) -> None:
        if not callable(function):
            raise invalid("A hook", function, "a function")
        self._added.append(_Added(kind, function, jobs))
        for job in jobs or (None,):
            self._bits[job] = self._bits.get(job, 0) | kind

    def bits_of(self, job: str) -> int:
        """The kinds of hook that a run of this job is owed. A hidden run is owed none."""
        return 0 if is_hidden(job) else self._bits.get(None, 0) | self._bits.get(job, 0)

    def of(self, kind: int, job: str) -> dict[str, Hook]:
        """In the order declared, by names that other hooks' coming and going leaves alone."""
        found: dict[str, Hook] = {}
        for added in self._added:
            if added.kind == kind and (added.jobs is None or job in added.jobs):
                name = getattr(added.function, "__qualname__", type(added.function).__name__)
                while name in found:
                    name += "+"
                found[name] = added.function
        return found


def call(hook: Hook, run: Run[Any]) -> None:
    if inspect.iscoroutine(outcome := hook(run)):
        import asyncio

        asyncio.run(outcome)


class HookFailed(Exception):
    """Stands in for whatever a hook raised, so that even a `Failure` is retried."""
