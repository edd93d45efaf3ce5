"""The third format. The order of the steps is in `upgrade`."""

import json
import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.migrations.changes import Changes
from tenure._db.tables import big, binary, counter, payload, sequence, text, word
from tenure._util.text import digest


def shut_out_older(changes: Changes) -> None:
    """Runs before all other steps of an upgrade, so that none of them meets an older process.

    A process checks the format only once. What stops one that is already up is that its statements
    name columns which are gone. So these three names must never come back.
    """
    # Every older start and end names the first of these, and every claim the second.
    changes.rename_columns("runs", keep_least="keep_shortest", claimed_at="attempt_began_at")
    changes.rename_columns("workers", started_at="registered_at")
    # This sorts between the two formats, so neither one's processes use a half-done upgrade.
    changes.shut_out_older("0002+")
    changes.drop_table_if_present("revision")
    # A worker that was only cut off must now register again, which fails, and so its jobs pause.
    changes.execute("DELETE FROM tenure_workers")


def upgrade(changes: Changes) -> None:
    _payloads(changes)
    _children(changes)
    _files(changes)
    _output(changes)
    _replay(changes)
    _encryption(changes)
    _published_jobs(changes)
    _kinds(changes)
    _orphans(changes)
    _waiting_status(changes)
    _meta(changes)
    _event_details(changes)
    _results(changes)
    _failures(changes)
    _waits(changes)
    _undo(changes)
    _messages(changes)
    _schedules(changes)
    _names(changes)
    # From here on, tables have their new names.
    _effect_keys(changes)
    _limits(changes)
    _record_indexes(changes)


# New columns and tables, for which no row is converted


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


def _messages(changes: Changes) -> None:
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


def _limits(changes: Changes) -> None:
    """Limits that jobs share: their pauses, their values' counters, and what workers publish."""
    changes.add_columns("limit_locks", big("paused_until"), big("expires_at"))
    changes.add_index("limit_locks", "expires", "expires_at", where="expires_at IS NOT NULL")
    changes.add_columns("workers", text("limits"))


def _record_indexes(changes: Changes) -> None:
    """Indexes from which a page of a run's records, or its undos, is read however many it has."""
    changes.add_index("records", "order", "run_id ordinal")
    changes.add_index("records", "undo", "run_id undo_role ordinal", where="undo_role IS NOT NULL")


# Short steps that convert, delete or rename what is stored


_DIGESTS = {
    "runs": "request_args",
    "requests": "request_args",
    "lines": "terms",
}


def _payloads(changes: Changes) -> None:
    """Digests of arguments become payloads, which need room to grow when they are sealed."""
    for name, column in _DIGESTS.items():
        # Changing the column's type in place would copy the whole table.
        changes.add_columns(name, payload("wider"))
        table = changes.table(name)
        old = table.c[column]
        changes.execute(sa.update(table).where(old.is_not(None)).values(wider=old))
        changes.drop_columns(name, column)
        changes.rename_columns(name, wider=column)


def _kinds(changes: Changes) -> None:
    """A run's kind has a column. Until now, only the name of its job told a hidden run."""
    changes.add_columns("runs", word("kind", 16, nullable=False, server_default="job"))
    changes.execute(
        *(
            # A range, since `;` follows `:`.
            f"UPDATE tenure_runs SET kind = '{kind}' "
            f"WHERE job >= 'tenure:{kind}:' AND job < 'tenure:{kind};'"
            for kind in ("on_finish", "on_purge", "tick")
        ),
        # No report showed these, and none has to leave them out any more.
        "DELETE FROM tenure_tallies WHERE job >= 'tenure:' AND job < 'tenure;'",
    )


def _missing(table: str, column: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM tenure_runs r WHERE r.id = tenure_{table}.{column})"


def _orphans(changes: Changes) -> None:
    """Deletes what workers of the first format left behind, in tables that they did not know."""
    changes.execute(
        *(
            f"DELETE FROM tenure_{table} WHERE {_missing(table, 'run_id')}"
            for table in ("signals", "waits", "tags", "requests", "failures")
        ),
        # A parent that still waits needs the row of a child that is gone, to be woken.
        "DELETE FROM tenure_children "
        f"WHERE {_missing('children', 'run_id')} AND {_missing('children', 'parent')}",
        "DELETE FROM tenure_failures "
        "WHERE run_id IN (SELECT rerun_of FROM tenure_runs WHERE rerun_of IS NOT NULL)",
    )


