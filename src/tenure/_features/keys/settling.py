"""Bringing a key's line to order under its holder's lock: one holder, and at most one follower.

A start in a transaction of Tenure's own does this itself. The sweep does it after a start in a
caller's transaction, and after a process of the first release has ended a holder.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import Database, QueryOptions
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Duplicate
from tenure._db.schema import lines as line_rows
from tenure._db.schema import runs
from tenure._features.keys import lines
from tenure._features.keys import lines as holders
from tenure._features.keys.lines import Place
from tenure._model import labels
from tenure._model.outcome import Decision, is_late
from tenure._model.start_request import StartRequest, readiness
from tenure._model.states import CANCEL_ASKED, Status
from tenure._model.waits import earliest
from tenure._runs import rows, wakeups
from tenure._runs.ending import cancels, transitions
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow
from tenure._runs.starting import tags
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy

_SUPERSEDED = Decision(
    Status.CANCELLED, "superseded", "superseded", "A later start of its key took its place."
)
_REPLACED = "A later start of its key replaces it."


class Follower(NamedTuple):
    place: Place
    run: RunRow


def settle(
    db: StoreConnection, keys: Collection[str], request: StartRequest | None = None
) -> dict[str, RunRow]:
    """Settles all of these keys' places. Returns the holders, locked, by the hash of the key.

    `request` has just added places, and must be allowed whatever those do to other runs.
    """
    held, more = lock_holders(db, keys), True
    while more and (places := lines.unsettled(db, held)):
        settle_places(db, held, places, request)
        held, more = lock_holders(db, keys), len(places) == lines.BATCH
    return held


def lock_holders(
    db: StoreConnection, keys: Collection[str], *, wait: bool = True
) -> dict[str, RunRow]:
    """A key that has a line and no holder gets one first.

    With no holder there is no lock, so two transactions may both hand out the key. The unique index
    then refuses one of them. Without `wait`, a holder that someone has locked is left out.
    """
    held: dict[str, RunRow] = {}
    while keys:
        ids = holders.holder_ids(db, keys)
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


def lock_followers(db: StoreConnection, places: Sequence[Place]) -> list[Follower]:
    """Those of these places whose runs have not begun, and now cannot until we commit."""
    locked = {run.id: run for run in rows.lock_many(db, [place.run_id for place in places])}
    return [
        Follower(place, run)
        for place in places
        if (run := locked.get(place.run_id))
        and run.status in (Status.PENDING, Status.WAITING)
        and run.started_at is None
    ]


def settle_places(
    db: StoreConnection,
    held: dict[str, RunRow],
    places: Sequence[Place],
    request: StartRequest | None = None,
) -> None:
    """`places` are unsettled, and their keys' holders are locked."""
    now = db.now()
    mark(db, held, {place.key_hash for place in places})
    following = [place for place in places if place.terms]
    earlier = lines.followers(db, {place.key_hash for place in following})
    rivals: dict[str, list[Follower]] = defaultdict(list)
    for follower in lock_followers(db, [*earlier, *following]):
        # One whose time is up will never begin, so it must not take the place of one that would.
        if not (follower.place.unsettled and is_late(follower.run.expires_at, now)):
            rivals[follower.place.key_hash].append(follower)
    contested = {each.run.id for group in rivals.values() for each in group}
    rewrites = [(p, p._replace(unsettled=None)) for p in places if p.run_id not in contested]
    removed, moves, replaced = [], [], []
    ours = set(request.column("id")) if request else set()
    for key, group in rivals.items():
        # The latest start wins, and stands where the first of them stood.
        *losers, winner = group
        rewrites.append((group[0].place, _take_over(db, group, now)))
        removed += [each.place for each in group[1:]]
        moves += [Move(each.run, _SUPERSEDED) for each in losers]
        replacing = {each.run.id for each in group if each.place.replaces}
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
    for run in concerned:
        if request.may is not None and not request.may(action, run.id, run.owner):
            raise holders.KeyHeld(run.key or "", run)


def set_due(db: StoreConnection, run: RunRow, due_at: int, now: int) -> None:
    if lines.is_in_line(run):
        rows.change(db, run, due_at=due_at)
    else:
        rows.change(db, run, **readiness(now, due_at, run.expires_at))
        wakeups.send(db, [(run.job, run.queue, due_at <= now)])


