"""One chunk of a bulk action, in one transaction. Each function returns the runs that it did."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import events, runs
from tenure._features.actions import reruns
from tenure._features.waits import waits
from tenure._model.start_request import StartRequest
from tenure._model.states import AT_REST, CANCEL_ASKED, CANCEL_FORCED, Status
from tenure._runs import rows
from tenure._runs.ending import cancels, transitions
from tenure._runs.reading import reads
from tenure.errors import InvalidTransition


def cancel(
    db: StoreConnection, ids: Sequence[str], by: str | None, note: str | None, force: bool
) -> list[str]:
    level = CANCEL_FORCED if force else CANCEL_ASKED
    chosen = [
        run
        for run in rows.lock_many(db, ids)
        if not run.undoing
        if run.status == Status.PENDING or (run.status not in AT_REST and level > run.cancel)
    ]
    now = db.now()
    transitions.apply(db, cancels.request(db, chosen, level, by, note, now), now)
    return [run.id for run in chosen]


def wake(db: StoreConnection, ids: Sequence[str], by: str | None, since: int) -> list[str]:
    locked = [run.id for run in rows.lock_many(db, ids)]
    done = []
    for run_id in without_event(db, locked, "woken", since):
        with contextlib.suppress(InvalidTransition):  # It is counted as skipped.
            if waits.wake(db, run_id, by):
                done.append(run_id)
    return done


def rerun(
    db: StoreConnection, requests: Sequence[StartRequest], by: str | None, resume: bool
) -> list[str]:
    ids = [request.shared["rerun_of"] for request in requests]
    # Looking under the locks is what keeps two operators from rerunning the same run.
    locked = rows.lock_many(db, ids)
    taken, by_origin = reads.latest_reruns(db, ids), dict(zip(ids, requests, strict=True))
    pairs = [(old, by_origin[old.id]) for old in locked if old.id not in taken]
    if pairs:
        reruns.record_many(db, pairs, by, resume)
    return [old.id for old, _ in pairs]


def created_at(db: StoreConnection, run_id: str) -> int:
    """If that run is gone, the time of the one before it, and 0 if there is none."""
    query = sa.select(runs.c.created_at).where(runs.c.id <= run_id).order_by(runs.c.id.desc())
    return int(db.value(query.limit(1)) or 0)


def without_event(db: StoreConnection, ids: list[str], kind: str, since: int) -> list[str]:
    """Leaves out the runs to which this has been done since then, as by an earlier try."""
    if not ids:
        return ids
    query = sa.select(events.c.run_id).where(
        db.dialect.among(events.c.run_id, "ids"), events.c.kind == kind, events.c.at >= since
    )
    done = {run_id for (run_id,) in db.rows(query, ids=db.dialect.pack(ids))}
    return [run_id for run_id in ids if run_id not in done]
