"""Two things that each database does differently in one statement.

`PerRun` gives many runs their own values. `Probes` makes the same short index scan from many
starting points.
"""

from __future__ import annotations

import abc
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from tenure._db.schema import runs
from tenure._model.values.stored_json import compact

Values = Mapping[str, int | str | None]
"""By a run's id."""


class PerRun(Protocol):
    """Gives each run its own value in one UPDATE.

    A value is looked up by the run's id, and not joined, so the plan stays a walk of the primary
    key whatever the planner believes of the table's size.
    """

    def value(self, name: str, like: sa.Column[Any]) -> sa.ColumnElement[Any]:
        """What `pack` put in the parameter `name` for the current row, with the type of `like`."""

    def pack(self, values: Values) -> object: ...


class JsonLookup:
    """PostgreSQL's way."""

    def value(self, name: str, like: sa.Column[Any]) -> sa.ColumnElement[Any]:
        from sqlalchemy.dialects.postgresql import JSONB

        # In a subquery, the text is parsed once, and not for each row.
        parsed = sa.select(sa.cast(sa.bindparam(name, type_=sa.String), JSONB)).scalar_subquery()
        return sa.cast(parsed.op("->>")(runs.c.id), like.type)

    def pack(self, values: Values) -> object:
        return compact(values)


class CaseLookup:
    """MySQL's way, since MariaDB would parse JSON again for each row."""

    def value(self, name: str, like: sa.Column[Any]) -> sa.ColumnElement[Any]:
        return sa.bindparam(name, type_=_Case, literal_execute=True)

    def pack(self, values: Values) -> object:
        return values


class _Case(sa.types.UserDefinedType[Values]):
    cache_ok = True

    def literal_processor(self, dialect: sa.Dialect) -> Any:
        def write(values: Values) -> str:
            cases = (
                f"WHEN {mysql_literal(key)} THEN {mysql_literal(value)}"
                for key, value in values.items()
            )
            return f"CASE id {' '.join(cases)} END"

        return write


def mysql_literal(value: int | str | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(int(value))
    # Hexadecimal needs no escaping, whose rules would depend on the session's `sql_mode`.
    return (
        f"'{value}'"
        if value.isascii() and value.isalnum()
        else f"_utf8mb4 X'{value.encode().hex()}'"
    )


MOST_ROWS = 1001
"""The highest `limit` of a probe."""


class Probe(NamedTuple):
    limit: int
    lane: int
    rank: int = 0
    key: str = ""


Scan = Callable[[Any, Any, Any], Any]
"""Builds an ordered query of the runs table, from expressions for a probe's lane, rank and key."""


class Probes(abc.ABC):
    @abc.abstractmethod
    def results(self, scan: Scan) -> sa.Subquery:
        """In no order, the first rows of `scan` for each probe in the parameter `probes`.

        The column `probe` gives the probe's index in that list.
        """

    def pack(self, probes: Sequence[Probe]) -> object:
        return probes

    def at_or_after(self, columns: Sequence[Any], values: Sequence[Any]) -> sa.ColumnElement[bool]:
        """Compares two pairs, in a way that an index can seek by."""
        return sa.tuple_(*columns) >= sa.tuple_(*values)


class LateralProbes(Probes):
    """PostgreSQL's way."""

    def results(self, scan: Scan) -> sa.Subquery:
        kinds: dict[str, Any] = {"n": sa.Integer, "most": sa.Integer, "lane": sa.BigInteger}
        kinds |= {"rank": sa.Integer, "key": sa.String}
        text = sa.cast(sa.bindparam("probes", type_=sa.String), sa.JSON)
        listed = sa.func.json_to_recordset(text).table_valued(
            *map(sa.column, kinds, kinds.values())
        )
        probes = listed.render_derived("probes", with_types=True)
        query = scan(probes.c.lane, probes.c.rank, probes.c.key).correlate(probes)
        # The planner prices an unknown limit at a tenth of the lane, which would set off its JIT.
        bounded = query.limit(sa.literal_column(str(MOST_ROWS))).lateral()
        found = sa.select(bounded).limit(probes.c.most).correlate(probes).lateral()
        joined = probes.join(found, sa.true())
        return sa.select(probes.c.n.label("probe"), found).select_from(joined).subquery()

    def pack(self, probes: Sequence[Probe]) -> object:
        return compact(
            [
                {"n": n, "most": limit, "lane": lane, "rank": rank, "key": key}
                for n, (limit, lane, rank, key) in enumerate(probes)
            ]
        )


class _WrittenProbes(Probes):
    """For databases without LATERAL: the probes are written into the statement, as a union."""

    def results(self, scan: Scan) -> sa.Subquery:
        selected = scan(*map(sa.column, ("lane", "rank", "key"))).selected_columns
        columns = [sa.column(column.name, column.type) for column in selected]
        union = sa.bindparam("probes", type_=_Union(self, scan), literal_execute=True)
        return sa.text(":probes").bindparams(union).columns(sa.column("probe"), *columns).subquery()

    @abc.abstractmethod
    def writer(self, scan: Scan, dialect: sa.Dialect) -> Callable[[Sequence[Probe]], str]: ...


class _Union(sa.types.UserDefinedType[Sequence[Probe]]):
    cache_ok = True

    def __init__(self, probes: _WrittenProbes, scan: Scan) -> None:
        self.probes = probes
        self.scan = scan

    def literal_processor(self, dialect: sa.Dialect) -> Any:
        return self.probes.writer(self.scan, dialect)


def _template(query: Any, dialect: sa.Dialect) -> str:
    limited = query.limit(sa.literal_column("{limit}"))
    return str(limited.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))


