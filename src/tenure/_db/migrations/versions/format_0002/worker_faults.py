"""Why a worker's runners cannot start."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import text


def upgrade(changes: Changes) -> None:
    changes.add_columns("workers", text("fault"))
