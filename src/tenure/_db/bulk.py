"""Inserting and deleting many rows in as few round trips as is safe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, column_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._model.values.stored_json import compact
from tenure._util.batching import batched

_CHUNK = 5_000


def insert(
    db: StoreConnection, table: sa.Table, rows: list[dict[str, Any]], /, **shared: Any
) -> None:
    """Every row must name the same columns. Those in `shared` have one value for all."""
    if len(rows) > 1 and db.dialect.writable_ctes:
        db.change(
            _insert_from_json(db.dialect, table, tuple(rows[0]), tuple(shared)),
            rows=compact(db.seal_rows(table, rows)),
            **{f"all_{name}": value for name, value in shared.items()},
        )
    else:
        # MySQL's drivers join the rows into one statement, and SQLite has no round trips.
        db.each(_insert(db.dialect, table), [shared | row for row in rows] if shared else rows)


def insert_in_chunks(db: StoreConnection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Like `insert`, for more rows than one statement should carry."""
    for chunk in batched(rows, _CHUNK):
        insert(db, table, list(chunk))


def delete(db: StoreConnection, table: sa.Table, run_ids: Sequence[str]) -> None:
    """Deletes from a table whose key is `run_id`, without waiting for other runs' new rows."""
    if db.dialect.deletes_may_scan:
        db.each(_delete_one(db.dialect, table), [{"run": run_id} for run_id in run_ids])
    elif run_ids:
        db.change(_delete_many(db.dialect, table), ids=db.dialect.pack(run_ids))


def delete_committed(db: StoreConnection, key: sa.Column[Any], *where: Any) -> None:
    """Deletes the rows that match, by their unique `key`, without waiting for uncommitted ones."""
    if not db.dialect.deletes_may_scan:
        db.change(sa.delete(key.table).where(*where))
    elif found := db.rows(sa.select(key).where(*where)):
        one = sa.delete(key.table).where(key == column_param("one", key))
        db.each(one, [{"one": value} for (value,) in found])


@built_once
def _delete_one(dialect: Dialect, table: sa.Table) -> sa.Executable:
    return sa.delete(table).where(table.c.run_id == text_param("run"))


@built_once
def _delete_many(dialect: Dialect, table: sa.Table) -> sa.Executable:
    return sa.delete(table).where(dialect.among(table.c.run_id, "ids"))


@built_once
def _insert(dialect: Dialect, table: sa.Table) -> sa.Executable:
    return sa.insert(table).inline()


@built_once
def _insert_from_json(
    dialect: Dialect, table: sa.Table, names: tuple[str, ...], shared: tuple[str, ...]
) -> sa.Executable:
    columns = [sa.column(name, table.c[name].type) for name in names]
    source = sa.func.json_to_recordset(sa.cast(text_param("rows"), sa.JSON)).table_valued(*columns)
    constants = [column_param(f"all_{name}", table.c[name]) for name in shared]
    query = sa.select(source.render_derived(with_types=True), *constants)
    return sa.insert(table).from_select((*names, *shared), query)
