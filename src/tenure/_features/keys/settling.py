"""Settling a key's line under its holder's lock, so that it has a holder and at most one follower.

A start in a transaction of Tenure's own does this itself. A worker does it after a start in a
caller's transaction, which locks no run.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import Database, QueryOptions, split_on_error
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Duplicate
from tenure._db.schema import revisits as listed
from tenure._features.keys import lines
from tenure._features.keys.lines import Entry
from tenure._features.waits import revisits
from tenure._model import labels
from tenure._model.outcome import Decision, is_late
from tenure._model.start_request import StartRequest, readiness
from tenure._model.states import CANCEL_ASKED, Status
from tenure._model.waits import earliest
from tenure._runs import rows, tags
from tenure._runs.ending import cancels, transitions
from tenure._runs.ending.transitions import Move
from tenure._runs.rows import RunRow
from tenure._runs.starting import starts
from tenure._util.batching import batched
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy

_SUPERSEDED = Decision(
    Status.CANCELLED, "superseded", "superseded", "A later start of its key took its place."
)
_REPLACED = "A later start of its key replaces it."


class Follower(NamedTuple):
    entry: Entry
    run: RunRow


def settle(
    db: StoreConnection, keys: Collection[str], request: StartRequest | None = None
) -> dict[str, RunRow]:
    """Settles all of these keys' entries. Returns the holders, locked, by the hash of the key.

    `request` has just added entries. Its caller needs permission for any run that they cancel.
    """
    held, more = lock_holders(db, keys), True
    while more and (entries := lines.challengers(db, held)):
        settle_entries(db, held, entries, request)
        held, more = lock_holders(db, keys), len(entries) == lines.BATCH
    return held


def lock_holders(
    db: StoreConnection, keys: Collection[str], *, wait: bool = True
) -> dict[str, RunRow]:
    """Locks the keys' holders. A key with a line and no holder first goes to the head of its line.

    With no holder there is no lock, so two transactions may both hand out the key. The unique index
    then refuses one of them. Without `wait`, a holder that someone has locked is left out.
    """
    held: dict[str, RunRow] = {}
    while keys:
        ids = lines.holder_ids(db, keys)
        # By id, not by key: an end locks the row before the key's index entry, and so must we.
        locked = rows.lock_many(db, list(ids.values()), wait=wait)
        held |= {run.active_key: run for run in locked if run.active_key}
        ended = [run.key_hash or "" for run in locked if not run.active_key]
        if moves := lines.advance(db, [key for key in keys if key not in ids]):
            transitions.apply(db, moves, db.now())
        keys = ended + [move.run.key_hash or "" for move in moves]
    return held


def mark(db: StoreConnection, held: dict[str, RunRow], keys: Collection[str]) -> None:
    """Notes, in their rows and in `held`, that the locked holders of these keys have a line."""
    unmarked = [key for key in keys if key in held and not held[key].has_line]
    rows.change_each(db, {held[key].id: {"has_line": 1} for key in unmarked})
    held |= {key: held[key]._replace(has_line=1) for key in unmarked}


def lock_followers(db: StoreConnection, entries: Sequence[Entry]) -> list[Follower]:
    """Locks the entries' runs, and returns those that have not begun."""
    locked = {run.id: run for run in rows.lock_many(db, [entry.run_id for entry in entries])}
    return [
        Follower(entry, run)
        for entry in entries
        if (run := locked.get(entry.run_id))
        and run.status in (Status.PENDING, Status.WAITING)
        and run.started_at is None
    ]


def settle_entries(
    db: StoreConnection,
    held: dict[str, RunRow],
    entries: Sequence[Entry],
    request: StartRequest | None = None,
) -> None:
    """Leaves each key one follower. `entries` are challengers, and the holders are locked."""
    now = db.now()
    mark(db, held, {entry.key_hash for entry in entries})
    earlier = lines.followers(db, {entry.key_hash for entry in entries})
    rivals: dict[str, list[Follower]] = defaultdict(list)
    for follower in lock_followers(db, [*earlier, *entries]):
        # A run whose time is up will never begin, so it must not replace a run that would.
        if not (follower.entry.challenger and is_late(follower.run.expires_at, now)):
            rivals[follower.entry.key_hash].append(follower)
    contested = {each.run.id for group in rivals.values() for each in group}
    rewrites = [(e, e._replace(challenger=None)) for e in entries if e.run_id not in contested]
    removed, moves, replaced = [], [], []
    ours = set(request.column("id")) if request else set()
    for key, group in rivals.items():
        # The latest start wins, and takes the first rival's position in the line.
        *losers, winner = group
        rewrites.append((group[0].entry, _take_over(db, group, now)))
        removed += [each.entry for each in group[1:]]
        moves += [Move(each.run, _SUPERSEDED) for each in losers]
        replacing = {each.run.id for each in group if each.entry.replaces}
        if replacing and held[key].id not in contested:
            replaced.append(held[key])
            if request and replacing & ours:
                require(request, "cancel", [held[key]])
        if request and winner.run.id in ours:
            require(request, "cancel", [each.run for each in losers if each.run.id not in ours])
    lines.remove(db, removed)
    lines.rewrite(db, rewrites)
    transitions.apply(db, moves + replace(db, replaced, now), now)


