"""The small values that callers give to Tenure or read from it, and how an `Eta` is estimated."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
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


SLOW_FACTOR = 10
SLOW_FLOOR = 5.0
"""A run is slow once it has not advanced for this long, and for ten times its longest gap."""

_GAPS_NEEDED = 3
_SAMPLES_NEEDED = 7
_SAMPLE_EVERY = 0.2


class Pace:
    """How fast a stage has advanced lately, for its `Eta` and for telling when it is slow."""

    def __init__(self, now: float, done: int) -> None:
        self._advanced_at = now
        self._gaps: deque[float] = deque(maxlen=100)
        self._samples = deque([(now, done)], maxlen=61)

    def advance(self, now: float, done: int) -> None:
        self._gaps.append(now - self._advanced_at)
        self._advanced_at = now
        if now - self._samples[-1][0] >= _SAMPLE_EVERY:
            self._samples.append((now, done))

    def slow_at(self) -> float | None:
        if len(self._gaps) < _GAPS_NEEDED:
            return None
        return self._advanced_at + max(SLOW_FLOOR, SLOW_FACTOR * max(self._gaps))

    def eta(self, left: int) -> tuple[float, float] | None:
        """Seconds that `left` more items need, at the best and at the worst recent pace."""
        if len(self._samples) < _SAMPLES_NEEDED or left <= 0:
            return None
        last = len(self._samples) - 1
        marks = [self._samples[last * third // 3] for third in range(4)]
        costs = [(t1 - t0) / (d1 - d0) for (t0, d0), (t1, d1) in pairwise(marks) if d1 > d0]
        return (min(costs) * left, max(costs) * left) if costs else None
