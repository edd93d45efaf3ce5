"""Whether a conversation slows down or grows: python -m benchmarks.conversation [DATABASE]

One run answers messages on a real worker, and restarts after every ten. The last turns may take at
most twice as long as those around turn 10, the tables may not grow, and on PostgreSQL the job's
next line must run within 50 ms of a send. Exits 1 otherwise.
"""

import argparse
import os
import socket
import statistics
import sys
import time
from contextlib import closing

import sqlalchemy as sa

import tenure
from benchmarks import processes, report
from benchmarks.databases import Databases
from tenure._db import schema

TURNS_TO_A_RESTART, SAMPLE = 10, 20


def declare(app: tenure.App) -> tenure.Job[..., None]:
    @app.job(name="chat", key="chat", on_interrupt="resume")
    def chat(ctx: tenure.Context, reply_to: str) -> None:
        def answer() -> None:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
                line.sendto(str(time.time()).encode(), reply_to)

        for turn in range(TURNS_TO_A_RESTART):
            ctx.receive(f"message:{turn}")
            ctx.step(f"answer:{turn}", answer)
        ctx.restart(reply_to)

    return chat


def rows(app: tenure.App) -> int:
    """Metrics are left out: they have rows for each minute, whatever the runs do."""
    tables = [table for table in schema.metadata.tables.values() if table is not schema.metrics]
    with app.engine.connect() as db:
        return sum(db.scalar(sa.select(sa.func.count()).select_from(each)) or 0 for each in tables)


def converse(app: tenure.App, reply_to: str, turns: int) -> list[tuple[float, float, int]]:
    """For the first turns and the last: the ms to the answer, the ms a turn, and the rows."""
    chat, figures = declare(app), []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.bind(reply_to)
        line.settimeout(60)

        def timed_turn() -> tuple[float, float]:
            began = time.time()
            run = chat.send("Hello", reply_to)
            answered = float(line.recv(64))
            processes.wait_for(lambda: run.refresh().status == "waiting", "the next wait", 0.002)
            return 1000 * (answered - began), 1000 * (time.time() - began)

        timed_turn()  # The worker starts, and its runner imports what it needs.
        for skipped in (0, turns - 2 * SAMPLE):
            # In bursts, each of which the run answers in one attempt.
            for _ in range(skipped // TURNS_TO_A_RESTART):
                for _ in range(TURNS_TO_A_RESTART):
                    run = chat.send("Hello", reply_to)
                for _ in range(TURNS_TO_A_RESTART):
                    line.recv(64)
            if skipped:
                processes.wait_for(lambda: run.refresh().status == "waiting", "the next wait")  # noqa: B023
            to_answer, whole = zip(*(timed_turn() for _ in range(SAMPLE)), strict=True)
            figures.append((statistics.median(to_answer), statistics.median(whole), rows(app)))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["sqlite", "postgres", "mysql", "mariadb"]
    parser.add_argument("database", nargs="?", default="postgres", choices=kinds)
    parser.add_argument("--turns", type=int, default=300, help="the target is for 10,000")
    options = parser.parse_args()
    worker = [sys.executable, "-m", "tenure", "-A", "benchmarks.conversation:app", "worker"]
    with (
        Databases() as databases,
        databases.empty(options.database) as (url, folder),
        closing(tenure.App(url)) as app,
    ):
        app.migrate()
        with processes.running([*worker, "--concurrency=1"], processes.environment(url, folder)):
            began = time.monotonic()
            first, last = converse(app, os.path.join(folder, "replies"), options.turns)
            took = time.monotonic() - began
    names = ("From the call of send to the job's next line, ms", "A whole turn, ms", "Rows")
    table = [[name, f"{a:.1f}", f"{b:.1f}"] for name, a, b in zip(names, first, last, strict=True)]
    print(report.table(["", "Around turn 10", f"Around turn {options.turns:,}"], table))
    print(f"{options.turns:,} turns took {took:.0f} s, the worker's start included.")
    late = options.database == "postgres" and max(first[0], last[0]) > 50
    # A message that comes during a restart saves a wait, so the history differs by a few events.
    sys.exit(late or last[1] > 2 * first[1] or last[2] > first[2] + TURNS_TO_A_RESTART)


if __name__ == "__main__":
    main()
else:
    app = tenure.App()
    declare(app)
