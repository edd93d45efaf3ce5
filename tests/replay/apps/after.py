"""The jobs of `before.py`, after a deploy."""

# ruff: noqa: F821

import os
import signal

from tests.support.harness import app, signal_test

job = app.job(on_interrupt="resume", renamed=RENAMED)


@job
async def parcel(ctx):
    does("parcel")()


@job
async def renames(ctx, old: str, new: str, kind: str = "effect", then: str = "wait"):
    await ctx.step("added", does("added"))
    if is_on("kill") and not is_on("killed"):
        signal_test("killed")
        ctx._attempt.request_stop("lost")
    if is_on("kill -9") and ctx.attempt == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    await ctx.step("price", does("price"))
    if kind == "loop":
        async for batch in ctx.batches(new, [1]):
            does("charge")()
            await batch.done()
    elif kind == "child":
        await ctx.call(new, parcel)
    else:
        await getattr(ctx, kind)(new, does("charge"))
    await ctx.wait_for("go")


@job
async def in_doubt(ctx):
    await ctx.effect("pay", lambda key: signal_test("keys", key), idempotent=True)


@job
async def approval(ctx):
    await ctx.effect("ask", does("ask"))
    return await ctx.wait_for("accepted")


@job
async def harmless(ctx):
    for name in ("added", "two", "one"):
        await ctx.step(name, does(name))
    await ctx.effect("charge", does("charge"))
    await ctx.effect("reserve", does("reserve"))
    await ctx.step("outer", lambda: ctx.effect("inner", does("inner")))
    await ctx.effect("inserted", does("inserted"))
    await ctx.wait_for("go")
    await ctx.effect("thank", does("thank"))


@job
async def mails(ctx, then: str):
    for order in (2, 3):
        await ctx.effect(f"mail:{order}", does(f"mail:{order}"))
    if then == "wait":
        await ctx.wait_for("go")


@job
async def patches(ctx):
    await ctx.wait_for("first")
    name = "mail" if await ctx.patched("by mail") else "letter"
    await ctx.effect(name, does(name))
    await ctx.wait_for("go")
    return [await ctx.patched("by mail"), await ctx.patched("at the end")]


@job
async def has_a_bug(ctx):
    await ctx.effect("charge", does("charge"))
    await ctx.effect("ship", does("ship"))
