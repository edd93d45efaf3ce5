"""Why a worker's runners cannot start."""

from tenure._db.migrations.changes import Changes, text


def upgrade(changes: Changes) -> None:
    changes.add_columns("workers", text("fault"))
