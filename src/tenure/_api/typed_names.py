"""Finding a job by a name that someone typed, and reading arguments that they typed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tenure._api.app import App
from tenure._api.job import Job
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.starter import declaration_of


class Parameter(NamedTuple):
    name: str
    annotation: Any
    has_default: bool
    default: Any


def find(app: App, name: str) -> Job[..., Any] | None:
    """The job with this name or alias."""
    declaration = runtime_of(app).registry.declared.get(name)
    return None if declaration is None else app.jobs[declaration.name]


def parameters(job: Job[..., Any]) -> list[Parameter]:
    """Those that can be given by name."""
    arguments = declaration_of(job).arguments
    return [
        Parameter(
            name,
            arguments.type_of(name),
            (default := arguments.default_of(name)) is not each.empty,
            default,
        )
        for name, each in arguments.parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]


def arguments_from_text(job: Job[..., Any], texts: Mapping[str, str]) -> dict[str, Any]:
    """Text where the parameter takes that, and otherwise JSON."""
    return {
        name: declaration_of(job).arguments.from_text(name, text) for name, text in texts.items()
    }
