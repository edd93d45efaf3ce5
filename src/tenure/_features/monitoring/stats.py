"""Per job: how much waits, for how long, and whether anyone is working."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenure._model.hidden_runs import is_hidden
from tenure._model.states import HELD
from tenure._runs import workers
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


def gather(
    db: StoreConnection, names: Mapping[str, str], cap: int | None = None
) -> dict[str, Stats]:
    """`names` maps aliases to jobs. With a `cap`, counting stops there, and so takes fixed time."""
    seen = workers.statuses(db, healthy_for=math.inf)
    known = {name: job["name"] for worker in seen for name, job in worker.jobs.items()}
    stored = [
        job
        for status in ("pending", "waiting", *HELD, "needs_review")
        for job in reads.jobs_with(db, status)
    ]
    groups: dict[str, list[str]] = {}
    for name, job in ({name: name for name in stored} | known | dict(names)).items():
        if not is_hidden(name):
            groups.setdefault(job, []).append(name)
    now = db.now()
    found = {}
    for job, group in sorted(groups.items()):
        used = [name for name in group if name in stored]
        dues = [due for name in used if (due := reads.oldest_due(db, name)) and due <= now]
        backlog, running, needs_review, waiting = (
            reads.count(db, statuses, used, cap) if used else 0
            for statuses in (["pending"], HELD, ["needs_review"], ["waiting"])
        )
        oldest_wait = (now - min(dues)) / SECOND if dues else None
        live = sum(worker.serves(job) for worker in seen)
        found[job] = Stats(backlog, oldest_wait, live, running, needs_review, waiting)
    return found
