"""Waits on several tasks of one async job."""

import asyncio
import itertools
import time

import pytest
import sqlalchemy as sa


@pytest.fixture
def jobs(sandbox):
    return sandbox.load("family.py", flavour="async")


def resumable(sandbox):
    return sandbox.app.job(on_interrupt="resume")


def test_every_start_that_was_called_commits_before_the_run_waits(sandbox, jobs):
    @resumable(sandbox)
    async def parent(ctx):
        return await asyncio.gather(*(ctx.call(f"n:{n}", jobs.square, n) for n in range(20)))

    run = parent.start()
    sandbox._opened()._worker.work_on(run)
    assert (run.refresh().status, len(run.children())) == ("waiting", 20)
    sandbox.work()
    assert run.result() == [n * n for n in range(20)]


def test_other_tasks_transactions_and_effects_finish_first(sandbox, jobs):
    sandbox.sql("CREATE TABLE seen (n INTEGER)")

    @resumable(sandbox)
    async def job(ctx):
        begun = asyncio.Barrier(3)

        async def write(db):
            await begun.wait()
            await asyncio.sleep(0.2)
            await db.execute(sa.text("INSERT INTO seen VALUES (1)"))

        async def pay(key):
            await begun.wait()
            await asyncio.sleep(0.3)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ctx.effect("pay", pay))
            while not ctx._journal.under_way or not sandbox.app.get(ctx.run_id).effects():
                await asyncio.sleep(0.01)
            tasks.create_task(ctx.once("write", write))
            tasks.create_task(asyncio.sleep(3600))
            await begun.wait()
            await ctx.wait_for("go")

    run = sandbox.run(job)
    assert (run.status, sandbox.sql("SELECT n FROM seen")) == ("waiting", [(1,)])
    assert [effect.state for effect in run.effects()] == ["applied"]


@pytest.mark.parametrize("winner", ["signal", "time"])
def test_any_wait_that_is_satisfied_wakes_the_run(sandbox, jobs, winner):
    @resumable(sandbox)
    async def job(ctx):
        waits = {"signal": ctx.wait_for("go"), "time": ctx.wait_until("nap", 60)}
        tasks = [asyncio.create_task(wait, name=name) for name, wait in waits.items()]
        (done,), (other,) = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        other.cancel()
        return done.get_name()

    run = sandbox.run(job)
    assert ", or " in run.message
    run.signal("go") if winner == "signal" else sandbox.advance(61)
    sandbox.work()
    assert run.result() == winner


def test_one_task_goes_on_while_another_still_waits(sandbox, jobs):
    @resumable(sandbox)
    async def job(ctx):
        async def chain():
            first = await ctx.call("first", jobs.square, 2)
            await ctx.step("between", lambda: asyncio.sleep(0.1))
            return await ctx.call("second", jobs.square, first)

        return await asyncio.gather(chain(), ctx.wait_for("go"))

    run = sandbox.run(job)
    assert sandbox.signals("squared") == ["2", "4"]
    run.signal("go"), sandbox.work()
    assert run.result() == [16, True]


@pytest.mark.parametrize("step_takes", [0, 1.1])
def test_a_stalled_event_loop_does_not_make_a_task_miss_its_next_call(sandbox, jobs, step_takes):
    @resumable(sandbox)
    async def job(ctx):
        async def chain():
            while not ctx._children.waiter._blocked:
                await asyncio.sleep(0)
            await ctx.step("before", lambda: asyncio.sleep(step_takes))
            for _ in range(6):  # As few turns of the loop as two nested gathers take.
                time.sleep(0.03)
                await asyncio.sleep(0)
            await ctx.start("child", jobs.square, 2)

        await asyncio.gather(ctx.wait_for("go"), chain())

    assert (sandbox.run(job).status, sandbox.signals("squared")) == ("waiting", ["2"])


def test_an_error_after_a_slow_step_is_not_put_off_by_another_tasks_wait(sandbox, jobs):
    @resumable(sandbox)
    async def job(ctx):
        async def chain():
            await ctx.step("slow", lambda: asyncio.sleep(1.1))
            for _ in range(3):  # As it makes its way out of nested task groups.
                time.sleep(0.01)
                await asyncio.sleep(0)
            raise ValueError

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ctx.wait_for("go"))
            tasks.create_task(chain())

    run = sandbox.run(job)
    assert (run.status, run.attempt) == ("failed", 1)


def test_a_task_that_never_stops_making_calls_does_not_keep_the_run_from_waiting(sandbox, jobs):
    @resumable(sandbox)
    async def job(ctx):
        async def poll():
            for n in itertools.count():
                await ctx.step(f"poll:{n}", lambda: asyncio.sleep(0))
                await asyncio.sleep(0.01)

        await asyncio.gather(ctx.wait_for("go"), poll())

    assert sandbox.run(job).status == "waiting"


def test_several_failed_children_fail_a_task_group_without_a_retry(sandbox, jobs):
    sandbox.release("break-1"), sandbox.release("break-2")

    @sandbox.app.job(on_interrupt="resume", retries=3)
    async def job(ctx):
        async with asyncio.TaskGroup() as tasks:
            for n in (1, 2):
                tasks.create_task(ctx.call(f"n:{n}", jobs.square, n))

    run = sandbox.run(job)
    assert (run.reason, run.attempt) == ("child_failed", 2), run.history()


def test_a_map_takes_and_gives_async_iterables(sandbox, jobs):
    async def arguments():
        for n in range(3):
            yield {"n": n}

    @resumable(sandbox)
    async def job(ctx):
        return [await part.aresult() async for part in await ctx.map("m", jobs.square, arguments())]

    assert sandbox.run(job).result() == [0, 1, 4]


def test_a_wait_in_a_task_group_lets_deferred_functions_await(sandbox, jobs):
    cleaned = []

    async def clean():
        await asyncio.sleep(0)
        cleaned.append(True)

    @resumable(sandbox)
    async def job(ctx):
        ctx.defer(clean)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ctx.wait_for("go"))

    assert (sandbox.run(job).status, cleaned) == ("waiting", [True])
