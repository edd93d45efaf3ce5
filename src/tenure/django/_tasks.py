"""The `django.tasks` backend. Each task is a job of the project's app, named by its path."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import django
from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from tenure._api.context import Context
from tenure._api.run import Run
from tenure._attempt.attempt import Attempt
from tenure._attempt.stops import LOST
from tenure._model.attempts import current_attempt
from tenure._model.outcome import Facts, decide
from tenure._model.values import codec
from tenure._runs.registry import Middleware
from tenure._util.logs import warn_sparingly
from tenure.django._app import app, runtime
from tenure.errors import NoResult, NotFound

# The task framework is part of Django from version 6. Before that, it is `django-tasks`.
if django.VERSION >= (6,):
    from django.tasks import TaskContext, TaskResult, TaskResultStatus, task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.base import Task, TaskError
    from django.tasks.exceptions import InvalidTask, InvalidTaskBackend, TaskResultDoesNotExist
    from django.tasks.signals import task_enqueued, task_finished, task_started
    from django.utils.json import normalize_json
else:
    from django_tasks import TaskContext, TaskResult, TaskResultStatus, task_backends
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.base import Task, TaskError
    from django_tasks.exceptions import InvalidTaskBackendError as InvalidTaskBackend
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist
    from django_tasks.signals import task_enqueued, task_finished, task_started
    from django_tasks.utils import normalize_json

if TYPE_CHECKING:
    from tenure._db.connection import StoreConnection

_declared: dict[str, Any] = {}
"""Tasks by their path, which is their job's name."""
_declaring = threading.Lock()


@dataclass
class _Call:
    """What an attempt has seen of its task so far."""

    result: Any = None
    value: Any = None


_call: ContextVar[_Call] = ContextVar("tenure_task_call")


_OPTIONS = (
    *("budget", "grace", "retries", "backoff", "retry_on", "on_interrupt", "concurrency"),
    *("rate", "memory", "max_pending", "keep", "isolate"),
)


class Backend(BaseTaskBackend):  # type: ignore[misc]
    """`OPTIONS` are options of `@app.job`, for each task that is declared with this backend."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - _OPTIONS:
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}] has no option {min(unknown)!r}. It takes {', '.join(_OPTIONS)}."
            )

    def check(self, **kwargs: Any) -> list[Any]:
        if apps.is_installed("tenure.django"):
            return []
        message = f'TASKS[{self.alias!r}] uses Tenure, but "tenure.django" is not installed.'
        hint = 'Add "tenure.django" to INSTALLED_APPS, and run migrate.'
        return [checks.Error(message, hint=hint, id="tenure.E001")]

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        # Django calls this as each task is defined, which is how a worker comes to know it.
        _declare(task, self.options)

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.validate_task(task)
        at = task.run_after
        if at is not None and timezone.is_naive(at):
            at = timezone.make_aware(at)
        job = app.jobs[task.module_path].using(
            queue=task.queue_name, priority=int(task.priority), at=at
        )
        values = {"args": normalize_json(args), "kwargs": normalize_json(kwargs)}
        run = job.start(**values, using=_choices(task, self.alias))
        result = _new_result(task, run, values, self.alias)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        try:
            return _read_result(str(result_id))
        except (NotFound, NoResult) as error:
            raise TaskResultDoesNotExist(str(error)) from None


def _declare_tasks_of_other_backends() -> None:
    """`task.using(backend=…)` can send any task here, so a worker must know them all."""
    modules = [sys.modules.get(f"{config.name}.tasks") for config in apps.get_app_configs()]
    tasks = [t for m in modules if m for t in vars(m).values() if issubclass(type(t), Task)]
    if ours := [backend for backend in task_backends.all() if isinstance(backend, Backend)]:
        for task in tasks:
            _declare(task, ours[0].options)


def _declare(task: Any, options: Mapping[str, Any]) -> None:
    path = task.module_path
    with _declaring:
        if path not in _declared:
            placed = {"name": path, "queue": task.queue_name, "priority": int(task.priority)}
            app.job(_perform, **placed, **options)
        if path not in _declared or _declared[path].func is not task.func:
            _declared[path] = task


def _find(name: str) -> Any:
    if name not in _declared:
        runtime.find_jobs()
    if name not in _declared:
        raise NotFound(f"The run is of {name!r}, which is not a task of this project.")
    return _declared[name]


def _perform(
    ctx: Context,
    args: list[Any] | None = None,
    kwargs: dict[str, Any] | None = None,
    using: dict[str, Any] | None = None,
) -> Any:
    attempt, call = current_attempt.get(), _call.get()
    result = call.result = attempt.persist(lambda: _read_result(ctx.run_id))
    task = result.task
    task_started.send(type(task.get_backend()), task_result=result)
    context = [TaskContext(task_result=result)] if task.takes_context else []
    call.value = normalize_json(task.call(*context, *result.args, **result.kwargs))
    return call.value


def _announcing(ctx: Context) -> Iterator[None]:
    """Sends `task_finished` once the attempt's outcome is known, unless the task will run again."""
    attempt = current_attempt.get()
    if attempt.job.function is not _perform:
        yield
        return
    _call.set(call := _Call())
    try:
        yield
    finally:
        _send_finished(attempt, call)


