"""An event gets a `detail` for what code used to read out of its note."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import word

ORDER = 17

# A parent that is made to end first waits for its children. Its row tells how it ended.
_ACTION = """
    CASE CASE WHEN status = 'waiting' THEN (
        SELECT run.status FROM tenure_runs run WHERE run.id = tenure_events.run_id
    ) ELSE status END
    WHEN 'pending' THEN 'resume' WHEN 'failed' THEN 'fail' WHEN 'cancelled' THEN 'cancel'
    ELSE CASE WHEN note IN ('fail', 'cancel') THEN note END END
""".strip()


def upgrade(changes: Changes) -> None:
    changes.add_columns("events", word("detail", 32))
    changes.execute(
        f"UPDATE tenure_events SET detail = {_ACTION} WHERE kind = 'recovered'",
        "UPDATE tenure_events SET detail = 'invalid_arguments' "
        "WHERE kind = 'released' AND substr(note, 1, 17) = 'Left for a worker'",
    )
