"""Which encryption keys are in use."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, text


def upgrade(changes: Changes) -> None:
    changes.add_table(
        "encryption",
        big("id", primary_key=True),
        text("in_use", nullable=False),
        text("retired", nullable=False),
        big("retired_at", nullable=False),
    )