def _undo(changes: Changes) -> None:
    """The end that a run is on its way to, and the records that have an undo or are one."""
    changes.add_columns("runs", word("ending", 16))
    changes.add_columns("checkpoints", word("undo_role", 8))
    changes.execute(
        "UPDATE tenure_runs SET ending = "
        "(SELECT end_status FROM tenure_waits WHERE run_id = tenure_runs.id) "
        "WHERE id IN (SELECT run_id FROM tenure_waits WHERE end_status <> 'completed')"
    )


def _names(changes: Changes) -> None:
    """Plain names for tables and columns."""
    # This also stops an older attempt that was cut off, and still passes the fence, from recording.
    changes.rename_table("checkpoints", "records")
    changes.rename_table("tallies", "metrics")
    changes.rename_table("guards", "limit_locks")
    changes.rename_table("starts", "limit_starts")
    changes.rename_columns("limit_starts", job="name")


def _effect_keys(changes: Changes) -> None:
    """Older formats made effect keys from the run's id. A run that has used any keeps them."""
    changes.execute(
        "UPDATE tenure_runs SET lineage = id WHERE lineage IS NULL "
        "AND id IN (SELECT run_id FROM tenure_records WHERE kind = 'effect')"
    )


# A run's row, its events, its result and its failure


_NEVER = 253_370_764_800_000_000
_ACTIVE = ("pending", "waiting", "running", "cancel_requested", "needs_review")
_FINAL = ("completed", "failed", "cancelled", "timed_out")
# A parent that is made to end first waits for its children. Its row tells how it ended.
_ACTION = """
    CASE CASE WHEN status = 'waiting' THEN (
        SELECT run.status FROM tenure_runs run WHERE run.id = tenure_events.run_id
    ) ELSE status END
    WHEN 'pending' THEN 'resume' WHEN 'failed' THEN 'fail' WHEN 'cancelled' THEN 'cancel'
    ELSE CASE WHEN note IN ('fail', 'cancel') THEN note END END
""".strip()


def _status_among(changes: Changes, statuses: tuple[str, ...]) -> str:
    if changes.database != "postgresql":
        return f"status IN {statuses}"
    # PostgreSQL reads a check anew for each statement, and one constant is quicker than a list.
    return f"status = ANY ('{{{','.join(statuses)}}}')"


def _waiting_status(changes: Changes) -> None:
    """`waiting` becomes a status. It was stored as `pending`, with a `due_at` that never comes."""
    active, final = (_status_among(changes, statuses) for statuses in (_ACTIVE, _FINAL))
    state = f"{active} OR ({final} AND active_key IS NULL)"
    changes.set_check("runs", "state", state)
    changes.execute(
        "UPDATE tenure_runs SET status = 'waiting' "
        f"WHERE status = 'pending' AND due_at = {_NEVER} AND waiting IS NOT NULL",
        "UPDATE tenure_runs SET due_at = real_due_at WHERE real_due_at <> due_at",
        "UPDATE tenure_events SET status = 'waiting' WHERE waiting = 1",
    )
    changes.drop_columns("runs", "real_due_at")
    changes.drop_columns("events", "waiting")


def _meta(changes: Changes) -> None:
    """A run's `meta` gets its own column. It was the last member of the trace context's JSON."""
    changes.add_columns("runs", text("meta"))
    # The text is cut, since the databases' JSON functions would reorder keys and round numbers.
    mysql = changes.database in ("mysql", "mariadb")
    find = "strpos" if changes.database == "postgresql" else "instr"
    at, length = f"""{find}(context, '"meta":')""", "char_length" if mysql else "length"
    before = f"substr(context, 1, {at} - 2)"
    closed = f"concat({before}, '}}')" if mysql else f"{before} || '}}'"
    # MySQL assigns from left to right, so `meta` must come first.
    changes.execute(
        f"UPDATE tenure_runs SET meta = substr(context, {at} + 7, {length}(context) - {at} - 7), "
        f"context = CASE WHEN {at} > 2 THEN {closed} END WHERE {at} > 0"
    )


def _event_details(changes: Changes) -> None:
    """An event gets a `detail` for what code used to read out of its note."""
    changes.add_columns("events", word("detail", 32))
    changes.execute(
        f"UPDATE tenure_events SET detail = {_ACTION} WHERE kind = 'recovered'",
        "UPDATE tenure_events SET detail = 'invalid_arguments' "
        "WHERE kind = 'released' AND substr(note, 1, 17) = 'Left for a worker'",
    )


def _results(changes: Changes) -> None:
    """A result is one text: its JSON and, after a tab, the note that had a column of its own."""
    results = changes.table("results")
    whole = results.c.value.concat("\t").concat(results.c.correction)
    changes.execute(results.update().where(results.c.correction.is_not(None)).values(value=whole))
    changes.drop_columns("results", "correction")


