"""What is stored of failures, and how it is grouped."""

from datetime import timedelta

import pytest

import tenure
from tenure._features.monitoring import database_state, failure_groups
from tenure._features.monitoring import failures as store


class OutOfStock(tenure.Failure):
    pass


@pytest.fixture
def sync(sandbox):
    @sandbox.app.job(keep=tenure.Keep(status=7200, result=7200, diagnostics=3600))
    def sync(ctx, how: str):
        if how == "late":
            sandbox.advance(10)
        elif how != "well":
            kind = {"key": KeyError, "stock": OutOfStock}.get(how, ConnectionError)
            raise kind(f"{how} https://ana:hunter22@shop.example/")

    return sync


def counts(app, since=None):
    return {(g.job, g.kind.rpartition(".")[2]): g.count for g in failure_groups.groups(app, since)}


@pytest.mark.contract
def test_failures_are_grouped_by_job_and_exception_type(sandbox, sync):
    @sandbox.app.job
    def other(ctx):
        raise KeyError

    first, *_, last = [sandbox.run(sync, how) for how in ("a", "key", "stock", "well", "b")]
    sandbox.run(sync.using(budget=1), "late")
    sandbox.run(other)
    sync.start("c").cancel()
    assert counts(sandbox.app) == {
        ("sync", "ConnectionError"): 2,
        ("sync", "KeyError"): 1,
        ("sync", "OutOfStock"): 1,
        ("sync", "budget"): 1,
        ("other", "KeyError"): 1,
    }
    group = failure_groups.group(sandbox.app, "sync", "ConnectionError", None)
    assert (group.first_at, group.latest.id) == (first.finished_at, last.id)
    assert group.cause == "ConnectionError: b https://ana:***@shop.example/"


def test_a_run_that_will_be_tried_again_has_a_cause_but_no_group(sandbox):
    @sandbox.app.job(retries=1, backoff=600)
    def flaky(ctx):
        raise OSError(f"attempt {ctx.attempt}")

    run = flaky.start()
    sandbox.work()
    assert (failure_groups.cause_of(run.refresh()), counts(sandbox.app)) == (
        "OSError: attempt 1",
        {},
    )
    sandbox.advance(3600)
    sandbox.work()
    assert [group.cause for group in failure_groups.groups(sandbox.app, None)] == [
        "OSError: attempt 2"
    ]


def test_a_rerun_takes_a_run_out_of_its_group(sandbox, sync):
    runs = [sandbox.run(sync, "key") for _ in range(3)]
    runs[0].rerun()
    assert counts(sandbox.app) == {("sync", "KeyError"): 2}
    sandbox.app.select(status="failed").rerun()
    assert counts(sandbox.app) == {}


def test_a_period_counts_only_its_own_failures_and_a_cause_expires(sandbox, sync):
    old = sandbox.run(sync, "a")
    sandbox.advance(3601)
    assert failure_groups.cause_of(old) is None
    sandbox.run(sync, "b")
    since = database_state.now(sandbox.app._runtime) - timedelta(hours=1)
    assert counts(sandbox.app, since) == {("sync", "ConnectionError"): 1}
    assert counts(sandbox.app) == {("sync", "ConnectionError"): 2}


@pytest.mark.contract
def test_a_group_is_read_in_pages_and_drops_runs_that_are_gone(sandbox, sync):
    ids = [sandbox.run(sync, "key").id for _ in range(5)]
    sandbox.sql(f"DELETE FROM tenure_runs WHERE id = '{ids[2]}'")
    sandbox.sql("UPDATE tenure_failures SET at = 7")
    seen, cursor = [], None
    for _ in range(3):
        runs, cursor = failure_groups.members(
            sandbox.app, "sync", "KeyError", None, None, 2, cursor
        )
        seen += [run.id for run in runs]
    assert (seen, cursor) == ([ids[4], ids[3], ids[1], ids[0]], None)
    assert sandbox.app._runtime.database.read(store.summary, "sync", "KeyError", 0).runs == 4


@pytest.mark.contract
def test_a_purge_takes_a_run_out_of_its_group(sandbox, sync):
    sandbox.run(sync, "key")
    sandbox.advance(7201)
    sandbox.app.purge()
    assert sandbox.app._runtime.database.read(store.summaries, 0) == []
