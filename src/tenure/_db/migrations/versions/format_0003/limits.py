"""Limits that jobs share: their pauses, their values' counters, and what workers publish."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, text

ORDER = 96


def upgrade(changes: Changes) -> None:
    changes.add_columns("limit_locks", big("paused_until"), big("expires_at"))
    changes.add_index("limit_locks", "expires", "expires_at", where="expires_at IS NOT NULL")
    changes.add_columns("workers", text("limits"))
