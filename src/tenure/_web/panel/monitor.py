"""The pages about the whole system: the overview, workers, queues, limits and locks."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from starlette.concurrency import run_in_threadpool

from tenure._api.app import App
from tenure._features.locks import lock
from tenure._features.monitoring import doctor, limit_use, metrics, overview
from tenure._web.panel import failure_pages
from tenure._web.panel.formats import duration
from tenure._web.panel.pages import Fields, page, redirect
from tenure._web.request_context import Authenticated

RUNNING_SHOWN = 8

router = APIRouter()


@router.get("/")
async def overview_page(
    context: Authenticated, hours: Annotated[int, Query(ge=1, le=24)] = 1
) -> Response:
    if not await context.allowed(None, "monitor"):
        return redirect(context.request, "/runs")
    values = await run_in_threadpool(_overview, context.app, hours)
    values["running"] = await context.readable(values["running"])
    now = await context.now()
    groups = await failure_pages.visible_groups(context, failure_pages.since(now, hours))
    return await page(context, "overview", hours=hours, now=now, groups=groups, **values)


@router.get("/workers")
async def workers_page(context: Authenticated) -> Response:
    await context.require("monitor")
    found = await run_in_threadpool(overview.list_workers, context.app)
    return await page(context, "workers", workers=found, now=await context.now())


@router.get("/workers/{id}")
async def worker_page(context: Authenticated, id: str) -> Response:
    await context.require("monitor")
    workers = await run_in_threadpool(overview.list_workers, context.app)
    runs = await context.readable(await run_in_threadpool(overview.running_on, context.app, id))
    worker = next((each for each in workers if each.id == id), None)
    return await page(context, "worker", worker=worker, runs=runs, now=await context.now())


@router.get("/queues")
async def queues_page(context: Authenticated) -> Response:
    await context.require("monitor")
    found = await run_in_threadpool(overview.list_queues, context.app)
    may = await context.allowed(None, "pause")
    return await page(context, "queues", queues=found, may=may, now=await context.now())


@router.post("/queues/pause")
async def pause(context: Authenticated, queue: str, fields: Fields) -> Response:
    await context.require("pause")
    await run_in_threadpool(context.app.pause, queue)
    return redirect(context.request, "/queues")


@router.post("/queues/unpause")
async def unpause(context: Authenticated, queue: str, fields: Fields) -> Response:
    await context.require("pause")
    await run_in_threadpool(context.app.unpause, queue)
    return redirect(context.request, "/queues")


@router.get("/limits")
async def limits_page(context: Authenticated) -> Response:
    await context.require("monitor")
    limits = await run_in_threadpool(limit_use.listing, context.runtime)
    held = [await context.runs_by_id(limit.held_back_runs) for limit in limits]
    return await page(context, "limits", limits=limits, held=held, now=await context.now())


@router.get("/locks")
async def locks_page(context: Authenticated) -> Response:
    await context.require("monitor")
    found = await run_in_threadpool(lock.listing, context.runtime)
    return await page(context, "locks", locks=found)


def _overview(app: App, hours: int) -> dict[str, Any]:
    return {
        "stats": overview.job_stats(app, overview.COUNT_CAP),
        "running": overview.running(app, RUNNING_SHOWN),
        "workers": overview.count_live_workers(app),
        "findings": doctor.examine(app),
        **_charts(app, hours),
    }


# The overview's charts, worked out from the recorded metrics.


COLUMNS = 60
_STACK = ("completed", "cancelled", "needs_review", "failed")


@dataclass(frozen=True)
class Column:
    label: str
    parts: dict[str, int]
    """From the bottom up. Empty where nothing was recorded."""

    @property
    def height(self) -> int:
        return sum(self.parts.values())


@dataclass
class Outcomes:
    completed: int = 0
    failed: int = 0
    seconds: float = 0.0
    """The total running time of the runs that completed."""


def _charts(app: App, hours: int) -> dict[str, Any]:
    """The charts of the last `hours`. Each has 60 columns, so a column is `hours` minutes wide."""
    recent = metrics.recent(app, COLUMNS * hours)
    ended: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for minute, label, count in recent.ended:
        ended[minute // hours][_outcome(label)] += count
    waiting: dict[int, int] = {}
    for minute, count in recent.backlog.items():
        waiting[minute // hours] = max(waiting.get(minute // hours, 0), count)
    jobs: defaultdict[str, Outcomes] = defaultdict(Outcomes)
    buckets: Counter[int] = Counter()
    for total in recent.runs:
        if _outcome(total.label) == "completed":
            jobs[total.job].completed += total.n
            jobs[total.job].seconds += total.seconds
            buckets[total.bucket] += total.n
        elif _outcome(total.label) == "failed":
            jobs[total.job].failed += total.n
    times = [f"{recent.began_at + timedelta(minutes=i * hours):%H:%M} UTC" for i in range(COLUMNS)]
    edges = [duration(bound) for bound in metrics.BUCKET_BOUNDS]
    between = (f"{low} to {high}" for low, high in pairwise(edges))
    bounds = [f"up to {edges[0]}", *between, f"over {edges[-1]}"]
    return {
        "backlog": [
            Column(at, {"pending": waiting[i]} if i in waiting else {})
            for i, at in enumerate(times)
        ],
        "throughput": [
            Column(at, {name: ended[i][name] for name in _STACK if ended[i][name]})
            for i, at in enumerate(times)
        ],
        "durations": [Column(label, {"runs": buckets[i]}) for i, label in enumerate(bounds)],
        "median": _median(buckets, bounds),
        "outcomes": dict(jobs),
    }


def _outcome(label: str) -> str:
    status = label.partition(":")[0]
    return "failed" if status == "timed_out" else status


def _median(buckets: Counter[int], bounds: list[str]) -> str | None:
    seen = 0
    for bucket in sorted(buckets):
        seen += buckets[bucket]
        if seen >= buckets.total() / 2:
            return bounds[bucket]
    return None
