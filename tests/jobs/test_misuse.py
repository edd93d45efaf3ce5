"""Each misuse fails its run at once, says why, and commits nothing."""

import pytest

SAYS = {
    "step_inside": "inside a transaction",
    "once_inside": "inside a transaction",
    "effect_inside": "inside a transaction",
    "nested": "nested",
    "name_twice": "already used the name",
    "name_in_two_batches": "already used the name",
    "batch_left_open": "not committed",
    "batch_ended_twice": "has ended",
    "cursor_stands_still": "did not move",
    "unstorable_record": "result of 'a'",
}


@pytest.fixture
def assert_refused(sandbox):
    jobs = sandbox.load("misuse.py").app.jobs
    sandbox.sql("CREATE TABLE seen (n INTEGER)")

    def assert_refused(name, says, attempt=1):
        run = sandbox.run(jobs[name])
        assert (run.status, run.reason, run.attempt) == ("failed", "misuse", attempt)
        assert says in run.message.lower()
        assert sandbox.sql("SELECT n FROM seen") == []

    return assert_refused


@pytest.mark.contract
def test_a_job_may_not_end_its_transaction(assert_refused):
    assert_refused("commit", "commit")
    assert_refused("commit_in_sql", "commit")
    assert_refused("rollback", "roll")


@pytest.mark.contract
@pytest.mark.databases("mysql", "mariadb")
def test_a_statement_that_would_commit_by_itself_is_refused(assert_refused):
    assert_refused("ddl", "app.engine")


@pytest.mark.parametrize("name", SAYS)
def test_a_misuse_of_the_context_is_refused(assert_refused, name):
    assert_refused(name, SAYS[name])


def test_the_context_of_an_earlier_attempt_is_refused(assert_refused):
    assert_refused("old_context", "is over", attempt=2)
