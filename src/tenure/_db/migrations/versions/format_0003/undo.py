"""The end that a run is on its way to, and the records that have an undo or are one."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import word

ORDER = 25


def upgrade(changes: Changes) -> None:
    changes.add_columns("runs", word("ending", 16))
    changes.add_columns("checkpoints", word("undo_role", 8))
    changes.execute(
        "UPDATE tenure_runs SET ending = "
        "(SELECT end_status FROM tenure_waits WHERE run_id = tenure_runs.id) "
        "WHERE id IN (SELECT run_id FROM tenure_waits WHERE end_status <> 'completed')"
    )