def _send_finished(attempt: Attempt, call: _Call) -> None:
    result, outcome = call.result, attempt.outcome
    if result is None or outcome is None or outcome == LOST:
        return
    cancel_asked = attempt.stop_request in ("cancel", "force")
    decision = decide(
        outcome, Facts(on_interrupt=attempt.job.on_interrupt, cancel_asked=cancel_asked)
    )
    status = STATUSES[decision.status]
    if status == TaskResultStatus.READY:
        return
    _update(result, status=status, finished_at=timezone.now(), _return_value=call.value)
    if status == TaskResultStatus.FAILED:
        trace = outcome.trace or decision.message or ""
        result.errors.append(_error_of(trace, outcome.error_type))
    # Receivers, Django's own among them, take the error from `sys.exc_info()`.
    task_finished.send_robust(type(result.task.get_backend()), task_result=result)


runtime.registry.middleware.append(Middleware(_announcing, built_in=True))
runtime.after_finding_jobs.append(_declare_tasks_of_other_backends)


# A run, in the form of Django's `TaskResult`


STATUSES = {
    **dict.fromkeys(("pending", "waiting"), TaskResultStatus.READY),
    **dict.fromkeys(("running", "cancel_requested"), TaskResultStatus.RUNNING),
    "completed": TaskResultStatus.SUCCESSFUL,
    **dict.fromkeys(("failed", "cancelled", "timed_out", "needs_review"), TaskResultStatus.FAILED),
}


def _choices(task: Any, backend: str) -> dict[str, Any]:
    """What `task.using` may have changed, and the run's own columns do not give back."""
    run_after = task.run_after and task.run_after.isoformat()
    return {"backend": backend, "priority": task.priority, "run_after": run_after}


def _new_result(task: Any, run: Run[Any], values: Mapping[str, Any], backend: str) -> Any:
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


def _read_result(run_id: str) -> Any:
    run, values, starts, errors, value = runtime.database.read(_gather, run_id)
    task, using = _find(run.job), dict(values.get("using") or {})
    if using.get("run_after"):
        using["run_after"] = datetime.fromisoformat(using["run_after"])
    # The settings may have lost that queue or that backend since.
    try:
        task = task.using(queue_name=run.queue, **using)
    except (InvalidTask, InvalidTaskBackend) as error:
        warn_sparingly("The result of run %s shows its task's defaults: %s", run.id, error)
    result = _new_result(task, run, values, task.backend)
    result.worker_ids.extend(event.by for event in starts)
    result.errors.extend(errors.values())
    if result.status == TaskResultStatus.FAILED and run.attempt not in errors:
        result.errors.append(_error_of(run.message or f"The run is {run.status}."))
    _update(
        result, last_attempted_at=_local(starts[-1].at) if starts else None, _return_value=value
    )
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
    errors = {row.attempt: _error_of(row.trace, row.error_type) for row in failed}
    value = json.loads(reads.result(db, run_id)) if run.status == "completed" else None
    return run, values, starts, errors, value


def _update(result: Any, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def _error_of(trace: str, error_type: str | None = None) -> Any:
    """An end that no exception caused, such as a kill or a cancel, is a `TenureError`."""
    path = error_type or "tenure.errors.TenureError"
    return TaskError(
        exception_class_path=path if "." in path else f"builtins.{path}", traceback=trace
    )


def _local(moment: datetime | None) -> datetime | None:
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)
