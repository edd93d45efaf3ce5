"""Workers publish their jobs, so that a process without the code can start them."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, payload, word


def upgrade(changes: Changes) -> None:
    changes.add_table(
        "published_jobs",
        word("name", primary_key=True),
        word("worker", 32, primary_key=True),
        word("job", nullable=False),
        word("queue", nullable=False),
        payload("description", nullable=False),
        word("version", 64, nullable=False),
        big("version_since", nullable=False),
        big("published_at", nullable=False),
    )
