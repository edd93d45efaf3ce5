"""python -m tests.chaos [DATABASE...] [--faults N] [--seed N] [--pause SECONDS]"""

import argparse
import contextlib
import functools
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.run import run
from tests.support import warm
from tests.support.cluster import Cluster
from tests.support.servers import make_server

KINDS = ["sqlite", "postgres", "mysql", "mariadb"]


def server_for(kind):
    if kind == "sqlite":
        return contextlib.nullcontext()
    return Cluster() if kind == "cluster" else make_server(kind)


def report(kind, began, progress):
    print(f"{kind}, {time.monotonic() - began:.0f} s: {progress}", file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(description="Strikes workers with faults, then checks.")
    parser.add_argument("databases", nargs="*", default=KINDS, help=", ".join([*KINDS, "cluster"]))
    parser.add_argument(
        "--faults", type=int, default=1000, help="from 100 on, the run also encrypts and rekeys"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--pause",
        type=float,
        default=0.15,
        help="mean seconds between faults; on a busy machine, more lets more work get done",
    )
    parser.add_argument(
        "--warm", action="store_true", help="fork workers from a process that has the libraries"
    )
    options = parser.parse_args()
    if options.warm:
        warm.allow()
    failed = False
    for kind in options.databases:
        folder, began = Path(tempfile.mkdtemp(prefix="tenure-chaos-")), time.monotonic()
        with server_for(kind) as server:
            url = server.create_database() if server else f"sqlite:///{folder}/chaos.db"
            verdict = run(
                url,
                server,
                folder,
                faults=options.faults,
                seed=options.seed,
                pause=options.pause,
                encrypt=options.faults >= 100,
                report=functools.partial(report, kind, began),
            )
        print(f"{kind}, seed {options.seed}, {time.monotonic() - began:.0f} s")
        print(f"  {verdict.faults.total()} faults: {dict(verdict.faults)}")
        print(f"  {verdict.runs.total()} runs in {verdict.attempts} attempts: {dict(verdict.runs)}")
        print(f"  {verdict.rows} rows, {verdict.calls} calls to the supplier")
        print(f"  Runs by job: {dict(verdict.jobs.most_common())}")
        for work, count in sorted(verdict.checked.items()):
            print(f"  {count:>8} {work}")
        for elected, batch in verdict.failovers:
            print(f"  A primary died: a new one in {elected:.1f} s, a batch in {batch:.1f} s")
        print(f"  {len(verdict.violations)} violations", flush=True)
        for promise, problem in verdict.violations[:20]:
            print(f"    {promise}: {problem}")
        if verdict.violations:
            print(f"  The logs are in {folder}.")
            failed = True
        else:
            shutil.rmtree(folder)
    return failed


sys.exit(main())
