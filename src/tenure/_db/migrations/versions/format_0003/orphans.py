"""Deletes what workers of the first format left behind, in tables that they did not know."""

from tenure._db.migrations.changes import Changes

ORDER = 10


def _missing(table: str, column: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM tenure_runs r WHERE r.id = tenure_{table}.{column})"


def upgrade(changes: Changes) -> None:
    changes.execute(
        *(
            f"DELETE FROM tenure_{table} WHERE {_missing(table, 'run_id')}"
            for table in ("signals", "waits", "tags", "requests", "failures")
        ),
        # A parent that still waits needs the row of a child that is gone, to be woken.
        "DELETE FROM tenure_children "
        f"WHERE {_missing('children', 'run_id')} AND {_missing('children', 'parent')}",
        "DELETE FROM tenure_failures "
        "WHERE run_id IN (SELECT rerun_of FROM tenure_runs WHERE rerun_of IS NOT NULL)",
    )
