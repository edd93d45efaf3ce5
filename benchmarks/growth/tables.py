"""Whether a big table slows anything down, and the plans that explain it."""

import random
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fastapi.testclient import TestClient

from benchmarks import report, timing
from benchmarks.growth import statements
from benchmarks.growth.seeding import Seeder
from benchmarks.growth.site import Site, kept_site
from benchmarks.marks import Marks
from tenure._features.monitoring.doctor import examine
from tenure.web import Principal, create_app

LIMIT = 1.5
_SMALL = 10_000


def measure(site: Site, options: Namespace) -> object:
    small = min(_SMALL, options.rows)
    sizes = [(small, small), (options.times * options.rows, options.rows)]
    with ExitStack() as stack:
        big = site
        if options.kept:
            kept = kept_site(site.kind, options.kept, durable=not options.seed_only)
            big = stack.enter_context(kept)
        if options.seed_only:
            _seed(big, *sizes[1])
            return sizes[1]
        before, _ = _time(site, *sizes[0], small)
        after, ids = _time(big, *sizes[1], small)
        header = [f"{finished:,} finished, {pending:,} pending" for finished, pending in sizes]
        rows = (_cells(name, ms, after[name]) for name, ms in before.items())
        print(report.table(["ms", *header, f"Within {LIMIT}"], rows))
        return {"sizes": sizes, "ms": [before, after], "full_scans": _check_plans(big, ids, small)}


def _seed(site: Site, finished: int, pending: int) -> Seeder:
    began, seeder = time.monotonic(), Seeder(site)
    seeder.fill(finished, pending)
    took = time.monotonic() - began
    print(f"{finished:,} finished and {pending:,} pending runs in {took:.0f} s", file=sys.stderr)
    return seeder


def _time(
    site: Site, finished: int, pending: int, drain: int
) -> tuple[dict[str, float], list[str]]:
    """Milliseconds for each operation, and the ids of some of the finished runs."""
    seeder, drains = _seed(site, finished, pending), []
    ids = seeder.some_ids()
    figures = {name: _median_ms(call) for name, call in _calls(site, ids).items()}
    for _ in range(3):
        drains.append(_drain(site, drain))
        seeder.undo_drain(pending)
    return figures | {f"drain {drain:,}": statistics.median(drains)}, ids


def _cells(name: str, before: float, after: float) -> list[str]:
    verdict = "met" if after <= LIMIT * before else "missed"
    return [name, f"{before:.2f}", f"{after:.2f} ({after / before:.2f})", verdict]


def _calls(site: Site, ids: list[str]) -> dict[str, Callable[[], object]]:
    app = site.app
    panel = TestClient(create_app(app, authenticate=lambda _: Principal("bench", True), rate=None))
    return {
        "get": lambda: app.get(random.choice(ids)),
        "overview": lambda: panel.get("/", headers={"Accept": "text/html"}).raise_for_status(),
        "doctor": lambda: examine(app),
        "start": app.jobs["empty"].start,
    }


def _median_ms(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or (len(times) < 300 and sum(times) < 0.5):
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


def _check_plans(site: Site, ids: list[str], size: int) -> list[str]:
    logs = {}
    for name, call in _calls(site, ids).items():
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
