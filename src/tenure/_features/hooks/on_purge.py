"""Calling `on_purge` hooks, or queueing them for a runner, before a run's result is purged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tenure._db.connection import StoreConnection
from tenure._features.hooks import calling, hook_runs
from tenure._model.hidden_runs import ON_PURGE, hook_job
from tenure._runs import purging, rows, workers
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.logs import log, warn_sparingly
from tenure._util.units import SECOND

_QUEUED_AGAIN_AFTER = 86400 * SECOND


def owed(runtime: Runtime, expired: Sequence[RunRow]) -> list[RunRow]:
    """A hook that was added after a run had ended is owed the call too."""
    hooked = _jobs_with_the_hook(runtime)
    return [run for run in expired if run.hooks & ON_PURGE or run.job in hooked]


def call_or_queue(runtime: Runtime, due: Sequence[RunRow], call_here: bool) -> list[RunRow]:
    """Returns the runs whose hooks were queued. A hook's run purges its subject if it succeeds."""
    due = _unless_hook_was_deleted(runtime, due)
    called: dict[str, list[str]] = {}
    if call_here:
        due = [run for run in due if not _call(runtime, run, called)]
    if due:
        runtime.database.write(_queue, due, called)
    return due


def _jobs_with_the_hook(runtime: Runtime) -> set[str]:
    registry = runtime.registry
    return {job for job in registry.declared if registry.hooks.bits_of(job) & ON_PURGE}


def _unless_hook_was_deleted(runtime: Runtime, due: Sequence[RunRow]) -> list[RunRow]:
    if not (in_doubt := {run.job for run in due} - _jobs_with_the_hook(runtime)):
        return list(due)
    # During a deploy that adds the hook, some other worker has it.
    seen = runtime.database.read(workers.statuses)
    live = [worker for worker in seen if not worker.lost]
    known = {*runtime.registry.declared, *(job for worker in live for job in worker.jobs)}
    deleted = {job for job in in_doubt & known if hook_job(ON_PURGE, job) not in known}
    for job in deleted:
        warn_sparingly("Job %s no longer has an on_purge hook. Purging its runs without one.", job)
        runtime.database.write(hook_runs.drop_pending, ON_PURGE, job)
    return [run for run in due if run.job not in deleted]


def _call(runtime: Runtime, run: RunRow, called: dict[str, list[str]]) -> bool:
    """Returns whether no call is owed any more. It adds those that succeeded to `called`."""
    functions = runtime.registry.hooks.of(ON_PURGE, run.job)
    snapshot = runtime.make_run(rows.Record(run), overdue=True)
    for name, hook in functions.items():
        try:
            calling.call(hook, snapshot)
        except Exception as error:
            text = "The on_purge hook %s failed for run %s (%s). A worker will try it again."
            log.warning(text, name, run.id, type(error).__name__)
        else:
            called.setdefault(run.id, []).append(name)
    return len(called.get(run.id, ())) == len(functions) > 0


def _queue(db: StoreConnection, due: Sequence[RunRow], called: Mapping[str, list[str]]) -> None:
    now = db.now()
    hook_runs.queue(db, ON_PURGE, due, now, called)
    purging.postpone(db, [run.id for run in due], now + _QUEUED_AGAIN_AFTER)
