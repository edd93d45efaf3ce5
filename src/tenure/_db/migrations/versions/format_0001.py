"""The first format."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, counter, sequence, text, word

STATUSES = (
    "'pending', 'running', 'cancel_requested', 'needs_review', "
    "'completed', 'failed', 'cancelled', 'timed_out'"
)
FINAL = "'completed', 'failed', 'cancelled', 'timed_out'"


def upgrade(changes: Changes) -> None:
    runs(changes)
    records(changes)
    coordination(changes)


def runs(changes: Changes) -> None:
    changes.add_table(
        "runs",
        word("id", 32, primary_key=True),
        word("job", nullable=False),
        word("queue", nullable=False),
        word("status", 16, nullable=False),
        # The queue. A lane is a hash of job and queue; rank is the priority, negated; a run is
        # ready while it is pending and due; wake_at is when a pending run next needs a look.
        big("lane", nullable=False),
        counter("rank"),
        counter("ready"),
        big("created_at", nullable=False),
        big("due_at", nullable=False),
        big("deadline_at"),
        big("wake_at"),
        # What was asked for.
        word("owner"),
        text("args"),
        text("context"),
        word("on_interrupt", 8, nullable=False),
        big("budget"),
        counter("hooks"),
        text("key"),
        word("key_hash", 32),
        word("active_key", 32),
        word("partition_key", 32),
        word("request_key", 32),
        word("request_args", 32),
        word("rerun_of", 32),
        word("resumed_by", 32),
        word("lineage", 32),
        # The attempts.
        counter("attempt"),
        counter("failures"),
        counter("deaths"),
        word("worker", 32),
        big("started_at"),
        big("claimed_at"),
        big("spent"),
        counter("cancel"),
        word("cancel_by"),
        # Progress. `report` numbers the holder's reports, so that a late one changes nothing.
        big("report"),
        word("stage"),
        big("done"),
        big("total"),
        big("eta_low"),
        big("eta_high"),
        big("slow_at"),
        text("counts"),
        # The end, and what is kept after it.
        text("message"),
        word("reason", 32),
        big("finished_at"),
        big("keep_status", nullable=False),
        big("keep_result", nullable=False),
        big("keep_diagnostics", nullable=False),
        big("keep_least", nullable=False),
        big("purge_at"),
        counter("purged"),
        # Claims step over dead index entries, so vacuum must not wait for a share of a big table.
        postgres_options="autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000",
    )
    state = f"status IN ({STATUSES}) AND (active_key IS NULL OR status NOT IN ({FINAL}))"
    changes.set_check("runs", "state", state)
    postgres = changes.database == "postgresql"
    # PostgreSQL drops a test that the index's own condition implies, and then could not seek past
    # `ready` as a first column. MySQL has no partial indexes, and needs it.
    turn = "lane rank due_at id"
    changes.add_index("runs", "ready", turn if postgres else f"ready {turn}", where="ready = 1")
    changes.add_index("runs", "status", "status job due_at")
    for column in ("active_key", "request_key"):
        changes.add_index("runs", column, column, where=f"{column} IS NOT NULL", unique=True)
    for column in ("wake_at", "purge_at"):
        changes.add_index("runs", column, column, where=f"{column} IS NOT NULL")
    for column in ("owner", "key_hash"):
        changes.add_index("runs", column, f"{column} id", where=f"{column} IS NOT NULL")


def records(changes: Changes) -> None:
    changes.add_table(
        "events",
        sequence(),
        word("run_id", 32, nullable=False),
        counter("attempt"),
        big("at", nullable=False),
        word("kind", 32, nullable=False),
        word("status", 16, nullable=False),
        word("actor"),
        text("note"),
    )
    changes.add_table(
        "stages",
        sequence(),
        word("run_id", 32, nullable=False),
        counter("attempt"),
        word("name", nullable=False),
        big("began_at", nullable=False),
        big("ended_at", nullable=False),
    )
    changes.add_table(
        "results", word("run_id", 32, primary_key=True), text("value", nullable=False)
    )
    changes.add_table(
        "diagnostics",
        word("run_id", 32, primary_key=True),
        big("attempt", primary_key=True),
        text("trace", nullable=False),
        text("log", nullable=False),
    )
    changes.add_table(
        "checkpoints",
        word("run_id", 32, primary_key=True),
        word("name_hash", 32, primary_key=True),
        text("name", nullable=False),
        word("kind", 8, nullable=False),
        word("state", 16, nullable=False),
        text("value"),
        counter("attempt"),
        counter("sealed"),
        big("at", nullable=False),
    )
    changes.add_table(
        "files",
        word("id", 32, primary_key=True),
        word("run_id", 32, nullable=False),
        word("name", nullable=False),
        text("location", nullable=False),
        big("size"),
        big("closed_at"),
    )
    for name in ("events", "stages", "files"):
        changes.add_index(name, "run", "run_id")


def coordination(changes: Changes) -> None:
    changes.add_table(
        "workers",
        word("id", 32, primary_key=True),
        word("host", nullable=False),
        big("pid", nullable=False),
        text("jobs", nullable=False),
        text("queues", nullable=False),
        big("lease", nullable=False),
        big("started_at", nullable=False),
        big("beat_at", nullable=False),
        counter("draining"),
    )
    changes.add_table("pauses", word("queue", primary_key=True), big("at", nullable=False))
    changes.add_table("guards", word("name", primary_key=True), big("starts", nullable=False))
    changes.add_table(
        "starts",
        word("job", primary_key=True),
        big("earlier", primary_key=True),
        big("at", nullable=False),
    )
    changes.add_table(
        "tallies",
        big("minute", primary_key=True),
        word("name_hash", 32, primary_key=True),
        word("job", nullable=False),
        word("kind", 16, nullable=False),
        word("label", nullable=False),
        counter("bucket"),
        big("n", nullable=False),
        big("total", nullable=False),
    )
    changes.add_table(
        "schedules",
        word("job", primary_key=True),
        # The job's present name, which differs in the row of an alias; null once it has no `cron`.
        word("name"),
        text("expression", nullable=False),
        word("timezone", nullable=False),
        big("since", nullable=False),
        big("last_tick"),
        big("next_tick", nullable=False),
        word("last_run", 32),
        big("skipped", nullable=False),
        big("last_skipped"),
        text("skip_reason"),
    )
    # Only what the server cannot tell about its locks. Exclusion never depends on these rows.
    changes.add_table(
        "locks",
        word("id", 32, primary_key=True),
        word("key", 32, nullable=False),
        text("name", nullable=False),
        big("at", nullable=False),
        text("process"),
        big("session"),
        counter("waiting"),
    )
    changes.add_index("locks", "at", "at")
    changes.add_table(
        "tokens",
        word("token_hash", 64, primary_key=True),
        word("name", nullable=False),
        counter("operator"),
        big("created_at", nullable=False),
    )
