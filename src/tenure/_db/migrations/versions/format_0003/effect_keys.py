"""Older formats made effect keys from the run's id itself. A run that has used any keeps them."""

from tenure._db.migrations.changes import Changes

ORDER = 96


def upgrade(changes: Changes) -> None:
    changes.execute(
        "UPDATE tenure_runs SET lineage = id WHERE lineage IS NULL "
        "AND id IN (SELECT run_id FROM tenure_records WHERE kind = 'effect')"
    )
