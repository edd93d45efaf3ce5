"""A job with the options of its starts: what a `Job` is, for the layers below the API."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from tenure._model.job_options import Declaration
from tenure._model.start_request import Cause, StartRequest
from tenure._runs.runtime import Handle, Runtime
from tenure._runs.starting import requests
from tenure._runs.starting.requests import Call, Origin, StartOptions


class Starter:
    def __init__(self, runtime: Runtime, declaration: Declaration, options: StartOptions) -> None:
        self.runtime = runtime
        self.declaration = declaration
        self.options = options

    @property
    def name(self) -> str:
        return self.declaration.name

    @cached_property
    def shared(self) -> dict[str, Any]:
        """The columns that all its runs have in common."""
        return requests.shared_columns(self.declaration, self.options)

    def request(
        self,
        calls: list[Call],
        cause: Cause,
        origin: Origin | None = None,
        defaults: StartOptions | None = None,
    ) -> StartRequest:
        """Does no I/O of its own. `defaults` hold where `using` has not said otherwise."""
        job, options, shared = self.declaration, self.options, self.shared
        if defaults:
            options = defaults | options
            shared = requests.shared_columns(job, options)
        return requests.for_calls(self.runtime.registry, cause, job, shared, options, calls, origin)


class JobHandle(Handle):
    """A user's `Job`, for the layers that may not import that class."""

    _starter: Starter


def starter_of(job: JobHandle) -> Starter:
    return job._starter


def declaration_of(job: JobHandle) -> Declaration:
    return starter_of(job).declaration
