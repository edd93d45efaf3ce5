"""What is stored of failures, and how it is grouped."""

from datetime import timedelta

import pytest

import tenure
from tenure._features.monitoring import failures, overview
from tenure._features.monitoring.failures import GroupKey
from tests.compatibility.formats import restore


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
    found = failures.groups(app._runtime, since)
    return {(g.key.job, g.key.kind.rpartition(".")[2]): g.count for g in found}


def cause_of(run):
    return run._runtime.database.read(failures.causes, [run.id]).get(run.id)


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
    group = failures.group(sandbox.app._runtime, GroupKey("sync", "ConnectionError"), None)
    assert (group.first_at, group.latest.id) == (first.finished_at, last.id)
    assert group.cause == "ConnectionError: b https://ana:***@shop.example/"


def test_a_run_that_will_be_tried_again_has_a_cause_but_no_group(sandbox):
    @sandbox.app.job(retries=1, backoff=600)
    def flaky(ctx):
        raise OSError(f"attempt {ctx.attempt}")

    run = flaky.start()
    sandbox.work()
    assert (cause_of(run.refresh()), counts(sandbox.app)) == (
        "OSError: attempt 1",
        {},
    )
    sandbox.advance(3600)
    sandbox.work()
    assert [group.cause for group in failures.groups(sandbox.app._runtime, None)] == [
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
    assert cause_of(old) is None
    sandbox.run(sync, "b")
    since = overview.now(sandbox.app._runtime) - timedelta(hours=1)
    assert counts(sandbox.app, since) == {("sync", "ConnectionError"): 1}
    assert counts(sandbox.app) == {("sync", "ConnectionError"): 2}


@pytest.mark.contract
def test_a_group_is_read_in_pages_and_drops_runs_that_are_gone(sandbox, sync):
    ids = [sandbox.run(sync, "key").id for _ in range(5)]
    sandbox.sql(f"DELETE FROM tenure_runs WHERE id = '{ids[2]}'")
    sandbox.sql("UPDATE tenure_failures SET at = 7")
    seen, cursor = [], None
    for _ in range(3):
        runs, cursor = failures.members(
            sandbox.app._runtime, GroupKey("sync", "KeyError"), None, None, 2, cursor
        )
        seen += [run.id for run in runs]
    assert (seen, cursor) == ([ids[4], ids[3], ids[1], ids[0]], None)


@pytest.mark.contract
def test_a_purge_takes_a_run_out_of_its_group(sandbox, sync):
    sandbox.run(sync, "key")
    sandbox.advance(7201)
    sandbox.app.purge()
    assert sandbox.sql("SELECT * FROM tenure_failures") == []


@pytest.fixture
def refuse(sandbox):
    @sandbox.app.job
    def refuse(ctx, text: str):
        raise tenure.Failure(text)

    return refuse


@pytest.mark.contract
def test_each_text_of_a_failure_has_its_own_group(sandbox, refuse):
    runtime = sandbox.app._runtime
    runs = [sandbox.run(refuse, text) for text in ("No stock.", "No card.", "No stock.", "Late.")]
    found = {group.latest.message: group for group in failures.groups(runtime, None)}
    assert {text: group.count for text, group in found.items()} == {
        "No stock.": 2,
        "No card.": 1,
        "Late.": 1,
    }
    key = found["No stock."].key
    members, _ = failures.members(runtime, key, None, None, 10)
    assert {run.id for run in members} == {runs[0].id, runs[2].id}
    runs[0].rerun()
    assert [runtime.database.read(failures.key_of, runs[n].id) for n in (0, 2)] == [key, key]


def test_failures_whose_texts_all_differ_are_one_group(sandbox, refuse):
    count = failures.MOST_VARIANTS + 1
    refuse.start_many([{"text": f"Order {n} is late."} for n in range(count)])
    sandbox.work()
    assert [group.count for group in failures.groups(sandbox.app._runtime, None)] == [count]


@pytest.mark.contract
def test_the_upgrade_stores_each_exception_s_type_and_parts_the_failures(database):
    app = tenure.App(database.url)
    restore(app, "0002")
    with app.engine.begin() as db:
        sql = db.exec_driver_sql
        sql("DELETE FROM tenure_failures")
        sql("DELETE FROM tenure_diagnostics")
        found = sql("SELECT id FROM tenure_runs WHERE status = 'completed' AND rerun_of IS NULL")
        for id, text in zip(found.scalars().all(), ("a", "b", "a"), strict=False):
            ending = f"status = 'failed', reason = 'failure', message = '{text}'"
            sql(f"UPDATE tenure_runs SET {ending} WHERE id = '{id}'")
            sql(f"INSERT INTO tenure_failures VALUES ('{id}', 'job', 'tenure.Failure', 1)")
        for attempt, cause in enumerate(("shop.Gone: at 10:30", "KeyError")):
            sql(f"INSERT INTO tenure_diagnostics VALUES ('{id}', {attempt}, '', '', '{cause}')")
    app.migrate()
    groups = failures.groups(app._runtime, None)
    assert {group.latest.message: group.count for group in groups} == {"a": 2, "b": 1}
    with app.engine.begin() as db:
        types = db.exec_driver_sql("SELECT error_type FROM tenure_diagnostics ORDER BY attempt")
        assert types.scalars().all() == ["shop.Gone", "KeyError"]
    app.close()
