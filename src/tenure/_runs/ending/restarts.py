"""A restart: the run forgets what it has done, and is put back with new arguments.

It happens in the commit that ends the attempt. So a crash before that commit is an ordinary
interruption, and a run that was cancelled meanwhile ends with all its records.
"""

from __future__ import annotations

from collections.abc import Callable

from tenure._db.connection import StoreConnection
from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._runs import parts, records, rows
from tenure._runs.ending.transitions import Move
from tenure._util.text import digest

OBSTACLES: list[Callable[[StoreConnection, str], str | None]] = []
"""Each is given a run's id, and says what the run must not forget yet, if there is anything."""

_FRESH_COLUMNS = {"spent": None, "failures": 0, "deaths": 0}
_FRESH_COLUMNS |= dict.fromkeys(("children", "counts", "stage", "done", "total"))


def obstacle(db: StoreConnection, run_id: str) -> str | None:
    """Why the run cannot restart now, if it cannot."""
    if doubts := records.doubts(db, run_id):
        return (
            f"ctx.restart would forget that the effect {doubts[0]!r:.200} is in doubt. Give the "
            "effect a `verify`, or raise NotApplied where it certainly did not happen."
        )
    return next(filter(None, (find(db, run_id) for find in OBSTACLES)), None)


def checked(db: StoreConnection, record: AttemptRecord) -> AttemptRecord:
    """Fails a restart if another of the job's tasks began a child or an effect after its check."""
    if record.outcome.kind == "restarted" and (found := obstacle(db, record.id)):
        return record._replace(outcome=AttemptOutcome("failed", "misuse", found))
    return record


def apply(db: StoreConnection, move: Move, arguments: str | None, now: int) -> Move:
    """Clears the locked run's parts, and returns its move with the columns of a fresh run."""
    run = move.run
    for part in reversed(parts.PARTS):  # The features come first, since they may read the records.
        if part.on_restart is not None:
            part.on_restart(db, run)
    rows.change(db, run, args=arguments)
    # A new lineage gives the run new effect keys.
    fresh = {**_FRESH_COLUMNS, "lineage": digest(run.id, str(run.attempt))}
    # It goes to the back of its queue, or a run that only restarts would starve the others.
    return move._replace(run=run._replace(due_at=now), columns={**move.columns, **fresh})
