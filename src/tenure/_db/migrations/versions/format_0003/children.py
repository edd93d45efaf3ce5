"""What a parent knows of each child: which item of a map it is for, and whether it was joined."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, payload


def upgrade(changes: Changes) -> None:
    changes.add_columns("children", payload("item"), big("joined"))
