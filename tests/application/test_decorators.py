"""An application's own decorators around its jobs."""

import asyncio
import contextvars
import functools
import threading

import pytest

import tenure


def timed(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def on_its_own_loop(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return asyncio.run(function(*args, **kwargs))

    return wrapper


def test_an_async_job_under_ordinary_decorators_runs(sandbox):
    @sandbox.open().job
    @timed
    @timed
    async def double(ctx, number: int):
        return await ctx.step("double", lambda: 2 * number)

    assert sandbox.run(double, 4).result() == 8


def test_a_decorator_that_runs_the_coroutine_makes_a_synchronous_job(sandbox):
    @sandbox.open().job
    @timed
    @on_its_own_loop
    async def double(ctx, number: int):
        return ctx.step("double", lambda: 2 * number)

    assert sandbox.run(double, 4).result() == 8


async def forgotten(*_):
    pass


@pytest.mark.parametrize(
    "body", [lambda ctx: forgotten(), lambda ctx: ctx.step("s", forgotten)], ids=["job", "step"]
)
def test_a_coroutine_that_nobody_would_await_fails_by_name(sandbox, body):
    job = sandbox.open().job(body, name="work")
    run = sandbox.run(job)
    assert (run.reason, run.message.startswith("forgotten is async")) == ("misuse", True)


def test_a_deferred_coroutine_in_a_synchronous_job_is_told(sandbox):
    job = sandbox.open().job(lambda ctx: ctx.defer(forgotten), name="work")
    run = sandbox.run(job)
    assert "forgotten is async" in run.diagnostics()[0].trace


request = contextvars.ContextVar("request")


def labelled(function):
    @functools.wraps(function)
    def wrapper(ctx, *args, **kwargs):
        request.set(ctx.run.job)
        return asyncio.wait_for(function(ctx, *args, **kwargs), 60)

    return wrapper


def test_a_plain_decorator_may_mention_asyncio_and_the_run(sandbox):
    @sandbox.open().job(name="greet", on_interrupt="resume")
    @labelled
    async def greet(ctx):
        label = await ctx.step("label", request.get)
        await ctx.wait_until("soon", 60)
        return label

    assert sandbox.run(greet).result() == "greet"


def test_a_decorator_may_run_the_coroutine_through_a_helper(sandbox):
    def finish(coroutine):
        return asyncio.run(coroutine)

    def blocking(function):
        return functools.wraps(function)(lambda *args: finish(function(*args)))

    @sandbox.open().job(name="count", on_interrupt="resume")
    @blocking
    async def count(ctx):
        one = ctx.once("one", lambda db: db.exec_driver_sql("SELECT 1").scalar())
        ctx.wait_until("soon", 60)
        with pytest.raises(tenure.StageTimeout), ctx.stage("slow", budget=1):
            ctx.sleep(5)
        return one

    assert sandbox.run(count).result() == 1


def test_the_annotation_of_the_context_says_where_a_decorator_is_called(sandbox):
    def as_a_task(function):
        return functools.wraps(function)(lambda ctx: asyncio.create_task(function(ctx)))

    @sandbox.open().job
    @as_a_task
    async def on_the_loop(ctx: tenure.AsyncContext):
        return await ctx.step("one", lambda: 1)

    @sandbox.app.job
    @on_its_own_loop
    async def on_this_thread(ctx: "tenure.Context"):
        return ctx.step("thread", threading.get_ident)

    assert sandbox.run(on_the_loop).result() == 1
    assert sandbox.run(on_this_thread).result() == threading.get_ident()
