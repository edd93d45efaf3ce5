"""Capturing the statements that Tenure really sends, and asking the database for their plans."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

_EVENT = "before_cursor_execute"
_PLANNED = re.compile(r"\s*(SELECT|UPDATE|DELETE|WITH)\b.*\btenure_", re.IGNORECASE | re.DOTALL)


def log_to(path: Path) -> Callable[[], None]:
    """Appends a line for each statement of this process. Returns what stops that."""

    def log(db: Any, cursor: Any, statement: str, params: Any, context: Any, many: bool) -> None:
        with path.open("ab", buffering=0) as file:
            file.write(json.dumps([statement, params[0] if many else params]).encode() + b"\n")

    sa.event.listen(sa.Engine, _EVENT, log)
    return lambda: sa.event.remove(sa.Engine, _EVENT, log)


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
            rows = db.exec_driver_sql(f"EXPLAIN (ANALYZE, COSTS OFF) {statement}", params)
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
            scan = r"tenure_runs\w*: (ALL|index) .* rows=\d{4}"
    return lines, any(re.search(scan, line) for line in lines)
