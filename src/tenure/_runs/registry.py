"""What an app's code declares: its jobs, its hooks, and what wraps each attempt."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from tenure._features.hooks.hooks import Hooks
from tenure._features.schedules import tick_runs
from tenure._model.hidden_runs import hook_job, tick_job
from tenure._model.job_options import Declaration
from tenure._model.start_request import StartHook
from tenure._util.units import invalid
from tenure.errors import InvalidArguments

# A function that is wrapped around each attempt, as `@app.around_attempt` declares it.


MiddlewareFunction = Callable[[Any], Iterator[object] | AsyncIterator[object]]


class Middleware:
    def __init__(self, function: MiddlewareFunction, *, built_in: bool = False) -> None:
        self.is_async = inspect.isasyncgenfunction(function)
        if not (self.is_async or inspect.isgeneratorfunction(function)):
            expected = "a function with one `yield`, not decorated with `contextmanager`"
            raise invalid("The argument of around_attempt", function, expected)
        self.function = function
        self.name = getattr(function, "__qualname__", repr(function))
        self.built_in = built_in
        """Tenure's own. It also wraps hidden runs, and cannot change an outcome afterwards."""


class Registry:
    def __init__(self) -> None:
        self.declared: dict[str, Declaration] = {}
        """By name and by alias."""
        self.hooks = Hooks()
        self.on_start: list[StartHook] = []
        self.hook_jobs: dict[int, Declaration] = {}
        """For each kind of hook that the app has, the job of the hidden runs that call it."""
        self.middleware: list[Middleware] = []
        """Outermost first."""

    def add(self, declaration: Declaration) -> None:
        names = declaration.names
        for index, name in enumerate(names):
            if name in self.declared or name in names[:index]:
                raise InvalidArguments(f"Two jobs answer to {name!r}. Give one another `name`.")
        self.declared |= dict.fromkeys(names, declaration)

    def job_names(self) -> dict[str, str]:
        """Maps each name and alias to the job's name."""
        return {name: declaration.name for name, declaration in self.declared.items()}

    def ticks_need_runner(self, job: Declaration) -> bool:
        """A supervisor never calls a hook or a key function, which could hang it."""
        return bool(self.on_start) or callable(job.key) or callable(job.partition)

    def workable(self) -> dict[str, Declaration]:
        """Every stored name that this app's workers answer to, those of hidden runs included."""
        found = dict(self.declared)
        for kind, declaration in self.hook_jobs.items():
            hooked = [name for name in self.declared if self.hooks.bits_of(name) & kind]
            found |= {hook_job(kind, name): declaration for name in hooked}
        for name, job in self.declared.items():
            if self.ticks_need_runner(job):
                found[tick_job(name)] = tick_runs.declaration()
        return found
