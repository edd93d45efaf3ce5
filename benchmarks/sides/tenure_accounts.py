"""What a claim costs under a rate for each account. It calls the store, as a worker's claims do."""

import statistics
import time

import tenure
from benchmarks import timing
from benchmarks.sides.tenure_site import Site
from tenure._model.start_request import lane_of
from tenure._runs.claiming.claims import Claimer
from tenure._runs.claiming.lanes import Lane

app = tenure.App()
site = Site(app, __name__)
per_account = app.limit("account", rate="100/hour", per="{account}")


@app.job(limits=[app.limit("provider", rate="1000000/hour"), per_account])
def call(ctx: tenure.Context, account: int) -> None:
    pass


@app.job(limits=[app.limit("hourly", rate="1/hour", per="{account}")])
def report(ctx: tenure.Context, account: int) -> None:
    pass


def _claims(
    accounts: list[int], used_before: int, *, newcomers: bool, job: tenure.Job = call
) -> float:
    """The median time to claim two runs, of these accounts or else of two that have just come."""
    app.migrate()
    for batch in timing.batches(len(accounts)):
        job.start_many([{"account": accounts[n]} for n in batch])
    claimer = Claimer(app._runtime.database, "bench")
    limits = app._runtime.registry.limits_by_job()[job.name]
    lane = Lane(lane_of(job.name, "default"), job.name, "default", True, 0, limits)

    def take(slots: int) -> int:
        return sum(map(len, claimer.fill({lane.number: lane}, slots)))

    for first in range(0, used_before, 500):
        take(min(500, used_before - first))
    site.analyze()
    times = []
    for n in range(1, 101):
        if newcomers:
            job.start_many([{"account": -2 * n}, {"account": 1 - 2 * n}])
        began = time.monotonic()
        if take(2) != 2:
            raise RuntimeError("A claim did not find the two runs that had room.")
        times.append(time.monotonic() - began)
    return statistics.median(times)


def among_many(size: int) -> float:
    """Every account has used some of its rate, and has runs due."""
    return _claims([*range(size)] * 2 + [*range(10)] * 20, size, newcomers=False) * size


def among_10(size: int) -> float:
    return _claims([*range(10)] * 100, 10, newcomers=False) * size


def beside_many_full(size: int) -> float:
    """Every account is at its limit, with ten runs due."""
    return _claims([*range(size)] * 11, size, newcomers=True, job=report) * size


def beside_10_full(size: int) -> float:
    return _claims([*range(10)] * 11, 10, newcomers=True, job=report) * size


def beside_a_backlog(size: int) -> float:
    """The account with the backlog is at its limit."""
    return _claims([0] * (100 + size), 100, newcomers=True) * size


def beside_100(size: int) -> float:
    return _claims([0] * 200, 100, newcomers=True) * size
