"""Ordinary Python and SQLAlchemy habits keep working inside a job."""

import pytest

from tests.support.site import PATIENCE


@pytest.fixture
def jobs(sandbox):
    jobs = sandbox.load("habits.py")
    sandbox.sql("CREATE TABLE seen (n INTEGER PRIMARY KEY)")
    return jobs


def seen(sandbox):
    return [n for (n,) in sandbox.sql("SELECT n FROM seen ORDER BY n")]


@pytest.mark.contract
def test_a_sessions_commit_shares_the_fate_of_the_transaction(sandbox, jobs):
    assert sandbox.run(jobs.session, 1, fail=False).status == "completed"
    assert sandbox.run(jobs.session, 2, fail=True).reason == "failure"
    assert seen(sandbox) == [1]


@pytest.mark.contract
def test_a_savepoint_undoes_only_its_own_writes(sandbox, jobs):
    assert (sandbox.run(jobs.savepoints).status, seen(sandbox)) == ("completed", [10, 11])


def test_a_loop_can_be_left(sandbox, jobs):
    assert (sandbox.run(jobs.leaves).status, seen(sandbox)) == ("completed", [20, 21])


@pytest.mark.contract
def test_threads_can_share_the_context(sandbox, jobs):
    assert (sandbox.run(jobs.threads).status, seen(sandbox)) == ("completed", list(range(30, 38)))


@pytest.mark.databases("sqlite")
def test_an_unchanged_source_resumes_in_another_process(site):
    jobs = site.load("sources.py")
    runs = {kind: jobs.load.start(kind) for kind in ("rows", "values", "sets", "objects")}
    assert site.worker("--until-idle", env={"PYTHONHASHSEED": "1"}).wait() == 0
    for run in runs.values():
        run.refresh().recover("resume", by="ana")
    site.worker(env={"PYTHONHASHSEED": "2"})
    reasons = {kind: run.wait(PATIENCE).reason for kind, run in runs.items()}
    assert reasons == dict.fromkeys(runs)
