"""How a table is described, both by the schema and by each step of a migration."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql


def word(name: str, length: int = 255, **options: Any) -> sa.Column[str]:
    """Short text that is compared exactly, and can be indexed."""
    return sa.Column(name, _exact(length), **options)


@functools.cache
def _exact(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def text(name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb"), **options)


def payload(name: str, **options: Any) -> sa.Column[str]:
    """Text that belongs to the user. See `payloads.py`."""
    return text(name, info={"payload": True}, **options)


def big(name: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, autoincrement=False, **options)


def counter(name: str) -> sa.Column[int]:
    """An integer that is 0 unless it is set."""
    return sa.Column(name, sa.Integer, nullable=False, server_default=sa.text("0"))


def sequence() -> sa.Column[int]:
    """A primary key, `seq`, that the database counts up."""
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def binary(name: str, **options: Any) -> sa.Column[bytes]:
    """Up to 16 MB of the user's bytes, which are a payload too."""
    kind = sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql", "mariadb")
    return sa.Column(name, kind, info={"payload": True}, **options)


@dataclass(frozen=True)
class Index:
    columns: tuple[str, ...]
    where: str
    unique: bool


@dataclass(frozen=True)
class Table:
    """A table at one step of a migration. It is immutable, so later steps cannot alter it."""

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
