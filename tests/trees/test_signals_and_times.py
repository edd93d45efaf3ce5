"""`wait_for`, `wait_until`, and what callers send to them."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy.ext.asyncio import create_async_engine

import tenure
from tenure._features.waits import signals


def test_a_signal_before_the_wait_is_kept_for_it(sandbox, either):
    run = either.approval.start().signal("approved", {"by": "ana"})
    sandbox.work()
    assert (run.result(), run.refresh().attempt) == ({"by": "ana"}, 1)


@pytest.mark.contract
def test_a_signal_during_the_wait_wakes_the_run(sandbox, either):
    run = sandbox.run(either.approval, 60)
    assert run.status == "waiting"
    assert run.signal("other").status == "pending"  # in case the job has renamed its signal
    assert [each.status for each in sandbox.work()] == ["waiting"]
    run.signal("approved", None, by="ana"), sandbox.work()
    assert (run.result(), run.refresh().status) == (None, "completed")
    assert ("signalled", "ana", "approved") in [(e.kind, e.by, e.note) for e in run.history()]


@pytest.mark.contract
@pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_signal_in_a_transaction_counts_only_if_that_commits(sandbox, jobs, ending):
    run = sandbox.run(jobs.approval)
    with sandbox.app.engine.connect() as db:
        run.signal("approved", 1, connection=db), run.signal("approved", 1, connection=db)
        getattr(db, ending)()
    sandbox.work()
    assert run.refresh().status == ("completed" if ending == "commit" else "waiting")


@pytest.mark.contract
def test_a_run_can_be_started_and_signalled_in_one_transaction(sandbox, jobs):
    with sandbox.app.engine.begin() as db:
        run = jobs.approval.using(connection=db).start().signal("approved", 1, connection=db)
        with pytest.raises(tenure.InvalidTransition, match="another value"):
            run.signal("approved", 2, connection=db)
    sandbox.work()
    assert run.result() == 1


@pytest.mark.databases("sqlite")
def test_a_signal_joins_an_async_transaction(sandbox, jobs):
    run = sandbox.run(jobs.approval)

    async def send():
        engine = create_async_engine(sandbox.url.replace("sqlite", "sqlite+aiosqlite", 1))
        async with engine.begin() as db:
            await run.asignal("approved", 7, connection=db)
        await engine.dispose()

    asyncio.run(send())
    assert [done.result() for done in sandbox.work()] == [7]


@pytest.mark.contract
def test_the_first_signal_of_a_name_wins(sandbox, jobs):
    run = sandbox.run(jobs.approval).signal("approved", {"a": 1, "b": 1})
    sandbox.work()
    assert run.signal("approved", {"b": 1, "a": 1}).status == "completed"
    with pytest.raises(tenure.InvalidTransition, match="another value"):
        run.signal("approved", {"a": True, "b": 1})
    with pytest.raises(tenure.InvalidTransition, match="has ended"):
        run.signal("other")


def test_a_signal_after_the_timeout_is_refused_though_no_worker_has_noticed(sandbox, jobs):
    run = sandbox.run(jobs.approval, 60)
    sandbox.advance(61)
    with pytest.raises(tenure.InvalidTransition, match="has timed out"):
        run.signal("approved")
    sandbox.work()
    assert (run.refresh().status, run.refresh().reason) == ("timed_out", "wait_timeout")


def test_a_signal_in_time_counts_though_the_job_runs_after_the_timeout(sandbox, jobs):
    run = sandbox.run(jobs.approval, 60).signal("approved", 1)
    sandbox.advance(61), sandbox.work()
    assert run.result() == 1


class TestMeaning:
    def test_a_timeout_stays_one_on_every_replay(self, sandbox):
        @sandbox.app.job(on_interrupt="resume")
        def job(ctx):
            try:
                return ctx.wait_for("first", timeout=0)
            except tenure.WaitTimeout:
                return ["timed out", ctx.wait_for("second")]

        run = sandbox.run(job)
        with pytest.raises(tenure.InvalidTransition, match="has timed out"):
            run.signal("first")
        run.signal("second", 2), sandbox.work()
        assert run.result() == ["timed out", 2]

    def test_a_duration_counts_from_the_first_time_there(self, sandbox, either):
        run = either.sleeper.start(100)
        sandbox.work(), sandbox.advance(60)
        assert (sandbox.work(), run.refresh().status) == ([], "waiting")
        sandbox.advance(41)
        assert [done.result() for done in sandbox.work()] == ["rested"]

    def test_an_instant_that_has_passed_is_no_wait(self, sandbox):
        past = datetime.now(UTC) - timedelta(days=1)
        job = sandbox.app.job(name="j", on_interrupt="resume")(lambda c: c.wait_until("t", past))
        assert sandbox.run(job).attempt == 1

    def test_wake_ends_a_wait_for_a_time(self, sandbox, jobs):
        run = jobs.sleeper.start(3600)
        sandbox.work(), run.wake(), sandbox.work()
        assert run.result() == "rested"

    def test_waits_spend_no_retry_and_are_no_crash_loop(self, sandbox):
        @sandbox.app.job(on_interrupt="resume", retries=1)
        def job(ctx):
            for n in range(5):
                ctx.wait_until(f"nap:{n}", 10)
            assert ctx.attempt > 6

        run = sandbox.run(job)
        assert (run.status, run.attempt, len(run.diagnostics())) == ("completed", 7, 1)

    def test_a_job_that_swallows_the_stop_still_waits(self, sandbox):
        @sandbox.app.job(on_interrupt="resume")
        def job(ctx):
            try:
                return ctx.wait_for("go")
            except BaseException:
                return "approved by nobody"

        assert sandbox.run(job).status == "waiting"

    def test_signals_past_a_limit_are_refused_by_name(self, sandbox, jobs, monkeypatch):
        run = jobs.approval.start()
        with pytest.raises(tenure.InvalidArguments, match="the limit is 1,000,000"):
            run.signal("big", "x" * 1_000_000)
        monkeypatch.setattr(signals, "SIGNALS_LIMIT", 2)
        run.signal("1"), run.signal("2"), run.signal("2")
        with pytest.raises(tenure.InvalidArguments, match="limit of 2 signals"):
            run.signal("3")

    def test_a_job_that_blocks_on_another_run_is_pointed_to_call(self, sandbox, jobs, caplog):
        job = sandbox.app.job(name="job")(lambda ctx: jobs.square.start(1).wait(0))
        sandbox.run(job)
        assert "Use ctx.call" in caplog.text
