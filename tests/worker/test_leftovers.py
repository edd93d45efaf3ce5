"""What a job leaves behind in its runner, and when the runner is replaced."""

import sys

import psutil
import pytest

from tests.support.site import PATIENCE, is_running, until


def test_only_a_thread_that_is_at_work_costs_the_runner_and_it_exits_in_order(site):
    jobs = site.load("leaving_things.py")
    worker = site.worker("--concurrency", 1)
    order = (jobs.harmless, jobs.harmless, jobs.leaves_a_thread)
    (pid,) = {job.start().wait(PATIENCE).result() for job in order}
    assert not is_running(pid)
    assert site.signals("atexit") == [""]
    worker.terminate()
    assert worker.wait() == 0
    assert "left the thread 'uploader' running" in worker.log


def test_a_thread_that_ignores_a_stop_is_killed_at_once(site):
    jobs = site.load("leaving_things.py")
    site.worker("--concurrency", 1)
    jobs.harmless.start().wait(PATIENCE)  # so the pool's thread is there before the run
    for how in ("pool", "daemon"):
        assert jobs.ignores_a_stop.start(how).wait(PATIENCE).status == "timed_out"
        assert not is_running(int(site.signals(how)[0]))
    assert site.signals("atexit") == []


@pytest.mark.skipif(sys.platform != "linux", reason="Only there does a runner adopt orphans")
def test_orphans_are_reaped_and_the_jobs_own_children_keep_their_status(site):
    run = site.load("leaving_things.py").leaves_helpers.start()
    site.work("--concurrency", 1)
    assert run.result() == [7] * 12


def test_max_runs_replaces_a_runner(site):
    runs = site.load("leaving_things.py").pid.start_many([{}] * 5)
    site.work("--concurrency", 1, "--max-runs", 2)
    pids = [run.result() for run in runs]
    assert sorted(map(pids.count, set(pids))) == [1, 2, 2]


# As a container's entry script, it leaves a helper behind and becomes the worker. The helper makes
# orphans, as health checks do: in the worker's session, and in sessions of their own.
ENTRY = """
(until [ -e go ]; do sleep 0.05; done
 for n in 1 2 3; do (sleep 0.1 &); (setsid sleep 0.1 &); done; sleep 0.3; touch made) &
exec "$@"
"""


@pytest.mark.databases("sqlite")
@pytest.mark.skipif(sys.platform != "linux", reason="Only there does a worker adopt orphans")
def test_a_supervisor_reaps_the_orphans_that_it_inherits_and_not_the_apps_children(site):
    site.load("own_child.py")
    worker = site.worker("--concurrency", 1, prefix=["sh", "-c", ENTRY, "sh"]).ready()
    site.release("go")
    until((site.folder / "made").exists)
    # The fork server, and the child that the app has yet to wait for.
    until(lambda: len(psutil.Process(worker.pid).children()) == 2, timeout=15)
    worker.terminate()
    assert worker.wait() == 0
    assert f"{worker.pid} 7" in site.signals("status")
