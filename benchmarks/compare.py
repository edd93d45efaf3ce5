"""Tenure and its peers, side by side: python -m benchmarks.compare [ROW...]

Each figure is saved as it comes, in place of that trial's earlier figures. So a part can be
repeated, and --report then puts the parts together.
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import profiling, proxy, report
from benchmarks.databases import Databases
from benchmarks.processes import ROOT, environment
from benchmarks.results import Results
from benchmarks.rows import ON_REQUEST, ROWS, Row, Side
from tests.support.binaries import NotInstalled


def measure(databases: Databases, side: Side, profile: bool) -> float:
    """Seconds for each operation."""
    stacks = report.output("profile", "txt")
    command = [sys.executable, "-m", "benchmarks.trial", side.trial, str(side.size)]
    with (
        databases.empty(side.database, side.commit_delay) as (direct, folder),
        proxy.delayed(direct, side.delay, folder) as url,
    ):
        trial = subprocess.run(
            [*(profiling.prefix(stacks) if profile else []), *command],
            cwd=folder,
            env=environment(url, folder, Path(side.tree or ROOT)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if not (folder / "seconds").exists():
            raise ChildProcessError(trial.stdout[-4000:])
        if profile:
            print(profiling.summary(stacks))
        return float((folder / "seconds").read_text()) / side.size


def play(rows: list[Row], results: Results, options: argparse.Namespace) -> None:
    """A trial that several rows name is run once in each round."""
    names = [options.only] if options.only else ["tenure", "peer"]
    with Databases() as databases:
        for number in range(options.rounds):
            units = {getattr(row, name): row.unit for row in rows for name in names}
            for side in [side for side in units if side not in results.problems]:
                began = time.monotonic()
                try:
                    seconds = measure(databases, side, options.profile)
                except NotInstalled as error:
                    said = results.problems[side] = f"skipped: {error}"
                except ChildProcessError as error:
                    print(error, file=sys.stderr)
                    said = results.problems[side] = f"failed: {side.trial}"
                else:
                    said = report.figure([seconds], units[side])
                    results.add(side, seconds, keep_earlier=options.more or number > 0)
                print(f"{side}: {said} (took {time.monotonic() - began:.1f} s)", file=sys.stderr)
            names.reverse()  # Neither always goes first.


def parse() -> argparse.Namespace:
    known = ROWS | ON_REQUEST
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=", ".join(known))
    add("--rounds", type=int, default=3)
    add("--more", action="store_true", help="add these rounds to the saved ones")
    add("--scale", type=float, default=1, help="multiplies every size")
    add("--only", choices=["tenure", "peer"], help="measure one side; the other's figure is saved")
    add("--profile", action="store_true", help="one round, under py-spy, and not saved")
    add("--against", type=Path, help="another checkout of Tenure, as the peer")
    add("--results", type=Path, default=report.RESULTS / "compare.json", help="where to save")
    add("--report", action="store_true", help="measure nothing, and show the saved figures")
    add("--plot", type=Path, help="by default, a report of every row draws it in docs/")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"no row is called {min(unknown)!r}; choose from {', '.join(known)}")
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be positive")
    if options.profile:
        options.rounds, options.only = 1, options.only or "tenure"
    if not (options.rows or options.against or options.profile) and options.scale == 1:
        options.plot = options.plot or ROOT / "docs/performance.svg"
    options.rows = [known[name].scaled(options.scale) for name in options.rows or ROWS]
    if options.against:
        if not (options.against / "src/tenure").is_dir():
            parser.error(f"{options.against} has no src/tenure")
        options.rows = [_against(row, options.against) for row in options.rows]
    return options


def _against(row: Row, tree: Path) -> Row:
    """The target is to take at most 5% longer."""
    peer = row.tenure._replace(tree=str(tree.resolve()))
    return replace(row, peer=peer, peer_name=f"Tenure in {tree.resolve().name}", target=1 / 1.05)


def main() -> None:
    options = parse()
    results = Results(None if options.profile else options.results)
    try:
        if not options.report:
            play(options.rows, results, options)
    finally:  # Ctrl-C shows what was measured.
        print(f"\n{report.comparison(options.rows, results)}\n\n{results.origin(options.rows)}")
    if options.plot and any(map(results.ratio, options.rows)):
        report.plot(options.rows, results, options.plot)
    sys.exit(any(problem.startswith("failed") for problem in results.problems.values()))


if __name__ == "__main__":
    main()
