"""A table as the migrations have declared it so far."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa


@dataclass(frozen=True)
class Index:
    columns: tuple[str, ...]
    where: str
    unique: bool


@dataclass(frozen=True)
class Table:
    """A change makes a new one, so each step keeps the table as it was at that step."""

    name: str
    columns: dict[str, sa.Column[Any]]
    key: tuple[str, ...]
    checks: dict[str, str] = field(default_factory=dict)
    indexes: dict[str, Index] = field(default_factory=dict)
    postgres_options: str = ""

    def build(self) -> sa.Table:
        """SQLAlchemy's table, without the indexes."""
        return sa.Table(
            self.name,
            sa.MetaData(),
            *(_copy(column, name) for name, column in self.columns.items()),
            sa.PrimaryKeyConstraint(*self.key),
            *(sa.CheckConstraint(sql, name=name) for name, sql in self.checks.items()),
        )

    def for_queries(self) -> sa.TableClause:
        columns = (sa.column(name, column.type) for name, column in self.columns.items())
        return sa.table(self.name, *columns)

    def checks_on(self, column: str) -> list[str]:
        return [name for name, sql in self.checks.items() if _mention(column).search(sql)]

    def indexes_on(self, column: str) -> list[str]:
        return [
            name
            for name, index in self.indexes.items()
            if column in index.columns or _mention(column).search(index.where)
        ]

    def with_column_renamed(self, old: str, new: str) -> Table:
        def renamed(names: Any) -> tuple[str, ...]:
            return tuple(new if name == old else name for name in names)

        indexes = {
            name: Index(renamed(index.columns), _mention(old).sub(new, index.where), index.unique)
            for name, index in self.indexes.items()
        }
        columns = dict(zip(renamed(self.columns), self.columns.values(), strict=True))
        return replace(self, columns=columns, key=renamed(self.key), indexes=indexes)


def _mention(column: str) -> re.Pattern[str]:
    """Finds the column's name in a condition, unless it is a quoted value there."""
    return re.compile(rf"(?<![\w']){column}(?![\w'])")


def _copy(column: sa.Column[Any], name: str) -> sa.Column[Any]:
    """SQLAlchemy lets a column belong to only one table."""
    default: Any = column.server_default
    return sa.Column(
        name,
        column.type,
        *([sa.Identity()] if column.identity else []),
        nullable=column.nullable,
        autoincrement=column.autoincrement,
        server_default=None if column.identity or default is None else default.arg,
    )
