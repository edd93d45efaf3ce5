"""The second format. It only added to the first, and `tenure_version` went on saying 0001."""

import sqlalchemy as sa

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, sequence, text, word


def upgrade(changes: Changes) -> None:
    # This order gives the order of the columns.
    failed_evictions(changes)
    # How many of a schedule's runs in a row have failed.
    changes.add_columns("schedules", counter("failed_before"))
    failures(changes)
    filters(changes)
    galera(changes)
    # What makes a result the same as it was returned, where its JSON alone would not.
    changes.add_columns("results", text("correction"))
    schedules(changes)
    starts(changes)
    trees(changes)
    turns(changes)
    # Why a worker's runners cannot start.
    changes.add_columns("workers", text("fault"))


def failed_evictions(changes: Changes) -> None:
    """Stale transactions that could not be ended, for `doctor` to show."""
    changes.add_table(
        "failed_evictions",
        word("lock_name", primary_key=True),
        big("at", nullable=False),
        text("cause", nullable=False),
    )


def failures(changes: Changes) -> None:
    """The cause of each attempt that raised, and the failed runs by job and kind of error."""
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


def filters(changes: Changes) -> None:
    """Indexes for listing runs by job, queue, status and reason, and for finding a run's reruns."""
    # It leaves out the status on purpose. MySQL has no partial indexes, and would have to move
    # the entry at every claim and every end. The reason stays null all through a plain success.
    changes.add_index("runs", "outcome", "job queue reason id", where="finished_at IS NOT NULL")
    changes.add_index("runs", "rerun_of", "rerun_of", where="rerun_of IS NOT NULL")


def galera(changes: Changes) -> None:
    """For a Galera cluster: a column that the fence can change, and the node of each worker."""
    changes.add_columns("runs", counter("fences"))
    changes.add_columns("workers", word("node"))


def schedules(changes: Changes) -> None:
    """Schedules that are kept in the database, and pausing those that are declared in code."""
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


def starts(changes: Changes) -> None:
    """Tags, `start_by`, and the lines of runs that wait for a key."""
    # `has_line` marks a key's holder whose end must look at the key's line.
    changes.add_columns(
        "runs", text("tags"), big("start_by"), word("if_running", 8), big("has_line")
    )
    changes.add_table("tags", word("tag", primary_key=True), word("run_id", 32, primary_key=True))
    changes.add_index("tags", "run", "run_id")

    # With an index on `seq` alone, PostgreSQL would walk one long line in search of another.
    postgres = changes.database == "postgresql"
    changes.add_table(
        "lines",
        sa.Column("seq", sa.BigInteger, sa.Identity()) if postgres else sequence(),
        word("run_id", 32, nullable=False, primary_key=postgres),
        word("key_hash", 32, nullable=False),
        # Each of these two repeats `key_hash` or is null, so that its index finds just those rows.
        word("unsettled", 32),
        word("follower", 32),
        word("terms", 32),
        big("latest_due"),
        counter("replaces"),
    )
    changes.add_index("lines", "key", "key_hash seq")
    for column in ("unsettled", "follower"):
        changes.add_index("lines", column, f"{column} seq", where=f"{column} IS NOT NULL")
    if not postgres:
        changes.add_index("lines", "run", "run_id")

    changes.add_table(
        "requests",
        word("request_key", 32, primary_key=True),
        word("request_args", 32, nullable=False),
        word("run_id", 32, nullable=False),
    )
    changes.add_index("requests", "run", "run_id")


def trees(changes: Changes) -> None:
    """Runs that wait, their children and their signals."""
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


def turns(changes: Changes) -> None:
    """The index by which a claim steps from one partition's due runs to the next partition's."""
    # As in the index of ready runs, `ready` comes first except on PostgreSQL.
    columns = "lane rank partition_key due_at id"
    changes.add_index(
        "runs",
        "turns",
        columns if changes.database == "postgresql" else f"ready {columns}",
        where="ready = 1 AND partition_key IS NOT NULL",
    )
