"""The third format."""

from tenure._db.migrations.changes import Changes
from tenure._db.migrations.versions.format_0003 import (
    additions,
    conversions,
    failures,
    runs,
    schedules,
    waits,
)


def shut_out_older(changes: Changes) -> None:
    """Runs before all other steps of an upgrade, so that none of them meets an older process.

    A process checks the format only once. What stops one that is already up is that its statements
    name columns which are gone. So these three names must never come back.
    """
    # Every older start and end names the first of these, and every claim the second.
    changes.rename_columns("runs", keep_least="keep_shortest", claimed_at="attempt_began_at")
    changes.rename_columns("workers", started_at="registered_at")
    # This sorts between the two formats, so neither one's processes use a half-done upgrade.
    changes.shut_out_older("0002+")
    changes.drop_table_if_present("revision")
    # A worker that was only cut off must now register again, which fails, and so its jobs pause.
    changes.execute("DELETE FROM tenure_workers")


def upgrade(changes: Changes) -> None:
    conversions.payloads(changes)
    additions.upgrade(changes)
    conversions.kinds(changes)
    conversions.orphans(changes)
    runs.upgrade(changes)
    failures.upgrade(changes)
    waits.upgrade(changes)
    conversions.undo(changes)
    additions.messages(changes)
    schedules.upgrade(changes)
    conversions.names(changes)
    # From here on, tables have their new names.
    conversions.effect_keys(changes)
    additions.limits(changes)
    additions.record_indexes(changes)
