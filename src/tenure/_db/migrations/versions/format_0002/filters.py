"""Indexes for listing runs by job, queue, status and reason, and for finding a run's reruns."""

from tenure._db.migrations.changes import Changes


def upgrade(changes: Changes) -> None:
    # It leaves out the status on purpose. MySQL has no partial indexes, and would have to move
    # the entry at every claim and every end. The reason stays null all through a plain success.
    changes.add_index("runs", "outcome", "job queue reason id", where="finished_at IS NOT NULL")
    changes.add_index("runs", "rerun_of", "rerun_of", where="rerun_of IS NOT NULL")
