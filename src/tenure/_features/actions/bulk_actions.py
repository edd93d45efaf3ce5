"""Actions on many runs: doing one chunk in one transaction, and telling why a run would be skipped.

`cancel`, `wake` and `rerun` decide under locks, and return the ids of the runs that they acted on.
The `obstacles_to_` functions only read. They give the count that a person confirms beforehand, and
the reasons that they read afterwards.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import events, runs
from tenure._features.actions import reruns
from tenure._features.keys import lines
from tenure._features.waits import waits
from tenure._model.start_request import StartRequest
from tenure._model.states import AT_REST, CANCEL_ASKED, CANCEL_FORCED, FINAL, Health, Status
from tenure._runs import records, rows
from tenure._runs.ending import cancels, transitions
from tenure._runs.parts import PURGED
from tenure._runs.reading import reads
from tenure._runs.rows import Record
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
    """When the run was created. If it is gone, the run before it stands in, or else 0."""
    query = sa.select(runs.c.created_at).where(runs.c.id <= run_id).order_by(runs.c.id.desc())
    return int(db.value(query.limit(1)) or 0)


def without_event(db: StoreConnection, ids: list[str], kind: str, since: int) -> list[str]:
    """Leaves out the runs with an event of this kind since then, such as from an earlier try."""
    if not ids:
        return ids
    query = sa.select(events.c.run_id).where(
        db.dialect.among(events.c.run_id, "ids"), events.c.kind == kind, events.c.at >= since
    )
    done = {run_id for (run_id,) in db.rows(query, ids=db.dialect.pack(ids))}
    return [run_id for run_id in ids if run_id not in done]


# Why a run would be skipped

Obstacles = dict[str, str]
"""By run, a key of `REASONS`. A run that the action would take is left out."""

REASONS = {
    "ended": "already ended",
    "in_review": "in review, and so must be marked as cancelled",
    "cancelling": "already asked to cancel",
    "undoing": "already ending, once its undos are done",
    "not_sleeping": "not delayed, and not waiting for a time",
    "not_stuck": "neither in review nor lost",
    "in_doubt": "with an effect in doubt, which must be resolved first",
    "disputed": "with an effect about which people disagree: resume it from its own page",
    "active": "not ended yet",
    "rerun": "already rerun",
    "child": "started by a parent: continue or rerun the parent",
    "expired": "with arguments that have expired",
    "key_busy": "with a key that another run holds, or that a newer one of these takes",
    # Only the web layer knows of the rest.
    "completed": "completed, with nothing to continue",
    "forbidden": "outside your permissions",
    "changed": "changed meanwhile, or refused by the application",
}


def obstacles_to_cancel(found: Sequence[Record]) -> Obstacles:
    def obstacle(record: Record) -> str | None:
        if record.row.status in FINAL:
            return "ended"
        if record.row.status == Status.NEEDS_REVIEW:
            return "in_review"
        if record.row.undoing:
            return "undoing"
        return "cancelling" if record.row.cancel and record.row.status != Status.PENDING else None

    return {each.row.id: code for each in found if (code := obstacle(each))}


def obstacles_to_wake(db: StoreConnection, found: Sequence[Record]) -> Obstacles:
    chosen = [each.row for each in found]
    waiting = [run.id for run in chosen if run.status == Status.WAITING]
    parked = waits.read(db, waiting) if waiting else {}
    asleep = {id for id, run in parked.items() if any(wait.kind == "time" for wait in run.waits)}
    asleep |= {run.id for run in chosen if run.status == Status.PENDING and not run.ready}
    return {run.id: "not_sleeping" for run in chosen if run.id not in asleep}


def obstacles_to_recover(db: StoreConnection, found: Sequence[Record], action: str) -> Obstacles:
    stuck = {
        each.row.id
        for each in found
        if each.row.status == Status.NEEDS_REVIEW or each.health == Health.LOST
    }
    outstanding = records.outstanding(db, list(stuck)) if action == "resume" else ()
    doubtful = {row.run_id for row in outstanding if row.state == "in_doubt"}
    others = {each.row.id: "not_stuck" for each in found if each.row.id not in stuck}
    if action == "resume" and stuck:
        same_attempt = (runs.c.id == events.c.run_id) & (runs.c.attempt == events.c.attempt)
        query = sa.select(runs.c.id).join(events, same_attempt).where(events.c.kind == "disputed")
        query = query.where(db.dialect.among(runs.c.id, "ids"))
        others |= {id: "disputed" for (id,) in db.rows(query, ids=db.dialect.pack(list(stuck)))}
    return others | dict.fromkeys(doubtful, "in_doubt")


def obstacles_to_rerun(
    db: StoreConnection,
    found: Sequence[Record],
    children_too: bool,
    queueing: Collection[str],
    taken: set[str],
) -> Obstacles:
    """`taken` has the keys that the reruns of newer runs would take. These runs' keys are added."""
    obstacles, now = {}, db.now()
    taken |= lines.busy(db, {each.row.key_hash for each in found if each.row.key_hash}).keys()
    for each in sorted(found, key=lambda each: each.row.id, reverse=True):
        run = each.row
        if run.finished_at is None:
            obstacles[run.id] = "active"
        elif each.rerun_as:
            obstacles[run.id] = "rerun"
        elif run.parent and not children_too:
            obstacles[run.id] = "child"
        # A child's arguments are kept for as long as its parent's.
        elif run.purged & PURGED["result"] or (
            not run.parent and run.finished_at + run.keep_result <= now
        ):
            obstacles[run.id] = "expired"
        elif run.key_hash in taken and run.id not in queueing:
            obstacles[run.id] = "key_busy"
        elif run.key_hash:
            taken.add(run.key_hash)
    return obstacles
