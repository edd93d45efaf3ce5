"""Every table of the current format. A test checks that the migrations lead to exactly these.

Times and durations are microseconds; times come from the database's clock. JSON is text. There
are no foreign keys: on InnoDB, one would lock the run's row for the length of a job's transaction.
The indexes, which differ between databases, are declared in the migrations alone.
"""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import sqlalchemy as sa

from tenure._db.payloads import Payload, PayloadBytes
from tenure._db.tables import big, binary, counter, payload, sequence, text, word
from tenure._model.hidden_runs import Kind
from tenure._model.states import IfRunning, OnInterrupt, Status
from tenure._model.waits import Marker, earliest

VERSION = "0003"
VERSION_TABLE = "tenure_version"
PROGRESS_TABLE = "tenure_migration"

metadata = sa.MetaData()
"""The tables as queries see them."""

DECLARED: dict[str, tuple[sa.Column[Any], ...]] = {}
"""The columns of each table as they are stored."""

# Queries bind all text as TEXT and all integers as NUMBER. A cast to a column's stored type could
# cut a value short, and SQLAlchemy adapts each instance of a type to each engine.
TEXT, NUMBER = sa.String(), sa.BigInteger()


def _bound_as(table: str, column: sa.Column[Any]) -> sa.types.TypeEngine[Any]:
    is_text = column.type.python_type is str
    if column.info.get("payload"):
        return (Payload if is_text else PayloadBytes)(f"{table}.{column.name}")
    return TEXT if is_text else NUMBER


def _table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    DECLARED[f"tenure_{name}"] = columns
    for_queries = (
        sa.Column(
            column.name,
            _bound_as(f"tenure_{name}", column),
            primary_key=column.primary_key,
            # Told that `seq` counts up, SQLAlchemy would fetch its sequence by an unqualified name.
            autoincrement=False,
            server_default=sa.FetchedValue() if column.name == "seq" else None,
        )
        for column in columns
    )
    return sa.Table(f"tenure_{name}", metadata, *for_queries, implicit_returning=False)


# Runs

# Each of these gives a field's type in Python, and then the function that makes its column.
Id = Annotated[str, word, 32]
"""An id or a hash."""
Name = Annotated[str, word]
Text = Annotated[str, text]
UsersText = Annotated[str, payload]
Big = Annotated[int, big]
Counter = Annotated[int, counter]


def _kind(name: str) -> sa.Column[str]:
    return word(name, 16, server_default="job")


class RunRow(NamedTuple):
    """Declares the columns of `runs` that are read wherever a run is."""

    status: Annotated[Status, word, 16]  # First, since `rows.fetch` converts it.
    id: Id
    kind: Annotated[Kind, _kind]  # Any but `job` is a hidden run.
    job: Name
    queue: Name

    # Its turn in the queue
    lane: Big  # A hash of the job and the queue.
    rank: Counter  # The priority, negated, so that an ascending index gives the most urgent first.
    ready: Counter  # 1 while the run is pending and due. Claims look only at such runs.
    created_at: Big
    due_at: Big  # A waiting run keeps it, and so keeps its turn.
    deadline_at: Big | None
    start_by: Big | None  # It times out unless its first attempt has begun by then.
    wake_at: Big | None  # When a run that nobody holds next falls due, stops waiting, or times out.

    # What was asked for
    owner: Name | None
    on_interrupt: Annotated[OnInterrupt, word, 8]
    budget: Big | None  # How long all its attempts together may take.
    hooks: Counter  # A bit for each hook that its end must start.
    key: Text | None
    key_hash: Id | None
    active_key: Id | None  # `key_hash` while the run holds the key. The index on it is unique.
    if_running: Annotated[IfRunning, word, 8] | None
    has_line: Big | None  # 1 if other runs may be waiting for its key.
    tags: Text | None  # JSON. The table `tags` repeats them, for searches.
    partition_key: Id | None  # A hash of the value of the job's `partition`.
    request_key: Id | None  # A hash of the job and the `request_id`.
    request_args: UsersText | None  # A hash of the arguments, to refuse that id with other ones.
    rerun_of: Id | None
    resumed_by: Id | None  # The run that took over its records.
    lineage: Id | None  # The first run in a chain of resumes. A restart makes up a new value.

    # Waiting, and its tree
    waiting: Annotated[Marker, word, 16] | None  # The kind of thing that it waits for.
    parent: Id | None
    root: Id | None
    children: Big | None  # How many it has started.
    receives: Big | None  # 1 once it has asked for a message.

    # The attempts
    attempt: Counter  # The number of the latest one.
    failures: Counter  # Those that raised, and count against `retries`.
    deaths: Counter  # Those whose process was lost.
    worker: Id | None
    started_at: Big | None  # When the first attempt began.
    attempt_began_at: Big | None
    spent: Big | None  # How much of the budget the ended attempts used.
    cancel: Counter  # Nonzero once a cancel was asked for, and higher for a forced one.
    cancel_by: Name | None

    # Progress
    report: Big | None  # Numbers the holder's reports, so that a late one changes nothing.
    stage: Name | None
    done: Big | None
    total: Big | None
    eta_low: Big | None
    eta_high: Big | None
    slow_at: Big | None  # When it counts as slow, unless it reports again.
    counts: Text | None  # JSON.
    output_settled: Big | None  # Null until it emits. No item up to this number can be withdrawn.

    # The end, and how long each part is kept after it
    # The final status, other than `completed`, that it takes after its children and its undos.
    ending: Annotated[str, word, 16] | None
    message: UsersText | None
    reason: Id | None
    finished_at: Big | None
    keep_status: Big
    keep_result: Big
    keep_diagnostics: Big
    keep_shortest: Big  # The least of those three.
    purge_at: Big | None  # When the next part is to be deleted.
    purged: Counter  # A bit for each part that is gone.

    @property
    def expires_at(self) -> int | None:
        """When the run times out, unless it has ended or, for `start_by`, begun."""
        if self.ending:
            return None
        return earliest([self.deadline_at, self.start_by if self.started_at is None else None])

    @property
    def may_pass_messages_on(self) -> bool:
        """Whether it has ended in such a way that unread messages may go to its key's next run."""
        if self.finished_at is None or not self.key:
            return False
        return bool(self.receives if self.status == Status.COMPLETED else self.started_at)

    @property
    def stopping(self) -> bool:
        """Whether its job has been stopped for good, or has been told to stop."""
        return self.ending is not None or self.status == Status.CANCEL_REQUESTED

    @property
    def undoing(self) -> bool:
        """Whether its attempts now only call its undos."""
        return self.ending is not None and self.status != Status.WAITING

    @property
    def expiry_reason(self) -> str:
        return "deadline" if self.expires_at == self.deadline_at else "not_started"


