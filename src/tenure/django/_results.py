"""A run, in the form of Django's `TaskResult`."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.utils import timezone

from tenure._api.run import Run
from tenure._model.values import codec
from tenure._util.logs import warn_sparingly
from tenure.django._app import runtime
from tenure.django._task_api import (
    InvalidTask,
    InvalidTaskBackend,
    TaskError,
    TaskResult,
    TaskResultStatus,
)

if TYPE_CHECKING:
    from tenure._db.connection import StoreConnection

STATUSES = {
    **dict.fromkeys(("pending", "waiting"), TaskResultStatus.READY),
    **dict.fromkeys(("running", "cancel_requested"), TaskResultStatus.RUNNING),
    "completed": TaskResultStatus.SUCCESSFUL,
    **dict.fromkeys(("failed", "cancelled", "timed_out", "needs_review"), TaskResultStatus.FAILED),
}


def choices(task: Any, backend: str) -> dict[str, Any]:
    """What `task.using` may have changed, and the run's own columns do not give back."""
    run_after = task.run_after and task.run_after.isoformat()
    return {"backend": backend, "priority": task.priority, "run_after": run_after}


def of_new(task: Any, run: Run[Any], values: Mapping[str, Any], backend: str) -> Any:
    return TaskResult(
        task=task,
        id=run.id,
        status=_status(run),
        enqueued_at=_local(run.created_at),
        started_at=_local(run.started_at),
        finished_at=_local(run.finished_at),
        last_attempted_at=None,
        args=values.get("args") or [],
        kwargs=values.get("kwargs") or {},
        backend=backend,
        errors=[],
        worker_ids=[],
    )


def _status(run: Run[Any]) -> Any:
    # Django has no word for a task that has begun and waits, so it counts as running.
    begun = run.status == "waiting" and run.attempt > 0
    return TaskResultStatus.RUNNING if begun else STATUSES[run.status]


def read(run_id: str, find_task: Callable[[str], Any]) -> Any:
    run, values, starts, errors, value = runtime.database.read(_gather, run_id)
    task, using = find_task(run.job), dict(values.get("using") or {})
    if using.get("run_after"):
        using["run_after"] = datetime.fromisoformat(using["run_after"])
    # The settings may have lost that queue or that backend since.
    try:
        task = task.using(queue_name=run.queue, **using)
    except (InvalidTask, InvalidTaskBackend) as error:
        warn_sparingly("The result of run %s shows its task's defaults: %s", run.id, error)
    result = of_new(task, run, values, task.backend)
    result.worker_ids.extend(event.by for event in starts)
    result.errors.extend(errors.values())
    if result.status == TaskResultStatus.FAILED and run.attempt not in errors:
        result.errors.append(error_of(run.message or f"The run is {run.status}."))
    update(result, last_attempted_at=_local(starts[-1].at) if starts else None, _return_value=value)
    return result


def _gather(
    db: StoreConnection, run_id: str
) -> tuple[Run[Any], Any, list[Any], dict[int, Any], Any]:
    from tenure._runs.reading import reads

    run = runtime.make_run(reads.get(db, run_id))
    values = json.loads(codec.plain_json(reads.arguments(db, run_id)))
    # The run may move on between these reads, so each is cut back to what the first one saw.
    events = reads.history(db, run_id) if run.attempt else []
    starts = [event for event in events if event.kind == "started" and event.attempt <= run.attempt]
    ended = run.attempt - (STATUSES[run.status] == TaskResultStatus.RUNNING)
    found = reads.diagnostic_rows(db, run_id) if ended else []
    failed = [row for row in found if row.trace and row.attempt <= ended]
    errors = {row.attempt: error_of(row.trace, row.error_type) for row in failed}
    value = json.loads(reads.result(db, run_id)) if run.status == "completed" else None
    return run, values, starts, errors, value


def update(result: Any, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def error_of(trace: str, error_type: str | None = None) -> Any:
    """An end that no exception caused, such as a kill or a cancel, is a `TenureError`."""
    path = error_type or "tenure.errors.TenureError"
    return TaskError(
        exception_class_path=path if "." in path else f"builtins.{path}", traceback=trace
    )


def _local(moment: datetime | None) -> datetime | None:
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)
