"""`waiting` becomes a status. It was stored as `pending`, with a `due_at` that never comes."""

from tenure._db.migrations.changes import Changes

ORDER = 15
_NEVER = 253_370_764_800_000_000
_ACTIVE = "'pending', 'waiting', 'running', 'cancel_requested', 'needs_review'"
_FINAL = "'completed', 'failed', 'cancelled', 'timed_out'"


def upgrade(changes: Changes) -> None:
    state = f"status IN ({_ACTIVE}) OR (status IN ({_FINAL}) AND active_key IS NULL)"
    changes.set_check("runs", "state", state)
    changes.execute(
        "UPDATE tenure_runs SET status = 'waiting' "
        f"WHERE status = 'pending' AND due_at = {_NEVER} AND waiting IS NOT NULL",
        "UPDATE tenure_runs SET due_at = real_due_at WHERE real_due_at <> due_at",
        "UPDATE tenure_events SET status = 'waiting' WHERE waiting = 1",
    )
    changes.drop_columns("runs", "real_due_at")
    changes.drop_columns("events", "waiting")
