"""Each runner is a copy of the app, so a worker starts only those that it has a use for."""

import pytest


@pytest.mark.parametrize("runs, runners", [(1, 2), (3, 4)])
def test_a_worker_keeps_one_runner_spare_until_runs_are_left_waiting(site, runs, runners):
    jobs = site.load("counted_imports.py")
    jobs.hold.start_many([{}] * runs)
    worker = site.worker("--concurrency", 4, "--until-idle")
    site.wait_for("began", runs)
    others = 2  # This process and the supervisor import the app too.
    site.wait_for("imported", others + runners)
    site.release("go")

    assert worker.wait() == 0
    assert len(site.signals("imported")) == others + runners
