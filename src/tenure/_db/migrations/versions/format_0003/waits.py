"""What waiting runs wait for, by named fields; one timer; and one list of runs to look at again."""

import json
from typing import Any

from tenure._db.migrations.changes import Changes
from tenure._db.tables import sequence, text, word

_POSITIONS = ("kind", "name", "until", "children", "tolerate", "unwatched", "signals_seen")
"""Format 0002 stored a wait as a list of these."""
_OWN_FIELDS = {
    "children": ("children", "unwatched"),
    "map": ("tolerate",),
    "signal": ("signals_seen",),
}
_FINAL = "('completed', 'failed', 'cancelled', 'timed_out')"


def upgrade(changes: Changes) -> None:
    _forget_ended_runs(changes)
    changes.execute(
        "UPDATE tenure_runs SET wake_at = "
        "(SELECT alarm_at FROM tenure_waits WHERE run_id = tenure_runs.id) "
        "WHERE id IN (SELECT run_id FROM tenure_waits WHERE alarm_at IS NOT NULL)",
        # A run in line had a row only for that time.
        "DELETE FROM tenure_waits WHERE waits IS NULL AND outcome IS NULL",
    )
    end = [word("end_status", 16), word("end_event", 32), word("end_reason", 32)]
    changes.add_columns("waits", *end, text("end_message"))
    changes.convert("waits", "waits outcome", _by_name)
    changes.drop_index("waits", "alarm_at")
    changes.drop_columns("waits", "alarm_at", "outcome")

    changes.add_table(
        "revisits",
        sequence(),
        word("run_id", 32, nullable=False),
        text("children"),
        word("key_hash", 32),
    )
    changes.add_index("revisits", "key", "key_hash seq")
    _list_what_was_missed(changes)
    changes.drop_table("nudges")
    changes.drop_index("children", "sweep")
    changes.execute("UPDATE tenure_lines SET unsettled = NULL WHERE terms IS NULL")

    changes.rename_columns("lines", unsettled="challenger", terms="signature")
    changes.rename_index("lines", "unsettled", "challenger")
    changes.rename_columns("children", told="cancel_level", place="position")
    changes.rename_index("children", "place", "position")


def _by_name(row: Any) -> dict[str, Any]:
    waits = []
    for values in json.loads(row.waits or "[]"):
        wait = dict(zip(_POSITIONS, values, strict=False))
        kept = ("kind", "name", "until", *_OWN_FIELDS.get(wait["kind"], ()))
        waits.append({name: wait[name] for name in kept if name in wait})
    end = json.loads(row.outcome) if row.outcome else [None] * 4
    columns = dict(zip(("end_status", "end_event", "end_reason", "end_message"), end, strict=True))
    return columns | {"waits": json.dumps(waits) if waits else None}


def _forget_ended_runs(changes: Changes) -> None:
    """A process of format 0001 could end or purge a waiting run, and leave its other rows."""
    changes.execute(
        *(
            "UPDATE tenure_runs SET waiting = NULL "
            f"WHERE id IN (SELECT run_id FROM tenure_{table}) AND status <> 'waiting'"
            for table in ("waits", "lines")
        ),
        "DELETE FROM tenure_waits WHERE NOT EXISTS "
        "(SELECT 1 FROM tenure_runs r WHERE r.id = tenure_waits.run_id AND r.status = 'waiting')",
        "DELETE FROM tenure_lines WHERE NOT EXISTS (SELECT 1 FROM tenure_runs r "
        "WHERE r.id = tenure_lines.run_id AND (r.waiting = 'line' OR r.active_key IS NOT NULL))",
    )


def _list_what_was_missed(changes: Changes) -> None:
    """Such a process also ended runs without telling their parents, their children or their lines.

    Workers of format 0002 swept for these. Now each is listed, for a worker to look at once.
    """
    entries = f"""
        SELECT run_id, children, NULL AS key_hash FROM tenure_nudges
        UNION ALL
        SELECT c.parent, c.run_id, NULL FROM tenure_children c
        LEFT JOIN tenure_runs r ON r.id = c.run_id LEFT JOIN tenure_runs p ON p.id = c.parent
        WHERE c.state IN ('live', 'review') AND (
            c.state = 'review' OR r.status = 'needs_review' OR r.reason = 'child_needs_review'
            OR r.id IS NULL OR r.status IN {_FINAL} OR p.id IS NULL OR p.status IN {_FINAL})
        UNION ALL
        SELECT MIN(l.run_id), NULL, l.key_hash FROM tenure_lines l
        WHERE l.unsettled IS NOT NULL OR NOT EXISTS (
            SELECT 1 FROM tenure_runs r WHERE r.active_key = l.key_hash AND r.has_line IS NOT NULL)
        GROUP BY l.key_hash
    """
    columns = values = "run_id, children, key_hash"
    if changes.database != "postgresql":
        # MySQL's counter would skip the numbers of a try that was killed.
        columns, values = f"seq, {columns}", f"ROW_NUMBER() OVER (ORDER BY {values}), {values}"
    changes.execute(f"INSERT INTO tenure_revisits ({columns}) SELECT {values} FROM ({entries}) e")
