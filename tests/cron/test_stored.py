"""Schedules in the database, on a clock that the test moves."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pydantic
import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

import tenure
from tenure._features.monitoring import overview
from tenure._features.monitoring.doctor import examine
from tenure._features.schedules.scheduler import Scheduler
from tenure._model.hidden_runs import kind_of

HOUR = timedelta(hours=1)
only_sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
def jobs(sandbox):
    """It is ten past one at night, so that no tick comes unless the test moves the clock."""
    jobs = sandbox.load("shops.py")
    now = overview.now(jobs.app._runtime)
    sandbox.advance(now.replace(hour=1, minute=10, second=0) + 24 * HOUR - now)
    sandbox.work()
    return jobs


def hourly(job, shop=7, **options):
    return job.schedule(f"sync:{shop}", **{"cron": "@hourly", "args": {"shop": shop}} | options)


def ticks(jobs, job="sync"):
    return sorted(run.due_at for run in jobs.app.runs(job=job, limit=1000))


def test_a_tick_makes_one_run_with_the_saved_options(sandbox, jobs):
    options = {"owner": "ana", "key": "k", "queue": "slow", "tags": ["t"], "meta": {"m": 1}}
    saved = hourly(jobs.sync.using(**options), timezone="Asia/Kolkata")
    assert (saved.job, saved.owner, saved.paused, saved.last_run) == ("sync", "ana", False, None)
    assert (saved.next_tick.hour, saved.next_tick.minute) == (1, 30)
    assert sandbox.work() == []
    sandbox.advance(HOUR)
    (run,) = sandbox.work()
    assert (run.due_at, run.status, run.args()) == (saved.next_tick, "completed", {"shop": 7})
    assert [run.owner, run.key, run.queue, list(run.tags), run.meta()] == list(options.values())
    after = jobs.app.get_schedule("sync:7")
    assert (after.last_run, after.next_tick) == (run.id, saved.next_tick + HOUR)


@pytest.mark.contract
def test_racing_workers_make_one_run_of_each_tick(sandbox, jobs):
    for shop in range(120):
        hourly(jobs.sync, shop)
    sandbox.advance(HOUR)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: Scheduler(jobs.app._runtime, ()).tick(), range(3)))
    assert sorted(each["shop"] for each in sandbox.started(jobs.sync)) == list(range(120))


def test_after_downtime_only_the_latest_tick_runs(sandbox, jobs):
    first = hourly(jobs.sync).next_tick
    sandbox.advance(5 * HOUR)
    sandbox.work()
    assert ticks(jobs) == [first + 4 * HOUR]


@pytest.mark.contract
@pytest.mark.parametrize(
    "edit", [{}, {"args": {"shop": 8}}, {"cron": "0 */3 * * *"}, {"timezone": "Europe/Madrid"}]
)
def test_saving_a_schedule_whose_tick_is_due_neither_loses_nor_doubles_it(sandbox, jobs, edit):
    first = hourly(jobs.sync).next_tick
    sandbox.advance(HOUR)
    for _ in range(2):
        hourly(jobs.sync, **edit)
        sandbox.work()
    assert ticks(jobs) == [first]
    assert jobs.app.get_schedule("sync:7").next_tick == first + HOUR


def test_a_new_expression_replaces_a_tick_that_is_not_due_yet(sandbox, jobs):
    first = hourly(jobs.sync).next_tick
    assert hourly(jobs.sync, cron="0 5 * * *").next_tick == first + 3 * HOUR
    sandbox.advance(2 * HOUR)
    assert sandbox.work() == []


@pytest.mark.parametrize("id", ["sync:7", "report"])
def test_ticks_that_a_pause_misses_are_not_made_up(sandbox, jobs, id):
    jobs.sync.schedule("sync:7", cron="@daily", args={"shop": 7})
    schedule = jobs.app.get_schedule(id)
    before = ticks(jobs, schedule.job)
    paused = schedule.pause()
    assert (paused.paused, paused.next_tick, jobs.app.get_schedule(id)) == (True, None, paused)
    sandbox.advance(24 * HOUR)
    sandbox.work()
    sandbox.advance(24 * HOUR)
    resumed = paused.unpause()
    sandbox.work()
    sandbox.advance(24 * HOUR)
    sandbox.work()
    assert resumed.next_tick == schedule.next_tick + 48 * HOUR
    assert ticks(jobs, schedule.job) == [*before, resumed.next_tick]


@only_sqlite
def test_saving_a_paused_schedule_leaves_it_paused(jobs):
    hourly(jobs.sync).pause()
    assert hourly(jobs.sync, cron="@daily").paused


def test_a_deleted_schedule_is_gone(sandbox, jobs):
    schedule = hourly(jobs.sync)
    schedule.delete()
    sandbox.advance(HOUR)
    assert sandbox.work() == []
    for call in (schedule.pause, schedule.start, lambda: jobs.app.get_schedule("sync:7")):
        with pytest.raises(tenure.NotFound, match="no schedule 'sync:7'"):
            call()


def test_start_runs_it_now_and_moves_no_tick(jobs):
    schedule = hourly(jobs.sync.using(owner="ana"))
    run = schedule.start()
    assert (run.owner, run.args()) == ("ana", {"shop": 7})
    assert jobs.app.get_schedule("sync:7").next_tick == schedule.next_tick
    assert jobs.app.get_schedule("report").start().job == "report"


@pytest.mark.contract
def test_the_list_is_paged_by_id_and_has_those_in_code(jobs):
    for id, owner in (("é", "ana"), ("Z", "bob"), ("a", "ana")):
        jobs.sync.using(owner=owner).schedule(id, cron="@daily", args={"shop": 1})

    def ids(**filters):
        return [schedule.id for schedule in jobs.app.schedules(**filters)]

    assert ids() == ["Z", "a", "report", "é"]
    assert ids(after="Z", limit=2) == ["a", "report"]
    assert (ids(owner="ana"), ids(job=jobs.report)) == (["a", "é"], ["report"])


@only_sqlite
def test_a_schedule_in_code_is_listed_and_paused_before_any_worker_has_seen_it(sandbox):
    sandbox.app.job(lambda ctx: None, name="late", cron="@hourly", on_interrupt="fail")
    (schedule,) = sandbox.app.schedules()
    schedule.pause()
    sandbox.advance(2 * HOUR)
    assert sandbox.work() == []


@only_sqlite
def test_a_schedule_in_code_cannot_be_replaced_or_deleted(jobs):
    with pytest.raises(tenure.InvalidArguments, match="declared in code"):
        jobs.sync.schedule("report", cron="@hourly", args={"shop": 1})
    with pytest.raises(tenure.InvalidArguments, match="declared in code"):
        jobs.app.get_schedule("report").delete()


@only_sqlite
@pytest.mark.parametrize(
    ("options", "using", "cause"),
    [
        ({"cron": "61 * * * *"}, {}, "not valid"),
        ({"cron": None}, {}, "cron must be"),
        ({"timezone": "Mars/Olympus"}, {}, "time zone"),
        ({"args": {"shop": "seven"}}, {}, "shop"),
        ({"args": None}, {}, "shop"),
        ({}, {"delay": 5}, "`delay` suits one run"),
        ({}, {"deadline": datetime(2100, 1, 1, tzinfo=UTC)}, "Give a duration"),
    ],
)
def test_what_is_wrong_is_refused_when_it_is_saved(jobs, options, using, cause):
    with pytest.raises(tenure.InvalidArguments, match=cause):
        hourly(jobs.sync.using(**using), **options)
    assert jobs.app.schedules(job="sync") == []


@pytest.mark.contract
def test_changes_commit_and_roll_back_with_the_callers_transaction(jobs):
    with jobs.app.engine.connect() as db:
        hourly(jobs.sync.using(connection=db), 1).start(connection=db)
        db.rollback()
        kept = hourly(jobs.sync.using(connection=db), 2).pause(connection=db)
        db.commit()
        kept.delete(connection=db)
        jobs.app.get_schedule("report").pause(connection=db)
        db.rollback()
    assert (jobs.app.schedules(job="sync"), ticks(jobs)) == ([kept], [])
    assert not jobs.app.get_schedule("report").paused


@pytest.mark.contract
@pytest.mark.databases("mysql", "mariadb")
@pytest.mark.parametrize("meanwhile", ["saved", "deleted"])
def test_a_save_that_only_an_old_snapshot_calls_unchanged_is_kept(jobs, meanwhile):
    first = hourly(jobs.sync)
    with jobs.app.engine.execution_options(isolation_level="REPEATABLE READ").begin() as db:
        db.execute(sa.text("SELECT COUNT(*) FROM tenure_schedules"))
        hourly(jobs.sync, cron="@daily") if meanwhile == "saved" else first.delete()
        hourly(jobs.sync.using(connection=db))
    assert jobs.app.get_schedule("sync:7").cron == "@hourly"


@pytest.mark.databases("mariadb")
@pytest.mark.parametrize("edit", ["save", "pause", "pause one in code", "delete"])
def test_a_tick_does_not_roll_back_an_edit_under_snapshot_isolation(sandbox, jobs, edit):
    saved = hourly(jobs.sync)
    sandbox.sql("CREATE TABLE notes (n INTEGER)")
    with jobs.app.engine.execution_options(isolation_level="REPEATABLE READ").begin() as db:
        db.execute(sa.text("SET SESSION innodb_snapshot_isolation = ON"))
        db.execute(sa.text("INSERT INTO notes VALUES (1)"))
        db.execute(sa.text("SELECT COUNT(*) FROM tenure_schedules"))
        sandbox.advance(24 * HOUR)
        assert {run.job for run in sandbox.work()} == {"sync", "report"}
        if edit == "save":
            hourly(jobs.sync.using(connection=db), cron="@daily")
        elif edit == "delete":
            saved.delete(connection=db)
        else:
            (saved if edit == "pause" else jobs.app.get_schedule("report")).pause(connection=db)
        assert db.scalar(sa.text("SELECT @@innodb_snapshot_isolation")) == 1
    found = {each.id: "paused" if each.paused else each.cron for each in jobs.app.schedules()}
    expected = {"save": "@daily", "delete": None}.get(edit, "paused")
    assert found.get("report" if "code" in edit else saved.id) == expected
    assert sandbox.sql("SELECT n FROM notes") == [(1,)]


@pytest.mark.databases("postgres")
def test_the_async_twins_join_an_async_transaction(sandbox, jobs):
    async def main():
        engine = create_async_engine(sandbox.url)
        async with engine.connect() as db:
            job = jobs.sync.using(connection=db)
            saved = await job.aschedule("a", cron="@daily", args={"shop": 1})
            await saved.apause(connection=db)
            await db.commit()
            await saved.adelete(connection=db)
            await saved.astart()
            await db.rollback()
        await engine.dispose()
        found = await jobs.app.aget_schedule("a")
        return found.paused, (await found.aunpause()).paused

    assert asyncio.run(main()) == (True, False)
    assert sandbox.started(jobs.sync) == [{"shop": 1}]


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_an_edit_that_is_not_committed_holds_up_no_other_schedule(sandbox, jobs):
    hourly(jobs.sync, 1), hourly(jobs.sync, 2)
    sandbox.advance(HOUR)
    with jobs.app.engine.begin() as db:
        hourly(jobs.sync.using(connection=db), 1, args={"shop": 3})
        assert [run.args() for run in sandbox.work()] == [{"shop": 2}]
    assert [run.args() for run in sandbox.work()] == [{"shop": 3}]


@only_sqlite
def test_a_validator_is_not_applied_again_at_each_tick(sandbox):
    @sandbox.app.job
    def bill(ctx, cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)]):
        return cents

    bill.schedule("bill", cron="@yearly", args={"cents": 5})
    sandbox.advance(366 * 24 * HOUR)
    assert [run.result() for run in sandbox.work()] == [500]


def test_a_busy_key_skips_the_tick(sandbox, jobs):
    hourly(jobs.keyed)
    holder = jobs.keyed.using(delay=9 * HOUR).start(7)
    sandbox.advance(HOUR)
    assert sandbox.work() == []
    assert holder.history()[-1].kind == "tick_skipped"


def test_arguments_that_no_longer_fit_are_a_fault_until_they_do(sandbox, jobs):
    hourly(jobs.sync, 1), hourly(jobs.sync, 2)
    sandbox.sql("UPDATE tenure_schedules SET args = '{}' WHERE id = 'sync:1'")
    sandbox.advance(HOUR)
    assert [run.args() for run in sandbox.work()] == [{"shop": 2}]
    (finding,) = examine(jobs.app)
    assert (finding.kind, "sync:1" in finding.problem, "shop" in finding.problem) == (
        ("schedule", True, True)
    )
    hourly(jobs.sync, 1)
    assert examine(jobs.app) == []


@only_sqlite
def test_a_time_zone_that_this_machine_lacks_holds_up_no_other_schedule(sandbox, jobs):
    first = hourly(jobs.sync, 1).next_tick
    hourly(jobs.sync, 2)
    change = "UPDATE tenure_schedules SET timezone = :zone WHERE id = 'sync:1'"
    sandbox.sql(change, zone="Mars/Olympus")
    sandbox.advance(HOUR)
    sandbox.work()
    assert "Mars/Olympus" in examine(jobs.app)[0].problem
    sandbox.sql(change, zone="UTC")
    sandbox.advance(120)
    sandbox.work()
    assert ticks(jobs) == [first]


@only_sqlite
def test_a_worker_fires_only_for_its_queues(sandbox, jobs):
    hourly(jobs.sync, 1), hourly(jobs.sync.using(queue="mail"), 2)
    sandbox.advance(HOUR)
    Scheduler(jobs.app._runtime, ["mail"]).tick()
    assert sandbox.started(jobs.sync) == [{"shop": 2}]
    Scheduler(jobs.app._runtime, ["default"]).tick()
    assert sandbox.started(jobs.sync) == [{"shop": 2}, {"shop": 1}]


@only_sqlite
def test_an_idle_look_costs_the_same_with_many_schedules(sandbox, jobs):
    statements, steps = [], []

    @sa.event.listens_for(jobs.app._runtime.database._own, "checkout")
    def count(driver, *_):
        driver.set_trace_callback(statements.append)
        driver.set_progress_handler(lambda: steps.append(1), 1)

    def cost():
        cron = Scheduler(jobs.app._runtime, ())
        for _ in range(2):
            statements.clear(), steps.clear()
            cron.tick()
        return len(statements), len(steps)

    hourly(jobs.sync)
    alone = cost()
    with jobs.app.engine.begin() as db:
        for shop in range(100, 300):
            hourly(jobs.sync.using(connection=db), shop)
    assert cost() == alone
    assert alone[0] == 1


@pytest.mark.parametrize(
    ("if_running", "holder_ends", "new_runs"),
    [("join", False, 0), ("follow", False, 1), ("replace", True, 3), ("queue", False, 3)],
)
def test_ticks_follow_if_running(sandbox, jobs, if_running, holder_ends, new_runs):
    hourly(jobs.keyed.using(if_running=if_running))
    holder = jobs.keyed.using(delay=9 * HOUR).start(7)
    for _ in range(3):
        sandbox.advance(HOUR)
        sandbox.work()
    found = jobs.app.runs(job="keyed")
    assert (holder.refresh().status == "cancelled", len(found) - 1) == (holder_ends, new_runs)
    assert jobs.app.get_schedule("sync:7").last_run == found[0].id


def test_a_tick_that_would_queue_past_max_pending_leaves_no_run(sandbox):
    job = sandbox.app.job(lambda ctx: None, name="a", key="a", if_running="queue", max_pending=1)
    holder = job.using(delay=999 * 24 * HOUR).start()
    job.schedule("a", cron="@yearly")
    sandbox.advance(366 * 24 * HOUR)
    sandbox.work()
    assert sandbox.app.runs() == [holder]
    assert "max_pending" in sandbox.app.get_schedule("a")._row.skip_reason


@only_sqlite
def test_if_running_without_a_key_is_refused_when_it_is_saved(jobs):
    with pytest.raises(tenure.InvalidArguments, match="key"):
        hourly(jobs.sync.using(if_running="follow"))


def test_a_scheduler_that_is_notified_of_edits_looks_less_often(jobs):
    runtime, heard = jobs.app._runtime, []
    intervals = runtime.clock.intervals
    assert Scheduler(runtime, ()).tick() == intervals.schedules
    assert Scheduler(runtime, (), lambda: True).tick() == intervals.schedules_when_listening
    runtime.database.on_wakeups = heard.extend
    hourly(jobs.sync).pause().unpause()
    assert [kind_of(job) for job, _, _ in heard] == ["tick", "tick"]