def replace(db: StoreConnection, locked: Sequence[RunRow], now: int) -> list[Move]:
    """Asks these holders to cancel. One that needs review is left to the person who reviews it."""
    asked = [run for run in locked if run.status != Status.NEEDS_REVIEW]
    return cancels.request(db, asked, CANCEL_ASKED, None, _REPLACED, now)


def require(request: StartRequest, action: str, concerned: Sequence[RunRow]) -> None:
    """Refuses the start, as for a busy key, unless its caller may do this to each of the runs."""
    for run in concerned:
        if request.may is not None and not request.may(action, run.id, run.owner):
            raise starts.KeyHeld(run.key or "", run)


def set_due(db: StoreConnection, run: RunRow, due_at: int, now: int) -> None:
    if lines.is_in_line(run):
        rows.change(db, run, due_at=due_at, wake_at=run.expires_at)
    else:
        rows.change(db, run, **readiness(now, due_at, run.expires_at))
        db.wakeups.update([(run.job, run.queue, due_at <= now)])


def _take_over(db: StoreConnection, group: Sequence[Follower], now: int) -> Entry:
    """Makes the last of the group its key's follower, and returns its new entry.

    It inherits the due times of the others, so that a stream of starts cannot delay it for ever.
    """
    entry, run = group[-1]
    # Outside a caller's transaction, the first of these would have absorbed the others.
    alike = list(takewhile(lambda each: each.entry.signature == entry.signature, reversed(group)))
    tags.extend(db, run, labels.united(*(each.run.tags for each in alike)) or ())
    latest_due, due_at = None, run.due_at
    if entry.latest_due is not None:
        latest_due = earliest(each.entry.latest_due for each in group)
    elif due_at <= now:
        due_at = min(each.run.due_at for each in group)
    else:
        due_at = min(each.run.due_at for each in alike)
    if (due_at := min(due_at, latest_due or due_at)) != run.due_at:
        set_due(db, run, due_at, now)
    return entry._replace(
        challenger=None, follower=entry.key_hash, latest_due=latest_due, replaces=0
    )


PAGE = 500
_KEYS_AT_ONCE = 100
_IMPATIENT = QueryOptions(lock_wait=1)
_SKIP_FOR = 3.0

Listed = dict[str, list[int]]
"""For each key's hash, the `seq` of its rows in `revisits`."""


class LineSettler:
    """A worker's task: settles the lines that are listed in `revisits`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._after = ""
        """The last key that was read. Going on from it keeps locked keys from hiding later ones."""
        self._skip_until: dict[str, float] = {}
        """Keys whose settling met a lock, each with the time until which it is skipped."""

    def attend(self) -> float:
        """Settles a page of the lines. Returns the seconds until it should go on."""
        after = self._after
        rows = self._database.read(lambda db: db.rows(_page(db.dialect), after=after, most=PAGE))
        self._after = rows[-1].key_hash if len(rows) == PAGE else ""
        if not rows and not after:
            return math.inf
        page: Listed = defaultdict(list)
        for seq, key in rows:
            page[key].append(seq)
        now = time.monotonic()
        free = [key for key in page if key not in self._skip_until]
        batches = list(batched(free, _KEYS_AT_ONCE))
        # A key that met a lock goes by itself, since it may well meet it again.
        batches += [[key] for key in page if self._skip_until.get(key, math.inf) <= now]
        self._skip_until = {
            key: until for key, until in self._skip_until.items() if until > now - _SKIP_FOR
        }
        settled = sum(self._settle(page, batch) for batch in batches)
        return 0.0 if settled or not rows else revisits.WHEN_LOCKED

    def _settle(self, page: Listed, keys: Sequence[str]) -> bool:
        database = self._database

        def write(part: Sequence[str]) -> bool:
            options = database.query_options if database.dialect.one_writer else _IMPATIENT
            try:
                with database.using_options(options):
                    return database.write(_settle_listed, {key: page[key] for key in part})
            except Duplicate:
                return False  # A start took one of the keys just now. They all stay listed.

        # A caller's open transaction may have taken a key, which must not hold up the others.
        return any(split_on_error(database, keys, write, Busy, self._skip, one_by_one=True))

    def _skip(self, key: str, _: Exception) -> bool:
        warn_sparingly("A key's line has to wait for a transaction that is still open.")
        self._skip_until[key] = time.monotonic() + _SKIP_FOR
        return False


@built_once
def _page(dialect: Dialect) -> sa.Executable:
    query = sa.select(listed.c.seq, listed.c.key_hash).where(
        listed.c.key_hash > text_param("after")
    )
    return query.order_by(listed.c.key_hash, listed.c.seq).limit(lines.MOST)


def _settle_listed(db: StoreConnection, batch: Listed) -> bool:
    """Returns whether it settled anything.

    It removes only rows of `revisits` that were read before it began. Each of those committed with
    its entry in the line, so that entry is seen here.
    """
    # Without waiting, so that a holder that is frozen in its commit holds up no other key.
    held = lock_holders(db, list(batch), wait=False)
    mark(db, held, list(held))
    if challengers := lines.challengers(db, held):
        settle_entries(db, held, challengers)
    if len(challengers) == lines.BATCH:
        return True  # There may be more, so the keys stay listed.
    # A key that has a line also has a holder. If we did not get that holder, it was locked.
    locked = {entry.key_hash for entry in lines.heads(db, batch.keys() - held.keys())}
    revisits.remove(db, [seq for key in batch.keys() - locked for seq in batch[key]])
    return len(locked) < len(batch)
