"""Which run has a key, the runs that wait for it, and handing it to the first of them.

A run has an *entry* in its key's line while it waits. A *follower*, the run of a start with
`follow` or `replace`, keeps its entry while it holds the key too, so that a later start can find
it.

The row of the key's holder is the lock on the line. Whoever adds an entry under that lock sets the
holder's `has_line`, so the holder's end cannot miss the entry. Whoever adds one without the lock
lists the line in `revisits`, in the same commit, and a worker then settles it under the lock.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import lines, runs
from tenure._model.outcome import WOKEN
from tenure._model.states import FINAL, Status
from tenure._runs import rows as run_rows
from tenure._runs.ending.transitions import Move
from tenure._runs.reading.reads import count_rows
from tenure._runs.rows import RunRow
from tenure._util.batching import batched

BATCH = 500
HAS_LINE = runs.c.has_line.is_not(None)
MESSAGE = "Waiting in line for its key."

MOST = sa.bindparam("most", type_=sa.Integer)
# A write names one row by each database's primary key. A scan, which InnoDB may prefer for a small
# table, would wait for the entries that callers have not committed yet.
_THIS_ENTRY = sa.and_(lines.c.seq == number_param("at"), lines.c.run_id == text_param("of"))


class Entry(NamedTuple):
    run_id: str
    key_hash: str
    challenger: str | None = None
    """Set on a new follower, until `settling` has compared it with the key's present one."""
    follower: str | None = None
    """Set once the run has been settled as its key's follower."""
    signature: str | None = None
    """For a follower: a digest of its job, arguments and options, but for meta and tags."""
    latest_due: int | None = None
    """For a debounced follower: the latest time to which further starts may postpone it."""
    replaces: int = 0
    seq: int = 0


_COLUMNS = [lines.c[name] for name in Entry._fields]


def is_in_line(run: RunRow) -> bool:
    return run.status == Status.WAITING and run.waiting == "line"


def add(db: StoreConnection, entries: Sequence[Entry]) -> None:
    """Adds the entries at the ends of their lines, in this order."""
    for page in batched(entries, 10 * BATCH):
        bulk.insert(db, lines, [_values(entry) for entry in page])


def rewrite(db: StoreConnection, changes: Sequence[tuple[Entry, Entry]]) -> None:
    """Replaces the first entry of each pair by the second, at the same position in the line."""
    rows = [_values(new) | {"at": old.seq, "of": old.run_id} for old, new in changes]
    db.each(_rewrite(db.dialect), rows)


def remove(db: StoreConnection, entries: Sequence[Entry]) -> None:
    db.each(_remove(db.dialect), [{"at": entry.seq, "of": entry.run_id} for entry in entries])


def followers(db: StoreConnection, keys: Collection[str]) -> list[Entry]:
    """Up to two entries for each key: its present follower, and a holder that began as one."""
    return _entries(db, "follower", keys, 2 * len(keys) + BATCH)


def challengers(db: StoreConnection, keys: Collection[str]) -> list[Entry]:
    """A batch of the new followers that have not been settled yet."""
    return _entries(db, "challenger", keys, BATCH)


def heads(db: StoreConnection, keys: Collection[str]) -> list[Entry]:
    """The first entry of each of these keys that has one. A long line is not read to its end."""
    first: dict[str, Entry] = {}
    while keys:
        most = len(keys) + 1
        page = _entries(db, "key_hash", keys, most)
        for entry in page:
            first.setdefault(entry.key_hash, entry)
        keys = [key for key in keys if key > page[-1].key_hash] if len(page) == most else []
    return list(first.values())


def position(db: StoreConnection, run_id: str, key: str, cap: int) -> int | None:
    """1 for the run that gets the key next, and `None` for one that is not in line."""
    holder = holder_ids(db, [key]).get(key, "")
    if holder == run_id or not (own := _entries(db, "run_id", [run_id], 1)):
        return None
    return _count(db, _waiting(db, key, holder).where(lines.c.seq <= own[0].seq), cap)


def behind(
    db: StoreConnection, holder: str, key: str, most: int, cap: int
) -> tuple[list[str], int]:
    """The first runs in line and the line's length, up to `cap`, if `holder` has the key."""
    if holder_ids(db, [key]).get(key) != holder:
        return [], 0
    waiting = _waiting(db, key, holder)
    return [run_id for (run_id,) in db.rows(waiting.limit(most))], _count(db, waiting, cap)


def _waiting(db: StoreConnection, key: str, holder: str) -> Any:
    query = sa.select(lines.c.run_id).where(lines.c.key_hash == key, lines.c.run_id != holder)
    return db.dialect.by_index(query.order_by(lines.c.seq), lines, "tenure_lines_key")


def _count(db: StoreConnection, entries: sa.Select[Any], cap: int) -> int:
    return count_rows(db, entries.limit(cap))


def advance(db: StoreConnection, keys: Collection[str]) -> list[Move]:
    """The moves that give each of these keys, which have no holder, to the first run in line."""
    moves, served = [], []
    while first := heads(db, keys):
        locked = {run.id: run for run in run_rows.lock_many(db, [each.run_id for each in first])}
        keys = []
        for entry in first:
            run = locked.get(entry.run_id)
            if run is not None and is_in_line(run):
                columns = {"active_key": entry.key_hash, "has_line": 1}
                moves.append(Move(run, WOKEN, columns=columns))
                served += [] if entry.signature else [entry]
            elif run is None or run.active_key is None:
                remove(db, [entry])  # It ended while we waited for its lock.
                keys.append(entry.key_hash)
            # Otherwise another transaction has just given it the key.
    remove(db, served)
    return moves


