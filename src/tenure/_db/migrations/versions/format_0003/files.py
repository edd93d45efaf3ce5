"""Result files that are stored in the database, and those that a loop writes in parts."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from tenure._db.migrations.changes import Changes, big, counter, text, word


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
    binary = sa.LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql", "mariadb")
    changes.add_table(
        "file_chunks",
        word("file_id", 32, primary_key=True),
        word("piece", 32, primary_key=True),
        big("start", primary_key=True),
        sa.Column("data", binary, nullable=False),
    )
