"""How the jobs, workers and queues stand now."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tenure._api.app import App
from tenure._api.run import Run
from tenure._db.connection import StoreConnection
from tenure._features.monitoring import overview_queries, stats
from tenure._features.monitoring.diagnoses import live_workers, read_fleet
from tenure._features.monitoring.stats import Stats
from tenure._model.hidden_runs import is_hidden
from tenure._model.states import HELD
from tenure._runs import workers
from tenure._runs.reading import search
from tenure._runs.reading.filters import FilterOptions, parse_filters
from tenure._runs.runtime import runtime_of
from tenure._util.units import instant

COUNT_CAP = overview_queries.CAP
"""Where the counts on a page stop, so that the page takes a fixed time."""
NO_RUNS = Stats(backlog=0, oldest_wait=None, workers=0, running=0, needs_review=0)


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


def job_stats(app: App, cap: int | None = None) -> dict[str, Stats]:
    """`app.stats()`, with counts that stop at `cap`."""
    return runtime_of(app).database.read(stats.gather, runtime_of(app).registry.job_names(), cap)


def count_runs(app: App, filters: FilterOptions) -> int:
    """How many runs a list with these filters holds, up to `COUNT_CAP`."""
    chosen = parse_filters(runtime_of(app).registry, filters)
    return runtime_of(app).database.read(search.count, chosen, COUNT_CAP)


def running(app: App, limit: int = COUNT_CAP) -> list[Run[Any]]:
    found = runtime_of(app).database.read(overview_queries.in_status, HELD, limit)
    return [runtime_of(app).make_run(record) for record in found]


def running_on(app: App, worker_id: str) -> list[Run[Any]]:
    found = runtime_of(app).database.read(overview_queries.in_status, HELD)
    return [runtime_of(app).make_run(record) for record in found if record.row.worker == worker_id]


def count_live_workers(app: App) -> int:
    return sum(not worker.fault for worker in runtime_of(app).database.read(live_workers))


def paused_queues(app: App) -> list[str]:
    return list(runtime_of(app).database.read(read_fleet).paused)


def list_workers(app: App) -> list[WorkerSummary]:
    return runtime_of(app).database.read(_workers)


def list_queues(app: App) -> list[QueueSummary]:
    """Every queue that a job declares, a worker names, or that is paused or has work."""
    declared = {job.queue for job in runtime_of(app).registry.declared.values()}
    return runtime_of(app).database.read(_queues, declared)


def _workers(db: StoreConnection) -> list[WorkerSummary]:
    held = Counter(run.row.worker for run in overview_queries.in_status(db, HELD))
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
        for worker in workers.statuses(db, calm=math.inf)
    ]


def _state_of(worker: workers.WorkerStatus) -> str:
    if worker.lost:
        return "lost"
    return "failing" if worker.fault else "draining" if worker.row.draining else "alive"


def _queues(db: StoreConnection, declared: set[str]) -> list[QueueSummary]:
    fleet = read_fleet(db)
    held = Counter(run.row.queue for run in overview_queries.in_status(db, HELD))
    due = overview_queries.due_by_queue(db)
    names = declared.union(fleet.paused, held, due, *(worker.queues for worker in fleet.live))
    working = [worker for worker in fleet.live if not worker.fault]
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
