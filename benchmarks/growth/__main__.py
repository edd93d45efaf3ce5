"""How Tenure grows: python -m benchmarks.growth [PART...] [--database KIND]..."""

import argparse
import sys
import traceback
from pathlib import Path

from benchmarks import report
from benchmarks.growth import fleet, footprint, jobs, pages, soak, soak_jobs, steady, tables, trees
from benchmarks.growth.site import new_site
from tests.support.binaries import NotInstalled

KINDS = ["postgres", "sqlite", "mysql", "mariadb"]
PARTS = {
    "tables": (tables.measure, KINDS),
    "pages": (pages.measure, KINDS),
    "steady": (steady.measure, ["postgres"]),
    "soak": (soak.measure, ["postgres", "mariadb"]),
    "fleet": (fleet.measure, ["postgres"]),
    "footprint": (footprint.measure, KINDS),
    "map": (trees.measure_map, ["postgres"]),
    "calls": (trees.measure_calls, ["postgres"]),
    "idle": (trees.measure_idle, ["postgres"]),
    "waiting": (trees.measure_waiting, ["postgres"]),
}
"""Each with the databases that it uses unless told."""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--database", action="append", choices=KINDS)
    add("--rows", type=int, default=1_000_000, help="finished runs; tables: as many pending")
    add("--times", type=int, default=10, help="tables: this many times the finished ones")
    add("--kept", type=Path, metavar="FOLDER", help="tables: keep the large database here")
    add("--seed-only", action="store_true", help="tables: only fill it, to measure it later")
    add("--minutes", type=float, default=10, help="soak; steady, plus 30%% on PostgreSQL")
    add("--rate", type=float, default=0, help="steady: runs a second; 0 is all that it can take")
    add("--workers", type=int, default=32, help="fleet")
    add("--children", type=int, default=100_000, help="map: and a tenth as many; idle: live")
    add("--calls", type=int, default=1000, help="calls: and a tenth as many")
    add("--waiting", type=int, default=100_000, help="waiting: runs that wait for a signal")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if min(options.rows, options.times, options.minutes, options.workers) <= 0 or options.rate < 0:
        parser.error("sizes must be positive")
    if min(options.children, options.calls, options.waiting) < 10:
        parser.error("--children, --calls and --waiting must be at least 10")
    if options.seed_only and not (options.kept and options.parts == ["tables"]):
        parser.error("--seed-only is for the part `tables`, and needs --kept")
    return options


def main() -> None:
    options = parse()
    path, figures, failed = report.output("growth", "json"), {}, False
    for name in options.parts or PARTS:
        measure, kinds = PARTS[name]
        for kind in options.database or kinds:
            print(f"\n## {name}, on {kind}\n", flush=True)
            try:
                with new_site(kind, soak_jobs if name == "soak" else jobs) as site:
                    figures[f"{name} on {kind}"] = measure(site, options)
            except NotInstalled as error:
                print(f"Skipped: {error}")
            except Exception:  # The other parts are still worth having.
                traceback.print_exc()
                failed = True
            report.save(path, figures)
    print(f"\nSaved in {path}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
