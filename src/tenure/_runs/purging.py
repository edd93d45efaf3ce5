"""Removing what has expired: a run's result, its diagnostics and its status, each in its time."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db import schema
from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._features.children import lifetimes
from tenure._features.files import files
from tenure._features.hooks import hook_runs
from tenure._features.monitoring import failures
from tenure._model.hidden_runs import ON_PURGE
from tenure._runs import rows as run_rows
from tenure._runs.reading.reads import PURGED
from tenure._runs.rows import RunRow
from tenure._util.units import SECOND

BATCH = 1000

# The tables that hold each part of a run, by `run_id`.
_RESULT = (schema.results, schema.checkpoints, schema.files)
_RESULT_SINCE_0002 = (schema.signals, schema.waits, schema.children)
_DIAGNOSTICS = (schema.diagnostics,)
_STATUS = (schema.events, schema.stages)
_STATUS_SINCE_0002 = (schema.tags, schema.requests)

MAY_HAVE_ORPHANS = (*_RESULT_SINCE_0002, *_STATUS_SINCE_0002, schema.failures)
"""A worker of the first format purges runs without knowing of these."""

_LEASE = 600 * SECOND
_HOOK_LEASE = 86400 * SECOND
_ORPHANS_AT_ONCE = 5000


def any_due(db: StoreConnection) -> bool:
    return db.row(_any_due(db.dialect)) is not None


def take_due(db: StoreConnection, hooked: Container[str]) -> tuple[int, list[RunRow], int]:
    """Purges a batch of runs with an expired part, but for those with files or an `on_purge` hook.

    Returns the size of the batch, the runs that are left to the caller, and the time. If the
    caller dies, those fall due again later. `hooked` are jobs that have the hook now.
    """
    due = run_rows.fetch(db, _lock_due(db.dialect))
    now = db.now()
    due = [hook_runs.with_final_keeps(run) for run in lifetimes.extend(db, due, now)]
    expired = [run for run in due if result_expired(run, now)]
    with_files = {file.run_id for file in files.of_runs(db, [run.id for run in expired])}
    left = {
        run.id: run
        for run in expired
        if run.hooks & ON_PURGE or run.job in hooked or run.id in with_files
    }
    _postpone(db, list(left), now + _LEASE)
    remove(db, [run for run in due if run.id not in left], now)
    return len(due), list(left.values()), now


def result_expired(run: RunRow, now: int) -> bool:
    return not run.purged & PURGED["result"] and _has_run_out(run, run.keep_result, now)


def _has_run_out(run: RunRow, keep: int, now: int) -> bool:
    return run.finished_at is not None and run.finished_at + keep <= now


def queue_hooks(
    db: StoreConnection, due: Sequence[RunRow], called: Mapping[str, list[str]]
) -> None:
    """A hook's run purges its subject when it has succeeded; failing that, it is queued again."""
    now = db.now()
    hook_runs.queue(db, ON_PURGE, due, now, called)
    _postpone(db, [run.id for run in due], now + _HOOK_LEASE)


def remove(db: StoreConnection, due: Sequence[RunRow], now: int) -> None:
    """Removes each part that had expired by `now`."""
    result = [run.id for run in due if result_expired(run, now)]
    _delete(db, (*_RESULT, *_RESULT_SINCE_0002), result)
    _delete(db, _DIAGNOSTICS, [r.id for r in due if _has_run_out(r, r.keep_diagnostics, now)])
    gone = [run.id for run in due if _has_run_out(run, run.keep_status, now)]
    _delete(db, (*_STATUS, *_STATUS_SINCE_0002, runs), gone)
    failed = {run.id for run in due if run.status in failures.STATUSES}
    failures.forget(db, sorted(failed.intersection(gone)))
    staying = [run for run in due if not _has_run_out(run, run.keep_status, now)]
    run_rows.change_each(db, {run.id: _after_purge(run, now) for run in staying})


def _after_purge(run: RunRow, now: int) -> dict[str, Any]:
    keeps = {"result": run.keep_result, "diagnostics": run.keep_diagnostics}
    expired = [part for part, keep in keeps.items() if _has_run_out(run, keep, now)]
    next_keep = min([run.keep_status, *(keeps[part] for part in keeps if part not in expired)])
    columns: dict[str, Any] = {
        "purged": run.purged | sum(PURGED[part] for part in expired),
        "purge_at": (run.finished_at or now) + next_keep,
    }
    return columns | {"args": None, "context": None} if "result" in expired else columns


def remove_orphans(db: StoreConnection, table: sa.Table, after: str) -> str:
    """Looks through some rows for those whose run is gone. Returns where to go on from."""
    column = table.c.run_id
    # A child's record also belongs to its parent, which without it would never be woken.
    owners = [column, table.c.parent] if table is schema.children else [column]
    some = sa.select(*owners).where(column > after).order_by(column).limit(_ORPHANS_AT_ONCE)
    seen = some.subquery()
    each = (sa.select(runs.c.id).where(runs.c.id == owner).scalar_subquery() for owner in seen.c)
    rows = db.rows(sa.select(seen.c.run_id, *each))
    _delete(db, [table], sorted({run_id for run_id, *found in rows if not any(found)}))
    return max(row[0] for row in rows) if len(rows) == _ORPHANS_AT_ONCE else ""


def _postpone(db: StoreConnection, ids: Sequence[str], until: int) -> None:
    run_rows.change_each(db, {run_id: {"purge_at": until} for run_id in ids})


def _delete(db: StoreConnection, tables: Sequence[sa.Table], ids: Sequence[str]) -> None:
    packed = db.dialect.pack(ids)
    for table in tables if ids else ():
        db.change(_delete_from(db.dialect, table), ids=packed)


def _due(dialect: Dialect, *columns: Any) -> Any:
    query = sa.select(*columns).where(runs.c.purge_at <= dialect.now).order_by(runs.c.purge_at)
    return dialect.by_index(query, runs, "tenure_runs_purge_at")


@built_once
def _any_due(dialect: Dialect) -> sa.Executable:
    first: sa.Executable = _due(dialect, runs.c.id).limit(1)
    return first


@built_once
def _lock_due(dialect: Dialect) -> sa.Executable:
    query = _due(dialect, *run_rows.COLUMNS).limit(BATCH)
    locking: sa.Executable = query.with_for_update(skip_locked=True)
    return locking


@built_once
def _delete_from(dialect: Dialect, table: sa.Table) -> sa.Executable:
    return sa.delete(table).where(
        dialect.among(runs.c.id if table is runs else table.c.run_id, "ids")
    )
