"""What a run's row, its events and its result stored in roundabout ways."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import text, word

_NEVER = 253_370_764_800_000_000
_ACTIVE = ("pending", "waiting", "running", "cancel_requested", "needs_review")
_FINAL = ("completed", "failed", "cancelled", "timed_out")
# A parent that is made to end first waits for its children. Its row tells how it ended.
_ACTION = """
    CASE CASE WHEN status = 'waiting' THEN (
        SELECT run.status FROM tenure_runs run WHERE run.id = tenure_events.run_id
    ) ELSE status END
    WHEN 'pending' THEN 'resume' WHEN 'failed' THEN 'fail' WHEN 'cancelled' THEN 'cancel'
    ELSE CASE WHEN note IN ('fail', 'cancel') THEN note END END
""".strip()


def upgrade(changes: Changes) -> None:
    _waiting_status(changes)
    _meta(changes)
    _event_details(changes)
    _results(changes)


def _status_among(changes: Changes, statuses: tuple[str, ...]) -> str:
    if changes.database != "postgresql":
        return f"status IN {statuses}"
    # PostgreSQL reads a check anew for each statement, and one constant is quicker than a list.
    return f"status = ANY ('{{{','.join(statuses)}}}')"


def _waiting_status(changes: Changes) -> None:
    """`waiting` becomes a status. It was stored as `pending`, with a `due_at` that never comes."""
    active, final = (_status_among(changes, statuses) for statuses in (_ACTIVE, _FINAL))
    state = f"{active} OR ({final} AND active_key IS NULL)"
    changes.set_check("runs", "state", state)
    changes.execute(
        "UPDATE tenure_runs SET status = 'waiting' "
        f"WHERE status = 'pending' AND due_at = {_NEVER} AND waiting IS NOT NULL",
        "UPDATE tenure_runs SET due_at = real_due_at WHERE real_due_at <> due_at",
        "UPDATE tenure_events SET status = 'waiting' WHERE waiting = 1",
    )
    changes.drop_columns("runs", "real_due_at")
    changes.drop_columns("events", "waiting")


def _meta(changes: Changes) -> None:
    """A run's `meta` gets its own column. It was the last member of the trace context's JSON."""
    changes.add_columns("runs", text("meta"))
    # The text is cut, since the databases' JSON functions would reorder keys and round numbers.
    mysql = changes.database in ("mysql", "mariadb")
    find = "strpos" if changes.database == "postgresql" else "instr"
    at, length = f"""{find}(context, '"meta":')""", "char_length" if mysql else "length"
    before = f"substr(context, 1, {at} - 2)"
    closed = f"concat({before}, '}}')" if mysql else f"{before} || '}}'"
    # MySQL assigns from left to right, so `meta` must come first.
    changes.execute(
        f"UPDATE tenure_runs SET meta = substr(context, {at} + 7, {length}(context) - {at} - 7), "
        f"context = CASE WHEN {at} > 2 THEN {closed} END WHERE {at} > 0"
    )


def _event_details(changes: Changes) -> None:
    """An event gets a `detail` for what code used to read out of its note."""
    changes.add_columns("events", word("detail", 32))
    changes.execute(
        f"UPDATE tenure_events SET detail = {_ACTION} WHERE kind = 'recovered'",
        "UPDATE tenure_events SET detail = 'invalid_arguments' "
        "WHERE kind = 'released' AND substr(note, 1, 17) = 'Left for a worker'",
    )


def _results(changes: Changes) -> None:
    """A result is one text: its JSON and, after a tab, the note that had a column of its own."""
    results = changes.table("results")
    whole = results.c.value.concat("\t").concat(results.c.correction)
    changes.execute(results.update().where(results.c.correction.is_not(None)).values(value=whole))
    changes.drop_columns("results", "correction")
