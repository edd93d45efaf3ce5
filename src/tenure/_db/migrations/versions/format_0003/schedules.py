"""Schedules in code and stored ones share one table, and a stored one's meta leaves its options."""

import json
from typing import Any

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, text, word

_PAUSED = 2**62
_COPIED = """
    id, job, expression, timezone, owner, queue, args, options, changed_by, since, next_tick,
    last_tick, last_run, failed_before, skipped, last_skipped, skip_reason
"""


def upgrade(changes: Changes) -> None:
    changes.rename_columns("schedules", job="id", paused_until="unpaused_at")
    changes.rename_columns("schedules", name="job")
    changes.add_columns(
        "schedules",
        word("source", 16),
        word("owner"),
        word("queue"),
        text("args"),
        text("meta"),
        text("options"),
        word("revision", 32),
        counter("in_force"),
        counter("broken"),
    )
    changes.execute(
        "UPDATE tenure_schedules SET source = 'code'",
        "UPDATE tenure_schedules SET in_force = 1 WHERE job IS NOT NULL",
        "UPDATE tenure_schedules SET job = id WHERE job IS NULL",
    )
    changes.alter_columns(
        "schedules",
        word("source", 16, nullable=False),
        word("job", nullable=False),
        big("next_tick"),
    )
    changes.set_primary_key("schedules", "id source")
    changes.execute(
        "UPDATE tenure_schedules SET next_tick = NULL, unpaused_at = NULL "
        f"WHERE unpaused_at = {_PAUSED}",
        f"INSERT INTO tenure_schedules (source, revision, in_force, {_COPIED}) "
        f"SELECT 'stored', '0', 1, {_COPIED} FROM tenure_stored_schedules",
        "UPDATE tenure_schedules SET broken = 1 "
        "WHERE skip_reason = 'its key or partition could not be worked out' "
        "OR substr(skip_reason, 1, 26) = 'its run could not be made:'",
    )
    changes.convert("schedules", "options", _move_meta, where="options IS NOT NULL")
    changes.drop_table("stored_schedules")
    # By job first, so that the overdue schedules of a job that is gone are in no worker's way.
    changes.add_index("schedules", "due", "job next_tick")
    changes.add_index("schedules", "owner", "owner id", where="owner IS NOT NULL")
    # Lists and doctor read the few schedules in code without passing the many stored ones.
    changes.add_index("schedules", "source", "source id")


def _move_meta(row: Any) -> dict[str, Any] | None:
    options = json.loads(row.options)
    if "meta" not in options:
        return None
    meta = options.pop("meta")
    return {
        "options": json.dumps(options, sort_keys=True),
        "meta": json.dumps(meta, separators=(",", ":")) if meta else None,
    }
