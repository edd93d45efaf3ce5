"""Jobs as they were before a deploy. `after.py` has them as they are after it."""

# ruff: noqa: F821

import tenure
from tests.support.harness import app, signal_test

job = app.job(on_interrupt="resume")


@job
async def parcel(ctx):
    does("parcel")()


@job
async def renames(ctx, old: str, new: str, kind: str = "effect", then: str = "wait"):
    await ctx.step("price", does("price"))
    if kind == "loop":
        async for batch in ctx.batches(old, [1]):
            does("charge")()
            await batch.done()
    elif kind == "child":
        await ctx.call(old, parcel)
    else:
        await getattr(ctx, kind)(old, does("charge"))
    if then == "yield":
        ctx._attempt.request_stop("yield")
        signal_test("yielded")
        app.pause("default")
        await ctx.check()
    await ctx.wait_for("go")


@job
async def in_doubt(ctx):
    def charge(key):
        signal_test("keys", key)
        raise TimeoutError

    try:
        await ctx.effect("charge", charge, idempotent=True)
    except TimeoutError:
        raise tenure.Later(60) from None


@job
async def approval(ctx):
    await ctx.effect("ask", does("ask"))
    return await ctx.wait_for("approved")


@job
async def by_flag(ctx, wait: str):
    child = await ctx.start("child", approval)
    name = "b" if is_on("flag") else "a"
    await ctx.effect(name, does(name))
    await (ctx.join(child) if wait == "join" else ctx.wait_for("go"))


@job
async def harmless(ctx):
    for name in ("one", "two", "removed"):
        await ctx.step(name, does(name))
    await ctx.effect("reserve", does("reserve"))
    await ctx.step("outer", lambda: ctx.effect("inner", does("inner")))
    await ctx.effect("charge", does("charge"))
    await ctx.wait_for("go")


@job
async def mails(ctx, then: str):
    for order in (2, 3) if is_on("paid") else (1, 2):
        await ctx.effect(f"mail:{order}", does(f"mail:{order}"))
    if then == "wait":
        await ctx.wait_for("go")
    elif ctx.attempt == 1:
        raise tenure.Later(60)


@job
async def skips_what_worked(ctx):
    if not is_on("paid"):
        await ctx.effect("charge", does("charge"))
        raise tenure.Later(60)
    await ctx.effect("ship", does("ship"))
    await ctx.wait_for("go")
    await ctx.effect("thank", does("thank"))


@job
async def patches(ctx):
    await ctx.wait_for("first")
    await ctx.effect("letter", does("letter"))
    await ctx.wait_for("go")


@job
async def has_a_bug(ctx):
    await ctx.effect("charge", does("charge"))
    try:
        raise ZeroDivisionError
    except Exception:
        await ctx.effect("alert", does("alert"))
        raise
