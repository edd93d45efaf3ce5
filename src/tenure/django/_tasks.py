"""Django's tasks as jobs: declaring them, calling them, and sending their signals."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.tasks import TaskContext, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from tenure._api.context import Context
from tenure._api.job import Job
from tenure._attempt.attempt import Attempt
from tenure._attempt.stops import LOST
from tenure._model.outcome import Facts, decide
from tenure._runs.registry import Middleware
from tenure.django import _results
from tenure.django._app import app, runtime
from tenure.errors import NotFound

_declared: dict[str, Any] = {}
"""Tasks by their path, which is their job's name."""
_declaring = threading.Lock()


@dataclass
class _Call:
    """What an attempt has seen of its task so far."""

    result: Any = None
    value: Any = None


_call: ContextVar[_Call] = ContextVar("tenure_task_call")


def declare(task: Any, options: Mapping[str, Any]) -> None:
    path = task.module_path
    with _declaring:
        if path not in _declared:
            placed = {"name": path, "queue": task.queue_name, "priority": int(task.priority)}
            app.job(_perform, **placed, **options)
        if path not in _declared or _declared[path].func is not task.func:
            _declared[path] = task


def job_of(task: Any) -> Job[..., Any]:
    return app.jobs[task.module_path]


def find(name: str) -> Any:
    if name not in _declared:
        app._load()
    if name not in _declared:
        raise NotFound(f"The run is of {name!r}, which is not a task of this project.")
    return _declared[name]


def _perform(
    ctx: Context,
    args: list[Any] | None = None,
    kwargs: dict[str, Any] | None = None,
    using: dict[str, Any] | None = None,
) -> Any:
    attempt, call = ctx._attempt, _call.get()
    result = call.result = attempt.persist(lambda: _results.read(ctx.run_id, find))
    task = result.task
    try:
        task_started.send(type(task.get_backend()), task_result=result)
        context = [TaskContext(task_result=result)] if task.takes_context else []
        call.value = normalize_json(task.call(*context, *result.args, **result.kwargs))
    except BaseException as error:
        _results.note_class(error)
        raise
    return call.value


def _announcing(ctx: Context) -> Iterator[None]:
    """Sends `task_finished` once the attempt's outcome is known, unless the task will run again."""
    attempt = ctx._attempt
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
    status = _results.STATUSES[decision.status]
    if status == TaskResultStatus.READY:
        return
    _results.update(result, status=status, finished_at=timezone.now(), _return_value=call.value)
    if status == TaskResultStatus.FAILED:
        result.errors.append(_results.error_of(outcome.trace or decision.message or ""))
    # Receivers, Django's own among them, take the error from `sys.exc_info()`.
    task_finished.send_robust(type(result.task.get_backend()), task_result=result)


runtime.registry.middleware.append(Middleware(_announcing, built_in=True))
