"""Metrics for Prometheus. They come from the database, so every server gives the same ones."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from tenure._api.app import App
from tenure._features.monitoring import metrics, overview
from tenure._features.monitoring.metrics import Total
from tenure._features.monitoring.overview import by_job_and_queue
from tenure._model.states import Health, endings
from tenure._runs.runtime import runtime_of

TYPE = "text/plain; version=0.0.4; charset=utf-8"

_JOB = "job_name"
"""Prometheus keeps the label `job` for the target that it scraped."""
_FROM_STATS = {
    "backlog": ("backlog", "Pending runs, due or not."),
    "oldest_wait_seconds": ("oldest_wait", "How long the oldest due run has waited."),
    "running": ("running", "Runs that a worker holds."),
    "needs_review": ("needs_review", "Runs that wait for a person's decision."),
    "waiting": ("waiting", "Runs that wait for children, a signal, a time or their key."),
    "job_workers": ("workers", "Live workers that take the job."),
}


class _Gathered(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def text(app: App) -> bytes:
    runtime = runtime_of(app)
    stats, due = runtime.database.read(by_job_and_queue, runtime.registry.job_names())
    return generate_latest(_Gathered([*_gauges(app, stats, due), *_totals(app, stats)]))


def _gauges(app: App, stats: Mapping[str, object], due: dict[str, int]) -> Iterator[Metric]:
    names = runtime_of(app).registry.job_names()
    for name, (field, meaning) in _FROM_STATS.items():
        values = {job: getattr(numbers, field) or 0 for job, numbers in stats.items()}
        yield _gauge(name, meaning, _JOB, values)
    held = Counter((names.get(run.job, run.job), run.health) for run in overview.running(app))
    for health, meaning in (
        (Health.LOST, "Running runs whose worker is lost."),
        (Health.SLOW, "Running runs that have not advanced for much longer than usual."),
    ):
        yield _gauge(f"{health}_runs", meaning, _JOB, {job: held[job, health] for job in stats})
    due = {job.queue: 0 for job in runtime_of(app).registry.declared.values()} | due
    yield _gauge("due", "Work that a new worker could begin now.", "queue", due)
    paused = dict.fromkeys(overview.paused_queues(app), 1)
    yield _gauge("queue_paused", "1 while paused.", "queue", paused)
    yield GaugeMetricFamily("tenure_workers", "Live workers.", overview.count_live_workers(app))


def _gauge(name: str, meaning: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(f"tenure_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _totals(app: App, jobs: Iterable[str]) -> Iterator[Metric]:
    run_totals, stage_totals = metrics.all_time(app)
    outcomes: Counter[tuple[str, ...]] = Counter()
    runs: dict[tuple[str, str], list[Total]] = defaultdict(list)
    stages = defaultdict(list)
    # Prometheus sees no increase in a series that first appears at 1, so each begins at 0.
    for job in {*jobs, *(total.job for total in run_totals)}:
        for ending, why in endings():
            outcomes[job, ending.value, why or ""] = 0
            runs[job, ending.value] = []
    for total in run_totals:
        status, _, reason = total.label.partition(":")
        outcomes[total.job, status, reason] += total.n
        runs[total.job, status].append(total)
    for total in stage_totals:
        stages[total.job, total.label].append(total)
    counter = CounterMetricFamily(
        "tenure_runs", "Runs that ended or came to need review.", labels=[_JOB, "status", "reason"]
    )
    for labels, count in sorted(outcomes.items()):
        counter.add_metric(labels, count)
    yield counter
    yield _histogram("run", "Running time of runs, over all attempts.", "status", runs)
    yield _histogram("stage", "Running time of stages.", "stage", stages)


def _histogram(name: str, meaning: str, label: str, groups: dict[Any, list[Total]]) -> Metric:
    family = HistogramMetricFamily(f"tenure_{name}_seconds", meaning, labels=[_JOB, label])
    bounds: Sequence[str] = [*(str(float(bound)) for bound in metrics.BUCKET_BOUNDS), "+Inf"]
    for labels, rows in sorted(groups.items()):
        counts = [sum(row.n for row in rows if row.bucket == i) for i in range(len(bounds))]
        buckets = list(zip(bounds, itertools.accumulate(counts), strict=True))
        family.add_metric(labels, buckets, sum(row.seconds for row in rows))
    return family
