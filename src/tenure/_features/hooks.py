"""`on_finish` and `on_purge` hooks.

A hidden run delivers each hook. It is queued in the same transaction as the run's end or purge.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.schema import runs
from tenure._model.attempts import current_attempt
from tenure._model.hidden_runs import ON_FINISH, ON_PURGE, hook_job, hook_kind
from tenure._model.ids import new_ids
from tenure._model.job_options import Declaration, JobOptions
from tenure._model.start_request import placement, readiness
from tenure._model.states import Status
from tenure._model.values.stored_json import compact
from tenure._runs import purging, rows, workers
from tenure._runs.ending.transitions import Move
from tenure._runs.registry import Hook, Registry
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.logs import log, warn_sparingly
from tenure._util.units import SECOND

_ON_FINISH_BIT: sa.ColumnElement[int] = sa.literal_column(str(ON_FINISH))
HAS_ON_FINISH = runs.c.hooks.bitwise_and(_ON_FINISH_BIT) != sa.literal_column("0")

# The columns that a hook's `Run` does not show. Copying them would only make each write larger.
_NOT_SHOWN = """
    kind lane rank ready on_interrupt budget hooks key_hash partition_key request_key request_args
    failures deaths worker attempt_began_at spent cancel report
    keep_status keep_result keep_diagnostics keep_shortest purge_at purged
"""
_SHOWN = [name for name in RunRow._fields if name not in _NOT_SHOWN.split()]
_shown_of = operator.attrgetter(*_SHOWN)

_SETTINGS = {"on_interrupt": "resume", "status": Status.PENDING}
_DAY = 86400 * SECOND
_FAILURE_REPORTED_FOR = 7 * _DAY


def queue_on_finish(db: StoreConnection, ended: Sequence[RunRow], now: int) -> Sequence[Move]:
    queue(db, ON_FINISH, [run for run in ended if run.hooks & ON_FINISH], now)
    return ()


def queue(
    db: StoreConnection,
    hook: int,
    subjects: Sequence[RunRow],
    now: int,
    called: Mapping[str, list[str]] | None = None,
) -> None:
    """Queues the hook for each of these runs, with the run as it stands now.

    `called` names, by run, the functions that have had their call already.
    """
    if not subjects:
        return
    shared = _SETTINGS | readiness(now, now, None) | {"created_at": now, "kind": hook_kind(hook)}
    lanes = {
        (job, queue): placement(hook_job(hook, job), queue, 0)
        for job, queue in {(run.job, run.queue) for run in subjects}
    }
    rows = [
        lanes[run.job, run.queue]
        | _keeps(hook, run, now)
        | {"id": hook_id, "args": compact({"record": _record(run, called)})}
        for run, hook_id in zip(subjects, new_ids(len(subjects)), strict=True)
    ]
    bulk.insert(db, runs, rows, **shared)
    db.wakeups.update([(hook_job(hook, job), queue, True) for job, queue in lanes])


def _keeps(hook: int, subject: RunRow, now: int) -> dict[str, int]:
    """How long a hook's run is kept: no longer than its subject's status, of which it has a copy.

    If it succeeds, it is purged after `keep_shortest`. If it fails, it stays, to be rerun.
    """
    left = max(0, (subject.finished_at or now) + subject.keep_status - now)
    # While an on_purge hook fails, its subject is kept, and it is queued again each day.
    keep = left if hook == ON_FINISH else _DAY
    diagnostics = min(keep, subject.keep_diagnostics) if hook == ON_FINISH else keep
    return {
        "keep_status": keep,
        "keep_result": keep,
        "keep_diagnostics": diagnostics,
        "keep_shortest": min(left, diagnostics, _DAY),
    }


def with_final_keeps(run: RunRow) -> RunRow:
    """For a purge: sets how long a hidden run is kept, by its outcome. Other runs are unchanged."""
    if run.kind == "job":
        return run
    if run.status != Status.FAILED:
        least = run.keep_shortest
        return run._replace(keep_status=least, keep_result=least, keep_diagnostics=least)
    if run.kind == "on_purge":
        return run
    # The row alone holds none of the subject's data. It stays so that `doctor` can report it.
    return run._replace(keep_status=max(run.keep_status, _FAILURE_REPORTED_FOR))


def _record(run: RunRow, called: Mapping[str, list[str]] | None) -> dict[str, Any]:
    record = {
        name: value for name, value in zip(_SHOWN, _shown_of(run), strict=True) if value is not None
    }
    return record | {"called": called[run.id]} if called and run.id in called else record


def _drop_pending(db: StoreConnection, hook: int, job: str) -> None:
    """Deletes the queued runs of a hook that no longer exists, unless they have begun."""
    unbegun = (runs.c.status == Status.PENDING, runs.c.attempt == 0)
    db.change(sa.delete(runs).where(runs.c.job == hook_job(hook, job), *unbegun))


# Calling the hooks, in the hidden run


BUDGET = 60
"""Seconds for one call of a hook."""


class HookFailed(Exception):
    """Stands in for whatever a hook raised, so that even a `Failure` is retried."""


def hidden_jobs(registry: Registry) -> dict[str, Declaration]:
    return {
        hook_job(hook, name): declaration(hook)
        for hook in (ON_FINISH, ON_PURGE)
        for name in registry.declared
        if registry.hooks.bits_of(name) & hook
    }


@functools.cache
def declaration(hook: int) -> Declaration:
    def deliver(ctx: Any, record: dict[str, Any]) -> None:
        runtime = current_attempt.get().runtime
        run = runtime.make_run(rows.Record(rows.from_dict(record)), overdue=hook == ON_PURGE)
        declared, called = runtime.registry.hooks.of(hook, run.job), record.get("called", ())
        _call_each(ctx, [pair for pair in declared.items() if pair[0] not in called], run)
        if hook == ON_PURGE:
            purging.purge_run(runtime, run.id)

    options: JobOptions = {"retries": 15, "isolate": False, "on_interrupt": "resume"}
    return Declaration(deliver, options, hook_kind(hook))


def call(function: Hook, run: Any) -> None:
    if inspect.iscoroutine(outcome := function(run)):
        import asyncio

        asyncio.run(outcome)


def _call_each(ctx: Any, owed: list[tuple[str, Hook]], run: Any) -> None:
    """Calls every function that has not yet succeeded, even if one fails."""

    def call_in_time(function: Hook) -> None:
        with ctx.stage("hook", budget=BUDGET):
            call(function, run)

    # Each attempt begins with the next function, so that one which hangs cannot starve the rest.
    first = (ctx.attempt - 1) % max(len(owed), 1)
    failures = []
    for name, function in owed[first:] + owed[:first]:
        try:
            if len(owed) == 1 and ctx.attempt == 1:
                # This needs no step or stage: the run's end records the call, and the supervisor
                # enforces the budget.
                call(function, run)
            else:
                ctx.step(name, functools.partial(call_in_time, function))
        except Exception as error:
            failures.append((name, error))
    if failures:
        names, errors = zip(*failures, strict=True)
        cause = errors[0] if len(errors) == 1 else ExceptionGroup("Several hooks failed.", errors)
        raise HookFailed(f"{', '.join(names)} failed for run {run.id}.") from cause


# Before a run's result is purged


def owed_on_purge(runtime: Runtime, expired: Sequence[RunRow]) -> list[RunRow]:
    """The runs for which `on_purge` must be called, even if the hook was added after their end."""
    hooked = _jobs_with_the_hook(runtime)
    return [run for run in expired if run.hooks & ON_PURGE or run.job in hooked]


def call_or_queue(runtime: Runtime, due: Sequence[RunRow], call_here: bool) -> list[RunRow]:
    """Returns the runs whose hooks were queued. A hook's run purges its subject if it succeeds."""
    due = _unless_hook_was_deleted(runtime, due)
    called: dict[str, list[str]] = {}
    if call_here:
        due = [run for run in due if not _call_on_purge(runtime, run, called)]
    if due:
        runtime.database.write(_queue_on_purge, due, called)
    return due


