"""What an app's code declares: its jobs, its hooks, and what wraps each attempt."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tenure._model.hidden_runs import is_hidden
from tenure._model.job_options import Declaration
from tenure._model.limits import Limit
from tenure._model.start_request import StartHook
from tenure._util.units import invalid
from tenure.errors import InvalidArguments

Hook = Callable[[Any], object]
"""An `on_finish` or `on_purge` function. It is given a `Run`."""

MiddlewareFunction = Callable[[Any], Iterator[object] | AsyncIterator[object]]
"""A function that is wrapped around each attempt, as `@app.around_attempt` declares it."""


class Middleware:
    def __init__(self, function: MiddlewareFunction, *, built_in: bool = False) -> None:
        self.is_async = inspect.isasyncgenfunction(function)
        if not (self.is_async or inspect.isgeneratorfunction(function)):
            expected = "a function with one `yield`, not decorated with `contextmanager`"
            raise invalid("The argument of around_attempt", function, expected)
        self.function = function
        self.name = getattr(function, "__qualname__", repr(function))
        self.built_in = built_in
        """True for Tenure's own middleware, which also wraps hidden runs and changes no outcome."""


class _DeclaredHook(NamedTuple):
    bit: int
    function: Hook
    jobs: tuple[str, ...] | None
    """The name and aliases of the job that the hook is for, or `None` for all jobs."""


class Hooks:
    """The functions declared for each hook. A hook is named by its bit in a run's `hooks`."""

    def __init__(self) -> None:
        self._declared: list[_DeclaredHook] = []
        self._bits: dict[str | None, int] = {}

    def add(self, bit: int, function: Hook, jobs: tuple[str, ...] | None = None) -> None:
        if not callable(function):
            raise invalid("A hook", function, "a function")
        self._declared.append(_DeclaredHook(bit, function, jobs))
        for job in jobs or (None,):
            self._bits[job] = self._bits.get(job, 0) | bit

    def bits_of(self, job: str) -> int:
        """The hooks that a run of this job is owed. A hidden run is owed none."""
        return 0 if is_hidden(job) else self._bits.get(None, 0) | self._bits.get(job, 0)

    def of(self, bit: int, job: str) -> dict[str, Hook]:
        """The hook's functions by name, in the order declared.

        Adding or removing a function does not rename the others.
        """
        found: dict[str, Hook] = {}
        for each in self._declared:
            if each.bit == bit and (each.jobs is None or job in each.jobs):
                name = getattr(each.function, "__qualname__", type(each.function).__name__)
                while name in found:
                    name += "+"
                found[name] = each.function
        return found


class Registry:
    def __init__(self) -> None:
        self.declared: dict[str, Declaration] = {}
        """By name and by alias."""
        self.limits: dict[str, Limit] = {}
        """Those that `app.limit` has declared, by name."""
        self.hooks = Hooks()
        self.on_start: list[StartHook] = []
        self.middleware: list[Middleware] = []
        """Outermost first."""

    def add(self, declaration: Declaration) -> None:
        names = declaration.names
        for index, name in enumerate(names):
            if name in self.declared or name in names[:index]:
                raise InvalidArguments(f"Two jobs answer to {name!r}. Give one another `name`.")
        for limit in declaration.limits:
            if not limit.own and self.limits.get(limit.name) != limit:
                raise InvalidArguments(f"Job {names[0]} names {limit.name!r}, another app's limit.")
        self.declared |= dict.fromkeys(names, declaration)

    def add_limit(self, limit: Limit) -> Limit:
        if self.limits.setdefault(limit.name, limit) != limit:
            raise InvalidArguments(f"Two different limits have the name {limit.name!r}.")
        return limit

    def all_limits(self) -> list[Limit]:
        """The shared limits and the jobs' own, each with the jobs that it holds for."""
        jobs: dict[Limit, list[str]] = {limit: [] for limit in self.limits.values()}
        for name, declaration in self.declared.items():
            for limit in declaration.limits:
                jobs.setdefault(limit, []).append(name)
        return [replace(limit, jobs=tuple(names)) for limit, names in jobs.items()]

    def limits_by_job(self) -> dict[str, tuple[Limit, ...]]:
        """By name and by alias, for the jobs that have any."""
        found: dict[str, tuple[Limit, ...]] = {}
        for limit in self.all_limits():
            for job in limit.jobs:
                found[job] = (*found.get(job, ()), limit)
        return found

    def job_names(self) -> dict[str, str]:
        """Maps each name and alias to the job's name."""
        return {name: declaration.name for name, declaration in self.declared.items()}
