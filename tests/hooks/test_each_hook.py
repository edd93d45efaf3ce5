"""Each hook is delivered and retried by itself."""

from collections import Counter

import pytest

import tenure


def counting(calls, name, failures=0):
    def hook(run):
        calls[name] += 1
        if calls[name] <= failures:
            raise OSError("The receiver is down.")

    return hook


def work_through_retries(sandbox):
    for _ in range(5):
        sandbox.work()
        sandbox.advance(60)


@pytest.mark.parametrize("failing", ["first", "last"])
def test_a_failing_hook_does_not_make_a_healthy_one_fire_again(sandbox, failing):
    calls = Counter()
    job = sandbox.app.job(name="plain")(lambda ctx: None)
    for name in ("first", "last"):
        sandbox.app.on_finish(counting(calls, name, failures=2 if name == failing else 0))
    job.start()
    work_through_retries(sandbox)
    assert calls == {"first": 1, "last": 1} | {failing: 3}


def test_a_jobs_hook_hears_of_that_job_alone(sandbox):
    heard = []
    watched = sandbox.app.job(name="watched")(lambda ctx: None)
    other = sandbox.app.job(name="other")(lambda ctx: None)
    watched.on_finish(lambda run: heard.append((run.job, run.status)))
    watched.start(), other.start(), watched.start().cancel(), other.start().cancel()
    sandbox.work()
    assert sorted(heard) == [("watched", "cancelled"), ("watched", "completed")]
    hidden = sandbox.sql("SELECT DISTINCT job FROM tenure_runs WHERE job LIKE 'tenure:%'")
    assert hidden == [("tenure:on_finish:watched",)]


def test_a_purge_by_hand_leaves_only_the_failed_hook_to_a_worker(sandbox):
    calls = Counter()
    job = sandbox.app.job(name="plain", keep=tenure.Keep(status=1))(lambda ctx: None)
    sandbox.app.on_purge(counting(calls, "healthy"))
    sandbox.app.on_purge(counting(calls, "failing", failures=1))
    sandbox.run(job)
    sandbox.advance(2)
    sandbox.app.purge()
    work_through_retries(sandbox)
    assert (calls, sandbox.app.runs()) == ({"healthy": 1, "failing": 2}, [])


def expired_run_that_is_owed_a_hook(sandbox):
    job = sandbox.app.job(name="plain", keep=tenure.Keep(status=1))(lambda ctx: None)
    sandbox.app.on_purge(lambda run: None)
    sandbox.run(job)
    sandbox.sql("UPDATE tenure_runs SET finished_at = 0, purge_at = 0")
    return tenure.App(sandbox.url)


def test_an_app_that_does_not_know_the_job_leaves_its_hook_to_a_worker(sandbox):
    stranger = expired_run_that_is_owed_a_hook(sandbox)
    stranger.purge()
    stranger.close()
    assert len(sandbox.app.runs()) == 1


def test_runs_are_purged_once_their_on_purge_hook_has_left_the_code(sandbox, caplog):
    later = expired_run_that_is_owed_a_hook(sandbox)
    later.purge()  # It does not know the job yet, and so queues the hook.
    sandbox.sql("UPDATE tenure_runs SET purge_at = 0 WHERE job = 'plain'")
    later.job(name="plain")(lambda ctx: None)
    later.purge()
    later.close()
    assert sandbox.sql("SELECT job FROM tenure_runs") == []
    assert "no longer has an on_purge hook" in caplog.text
