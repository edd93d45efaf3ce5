"""The states of a run, and the transitions between them."""

from __future__ import annotations

import enum
from collections.abc import Collection
from typing import Literal


class Status(enum.StrEnum):
    """Where a run stands. `completed`, `failed`, `cancelled` and `timed_out` are final."""

    PENDING = "pending"
    RUNNING = "running"
    CANCEL_REQUESTED = "cancel_requested"
    NEEDS_REVIEW = "needs_review"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    WAITING = "waiting"


class Health(enum.StrEnum):
    """How a run that a worker holds is doing: well, no longer advancing, or without its worker."""

    OK = "ok"
    SLOW = "slow"
    LOST = "lost"


HELD = (Status.RUNNING, Status.CANCEL_REQUESTED)
ACTIVE = (Status.PENDING, Status.WAITING, *HELD, Status.NEEDS_REVIEW)
FINAL = (Status.COMPLETED, Status.FAILED, Status.CANCELLED, Status.TIMED_OUT)
AT_REST = (*FINAL, Status.NEEDS_REVIEW)
"""The states that no worker will move a run out of."""

TRANSITIONS = {
    Status.PENDING: {
        *(Status.PENDING, Status.RUNNING, Status.WAITING, Status.NEEDS_REVIEW),
        *(Status.CANCELLED, Status.TIMED_OUT),
    },
    Status.RUNNING: {
        *FINAL,
        *(Status.CANCEL_REQUESTED, Status.PENDING, Status.WAITING, Status.NEEDS_REVIEW),
    },
    Status.CANCEL_REQUESTED: {*FINAL, Status.PENDING, Status.WAITING, Status.NEEDS_REVIEW},
    Status.WAITING: {*FINAL, Status.PENDING, Status.WAITING, Status.NEEDS_REVIEW},
    Status.NEEDS_REVIEW: {Status.PENDING, Status.WAITING, Status.FAILED, Status.CANCELLED},
}

OnInterrupt = Literal["resume", "review", "fail"]
IfRunning = Literal["refuse", "join", "follow", "replace", "queue"]
FOLLOWING = ("follow", "replace")
"""The values of `if_running` that make a run its key's follower."""
Action = Literal["resume", "fail", "cancel"]

CANCEL_ASKED, CANCEL_FORCED = 1, 2


# Reasons


_FAILED, _CANCELLED = (Status.FAILED,), (Status.CANCELLED,)
_TIMED_OUT, _IN_REVIEW = (Status.TIMED_OUT,), (Status.NEEDS_REVIEW,)

_STATUSES_BY_REASON: dict[str | None, tuple[Status, ...]] = {
    None: (Status.COMPLETED,),
    "error": _FAILED,
    "failure": _FAILED,
    "misuse": _FAILED,
    "invalid_arguments": _FAILED,
    "invalid_result": _FAILED,
    "cancelled": _CANCELLED,
    "superseded": _CANCELLED,
    "recovered": _FAILED,
    "budget": _TIMED_OUT,
    "stage_budget": _TIMED_OUT,
    "deadline": _TIMED_OUT,
    "not_started": _TIMED_OUT,
    "memory": _FAILED,
    "worker_lost": _FAILED + _IN_REVIEW,
    "connection_lost": _FAILED + _IN_REVIEW,
    "crash_loop": _IN_REVIEW,
    "child_failed": _FAILED,
    "child_needs_review": (),  # Its run is still waiting.
    "wait_timeout": _TIMED_OUT,
    "resource_timeout": _TIMED_OUT,
    "deadlock": _FAILED,
    "source_changed": _IN_REVIEW,
    "diverged": _IN_REVIEW,
    "effect_uncertain": _IN_REVIEW,
    "unreadable_value": _IN_REVIEW,
    "undo_failed": _IN_REVIEW,
}
"""For each reason, the statuses in which a run ends with it, or comes to need review."""

REASONS = tuple(filter(None, _STATUSES_BY_REASON))

_COMMON_REASONS = {
    *(None, "error", "failure", "child_failed", "worker_lost", "cancelled", "superseded"),
    *("budget", "stage_budget", "deadline", "not_started", "wait_timeout", "resource_timeout"),
}
"""A search for one of these reads only its final status. Leaving one out only makes it slower."""


def statuses_with_reason(reason: str | None) -> Collection[Status]:
    """The statuses under which to look for ended runs with this reason."""
    if reason in _COMMON_REASONS:
        return [status for status in _STATUSES_BY_REASON[reason] if status in FINAL]
    return [Status.FAILED, Status.CANCELLED, Status.TIMED_OUT]


def endings() -> list[tuple[Status, str | None]]:
    """Each status and reason with which a run can end, or come to need review."""
    return [(status, reason) for reason, each in _STATUSES_BY_REASON.items() for status in each]
