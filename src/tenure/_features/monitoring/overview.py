"""How the jobs, workers and queues stand now: what waits, for how long, and who is working."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import Damaged, WrongSchema
from tenure._db.schema import SCHEDULE_FIRES, metrics, revisits, runs, schedules
from tenure._features import remote
from tenure._features.monitoring.diagnoses import read_fleet
from tenure._model.hidden_runs import is_hidden
from tenure._model.states import HELD
from tenure._runs import rows, workers
from tenure._runs.claiming import lanes
from tenure._runs.reading import reads
from tenure._runs.rows import VISIBLE
from tenure._runs.runtime import Handle, Runtime, runtime_of
from tenure._util.units import SECOND, instant

COUNT_CAP = 10_000
"""Where the counts on a page stop, so that the page takes a fixed time."""


# Jobs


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


NO_RUNS = Stats(backlog=0, oldest_wait=None, workers=0, running=0, needs_review=0)


def job_stats(app: Handle, cap: int | None = None) -> dict[str, Stats]:
    """`app.stats()`, with counts that stop at `cap`."""
    return runtime_of(app).database.read(gather, runtime_of(app).registry.job_names(), cap)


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
    # By `due_at` and not `ready`: only a worker sets `ready`, and there may be none.
    for status, condition in ("pending", runs.c.due_at <= now), ("waiting", runs.c.id.in_(woken)):
        query = sa.select(*lane, sa.func.count()).where(runs.c.status == status, condition)
        found.update({(job, queue): n for job, queue, n in db.rows(query.group_by(*lane))})
    lane = (schedules.c.job, schedules.c.queue)
    ticks = sa.select(*lane, sa.func.count()).where(SCHEDULE_FIRES, schedules.c.next_tick <= now)
    if overdue := db.rows(ticks.group_by(*lane)):
        queues = remote.queues(db)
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
    by_queue = dict.fromkeys([*remote.queues(db).values(), *lanes.paused(db)], 0)
    for (_, queue), count in due_in_lane.items():
        by_queue[queue] = by_queue.get(queue, 0) + count
    return gather(db, names, None, due_in_lane), by_queue


# Workers and queues


@dataclass(frozen=True)
class WorkerSummary:
    id: str
    host: str
    pid: int
    state: str
    """`alive`, `draining`, `failing` (its runners cannot start) or `lost`."""
    running: int
    started_at: datetime
    beat_at: datetime
    queues: list[str]
    """Empty if it serves them all."""
    jobs: list[str]


@dataclass(frozen=True)
class QueueSummary:
    name: str
    due: int
    running: int
    workers: int
    paused_at: datetime | None


def running(app: Handle, limit: int = COUNT_CAP) -> list[Any]:
    found = runtime_of(app).database.read(_in_status, HELD, limit)
    return [runtime_of(app).make_run(record) for record in found]


def running_on(app: Handle, worker_id: str) -> list[Any]:
    found = runtime_of(app).database.read(_in_status, HELD)
    return [runtime_of(app).make_run(record) for record in found if record.row.worker == worker_id]


def count_live_workers(app: Handle) -> int:
    live = runtime_of(app).database.read(workers.live)
    return sum(_state_of(worker) == "alive" for worker in live)


def paused_queues(app: Handle) -> list[str]:
    return list(runtime_of(app).database.read(lanes.paused))


def list_workers(app: Handle) -> list[WorkerSummary]:
    return runtime_of(app).database.read(_workers)


def list_queues(app: Handle) -> list[QueueSummary]:
    """Every queue that a job declares, a worker names, or that is paused or has work."""
    declared = {job.queue for job in runtime_of(app).registry.declared.values()}
    return runtime_of(app).database.read(_queues, declared)


def _workers(db: StoreConnection) -> list[WorkerSummary]:
    held = Counter(run.row.worker for run in _in_status(db, HELD))
    return [
        WorkerSummary(
            id=worker.id,
            host=worker.row.host,
            pid=worker.row.pid,
            state=_state_of(worker),
            running=held[worker.id],
            started_at=instant(worker.row.registered_at),
            beat_at=instant(worker.beat_at),
            queues=worker.queues,
            jobs=sorted({job["name"] for name, job in worker.jobs.items() if not is_hidden(name)}),
        )
        for worker in workers.statuses(db)
    ]


def _state_of(worker: workers.WorkerStatus) -> str:
    if worker.lost:
        return "lost"
    return "failing" if worker.fault else "draining" if worker.row.draining else "alive"


def _queues(db: StoreConnection, declared: set[str]) -> list[QueueSummary]:
    fleet = read_fleet(db)
    held = Counter(run.row.queue for run in _in_status(db, HELD))
    due = _due_by_queue(db)
    names = declared.union(fleet.paused, held, due, *(worker.queues for worker in fleet.live))
    working = [worker for worker in fleet.live if _state_of(worker) == "alive"]
    return [
        QueueSummary(
            name=name,
            due=due[name],
            running=held[name],
            workers=sum(not worker.queues or name in worker.queues for worker in working),
            paused_at=instant(fleet.paused[name]) if name in fleet.paused else None,
        )
        for name in sorted(names)
    ]


def _in_status(
    db: StoreConnection, statuses: Collection[str], limit: int = COUNT_CAP
) -> list[reads.Record]:
    """Runs in these statuses. They come in the index's order, which needs no sorting."""
    query = sa.select(*reads.COLUMNS).where(runs.c.status.in_(statuses), VISIBLE)
    ordered = query.order_by(runs.c.status, runs.c.job, runs.c.due_at)
    return reads.records(db, rows.fetch(db, ordered.limit(limit)))


def _due_by_queue(db: StoreConnection) -> Counter[str]:
    """How many runs are due in each queue. Each job's count stops at the cap."""
    found: Counter[str] = Counter()
    for lane in lanes.ready_lanes(db):
        if not is_hidden(lane.job):
            waiting = sa.select(runs.c.lane).where(
                runs.c.ready == sa.literal_column("1"), runs.c.lane == lane.lane
            )
            capped = waiting.order_by(runs.c.rank, runs.c.due_at).limit(COUNT_CAP)
            found[lane.queue] += reads.count_rows(db, capped)
    return found


# The database


def probe(app: Handle) -> None:
    """Raises unless Tenure's tables can be read."""
    runtime_of(app).database.read(lambda db: db.row(sa.select(metrics.c.minute).limit(1)))


def now(runtime: Runtime) -> datetime:
    """Stored times are on the database's clock, so ages are measured on it too."""
    return instant(runtime.database.read(StoreConnection.now))


def is_wrong_schema(error: Exception) -> bool:
    """Whether the error lasts until someone acts, unlike an outage. Its message names no host."""
    return isinstance(error, WrongSchema | Damaged)
