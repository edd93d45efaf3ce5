"""The reasons why a run may not move. `explain` gives them for one run, and `doctor` for all."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

from tenure._db.connection import StoreConnection
from tenure._features.limits import usage
from tenure._features.monitoring.wording import command, span
from tenure._model import limits
from tenure._model.limits import Limit
from tenure._runs import workers
from tenure._runs.claiming import lanes
from tenure._runs.workers import WorkerStatus
from tenure._util.units import SECOND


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
"""What features add to `doctor`, by kind of finding. The `int` is how many to return at most."""


def read_fleet(db: StoreConnection) -> Fleet:
    return Fleet(db.now(), workers.live(db), lanes.paused(db))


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


def known_limits(live: Iterable[WorkerStatus], declared: Iterable[Limit] = ()) -> list[Limit]:
    """The limits that these workers have published, so that the app's code is not needed.

    If workers disagree about a limit, it has the newest worker's numbers and every worker's jobs.
    """
    by_age = sorted(live, key=lambda worker: worker.row.registered_at)
    found: dict[tuple[str, bool], Limit] = {}
    for limit in chain(declared, *(limits.load(worker.row.limits) for worker in by_age)):
        key = limit.lock, limit.own and limit.rate is not None
        jobs = dict.fromkeys((*found.get(key, limit).jobs, *limit.jobs))
        found[key] = replace(limit, jobs=tuple(jobs))
    return [limit for limit in found.values() if limit.rate or limit.concurrency or not limit.own]


def at_limit(db: StoreConnection, fleet: Fleet, run_id: str, job: str) -> Diagnosis | None:
    if not (of_job := [limit for limit in known_limits(fleet.live) if job in limit.jobs]):
        return None
    used, value = usage.Usage(db, of_job), usage.value_of(db, run_id)
    used.load((limit, value) for limit in of_job)
    causes = [_why_full(used, limit, value) for limit in of_job if not used.room([limit], value)]
    remedy = "tenure limits  # raise the limit, or start fewer runs"
    return Diagnosis(" ".join(causes), remedy) if causes else None


def _why_full(used: usage.Usage, limit: Limit, value: str | None) -> str:
    count = used.count(limit, value)
    if limit.concurrency and used.running(limit, value) >= limit.concurrency:
        bound = f"concurrency limit of {limit.concurrency:,}"
    else:
        bound = f"rate limit of {limit.rate[0]:,} in {span(limit.rate[1])}" if limit.rate else ""
    if limit.own:
        subject = "Its partition is at the job's" if limit.per else "The job is at its"
        return f"{subject} {bound}."
    subject = f"{'Its value of the' if limit.per else 'The'} limit {limit.name!r}"
    if count.paused_until > used.now:
        return f"{subject} is paused for another {span((count.paused_until - used.now) / SECOND)}."
    return f"{subject} is at its {bound.replace(' limit', '')}."


def no_free_slot(run_id: str) -> Diagnosis:
    return Diagnosis(
        "It is waiting for a worker to have a free slot.", f"tenure show {run_id}  # add workers"
    )
