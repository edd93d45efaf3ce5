"""How many of a schedule's runs in a row have failed."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import counter


def upgrade(changes: Changes) -> None:
    changes.add_columns("schedules", counter("failed_before"))
