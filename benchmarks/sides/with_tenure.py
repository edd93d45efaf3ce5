"""Tenure, with one job type at a time."""

import time

import sqlalchemy as sa

import tenure
from benchmarks import timing
from benchmarks.marks import marks
from benchmarks.processes import running
from benchmarks.sides.tenure_site import Site

app = tenure.App()
site = Site(app, __name__)
_INSERT = sa.text("INSERT INTO written (number) VALUES (:number)")


@app.job(isolate=False)
def shared(ctx: tenure.Context, number: int) -> None:
    marks.note(number)


@app.job(isolate=False)
async def awaiting(ctx: tenure.Context, number: int) -> None:
    marks.note(number)


@app.job
def isolated(ctx: tenure.Context, number: int) -> None:
    marks.note(number)


@app.job
def stepping(ctx: tenure.Context, size: int) -> None:
    for number in range(size):
        ctx.step(f"step:{number}", lambda number=number: marks.note(number))
    marks.note(size)


@app.job
def writing(ctx: tenure.Context, size: int) -> None:
    for number in range(size):
        ctx.once(f"once:{number}", lambda db, number=number: _write(db, number))
    marks.note(size)


def _write(db: sa.Connection, number: int) -> None:
    marks.note(number)
    db.execute(_INSERT, {"number": number})


def drain(size: int) -> float:
    return site.drain([shared], size, site.wide_worker)


def drain_async(size: int) -> float:
    return site.drain([awaiting], size, site.wide_worker)


def drain_isolated(size: int) -> float:
    return site.drain([isolated], size, [*site.worker, "--concurrency", "4"])


def start_many(size: int) -> float:
    app.migrate()
    shared.start_many([{"number": size}])  # Warms up.
    began = time.monotonic()
    site.start_all([shared], size)
    seconds = time.monotonic() - began
    timing.check_runs(size + 1, site.wide_worker, site.recorded)
    return seconds


def start(size: int) -> float:
    app.migrate()
    shared.start(size)  # Warms up.
    began = time.monotonic()
    for number in range(size):
        shared.start(number)
    seconds = time.monotonic() - began
    timing.check_runs(size + 1, site.wide_worker, site.recorded)
    return seconds


def start_from_threads(size: int) -> float:
    app.migrate()
    seconds, calls = timing.from_threads(size, shared.start)
    timing.check_runs(calls, site.wide_worker, site.recorded)
    return seconds


def latency(size: int) -> float:
    app.migrate()
    return timing.latency(size, site.worker, shared.start)


def _steps(job: tenure.Job, size: int) -> float:
    def run() -> None:
        started = job.start(size)
        with running(site.worker):
            started.wait(300).result()

    return timing.steps(size, run)


def step(size: int) -> float:
    app.migrate()
    return _steps(stepping, size)


def once(size: int) -> float:
    app.migrate()
    site.execute("CREATE TABLE written (number integer)")
    seconds = _steps(writing, size)
    site.expect(size, "written")
    return seconds
