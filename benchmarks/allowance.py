"""How much of a shared rate four workers use: python -m benchmarks.allowance [DATABASE...]

Three jobs share a provider's rate, and a rate for each of five accounts, which all have a backlog.
The target is 90% of the provider's rate, with no window overfull. Exits 1 otherwise.
"""

import argparse
import sys
from contextlib import ExitStack, closing

import sqlalchemy as sa

import tenure
from benchmarks import report
from benchmarks.databases import Databases
from benchmarks.processes import environment, running, wait_for

RATE, WINDOW, WORKERS, TARGET = 24, 2, 4, 0.9


def declared(app: tenure.App) -> tenure.App:
    provider = app.limit("provider", rate=f"{RATE}/{WINDOW} seconds", concurrency=8)
    account = app.limit("account", rate=f"8/{WINDOW} seconds", per="{account}")
    for name in ("summarise", "translate", "classify"):
        app.job(lambda ctx, account: None, name=name, limits=[provider, account], isolate=False)
    return app


app = declared(tenure.App())


def starts(databases: Databases, kind: str, windows: int) -> list[float]:
    """When each run began, in seconds, from the second window on."""
    worker = [sys.executable, "-m", "tenure", "-A", "benchmarks.allowance:app", "worker"]
    wanted = RATE * (windows + 2)
    with (
        databases.empty(kind) as (url, folder),
        closing(declared(tenure.App(url))) as app,
        ExitStack() as workers,
    ):

        def column(query: str) -> list[int]:
            with app.engine.connect() as db:
                return sorted(db.scalars(sa.text(query)))

        def began() -> list[int]:
            return column("SELECT started_at FROM tenure_runs WHERE started_at IS NOT NULL")

        app.migrate()
        for _ in range(WORKERS):
            workers.enter_context(running([*worker, "--shared", "4"], environment(url, folder)))
        wait_for(lambda: len(column("SELECT pid FROM tenure_workers")) == WORKERS, "workers", 0.5)
        for job in app.jobs.values():
            job.start_many([{"account": account} for account in "abcde" * (wanted // 5)])
        wait_for(lambda: len(began()) >= wanted, "the runs to begin", 0.5)
        return [at / 1e6 for at in began()[RATE:wanted]]


def main() -> None:
    kinds = ["sqlite", "postgres", "mysql", "mariadb"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", metavar="DATABASE", help=", ".join(kinds))
    parser.add_argument("--windows", type=int, default=4, help=f"of {WINDOW} s, on each database")
    options = parser.parse_args()
    rows, missed = [], False
    for kind in options.databases or kinds:
        with Databases() as databases:
            times = starts(databases, kind, options.windows)
        # The time from each start to the one that takes its place in the rate.
        gaps = [later - at for at, later in zip(times, times[RATE:], strict=False)]
        used, overfull = WINDOW * len(gaps) / sum(gaps), sum(gap < WINDOW for gap in gaps)
        rows.append([kind, f"{used:.1%}", f"{1000 * (max(gaps) - WINDOW):.0f}", str(overfull)])
        missed |= used < TARGET or overfull > 0
    print(report.table(["", "Allowance used", "Latest start, ms", "Overfull windows"], rows))
    sys.exit(missed)


if __name__ == "__main__":
    main()
