"""Cancelling locked runs, whether a person asks for it or their parent's end does."""

from __future__ import annotations

from collections.abc import Sequence

from tenure._db.connection import StoreConnection
from tenure._model.outcome import AttemptOutcome, decide
from tenure._model.states import HELD, Status
from tenure._runs import history, rows
from tenure._runs.ending.transitions import Move, facts_of
from tenure._runs.rows import RunRow


def request(
    db: StoreConnection,
    locked: Sequence[RunRow],
    level: int,
    by: str | None,
    note: str | None,
    now: int,
) -> list[Move]:
    """Returns the moves of the runs that nobody holds, and marks the others as asked to cancel.

    A run that needs review stays where it is. The mark cancels it if it is resumed.
    A run that calls its undos is left alone, since it is ending already.
    """
    locked = [run for run in locked if not run.undoing]

    def mark(run: RunRow) -> dict[str, object]:
        return {"cancel": max(level, run.cancel), "cancel_by": run.cancel_by if run.cancel else by}

    news = [run for run in locked if level > run.cancel]
    changes, events = {}, []
    for run in news:
        if run.status in HELD or run.status == Status.NEEDS_REVIEW:
            status = Status.CANCEL_REQUESTED if run.status in HELD else run.status
            kind = "cancel_forced" if run.cancel else "cancel_requested"
            changes[run.id] = mark(run) | {"status": status}
            events.append(history.row(run, now, kind, status, by, note))
    rows.change_each(db, changes)
    history.add(db, events)
    idle = [run for run in locked if run.status == Status.PENDING]
    idle += [run for run in news if run.status == Status.WAITING]
    known = facts_of(db, idle)
    cancelled = AttemptOutcome("cancelled")
    return [Move(run, decide(cancelled, known[run.id]), by, note, mark(run)) for run in idle]
