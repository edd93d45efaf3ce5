"""An async job that uses its context from several tasks and threads at once."""

import asyncio
import contextlib
import threading
import time

import pytest
import sqlalchemy as sa

import tenure
from tests.support.site import PATIENCE, is_running

ON_SQLITE = pytest.mark.databases("sqlite")


@ON_SQLITE
def test_a_subtask_that_meets_a_stop_first_does_not_use_it_up(site):
    jobs = site.load("polling_subtask.py")
    runs = [jobs.waits.start(0.2), jobs.waits.using(budget=1).start(), jobs.waits.start()]
    site.worker()
    site.wait_for(runs[2].id)
    runs[2].cancel()
    assert [run.wait(PATIENCE).status for run in runs] == ["completed", "timed_out", "cancelled"]
    assert (runs[0].result(), len(site.signals("tidied"))) == (False, 3)


@ON_SQLITE
def test_a_shared_run_ends_only_after_its_subprocess_and_its_thread(site):
    jobs = site.load("subprocess_and_thread.py")
    site.worker()
    run = jobs.command.start()
    (pid,) = site.wait_for("pid")
    assert run.cancel().wait(PATIENCE).status == "cancelled"
    assert not is_running(int(pid))
    assert jobs.thread.start().wait(PATIENCE).reason == "stage_budget"
    assert not is_running(int(site.signals("runner")[0]))


@ON_SQLITE
def test_effects_that_keep_overlapping_do_not_put_off_a_cancel(sandbox):
    sent = []

    @sandbox.app.job
    async def mail(ctx):
        async def send(key):
            sent.append(key)
            if len(sent) == 6:
                await sandbox.app.get(ctx.run_id).acancel()
            await asyncio.sleep(0.2)

        async def lane(number):
            await asyncio.sleep(number * 0.05)
            for n in range(20):
                await ctx.effect(f"{number}:{n}", send)

        await asyncio.gather(*map(lane, range(4)))

    run = sandbox.run(mail)
    assert run.status == "cancelled"
    assert len(sent) <= 10
    assert sum(effect.state == "applied" for effect in run.effects()) == len(sent)


def test_the_jobs_own_timeout_on_a_statement_is_no_interruption(sandbox, database):
    count = "WITH c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c LIMIT 3e6) SELECT max(x) FROM c"
    slow = {"sqlite": count, "postgres": "SELECT pg_sleep(1000)"}.get(database.kind)
    with sandbox.app.engine.begin() as db:
        db.execute(sa.text("CREATE TABLE seen (n INTEGER PRIMARY KEY)"))

    @sandbox.app.job
    async def impatient(ctx):
        with pytest.raises(TimeoutError):
            async with ctx.transaction() as db:
                await db.execute(sa.text("INSERT INTO seen VALUES (1)"))
                await asyncio.wait_for(db.execute(sa.text(slow or "SELECT SLEEP(1000)")), 0.05)
        async with ctx.transaction() as db:
            await db.execute(sa.text("INSERT INTO seen VALUES (1)"))

    run = sandbox.run(impatient)
    assert (run.status, run.attempt) == ("completed", 1), run.diagnostics()


