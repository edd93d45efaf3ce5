"""A long load with purging on; then, on PostgreSQL, the same beside a long-open transaction."""

import itertools
import time
from argparse import Namespace
from collections.abc import Iterator

import psutil

from benchmarks import report
from benchmarks.growth.site import Site
from benchmarks.marks import Marks
from benchmarks.processes import megabytes
from benchmarks.timing import BATCH

_AHEAD = 5
"""Batches that are started and have not yet run."""
_HEADER = ["Phase", "Seconds", "Runs/s", "Worker, MB", "Rows", "Tables, MB"]


def measure(site: Site, options: Namespace) -> object:
    load = _load(site, options.rate)
    seconds = options.minutes * 60
    every = seconds / 20
    print(report.table(_HEADER, []))
    with site.worker("--shared", "1000") as worker:
        for _ in range(_AHEAD):
            next(load)
        samples = _watch(site, worker, load, "steady", every, 20)
        if site.kind == "postgres":
            with site.app.engine.connect() as db:
                db.execution_options(isolation_level="REPEATABLE READ")
                db.exec_driver_sql("SELECT txid_current()")  # Vacuum can now remove nothing newer.
                samples += _watch(site, worker, load, "transaction open", every, 4)
            samples += _watch(site, worker, load, "after it", every, 2)
    return [dict(zip(_HEADER, sample, strict=True)) for sample in samples]


def _load(site: Site, rate: float) -> Iterator[None]:
    """Each turn waits for the oldest batch, checks that it ran once, and starts another."""
    marks = Marks.create(site.folder, _AHEAD * BATCH)
    marks.counts[:] = b"\1" * len(marks.counts)
    for first in itertools.cycle(range(0, _AHEAD * BATCH, BATCH)):
        began, place = time.monotonic(), (first, first + BATCH)
        marks.wait(*place)
        marks.check(*place)
        marks.clear(*place)
        site.app.jobs["fleeting"].start_many({"number": number} for number in range(*place))
        if rate:
            time.sleep(max(0, began + BATCH / rate - time.monotonic()))
        yield


def _watch(
    site: Site, worker: psutil.Process, load: Iterator[None], phase: str, every: float, count: int
) -> list[list[object]]:
    samples: list[list[object]] = []
    first = time.monotonic()
    for _ in range(count):
        began, done = time.monotonic(), 0
        while time.monotonic() < began + every:
            next(load)
            done += BATCH
        now = time.monotonic()
        figures = [now - first, done / (now - began), megabytes(worker), site.count()]
        figures.append(site.table_megabytes())
        samples.append([phase, *map(round, figures)])
        print(f"| {phase} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |", flush=True)
    return samples
