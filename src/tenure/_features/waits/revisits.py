"""Revisiting a run: looking at it again because something that it may wait for has happened.

A transaction keeps a list of the runs for which it has news. It never waits for such a run's lock.
If it gets the lock at once, it looks at the run itself. Otherwise it leaves an entry in the table
`revisits`, and a worker looks later. A caller's transaction, which must lock no run, always does
that.

No wake-up can be lost. A run that begins to wait is looked at under its lock, and that look sees
all news that has committed. News that commits later comes with a look or an entry of its own, and
an entry commits together with its news. So the last look always sees everything.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.schema import revisits
from tenure._features.waits import waits
from tenure._model import outcome
from tenure._model.outcome import Decision
from tenure._model.states import Status
from tenure._runs import rows
from tenure._runs.ending import transitions
from tenure._runs.ending.transitions import Move, facts_of
from tenure._runs.rows import RunRow

BATCH = 500
WHEN_LOCKED = 0.02
"""Seconds before a worker tries again to revisit what someone had locked."""

News = dict[str, set[str]]
"""The ids of runs to look at, each with the ids of its children whose state has changed."""


class WaitingRun(NamedTuple):
    """A locked run, and what a look at it has found."""

    run: RunRow
    waits: tuple[waits.Wait, ...]
    outcome: Decision | None
    """The end that is already chosen."""
    satisfied: bool
    live_children: bool = False
    in_review: str | None = None
    """The id of a descendant that needs review."""


class WaitRevisits:
    """One transaction's list of runs to look at. `children.endings` extends it for trees."""

    def __init__(self, by_worker: bool) -> None:
        self.blocked = False
        self._by_worker = by_worker
        self._news: News = {}

    def add(self, run_id: str, changed: Iterable[str] = ()) -> None:
        self._news.setdefault(run_id, set()).update(changed)

    def before(self, db: StoreConnection, moves: Sequence[Move]) -> Sequence[Move]:
        return moves

    def after(self, db: StoreConnection, moves: Sequence[Move]) -> None:
        waits.store(db, moves)
        for run, decision, *_ in moves:
            # What the run waits for may have come since its job looked.
            if decision.status == Status.WAITING and not _surely_unsatisfied(decision):
                self.add(run.id)

    def next_moves(self, db: StoreConnection, now: int) -> list[Move]:
        moves: list[Move] = []
        while self._news and not moves:
            news, self._news = self._news, {}
            locked = rows.lock_many(db, list(news), wait=False)
            busy = rows.existing(db, list(news.keys() - {run.id for run in locked}))
            self.put_off(db, {run_id: news.pop(run_id) for run_id in busy}, blocked=True)
            # A message may have committed after its run's end, or even after its purge.
            settled = {run.id for run in locked if not run.may_pass_messages_on}
            leave_messages(db, news.keys() - settled, notify=not self._by_worker)
            moves = self.look(db, locked, news, now)
        return moves

    def look(self, db: StoreConnection, locked: list[RunRow], news: News, now: int) -> list[Move]:
        """The moves that follow from `news`. Each run in it is locked, or no longer exists."""
        return reconsider(db, waiting_among(db, locked, (), now), now)

    def put_off(self, db: StoreConnection, news: News, *, blocked: bool) -> None:
        """Leaves these runs to a worker. They are `blocked` if a lock was in the way."""
        if news:
            self.blocked |= blocked
            leave(db, news, notify=not self._by_worker)


def _surely_unsatisfied(decision: Decision) -> bool:
    """Whether every wait needs a child that is known, under this same lock, to be unfinished."""
    if (child := decision.child_under_way) is None:
        return False
    return all(wait.needs_end_of(child) for wait in waits.load(decision.waits))


def waiting_among(
    db: StoreConnection, locked: Sequence[RunRow], ended: Collection[str], now: int
) -> list[WaitingRun]:
    """Looks at those of the runs that wait. The children in `ended` have just ended."""
    waiting = [run for run in locked if run.status == Status.WAITING]
    parked = waits.read(db, [run.id for run in waiting])
    over = waits.satisfied(db, parked, ended, now)
    return [WaitingRun(run, *parked.get(run.id, waits.Parked()), run.id in over) for run in waiting]