class UnionProbes(_WrittenProbes):
    """MySQL's way: one branch for each probe."""

    def writer(self, scan: Scan, dialect: sa.Dialect) -> Callable[[Sequence[Probe]], str]:
        query = scan(*map(sa.literal_column, ("{lane}", "{rank}", "{key}")))
        numbered = query.with_only_columns(
            sa.literal_column("{n}").label("probe"), *query.selected_columns
        )
        branch = f"({_template(numbered, dialect)})".format
        return lambda probes: " UNION ALL ".join(
            branch(n=n, limit=int(limit), lane=int(lane), rank=int(rank), key=mysql_literal(key))
            for n, (limit, lane, rank, key) in enumerate(probes)
        )

    def at_or_after(self, columns: Sequence[Any], values: Sequence[Any]) -> sa.ColumnElement[bool]:
        same_first = sa.and_(columns[0] == values[0], columns[1] >= values[1])
        return sa.or_(columns[0] > values[0], same_first)


class JsonProbes(_WrittenProbes):
    """SQLite's way: one branch for each limit, since a LIMIT cannot refer to a column."""

    def writer(self, scan: Scan, dialect: sa.Dialect) -> Callable[[Sequence[Probe]], str]:
        number, *fields = (f"json_extract(probes.value, '$[{index}]')" for index in range(4))
        query = scan(*map(sa.literal_column, fields))
        columns = ", ".join(f'found."{column.name}"' for column in query.selected_columns)
        rowids = query.with_only_columns(sa.literal_column("rowid"), maintain_column_froms=True)
        branch = (
            f"SELECT {number} AS probe, {columns} FROM json_each('{{listed}}') AS probes "
            f"CROSS JOIN {runs.name} AS found WHERE found.rowid IN ({_template(rowids, dialect)})"
        ).format

        def write(probes: Sequence[Probe]) -> str:
            by_limit = defaultdict(list)
            for n, (limit, *start) in enumerate(probes):
                by_limit[limit].append([n, *start])
            return " UNION ALL ".join(
                branch(limit=limit, listed=compact(listed).replace("'", "''"))
                for limit, listed in by_limit.items()
            )

        return write
