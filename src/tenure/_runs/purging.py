"""Removing what has expired: a run's result, its diagnostics and its status, each in its time.

Most runs are purged in the transaction that finds them. One with content outside the database, or
with work to be done first, has its `purge_at` postponed instead, and is purged once the content is
deleted and the work is done. If this process dies in between, the run falls due again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._runs import parts, rows
from tenure._runs.parts import PURGED
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.units import SECOND

BATCH = 1000

_LEASE = 600 * SECOND


class BeforePurge(NamedTuple):
    """Work that must be done before a run's result is purged."""

    owed: Callable[[Runtime, Sequence[RunRow]], Sequence[RunRow]]
    """Picks the runs that may need it. It is called inside a transaction."""
    do: Callable[[Runtime, Sequence[RunRow], bool], Sequence[RunRow]]
    """Is given those runs, and whether this process may call the application's code.

    It returns the runs that must wait. They fall due again, or `purge_run` purges them sooner.
    """


BEFORE_PURGE: list[BeforePurge] = []

KEEP_RULES: list[Callable[[RunRow], RunRow]] = []
"""Each returns an ended run with the keeps that apply to it, if those differ from its row's."""


def purge_batch(runtime: Runtime, *, call_hooks: bool) -> int:
    """Returns how many runs it looked at. A supervisor leaves the hooks to a runner."""
    if not runtime.database.read(lambda db: db.row(_any_due(db.dialect))):
        return 0
    count, left, now = runtime.database.write(_take_due, runtime)
    for work in BEFORE_PURGE:
        if owed := work.owed(runtime, left):
            waiting = {run.id for run in work.do(runtime, owed, call_hooks)}
            left = [run for run in left if run.id not in waiting]
    if left:
        _remove_with_content(runtime, left, now)
    return count


def purge_run(runtime: Runtime, run_id: str) -> None:
    """Removes what has expired of one run, without asking `BEFORE_PURGE`."""
    found, now = runtime.database.write(lambda db: (rows.lock_many(db, [run_id]), db.now()))
    _remove_with_content(runtime, found, now)


def postpone(db: StoreConnection, ids: Sequence[str], until: int) -> None:
    rows.change_each(db, {run_id: {"purge_at": until} for run_id in ids})


def _take_due(db: StoreConnection, runtime: Runtime) -> tuple[int, list[RunRow], int]:
    """Returns the size of the batch, the runs that are left to the caller, and the time."""
    due = rows.fetch(db, _lock_due(db.dialect))
    now = db.now()
    due = _kept_while_needed(db, due, now)
    for rule in KEEP_RULES:
        due = [*map(rule, due)]
    expired = [run for run in due if _result_expired(run, now)]
    left = parts.with_content_outside(db, [run.id for run in expired])
    left.update(run.id for work in BEFORE_PURGE for run in work.owed(runtime, expired))
    postpone(db, sorted(left), now + _LEASE)
    _remove(db, [run for run in due if run.id not in left], now)
    return len(due), [run for run in expired if run.id in left], now


def _kept_while_needed(db: StoreConnection, due: Sequence[RunRow], now: int) -> list[RunRow]:
    """Stores longer keeps for those of these locked runs that are still needed. Returns all."""
    until = parts.needed_until(db, [run.id for run in due if run.parent is not None], now)
    changes: dict[str, dict[str, Any]] = {}
    for run in due:
        if run.finished_at is not None and until.get(run.id, 0) > now:
            keep = until[run.id] - run.finished_at
            if keep > run.keep_result:
                changes[run.id] = {"keep_result": keep, "keep_status": max(keep, run.keep_status)}
    rows.change_each(db, changes)
    return [run._replace(**changes[run.id]) if run.id in changes else run for run in due]


def _remove_with_content(runtime: Runtime, due: Sequence[RunRow], now: int) -> None:
    failed = parts.remove_outside(runtime, [run.id for run in due if _result_expired(run, now)])
    runtime.database.write(_remove, [run for run in due if run.id not in failed], now)


def _remove(db: StoreConnection, due: Sequence[RunRow], now: int) -> None:
    """Deletes the rows of each part that had expired by `now`."""
    staying = [run for run in due if not _has_run_out(run, run.keep_status, now)]
    parts.delete(db, [run.id for run in staying if _result_expired(run, now)], "result")
    past_diagnostics = [run.id for run in staying if _has_run_out(run, run.keep_diagnostics, now)]
    parts.delete(db, past_diagnostics, "diagnostics")
    rows.change_each(db, {run.id: _after_purge(run, now) for run in staying})
    gone = [run.id for run in due if _has_run_out(run, run.keep_status, now)]
    parts.delete(db, gone, "result", "diagnostics", "status")
    parts.delete_runs(db, gone)


def _result_expired(run: RunRow, now: int) -> bool:
    return not run.purged & PURGED["result"] and _has_run_out(run, run.keep_result, now)


def _has_run_out(run: RunRow, keep: int, now: int) -> bool:
    return run.finished_at is not None and run.finished_at + keep <= now


def _after_purge(run: RunRow, now: int) -> dict[str, Any]:
    keeps = {"result": run.keep_result, "diagnostics": run.keep_diagnostics}
    expired = [part for part, keep in keeps.items() if _has_run_out(run, keep, now)]
    next_keep = min([run.keep_status, *(keeps[part] for part in keeps if part not in expired)])
    columns: dict[str, Any] = {
        "purged": run.purged | sum(PURGED[part] for part in expired),
        "purge_at": (run.finished_at or now) + next_keep,
    }
    return columns | dict.fromkeys(parts.RESULT_COLUMNS) if "result" in expired else columns


def _due(dialect: Dialect, *columns: Any) -> sa.Select[Any]:
    query = sa.select(*columns).where(runs.c.purge_at <= dialect.now).order_by(runs.c.purge_at)
    return dialect.by_index(query, runs, "tenure_runs_purge_at")


@built_once
def _any_due(dialect: Dialect) -> sa.Executable:
    return _due(dialect, runs.c.id).limit(1)


@built_once
def _lock_due(dialect: Dialect) -> sa.Executable:
    return _due(dialect, *rows.COLUMNS).limit(BATCH).with_for_update(skip_locked=True)
