"""What passes between the store, a supervisor and the attempt that a runner executes."""

from __future__ import annotations

import math
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from tenure._model.hidden_runs import Kind, kind_of
from tenure._util.units import SECOND

if TYPE_CHECKING:
    from tenure._model.outcome import AttemptOutcome

AttemptId = tuple[str, int]
"""A run's id and an attempt: what the fence checks."""


class Claim(NamedTuple):
    id: str
    attempt: int
    job: str
    args: str | None
    failures: int
    spent: int | None
    budget: int | None
    until_deadline: int | None
    lineage: str | None
    """The first run of a chain of resumed reruns. Effect keys derive from it."""
    counts: str | None
    context: str | None
    meta: str | None
    queue: str
    owner: str | None
    parent: str | None
    ending: str | None
    """Set if the attempt only calls the run's undos: the status that the run takes after them."""
    output_settled: int | None
    """`None` unless the run has output."""
    # The rest is only for `ctx.run`, which takes every field that has a column's name.
    key: str | None
    rerun_of: str | None
    tags: str | None
    stage: str | None
    done: int | None
    total: int | None
    created_at: int | None
    due_at: int | None
    started_at: int | None
    attempt_began_at: int | None

    @property
    def kind(self) -> Kind:
        return kind_of(self.job)


def time_limit(claim: Claim, began: float) -> tuple[float, str]:
    """When the attempt's time is up, on the monotonic clock, and the reason to give."""
    if claim.ending:  # Undos get the whole budget again, and no deadline.
        return began + (math.inf if claim.budget is None else claim.budget / SECOND), "budget"
    if claim.budget is None and claim.until_deadline is None:
        return math.inf, "budget"
    budget = math.inf if claim.budget is None else claim.budget - (claim.spent or 0)
    deadline = math.inf if claim.until_deadline is None else claim.until_deadline
    return began + min(budget, deadline) / SECOND, "budget" if budget <= deadline else "deadline"


StopRequest = Literal["yield", "cancel", "force", "lost"]
STOP_REQUESTS: tuple[StopRequest | None, ...] = (None, "yield", "cancel", "force", "lost")
"""What a supervisor asks of an attempt, mildest first."""


class Report(NamedTuple):
    """Where an attempt has got to."""

    number: int
    stage: str | None
    done: int
    total: int | None
    eta: tuple[float, float] | None
    slow_at: float | None
    """On the monotonic clock: when, with no further advance, the run counts as slow."""


class Span(NamedTuple):
    """A stage that has ended, with its times on the monotonic clock."""

    attempt: AttemptId
    job: str
    name: str
    began: float
    ended: float


class AttemptRecord(NamedTuple):
    """Everything to record about an attempt that has ended."""

    id: str
    attempt: int
    job: str
    outcome: AttemptOutcome
    seconds: float
    report: Report | None = None
    log: str = ""
    spent: int | None = None
    """The run's time over all attempts. `None` if its worker died before reporting that."""
    killed: bool = False
    is_child: bool = False
    """Lets the recorder skip the quick ways to end a run, which do not apply to a child."""
    unlogged: bool = False
    """Its runner was killed or died, and so did not log the failure."""


def attempt_lock(run_id: str, attempt: int) -> str:
    return f"attempt:{run_id}:{attempt}"


def presence_lock(worker: str) -> str:
    return f"presence:{worker}"


def is_lost(
    *, silent: float, present: bool, lease: float, healthy_for: float, absent_after: float
) -> bool:
    """Whether a worker counts as lost.

    `silent` is the age of its last beat, `present` whether it holds its presence lock, and
    `healthy_for` the time since the database's last outage.
    """
    if silent > healthy_for:
        # An outage also drops the locks and stops the beats of workers that are alive.
        return healthy_for > lease
    return silent > lease or (not present and silent > absent_after)


ServiceName = Literal[
    "presence",
    "heartbeat",
    "dispatch",
    "record",
    "timers",
    "recovery",
    "upkeep",
    "waiting",
    "schedules",
    "purge",
]
SERVICES: tuple[ServiceName, ...] = get_args(ServiceName)
"""The supervisor's threads. Recovery ends a lost worker's transactions by these names."""


def service_lock(worker: str, service: ServiceName) -> str:
    return f"service:{service}:{worker}"


current_attempt: ContextVar[Any] = ContextVar("tenure_attempt", default=None)


def current_run_id() -> str | None:
    attempt = current_attempt.get()
    return None if attempt is None else str(attempt.run_id)