def _columns_of_run_row() -> Iterator[sa.Column[Any]]:
    for name, hint in RunRow.__annotations__.items():
        origin: object = get_origin(hint)
        optional = origin is Union
        _, make, *length = get_args(get_args(hint)[0] if optional else hint)
        column = make(name, *length)
        column.nullable, column.primary_key = optional, name == "id"
        yield column


runs = _table(
    "runs",
    *_columns_of_run_row(),
    # These are large, or matter to one statement only.
    payload("args"),
    payload("context"),  # The trace context of its start, as JSON.
    payload("meta"),
    counter("fences"),  # The fence adds one on Galera, which sees a conflict only in a changed row.
)

# A run's parts

events = _table(
    "events",
    sequence(),
    word("run_id", 32, nullable=False),
    counter("attempt"),
    big("at", nullable=False),
    word("kind", 32, nullable=False),
    word("status", 16, nullable=False),  # The run's status after the event.
    word("actor"),
    payload("note"),
    # For code, which never reads a note: a recovery's action, or why the run was released.
    word("detail", 32),
)

stages = _table(
    "stages",
    sequence(),
    word("run_id", 32, nullable=False),
    counter("attempt"),
    word("name", nullable=False),
    big("began_at", nullable=False),
    big("ended_at", nullable=False),
)

results = _table("results", word("run_id", 32, primary_key=True), payload("value", nullable=False))

diagnostics = _table(
    "diagnostics",
    word("run_id", 32, primary_key=True),
    big("attempt", primary_key=True),
    payload("trace", nullable=False),
    payload("log", nullable=False),
    payload("cause"),  # The type of the exception that the attempt raised, and its masked text.
    word("error_type"),  # That type alone.
)

# The failed runs, by job and kind of error.
failures = _table(
    "failures",
    word("run_id", 32, primary_key=True),
    word("job", nullable=False),
    word("kind", nullable=False),  # The exception's type, or else the run's reason.
    word("variant", 32),  # The digest of a `Failure`'s text.
    big("at", nullable=False),
)

# What a replay reads: each step, effect, loop and wait of a run.
records = _table(
    "records",
    word("run_id", 32, primary_key=True),
    word("name_hash", 32, primary_key=True),
    text("name", nullable=False),
    word("kind", 8, nullable=False),
    word("state", 16, nullable=False),
    payload("value"),
    counter("attempt"),
    counter("sealed"),
    big("at", nullable=False),
    big("ordinal"),  # Its position in the run. A record without one is ordered by `at`.
    word("source_digest", 32),  # A hash of the code that made it.
    word("standing", 16),
    counter("try_number"),
    word("undo_role", 8),  # `has_undo` or `is_undo`.
)

