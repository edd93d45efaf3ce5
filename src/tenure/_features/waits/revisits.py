"""What follows a move for other runs: waking a parent, ending it, or cancelling its descendants.

A transaction keeps a list of the runs that it has given cause to look at. It never waits for one's
lock: it either gets it at once and looks, or leaves a nudge. Of two transactions that race, the one
that looks last therefore sees what both did, and no two wait for each other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from tenure._db.connection import StoreConnection
from tenure._features.children import children
from tenure._features.children.children import TOLD_BY_END, TOLD_BY_FORCE, TOLD_BY_MAP
from tenure._features.waits import signals, waits
from tenure._features.waits.waits import Parked
from tenure._model import outcome
from tenure._model.states import CANCEL_ASKED, CANCEL_FORCED, FINAL, Status
from tenure._model.waits import CHILD_NEEDS_REVIEW, Wait
from tenure._runs import rows
from tenure._runs.ending import cancels
from tenure._runs.ending.facts import facts_of
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow
from tenure._util.text import NAME_LIMIT, cleaned, digest

CASCADE_CHUNK = 500
"""How many descendants one transaction cancels. A nudge has a worker go on with the rest."""

Cascade = tuple[RunRow, str | None, int]
"""A parent, the name of a map or `None` for all its children, and why they are cancelled."""


class Agenda:
    def __init__(self, *, by_worker: bool = False) -> None:
        """A worker that attends to nudges comes back for those it leaves, and calls no other."""
        self.blocked = False
        """Whether a run had to be left for later because someone had it locked."""
        self._by_worker = by_worker
        self._news: dict[str, set[str]] = {}
        """The runs to look at, each with those of its children whose state has changed."""
        self._parked_here: set[str] = set()
        self._room = CASCADE_CHUNK

    def add(self, run_id: str, changed: Iterable[str] = ()) -> None:
        self._news.setdefault(run_id, set()).update(changed)

    def note(self, db: StoreConnection, moves: Sequence[Move]) -> None:
        """Is given each batch of moves once it has been applied."""
        waits.keep_up(db, moves)
        for run, decision, *_ in moves:
            if decision.status == Status.WAITING and run.status != Status.WAITING:
                self._parked_here.add(run.id)
            if (decision.status == Status.WAITING and not decision.looked) or (
                decision.status == Status.NEEDS_REVIEW and run.children
            ):
                self.add(run.id)
            if run.parent is not None and (
                decision.status in FINAL
                or Status.NEEDS_REVIEW in (run.status, decision.status)
                or CHILD_NEEDS_REVIEW in (run.reason, decision.reason)
            ):
                self.add(run.parent, [run.id])

    def next_moves(self, db: StoreConnection, now: int) -> list[Move]:
        """Looks at runs until one must move. Returns no moves only once the list is empty."""
        moves: list[Move] = []
        while self._news and not moves:
            news, self._news = self._news, {}
            locked = rows.lock_many(db, list(news), wait=False)
            ids = {run.id for run in locked}
            if missed := [run_id for run_id in news if run_id not in ids]:
                busy = rows.existing(db, missed)
                self._put_off(db, {run_id: news[run_id] for run_id in busy}, blocked=True)
            ended = children.catch_up(db, ids, [each for run_id in ids for each in news[run_id]])
            moves, cascades = self._look(db, locked, ended, now)
            for cascade in cascades:
                moves += self._cascade(db, cascade, {move.run.id for move in moves}, now)
        return moves

    def _put_off(self, db: StoreConnection, news: dict[str, set[str]], *, blocked: bool) -> None:
        if news:
            self.blocked |= blocked
            waits.nudge(db, news)
            if not self._by_worker:
                waits.call_a_worker(db)

    def _look(
        self, db: StoreConnection, locked: list[RunRow], ended: list[children.Ended], now: int
    ) -> tuple[list[Move], list[Cascade]]:
        # A process of the first release may have ended a run, and left its children going.
        stopped = [run for run in locked if run.status in FINAL or _cancelled_in_review(run)]
        waits.forget(db, [run.id for run in stopped if run.waiting])
        cascades: list[Cascade] = [(run, None, _firmness(run)) for run in stopped if run.children]
        waiting = [run for run in locked if run.status == Status.WAITING]
        parked = waits.read(db, [run.id for run in waiting])
        woken = _satisfied(db, parked, {child.run_id for child in ended}, now)
        counts = Counter((child.parent, child.name_hash) for child in ended)
        left = children.left(db, [r.id for r in waiting if r.children and r.id not in woken])
        late = [run for run in waiting if outcome.is_late(run.expires_at, now)]
        known = facts_of(db, late) if late else {}
        moves = []
        for run in waiting:
            asked, chosen = parked.get(run.id, Parked())
            live, in_review = left.get(run.id, children.Left())
            satisfied = run.id in woken
            for wait in () if satisfied else (wait for wait in asked if wait.kind == "map"):
                self._show_progress(db, run, wait, counts)
                if not live or not children.count(db, run.id, wait.name, children.UNENDED, 1):
                    satisfied = True
                elif _past_tolerance(db, run.id, wait):
                    cascades.append((run, wait.name, TOLD_BY_MAP))
            situation = known.get(run.id) or outcome.Facts(live_children=live, outcome=chosen)
            why_late = run.expiry_reason if run.id in known else None
            decision = outcome.reconsider(situation, late=why_late, satisfied=satisfied)
            if decision is None and (asked or chosen):
                if outcome.stops_children(chosen):
                    cascades.append((run, None, _firmness(run)))
                review = children.in_review_below(db, run.id) if in_review else None
                still = outcome.waiting(asked, chosen, review)
                decision = None if still.message == run.message else still
            if decision is not None:
                by = run.cancel_by if decision.status == Status.CANCELLED else None
                moves.append(Move(run, decision, by))
        return moves, cascades

    def _show_progress(
        self, db: StoreConnection, run: RunRow, wait: Wait, ended: Counter[tuple[str, str]]
    ) -> None:
        if run.stage != cleaned(wait.name, NAME_LIMIT):
            return
        if run.id in self._parked_here:
            self._parked_here.remove(run.id)
            done = children.count(db, run.id, wait.name, tuple(FINAL))
        else:
            done = (run.done or 0) + ended[run.id, digest(wait.name)]
        if done != run.done:
            rows.change(db, run, done=done)

    def _cascade(
        self, db: StoreConnection, cascade: Cascade, moving: set[str], now: int
    ) -> list[Move]:
        """Cancels a chunk of the children, but none that is `moving`, since its row is stale."""
        parent, name, told = cascade
        found = children.untold(db, parent.id, name, told, self._room or 1)
        if not found:
            return []
        unstarted = [row.run_id for row in found if row.state == children.RESUME]
        started = [row.run_id for row in found if row.state != children.RESUME]
        free = [run_id for run_id in started if run_id not in moving]
        reached = rows.lock_many(db, free, wait=False) if self._room else []
        if not self._room or not (reached or unstarted or len(free) < len(started)):
            self._put_off(db, {parent.id: set()}, blocked=self._room > 0)
            return []
        self._room -= len(reached) + len(unstarted)
        self.add(parent.id, [run.id for run in reached if run.status in FINAL])
        children.change(db, unstarted, state=Status.CANCELLED, told=max(told, TOLD_BY_END))
        children.change(db, [run.id for run in reached if run.status not in FINAL], told=told)
        for run in reached:
            if run.status == Status.NEEDS_REVIEW and run.children:
                self.add(run.id)
        level = CANCEL_FORCED if told == TOLD_BY_FORCE else CANCEL_ASKED
        why = "Too many children of its map failed" if name else "Its parent is ending"
        note = f"{why}: run {parent.id}."
        return cancels.request(db, reached, level, parent.cancel_by, note, now)


def _satisfied(
    db: StoreConnection, parked: dict[str, Parked], ended: set[str], now: int
) -> set[str]:
    """The runs that have a signal, a time or the joined children that they wait for.

    The children in `ended` are known to have ended.
    """
    every = [(run_id, wait) for run_id, each in parked.items() for wait in each.waits]
    sent = signals.counts(db, [run_id for run_id, wait in every if wait.kind == "signal"])
    joined = [each for _, wait in every for each in wait.children if each not in ended]
    unended = children.unended_among(db, joined)
    return {
        run_id
        for run_id, wait in every
        if outcome.is_late(wait.until, now)
        or (wait.kind == "signal" and sent.get(run_id, 0) > wait.signals_seen)
        or (wait.kind == "children" and unended.isdisjoint(wait.children))
    }


def _cancelled_in_review(run: RunRow) -> bool:
    return run.status == Status.NEEDS_REVIEW and bool(run.cancel)


def _firmness(run: RunRow) -> int:
    return TOLD_BY_FORCE if run.cancel == CANCEL_FORCED else TOLD_BY_END


def _past_tolerance(db: StoreConnection, run_id: str, wait: Wait) -> bool:
    if wait.tolerate is None:
        return False
    most = wait.tolerate + 1
    return children.count(db, run_id, wait.name, children.UNSUCCESSFUL, most) == most
