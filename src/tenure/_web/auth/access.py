"""Who is asking, what they ask for, and the built-in answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tenure._api.run import Run
from tenure._util.text import checked
from tenure._util.units import invalid

Action = Literal[
    "start",
    "read",
    "cancel",
    "force_cancel",
    "diagnostics",
    "recover",
    "resolve",
    "rerun",
    "monitor",
    "pause",
    "bulk",
    "schedule",
    "wake",
    "signal",
    "send",
    "erase",
]


@dataclass(frozen=True)
class Principal:
    """`name` becomes the owner of the runs that they start, and signs what they do."""

    name: str
    operator: bool = False

    def __post_init__(self) -> None:
        checked(self.name, "A principal's name")
        if not isinstance(self.operator, bool):
            # A method that was not called, or the text "false", would make everyone an operator.
            raise invalid("operator", self.operator, "True or False")


@dataclass(frozen=True, kw_only=True)
class Access:
    """One question for `authorize`."""

    principal: Principal
    action: Action
    job: str | None = None
    args: Mapping[str, Any] | None = None
    """For a start, or a send by job: the arguments as the job would get them, defaults included."""
    run: Run[Any] | None = None
    name: str | None = None
    """For a signal: its name."""
    value: Any = None
    """A signal's or a message's. It is `None` when the panel only asks whether to show the form."""
    default: bool
    """The built-in answer."""


def about_run(
    principal: Principal,
    action: Action,
    run: Run[Any] | None,
    name: str | None = None,
    value: Any = None,
) -> Access:
    own = run is not None and run.owner == principal.name
    default = principal.operator or (own and action in ("read", "cancel", "send"))
    job = None if run is None else run.job
    return Access(
        principal=principal,
        action=action,
        job=job,
        run=run,
        name=name,
        value=value,
        default=default,
    )