# The latest replay of each run that was slow, for `doctor`.
slow_replays = _table(
    "slow_replays",
    word("run_id", 32, primary_key=True),
    counter("attempt"),
    big("took", nullable=False),
)

tags = _table("tags", word("tag", primary_key=True), word("run_id", 32, primary_key=True))

# Further request ids that were answered with a run, beside the one in the run's own row.
requests = _table(
    "requests",
    word("request_key", 32, primary_key=True),
    payload("request_args"),
    word("run_id", 32, nullable=False),
    big("sent_at"),  # Set if the request was a message.
)

# What a run has emitted, in chunks of consecutive items.
output = _table(
    "output",
    word("run_id", 32, primary_key=True),
    big("last_seq", primary_key=True),
    big("first_seq", nullable=False),
    big("end_byte", nullable=False),  # The size of all the run's output up to here.
    word("work", 32, nullable=False),  # A hash of the step, effect, `once` or batch around them.
    text("step"),  # Its name.
    big("reached", nullable=False),  # The job had been given the records up to this position.
    big("withdrawn_by"),  # The number of the item that withdrew them.
    payload("content", nullable=False),  # The values, one on each line.
)

# Result files

files = _table(
    "files",
    word("id", 32, primary_key=True),
    word("run_id", 32, nullable=False),
    word("name", nullable=False),
    text("location", nullable=False),
    big("size"),
    big("closed_at"),
    word("parts_id", 32),
    word("loop_hash", 32),
    counter("incomplete"),
    text("first_step"),
)

# The parts of a file that a loop writes.
file_parts = _table(
    "file_parts",
    word("parts_id", 32, primary_key=True),
    big("start", primary_key=True),
    big("size", nullable=False),
    word("piece", 32, nullable=False),
)

# The bytes of the files that are stored in the database.
file_chunks = _table(
    "file_chunks",
    word("file_id", 32, primary_key=True),
    word("piece", 32, primary_key=True),
    big("start", primary_key=True),
    binary("data", nullable=False),
)

# Waits, children and keys

waits = _table(
    "waits",
    word("run_id", 32, primary_key=True),
    text("waits"),  # A JSON list of `Wait`s, any one of which wakes the run.
    payload("note"),  # What the job gave as the run's message.
    # The end that is already chosen. The row stays for as long as the run calls its undos.
    word("end_status", 16),
    word("end_event", 32),
    word("end_reason", 32),
    payload("end_message"),
)

children = _table(
    "children",
    word("run_id", 32, primary_key=True),
    word("parent", 32, nullable=False),
    word("name_hash", 32, nullable=False),
    counter("position"),  # Its number among the children of a map, in the order of starting.
    word("state", 16, nullable=False),
    counter("cancel_level"),  # Why its parent has asked it to cancel, if it has.
    payload("item"),
    big("joined"),
)

signals = _table(
    "signals",
    word("run_id", 32, primary_key=True),
    word("name_hash", 32, primary_key=True),
    payload("value"),
    big("at"),
    big("received"),  # 1 if a wait of another name took it.
)

# The messages that are unread.
messages = _table(
    "messages",
    sequence(),
    word("run_id", 32, nullable=False),
    word("key_hash", 32),  # The run's.
    payload("value", nullable=False),
    word("actor"),
    big("at", nullable=False),
    big("for_next_run"),  # 1 if it was sent to the key while this run was stopping.
)

# Runs and lines that a worker must look at again.
revisits = _table(
    "revisits",
    sequence(),
    word("run_id", 32, nullable=False),
    text("children"),  # The ids of its children whose state has changed, with commas between.
    word("key_hash", 32),  # Set if the run has joined this key's line, which must be settled.
    big("has_messages"),  # 1 if the run has ended, and may have messages to pass on.
)

# The runs that wait for a key. On PostgreSQL the primary key is `run_id`.
lines = _table(
    "lines",
    sequence(),
    word("run_id", 32, nullable=False),
    word("key_hash", 32, nullable=False),
    # Each of these two repeats `key_hash` or is null, so that its index finds just those rows.
    word("challenger", 32),
    word("follower", 32),
    payload("signature"),
    big("latest_due"),
    counter("replaces"),
)

# Schedules