def reconsider(db: StoreConnection, waiting: Sequence[WaitingRun], now: int) -> list[Move]:
    """The moves of the runs that are woken, that end, or that go on waiting with a new message."""
    late = {run.id for run, *_ in waiting if outcome.is_late(run.expires_at, now)}
    stopped = {each.run.id for each in waiting if each.run.ending and not each.live_children}
    known = facts_of(db, [run for run, *_ in waiting if run.id in late or run.id in stopped])
    moves = []
    for run, asked, chosen, satisfied, live_children, in_review in waiting:
        facts = known.get(run.id) or outcome.Facts(live_children=live_children, outcome=chosen)
        why_late = run.expiry_reason if run.id in late else None
        decision = outcome.reconsider(facts, late=why_late, satisfied=satisfied)
        if decision is None and (asked or chosen):
            still = outcome.ending(chosen) if chosen else outcome.waiting(waits.as_outcome(asked))
            still = outcome.naming_review(still, in_review)
            decision = None if still.message == run.message else still
        if decision is not None:
            by = run.cancel_by if decision.status == Status.CANCELLED else None
            moves.append(Move(run, decision, by))
    return moves


# The table. `attend`, below, handles the plain entries. `keys/settling.py` handles those with a
# `key_hash`, and `messages/forwarding.py` those with `has_messages`.


def leave(db: StoreConnection, news: Mapping[str, Collection[str]], *, notify: bool = True) -> None:
    """Has a worker look at these runs after the commit. It only inserts, so it waits for nobody."""
    entries = [{"run_id": run_id, "children": ",".join(ids)} for run_id, ids in news.items()]
    bulk.insert(db, revisits, entries)
    if notify:
        db.wakeups.update([_CALL_A_WORKER])


def leave_lines(db: StoreConnection, newcomers: Mapping[str, str]) -> None:
    """Like `leave`, for lines. `newcomers` has, for each key's hash, a run that joined its line."""
    entries = [{"run_id": run_id, "key_hash": key} for key, run_id in newcomers.items()]
    bulk.insert(db, revisits, entries)
    db.wakeups.update([_CALL_A_WORKER])


def leave_messages(db: StoreConnection, run_ids: Collection[str], *, notify: bool = True) -> None:
    """Like `leave`, for ended runs whose unread messages must be passed on."""
    bulk.insert(db, revisits, [{"run_id": run_id, "has_messages": 1} for run_id in run_ids])
    if run_ids and notify:
        db.wakeups.update([_CALL_A_WORKER])


_CALL_A_WORKER = ("", "", False)
"""Announces a run that is not due yet. A worker then runs its timer, which finds the entries."""


def remove(db: StoreConnection, seqs: Iterable[int]) -> None:
    # One by one: InnoDB may scan a small table, and would wait for callers' uncommitted entries.
    # In order, so that two workers cannot deadlock.
    db.each(_remove(db.dialect), [{"at": seq} for seq in sorted(seqs)])


@built_once
def _remove(dialect: Dialect) -> sa.Executable:
    return sa.delete(revisits).where(revisits.c.seq == number_param("at"))


def attend(database: Database) -> float:
    """A worker's task: revisits a batch of runs. Returns the seconds until it should go on."""
    if database.read(lambda db: db.row(_oldest(db.dialect, False))) is None:
        return math.inf
    return 0.0 if database.write(_attend) else WHEN_LOCKED


def _attend(db: StoreConnection) -> bool:
    """Returns false if it did nothing or met locks, so that the worker should pause."""
    due, taken, children = transitions.new_revisits(True), [], 0
    for seq, run_id, changed in db.rows(_oldest(db.dialect, True)):
        ids = changed.split(",") if changed else []
        due.add(run_id, ids)
        taken.append(seq)
        if (children := children + len(ids)) > 10 * BATCH:
            break
    # A run that is still locked gets a new entry, in this same commit.
    remove(db, taken)
    transitions.apply(db, [], db.now(), due)
    return bool(taken) and not due.blocked


@built_once
def _oldest(dialect: Dialect, lock: bool) -> sa.Executable:
    query = sa.select(revisits.c.seq, revisits.c.run_id, revisits.c.children)
    query = query.where(revisits.c.key_hash.is_(None), revisits.c.has_messages.is_(None))
    query = query.order_by(revisits.c.seq)
    return query.limit(BATCH).with_for_update(skip_locked=True) if lock else query.limit(1)
