"""How maps and calls in a row grow, and what waiting runs cost a worker."""

import statistics
import time
from argparse import Namespace
from typing import Any

import sqlalchemy as sa

import tenure
from benchmarks import report, timing
from benchmarks.growth.site import Site
from benchmarks.marks import Marks
from benchmarks.processes import wait_for
from tenure._db import bulk, schema
from tenure._model.ids import new_ids

_IDLE_FOR = 5
_SIGNALS = 30


def measure_map(site: Site, options: Namespace) -> object:
    """The parent has the one isolated runner, whose peak memory can only rise."""
    sizes, rows = (options.children // 10, options.children), []
    with site.worker("--concurrency", "1", "--shared", "1000"):
        site.app.jobs["mapping"].start(10).wait(120).result()  # Warms up.
        for size in sizes:
            run = site.app.jobs["mapping"].start(size).wait(1200)
            rows.append((size, _seconds(run), run.result()))
    print(report.table(("Children", "Seconds", "Peak MB of the parent"), rows))
    (_, short, little), (_, long, much) = rows
    print(f"\n{long / short:.1f} times as long (at most 12), {much - little:.1f} MB more (20).")
    return rows


def measure_calls(site: Site, options: Namespace) -> object:
    with site.worker():
        site.app.jobs["calling"].start(10).wait(120).result()  # Warms up.
        sizes = (options.calls // 10, options.calls)
        rows = [(size, _seconds(site.app.jobs["calling"].start(size).wait(1200))) for size in sizes]
    print(report.table(("Calls in a row", "Seconds"), rows))
    print(f"\n{rows[1][1] / rows[0][1]:.1f} times as long (at most 20).")
    return rows


def measure_waiting(site: Site, options: Namespace) -> object:
    model = site.app.jobs["approval"].start(0)
    with site.worker():
        wait_for(lambda: model.refresh().status == "waiting", "a run to wait")
    rows = [(1, *_costs(site, options))]
    _copy(site, model.id, options.waiting - 1)
    rows.append((site.app.stats()["approval"].waiting, *_costs(site, options)))
    header = ("Waiting runs", "Idle statements/s", "Drain, runs/s", "Signal to first line, ms")
    print(report.table(header, rows))
    return rows


def measure_idle(site: Site, options: Namespace) -> object:
    rows = [(0, _idle_statements(site))]
    parent = site.app.jobs["postponing"].start(options.children)
    with site.worker():
        wait_for(lambda: parent.refresh().status == "waiting", "the map to wait", every=0.2)
    rows.append((site.count("parent IS NOT NULL AND finished_at IS NULL"), _idle_statements(site)))
    print(report.table(("Live children", "Idle statements/s"), rows))
    return rows


def _idle_statements(site: Site) -> float:
    """How many a worker with nothing to do sends in a second."""
    log = site.folder / "statements"
    with site.worker(log=log):
        site.app.jobs["empty"].start().wait(120)
        time.sleep(1)
        before = log.read_bytes().count(b"\n")
        time.sleep(_IDLE_FOR)
        return (log.read_bytes().count(b"\n") - before) / _IDLE_FOR


def _seconds(run: tenure.Run[Any]) -> float:
    run.result()  # Raises unless it completed.
    return round((run.finished_at - run.started_at).total_seconds(), 2)


def _costs(site: Site, options: Namespace) -> tuple[float, int, float]:
    size = max(options.waiting // 5, _SIGNALS)
    marks = Marks.create(site.folder, size)
    idle = _idle_statements(site)
    for batch in timing.batches(size):
        site.app.jobs["empty"].start_many({"number": number} for number in batch)
    with site.worker("--shared", "1000"):
        marks.wait()
        marks.check()
        rate = round(size / (max(marks.times) - min(marks.times)))
        marks.clear(0, size)
        latency = statistics.median(_signal(site, marks, number) for number in range(_SIGNALS))
    return idle, rate, round(1000 * latency, 1)


def _signal(site: Site, marks: Marks, number: int) -> float:
    """From before the commit of a signal in the caller's transaction, which is the longer way."""
    run = site.app.jobs["approval"].start(number)
    wait_for(lambda: run.refresh().status == "waiting", "the run to wait")
    time.sleep(0.05)
    with site.app.engine.begin() as db:
        run.signal("approved", connection=db)
        began = time.monotonic()
    time.sleep(0.05)
    run.wait(60).result()
    return marks.times[number] - began


def _copy(site: Site, model: str, count: int) -> None:
    """Copies of a run that Tenure itself parked."""
    database = site.app._runtime.database
    columns = (schema.runs.c.id, schema.waits.c.run_id, schema.records.c.run_id)
    rows = [database.read(_row, column, model) for column in columns]
    for batch in timing.batches(count):
        ids = new_ids(len(batch))
        for column, row in zip(columns, rows, strict=True):
            database.write(bulk.insert, column.table, [row | {column.name: id} for id in ids])
    if site.kind == "postgres":
        site.sql("VACUUM ANALYZE")


def _row(db: Any, column: sa.Column[str], run_id: str) -> dict[str, Any]:
    row = db.row(sa.select(column.table).where(column == run_id))._asdict()
    return {name: value for name, value in row.items() if value is not None}
