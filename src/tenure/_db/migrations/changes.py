"""What a migration may ask for, and the kinds of step that result."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.migrations.ddl import Ddl
from tenure._db.schema import VERSION_TABLE
from tenure._db.tables import Index, Table

_BATCH = 500


@dataclass(frozen=True)
class Alter:
    """Changes a table's shape. On MySQL that is one statement, which commits by itself.

    After a crash, the catalog tells whether the statement ran: it then has the name that the step
    `makes`, or lacks the name that the step `removes`. A step with neither is safe to repeat.
    """

    statements: Callable[[Ddl], list[str]]
    makes: str = ""
    removes: str = ""

    def shows_in(self, catalog: set[str]) -> bool:
        return self.makes in catalog or bool(self.removes and self.removes not in catalog)


@dataclass(frozen=True)
class Execute:
    """Changes rows in SQL, in one transaction."""

    statements: Sequence[str | sa.ClauseElement]


@dataclass(frozen=True)
class Batches:
    """Changes rows in Python, a batch at a time, in the order of the table's primary key."""

    table: Table
    columns: Sequence[str]
    where: str
    size: int
    work: Callable[[StoreConnection, Sequence[Any]], object]

    def run_one(self, db: StoreConnection, after: str | None) -> str | None:
        """Does the batch that follows the position `after`. Returns its end, or None if empty."""
        table = self.table.for_queries()
        key = [table.c[name] for name in self.table.key]
        query = sa.select(*table.c[tuple(dict.fromkeys((*self.table.key, *self.columns)))])
        if self.where:
            query = query.where(sa.literal_column(f"({self.where})"))
        if after is not None:
            query = query.where(_past(key, json.loads(after)))
        rows = db.rows(query.order_by(*key).limit(self.size))
        if not rows:
            return None
        self.work(db, rows)
        return json.dumps(list(rows[-1][: len(key)]))


class RequireNoWorkers:
    """Refuses to go on while a worker is alive."""


Step = Alter | Execute | Batches | RequireNoWorkers


def _past(key: Sequence[sa.ColumnClause[Any]], values: Sequence[Any]) -> sa.ColumnElement[bool]:
    # MySQL would read the whole table for the shorter `(a, b) > (1, 2)`.
    if len(key) == 1:
        return key[0] > sa.literal(values[0])
    rest = _past(key[1:], values[1:])
    return sa.and_(key[0] >= values[0], sa.or_(key[0] > values[0], rest))


