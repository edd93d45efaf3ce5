"""`assert_interruptible` replays a job at every wait, and names what it then does differently."""

import asyncio
import contextlib
import itertools

import pytest

import tenure

pytestmark = pytest.mark.databases("sqlite")


def prove(sandbox, function, reset=None, check=lambda run: None):
    job = sandbox.app.job(name="work", on_interrupt="resume")(function)
    return sandbox.assert_interruptible(job, check=check, reset=reset, signals={"go": True})


def test_a_caught_error_keeps_its_branch_though_the_function_would_now_succeed(sandbox):
    charges, tries = [], []

    def card(key):
        tries.append(key)
        if len(tries) == 1:
            raise tenure.NotApplied("Declined.")
        charges.append("card")

    def work(ctx):
        try:
            ctx.effect("card", card)
        except tenure.NotApplied:
            ctx.effect("wallet", lambda key: charges.append("wallet"))
        ctx.wait_for("go")
        ctx.wait_until("tomorrow", 86_400)

    attempts = []
    prove(
        sandbox,
        work,
        reset=lambda: (charges.clear(), tries.clear()),
        check=lambda run: attempts.append(run.attempt) or len(charges) == 1,
    )
    assert attempts[:2] == [3, 5]  # whole, and then with one more replay at each of two waits


@pytest.mark.parametrize("kind", ["step", "effect", "child", "signal"])
def test_a_name_that_changes_with_each_attempt_is_named(sandbox, kind):
    child = sandbox.app.job(name="child")(lambda ctx: None)
    begin = {
        "step": lambda ctx, name: ctx.step(name, lambda: None),
        "effect": lambda ctx, name: ctx.effect(name, lambda key: None),
        "child": lambda ctx, name: ctx.start(name, child),
        "signal": lambda ctx, name: ctx.wait_for(name, timeout=0),
    }[kind]

    def work(ctx):
        with contextlib.suppress(tenure.WaitTimeout):
            begin(ctx, f"mail:{ctx.attempt}")
        ctx.wait_for("go")

    said = f"replayed while waiting for the signal 'go', and it began the {kind} 'mail:2'"
    with pytest.raises(AssertionError, match=said):
        prove(sandbox, work)


def test_a_plain_start_whose_values_change_is_named(sandbox):
    other = sandbox.app.job(name="other")(lambda ctx, number: None)

    def work(ctx):
        other.start(ctx.attempt)
        ctx.wait_for("go")

    with pytest.raises(AssertionError, match="it began the start 'other'"):
        prove(sandbox, work)


def test_a_child_is_replayed_too_and_must_get_back_to_its_wait(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def child(ctx):
        found = []
        ctx.step("find", lambda: found.append("order"))  # a replay does not call this
        if found:
            ctx.wait_for("go")

    with pytest.raises(AssertionError, match=r"job child was .* did not get back to that wait"):
        prove(sandbox, lambda ctx: ctx.call("child", child))


def test_a_function_that_was_given_up_on_is_made_to_answer(sandbox):
    calls = itertools.count()

    async def work(ctx):
        async def slow():
            next(calls)
            limit.reschedule(0)
            await asyncio.Event().wait()

        try:
            async with asyncio.timeout(None) as limit:
                await ctx.step("quote", slow)
            courier = "express"
        except TimeoutError:
            courier = "post"
        await ctx.effect(f"ship:{courier}", lambda key: None)
        await ctx.wait_for("go")

    with pytest.raises(AssertionError, match="it began the effect 'ship:express'"):
        prove(sandbox, work)
    assert next(calls) == 3  # twice in the whole run, and once before the replay
