"""Everything that Tenure raises, and what a job raises to steer its run."""

from __future__ import annotations

from typing import Any

from tenure._util.base_errors import InvalidArguments as InvalidArguments
from tenure._util.base_errors import TenureError as TenureError
from tenure._util.units import Duration, seconds


class AlreadyRunning(TenureError):
    """An active run has the key. `run` is that run, or `None` if the caller cannot see it."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class Busy(TenureError):
    """A lock, or a key in someone's open transaction, was not free in time. Try again."""


class NotAccepted(TenureError):
    """The run was not recorded, and will not happen."""


class QueueFull(NotAccepted):
    """The job's backlog is at its `max_pending`, or the run has too many unread messages."""


class Unconfirmed(TenureError):
    """The connection broke during the commit. The run exists if `run_id` can be found."""

    def __init__(self, message: str, run_id: str = "") -> None:
        super().__init__(message)
        self.run_id = run_id


class DatabaseUnavailable(TenureError):
    """The database cannot be reached, refuses the work, or has not been migrated."""


class NotFound(TenureError, LookupError):
    """There is no such run, job, effect or file."""


class InvalidTransition(TenureError):
    """The run is not in a state that allows this."""


class NoResult(TenureError):
    """The run has not completed, or what it stored has expired (`expired` tells which).

    `run_id` is set if the run has ended without completing. If that run is a child and this error
    ends its parent, resuming the parent resumes the child too.
    """

    run_id: str | None = None

    def __init__(self, message: str, expired: bool = False, run_id: str | None = None) -> None:
        super().__init__(message)
        self.expired = expired
        self.run_id = run_id


class LockLost(TenureError):
    """The database no longer holds this lock for us."""


class Misuse(TenureError, RuntimeError):
    """The call would break one of Tenure's promises. In a job, it fails the run with no retry."""


class StageTimeout(TenureError):
    """A stage used up its budget. Uncaught, it ends the run `timed_out`."""


class ChildFailed(TenureError):
    """A child did not complete; `run` is that child. Uncaught, it fails the run with no retry."""

    def __init__(self, message: str, run: Any) -> None:
        super().__init__(message)
        self.run = run


class WaitTimeout(TenureError):
    """What a job waited for did not come in time. Uncaught, it ends the run `timed_out`."""


class Failure(TenureError):
    """Raise it to fail the run with a message that anyone may see, and no retry."""


class Later(TenureError):
    """Raise it to put the run back for `delay`, with no retry spent. Anyone may see `message`."""

    def __init__(self, delay: Duration, message: str | None = None) -> None:
        self.delay = seconds(delay, "delay")
        self.message = message
        super().__init__(self.delay)


class NotApplied(TenureError):
    """Raise it from an effect or its `verify` to say that the effect certainly did not happen.

    With `retry_after`, and if the job does not catch it, it has the effect of `Later`.
    """

    retry_after: float | None = None

    def __init__(self, *args: object, retry_after: Duration | None = None) -> None:
        super().__init__(*args)
        if retry_after is not None:
            self.retry_after = seconds(retry_after, "retry_after")


class Stop(BaseException):
    """Unwinds a job that must stop. Not an `Exception`, so that `except Exception` lets it by."""