def after_end(db: StoreConnection, ended: Sequence[RunRow], now: int) -> list[Move]:
    """Ended runs give up their entries, and the lines of those that held a key move up."""
    keyless = [run for run in ended if run.active_key is None]
    lined_up = [
        run.id
        for run in keyless
        if run.has_line or (run.if_running not in (None, "refuse", "join") and not run.started_at)
    ]
    remove(db, _entries(db, "run_id", lined_up, len(lined_up)))
    freed = [run for run in keyless if run.has_line and run.status in FINAL]
    return advance(db, {run.key_hash for run in freed if run.key_hash})


def _values(entry: Entry) -> dict[str, Any]:
    return dict(zip(Entry._fields[:-1], entry, strict=False))


def _entries(db: StoreConnection, column: str, values: Collection[str], most: int) -> list[Entry]:
    if not values:
        return []
    rows = db.rows(_select(db.dialect, column), values=db.dialect.pack(list(values)), most=most)
    return [Entry._make(row) for row in rows]


@built_once
def _select(dialect: Dialect, column: str) -> sa.Executable:
    by = lines.c[column]
    query = sa.select(*_COLUMNS).where(by.is_not(None), dialect.among(by, "values"))
    index = {"key_hash": "key", "run_id": "run"}.get(column, column)
    return dialect.by_index(
        query.order_by(by, lines.c.seq).limit(MOST), lines, f"tenure_lines_{index}"
    )


@built_once
def _rewrite(dialect: Dialect) -> sa.Executable:
    return sa.update(lines).where(_THIS_ENTRY)


@built_once
def _remove(dialect: Dialect) -> sa.Executable:
    return sa.delete(lines).where(_THIS_ENTRY)


def holder_ids(db: StoreConnection, keys: Collection[str]) -> dict[str, str]:
    """The id of each key's holder, by the key's hash."""
    rows = db.rows(_holders(db.dialect), keys=db.dialect.pack(list(keys))) if keys else ()
    return {row.active_key: row.id for row in rows}


def busy(db: StoreConnection, keys: Collection[str]) -> dict[str, RunRow]:
    """For each key that is busy, its holder, or the first run of a line that has yet to move.

    It takes one query to learn that all of them are free.
    """
    if not keys:
        return {}
    found = db.rows(_holders_or_a_line(db.dialect), keys=db.dialect.pack(list(keys)))
    wanted = {key: run_id for key, run_id in found if run_id}
    if len(wanted) < len(found):
        unheld = [key for key in keys if key not in wanted]
        wanted |= {entry.key_hash: entry.run_id for entry in heads(db, unheld)}
    rows = run_rows.read_many(db, list(wanted.values()))
    alive = {run.key_hash or "": run for run in rows if run.status not in FINAL}
    # A holder that has ended since the first query may have handed its key on.
    if ended := [key for key in wanted if key not in alive]:
        alive |= _first_active(db, ended)
    return alive


def with_messages(db: StoreConnection, rows: Sequence[RunRow]) -> Sequence[RunRow]:
    """Gives each run in line a message that names the key's holder.

    The message is not stored, since it would change each time that the line moves.
    """
    keys = {run.key_hash for run in rows if is_in_line(run) and run.key_hash}
    if not keys:
        return rows
    holders = {
        run.active_key: run for run in run_rows.read_many(db, list(holder_ids(db, keys).values()))
    }

    def described(run: RunRow) -> RunRow:
        if not is_in_line(run) or (holder := holders.get(run.key_hash)) is None:
            return run
        # A status is shown to its run's owner, who must learn nothing of another's run.
        which = f"run {holder.id}" if run.owner in (None, holder.owner) else "another run"
        return run._replace(message=f"Waiting in line for {which}, which has its key.")

    return [described(run) for run in rows]


def _first_active(db: StoreConnection, keys: Sequence[str]) -> dict[str, RunRow]:
    found = {}
    for key in keys:
        held = sa.select(*run_rows.COLUMNS).where(runs.c.active_key == key)
        in_line = sa.select(*run_rows.COLUMNS).where(
            lines.c.key_hash == key, lines.c.run_id == runs.c.id, runs.c.status.not_in(FINAL)
        )
        rows = run_rows.fetch(db, held) or run_rows.fetch(
            db, in_line.order_by(lines.c.seq).limit(1)
        )
        if rows:
            found[key] = rows[0]
    return found


@built_once
def _holders(dialect: Dialect) -> sa.Select[str, str]:
    held = sa.and_(runs.c.active_key.is_not(None), dialect.among(runs.c.active_key, "keys"))
    return sa.select(runs.c.active_key, runs.c.id).where(held)


@built_once
def _holders_or_a_line(dialect: Dialect) -> sa.Executable:
    """The holders, and one more row, with no id, if any of the keys has a line."""
    any_entry = sa.select(lines.c.key_hash).where(dialect.among(lines.c.key_hash, "keys"))
    one = any_entry.order_by(lines.c.key_hash).limit(sa.literal_column("1")).subquery()
    return sa.union_all(_holders(dialect), sa.select(one.c.key_hash, sa.null()))
