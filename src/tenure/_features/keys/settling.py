"""Bringing a key's line to order under its holder's lock: one holder, and at most one follower.

A start in a transaction of Tenure's own does this itself. The sweep does it after a start in a
caller's transaction, and after a process of the first release has ended a holder.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from tenure._db.connection import StoreConnection
from tenure._features.keys import holders, lines
from tenure._features.keys.lines import Place
from tenure._model import labels
from tenure._model.outcome import Decision, is_late
from tenure._model.start_request import StartRequest, readiness
from tenure._model.states import CANCEL_ASKED, Status
from tenure._model.waits import earliest, stored_due
from tenure._runs import rows, wakeups
from tenure._runs.ending import cancels, transitions
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow
from tenure._runs.starting import tags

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
        ids = holders.ids(db, keys)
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
        rows.change(db, run, real_due_at=due_at)
    else:
        rows.change(db, run, **readiness(now, due_at, run.expires_at) | stored_due(due_at))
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