schedules = _table(
    "schedules",
    word("id", primary_key=True),  # For a schedule in code, one of its job's names.
    word("source", 16, primary_key=True),  # `code` or `stored`.
    word("job", nullable=False),
    text("expression", nullable=False),
    word("timezone", nullable=False),
    word("changed_by"),
    counter("in_force"),  # 0 for a schedule in code that the workers' code does not declare.
    # Only a stored schedule has these.
    payload("args"),
    payload("meta"),
    text("options"),  # The other options of `using`.
    word("owner"),  # `owner` and `queue` repeat what `options` says, for queries.
    word("queue"),
    word("revision", 32),  # New at each save that changes something.
    # Which ticks are owed
    big("since", nullable=False),  # When the expression came into force.
    big("unpaused_at"),
    big("next_tick"),  # Null while it is paused.
    big("last_tick"),  # The latest that was fired or skipped.
    # What became of them
    word("last_run", 32),
    counter("failed_before"),  # How many runs in a row had failed before `last_run`.
    big("skipped", nullable=False),
    big("last_skipped"),
    payload("skip_reason"),  # It may quote an error.
    counter("broken"),  # 1 if a fault of the schedule caused that skip, and is still there.
)

SCHEDULE_IS_LISTED = sa.and_(
    schedules.c.in_force == 1,
    (schedules.c.source == "stored") | (schedules.c.id == schedules.c.job),
)
"""Leaves out retired schedules, and the rows under a job's former names."""
SCHEDULE_FIRES = sa.and_(SCHEDULE_IS_LISTED, schedules.c.next_tick.is_not(None))

# Workers, queues and limits

workers = _table(
    "workers",
    word("id", 32, primary_key=True),
    word("host", nullable=False),
    big("pid", nullable=False),
    word("node"),  # The Galera node that it is connected to.
    text("jobs", nullable=False),  # JSON.
    text("queues", nullable=False),  # JSON.
    text("limits"),  # JSON.
    big("lease", nullable=False),
    big("registered_at", nullable=False),
    big("beat_at", nullable=False),
    counter("draining"),  # 1 once it has begun to stop.
    text("fault"),  # Why its runners cannot start.
)

# Each worker's jobs, for processes that start them by name. The last rows outlive their worker.
published_jobs = _table(
    "published_jobs",
    word("name", primary_key=True),  # The job's name, or one of its aliases.
    word("worker", 32, primary_key=True),
    word("job", nullable=False),
    word("queue", nullable=False),
    payload("description", nullable=False),  # JSON: its options and its parameters.
    word("version", 64, nullable=False),  # A digest of the description.
    big("version_since", nullable=False),  # When any worker first published this version.
    big("published_at", nullable=False),
)

pauses = _table("pauses", word("queue", primary_key=True), big("at", nullable=False))

# One row for each limit, which is locked while the limit is counted. A limit with `per` has one
# more for each value in use, whose name ends in the value's digest.
limit_locks = _table(
    "limit_locks",
    word("name", primary_key=True),
    big("starts", nullable=False),  # How much has ever been taken from its rate.
    big("paused_until"),
    big("expires_at"),  # When a value's row holds nothing back any more, and is deleted.
)

# One row for each recent claim or `ctx.throttle` under a rate.
limit_starts = _table(
    "limit_starts",
    word("name", primary_key=True),
    big("earlier", primary_key=True),  # The limit's `starts` before this claim.
    big("at", nullable=False),
)

# Monitoring and access

metrics = _table(
    "metrics",
    big("minute", primary_key=True),
    word("name_hash", 32, primary_key=True),  # Of the next four columns.
    word("job", nullable=False),
    word("kind", 16, nullable=False),
    word("label", nullable=False),
    counter("bucket"),  # Of a histogram of durations.
    big("n", nullable=False),
    big("total", nullable=False),
)

# Only what the server cannot tell about its locks. Exclusion never depends on these rows.
locks = _table(
    "locks",
    word("id", 32, primary_key=True),
    word("key", 32, nullable=False),
    text("name", nullable=False),
    big("at", nullable=False),
    text("process"),
    big("session"),
    counter("waiting"),  # 1 while the process waits for the lock.
)

# Stale transactions that could not be ended, for `doctor` to show.
failed_evictions = _table(
    "failed_evictions",
    word("lock_name", primary_key=True),
    big("at", nullable=False),
    text("cause", nullable=False),
)

tokens = _table(
    "tokens",
    word("token_hash", 64, primary_key=True),
    word("name", nullable=False),
    counter("operator"),  # 1 if it may act, and 0 if it may only read.
    big("created_at", nullable=False),
)

# One row, once a process has written with an encryption key. `keyring.py` explains it.
encryption = _table(
    "encryption",
    big("id", primary_key=True),
    text("in_use", nullable=False),  # JSON.
    text("retired", nullable=False),  # JSON.
    big("retired_at", nullable=False),
)