def _failures(changes: Changes) -> None:
    """An exception's type gets a column, and `Failure`s with different texts are grouped apart."""
    changes.add_columns("diagnostics", word("error_type"))
    changes.add_columns("failures", word("variant", 32))
    changes.add_index(
        "failures", "variant", "job kind variant at run_id", where="variant IS NOT NULL"
    )
    diagnostics, failures, runs = map(changes.table, ("diagnostics", "failures", "runs"))

    # A cause was the exception's type and then, if it had any, a colon and its text.
    cause = diagnostics.c.cause
    find = sa.func.strpos if changes.database == "postgresql" else sa.func.instr
    error_type = sa.func.substr(sa.func.substr(cause, 1, find(cause + ":", ":") - 1), 1, 255)
    changes.execute(sa.update(diagnostics).where(cause.is_not(None)).values(error_type=error_type))

    # Format 0001 stored no cause. For a Django task, a note in the trace named the type.
    def noted_type(row: Any) -> dict[str, str] | None:
        noted = re.findall(r"^[ |]*The task raised (?:builtins\.)?(\S+)$", row.trace, re.MULTILINE)
        return {"error_type": noted[-1][:255]} if noted else None

    unknown = "cause IS NULL AND trace LIKE '%The task raised %'"
    changes.convert("diagnostics", "trace", noted_type, where=unknown)

    def set_variants(db: StoreConnection, rows: Sequence[Any]) -> None:
        these = runs.c.id.in_([row.run_id for row in rows])
        found = db.rows(
            sa.select(runs.c.id, runs.c.message).where(these, runs.c.reason == "failure")
        )
        change = sa.update(failures).where(failures.c.run_id == sa.bindparam("run"))
        db.each(change, [{"run": id, "variant": digest(message or "")} for id, message in found])

    changes.each_batch("failures", "run_id", set_variants)


# Waits


_POSITIONS = ("kind", "name", "until", "children", "tolerate", "unwatched", "signals_seen")
"""Format 0002 stored a wait as a list of these."""
_OWN_FIELDS = {
    "children": ("children", "unwatched"),
    "map": ("tolerate",),
    "signal": ("signals_seen",),
}


def _waits(changes: Changes) -> None:
    """Waits get named fields and share the runs' timer. One table lists the runs to revisit."""
    _forget_ended_runs(changes)
    changes.execute(
        "UPDATE tenure_runs SET wake_at = "
        "(SELECT alarm_at FROM tenure_waits WHERE run_id = tenure_runs.id) "
        "WHERE id IN (SELECT run_id FROM tenure_waits WHERE alarm_at IS NOT NULL)",
        # A run in line had a row only for that time.
        "DELETE FROM tenure_waits WHERE waits IS NULL AND outcome IS NULL",
    )
    end = [word("end_status", 16), word("end_event", 32), word("end_reason", 32)]
    changes.add_columns("waits", *end, text("end_message"))
    changes.convert("waits", "waits outcome", _by_name)
    changes.drop_index("waits", "alarm_at")
    changes.drop_columns("waits", "alarm_at", "outcome")

    changes.add_table(
        "revisits",
        sequence(),
        word("run_id", 32, nullable=False),
        text("children"),
        word("key_hash", 32),
    )
    changes.add_index("revisits", "key", "key_hash seq")
    _list_what_was_missed(changes)
    changes.drop_table("nudges")
    changes.drop_index("children", "sweep")
    changes.execute("UPDATE tenure_lines SET unsettled = NULL WHERE terms IS NULL")

    changes.rename_columns("lines", unsettled="challenger", terms="signature")
    changes.rename_index("lines", "unsettled", "challenger")
    changes.rename_columns("children", told="cancel_level", place="position")
    changes.rename_index("children", "place", "position")


def _by_name(row: Any) -> dict[str, Any]:
    waits = []
    for values in json.loads(row.waits or "[]"):
        wait = dict(zip(_POSITIONS, values, strict=False))
        kept = ("kind", "name", "until", *_OWN_FIELDS.get(wait["kind"], ()))
        waits.append({name: wait[name] for name in kept if name in wait})
    end = json.loads(row.outcome) if row.outcome else [None] * 4
    columns = dict(zip(("end_status", "end_event", "end_reason", "end_message"), end, strict=True))
    return columns | {"waits": json.dumps(waits) if waits else None}


