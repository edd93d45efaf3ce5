"""A run's `meta` gets its own column. It was the last member of the trace context's JSON."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import text

ORDER = 16


def upgrade(changes: Changes) -> None:
    changes.add_columns("runs", text("meta"))
    # The text is cut, since the databases' JSON functions would reorder keys and round numbers.
    mysql = changes.database in ("mysql", "mariadb")
    find = "strpos" if changes.database == "postgresql" else "instr"
    at, length = f"""{find}(context, '"meta":')""", "char_length" if mysql else "length"
    before = f"substr(context, 1, {at} - 2)"
    closed = f"concat({before}, '}}')" if mysql else f"{before} || '}}'"
    # MySQL assigns from left to right, so `meta` must come first.
    changes.execute(
        f"UPDATE tenure_runs SET meta = substr(context, {at} + 7, {length}(context) - {at} - 7), "
        f"context = CASE WHEN {at} > 2 THEN {closed} END WHERE {at} > 0"
    )
