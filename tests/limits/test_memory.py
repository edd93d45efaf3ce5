"""A run answers for its own memory and its subprocesses', and for nobody else's."""

import pytest

from tests.limits.support import outcome
from tests.support.site import PATIENCE, is_running, until


def test_a_run_past_its_memory_fails_and_the_worker_goes_on(site):
    jobs = site.load("memory.py")
    worker = site.worker("--concurrency", 1)
    for where in ("here", "child"):
        run = jobs.greedy.start(where).wait(PATIENCE)
        assert (*outcome(run), run.stage, run.attempt) == ("failed", "memory", "load", 1)
        assert "250 MB" in run.message
        assert not [pid for pid in site.signals("pids") if is_running(int(pid))]
    assert len(site.signals("pids")) == 3
    assert jobs.modest.start().wait(PATIENCE).status == "completed"
    assert worker.alive


def test_what_an_earlier_run_left_in_a_runner_is_not_held_against_the_next(site):
    jobs = site.load("memory.py")
    site.worker("--concurrency", 1)

    def runner_of(run):
        return run.wait(PATIENCE).result()

    first = runner_of(jobs.modest.start())
    assert runner_of(jobs.leaky.start(1_000)) == first
    assert runner_of(jobs.leaky.start(300_000_000)) == first
    assert runner_of(jobs.modest.start()) != first


@pytest.mark.databases("sqlite")
def test_a_limit_counts_on_a_worker_of_another_queue_only_once_it_gets_such_a_run(site):
    jobs = site.load("memory.py")
    worker = site.worker("--concurrency", 1, "--queue", "models")

    def runner_of(job, *args):
        return job.using(queue="models").start(*args).wait(PATIENCE).result()

    with_model = runner_of(jobs.leaky, 300_000_000)
    assert runner_of(jobs.leaky, 0) == with_model
    assert runner_of(jobs.modest) == with_model  # It does not answer for the model.
    assert runner_of(jobs.leaky, 0) != with_model
    until(lambda: "over a quarter of a job's `memory`" in worker.log)
