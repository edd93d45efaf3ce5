"""The parts of a run: everything that is stored about it outside its own row.

Whatever deletes a run, or passes its work on to another, follows `PARTS`, and so cannot miss a
feature's table. `_api/features.py` adds the features' parts to the kernel's.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk, schema
from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._runs import records, rows
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.logs import log

Retention = Literal["result", "diagnostics", "status", "while_needed"]
"""The `keep` that a part expires with. A `while_needed` part is deleted by its own feature."""

PURGED = {"result": 1, "diagnostics": 2}
"""The bits of `runs.purged`."""

Resumes = Sequence[tuple[RunRow, str]]
"""Locked runs, each with the id of the rerun that resumes it, which is now its `resumed_by`."""


class Outside(NamedTuple):
    """Content outside the database that a part's rows point to, such as a result file."""

    find: Callable[[StoreConnection, Sequence[str]], Sequence[Any]]
    """Returns a row, with a `run_id`, for each piece of content that these runs have."""
    remove: Callable[[Runtime, Any], None]
    """Deletes the content of one such row. It must be safe to repeat."""


class Part(NamedTuple):
    table: sa.Table
    """Must have a column `run_id`."""
    retention: Retention
    inherit: Callable[[StoreConnection, Resumes], None] | None = None
    """Gives resumed reruns what they take over. Without it, they begin with none of this part."""
    outside: Outside | None = None
    on_rerun: Callable[[StoreConnection, Resumes], None] | None = None
    """Like `inherit`, for every rerun, resumed or not."""
    on_restart: Callable[[StoreConnection, RunRow], None] | None = None
    """Deletes what a locked run forgets when it restarts. Without it, the run keeps this part."""


def _forget_all(table: sa.Table) -> Callable[[StoreConnection, RunRow], None]:
    return lambda db, run: _delete(db, [table.c.run_id], [run.id])


def _forget_history(db: StoreConnection, run: RunRow) -> None:
    # A sender's open transaction may hold an event.
    bulk.delete_committed(db, schema.events.c.seq, schema.events.c.run_id == run.id)


def _forget_old_requests(db: StoreConnection, run: RunRow) -> None:
    """A message's request id is remembered for as long as an ended run's status would be."""
    row = schema.requests.c
    old = row.sent_at < db.now() - run.keep_status
    bulk.delete_committed(db, row.request_key, row.run_id == run.id, old)


PARTS = [
    Part(schema.results, "result"),
    Part(schema.records, "result", inherit=records.inherit, on_restart=_forget_all(schema.records)),
    Part(schema.diagnostics, "diagnostics", on_restart=_forget_all(schema.diagnostics)),
    Part(schema.events, "status", on_restart=_forget_history),
    Part(schema.stages, "status", on_restart=_forget_all(schema.stages)),
    Part(schema.slow_replays, "diagnostics"),
    Part(schema.tags, "status"),
    Part(schema.requests, "status", on_restart=_forget_old_requests),
]

RESULT_COLUMNS = ("args", "context", "meta")
"""The columns of the run's own row that are cleared when its result expires."""

NEEDED_UNTIL: list[Callable[[StoreConnection, Collection[str], int], dict[str, int]]] = []
"""Each is given the ids of runs that have a parent, and the time. It returns, by id, a time before
which another run may still ask for that run's result, whatever its own `keep` says."""


def needed_until(db: StoreConnection, ids: Collection[str], now: int) -> dict[str, int]:
    answers = [ask(db, ids, now) for ask in NEEDED_UNTIL]
    return {run_id: max((each[run_id] for each in answers), default=0) for run_id in ids}


def hand_over(db: StoreConnection, resumes: Resumes) -> None:
    """Gives each resumed rerun what it inherits from the run before it."""
    rows.change_each(db, {old.id: {"resumed_by": new} for old, new in resumes})
    for part in PARTS:
        if part.inherit is not None:
            part.inherit(db, resumes)


def pass_to_reruns(db: StoreConnection, reruns: Resumes) -> None:
    for part in PARTS:
        if part.on_rerun is not None:
            part.on_rerun(db, reruns)


def delete(db: StoreConnection, ids: Sequence[str], *retentions: Retention) -> None:
    """Deletes these runs' rows in the parts with such a retention. Call `remove_outside` first."""
    _delete(db, [part.table.c.run_id for part in PARTS if part.retention in retentions], ids)


def delete_runs(db: StoreConnection, ids: Sequence[str]) -> None:
    """Deletes the runs' own rows, once their parts have gone."""
    _delete(db, [runs.c.id], ids)


def with_content_outside(db: StoreConnection, ids: Sequence[str]) -> set[str]:
    return {row.run_id for _, row in _content_outside(db, ids)}


def remove_outside(runtime: Runtime, ids: Sequence[str]) -> set[str]:
    """Deletes these runs' content outside the database, and returns the runs for which that failed.

    The caller must keep those runs' rows, or nothing would point to the content any more.
    """
    failed = set()
    for outside, row in runtime.database.read(_content_outside, ids):
        try:
            outside.remove(runtime, row)
        except Exception as error:
            cause = type(error).__name__
            log.warning("A file of run %s could not be removed: %s.", row.run_id, cause)
            failed.add(row.run_id)
    return failed


def _content_outside(db: StoreConnection, ids: Sequence[str]) -> list[tuple[Outside, Any]]:
    kinds = [part.outside for part in PARTS if part.outside and ids]
    return [(outside, row) for outside in kinds for row in outside.find(db, ids)]


def _delete(db: StoreConnection, columns: Sequence[sa.Column[str]], ids: Sequence[str]) -> None:
    packed = db.dialect.pack(ids)
    for column in columns if ids else ():
        db.change(_delete_where(db.dialect, column.table, column.name), ids=packed)


@built_once
def _delete_where(dialect: Dialect, table: sa.Table, column: str) -> sa.Executable:
    return sa.delete(table).where(dialect.among(table.c[column], "ids"))
