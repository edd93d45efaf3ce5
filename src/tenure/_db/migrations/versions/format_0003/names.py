"""Plain names for tables and columns."""

from tenure._db.migrations.changes import Changes

ORDER = 95


def upgrade(changes: Changes) -> None:
    # This also stops an older attempt that was cut off, and still passes the fence, from recording.
    changes.rename_table("checkpoints", "records")
    changes.rename_table("tallies", "metrics")
    changes.rename_table("guards", "limit_locks")
    changes.rename_table("starts", "limit_starts")
    changes.rename_columns("limit_starts", job="name")
