"""Runs that wait, their children and their signals."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, sequence, text, word


def upgrade(changes: Changes) -> None:
    changes.add_columns(
        "runs",
        # A waiting run is stored as a pending one that is never due. `waiting` says for what kind
        # of thing, and `real_due_at` is the place in the queue that it gets back.
        word("waiting", 16),
        big("real_due_at"),
        word("parent", 32),
        word("root", 32),
        big("children"),
    )
    changes.add_columns("events", big("waiting"))
    changes.add_index("runs", "parent", "parent id", where="parent IS NOT NULL")

    changes.add_table(
        "waits",
        word("run_id", 32, primary_key=True),
        big("alarm_at"),
        text("waits"),
        text("outcome"),
    )
    changes.add_index("waits", "alarm_at", "alarm_at", where="alarm_at IS NOT NULL")

    changes.add_table(
        "children",
        word("run_id", 32, primary_key=True),
        word("parent", 32, nullable=False),
        word("name_hash", 32, nullable=False),
        counter("place"),
        word("state", 16, nullable=False),
        counter("told"),
    )
    changes.add_index("children", "place", "parent name_hash place")
    changes.add_index("children", "state", "parent state name_hash place")
    changes.add_index("children", "sweep", "state run_id", where="state IN ('live', 'review')")

    changes.add_table(
        "signals",
        word("run_id", 32, primary_key=True),
        word("name_hash", 32, primary_key=True),
        text("value"),
    )
    changes.add_table("nudges", sequence(), word("run_id", 32, nullable=False), text("children"))
