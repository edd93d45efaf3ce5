"""Whether a big table slows anything down, and the plans that explain it."""

import random
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from fastapi.testclient import TestClient

from benchmarks import report, timing
from benchmarks.growth import statements
from benchmarks.growth.seeding import Seeder
from benchmarks.growth.site import Site
from benchmarks.marks import Marks
from tenure._features.monitoring.doctor import examine
from tenure.web import Principal, create_app

LIMIT = 1.5
_SMALL = 10_000


def measure(site: Site, options: Namespace) -> object:
    small, big = min(_SMALL, options.rows), options.rows
    sizes = sorted({(small, small), (big, big), (options.times * big, big)})
    seeder = Seeder(site)
    figures: dict[str, list[float]] = {}
    for finished, pending in sizes:
        print(f"Seeding {finished:,} finished and {pending:,} pending runs", file=sys.stderr)
        seeder.top_up("completed", finished)
        seeder.top_up("pending", pending)
        seeder.settle()
        for name, call in _calls(site).items():
            figures.setdefault(name, []).append(_median_ms(call))
        drains = []
        for _ in range(3):
            drains.append(_drain(site, small))
            seeder.undo_drain(pending)
        figures.setdefault(f"drain {small:,}", []).append(statistics.median(drains))
    header = [f"{finished:,} finished, {pending:,} pending" for finished, pending in sizes]
    print(report.table(["ms", *header, f"Within {LIMIT}"], map(_cells, figures.items())))
    return {"sizes": sizes, "ms": figures, "full_scans": _check_plans(site, small)}


def _cells(figure: tuple[str, list[float]]) -> list[str]:
    name, (first, *later) = figure
    verdict = "" if not later else "met" if max(later) <= LIMIT * first else "missed"
    return [name, f"{first:.2f}", *(f"{ms:.2f} ({ms / first:.2f})" for ms in later), verdict]


def _calls(site: Site) -> dict[str, Callable[[], object]]:
    app = site.app
    panel = TestClient(create_app(app, authenticate=lambda _: Principal("bench", True), rate=None))
    # From all over the table, so that few of them are in the cache.
    ids = [id for (id,) in site.sql("SELECT id FROM tenure_runs WHERE id LIKE '%7f____________'")]
    ids = ids or [run.id for run in app.runs()]
    return {
        "get": lambda: app.get(random.choice(ids)),
        "overview": lambda: panel.get("/", headers={"Accept": "text/html"}).raise_for_status(),
        "doctor": lambda: examine(app),
        "start": app.jobs["empty"].start,
    }


def _median_ms(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or (len(times) < 300 and sum(times) < 1):
        began = time.monotonic()
        call()
        times.append(time.monotonic() - began)
    return statistics.median(times) * 1000


def _drain(site: Site, size: int, log: Path | None = None) -> float:
    """From the first to the last of `size` runs, put at the head of the seeded runs' own queue."""
    marks = Marks.create(site.folder, size)
    for batch in timing.batches(size):
        site.app.jobs["empty"].using(priority=1).start_many({"number": n} for n in batch)
    with site.worker("--shared", "1000", log=log):
        marks.wait()
        if log:
            time.sleep(1)  # For the worker's regular duties.
    marks.check()
    return (max(marks.times) - min(marks.times)) * 1000


def _check_plans(site: Site, size: int) -> list[str]:
    logs = {}
    for name, call in _calls(site).items():
        site.app.close()
        with statements.log_to(logs.setdefault(name, site.folder / f"{name}.log")):
            call()
    _drain(site, size, logs.setdefault("drain", site.folder / "drain.log"))
    entries, scans = [], []
    for name, log in logs.items():
        for statement, params in statements.distinct(log).items():
            lines, scanned = statements.plan(site.app.engine, statement, params)
            title = f"{'FULL SCAN' if scanned else 'ok'} ({name}): {' '.join(statement.split())}"
            entries.append("\n    ".join([title[:1500], *lines]))
            scans += [entries[-1]] * scanned
    path = report.output(f"plans-{site.kind}", "txt")
    path.write_text("\n\n".join(entries))
    print("", *scans, f"{len(scans)} of {len(entries)} plans scan the runs. All: {path}", sep="\n")
    return scans
