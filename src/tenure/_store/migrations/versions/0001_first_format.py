"""The first format.

DDL commits at once on MySQL, so every statement here can be repeated after a crash.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

STATUSES = (
    "'pending', 'running', 'cancel_requested', 'needs_review', "
    "'completed', 'failed', 'cancelled', 'timed_out'"
)
FINAL = "'completed', 'failed', 'cancelled', 'timed_out'"


def word(name: str, length: int = 255, **options: Any) -> sa.Column[str]:
    kind = sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")
    return sa.Column(name, kind, **options)


def text(name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb"), **options)


def big(name: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, autoincrement=False, **options)


def counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, nullable=False, server_default=sa.text("0"))


def sequence() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def table(name: str, *parts: Any) -> None:
    dialect = op.get_bind().dialect
    options: dict[str, Any] = {}
    if dialect.name in ("mysql", "mariadb"):
        # The only collations that tell apart case, accents and trailing spaces.
        exact = "utf8mb4_nopad_bin" if getattr(dialect, "is_mariadb", 0) else "utf8mb4_0900_bin"
        settings = {"engine": "InnoDB", "charset": "utf8mb4", "collate": exact}
        options = {f"{dialect.name}_{option}": value for option, value in settings.items()}
    op.create_table(f"tenure_{name}", *parts, if_not_exists=True, **options)


def index(on: str, name: str, columns: str, *, where: str = "", unique: bool = False) -> None:
    name = f"tenure_{on}_{name}"
    if all(
        found["name"] != name for found in sa.inspect(op.get_bind()).get_indexes(f"tenure_{on}")
    ):
        partial = sa.text(where) if where else None
        op.create_index(
            name,
            f"tenure_{on}",
            columns.split(),
            unique=unique,
            postgresql_where=partial,
            sqlite_where=partial,
        )


def upgrade() -> None:
    runs()
    records()
    coordination()


def runs() -> None:
    table(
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
        sa.CheckConstraint(
            f"status IN ({STATUSES}) AND (active_key IS NULL OR status NOT IN ({FINAL}))",
            name="tenure_runs_state",
        ),
    )
    postgres = op.get_bind().dialect.name == "postgresql"
    # PostgreSQL drops a test that the index's own condition implies, and then could not seek past
    # `ready` as a first column. MySQL has no partial indexes, and needs it.
    turn = "lane rank due_at id"
    index("runs", "ready", turn if postgres else f"ready {turn}", where="ready = 1")
    index("runs", "status", "status job due_at")
    for column in ("active_key", "request_key"):
        index("runs", column, column, where=f"{column} IS NOT NULL", unique=True)
    for column in ("wake_at", "purge_at"):
        index("runs", column, column, where=f"{column} IS NOT NULL")
    for column in ("owner", "key_hash"):
        index("runs", column, f"{column} id", where=f"{column} IS NOT NULL")
    if postgres:
        # Claims step over dead index entries, so vacuum must not wait for a share of a big table.
        op.execute(
            "ALTER TABLE tenure_runs SET "
            "(autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000)"
        )


def records() -> None:
    table(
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
    table(
        "stages",
        sequence(),
        word("run_id", 32, nullable=False),
        counter("attempt"),
        word("name", nullable=False),
        big("began_at", nullable=False),
        big("ended_at", nullable=False),
    )
    table("results", word("run_id", 32, primary_key=True), text("value", nullable=False))
    table(
        "diagnostics",
        word("run_id", 32, primary_key=True),
        big("attempt", primary_key=True),
        text("trace", nullable=False),
        text("log", nullable=False),
    )
    table(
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
    table(
        "files",
        word("id", 32, primary_key=True),
        word("run_id", 32, nullable=False),
        word("name", nullable=False),
        text("location", nullable=False),
        big("size"),
        big("closed_at"),
    )
    for name in ("events", "stages", "files"):
        index(name, "run", "run_id")


def coordination() -> None:
    table(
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
    table("pauses", word("queue", primary_key=True), big("at", nullable=False))
    table("guards", word("name", primary_key=True), big("starts", nullable=False))
    table(
        "starts",
        word("job", primary_key=True),
        big("earlier", primary_key=True),
        big("at", nullable=False),
    )
    table(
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
    table(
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
    table(
        "locks",
        word("id", 32, primary_key=True),
        word("key", 32, nullable=False),
        text("name", nullable=False),
        big("at", nullable=False),
        text("process"),
        big("session"),
        counter("waiting"),
    )
    index("locks", "at", "at")
    table(
        "tokens",
        word("token_hash", 64, primary_key=True),
        word("name", nullable=False),
        counter("operator"),
        big("created_at", nullable=False),
    )
