"""What one worker with the default settings needs: connections, memory and idle queries."""

import time
from argparse import Namespace

import psutil

from benchmarks import report
from benchmarks.growth.site import Site
from benchmarks.processes import megabytes, tree, wait_for
from tenure._db import pool

_SETTLE, _WATCH = 2, pool.UNUSED_FOR


def measure(site: Site, options: Namespace) -> object:
    log = site.folder / "statements.log"
    with site.worker(log=log):
        _settle(site)
        before = log.read_bytes().count(b"\n")
        time.sleep(_WATCH)
        queries = (log.read_bytes().count(b"\n") - before) / _WATCH
    with site.worker() as worker:  # Another, since logging takes memory.
        _settle(site)
        time.sleep(pool.UNUSED_FOR)  # Until the connections of its first moment have closed.
        idle, busy = _sample(site, worker), []
        site.app.jobs["isolated"].start_many([{}] * 12)
        site.app.jobs["empty"].start_many([{}] * 2000)

        def ended() -> bool:
            busy.append(_sample(site, worker))
            return not site.count("finished_at IS NULL")

        wait_for(ended, "the runs", every=0.2)
    figures = {"Idle queries/s": queries}
    for name, at_rest in idle.items():
        figures |= {f"{name}, idle": at_rest, f"{name}, busy": max(each[name] for each in busy)}
    print(report.table(figures, [figures.values()]))
    return figures


def _settle(site: Site) -> None:
    wait_for(lambda: site.app.stats()["empty"].workers, "the worker", every=0.2)
    time.sleep(_SETTLE)


def _sample(site: Site, worker: psutil.Process) -> dict[str, float]:
    figures = {"Connections": site.connections(worker), "Processes": len(tree(worker))}
    return figures | {"MB": round(megabytes(worker))}
