"""Many workers on one database: whether any run is lost, and whether any worker starves."""

from argparse import Namespace
from contextlib import ExitStack

from benchmarks import report, timing
from benchmarks.growth.site import Site
from benchmarks.marks import Marks
from benchmarks.processes import megabytes, wait_for

_EACH = 500
_SLOTS = "10"


def measure(site: Site, options: Namespace) -> object:
    count, size = options.workers, options.workers * _EACH
    marks = Marks.create(site.folder, size)
    with ExitStack() as stack:
        workers = [stack.enter_context(site.worker("--shared", _SLOTS)) for _ in range(count)]
        wait_for(lambda: site.app.stats()["waiting"].workers == count, "the workers", every=0.5)
        for batch in timing.batches(size):
            site.app.jobs["waiting"].start_many({"number": number} for number in batch)
        wait_for(lambda: not site.count("finished_at IS NULL"), "the runs", every=0.5)
        memory = sum(map(megabytes, workers)) / count
        for worker in workers:
            worker.terminate()  # Together, which is quicker.
    marks.check()
    if (clean := site.count("status = 'completed' AND attempt = 1")) != size:
        raise RuntimeError(f"Only {clean} of {size} runs completed at their first attempt.")
    shares = [n for (n,) in site.sql("SELECT count(*) FROM tenure_runs GROUP BY worker")]
    shares = sorted(shares + [0] * (count - len(shares)))
    figures = {
        "Workers": count,
        "Runs of 0.1 s, each run once": size,
        "Runs/s": round(size / (max(marks.times) - min(marks.times))),
        "Least share": shares[0],
        "Even share": _EACH,
        "Greatest share": shares[-1],
        "MB a worker": round(memory),
    }
    print(report.table(figures, [figures.values()]), f"\nShares: {shares}", sep="\n")
    return figures | {"Shares": shares}
