"""Every write by a holder proves, in the same statement, that it still holds the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._model.attempts import AttemptId, Report
from tenure._model.states import HELD
from tenure._runs import rows
from tenure._util.units import micros

_REPORTED = ("report", "stage", "done", "total", "eta_low", "eta_high")


def holds(
    which: sa.ColumnElement[bool] | None = None, number: sa.ColumnElement[int] | None = None
) -> sa.ColumnElement[bool]:
    """True of the run `:run` (or those that `which` picks) while attempt `:number` holds it."""
    # Wrapped in CASE, the status cannot make the planner prefer its index to the primary key.
    held = sa.case((rows.IS_HELD, sa.literal_column("1")), else_=sa.literal_column("0"))
    return sa.and_(
        runs.c.id == text_param("run") if which is None else which,
        runs.c.attempt == (number_param("number") if number is None else number),
        held == sa.literal_column("1"),
    )


def still_held() -> sa.ColumnElement[bool]:
    """`holds`, for a statement that changes another table. It locks the run's row."""
    return sa.select(runs.c.id).where(holds()).with_for_update().scalar_subquery().is_not(None)


def params(attempt: AttemptId) -> dict[str, Any]:
    return {"run": attempt[0], "number": attempt[1]}


def check(db: StoreConnection, attempt: AttemptId) -> bool:
    """Locks the run's row until the commit, so that no takeover can come between the two."""
    if db.dialect.home.node:
        return db.change(_check_by_changing(db.dialect), **params(attempt)) > 0
    return db.row(_check(db.dialect), **params(attempt)) is not None


def report_columns(report: Report) -> dict[str, Any]:
    low, high = (micros(bound) for bound in report.eta) if report.eta else (None, None)
    values = (report.number, report.stage, report.done, report.total, low, high)
    return dict(zip(_REPORTED, values, strict=True))


def write_report(
    db: StoreConnection,
    attempt: AttemptId,
    report: Report,
    *,
    now: float,
    counts: str,
) -> bool:
    """Checks the fence for a batch, and saves the batch's progress in the same statement."""
    values = {f"new_{name}": value for name, value in report_columns(report).items()}
    slow_in = None if report.slow_at is None else micros(report.slow_at - now)
    values |= {"new_counts": counts, "slow_in": slow_in}
    return db.change(_report(db.dialect), **params(attempt), **values) > 0


@built_once
def _check(dialect: Dialect) -> sa.Executable:
    return sa.select(runs.c.id).where(holds()).with_for_update()


@built_once
def _check_by_changing(dialect: Dialect) -> sa.Executable:
    # Galera's nodes share no row locks. Two transactions conflict only if both change the row.
    return sa.update(runs).where(holds()).values(fences=runs.c.fences + 1)


@built_once
def _report(dialect: Dialect) -> sa.Executable:
    names = (*_REPORTED, "counts")
    values: dict[str, Any] = {
        name: sa.bindparam(f"new_{name}", type_=runs.c[name].type) for name in names
    }
    values["slow_at"] = dialect.now + number_param("slow_in")
    if dialect.home.node:
        values["fences"] = runs.c.fences + 1
    return sa.update(runs).where(holds()).values(values)


# Saving many attempts' progress and spent time at once


class Update(NamedTuple):
    id: AttemptId
    report: Report | None
    spent: int | None


def save(db: StoreConnection, updates: Sequence[Update], now: float) -> list[Update]:
    """Returns the updates that need no further try. `now` is on the monotonic clock.

    It skips a row that someone has locked, and so never holds one row while it waits for another.
    """
    ids = db.dialect.pack([update.id[0] for update in updates])
    locked = {row.id: row for row in db.rows(_lock(db.dialect), ids=ids)}
    done = [update for update in updates if update.id[0] in locked]
    changes = {}
    for (run_id, attempt), report, spent in done:
        row = locked[run_id]
        if row.attempt != attempt or row.status not in HELD:
            continue
        columns: dict[str, Any] = {} if spent is None else {"spent": spent}
        # A batch's commit may have saved a later report.
        if report is not None and report.number >= (row.report or 0):
            slow_at = None if report.slow_at is None else row.now + micros(report.slow_at - now)
            columns |= report_columns(report) | {"slow_at": slow_at}
        if columns:
            changes[run_id] = columns
    rows.change_each(db, changes)
    return done


@built_once
def _lock(dialect: Dialect) -> sa.Executable:
    columns = (runs.c.id, runs.c.attempt, runs.c.status, runs.c.report, dialect.now.label("now"))
    query = sa.select(*columns).where(dialect.among(runs.c.id, "ids"))
    query = query.with_for_update(skip_locked=True)
    return dialect.by_index(query, runs, "PRIMARY")
