"""What a supervisor and its runners say to each other.

A field holds plain values (no lists), an `AttemptOutcome` or a `Report`. Times are on the
monotonic clock, which all processes of a machine share.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tenure._model.attempts import AttemptId, Claim, Report, StopRequest
from tenure._model.outcome import AttemptOutcome

# From the supervisor


class Assign(NamedTuple):
    """Begin these attempts."""

    rows: tuple[tuple[Any, ...], ...]
    """The claims as plain tuples, which are several times cheaper to send."""
    began: float
    lease_until: float

    @classmethod
    def of(cls, claims: Iterable[Claim], began: float, lease_until: float) -> Assign:
        return cls(tuple(map(tuple, claims)), began, lease_until)

    @property
    def claims(self) -> Iterable[Claim]:
        return map(Claim._make, self.rows)


class RequestStop(NamedTuple):
    attempt: AttemptId
    request: StopRequest


class RequestStack(NamedTuple):
    """Sent shortly before a kill."""

    attempt: AttemptId


class RenewLease(NamedTuple):
    until: float


class Exit(NamedTuple):
    """Sent to an idle runner that is no longer needed."""


# From an attempt that is under way


class Progress(NamedTuple):
    attempt: AttemptId
    report: Report
    stage_deadline: float


class StageEnded(NamedTuple):
    attempt: AttemptId
    name: str
    began: float
    ended: float


class LogLines(NamedTuple):
    attempt: AttemptId
    text: str


class CleanupBegan(NamedTuple):
    """The job has ended this way. What it deferred has one grace to run."""

    attempt: AttemptId
    outcome: AttemptOutcome


class AwaitsResource(NamedTuple):
    """The attempt's budgets stand still. If it still waits at `until`, it ends as `late`."""

    attempt: AttemptId
    until: float
    late: AttemptOutcome


class GotResource(NamedTuple):
    """The wait is over, however it ended."""

    attempt: AttemptId
    seconds: float


class AwaitsChild(NamedTuple):
    """The attempt has started a child of this job, in this queue, and expects its end soon."""

    attempt: AttemptId
    job: str
    queue: str


# From a runner


class Ready(NamedTuple):
    """The app is imported."""


class StartFailed(NamedTuple):
    """The app could not be imported. Both texts are masked."""

    cause: str
    trace: str


class ResourceMemory(NamedTuple):
    """What open resources hold in an isolated runner, which counts against no run's `memory`."""

    opening: bool
    """While one opens, its share is not known, and so no limit applies."""
    size: int
    subprocesses: tuple[int, ...]


class Stack(NamedTuple):
    attempt: AttemptId
    text: str


Success = tuple[AttemptId, str | None]
"""An attempt that completed, and its result."""


class Completed(NamedTuple):
    """The short form of `Ended`, for any number of successes that left nothing but a result."""

    successes: tuple[Success, ...]


class Ended(NamedTuple):
    attempt: AttemptId
    outcome: AttemptOutcome
    report: Report | None = None
    log: str = ""
    left_behind: str = ""
    """Such as "a subprocess running". The runner must be gone before the end is recorded."""
    exiting: bool = False
    """Whether such a runner exits by itself. Otherwise it waits to be killed."""


SupervisorMessage = Assign | RequestStop | RequestStack | RenewLease | Exit
AttemptMessage = (
    Progress | StageEnded | LogLines | CleanupBegan | AwaitsResource | GotResource | AwaitsChild
)
RunnerMessage = AttemptMessage | Ready | StartFailed | ResourceMemory | Stack | Completed | Ended
Message = SupervisorMessage | RunnerMessage