class Changes:
    """Collects steps, which run in the order of the calls, and follows the tables through them.

    Tables are named without their `tenure_` prefix, and indexes and checks without their table's
    name. A call that one of the databases would refuse raises ValueError on all of them.

    A new database is given the final tables at once, and none of the steps.
    """

    def __init__(self, database: str) -> None:
        self.database = database
        """`postgresql`, `mysql`, `mariadb` or `sqlite`, for a step that must differ."""
        self.steps: list[Step] = []
        self.tables: dict[str, Table] = {}
        self.table_names: set[str] = set()
        """Includes the tables that were later dropped or renamed."""

    # Tables

    def add_table(self, name: str, *columns: sa.Column[Any], postgres_options: str = "") -> None:
        key = tuple(column.name for column in columns if column.primary_key)
        _require(key, f"The table {name} needs a primary key.")
        _require(f"tenure_{name}" not in self.tables, f"The table {name} exists already.")
        named = {column.name: column for column in columns}
        table = self._keep(Table(f"tenure_{name}", named, key, postgres_options=postgres_options))
        self.steps.append(Alter(lambda ddl: ddl.create_table(table), makes=table.name))

    def drop_table(self, name: str) -> None:
        table = self.tables.pop(self._find(name).name)
        self.steps.append(Alter(lambda ddl: [f"DROP TABLE {table.name}"], removes=table.name))

    def drop_table_if_present(self, name: str) -> None:
        """For a table that only some databases have, and that no step has made."""
        self.table_names.add(f"tenure_{name}")
        self.steps.append(Alter(lambda ddl: [f"DROP TABLE IF EXISTS tenure_{name}"]))

    def rename_table(self, name: str, to: str) -> None:
        """Its indexes take the new name too. Drop its checks first."""
        old = self._find(name)
        _require(not old.checks, f"Drop the checks of {name} before renaming it.")
        _require(f"tenure_{to}" not in self.tables, f"The table {to} exists already.")
        new = self._keep(replace(self.tables.pop(old.name), name=f"tenure_{to}"))
        self.steps.append(Alter(lambda ddl: ddl.rename_table(old, new.name), makes=new.name))
        for index in old.indexes:
            self._rename_index(to, index, new.name + index.removeprefix(old.name))

    # Columns

    def add_columns(self, table: str, *columns: sa.Column[Any]) -> None:
        """Each must be nullable or have a default, for the rows that are there."""
        old, added = self._find(table), {column.name: column for column in columns}
        _require(old.columns.keys().isdisjoint(added), f"{table} has one of {[*added]} already.")
        new = self._keep(replace(old, columns=old.columns | added))
        first = f"{new.name}.{columns[0].name}"
        self.steps.append(Alter(lambda ddl: ddl.add_columns(new, [*added]), makes=first))

    def drop_columns(self, table: str, *names: str) -> None:
        """Drop the indexes and checks that use them first."""
        old = self._find(table, *names)
        for name in names:
            users = old.indexes_on(name) + old.checks_on(name) + ["the key"] * (name in old.key)
            _require(not users, f"{table}.{name} is still used by {', '.join(users)}.")
        kept = {name: column for name, column in old.columns.items() if name not in names}
        self._keep(replace(old, columns=kept))
        first = f"{old.name}.{names[0]}"
        self.steps.append(Alter(lambda ddl: ddl.drop_columns(old, names), removes=first))

    def rename_columns(self, table: str, /, **names: str) -> None:
        """Takes `old="new"`, and renames all at once. Drop the checks that use them first."""
        new = old = self._find(table, *names)
        for name, to in names.items():
            _require(to not in old.columns, f"{table}.{to} exists already.")
            _require(not old.checks_on(name), f"A check still uses {table}.{name}.")
            new = new.with_column_renamed(name, to)
        self._keep(new)
        first = f"{old.name}.{next(iter(names.values()))}"
        self.steps.append(Alter(lambda ddl: ddl.rename_columns(old, names), makes=first))

    def alter_columns(self, table: str, *columns: sa.Column[Any]) -> None:
        """Gives columns another length, default or nullability. Their values must fit."""
        altered = {column.name: column for column in columns}
        old = self._find(table, *altered)
        new = self._keep(replace(old, columns=old.columns | altered))
        self.steps.append(Alter(lambda ddl: ddl.alter_columns(new, [*altered])))

    # Indexes and constraints

    def add_index(
        self, table: str, name: str, columns: str, *, where: str = "", unique: bool = False
    ) -> None:
        """MySQL and MariaDB have no partial indexes, and ignore `where`."""
        old = self._find(table, *columns.split())
        name, index = f"{old.name}_{name}", Index(tuple(columns.split()), where, unique)
        _require(name not in old.indexes, f"The index {name} exists already.")
        new = self._keep(replace(old, indexes=old.indexes | {name: index}))
        self.steps.append(Alter(lambda ddl: ddl.create_index(new, name), makes=name))

    def drop_index(self, table: str, name: str) -> None:
        old = self._find(table)
        name = f"{old.name}_{name}"
        self._keep(replace(old, indexes=_without(old.indexes, name)))
        self.steps.append(Alter(lambda ddl: ddl.drop_index(old, name), removes=name))

    def rename_index(self, table: str, name: str, to: str) -> None:
        self._rename_index(table, f"tenure_{table}_{name}", f"tenure_{table}_{to}")

    def set_check(self, table: str, name: str, condition: str) -> None:
        """Adds the check, or replaces the one of that name."""
        old = self._find(table)
        name = f"{old.name}_{name}"
        new = self._keep(replace(old, checks=old.checks | {name: condition}))
        made = "" if name in old.checks else name
        self.steps.append(Alter(lambda ddl: ddl.change_check(old, new, name), makes=made))

    def drop_check(self, table: str, name: str) -> None:
        old = self._find(table)
        name = f"{old.name}_{name}"
        new = self._keep(replace(old, checks=_without(old.checks, name)))
        self.steps.append(Alter(lambda ddl: ddl.change_check(old, new, name), removes=name))

    def set_primary_key(self, table: str, columns: str) -> None:
        old, key = self._find(table, *columns.split()), tuple(columns.split())
        nullable = [name for name in key if old.columns[name].nullable]
        _require(not nullable, f"Make {nullable} of {table} NOT NULL first, with alter_columns.")
        new = self._keep(replace(old, key=key))
        self.steps.append(Alter(lambda ddl: ddl.change_key(new)))

    # Rows. Each row is converted exactly once, even if the migration is killed and repeated.

    def table(self, name: str) -> sa.TableClause:
        """The table as it is at this step, for building statements."""
        return self._find(name).for_queries()

    def execute(self, *statements: str | sa.ClauseElement) -> None:
        """Runs INSERTs, UPDATEs or DELETEs, in one transaction."""
        self.steps.append(Execute(statements))

    def each_batch(
        self,
        table: str,
        columns: str,
        work: Callable[[StoreConnection, Sequence[Any]], object],
        *,
        where: str = "",
        size: int = _BATCH,
    ) -> None:
        """Calls `work(db, rows)` in a transaction. The rows have `columns` and the primary key.

        `work` may write to any table, but must not add rows to this one, or change their keys.
        """
        found = self._find(table, *columns.split())
        self.steps.append(Batches(found, columns.split(), where, size, work))

    def convert(
        self,
        table: str,
        columns: str,
        new_values: Callable[[Any], Mapping[str, Any] | None],
        *,
        where: str = "",
        size: int = _BATCH,
    ) -> None:
        """Sets the columns that `new_values(row)` returns. `None` leaves the row as it is."""
        target, key = self.table(table), self._find(table).key
        update = sa.update(target).where(*(target.c[k] == sa.bindparam(f"at_{k}") for k in key))

        def work(db: StoreConnection, rows: Sequence[Any]) -> None:
            alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
            for row in rows:
                if values := new_values(row):
                    address = {f"at_{name}": row[index] for index, name in enumerate(key)}
                    alike.setdefault(tuple(values), []).append({**values, **address})
            for params in alike.values():
                db.each(update, params)

        self.each_batch(table, columns, work, where=where, size=size)

    def shut_out_older(self, version: str) -> None:
        """Stores `version`, which older processes must refuse, and stops while a worker lives."""
        self.execute(
            f"DELETE FROM {VERSION_TABLE}", f"INSERT INTO {VERSION_TABLE} VALUES ('{version}')"
        )
        self.steps.append(RequireNoWorkers())

    def _find(self, table: str, *columns: str) -> Table:
        _require(f"tenure_{table}" in self.tables, f"There is no table {table} at this step.")
        found = self.tables[f"tenure_{table}"]
        for column in columns:
            _require(column in found.columns, f"There is no {table}.{column} at this step.")
        return found

    def _keep(self, table: Table) -> Table:
        self.tables[table.name] = table
        self.table_names.add(table.name)
        return table

    def _rename_index(self, table: str, name: str, to: str) -> None:
        old = self._find(table)
        _require(to not in old.indexes, f"The index {to} exists already.")
        _require(name in old.indexes, f"There is no {name} at this step.")
        # The order stays. Of two indexes that look equally good, PostgreSQL uses the newer, and a
        # new database must choose as an upgraded one does.
        indexes = {to if each == name else each: index for each, index in old.indexes.items()}
        new = self._keep(replace(old, indexes=indexes))
        self.steps.append(Alter(lambda ddl: ddl.rename_index(new, name, to), makes=to))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _without(named: dict[str, Any], name: str) -> dict[str, Any]:
    _require(name in named, f"There is no {name} at this step.")
    return {other: value for other, value in named.items() if other != name}
