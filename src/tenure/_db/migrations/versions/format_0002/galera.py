"""For a Galera cluster: a column that the fence can change, and the node of each worker."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import counter, word


def upgrade(changes: Changes) -> None:
    changes.add_columns("runs", counter("fences"))
    changes.add_columns("workers", word("node"))
