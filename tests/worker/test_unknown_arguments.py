"""During a deploy, a worker leaves a run whose argument only newer code knows."""

import pytest


@pytest.fixture
def run(sandbox):
    """A run that was started by code with one more parameter than the sandbox's."""

    @sandbox.app.job(budget=60)
    def export(ctx, shop: int):
        return shop

    started = export.start(7)
    sandbox.sql("UPDATE tenure_runs SET args = :args", args='{"shop":7,"zipped":true}')
    return started


def test_the_run_says_so_and_spends_nothing(sandbox, run):
    sandbox.work()
    assert (run.refresh().status, run.refresh().reason) == ("pending", None)
    assert run.refresh().message == "Left for a worker whose code has the argument `zipped`."
    assert sandbox.sql("SELECT failures, deaths, COALESCE(spent, 0) FROM tenure_runs") == [
        (0, 0, 0)
    ]


def test_it_fails_only_after_15_minutes_of_that(sandbox, run):
    sandbox.advance(3600)  # time in the queue does not count
    statuses = []
    for _ in range(3):
        sandbox.work()
        statuses.append(run.refresh().status)
        sandbox.advance(8 * 60)
    assert statuses == ["pending", "pending", "failed"]
    assert run.refresh().reason == "invalid_arguments"
    assert "zipped" in run.refresh().message
