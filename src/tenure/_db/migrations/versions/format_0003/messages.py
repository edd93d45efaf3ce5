"""Messages, and what races, restarts and the notes of waits need to store."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, payload, sequence, word

ORDER = 30


def upgrade(changes: Changes) -> None:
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