@pytest.mark.databases("postgres")
def test_a_connection_that_has_become_read_only_is_not_used_again(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    async def writes(ctx):
        if ctx.attempt == 1:
            async with ctx.transaction() as db:
                # On the driver, as after a demotion: Tenure undoes a SET that it has seen.
                driver = (await db.get_raw_connection()).driver_connection
                await driver.execute("SET default_transaction_read_only = on")
        await ctx.once("table", lambda db: db.run_sync(lambda db: db.execute(CREATE).close()))

    CREATE = sa.text("CREATE TABLE seen (n INTEGER)")
    run = sandbox.run(writes)
    assert (run.status, run.attempt) == ("completed", 2)


@ON_SQLITE
def test_a_batch_that_was_left_cannot_commit_beside_its_second_try(sandbox):
    @sandbox.app.job
    async def twice(ctx):
        async def commit(batch, go):
            async with batch.transaction():
                batch.count(rows=1)
                await go.wait()

        go = asyncio.Event()
        async for batch in ctx.batches("rows", [1]):
            straggler = asyncio.create_task(commit(batch, go))
            while not ctx._attempt.open_transaction:
                await asyncio.sleep(0.01)
            break
        go.set()
        async for batch in ctx.batches("rows", [1]):
            await commit(batch, go)
        with pytest.raises(tenure.Misuse):
            await straggler

    run = sandbox.run(twice)
    assert (run.status, run.counts) == ("completed", {"rows": 1})


@ON_SQLITE
def test_cleanup_gives_no_more_time_to_the_jobs_threads(sandbox):
    outcomes = []

    @sandbox.app.job(budget=100)
    def late(ctx):
        def commit():
            try:
                with ctx.transaction():
                    pass
                outcomes.append("committed")
            except tenure.Stop:
                outcomes.append("stopped")

        cleaning = threading.Event()
        straggler = threading.Thread(target=lambda: (cleaning.wait(), commit()))
        straggler.start()
        ctx.defer(lambda: (cleaning.set(), straggler.join(), commit()))
        ctx.sleep(1000)

    assert sandbox.run(late).status == "timed_out"
    assert outcomes == ["stopped", "committed"]


@ON_SQLITE
def test_loops_and_effects_side_by_side_can_be_cut_anywhere(sandbox):
    sent = []

    @sandbox.app.job
    async def fans_out(ctx):
        async def send(key):
            sent.append(key)
            await asyncio.sleep(0.01)

        async def loop(name, nap):
            async for batch in ctx.batches(name, range(2), size=1):
                await ctx.effect(f"{name}{batch.items}", send)
                await asyncio.sleep(nap)
                await batch.done()

        await asyncio.gather(loop("a", 0.05), loop("b", 0))

    async def check(run):
        assert len(sent) == len(set(sent)) == 4

    assert len(sandbox.assert_interruptible(fans_out, check=check, reset=sent.clear)) == 21
    with pytest.raises(AssertionError, match="the check failed"):
        sandbox.assert_interruptible(fans_out, check=check)


@ON_SQLITE
def test_an_effect_in_doubt_lets_another_tasks_effect_finish(sandbox):
    @sandbox.app.job
    async def fans_out(ctx):
        sending, asking_again = asyncio.Event(), asyncio.Event()

        async def send(key):
            sending.set()
            await asking_again.wait()
            await asyncio.sleep(0.3)

        async def pay_twice():
            with contextlib.suppress(ZeroDivisionError):
                await ctx.effect("pay", lambda key: 1 / 0)
            await sending.wait()
            asking_again.set()
            await ctx.effect("pay", lambda key: None)

        await asyncio.gather(ctx.effect("send", send), pay_twice())

    run = sandbox.run(fans_out)
    assert (run.status, run.reason) == ("needs_review", "effect_uncertain")
    states = {effect.name: effect.state for effect in run.effects()}
    assert states == {"pay": "in_doubt", "send": "applied"}


@ON_SQLITE
def test_a_cut_lets_another_tasks_effect_finish_though_the_process_stalls(sandbox):
    sent = []

    @sandbox.app.job
    async def fans_out(ctx):
        sending, stepped = asyncio.Event(), asyncio.Event()

        async def send(key):
            sent.append(key)
            sending.set()
            await asyncio.sleep(0.1)
            if not stepped.is_set():
                time.sleep(1.1)
                await asyncio.sleep(0.02)

        async def effect():
            await ctx.effect("send", send)
            sending.set()

        async def step():
            await sending.wait()
            await ctx.step("step", lambda: None)
            stepped.set()

        await asyncio.gather(effect(), step())

    sandbox.assert_interruptible(fans_out, check=lambda run: len(sent) == 1, reset=sent.clear)


@ON_SQLITE
def test_a_task_outlives_the_transaction_that_it_was_made_in_but_not_its_run(sandbox):
    @sandbox.app.job
    async def fails(ctx):
        async def later():
            await go.wait()
            await ctx.step("step", lambda: None)
            async with ctx.transaction():
                inside.set()
                await asyncio.sleep(1000)

        go, inside = asyncio.Event(), asyncio.Event()
        async with ctx.transaction():
            task = asyncio.create_task(later())
        go.set()
        await asyncio.wait(
            [task, asyncio.create_task(inside.wait())], return_when="FIRST_COMPLETED"
        )
        raise tenure.Failure(f"Inside: {inside.is_set()}")

    assert sandbox.run(fails).message == "Inside: True"
