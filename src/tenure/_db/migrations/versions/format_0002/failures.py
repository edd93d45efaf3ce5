"""The cause of each attempt that raised, and the failed runs by job and kind of error."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, text, word


def upgrade(changes: Changes) -> None:
    changes.add_columns("diagnostics", text("cause"))
    # A table of its own: on MySQL, an index on the runs would have an entry for every success.
    changes.add_table(
        "failures",
        word("run_id", 32, primary_key=True),
        word("job", nullable=False),
        word("kind", nullable=False),
        big("at", nullable=False),
    )
    changes.add_index("failures", "group", "job kind at run_id")
