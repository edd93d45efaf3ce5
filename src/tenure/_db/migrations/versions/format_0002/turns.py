"""The index by which a claim steps from one partition's due runs to the next partition's."""

from tenure._db.migrations.changes import Changes


def upgrade(changes: Changes) -> None:
    # As in the index of ready runs, `ready` comes first except on PostgreSQL.
    columns = "lane rank partition_key due_at id"
    changes.add_index(
        "runs",
        "turns",
        columns if changes.database == "postgresql" else f"ready {columns}",
        where="ready = 1 AND partition_key IS NOT NULL",
    )
