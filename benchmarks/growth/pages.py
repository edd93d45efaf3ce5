"""Whether each page of the panel stays quick as finished runs, and failures among them, pile up."""

import statistics
import time
from argparse import Namespace

import sqlalchemy as sa
from fastapi.testclient import TestClient

from benchmarks import filters, report
from benchmarks.growth.site import Site
from tenure._db.schema import failures, runs
from tenure.web import Principal, create_app

LIMIT = 2


def measure(site: Site, options: Namespace) -> object:
    sizes = filters.SMALL, max(filters.SMALL, options.rows)
    filters.create_numbers(site, sizes[1])
    site.app.jobs["empty"].schedule("nightly", cron="0 3 * * *")
    small, big = (_time_pages(site, size) for size in sizes)
    rows = [
        [name, f"{ms:.1f}", f"{big[name]:.1f} ({big[name] / ms:.2f})", _verdict(big[name] / ms)]
        for name, ms in small.items()
    ]
    print(report.table(["ms", *(f"{size:,} runs" for size in sizes), f"Within {LIMIT}"], rows))
    return {"sizes": sizes, "ms": {name: [small[name], big[name]] for name in small}}


def _verdict(ratio: float) -> str:
    return "met" if ratio <= LIMIT else "missed"


def _seed(site: Site, size: int) -> None:
    filters.seed(site, size)
    failed = sa.select(runs.c.id, runs.c.job, runs.c.reason, runs.c.finished_at)
    failed = failed.where(runs.c.status == "failed")
    with site.app.engine.begin() as db:
        db.execute(failures.delete())
        db.execute(failures.insert().from_select(["run_id", "job", "kind", "at"], failed))
    if site.kind != "sqlite":
        site.sql(f"{'VACUUM ANALYZE' if site.kind == 'postgres' else 'ANALYZE TABLE'} {failures}")


def _time_pages(site: Site, size: int) -> dict[str, float]:
    _seed(site, size)
    (failed,) = site.app.runs(status="failed", limit=1)
    with site.app.engine.begin() as db:  # Only a run that still has its arguments can be rerun.
        db.execute(
            runs.update().where(runs.c.id == failed.id).values(args="{}", keep_result=10**13)
        )
    # Each with something that it must show, so that an empty page is not timed by mistake.
    pages = {
        "overview": ("/?hours=24", "Jobs"),
        "failures": ("/failures?hours=0", "memory"),
        "a group of failures": ("/failures/group?job=isolated&kind=memory&hours=0", "again"),
        "runs": ("/runs", "Older"),
        "runs that failed": ("/runs?status=failed&status=timed_out", failed.id),
        "runs by tag": ("/runs?tag=tenant:7", "Older"),
        "a run by its id": (f"/runs?id={failed.id}", "History"),
        "confirming ticked runs": (f"/bulk?do=rerun&run={failed.id}", "Run 1 run again"),
        "queues": ("/queues", "default"),
        "workers": ("/workers", "Workers"),
        "a worker's runs": ("/workers/gone", "worker"),
        "schedules": ("/schedules", "nightly"),
        "a schedule": ("/schedules/edit?id=nightly", "03:00"),
        "locks": ("/locks", "Locks"),
        "start": ("/start?job=empty", "number"),
    }
    web = create_app(site.app, authenticate=lambda _: Principal("bench", True), rate=None)
    found = {}
    with TestClient(web) as panel:
        for name, (path, wanted) in pages.items():
            times = []
            for _ in range(16):
                began = time.perf_counter()
                html = panel.get(path).raise_for_status().text
                times.append((time.perf_counter() - began) * 1000)
            if wanted not in html:
                raise AssertionError(f"The page {path} does not show {wanted!r}.")
            found[name] = statistics.median(times[1:])
    return found
