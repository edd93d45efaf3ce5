"""Pending runs that are due in the year 9999 or later, which counts of the backlog missed."""

from tenure._db.migrations.changes import Changes

ORDER = 10
_FAR = 253_370_764_800_000_000


def upgrade(changes: Changes) -> None:
    # MySQL assigns from left to right, so `real_due_at` must come first.
    changes.execute(
        f"UPDATE tenure_runs SET real_due_at = due_at, due_at = {_FAR - 1} "
        f"WHERE status = 'pending' AND due_at >= {_FAR} AND waiting IS NULL"
    )
