"""A bulk rerun, alone and under trouble: python -m benchmarks.bulk_rerun [--database KIND]

First its rate, with nothing else going on. Then another is killed half way, and two operators
repeat it at once, while a caller starts runs that a worker completes.
"""

import argparse
import subprocess
import sys
import time

from benchmarks.growth.site import Site, new_site
from benchmarks.processes import environment, wait_for
from tenure._api.run_json import format_before

KINDS = ["postgres", "sqlite", "mysql", "mariadb"]


def ended(site: Site, queue: str, count: int) -> None:
    """No worker serves this queue, so the reruns stay where they can be counted."""
    site.app.jobs["empty"].using(queue=queue).start_many([{}] * count)
    site.app.select(queue=queue).cancel()


def require_one_each(site: Site, queue: str, count: int) -> None:
    columns = "count(*), count(DISTINCT rerun_of)"
    chosen = f"queue = '{queue}' AND rerun_of IS NOT NULL"
    (found,) = site.sql(f"SELECT {columns} FROM tenure_runs WHERE {chosen}")
    if tuple(found) != (count, count):
        raise AssertionError(f"{found[0]:,} reruns of {found[1]:,} runs, and not {count:,}.")


def rate_alone(site: Site, count: int) -> float:
    ended(site, "alone", count)
    began = time.monotonic()
    site.app.select(queue="alone", status="cancelled").rerun()
    took = time.monotonic() - began
    require_one_each(site, "alone", count)
    return count / took


def under_trouble(site: Site, count: int) -> tuple[int, list[float]]:
    """Returns how many were done at the kill, and how long each start took to complete."""
    ended(site, "trouble", count)
    before = format_before(site.app.select().before)
    filters = ["--queue", "trouble", "--status", "cancelled", "--before", before, "--yes"]

    def operator() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", "tenure", "rerun", *filters],
            env=environment(site.url, site.folder),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def done() -> int:
        return site.count("rerun_of IS NOT NULL AND queue = 'trouble'")

    waits = []
    with site.worker("--queue", "default"):
        site.app.jobs["empty"].start().wait(120)
        with operator() as killed:
            wait_for(lambda: done() >= count // 2, "half of the reruns")
            killed.kill()
        at_the_kill = done()
        with operator() as one, operator() as other:
            while one.poll() is None or other.poll() is None:
                began = time.monotonic()
                site.app.jobs["empty"].start().wait(120).result()
                waits.append(time.monotonic() - began)
    if one.returncode or other.returncode:
        raise AssertionError(f"The repeats exited with {one.returncode} and {other.returncode}.")
    require_one_each(site, "trouble", count)
    return at_the_kill, waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", action="append", choices=KINDS)
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()
    print("| Database | Reruns a second | Done at the kill | Other runs meanwhile | The slowest |")
    print("|---|---|---|---|---|")
    for kind in options.database or KINDS:
        with new_site(kind) as site:
            rate = rate_alone(site, options.runs)
            at_the_kill, waits = under_trouble(site, options.runs)
        print(f"| {kind} | {rate:,.0f} | {at_the_kill:,} | {len(waits):,} | {max(waits):.2f} s |")


if __name__ == "__main__":
    main()
