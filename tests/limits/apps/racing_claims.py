import os
import time

from tenure._runs.claiming import claims
from tests.support.harness import HERE, app, signal_test, wait_for_test

take, take_chosen = claims.Claimer._take, claims.take_chosen


def round_under_way():
    return next((n for n in range(9) if (HERE / f"round-{n}").exists()), None)


def announced_take(*args, **options):
    if (n := round_under_way()) is not None:
        signal_test(f"tried-{n}", os.getpid())
    return take(*args, **options)


def held_take(db, worker, hooks, ids):
    # The claimer has counted, and has taken nothing yet.
    if ids and (n := round_under_way()) is not None:
        signal_test(f"counted-{n}", os.getpid())
        while (HERE / f"round-{n}").exists():
            time.sleep(0.005)
    return take_chosen(db, worker, hooks, ids)


claims.Claimer._take, claims.take_chosen = announced_take, held_take


def hold(ctx, n: int, shop: int = 0):
    signal_test(f"began-{n}")
    wait_for_test(f"end-{n}")


single = app.job(name="single", concurrency=1, isolate=False)(hold)
by_shop = app.job(name="by_shop", concurrency=1, partition="{shop}", isolate=False)(hold)
hourly = app.job(name="hourly", rate="1/hour", isolate=False)(hold)


@app.job(isolate=False)
def plain(ctx):
    pass
