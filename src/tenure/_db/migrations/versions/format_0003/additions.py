"""New columns and tables, for which no row is converted."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, binary, counter, payload, text, word


def upgrade(changes: Changes) -> None:
    _children(changes)
    _files(changes)
    _output(changes)
    _replay(changes)


def _children(changes: Changes) -> None:
    """Which item of a map each child is for, and whether it was joined."""
    changes.add_columns("children", payload("item"), big("joined"))


def _files(changes: Changes) -> None:
    """Result files that are stored in the database, and those that a loop writes in parts."""
    changes.add_columns(
        "files",
        word("parts_id", 32),
        word("loop_hash", 32),
        counter("incomplete"),
        text("first_step"),
    )
    changes.add_table(
        "file_parts",
        word("parts_id", 32, primary_key=True),
        big("start", primary_key=True),
        big("size", nullable=False),
        word("piece", 32, nullable=False),
    )
    changes.add_table(
        "file_chunks",
        word("file_id", 32, primary_key=True),
        word("piece", 32, primary_key=True),
        big("start", primary_key=True),
        binary("data", nullable=False),
    )


def _output(changes: Changes) -> None:
    """What jobs emit."""
    changes.add_columns("runs", big("output_settled"))
    changes.add_table(
        "output",
        word("run_id", 32, primary_key=True),
        big("last_seq", primary_key=True),
        big("first_seq", nullable=False),
        big("end_byte", nullable=False),
        word("work", 32, nullable=False),
        text("step"),
        big("reached", nullable=False),
        big("withdrawn_by"),
        payload("content", nullable=False),
    )


def _replay(changes: Changes) -> None:
    """The order of a run's records, the code that made them, and the errors that its job caught."""
    # An older record keeps an empty `ordinal`, and is put in order by its time.
    changes.add_columns(
        "checkpoints",
        big("ordinal"),
        word("source_digest", 32),
        word("standing", 16),
        counter("try_number"),
    )
