"""What makes a result the same as it was returned, where its JSON alone would not."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import text


def upgrade(changes: Changes) -> None:
    changes.add_columns("results", text("correction"))
