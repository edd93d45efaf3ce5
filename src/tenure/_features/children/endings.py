"""What follows a child's end for its parent, and a parent's end for its children.

A child that ends, or comes to need review, has its parent revisited. The revisit copies the child's
state into the parent's record of it, and then wakes the parent, ends it, or leaves it waiting. If
the parent is to end in any way but `completed`, the revisit cancels its children.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tenure._db.connection import StoreConnection
from tenure._features.children import children
from tenure._features.children.children import BY_END, BY_FORCE, BY_MAP
from tenure._features.waits import revisits
from tenure._features.waits.revisits import News, WaitingRun, WaitRevisits
from tenure._features.waits.waits import Wait
from tenure._model.outcome import stops_children
from tenure._model.states import CANCEL_ASKED, CANCEL_FORCED, FINAL, Status
from tenure._model.waits import CHILD_NEEDS_REVIEW
from tenure._runs import rows
from tenure._runs.ending import cancels
from tenure._runs.ending.transitions import Move
from tenure._runs.rows import RunRow
from tenure._util.text import NAME_LIMIT, cleaned, digest

CASCADE_CHUNK = 500
"""How many descendants one transaction cancels. A worker goes on with the rest."""


@dataclass(frozen=True)
class ChildrenWait(Wait):
    """For `call` and `join`."""

    kind = "children"

    children: Sequence[str] = ()
    """The ids of the children, all of which must end."""
    unwatched: int = 0
    """How many more children are joined. The job looks at those once `children` have ended."""

    def describe(self) -> str:
        if len(self.children) == 1:
            return f"for its child {self.quoted_name}"
        return f"for {len(self.children) + self.unwatched:,} children"

    @classmethod
    def satisfied(
        cls, db: StoreConnection, asked: Sequence[tuple[str, Self]], ended: Collection[str]
    ) -> Iterable[str]:
        unknown = [child for _, wait in asked for child in wait.children if child not in ended]
        unended = children.unended_among(db, unknown)
        return [run_id for run_id, wait in asked if unended.isdisjoint(wait.children)]

    def needs_end_of(self, child: str) -> bool:
        return child in self.children


@dataclass(frozen=True)
class RoomWait(Wait):
    """For a map that has no child under way, and whose job's backlog is full."""

    kind = "room"

    def describe(self) -> str:
        return f"for room under max_pending, to start more children of {self.quoted_name}"


@dataclass(frozen=True)
class MapWait(Wait):
    """For the children that a map has started. It has an `until` while it lacks room for more."""

    kind = "map"

    tolerate: int | None = None
    """How many of the children may end without completing."""

    def describe(self) -> str:
        if self.until is not None:
            return RoomWait(self.name).describe()
        return f"for the children of {self.quoted_name}"

    @classmethod
    def satisfied(
        cls, db: StoreConnection, asked: Sequence[tuple[str, Self]], ended: Collection[str]
    ) -> Iterable[str]:
        return [
            run_id
            for run_id, wait in asked
            if not children.count(db, run_id, wait.name, children.UNENDED, 1)
        ]

    def is_past_tolerance(self, db: StoreConnection, run_id: str) -> bool:
        if self.tolerate is None:
            return False
        most = self.tolerate + 1
        return children.count(db, run_id, self.name, children.UNSUCCESSFUL, most) == most


class _Cascade(NamedTuple):
    """An order to cancel a run's children."""

    parent: str
    level: int = BY_END
    by: str | None = None
    map: str | None = None
    """The name of a map, if only its children are meant."""

    @classmethod
    def of_all(cls, parent: RunRow) -> _Cascade:
        level = BY_FORCE if parent.cancel == CANCEL_FORCED else BY_END
        return cls(parent.id, level, parent.cancel_by)