def _take_over(db: StoreConnection, group: Sequence[Follower], now: int) -> Place:
    """The settled place of the last follower. However many come, none puts the run off for ever."""
    place, run = group[-1]
    # Outside a caller's transaction, the first of these would have absorbed the others.
    alike = list(takewhile(lambda each: each.place.terms == place.terms, reversed(group)))
    tags.extend(db, run, labels.united(*(each.run.tags for each in alike)) or ())
    latest_due, due_at = None, run.due_at
    if place.latest_due is not None:
        latest_due = earliest(each.place.latest_due for each in group)
    elif due_at <= now:
        due_at = min(each.run.due_at for each in group)
    else:
        due_at = min(each.run.due_at for each in alike)
    if (due_at := min(due_at, latest_due or due_at)) != run.due_at:
        set_due(db, run, due_at, now)
    return place._replace(
        unsettled=None, follower=place.key_hash, latest_due=latest_due, replaces=0
    )


# The sweep's step for lines: settling new places, and moving a line whose holder is gone.


PAGE = 500
"""How many places one query reads. It then skips the rest of the last one's line."""
_PAGES = 10
_KEYS_AT_ONCE = 100
_IMPATIENT = QueryOptions(lock_wait=1)
_REST = 3.0


class LineSweep:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._after = {"key_hash": "", "unsettled": ""}
        """By column, the last key that was checked."""
        self._resting: dict[str, float] = {}
        """Keys that met a lock, and until when they are passed over."""

    def run(self) -> int:
        """Returns how many lines it mended. If no key has a line, that takes one query."""
        done = 0
        for _ in range(_PAGES):
            page = self._next_page("key_hash")
            done += self._mend([key for key, marked in page if not marked])
            if not self._after["key_hash"]:
                break
        return done

    def settle(self) -> bool:
        """Settles a batch of the places that callers have committed.

        Returns false if their holders were locked, so that trying again at once would be in vain.
        """
        keys = [key for key, _ in self._next_page("unsettled")]
        return not keys or self._mend(keys) > 0

    def _next_page(self, column: str) -> list[tuple[str, bool]]:
        """Keys, each with whether it has a holder that knows of its line."""
        after = self._after[column]
        rows = self._database.read(lambda db: db.rows(_page(db.dialect, column), after=after))
        full = sum(row.places for row in rows) == PAGE
        self._after[column] = max(row.key_hash for row in rows) if full else ""
        return [(row.key_hash, bool(row.marked)) for row in rows]

    def _mend(self, keys: Sequence[str]) -> int:
        now = time.monotonic()
        free = [key for key in keys if key not in self._resting]
        rested = [key for key in keys if key in self._resting and self._resting[key] <= now]
        # A key that met a lock goes by itself, since it may well meet it again.
        batches = [free[at : at + _KEYS_AT_ONCE] for at in range(0, len(free), _KEYS_AT_ONCE)]
        self._resting = {key: until for key, until in self._resting.items() if until > now - _REST}
        return sum(map(self._mend_together, [*batches, *([key] for key in rested)]))

    def _mend_together(self, keys: Sequence[str]) -> int:
        database = self._database
        try:
            if database.dialect.one_writer:
                return database.write(_mend, keys)
            with database.using_options(_IMPATIENT):
                return database.write(_mend, keys)
        except Duplicate:
            return 0  # a start took one of the keys just now; the next sweep finds the rest
        except Busy:
            if database.dialect.one_writer:
                raise  # The whole database is locked, so no other key would fare better.
        # A caller's open transaction has taken one of the keys, which must not hold up the others.
        if len(keys) > 1:
            return sum(self._mend_together([key]) for key in keys)
        warn_sparingly("A key's line has to wait for a transaction that is still open.")
        self._resting[keys[0]] = time.monotonic() + _REST
        return 0


def _mend(db: StoreConnection, keys: Sequence[str]) -> int:
    # Without waiting, so that a holder that is frozen in its commit holds up no other key.
    held = lock_holders(db, keys, wait=False)
    mark(db, held, list(held))
    if new := lines.unsettled(db, held):
        settle_places(db, held, new)
    return len(held)


@built_once
def _page(dialect: Dialect, column: str) -> sa.Executable:
    key = line_rows.c[column]
    some = sa.select(key.label("key_hash")).where(key.is_not(None), key > text_param("after"))
    page = some.order_by(key).limit(sa.literal_column(str(PAGE))).subquery()
    marked = sa.select(runs.c.has_line).where(runs.c.active_key == page.c.key_hash)
    columns = (sa.func.count().label("places"), marked.scalar_subquery().label("marked"))
    return sa.select(page.c.key_hash, *columns).group_by(page.c.key_hash)
