"""Many stored schedules under three workers: python -m benchmarks.schedules [--database KIND]

All of them are due at one instant. Then one is edited, and the time until its first run is taken.
"""

import argparse
import time
from contextlib import ExitStack

from benchmarks.growth.site import Site, new_site
from benchmarks.processes import wait_for

KINDS = ["postgres", "sqlite", "mysql", "mariadb"]
WORKERS = 3


def measure(site: Site, count: int) -> tuple[float, float, float]:
    """Saves a second, ticks a second, and the seconds until an edit made a run."""
    job, began = site.app.jobs["empty"], time.monotonic()
    for first in range(0, count, 500):
        with site.app.engine.begin() as db:
            for number in range(first, min(first + 500, count)):
                job.using(owner=str(number), connection=db).schedule(str(number), cron="@yearly")
    saving = time.monotonic() - began
    with ExitStack() as workers:
        for _ in range(WORKERS):
            workers.enter_context(site.worker("--concurrency", "1"))
        wait_for(lambda: site.app.stats()["empty"].workers == WORKERS, "the workers")
        # As if the last New Year's tick had not been fired yet.
        site.sql("UPDATE tenure_schedules SET next_tick = 1, since = 0")
        wait_for(lambda: site.count(), "the first tick", every=0.01)
        began = time.monotonic()
        due = "SELECT count(*) FROM tenure_schedules WHERE job = 'empty' AND next_tick = 1"
        wait_for(lambda: not site.sql(due)[0][0], "the ticks", every=0.1)
        firing = time.monotonic() - began
        (made,) = site.sql("SELECT count(*), count(DISTINCT owner) FROM tenure_runs")
        if tuple(made) != (count, count):
            raise AssertionError(f"{made[0]:,} runs of {made[1]:,} schedules, and not {count:,}.")
        began = time.monotonic()
        job.using(owner="edited").schedule("0", cron="* * * * * *")
        wait_for(lambda: site.app.runs(owner="edited"), "the edit", every=0.01)
        return count / saving, count / firing, time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", action="append", choices=KINDS)
    parser.add_argument("--schedules", type=int, default=10_000)
    options = parser.parse_args()
    print("| Database | Saves a second | Ticks a second | From an edit to its run |")
    print("|---|---|---|---|")
    for kind in options.database or KINDS:
        with new_site(kind) as site:
            saves, ticks, edit = measure(site, options.schedules)
        print(f"| {kind} | {saves:,.0f} | {ticks:,.0f} | {edit:.1f} s |")


if __name__ == "__main__":
    main()
