"""Long background jobs on the SQL database that you already have."""

from tenure._app import App
from tenure._context.aio.context import AsyncBatch, AsyncContext
from tenure._context.batches import Batch
from tenure._context.context import Context
from tenure._job import Job
from tenure._model import Health, Keep, Status
from tenure._run import Run
from tenure.errors import (
    AlreadyRunning,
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
)

__all__ = [
    "AlreadyRunning",
    "App",
    "AsyncBatch",
    "AsyncContext",
    "Batch",
    "Busy",
    "Context",
    "DatabaseUnavailable",
    "Failure",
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
    "StageTimeout",
    "Status",
    "Stop",
    "TenureError",
    "Unconfirmed",
]
