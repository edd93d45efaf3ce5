"""Long background jobs on the SQL database that you already have."""

import typing as _typing

from tenure._api.app import App
from tenure._api.async_context import AsyncBatch, AsyncContext
from tenure._api.context import Context, First
from tenure._api.job import Job
from tenure._api.run import Run
from tenure._api.schedule import Schedule
from tenure._attempt.batches import Batch
from tenure._model.reports import Keep
from tenure._model.start_request import Start
from tenure._model.states import Health, Status
from tenure.errors import (
    Busy,
    DatabaseUnavailable,
    Failure,
    InvalidArguments,
    InvalidTransition,
    Later,
    LockLost,
    Misuse,
    NoResult,
    NotAccepted,
    NotApplied,
    NotFound,
    QueueFull,
    StageTimeout,
    Stop,
    TenureError,
    Unconfirmed,
    WaitTimeout,
)

if _typing.TYPE_CHECKING:
    # `errors` lies below `Run` and cannot name it, so type checkers learn here what `run` is.
    from tenure import errors

    class AlreadyRunning(errors.AlreadyRunning):
        """An active run has the key. `run` is that run, or `None` if the caller cannot see it."""

        run: Run[_typing.Any] | None

    class ChildFailed(errors.ChildFailed):
        """A child did not complete; `run` is that child."""

        run: Run[_typing.Any]

else:
    from tenure.errors import AlreadyRunning, ChildFailed

__all__ = [
    "AlreadyRunning",
    "App",
    "AsyncBatch",
    "AsyncContext",
    "Batch",
    "Busy",
    "ChildFailed",
    "Context",
    "DatabaseUnavailable",
    "Failure",
    "First",
    "Health",
    "InvalidArguments",
    "InvalidTransition",
    "Job",
    "Keep",
    "Later",
    "LockLost",
    "Misuse",
    "NoResult",
    "NotAccepted",
    "NotApplied",
    "NotFound",
    "QueueFull",
    "Run",
    "Schedule",
    "StageTimeout",
    "Start",
    "Status",
    "Stop",
    "TenureError",
    "Unconfirmed",
    "WaitTimeout",
]
