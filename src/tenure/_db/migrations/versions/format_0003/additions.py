"""New columns and tables, for which no row is converted."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, binary, counter, payload, sequence, text, word


def upgrade(changes: Changes) -> None:
    _children(changes)
    _files(changes)
    _output(changes)
    _replay(changes)
    _encryption(changes)
    _published_jobs(changes)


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


def _encryption(changes: Changes) -> None:
    """Which encryption keys are in use."""
    changes.add_table(
        "encryption",
        big("id", primary_key=True),
        text("in_use", nullable=False),
        text("retired", nullable=False),
        big("retired_at", nullable=False),
    )


def _published_jobs(changes: Changes) -> None:
    """Workers publish their jobs, so that a process without the code can start them."""
    changes.add_table(
        "published_jobs",
        word("name", primary_key=True),
        word("worker", 32, primary_key=True),
        word("job", nullable=False),
        word("queue", nullable=False),
        payload("description", nullable=False),
        word("version", 64, nullable=False),
        big("version_since", nullable=False),
        big("published_at", nullable=False),
    )


def messages(changes: Changes) -> None:
    """Messages, and what races, restarts and the notes of waits need to store."""
    changes.add_table(
        "messages",
        sequence(),
        word("run_id", 32, nullable=False),
        word("key_hash", 32),
        payload("value", nullable=False),
        word("actor"),
        big("at", nullable=False),
        big("for_next_run"),
    )
    changes.add_index("messages", "run", "run_id seq")
    changes.add_index("messages", "key", "key_hash seq")
    changes.add_columns("runs", big("receives"))
    changes.add_table(
        "slow_replays",
        word("run_id", 32, primary_key=True),
        counter("attempt"),
        big("took", nullable=False),
    )
    changes.add_columns("requests", big("sent_at"))
    changes.drop_index("requests", "run")
    changes.add_index("requests", "run", "run_id sent_at")
    changes.add_columns("revisits", big("has_messages"))
    changes.add_columns("signals", big("at"), big("received"))
    changes.add_columns("waits", payload("note"))


def limits(changes: Changes) -> None:
    """Limits that jobs share: their pauses, their values' counters, and what workers publish."""
    changes.add_columns("limit_locks", big("paused_until"), big("expires_at"))
    changes.add_index("limit_locks", "expires", "expires_at", where="expires_at IS NOT NULL")
    changes.add_columns("workers", text("limits"))


def record_indexes(changes: Changes) -> None:
    """Indexes from which a page of a run's records, or its undos, is read however many it has."""
    changes.add_index("records", "order", "run_id ordinal")
    changes.add_index("records", "undo", "run_id undo_role ordinal", where="undo_role IS NOT NULL")
