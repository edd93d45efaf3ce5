"""Long background jobs on the SQL database that you already have."""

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
    AlreadyRunning,
    Busy,
    ChildFailed,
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
