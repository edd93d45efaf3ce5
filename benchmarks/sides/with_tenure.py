"""Tenure, through its public API and `tenure worker`. The tables are only looked at."""

import sys
import time

import sqlalchemy as sa

import tenure
from benchmarks import timing
from benchmarks.marks import marks
from benchmarks.processes import running

app = tenure.App()
WORKER = [sys.executable, "-m", "tenure", "-A", f"{__name__}:app", "worker"]
SHARED = [*WORKER, "--shared", "1000"]
_INSERT = sa.text("INSERT INTO written (number) VALUES (:number)")


@app.job(isolate=False)
def shared(ctx: tenure.Context, number: int) -> None:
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


def _value(query: str) -> object:
    with app.engine.connect() as db:
        return db.scalar(sa.text(query))


def _recorded() -> bool:
    return not _value("SELECT 1 FROM tenure_runs WHERE status = 'running' LIMIT 1")


def _expect(count: int, rows: str) -> None:
    if (found := _value(f"SELECT count(*) FROM {rows}")) != count:
        raise RuntimeError(f"Expected {count} of {rows}, and found {found}.")


def _start_all(job: tenure.Job, size: int) -> None:
    for batch in timing.batches(size):
        job.start_many([{"number": number} for number in batch])


def _drain(job: tenure.Job, size: int, worker: list[str]) -> float:
    app.migrate()
    _start_all(job, size)
    if app.engine.dialect.name == "postgresql":
        with app.engine.begin() as db:
            db.exec_driver_sql("ANALYZE tenure_runs")
    seconds = timing.drain(size, worker, _recorded)
    _expect(size, "tenure_runs WHERE status = 'completed' AND attempt = 1")
    return seconds


def drain(size: int) -> float:
    return _drain(shared, size, SHARED)


def drain_isolated(size: int) -> float:
    return _drain(isolated, size, [*WORKER, "--concurrency", "4"])


def start_many(size: int) -> float:
    app.migrate()
    shared.start_many([{"number": size}])  # Warms up.
    began = time.monotonic()
    _start_all(shared, size)
    seconds = time.monotonic() - began
    timing.check_runs(size + 1, SHARED, _recorded)
    return seconds


def start(size: int) -> float:
    app.migrate()
    shared.start(size)  # Warms up.
    began = time.monotonic()
    for number in range(size):
        shared.start(number)
    seconds = time.monotonic() - began
    timing.check_runs(size + 1, SHARED, _recorded)
    return seconds


def latency(size: int) -> float:
    app.migrate()
    return timing.latency(size, WORKER, shared.start)


def _steps(job: tenure.Job, size: int) -> float:
    def run() -> None:
        started = job.start(size)
        with running(WORKER):
            started.wait(300).result()

    return timing.steps(size, run)


def step(size: int) -> float:
    app.migrate()
    return _steps(stepping, size)


def once(size: int) -> float:
    app.migrate()
    with app.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE written (number integer)")
    seconds = _steps(writing, size)
    _expect(size, "written")
    return seconds
