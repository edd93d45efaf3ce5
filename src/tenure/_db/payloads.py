"""Payloads: the columns that hold what belongs to the user, such as arguments, results and logs.

The store keeps a payload and gives it back, and never looks inside. So one `Cipher` can change how
all of them are stored: `StoreConnection` has it seal each parameter, and open each result column,
whose type is a payload's. To filter or group by something in a payload, give that its own column.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Sequence
from typing import Any, AnyStr, Protocol

import sqlalchemy as sa
from sqlalchemy.sql import operators, visitors
from sqlalchemy.types import TypeEngine


class Cipher(Protocol):
    """How payloads are stored. `column` is a name such as `tenure_runs.args`."""

    def seal(self, column: str, value: AnyStr, db: Any = None) -> AnyStr:
        """What to store. Text becomes printable ASCII, and bytes grow by a fixed number.

        `db` is the connection that will store it, if one will.
        """

    def open(self, column: str, stored: AnyStr) -> AnyStr:
        """The reverse of `seal`. It raises if `stored` was sealed for another column."""

    def digest(self, digest: str) -> str:
        """A digest of the same length, made with a secret so that no guess can be tested on it."""


class _Opaque(TypeEngine.Comparator[Any]):
    """Refuses every SQL operator but IS NULL, since none would work on a sealed value."""

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        if op not in (operators.is_, operators.is_not):
            raise TypeError(f"{self.expr} is a payload, so SQL can only test it for NULL.")
        return super().operate(op, *other, **options)


class Payload(sa.String):
    """The type of a payload in queries. It carries its column's name into labels and parameters."""

    comparator_factory = _Opaque

    def __init__(self, column: str) -> None:
        super().__init__()
        self.column = column


class PayloadBytes(sa.LargeBinary):
    """Like `Payload`, for bytes."""

    comparator_factory = _Opaque

    def __init__(self, column: str) -> None:
        super().__init__()
        self.column = column


def column_of(element: Any) -> str | None:
    """The name of the payload that a column, an expression or a parameter holds, if it does."""
    return element.type.column if isinstance(element.type, Payload | PayloadBytes) else None


def if_short(payload: sa.ColumnElement[Any], most: int) -> sa.ColumnElement[Any]:
    """For a read of many rows: NULL in place of a payload that would make the reply too large.

    This is the size as stored. It may decide how a payload is fetched, and nothing else.
    """
    return sa.case((sa.func.length(payload) <= most, payload))


KEYED = "x"
"""Begins a `partition_key` that is made with the secret. A plain one is all hexadecimal."""


def keyed(cipher: Cipher | None, partition: str) -> str:
    """The `partition_key` to store and to count by. `partition` may be plain or keyed already."""
    if cipher is None or partition.startswith(KEYED):
        return partition
    digest = cipher.digest(partition)
    return partition if digest == partition else KEYED + digest[1:]


class StatementPayloads:
    """Which of a statement's parameters and result columns are payloads."""

    def __init__(self, statement: Any, dialect: sa.Dialect, names: Sequence[str]) -> None:
        """`names` are the parameters that will be given."""
        binds = {}
        if any(getattr(each, "is_dml", False) for each in visitors.iterate(statement)):
            binds = statement.compile(dialect=dialect, column_keys=list(names)).bind_names
        self.parameters = [
            (name, column, bind.value)
            for bind, name in binds.items()
            if (column := column_of(bind))
        ]
        """For each payload parameter: its name, its column, and any value that is bound already."""
        results = enumerate(getattr(statement, "exported_columns", ()))
        self._results = [(index, column) for index, each in results if (column := column_of(each))]
        self._row: Any = None

    def open(self, cipher: Cipher, rows: Sequence[Any]) -> Sequence[Any]:
        if not (self._results and rows):
            return rows
        self._row = self._row or namedtuple("Row", rows[0]._fields, rename=True)
        opened, new = list(rows), tuple.__new__
        for index, column in self._results:
            for number, row in enumerate(opened):
                if (stored := row[index]) is not None:
                    values = list(row)
                    values[index] = cipher.open(column, stored)
                    opened[number] = new(self._row, values)
        return opened
