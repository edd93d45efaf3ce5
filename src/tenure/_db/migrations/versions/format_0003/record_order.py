"""An index from which a page of a run's records is read, however many the run has."""

from tenure._db.migrations.changes import Changes

ORDER = 96


def upgrade(changes: Changes) -> None:
    changes.add_index("records", "order", "run_id ordinal")
