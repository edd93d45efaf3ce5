"""An exception's type gets a column, and `Failure`s with different texts get different groups."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.migrations.changes import Changes
from tenure._db.tables import word
from tenure._util.text import digest


def upgrade(changes: Changes) -> None:
    changes.add_columns("diagnostics", word("error_type"))
    changes.add_columns("failures", word("variant", 32))
    changes.add_index(
        "failures", "variant", "job kind variant at run_id", where="variant IS NOT NULL"
    )
    diagnostics, failures, runs = map(changes.table, ("diagnostics", "failures", "runs"))

    # A cause was the exception's type and then, if it had any, a colon and its text.
    cause = diagnostics.c.cause
    find = sa.func.strpos if changes.database == "postgresql" else sa.func.instr
    error_type = sa.func.substr(sa.func.substr(cause, 1, find(cause + ":", ":") - 1), 1, 255)
    changes.execute(sa.update(diagnostics).where(cause.is_not(None)).values(error_type=error_type))

    # Format 0001 stored no cause. For a Django task, a note in the trace named the type.
    def noted_type(row: Any) -> dict[str, str] | None:
        noted = re.findall(r"^[ |]*The task raised (?:builtins\.)?(\S+)$", row.trace, re.MULTILINE)
        return {"error_type": noted[-1][:255]} if noted else None

    unknown = "cause IS NULL AND trace LIKE '%The task raised %'"
    changes.convert("diagnostics", "trace", noted_type, where=unknown)

    def set_variants(db: StoreConnection, rows: Sequence[Any]) -> None:
        these = runs.c.id.in_([row.run_id for row in rows])
        found = db.rows(
            sa.select(runs.c.id, runs.c.message).where(these, runs.c.reason == "failure")
        )
        change = sa.update(failures).where(failures.c.run_id == sa.bindparam("run"))
        db.each(change, [{"run": id, "variant": digest(text or "")} for id, text in found])

    changes.each_batch("failures", "run_id", set_variants)
