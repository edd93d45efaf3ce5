"""Per job: how much waits, for how long, and whether anyone is working."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlalchemy as sa

from tenure._db.schema import SCHEDULE_FIRES, revisits, runs, schedules
from tenure._features.remote import published
from tenure._model.hidden_runs import is_hidden
from tenure._model.states import HELD
from tenure._runs import workers
from tenure._runs.claiming import lanes
from tenure._runs.reading import reads
from tenure._util.units import SECOND

if TYPE_CHECKING:
    from tenure._db.connection import StoreConnection


@dataclass(frozen=True)
class Stats:
    backlog: int
    """Pending runs, those that are not due yet included."""
    oldest_wait: float | None
    """Seconds for which the oldest due run has been waiting."""
    workers: int
    """Live workers that take this job."""
    running: int
    needs_review: int
    waiting: int = 0
    """Runs that wait for children, a signal, a time or their key. They are no backlog."""
    due: int = 0
    """What a new worker could begin now: due runs, overdue waits and overdue ticks.

    It leaves out paused queues and ignores limits. It is right with no worker alive.
    """


def gather(
    db: StoreConnection,
    names: Mapping[str, str],
    cap: int | None = None,
    due_in_lane: Mapping[tuple[str, str], int] | None = None,
) -> dict[str, Stats]:
    """Each job's stats. `names` maps aliases to jobs.

    With a `cap`, counting stops there and `due` is left out. `due_in_lane` is the result of `due`,
    if the caller has it already.
    """
    seen = workers.statuses(db)
    known = {name: job["name"] for worker in seen for name, job in worker.jobs.items()}
    stored = [
        job
        for status in ("pending", "waiting", *HELD, "needs_review")
        for job in reads.jobs_with(db, status)
    ]
    stored += [
        job for (job,) in db.rows(sa.select(schedules.c.job).where(SCHEDULE_FIRES).distinct())
    ]
    groups: dict[str, list[str]] = {}
    for name, job in ({name: name for name in stored} | known | dict(names)).items():
        if not is_hidden(name):
            groups.setdefault(job, []).append(name)
    now = db.now()
    if due_in_lane is None:
        due_in_lane = due(db) if cap is None else {}
    due_of_job: Counter[str] = Counter()
    for (name, _), count in due_in_lane.items():
        due_of_job[name] += count
    found = {}
    for job, group in sorted(groups.items()):
        used = [name for name in group if name in stored]
        dues = [at for name in used if (at := reads.oldest_due(db, name)) and at <= now]
        backlog, running, needs_review, waiting = (
            reads.count(db, statuses, used, cap) if used else 0
            for statuses in (["pending"], HELD, ["needs_review"], ["waiting"])
        )
        oldest_wait = (now - min(dues)) / SECOND if dues else None
        live = sum(worker.serves(job) for worker in seen)
        due_now = sum(due_of_job[name] for name in group)
        found[job] = Stats(backlog, oldest_wait, live, running, needs_review, waiting, due_now)
    return found


def due(db: StoreConnection) -> Counter[tuple[str, str]]:
    """By job and queue, the work that waits only for a worker. Hooks and ticks' runs count too."""
    now, lane = db.now(), (runs.c.job, runs.c.queue)
    woken = sa.select(runs.c.id).where(runs.c.wake_at <= now).union(sa.select(revisits.c.run_id))
    found: Counter[tuple[str, str]] = Counter()
    # Not by `ready`, which only a worker sets when a delay is over.
    for status, condition in ("pending", runs.c.due_at <= now), ("waiting", runs.c.id.in_(woken)):
        query = sa.select(*lane, sa.func.count()).where(runs.c.status == status, condition)
        found.update({(job, queue): n for job, queue, n in db.rows(query.group_by(*lane))})
    lane = (schedules.c.job, schedules.c.queue)
    ticks = sa.select(*lane, sa.func.count()).where(SCHEDULE_FIRES, schedules.c.next_tick <= now)
    if overdue := db.rows(ticks.group_by(*lane)):
        queues = published.queues(db)
        for job, queue, count in overdue:
            found[job, queue or queues.get(job, "default")] += count
    paused = lanes.paused(db)
    return Counter({lane: count for lane, count in found.items() if lane[1] not in paused})


def by_job_and_queue(
    db: StoreConnection, names: Mapping[str, str]
) -> tuple[dict[str, Stats], dict[str, int]]:
    """Each job's stats, and how much is due in each queue.

    A known queue with no work counts 0, since an autoscaler cannot read a missing value.
    """
    due_in_lane = due(db)
    by_queue = dict.fromkeys([*published.queues(db).values(), *lanes.paused(db)], 0)
    for (_, queue), count in due_in_lane.items():
        by_queue[queue] = by_queue.get(queue, 0) + count
    return gather(db, names, None, due_in_lane), by_queue