def _forget_ended_runs(changes: Changes) -> None:
    """A process of format 0001 could end or purge a waiting run, and leave its other rows."""
    changes.execute(
        *(
            "UPDATE tenure_runs SET waiting = NULL "
            f"WHERE id IN (SELECT run_id FROM tenure_{table}) AND status <> 'waiting'"
            for table in ("waits", "lines")
        ),
        "DELETE FROM tenure_waits WHERE NOT EXISTS "
        "(SELECT 1 FROM tenure_runs r WHERE r.id = tenure_waits.run_id AND r.status = 'waiting')",
        "DELETE FROM tenure_lines WHERE NOT EXISTS (SELECT 1 FROM tenure_runs r "
        "WHERE r.id = tenure_lines.run_id AND (r.waiting = 'line' OR r.active_key IS NOT NULL))",
    )


def _list_what_was_missed(changes: Changes) -> None:
    """Such a process also ended runs without telling their parents, their children or their lines.

    Workers of format 0002 swept for these. Now each is listed, for a worker to look at once.
    """
    entries = f"""
        SELECT run_id, children, NULL AS key_hash FROM tenure_nudges
        UNION ALL
        SELECT c.parent, c.run_id, NULL FROM tenure_children c
        LEFT JOIN tenure_runs r ON r.id = c.run_id LEFT JOIN tenure_runs p ON p.id = c.parent
        WHERE c.state IN ('live', 'review') AND (
            c.state = 'review' OR r.status = 'needs_review' OR r.reason = 'child_needs_review'
            OR r.id IS NULL OR r.status IN {_FINAL} OR p.id IS NULL OR p.status IN {_FINAL})
        UNION ALL
        SELECT MIN(l.run_id), NULL, l.key_hash FROM tenure_lines l
        WHERE l.unsettled IS NOT NULL OR NOT EXISTS (
            SELECT 1 FROM tenure_runs r WHERE r.active_key = l.key_hash AND r.has_line IS NOT NULL)
        GROUP BY l.key_hash
    """
    columns = values = "run_id, children, key_hash"
    if changes.database != "postgresql":
        # MySQL's counter would skip the numbers of a try that was killed.
        columns, values = f"seq, {columns}", f"ROW_NUMBER() OVER (ORDER BY {values}), {values}"
    changes.execute(f"INSERT INTO tenure_revisits ({columns}) SELECT {values} FROM ({entries}) e")


# Schedules


_PAUSED = 2**62
_COPIED = """
    id, job, expression, timezone, owner, queue, args, options, changed_by, since, next_tick,
    last_tick, last_run, failed_before, skipped, last_skipped, skip_reason
"""


def _schedules(changes: Changes) -> None:
    """All schedules share one table, and a stored one's meta moves out of its options."""
    changes.rename_columns("schedules", job="id", paused_until="unpaused_at")
    changes.rename_columns("schedules", name="job")
    changes.add_columns(
        "schedules",
        word("source", 16),
        word("owner"),
        word("queue"),
        text("args"),
        text("meta"),
        text("options"),
        word("revision", 32),
        counter("in_force"),
        counter("broken"),
    )
    changes.execute(
        "UPDATE tenure_schedules SET source = 'code'",
        "UPDATE tenure_schedules SET in_force = 1 WHERE job IS NOT NULL",
        "UPDATE tenure_schedules SET job = id WHERE job IS NULL",
    )
    changes.alter_columns(
        "schedules",
        word("source", 16, nullable=False),
        word("job", nullable=False),
        big("next_tick"),
    )
    changes.set_primary_key("schedules", "id source")
    changes.execute(
        "UPDATE tenure_schedules SET next_tick = NULL, unpaused_at = NULL "
        f"WHERE unpaused_at = {_PAUSED}",
        f"INSERT INTO tenure_schedules (source, revision, in_force, {_COPIED}) "
        f"SELECT 'stored', '0', 1, {_COPIED} FROM tenure_stored_schedules",
        "UPDATE tenure_schedules SET broken = 1 "
        "WHERE skip_reason = 'its key or partition could not be worked out' "
        "OR substr(skip_reason, 1, 26) = 'its run could not be made:'",
    )
    changes.convert("schedules", "options", _move_meta, where="options IS NOT NULL")
    changes.drop_table("stored_schedules")
    # By job first, so that the overdue schedules of a job that is gone are in no worker's way.
    changes.add_index("schedules", "due", "job next_tick")
    changes.add_index("schedules", "owner", "owner id", where="owner IS NOT NULL")
    # Lists and doctor read the few schedules in code without passing the many stored ones.
    changes.add_index("schedules", "source", "source id")


def _move_meta(row: Any) -> dict[str, Any] | None:
    options = json.loads(row.options)
    if "meta" not in options:
        return None
    meta = options.pop("meta")
    return {
        "options": json.dumps(options, sort_keys=True),
        "meta": json.dumps(meta, separators=(",", ":")) if meta else None,
    }
