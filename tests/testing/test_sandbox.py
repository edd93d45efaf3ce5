"""`tenure.testing`: the throwaway app, inline runs and the clock."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import tenure
from tenure.testing import Sandbox


@pytest.fixture
def sandbox(tenure_sandbox, database):
    return tenure_sandbox(database=database.url)


def test_an_apps_own_database_is_never_touched_and_comes_back(tmp_path):
    app = tenure.App(f"sqlite:///{tmp_path}/real.db")

    @app.job
    def report(ctx, n: int) -> int:
        with ctx.file("report") as file:
            file.write(b"text")
        return n

    with Sandbox(app) as sandbox:
        run = sandbox.run(report, 7)
        with run.open("report") as file:
            assert (run.result(), file.read()) == (7, b"text")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(tenure.InvalidArguments, match="open sandbox"):
        sandbox.run(report, 7)
    with Sandbox(app):
        assert app.runs() == []
    report.start(1)
    app.close()
    assert (tmp_path / "real.db").exists()


def test_what_was_started(tenure_sandbox):
    sandbox = tenure_sandbox()

    @sandbox.app.job
    def mail(ctx, to: str, at: datetime | None = None): ...

    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    mail.start("ana"), mail.start("bo", at=noon), mail.start("bo")
    assert sandbox.started(mail)[:2] == [{"to": "ana", "at": None}, {"to": "bo", "at": noon}]
    sandbox.assert_started(mail, to="bo", at=noon)
    for to, count in (("bo", 2), ("cy", 0)):
        with pytest.raises(AssertionError, match=f"{count} runs of mail"):
            sandbox.assert_started(mail, to=to)


@pytest.mark.contract
@pytest.mark.unmigrated
def test_the_clock_moves_delays_deadlines_schedules_and_retention(sandbox):
    app, finished = sandbox.app, []
    app.on_finish(lambda run: finished.append((run.job, run.status)))
    plain = app.job(name="plain")(lambda ctx: 1)
    app.job(name="yearly", cron="0 0 1 1 *", on_interrupt="resume")(lambda ctx: None)

    later = plain.using(delay=3600).start()
    plain.using(delay=7200, deadline=later.due_at).start()
    assert sandbox.work() == []
    sandbox.advance(timedelta(hours=1, seconds=1))
    assert later.id in [run.id for run in sandbox.work()]
    assert {("plain", "completed"), ("plain", "timed_out")} <= set(finished)

    sandbox.advance(timedelta(days=366))
    assert [run.job for run in sandbox.work()] == ["yearly"]
    assert app.purge()
    assert {run.job for run in app.runs()} == {"yearly"}


def test_sleep_and_backoff_take_no_real_time_but_count(sandbox):
    @sandbox.app.job(retries=2, backoff=1000, budget=5000)
    def flaky(ctx, nap: int):
        ctx.sleep(nap)
        if ctx.attempt < 3:
            raise ConnectionError

    run = sandbox.run(flaky, 1000)
    assert (run.status, run.attempt) == ("completed", 3)
    assert run.finished_at - run.created_at > timedelta(seconds=4000)
    run = sandbox.run(flaky, 3000)
    assert (run.status, run.reason, run.attempt) == ("timed_out", "budget", 2)


def test_a_cancel_reaches_the_next_safe_point(sandbox):
    @sandbox.app.job
    def long(ctx):
        for batch in ctx.batches("rows", range(9), size=1):
            batch.count(rows=1)
            batch.done()
            sandbox.app.get(ctx.run_id).cancel(by="ana")

    run = sandbox.run(long)
    assert (run.status, run.counts) == ("cancelled", {"rows": 1})


def test_an_async_job_runs_from_any_test(sandbox):
    @sandbox.app.job(budget=100)
    async def naps(ctx, nap: int):
        await ctx.sleep(nap)
        return await ctx.once("once", lambda db: nap)

    async def in_a_loop():
        return sandbox.run(naps, 60)

    assert asyncio.run(in_a_loop()).result() == 60
    assert sandbox.run(naps, 600).status == "timed_out"
