"""Looking at waiting runs: when their time comes, when they are nudged, and when one was missed.

A process of the first release ends a run and tells nobody, so every wake-up needs a second path.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children as records
from tenure._db.schema import runs
from tenure._features.children import children
from tenure._features.children.deadlocks import DeadlockSweep
from tenure._features.keys.settling import LineSweep
from tenure._features.waits import waits
from tenure._features.waits.revisits import Agenda
from tenure._model.states import CANCEL_ASKED, FINAL, Status
from tenure._runs import rows
from tenure._runs.ending import cancels, transitions

CHUNK = 5_000
"""How many unended children one sweep checks. The next goes on from there."""

Step = Callable[[Database], int]
"""Mends what it can find cheaply, and returns how much that was. It writes only to mend."""


def attend(db: StoreConnection) -> bool:
    """Looks at a batch of the runs that were nudged or whose alarm is due.

    Returns false if some were locked, so that looking again at once would be in vain.
    """
    agenda = Agenda(by_worker=True)
    for run_id, changed in waits.take_nudges(db).items():
        agenda.add(run_id, changed)
    due = waits.alarms_due(db)
    # A run that someone has locked keeps its alarm, so it needs no nudge.
    locked = rows.lock_many(db, due, wait=False)
    missed = sorted(set(due).difference(run.id for run in locked))
    busy = rows.existing(db, missed)
    stale = [run.id for run in locked if run.status != Status.WAITING]
    waits.forget(db, [*stale, *(run_id for run_id in missed if run_id not in busy)])
    for run in locked:
        agenda.add(run.id)
    transitions.apply(db, [], db.now(), agenda)
    return not (busy or agenda.blocked)


class Sweep:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._state, self._after = children.LIVE, ""
        self._lines = LineSweep(database)
        self._steps: list[Step] = [lambda _: self._lines.run(), self._mend_trees]
        deadlocks = DeadlockSweep(database)
        self._steps.append(lambda _: deadlocks.run())

    def run(self) -> int:
        """Returns how much it mended."""
        return sum(step(self._database) for step in self._steps)

    def attend(self) -> bool:
        """Does what `waits.next_in` says is due. Returns false if locks were in the way."""
        settled = self._lines.settle()
        return self._database.write(attend) and settled

    def _mend_trees(self, database: Database) -> int:
        query = _check(database.dialect, self._state)
        found = database.read(lambda db: db.rows(query, after=self._after))
        if wrong := [row for row in found if row.true_state != self._state or _abandoned(row)]:
            database.write(_mend, wrong[: waits.BATCH])
        if len(wrong) > waits.BATCH:
            self._after = wrong[waits.BATCH - 1].run_id
        elif len(found) == CHUNK:
            self._after = found[-1].run_id
        else:
            self._state = children.REVIEW if self._state == children.LIVE else children.LIVE
            self._after = ""
        return len(wrong)


def _abandoned(row: Any) -> bool:
    told = row.told >= children.TOLD_BY_END
    return row.parent_status is None or (row.parent_status in FINAL and not told)


def _mend(db: StoreConnection, wrong: Sequence[Any]) -> None:
    agenda, now = Agenda(), db.now()
    for row in wrong:
        agenda.add(row.parent, [row.run_id])
    # These children's parent was ended and purged, so there is no row to look at.
    orphans = [row.run_id for row in wrong if row.parent_status is None]
    locked = rows.lock_many(db, orphans, wait=False)
    skipped = rows.existing(db, orphans).difference(run.id for run in locked)
    children.remove(db, [run_id for run_id in orphans if run_id not in skipped])
    moves = cancels.request(db, locked, CANCEL_ASKED, None, "Its parent has ended.", now)
    transitions.apply(db, moves, now, agenda)


@built_once
def _check(dialect: Dialect, state: str) -> sa.Executable:
    chunk = sa.select(records).where(
        records.c.state.in_(children.literals([state])), records.c.run_id > text_param("after")
    )
    chunk = chunk.order_by(records.c.run_id).limit(CHUNK)
    record = dialect.by_index(chunk, records, "tenure_children_sweep").subquery()
    # Subqueries, since a planner might answer a join by reading every run.
    parent_status = sa.select(runs.c.status).where(runs.c.id == record.c.parent).scalar_subquery()
    true_state = sa.select(children.TRUE_STATE).where(runs.c.id == record.c.run_id)
    checked = sa.select(
        record.c.run_id,
        record.c.parent,
        record.c.told,
        true_state.scalar_subquery().label("true_state"),
        parent_status.label("parent_status"),
    )
    return checked.order_by(record.c.run_id)
