"""The reasons why a run may not move. `explain` gives them for one run, and `doctor` for all."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tenure._db.connection import StoreConnection
from tenure._features.limits import usage
from tenure._model.states import HELD
from tenure._runs import workers
from tenure._runs.claiming import lanes
from tenure._runs.reading import reads
from tenure._runs.workers import WorkerStatus
from tenure._util.units import micros

# Wording that reports share.


def span(seconds: float) -> str:
    """A length of time, in the one unit that suits it."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size):,} {unit}"
    return f"{math.ceil(seconds)} s"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def command(words: str, name: str) -> str:
    """A command line that ends in a user's text, quoted so that it is safe to paste."""
    end_of_options = "-- " if name.startswith("-") else ""
    return f"tenure {words} {end_of_options}{shlex.quote(name)}"


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    """Whole sentences that name no other run or owner, so that the run's owner may read them."""
    remedy: str
    """What an operator can type. What follows a `#` is advice."""
    detail: str = ""
    """More of the cause, for operators only."""
    run_id: str | None = None
    """For a finding of `doctor` that is about one run."""


@dataclass(frozen=True)
class Fleet:
    """The workers and queues, read once for any number of diagnoses."""

    now: int
    live: list[WorkerStatus]
    paused: dict[str, int]
    """Each paused queue, and since when."""


FAULT_FINDERS: dict[str, Callable[[StoreConnection, Fleet, int], Iterable[Diagnosis]]] = {}
"""What features add to `doctor`, by the kind of finding. Each is told how many are wanted."""


def read_fleet(db: StoreConnection) -> Fleet:
    return Fleet(db.now(), live_workers(db), lanes.paused(db))


def live_workers(db: StoreConnection) -> list[WorkerStatus]:
    return [worker for worker in workers.statuses(db, healthy_for=math.inf) if not worker.lost]


def lost(run_id: str) -> Diagnosis:
    return Diagnosis(
        "Its holder is lost. Any worker will recover it: start one if none is running.",
        f"tenure recover {run_id} resume  # or fail, or cancel",
    )


def slow(run_id: str) -> Diagnosis:
    return Diagnosis(
        "Its holder is alive, but has not advanced for much longer than its batches took.",
        f"tenure show {run_id}  # to stop it: tenure cancel {run_id} --force",
    )


def in_review(run_id: str, reason: str | None, effect_in_doubt: str | None = None) -> Diagnosis:
    steps = {
        "effect_uncertain": "resolve each effect in doubt, then recover the run",
        "undo_failed": "mend the undo and resume, or fail or cancel it to give up its undos",
        "unreadable_value": "bring back what it names and resume, or fail or cancel it",
        "diverged": "deploy `renamed=` or the old code, and resume; or resume to accept it",
        "source_changed": "put the source back and resume, or fail or cancel it",
    }.get(reason or "", "recover it, to resume, fail or cancel it")
    if reason == "effect_uncertain" and effect_in_doubt is None:
        steps = "every effect is resolved, so resume the run, or fail or cancel it"
    remedy = f"tenure recover {run_id} resume  # or fail, or cancel"
    if effect_in_doubt is not None:
        resolve = command(f"resolve {run_id} --applied", effect_in_doubt)
        remedy = f"{resolve}  # or --not-applied; then tenure recover {run_id} resume"
    return Diagnosis(f"It needs review: {steps}.", remedy)


def paused(fleet: Fleet, queue: str) -> Diagnosis | None:
    if queue not in fleet.paused:
        return None
    return Diagnosis(f"The queue {queue!r} is paused.", command("unpause", queue))


def no_worker(fleet: Fleet, job: str, queue: str) -> Diagnosis | None:
    if any(worker.serves(job, queue) for worker in fleet.live):
        return None
    if not fleet.live:
        return Diagnosis("No worker is running.", "tenure worker")
    knowing = [worker for worker in fleet.live if job in worker.jobs]
    if not knowing:
        return Diagnosis(
            f"No live worker knows the job {job!r}.", "tenure worker  # with code that declares it"
        )
    if all(worker.queues and queue not in worker.queues for worker in knowing):
        return Diagnosis(
            f"No worker that knows this job serves the queue {queue!r}.",
            f"tenure worker --queue={shlex.quote(queue)}",
        )
    for worker in knowing:
        if worker.fault and (not worker.queues or queue in worker.queues):
            return failing(worker)
    return Diagnosis(
        "Every worker that could take it is shutting down, or is there for one run only.",
        "tenure worker",
    )


def failing(worker: WorkerStatus) -> Diagnosis:
    return Diagnosis(
        "The worker that could take it cannot work at present.",
        "tenure doctor  # once the cause is fixed, the worker goes on; its log says more",
        worker.fault or "",
    )


def at_limit(db: StoreConnection, fleet: Fleet, run_id: str, job: str) -> Diagnosis | None:
    """The limits are those that a live worker has published, so the app's code is not needed."""
    jobs = next((worker.jobs for worker in fleet.live if job in worker.jobs), None)
    if jobs is None:
        return None
    limits = jobs[job]
    names = [name for name, other in jobs.items() if other["name"] == limits["name"]]
    remedy = f"tenure show {run_id}  # raise the limit, or start fewer runs"
    if (most := limits["concurrency"]) is not None:
        if not limits["partitioned"]:
            if reads.count(db, HELD, names, cap=most) >= most:
                return Diagnosis(f"The job is at its concurrency limit of {most:,}.", remedy)
        elif usage.running_in_partition(db, names, run_id) >= most:
            cause = f"Its partition is at the job's concurrency limit of {most:,}."
            return Diagnosis(cause, remedy)
    if limits["rate"] is not None:
        allowed, period = limits["rate"]["count"], limits["rate"]["seconds"]
        if usage.starts_since(db, limits["name"], fleet.now - micros(period)) >= allowed:
            cause = f"The job is at its rate limit of {allowed:,} in {span(period)}."
            return Diagnosis(cause, remedy)
    return None


def no_free_slot(run_id: str) -> Diagnosis:
    return Diagnosis(
        "It is waiting for a worker to have a free slot.", f"tenure show {run_id}  # add workers"
    )
