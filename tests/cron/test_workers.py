from datetime import timedelta
from itertools import pairwise

import pytest

from tenure._features.monitoring.doctor import examine
from tenure._features.schedules.scheduler import Scheduler
from tests.support.site import until


@pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
def test_each_tick_has_one_run_while_a_worker_is_killed_again_and_again(site):
    site.load("removed.py")
    Scheduler(site.app._runtime, []).tick()
    site.sql("DELETE FROM tenure_runs")  # If a second turned meanwhile, it has made a run too.
    site.load("pulse.py")
    app = site.app

    def ticks():
        return sorted(run.due_at for run in app.runs(limit=1000))

    def next_tick():
        before = len(ticks())
        until(lambda: len(ticks()) > before)

    workers = [site.worker("--concurrency", 1) for _ in range(3)]
    for worker in workers:
        worker.ready()
    next_tick()
    first = ticks()[-1]
    for _ in range(2):
        workers[0].kill()
        workers[0] = site.worker("--concurrency", 1).ready()
        next_tick()
    workers[0].kill()
    next_tick()

    fired = ticks()
    assert len(set(fired)) == len(fired)
    assert {b - a for a, b in pairwise(fired) if a >= first} == {timedelta(seconds=1)}
    until(lambda: all(r.status == "completed" for r in app.runs() if r.due_at <= fired[-1]))
    # The schedule whose job has left the code was reported, and held up nothing.
    assert app.runs(job="removed") == []
    (stale,) = [finding for finding in examine(app) if finding.kind == "schedule"]
    assert "removed" in stale.problem
