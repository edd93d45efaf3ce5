"""The small values that callers give to Tenure or read from it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from tenure._model.states import Status
from tenure._util.units import Duration, seconds


@dataclass(frozen=True, kw_only=True)
class Keep:
    """How long each part of a run is kept after its end. Nothing outlives the status."""

    status: Duration = timedelta(days=30)
    result: Duration = timedelta(days=7)
    diagnostics: Duration = timedelta(days=7)

    def __post_init__(self) -> None:
        for name in ("status", "result", "diagnostics"):
            seconds(getattr(self, name), f"Keep({name})")


class Eta(NamedTuple):
    """Seconds still needed, at the best and at the worst pace seen lately."""

    low: float
    high: float


@dataclass(frozen=True)
class Progress:
    done: int = 0
    total: int | None = None
    eta: Eta | None = None


@dataclass(frozen=True)
class Event:
    at: datetime
    kind: str
    status: Status
    by: str | None
    note: str | None
    attempt: int


@dataclass(frozen=True)
class Message:
    """A message that its run has not received."""

    value: Any
    by: str | None
    at: datetime


@dataclass(frozen=True)
class Effect:
    name: str
    key: str
    state: Literal["in_doubt", "applied", "not_applied"]
    result: Any
    attempt: int
    at: datetime


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """One thing that a run did or waited for."""

    kind: str
    name: str
    state: str
    """For a child, the child's status."""
    value: Any
    """As plain JSON."""
    error: str | None
    child: str | None
    """For a child, its id."""
    key: str | None
    """For an effect, its idempotency key."""
    attempt: int
    """0 if the run took the record over from the run that it continues."""
    at: datetime
    cursor: str
    """Given as `after`, it asks for the records that follow this one."""


@dataclass(frozen=True)
class OutputItem:
    """One item of a run's output. An item that has `withdraws` or `missed` has no value."""

    seq: int
    """Its number. Pass it as `after` to go on from here."""
    value: Any = None
    step: str | None = None
    """The name of the step, effect, `once` or loop that emitted it."""
    withdraws: tuple[int, ...] = ()
    """The numbers of earlier items to drop, because their work is being done again."""
    missed: int = 0
    """How many items are missing here, because a run keeps only its newest 50 MB."""


@dataclass(frozen=True)
class Diagnostic:
    attempt: int
    trace: str
    log: str
