"""What a later attempt, or a resumed rerun, finds of an earlier one."""

import pytest

import tenure

EVERY_ROW = list(range(20))


@pytest.fixture
def jobs(sandbox):
    """All but `caught` fail partway through their first attempt."""
    jobs = sandbox.load("checkpoints.py")
    sandbox.sql("CREATE TABLE seen (kind VARCHAR(20), n INTEGER)")
    return jobs


def seen(sandbox, kind):
    return [n for (n,) in sandbox.sql("SELECT n FROM seen WHERE kind = :k ORDER BY n", k=kind)]


def test_a_loop_goes_on_with_another_size_of_batch(sandbox, jobs):
    assert sandbox.run(jobs.resized).result() == {"rows": 20, "batches": 4}
    assert seen(sandbox, "resized") == EVERY_ROW


def test_a_loop_goes_on_from_its_cursor(sandbox, jobs):
    assert sandbox.run(jobs.cursored).result() is None
    assert seen(sandbox, "cursored") == EVERY_ROW
    assert sandbox.signals("after") == ["None", "7", "7", "15", "19"]


def test_nested_loops_go_on_where_the_inner_one_stopped(sandbox, jobs):
    assert sandbox.run(jobs.nested).result() == {"tens": 2}
    assert seen(sandbox, "nested") == EVERY_ROW


def test_a_step_is_called_once_and_gives_each_attempt_the_stored_value(sandbox, jobs):
    assert sandbox.run(jobs.recorded).result() is None
    assert len(sandbox.signals("step")) == 1
    assert sandbox.signals("value") == ["(None, {1: (2, 3)})"] * 2


def test_a_once_writes_once_and_a_plain_transaction_in_each_attempt(sandbox, jobs):
    sandbox.run(jobs.recorded)
    assert (seen(sandbox, "once"), seen(sandbox, "plain")) == (EVERY_ROW, [1, 2])


def test_an_empty_source_has_no_batch(sandbox, jobs):
    assert sandbox.run(jobs.recorded).status == "completed"
    assert sandbox.signals("empty") == []


def test_a_batch_that_was_rolled_back_can_be_tried_again(sandbox, jobs):
    assert sandbox.run(jobs.caught).result() == {"good": 1}
    assert seen(sandbox, "caught") == EVERY_ROW


@pytest.fixture
def failed(sandbox):
    """An import that stopped at a bad third row, which has been mended since."""
    run = sandbox.load("bad_row.py").load.using(owner="ana").start(4)
    sandbox.work()
    run = run.refresh()
    assert (run.status, run.message, run.counts) == ("failed", "Row 2 is bad.", {"rows": 2})
    sandbox.release("mended")
    return run


@pytest.mark.contract
def test_a_rerun_resumes_once(sandbox, failed):
    resumed = failed.rerun(by="bo", resume=True)
    sandbox.work()
    assert (resumed.rerun_of, resumed.owner, resumed.result()) == (failed.id, "ana", {"rows": 4})
    assert sandbox.signals(resumed.id) == ["2", "3"]
    with pytest.raises(tenure.InvalidTransition):
        failed.rerun(resume=True)


def test_a_plain_rerun_starts_afresh_even_after_a_resumed_one(sandbox, failed):
    failed.rerun(resume=True)
    sandbox.work()
    afresh = failed.rerun()
    sandbox.work()
    assert (afresh.result(), sandbox.signals(afresh.id)) == ({"rows": 4}, ["0", "1", "2", "3"])
    assert failed.refresh().status == "failed"


def test_a_run_that_has_not_ended_cannot_be_rerun(sandbox):
    with pytest.raises(tenure.InvalidTransition):
        sandbox.load("bad_row.py").load.start(1).rerun()