def _jobs_with_the_hook(runtime: Runtime) -> set[str]:
    registry = runtime.registry
    return {job for job in registry.declared if registry.hooks.bits_of(job) & ON_PURGE}


def _unless_hook_was_deleted(runtime: Runtime, due: Sequence[RunRow]) -> list[RunRow]:
    if not (without_hook := {run.job for run in due} - _jobs_with_the_hook(runtime)):
        return list(due)
    # During a deploy that adds the hook, some other worker has it.
    live = runtime.database.read(workers.live)
    known = {*runtime.registry.declared, *(job for worker in live for job in worker.jobs)}
    deleted = {job for job in without_hook & known if hook_job(ON_PURGE, job) not in known}
    for job in deleted:
        warn_sparingly("Job %s no longer has an on_purge hook. Purging its runs without one.", job)
        runtime.database.write(_drop_pending, ON_PURGE, job)
    return [run for run in due if run.job not in deleted]


def _call_on_purge(runtime: Runtime, run: RunRow, called: dict[str, list[str]]) -> bool:
    """Calls the run's `on_purge` functions, and returns whether they all succeeded.

    It adds the names of those that succeeded to `called`.
    """
    functions = runtime.registry.hooks.of(ON_PURGE, run.job)
    snapshot = runtime.make_run(rows.Record(run), overdue=True)
    for name, hook in functions.items():
        try:
            call(hook, snapshot)
        except Exception as error:
            text = "The on_purge hook %s failed for run %s (%s). A worker will try it again."
            log.warning(text, name, run.id, type(error).__name__)
        else:
            called.setdefault(run.id, []).append(name)
    return len(called.get(run.id, ())) == len(functions) > 0


def _queue_on_purge(
    db: StoreConnection, due: Sequence[RunRow], called: Mapping[str, list[str]]
) -> None:
    now = db.now()
    queue(db, ON_PURGE, due, now, called)
    purging.postpone(db, [run.id for run in due], now + _DAY)
