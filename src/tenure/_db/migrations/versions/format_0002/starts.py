"""Tags, `start_by`, and the lines of runs that wait for a key."""

import sqlalchemy as sa

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, sequence, text, word


def upgrade(changes: Changes) -> None:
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
