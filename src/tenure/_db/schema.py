"""The tables, as queries see them. Lengths, defaults and indexes are in `migrations/`.

Times and durations are microseconds; times come from the database's clock. JSON is text. There
are no foreign keys: on InnoDB, one would lock the run's row for the length of a job's transaction.
"""

from __future__ import annotations

from sqlalchemy import BigInteger, Column, FetchedValue, LargeBinary, MetaData, String, Table

VERSION = "0003"
VERSION_TABLE = "tenure_version"
REVISION_TABLE = "tenure_revision"
PROGRESS_TABLE = "tenure_migration"

metadata = MetaData()

# SQLAlchemy adapts each instance of a type to each engine, so columns and parameters share two.
TEXT, NUMBER = String(), BigInteger()


def _table(name: str, key: str, *, text: str, numbers: str = "") -> Table:
    kinds = dict.fromkeys(text.split(), TEXT) | dict.fromkeys(numbers.split(), NUMBER)
    # Told that `seq` counts up, SQLAlchemy would fetch its sequence by an unqualified name.
    columns = (
        Column(
            column,
            kind,
            primary_key=column in key.split(),
            autoincrement=False,
            server_default=FetchedValue() if column == "seq" else None,
        )
        for column, kind in kinds.items()
    )
    return Table(f"tenure_{name}", metadata, *columns, implicit_returning=False)


runs = _table(
    "runs",
    "id",
    text="""
        id job queue status owner args context on_interrupt
        key key_hash active_key partition_key request_key request_args
        tags if_running
        worker stage counts message reason cancel_by rerun_of resumed_by lineage
        waiting parent root
    """,
    numbers="""
        lane rank ready attempt failures deaths cancel hooks budget spent
        start_by has_line
        report done total eta_low eta_high slow_at
        created_at due_at deadline_at wake_at started_at attempt_began_at finished_at
        keep_status keep_result keep_diagnostics keep_shortest purge_at purged fences
        real_due_at children
    """,
)
events = _table(
    "events", "seq", text="run_id kind status actor note", numbers="seq attempt at waiting"
)
stages = _table("stages", "seq", text="run_id name", numbers="seq attempt began_at ended_at")
results = _table("results", "run_id", text="run_id value")
diagnostics = _table(
    "diagnostics", "run_id attempt", text="run_id trace log cause", numbers="attempt"
)
failures = _table("failures", "run_id", text="run_id job kind", numbers="at")
checkpoints = _table(
    "checkpoints",
    "run_id name_hash",
    text="run_id name_hash name kind state value source_digest standing",
    numbers="attempt sealed at ordinal try_number",
)
waits = _table("waits", "run_id", text="run_id waits outcome", numbers="alarm_at")
children = _table(
    "children", "run_id", text="run_id parent name_hash state item", numbers="place told joined"
)
signals = _table("signals", "run_id name_hash", text="run_id name_hash value")
nudges = _table("nudges", "seq", text="run_id children", numbers="seq")
files = _table(
    "files",
    "id",
    text="id run_id name location parts_id loop_hash first_step",
    numbers="size closed_at incomplete",
)
file_parts = _table("file_parts", "parts_id start", text="parts_id piece", numbers="start size")
file_chunks = _table("file_chunks", "file_id piece start", text="file_id piece", numbers="start")
file_chunks.append_column(Column("data", LargeBinary))
workers = _table(
    "workers",
    "id",
    text="id host node jobs queues fault",
    numbers="pid lease registered_at beat_at draining",
)
tags = _table("tags", "tag run_id", text="tag run_id")
lines = _table(
    "lines",
    "seq",
    text="run_id key_hash unsettled follower terms",
    numbers="seq latest_due replaces",
)
requests = _table("requests", "request_key", text="request_key request_args run_id")
pauses = _table("pauses", "queue", text="queue", numbers="at")
guards = _table("guards", "name", text="name", numbers="starts")
starts = _table("starts", "job earlier", text="job", numbers="earlier at")
metrics = _table(
    "tallies", "minute name_hash", text="name_hash job kind label", numbers="minute bucket n total"
)
schedules = _table(
    "schedules",
    "job",
    text="job name expression timezone last_run skip_reason changed_by",
    numbers="since last_tick next_tick skipped last_skipped paused_until failed_before",
)
stored_schedules = _table(
    "stored_schedules",
    "id",
    text="id job expression timezone owner queue args options changed_by last_run skip_reason",
    numbers="since last_tick next_tick skipped last_skipped failed_before",
)
locks = _table("locks", "id", text="id key name process", numbers="at session waiting")
failed_evictions = _table("failed_evictions", "lock_name", text="lock_name cause", numbers="at")
tokens = _table("tokens", "token_hash", text="token_hash name", numbers="operator created_at")
