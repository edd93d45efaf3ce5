"""What a worker of Tenure's does beside its runs: saving progress, keeping time, and purging."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import tenure
from benchmarks.marks import Marks, marks
from benchmarks.processes import running, wait_for
from benchmarks.sides.tenure_site import Site

app = tenure.App()
site = Site(app, __name__)

_STALEST = """
    SELECT extract(epoch from now()) - min(attempt_began_at + coalesce(spent, 0)) / 1e6
    FROM tenure_runs WHERE status = 'running'
"""


@app.job(isolate=False, budget=600)
async def reporting(ctx: tenure.AsyncContext, number: int) -> None:
    marks.note(number)
    for done in range(10**6):
        await ctx.progress(done, 10**6)
        await ctx.sleep(0.1)


@app.job
def punctual(ctx: tenure.Context) -> None:
    pass


@app.job(isolate=False, keep=tenure.Keep(status=3600))
def shared(ctx: tenure.Context, number: int) -> None:
    marks.note(number)


@contextmanager
def _reporting(count: int) -> Iterator[None]:
    app.migrate()
    Marks.create(".", count)
    site.start_all([reporting], count)
    with running([*site.wide_worker, "--drain", "0"]):
        marks.wait()
        time.sleep(1)
        yield
    marks.check()


def _staleness(count: int | None, size: int) -> float:
    """The most by which the stored time of any run lags, over two seconds."""
    with _reporting(count or size):
        lags, stop = [], time.monotonic() + 2
        while time.monotonic() < stop:
            lags.append(float(site.value(_STALEST)))
    return max(lags) * size


def _lateness(count: int | None, size: int) -> float:
    """The median time from when a delayed run is due until it is claimed."""
    with _reporting(count or size):
        runs = [punctual.using(delay=0.5).start().wait(60) for _ in range(5)]
    return statistics.median((r.started_at - r.due_at).total_seconds() for r in runs) * size


staleness, staleness_of_one = partial(_staleness, None), partial(_staleness, 1)
lateness, lateness_beside_one = partial(_lateness, None), partial(_lateness, 1)


def purge(size: int) -> float:
    """From when a worker first removes a run until none is left."""
    site.drain([shared], size, site.wide_worker)
    hours = 2 * 3600 * 10**6
    site.execute(
        f"UPDATE tenure_runs SET finished_at = finished_at - {hours}, purge_at = purge_at - {hours}"
    )
    site.analyze()
    first, last = (
        site.value(f"SELECT id FROM tenure_runs ORDER BY purge_at {order} LIMIT 1")
        for order in ("ASC", "DESC")
    )

    def gone(run_id: object) -> bool:
        return not site.value(f"SELECT 1 FROM tenure_runs WHERE id = '{run_id}'")

    with running(site.worker):
        wait_for(partial(gone, first), "purging to begin")
        began, left = time.monotonic(), site.value("SELECT count(*) FROM tenure_runs")
        wait_for(lambda: gone(last) and not site.value("SELECT 1 FROM tenure_runs LIMIT 1"), "it")
        seconds = time.monotonic() - began
    if not left:
        raise RuntimeError("All was purged at once. Use a larger size.")
    return seconds * size / left
