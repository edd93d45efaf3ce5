"""The order of a run's records, the code that made them, and the errors that its job caught."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, word


def upgrade(changes: Changes) -> None:
    # An older record keeps an empty `ordinal`, and is put in order by its time.
    changes.add_columns(
        "checkpoints",
        big("ordinal"),
        word("source_digest", 32),
        word("standing", 16),
        counter("try_number"),
    )
