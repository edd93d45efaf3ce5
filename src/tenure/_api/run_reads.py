"""What the front ends show beyond the methods of `Run`, such as why a run is not moving."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import IO, Any, NamedTuple

from tenure._api.app import App
from tenure._api.run import Run
from tenure._db.connection import StoreConnection
from tenure._features.children import trees
from tenure._features.files import files
from tenure._features.files.storage import files_of
from tenure._features.keys import lines
from tenure._features.messages import inbox
from tenure._features.monitoring import diagnoses
from tenure._features.monitoring.wording import command, span
from tenure._model.reports import Effect
from tenure._model.states import HELD, Health, Status
from tenure._model.waits import CHILD_NEEDS_REVIEW
from tenure._runs import history, records
from tenure._runs.reading import reads
from tenure._runs.runtime import runtime_of
from tenure._util.batching import batched
from tenure._util.text import digest
from tenure._util.units import SECOND, instant, stamp

_IDS_PER_QUERY = 1_000


class Recovery(NamedTuple):
    at: datetime
    by: str | None
    attempt: int
    action: str


class EndedStage(NamedTuple):
    name: str
    attempt: int
    began_at: datetime
    ended_at: datetime


def get_many(app: App, ids: Sequence[str]) -> dict[str, Run[Any]]:
    """The runs by id. A run that does not exist is left out."""
    runtime = runtime_of(app)
    return {
        record.row.id: runtime.make_run(record)
        for some in batched(ids, _IDS_PER_QUERY)
        for record in runtime.database.read(reads.many, some)
    }


def key_holder(run: Run[Any]) -> str | None:
    """For a run in line, the id of the run that has its key."""
    if run.status != Status.WAITING or run.key is None:
        return None
    key = digest(run.key)
    holder = runtime_of(run).database.read(lines.holder_ids, [key]).get(key)
    return None if holder == run.id else holder


def file_sizes(run: Run[Any]) -> dict[str, int]:
    """The run's files by name. Raises `NoResult` once they have expired."""
    found = runtime_of(run).database.read(files.visible, run.id)
    return {name: file.size for name, file in found.items()}


def open_file(run: Run[Any], name: str) -> tuple[IO[bytes], int] | None:
    """The file and its size, from one read, since a running job may write the file again."""
    runtime = runtime_of(run)
    found = runtime.database.read(files.visible, run.id).get(name)
    return None if found is None else (files_of(runtime).open(found), found.size)


def recoveries(run: Run[Any]) -> list[Recovery]:
    return [
        Recovery(instant(event.at), event.actor, event.attempt, event.detail)
        for event in runtime_of(run).database.read(history.details, run.id)
        if event.kind == "recovered" and event.detail
    ]


def ended_stages(run: Run[Any]) -> list[EndedStage]:
    return [
        EndedStage(row.name, row.attempt, instant(row.began_at), instant(row.ended_at))
        for row in runtime_of(run).database.read(reads.stages_of, run.id)
    ]


def unread_count(run: Run[Any]) -> int:
    return runtime_of(run).database.read(inbox.count, run.id)


def effects_in_doubt(run: Run[Any]) -> list[Effect]:
    # While the run's worker is alive, an effect without an outcome is simply still running.
    if run.status != Status.NEEDS_REVIEW and run.health != Health.LOST:
        return []
    return [effect for effect in run.effects() if effect.state == "in_doubt"]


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
    """Leaves out what the run waits for, which its own message says."""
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
