"""Purging what has expired: first what a run stored outside the database, then its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tenure._api.run import snapshot_of
from tenure._features.files import files
from tenure._features.hooks import hook_runs, hooks
from tenure._model.hidden_runs import ON_PURGE, hook_job
from tenure._runs import purging, rows, workers
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.logs import log, warn_sparingly


def purge_batch(runtime: Runtime, *, call_hooks: bool) -> int:
    """Returns how many runs it looked at. A supervisor leaves the hooks to a runner."""
    database = runtime.database
    if not database.read(purging.any_due):
        return 0
    # A hook that was added after a run had ended is owed the call too.
    hooked = {
        job for job in runtime.registry.declared if runtime.registry.hooks.bits_of(job) & ON_PURGE
    }
    count, due, now = database.write(purging.take_due, hooked)
    owed = _owed_a_hook(runtime, due, hooked)
    called: dict[str, list[str]] = {}
    if call_hooks:
        owed = [run for run in owed if not _call(runtime, run, called)]
    if owed:
        database.write(purging.queue_hooks, owed, called)
    waiting = {run.id for run in owed}
    if ready := [run for run in due if run.id not in waiting]:
        _remove(runtime, ready, now)
    return count


def purge_after_hook(runtime: Runtime, run_id: str) -> None:
    found, now = runtime.database.write(lambda db: (rows.lock_many(db, [run_id]), db.now()))
    _remove(runtime, found, now)


def _owed_a_hook(runtime: Runtime, expired: list[RunRow], ours: set[str]) -> list[RunRow]:
    owed = [run for run in expired if run.hooks & ON_PURGE or run.job in ours]
    if not (in_doubt := {run.job for run in owed} - ours):
        return owed
    # During a deploy that adds the hook, some other worker has it.
    live = [
        seen for seen in runtime.database.read(workers.statuses, calm=math.inf) if not seen.lost
    ]
    known = {*runtime.registry.declared, *(job for worker in live for job in worker.jobs)}
    deleted = {job for job in in_doubt & known if hook_job(ON_PURGE, job) not in known}
    for job in deleted:
        warn_sparingly("Job %s no longer has an on_purge hook. Purging its runs without one.", job)
        runtime.database.write(hook_runs.drop_pending, ON_PURGE, job)
    return [run for run in owed if run.job not in deleted]


def _call(runtime: Runtime, run: RunRow, called: dict[str, list[str]]) -> bool:
    """Returns whether no call is owed any more. `called` is told of those that succeeded."""
    owed = runtime.registry.hooks.of(ON_PURGE, run.job)
    snapshot = snapshot_of(runtime, rows.Record(run), overdue=True)
    for name, hook in owed.items():
        try:
            hooks.call(hook, snapshot)
        except Exception as error:
            text = "The on_purge hook %s failed for run %s (%s). A worker will try it again."
            log.warning(text, name, run.id, type(error).__name__)
        else:
            called.setdefault(run.id, []).append(name)
    return len(called.get(run.id, ())) == len(owed) > 0


def _remove(runtime: Runtime, due: Sequence[RunRow], now: int) -> None:
    expired = [run.id for run in due if purging.result_expired(run, now)]
    stuck = set()
    for run_id, location, parts_id in runtime.database.read(files.of_runs, expired):
        try:
            runtime.files.remove(location, parts_id)
        except Exception as error:
            # The rows stay, so that the file is not forgotten.
            log.warning("A file of run %s could not be removed: %s.", run_id, type(error).__name__)
            stuck.add(run_id)
    runtime.database.write(purging.remove, [run for run in due if run.id not in stuck], now)