class TreeRevisits(WaitRevisits):
    def __init__(self, by_worker: bool) -> None:
        super().__init__(by_worker)
        self._began_to_wait: set[str] = set()
        self._cancels_left = CASCADE_CHUNK
        """How many more descendants this transaction may cancel."""

    def before(self, db: StoreConnection, moves: Sequence[Move]) -> Sequence[Move]:
        return children.mention_unjoined(db, moves)

    def after(self, db: StoreConnection, moves: Sequence[Move]) -> None:
        super().after(db, moves)
        for run, decision, *_ in moves:
            if decision.status == Status.WAITING and run.status != Status.WAITING:
                self._began_to_wait.add(run.id)
            if decision.status == Status.NEEDS_REVIEW and run.children:
                self.add(run.id)  # If it was asked to cancel, its children stop now.
            if run.parent is not None and (
                decision.status in FINAL
                or Status.NEEDS_REVIEW in (run.status, decision.status)
                or CHILD_NEEDS_REVIEW in (run.reason, decision.reason)
            ):
                self.add(run.parent, [run.id])

    def look(self, db: StoreConnection, locked: list[RunRow], news: News, now: int) -> list[Move]:
        ended = children.catch_up(db, news, [child for each in news.values() for child in each])
        waiting = revisits.waiting_among(db, locked, {child.run_id for child in ended}, now)
        waiting = _with_children(db, waiting)
        # An upgraded database may hold live children whose parent has ended, or has been purged.
        cascades = [_Cascade(gone) for gone in news.keys() - {run.id for run in locked}]
        cascades += [_Cascade.of_all(run) for run in locked if run.children and _has_stopped(run)]
        newly_ended = Counter((child.parent, child.name_hash) for child in ended)
        for each in waiting:
            run = each.run
            if each.live_children and stops_children(each.outcome):
                cascades.append(_Cascade.of_all(run))
            for wait in (wait for wait in each.waits if isinstance(wait, MapWait)):
                self._show_progress(db, run, wait.name, newly_ended[run.id, digest(wait.name)])
                if not each.satisfied and wait.is_past_tolerance(db, run.id):
                    cascades.append(_Cascade(run.id, BY_MAP, run.cancel_by, wait.name))
        moves = revisits.reconsider(db, waiting, now)
        for cascade in cascades:
            moves += self._cancel_children(db, cascade, {move.run.id for move in moves}, now)
        return moves

    def _show_progress(self, db: StoreConnection, run: RunRow, name: str, newly_ended: int) -> None:
        """Keeps a waiting run's `done` at the number of its map's children that have ended."""
        if run.stage != cleaned(name, NAME_LIMIT):
            return
        if run.id in self._began_to_wait:
            self._began_to_wait.remove(run.id)
            done = children.count(db, run.id, name, tuple(FINAL))
        else:
            done = (run.done or 0) + newly_ended
        if done != run.done:
            rows.change(db, run, done=done)

    def _cancel_children(
        self, db: StoreConnection, cascade: _Cascade, moving: set[str], now: int
    ) -> list[Move]:
        """Cancels a chunk of the children, and has the parent revisited for the rest.

        Runs in `moving` have a move outstanding, which their rows do not show. They are left for
        that next revisit.
        """
        parent, level, by, name = cascade
        found = children.to_cancel(db, parent, name, level, self._cancels_left or 1)
        if not found:
            return []
        unstarted = [row.run_id for row in found if row.state == children.RESUME]
        started = [row.run_id for row in found if row.state != children.RESUME]
        free = [run_id for run_id in started if run_id not in moving]
        reached = rows.lock_many(db, free, wait=False) if self._cancels_left else []
        if not self._cancels_left or not (reached or unstarted or len(free) < len(started)):
            self.put_off(db, {parent: set()}, blocked=self._cancels_left > 0)
            return []
        self._cancels_left -= len(reached) + len(unstarted)
        self.add(parent, [run.id for run in reached if run.status in FINAL])
        children.change(db, unstarted, state=Status.CANCELLED, cancel_level=max(level, BY_END))
        unended = [run.id for run in reached if run.status not in FINAL]
        children.change(db, unended, cancel_level=level)
        for run in reached:
            if run.status == Status.NEEDS_REVIEW and run.children:
                self.add(run.id)
        cancel = CANCEL_FORCED if level == BY_FORCE else CANCEL_ASKED
        why = "Too many children of its map failed" if name else "Its parent is ending"
        return cancels.request(db, reached, cancel, by, f"{why}: run {parent}.", now)


def _with_children(db: StoreConnection, waiting: list[WaitingRun]) -> list[WaitingRun]:
    """Fills in what is known of the children of each run that is not about to be woken."""
    parents = [each.run.id for each in waiting if each.run.children and not each.satisfied]
    states = children.unended_states(db, parents)
    filled = []
    for each in waiting:
        found = states.get(each.run.id, [])
        in_review = children.in_review_below(db, each.run.id) if children.REVIEW in found else None
        filled.append(each._replace(live_children=bool(found), in_review=in_review))
    return filled


def _has_stopped(run: RunRow) -> bool:
    return run.status in FINAL or (run.status == Status.NEEDS_REVIEW and bool(run.cancel))
