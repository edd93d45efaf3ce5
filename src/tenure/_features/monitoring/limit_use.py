"""Each limit's use, and the runs that it holds back, for `tenure limits` and the panel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import runs
from tenure._features.limits.usage import Usage
from tenure._features.monitoring import diagnoses
from tenure._features.monitoring.wording import span
from tenure._model.limits import Limit, published_per
from tenure._model.states import Status
from tenure._runs import workers
from tenure._runs.runtime import Runtime
from tenure._util.units import instant

COUNT_CAP = 1000
"""Where counting the runs that one limit holds back stops."""
_NAMED = 10


@dataclass(frozen=True)
class LimitUse:
    """For a limit with `per`, `running` and `taken` are those of its busiest value."""

    name: str
    shared: bool
    """False for a job's own `rate` or `concurrency`. `name` is then the job's."""
    jobs: list[str]
    per: str | None
    concurrency: int | None
    running: int | None
    rate: int | None
    period: float | None
    """In seconds."""
    taken: int | None
    """Within the last period, with what `ctx.throttle` has booked for later."""
    full_values: int | None
    """How many values are paused, or have no room."""
    paused_until: datetime | None
    """The end of the longest pause."""
    held_back: int
    held_back_runs: list[str]
    """The ids of the first few."""

    def describe_concurrency(self) -> str | None:
        return None if self.concurrency is None else f"{self.running:,} of {self.concurrency:,}"

    def describe_rate(self) -> str | None:
        return f"{self.taken:,} of {self.rate:,} in {span(self.period)}" if self.period else None

    def describe_held_back(self) -> str:
        return f"{self.held_back:,}{'+' if self.held_back == COUNT_CAP else ''}"


def listing(runtime: Runtime) -> list[LimitUse]:
    """The limits in the app's code, if that is loaded, and in that of the live workers."""
    return runtime.database.read(_listing, runtime.registry.all_limits())


def _listing(db: StoreConnection, declared: Sequence[Limit]) -> list[LimitUse]:
    known = diagnoses.known_limits(workers.live(db), declared)
    used = Usage(db, known)
    return [_use(db, used, each) for each in sorted(known, key=lambda each: (each.own, each.name))]


def _use(db: StoreConnection, used: Usage, limit: Limit) -> LimitUse:
    values = used.all_values(limit)
    counts = [used.count(limit, value) for value in values]
    running = max((used.running(limit, value) for value in values), default=0)
    paused_until = max((count.paused_until for count in counts), default=0)
    full = [value for value in values if not used.room([limit], value)]
    held_back = _due_runs(db, limit, full) if full and limit.jobs else []
    return LimitUse(
        name=limit.name,
        shared=not limit.own,
        jobs=sorted(limit.jobs),
        per=published_per(limit),
        concurrency=limit.concurrency,
        running=running if limit.concurrency else None,
        rate=limit.rate[0] if limit.rate else None,
        period=limit.rate[1] if limit.rate else None,
        taken=max((count.taken for count in counts), default=0) if limit.rate else None,
        full_values=len(full) if limit.per else None,
        paused_until=instant(paused_until) if paused_until > used.now else None,
        held_back=len(held_back),
        held_back_runs=held_back[:_NAMED],
    )


def _due_runs(db: StoreConnection, limit: Limit, values: Sequence[str | None]) -> list[str]:
    query = sa.select(runs.c.id).where(
        runs.c.status == Status.PENDING, runs.c.job.in_(limit.jobs), runs.c.due_at <= db.dialect.now
    )
    params = {}
    if limit.per:
        # "0" stands for runs from before the job had a partition.
        query = query.where(db.dialect.among(sa.func.coalesce(runs.c.partition_key, "0"), "values"))
        params["values"] = db.dialect.pack([value or "0" for value in values])
    query = query.order_by(runs.c.job, runs.c.due_at).limit(COUNT_CAP)
    found = db.rows(db.dialect.by_index(query, runs, "tenure_runs_status"), **params)
    return [run_id for (run_id,) in found]
