"""What a claim costs beside one tenant's backlog. It calls the store, as a worker's claims do."""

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


@app.job(partition="{tenant}")
def sync(ctx: tenure.Context, tenant: int) -> None:
    pass


def _claims(backlog: int) -> float:
    app.migrate()
    for batch in timing.batches(backlog):
        sync.start_many([{"tenant": 0}] * len(batch))
    site.analyze()
    claimer = Claimer(app._runtime.database, "bench")
    limits = app._runtime.registry.limits_by_job()["sync"]
    lane = Lane(lane_of("sync", "default"), "sync", "default", True, 0, limits)
    times = []
    for tenant in range(1, 41):
        run, began = sync.start(tenant), time.monotonic()
        taken = [claim.id for batch in claimer.fill({lane.number: lane}, 2) for claim in batch]
        times.append(time.monotonic() - began)
        if run.id not in taken:
            raise RuntimeError(f"The run of tenant {tenant} was not among the next two.")
    return statistics.median(times)


def claim(size: int) -> float:
    return _claims(size) * size


def claim_beside_100(size: int) -> float:
    return _claims(100) * size
