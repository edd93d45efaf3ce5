"""Why one run is not moving, worked out from the database alone."""

from __future__ import annotations

from typing import Any

from tenure._api.run import Run
from tenure._db.connection import StoreConnection
from tenure._features.children import trees
from tenure._features.monitoring import diagnoses
from tenure._features.monitoring.diagnoses import command, span
from tenure._model.states import HELD, Health, Status
from tenure._model.waits import CHILD_NEEDS_REVIEW
from tenure._runs import records
from tenure._runs.runtime import runtime_of
from tenure._util.units import SECOND, stamp


def why_waiting(run: Run[Any], *, own_worker: bool = False, detailed: bool = False) -> str | None:
    """Plain text, or `None` if the run is moving or has ended. It names no other run or owner.

    `own_worker` says that the caller has a worker for just this run, as `tenure run` does.
    `detailed` adds what only an operator may read.
    """
    if run.status == Status.NEEDS_REVIEW:
        doubts = runtime_of(run).database.read(records.doubts, run.id)
        return diagnoses.in_review(run.id, run.reason, *doubts[:1]).cause
    if run.status == Status.PENDING:
        return runtime_of(run).database.read(_why_pending, run, own_worker, detailed)
    if run.status == Status.WAITING:
        return _why_parked(run, detailed)
    if run.status not in HELD:
        return None
    if run.health == Health.LOST:
        return diagnoses.lost(run.id).cause
    if run.status == Status.CANCEL_REQUESTED:
        return "It was asked to cancel, and stops at its next safe point. Force kills it."
    if run.health == Health.SLOW:
        return diagnoses.slow(run.id).cause
    return None


def _why_parked(run: Run[Any], detailed: bool) -> str:
    """The run's own message says what it waits for."""
    why = "It holds no worker while it waits."
    if run.reason == CHILD_NEEDS_REVIEW:
        return f"{why} A descendant needs review, and has not ended until someone recovers it."
    if detailed and (names := trees.waited_signals(run)):
        return f"{why} To send the signal: {command(f'signal {run.id}', names[0][:200])}"
    if detailed and trees.waits_for_a_time(run):
        return f"{why} To go on now: tenure wake {run.id}"
    return why


def _why_pending(db: StoreConnection, run: Run[Any], own_worker: bool, detailed: bool) -> str:
    fleet = diagnoses.read_fleet(db)
    wait = (stamp(run.due_at, "due_at") - fleet.now) / SECOND
    found = [
        diagnoses.paused(fleet, run.queue),
        None if own_worker else diagnoses.no_worker(fleet, run.job, run.queue),
        diagnoses.at_limit(db, fleet, run.id, run.job) if wait <= 0 else None,
    ]
    causes = [diagnosis.cause for diagnosis in found if diagnosis]
    if detailed:
        causes += [diagnosis.detail for diagnosis in found if diagnosis and diagnosis.detail]
    if wait > 0:
        causes.insert(0, f"It is not due for another {span(wait)}.")
    if own_worker and not causes:
        return "It begins as soon as a runner is ready."
    return " ".join(causes) or diagnoses.no_free_slot(run.id).cause
