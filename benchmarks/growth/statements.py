"""Capturing the statements that Tenure really sends, and asking the database for their plans."""

import json
import re
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psycopg
import pymysql
import sqlalchemy as sa

_PLANNED = re.compile(r"\s*(SELECT|UPDATE|DELETE|WITH)\b.*\btenure_", re.IGNORECASE | re.DOTALL)


class _Cursor(sqlite3.Cursor):
    """Unlike its base, it can be patched."""


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


def log_to(path: Path) -> ExitStack:
    """Appends a line for each statement of this process, until the result is closed.

    It listens at the drivers, since the store bypasses SQLAlchemy's events. Of SQLite's
    connections, it hears those that open from now on.
    """

    def logging(execute: Callable[..., Any]) -> Callable[..., Any]:
        def logged(cursor: Any, statement: Any, *params: Any, **options: Any) -> Any:
            line = json.dumps([str(statement), params[0] if params else None], default=str)
            with path.open("ab", buffering=0) as file:
                file.write(f"{line}\n".encode())
            return execute(cursor, statement, *params, **options)

        return logged

    patches = ExitStack()
    for cursor in (psycopg.Cursor, pymysql.cursors.Cursor, _Cursor):
        patches.enter_context(patch.object(cursor, "execute", logging(cursor.execute)))
    connect = partial(sqlite3.dbapi2.connect, factory=_Connection)
    patches.enter_context(patch.object(sqlite3.dbapi2, "connect", connect))
    return patches


def distinct(path: Path) -> dict[str, Any]:
    """Each statement that has a plan, with the first parameters that it was given."""
    found: dict[str, tuple[str, Any]] = {}
    for statement, params in map(json.loads, path.read_text().splitlines()):
        if _PLANNED.match(statement):
            shape = re.sub(r"(%\(\w+\)s(::\w+)?|%s|\?)(, )?", "", statement)  # Any length of list.
            found.setdefault(
                shape, (statement, tuple(params) if type(params) is list else params or ())
            )
    return dict(found.values())


def plan(engine: sa.Engine, statement: str, params: Any) -> tuple[list[str], bool]:
    """Its lines, and whether it reads all the runs, by the table or by an index."""
    with engine.connect() as db:  # Rolls back, since ANALYZE runs the statement.
        if engine.dialect.name == "postgresql":
            really = "INSERT" not in statement  # Its row is there already.
            rows = db.exec_driver_sql(f"EXPLAIN (ANALYZE {really}, COSTS OFF) {statement}", params)
            lines = [line[:200] for (line,) in rows]
            scan = r"Seq Scan on tenure_runs(?!.*never executed)|Removed by Filter: \d{5}"
        elif engine.dialect.name == "sqlite":
            lines = [
                r.detail for r in db.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", params)
            ]
            scan = r"SCAN tenure_runs"
        else:
            rows = db.exec_driver_sql(f"EXPLAIN {statement}", params)
            lines = [f"{r.table}: {r.type} key={r.key} rows={r.rows} {r.Extra or ''}" for r in rows]
            scan = r"tenure_runs\w*: ((ALL|index) .* rows=\d{4}|.* rows=\d{5}.*filesort)"
    return lines, any(re.search(scan, line) for line in lines)
