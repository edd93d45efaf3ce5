"""Celery's prefork pool on Redis, which syncs every write.

It acknowledges a job before running it and keeps no result, so it has no end to record.
"""

import os
import sys

from celery import Celery

from benchmarks import timing
from benchmarks.marks import marks

app = Celery(broker=os.environ["BENCH_URL"])
app.conf.update(
    task_ignore_result=True,
    worker_prefetch_multiplier=128,  # What its guide advises for many short tasks.
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
)
WORKER = [sys.executable, "-m", "celery", "--quiet", "-A", __name__, "worker", "--loglevel=ERROR"]
WORKER += ["--pool=prefork", "--concurrency=4"]
WORKER += ["--without-gossip", "--without-mingle", "--without-heartbeat"]


@app.task
def empty(number: int) -> None:
    marks.note(number)


def drain(size: int) -> float:
    with app.producer_or_acquire() as producer:
        for number in range(size):
            empty.apply_async((number,), producer=producer)
    return timing.drain(size, WORKER, lambda: True)
