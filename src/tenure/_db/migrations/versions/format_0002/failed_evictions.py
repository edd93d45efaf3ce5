"""Stale transactions that could not be ended, for `doctor` to show."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, text, word


def upgrade(changes: Changes) -> None:
    changes.add_table(
        "failed_evictions",
        word("lock_name", primary_key=True),
        big("at", nullable=False),
        text("cause", nullable=False),
    )
