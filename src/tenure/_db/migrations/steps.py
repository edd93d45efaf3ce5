"""The kinds of step that a migration is made of."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.tables import Table

if TYPE_CHECKING:
    from tenure._db.migrations.ddl import Ddl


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
