"""How the jobs, workers and queues stand now. No query grows with the number of runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import Damaged, WrongSchema
from tenure._db.schema import metrics, runs
from tenure._features.monitoring import stats
from tenure._features.monitoring.diagnoses import read_fleet
from tenure._features.monitoring.stats import Stats
from tenure._model.hidden_runs import is_hidden
from tenure._model.states import HELD
from tenure._runs import rows, workers
from tenure._runs.claiming import lanes
from tenure._runs.reading import reads
from tenure._runs.rows import VISIBLE
from tenure._runs.runtime import Handle, Runtime, runtime_of
from tenure._util.units import instant

COUNT_CAP = 10_000
"""Where the counts on a page stop, so that the page takes a fixed time."""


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
            capped = waiting.order_by(runs.c.rank, runs.c.due_at).limit(COUNT_CAP).subquery()
            count = db.value(sa.select(sa.func.count()).select_from(capped))
            found[lane.queue] += int(count)
    return found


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


def job_stats(app: Handle, cap: int | None = None) -> dict[str, Stats]:
    """`app.stats()`, with counts that stop at `cap`."""
    return runtime_of(app).database.read(stats.gather, runtime_of(app).registry.job_names(), cap)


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


def probe(app: Handle) -> None:
    """Raises unless Tenure's tables can be read."""
    runtime_of(app).database.read(lambda db: db.row(sa.select(metrics.c.minute).limit(1)))


def now(runtime: Runtime) -> datetime:
    """Stored times are on the database's clock, so ages are measured on it too."""
    return instant(runtime.database.read(StoreConnection.now))


def is_wrong_schema(error: Exception) -> bool:
    """Whether the error lasts until someone acts, unlike an outage. Its message names no host."""
    return isinstance(error, WrongSchema | Damaged)
