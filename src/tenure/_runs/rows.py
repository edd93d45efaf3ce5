"""Reading, locking and changing the rows of runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import RunRow as RunRow
from tenure._db.schema import runs
from tenure._model.hidden_runs import HIDDEN_KINDS, HIDDEN_PREFIX
from tenure._model.states import HELD, Health, Status
from tenure.errors import NotFound


class Record(NamedTuple):
    """A row, with what is worked out when it is read."""

    row: RunRow
    health: Health | None = None
    heartbeat_at: int | None = None
    rerun_as: str | None = None


COLUMNS = [runs.c[name] for name in RunRow._fields]

# Not `= 'job'`: PostgreSQL, until it has statistics, would expect few such rows and sort them all.
VISIBLE = sa.and_(*(runs.c.kind != sa.literal_column(f"'{kind}'") for kind in HIDDEN_KINDS))
"""True of a user's run, and false of a hidden one."""
HIDDEN_BY_NAME = sa.and_(runs.c.job >= HIDDEN_PREFIX, runs.c.job < f"{HIDDEN_PREFIX}~")
"""The opposite, as a range that an index on the job can serve."""
IS_HELD = runs.c.status.in_([sa.literal_column(f"'{status}'") for status in HELD])

_STATUSES = {status.value: status for status in Status}


def fetch(db: StoreConnection, query: sa.Executable, /, **params: Any) -> list[RunRow]:
    """The rows of a query that selects `COLUMNS`."""
    new = tuple.__new__
    return [new(RunRow, (_STATUSES[row[0]], *row[1:])) for row in db.rows(query, **params)]


def from_dict(columns: Mapping[str, Any]) -> RunRow:
    """A row from some of its columns, such as those that another release kept for a hook."""
    return RunRow._make((_STATUSES[columns["status"]], *map(columns.get, RunRow._fields[1:])))


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r:.60}. It may have been purged.")


def lock(db: StoreConnection, run_id: str) -> RunRow:
    if rows := lock_many(db, [run_id]):
        return rows[0]
    raise no_such_run(run_id)


def lock_many(db: StoreConnection, ids: Sequence[str], *, wait: bool = True) -> list[RunRow]:
    """Locks in ascending order of id, to avoid deadlocks. Without `wait`, skips locked rows."""
    locked = fetch(db, _lock(db.dialect, wait), ids=db.dialect.pack(ids)) if ids else []
    # A claim skips a locked run, and its worker would not look again before its next poll.
    db.wakeups.update((run.job, run.queue, True) for run in locked if run.ready)
    return locked


def read_many(db: StoreConnection, ids: Sequence[str]) -> list[RunRow]:
    """In no order. A run that does not exist is left out."""
    return fetch(db, _read(db.dialect), ids=db.dialect.pack(ids)) if ids else []


def existing(db: StoreConnection, ids: Sequence[str]) -> set[str]:
    """Those of these ids that have a row, whether or not someone has locked it."""
    rows = db.rows(_existing(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {run_id for (run_id,) in rows}


def change(db: StoreConnection, run: RunRow, **columns: Any) -> None:
    """Changes a locked run. To end it or put it back, use `transitions`."""
    change_each(db, {run.id: columns})


def change_each(db: StoreConnection, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Gives each locked run, by id, its own values, with one write for each set of columns."""
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for run_id, columns in changes.items():
        groups[tuple(columns)].append(run_id)
    dialect, lookup = db.dialect, db.dialect.per_run
    for names, ids in groups.items():
        if len(ids) == 1 or lookup is None:
            rows = [{**changes[run_id], "run": run_id} for run_id in ids]
            db.each(_change_one(dialect), rows)
            continue
        params: dict[str, Any] = {}
        varying = []
        for name in names:
            values = [changes[run_id][name] for run_id in ids]
            if values.count(values[0]) == len(values):
                params[name] = values[0]
            else:
                varying.append(name)
                if dialect.cipher is not None:
                    values = [db.seal(runs.c[name], value) for value in values]
                params[f"each_{name}"] = lookup.pack(dict(zip(ids, values, strict=True)))
        db.change(_change_many(dialect, tuple(varying)), ids=dialect.pack(ids), **params)


def heir(table: sa.Table) -> sa.ColumnElement[str]:
    """For a row of `table`, the id of the rerun that resumed the row's run."""
    return sa.select(runs.c.resumed_by).where(runs.c.id == table.c.run_id).scalar_subquery()


def copy_to_heirs(
    db: StoreConnection, table: sa.Table, ids: Sequence[str], *where: Any, **changed: Any
) -> None:
    """Copies these runs' rows of `table` to the reruns that resumed them."""
    changed["run_id"] = heir(table)
    source = sa.select(*(changed.get(column.name, column) for column in table.c))
    source = source.where(db.dialect.among(table.c.run_id, "ids"), *where)
    db.change(sa.insert(table).from_select(table.c.keys(), source), ids=db.dialect.pack(ids))


@built_once
def _lock(dialect: Dialect, wait: bool) -> sa.Executable:
    query = sa.select(*COLUMNS).where(dialect.among(runs.c.id, "ids")).order_by(runs.c.id)
    query = query.with_for_update(skip_locked=not wait)
    return dialect.by_index(query, runs, "PRIMARY")


@built_once
def _read(dialect: Dialect) -> sa.Executable:
    return sa.select(*COLUMNS).where(dialect.among(runs.c.id, "ids"))


@built_once
def _existing(dialect: Dialect) -> sa.Executable:
    return sa.select(runs.c.id).where(dialect.among(runs.c.id, "ids"))


@built_once
def _change_one(dialect: Dialect) -> sa.Executable:
    return sa.update(runs).where(runs.c.id == text_param("run"))


@built_once
def _change_many(dialect: Dialect, varying: tuple[str, ...]) -> sa.Executable:
    statement = sa.update(runs).where(dialect.among(runs.c.id, "ids"))
    lookup = dialect.per_run
    assert lookup is not None
    values = {name: lookup.value(f"each_{name}", runs.c[name]) for name in varying}
    return statement.values(values) if values else statement
