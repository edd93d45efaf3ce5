"""Schedules that are kept in the database, and pausing those that are declared in code."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, text, word


def upgrade(changes: Changes) -> None:
    changes.add_table(
        "stored_schedules",
        word("id", primary_key=True),
        word("job", nullable=False),
        text("expression", nullable=False),
        word("timezone", nullable=False),
        # `owner` and `queue` repeat what `options` says, for queries.
        word("owner"),
        word("queue"),
        text("args", nullable=False),
        text("options", nullable=False),
        word("changed_by"),
        big("since", nullable=False),
        # Null while it is paused.
        big("next_tick"),
        big("last_tick"),
        word("last_run", 32),
        big("skipped", nullable=False),
        big("last_skipped"),
        text("skip_reason"),
    )
    changes.add_columns("stored_schedules", counter("failed_before"))
    # By job first, so that the overdue schedules of a job that is gone are in no worker's way.
    changes.add_index("stored_schedules", "due", "job next_tick")
    changes.add_index("stored_schedules", "owner", "owner id", where="owner IS NOT NULL")
    changes.add_columns("schedules", big("paused_until"), word("changed_by"))
