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


REASONS = (
    "error",
    "failure",
    "misuse",
    "invalid_arguments",
    "invalid_result",
    "cancelled",
    "superseded",
    "recovered",
    "budget",
    "stage_budget",
    "deadline",
    "not_started",
    "memory",
    "worker_lost",
    "connection_lost",
    "crash_loop",
    "child_failed",
    "child_needs_review",
    "wait_timeout",
    "resource_timeout",
    "deadlock",
    "source_changed",
    "diverged",
    "effect_uncertain",
    "unreadable_value",
    "undo_failed",
)

_ONLY_STATUS: dict[str | None, Status] = {
    None: Status.COMPLETED,
    "cancelled": Status.CANCELLED,
    "superseded": Status.CANCELLED,
    **dict.fromkeys(
        ("budget", "stage_budget", "deadline", "not_started", "wait_timeout", "resource_timeout"),
        Status.TIMED_OUT,
    ),
    **dict.fromkeys(("error", "failure", "child_failed", "worker_lost"), Status.FAILED),
}
"""The status that each common reason implies. Leaving a reason out only makes its lists slower."""


def statuses_with_reason(reason: str | None) -> Collection[Status]:
    """The statuses under which to look for ended runs with this reason."""
    if reason in _ONLY_STATUS:
        return [_ONLY_STATUS[reason]]
    return [Status.FAILED, Status.CANCELLED, Status.TIMED_OUT]


_AT_REST_WITH: dict[str | None, Collection[Status]] = {
    **{reason: [status] for reason, status in _ONLY_STATUS.items()},
    **dict.fromkeys(
        ("misuse", "invalid_arguments", "invalid_result", "recovered", "memory", "deadlock"),
        (Status.FAILED,),
    ),
    **dict.fromkeys(
        ("crash_loop", "source_changed", "effect_uncertain", "unreadable_value", "diverged"),
        (Status.NEEDS_REVIEW,),
    ),
    **dict.fromkeys(("worker_lost", "connection_lost"), (Status.FAILED, Status.NEEDS_REVIEW)),
    "undo_failed": (Status.NEEDS_REVIEW,),
    "child_needs_review": (),  # Its run is still waiting.
}


def endings() -> list[tuple[Status, str | None]]:
    """Each status and reason with which a run can end, or come to need review."""
    any_status = (Status.FAILED, Status.CANCELLED, Status.TIMED_OUT, Status.NEEDS_REVIEW)
    return [
        (status, reason)
        for reason in (None, *REASONS)
        for status in _AT_REST_WITH.get(reason, any_status)
    ]
