"""Result files that are stored in the database, and those that a loop writes in parts."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, binary, counter, text, word


def upgrade(changes: Changes) -> None:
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
