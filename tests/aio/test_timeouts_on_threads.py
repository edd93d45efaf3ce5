"""On older Pythons, asyncio replaces a thread's `TimeoutError` with a copy.

A step's error must be known all the same when it leaves the job, or each retry would replay it.
"""

import asyncio
import functools

import pytest

import tenure


class Supplier:
    """Times out at its first call."""

    def __init__(self):
        self.calls = 0

    def ask(self):
        self.calls += 1
        if self.calls == 1:
            raise TimeoutError("The supplier is slow.")
        return "answer"


def on_a_thread(ctx, function):
    return asyncio.run(asyncio.to_thread(ctx.step, "ask", function))


def runs_its_own_loop(function):
    @functools.wraps(function)
    def wrapper(ctx):
        return asyncio.run(function(ctx))

    return wrapper


@pytest.mark.parametrize("wakes", [False, True], ids=["at once", "after a wait"])
def test_a_retry_calls_the_step_again(sandbox, wakes):
    supplier = Supplier()

    @sandbox.app.job(on_interrupt="resume", retries=1)
    def work(ctx):
        try:
            return on_a_thread(ctx, supplier.ask)
        except TimeoutError:
            ctx.step("note", lambda: None)  # This commit records the error.
            if wakes:
                ctx.wait_until("pause", 60)
            raise

    assert (sandbox.run(work).result(), supplier.calls) == ("answer", 2)


def test_also_if_the_whole_job_runs_on_a_thread(sandbox):
    supplier = Supplier()

    @sandbox.app.job(retries=1)
    @runs_its_own_loop
    async def work(ctx):
        try:
            return ctx.step("ask", supplier.ask)
        except TimeoutError:
            ctx.step("note", lambda: None)
            raise

    assert (sandbox.run(work).result(), supplier.calls) == ("answer", 2)


def test_a_caught_one_is_replayed_though_another_timeout_leaves_the_job(sandbox):
    supplier, seen = Supplier(), []

    @sandbox.app.job(retries=1)
    def work(ctx):
        try:
            on_a_thread(ctx, supplier.ask)
        except TimeoutError as error:
            seen.append(error.args)
            ctx.step("fall back", lambda: None)
        if ctx.attempt == 1:
            raise TimeoutError("The supplier is slow.")

    assert (sandbox.run(work).status, supplier.calls) == ("completed", 1)
    assert seen == [("The supplier is slow.",)] * 2


def test_the_failure_names_the_error_and_shows_where_it_came_from(sandbox):
    @sandbox.app.job
    def work(ctx: tenure.Context):
        on_a_thread(ctx, Supplier().ask)

    (found,) = sandbox.run(work).diagnostics()

    assert found.trace.endswith("\nTimeoutError: The supplier is slow.\n")
    assert ", in ask\n" in found.trace
