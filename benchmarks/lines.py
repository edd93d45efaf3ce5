"""Whether one key's long line slows other keys, or itself: python -m benchmarks.lines [DATABASE]

Each operation may take at most twice as long as beside a line of 100. Exits 1 otherwise. The sweep
is only shown: it reads every line, and a worker rests 100 times as long as that took.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing

import tenure
from benchmarks import report
from benchmarks.databases import Databases
from tenure._features.children import deadlocks
from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._model.start_request import lane_of
from tenure._runs.claiming import claims, lanes
from tenure._runs.ending import attempt_ends

SHORT, REPEATS, LIMIT = 100, 40, 2


def operations(app: tenure.App) -> dict[str, Callable[[], object]]:
    database, keys = app._runtime.database, map(str, itertools.count())
    long, other = app.jobs["long"], app.jobs["other"]
    claimer = claims.Claimer(database, "bench")

    def work(job: str) -> None:
        """Claims one run and records its end, as a worker does."""
        lane = lanes.Lane(lane_of(job, "default"), job, "default", True, 0)
        ((claim,),) = claimer.fill({lane.number: lane}, 1)
        ended = AttemptRecord(claim.id, claim.attempt, job, AttemptOutcome("completed"), 0.0)
        database.write(attempt_ends.record, [ended])

    def on_another_key(if_running: str, count: int) -> None:
        job = other.using(key=next(keys), if_running=if_running)
        for n in range(count):
            job.start(n)
        for _ in range(count if if_running == "queue" else 1):
            work("other")

    return {
        "another key: start, claim and end": lambda: on_another_key("refuse", 1),
        "another key: a line of two": lambda: on_another_key("queue", 2),
        "another key: a displaced follower": lambda: on_another_key("follow", 2),
        "the long line: one joins, one ends": lambda: (long.start(), work("long")),
        "the sweep for deadlocks": lambda: deadlocks.break_cycles(database),
    }


def median_ms(call: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["sqlite", "postgres", "mysql", "mariadb"]
    parser.add_argument("database", nargs="?", default="postgres", choices=kinds)
    parser.add_argument("--line", type=int, default=100_000, help="runs in the long line")
    options = parser.parse_args()
    figures: dict[str, list[float]] = {}
    with (
        Databases() as databases,
        databases.empty(options.database) as (url, _),
        closing(tenure.App(url)) as app,
    ):
        long = app.job(lambda ctx: None, name="long", key="long", if_running="queue")
        app.job(lambda ctx, n: None, name="other")
        app.migrate()
        calls = operations(app)
        for more in (SHORT, options.line - SHORT):
            long.start_many([{}] * more)
            for name, call in calls.items():
                figures.setdefault(name, []).append(median_ms(call))
    rows = [[name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f}"] for name, (a, b) in figures.items()]
    print(report.table(["ms", f"Line of {SHORT}", f"Line of {options.line:,}", "Ratio"], rows))
    sys.exit(any(b > LIMIT * a for name, (a, b) in figures.items() if "sweep" not in name))


if __name__ == "__main__":
    main()
