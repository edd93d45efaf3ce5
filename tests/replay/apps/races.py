"""Async jobs whose tasks race."""

# ruff: noqa: F821

import asyncio

from tests.support.harness import app

job = app.job(on_interrupt="resume")


@job
async def voter(ctx):
    await ctx.wait_for("vote")


@job
async def race(ctx, over: str, by: str = "wait", cancel: bool = False):
    async def side(name):
        if over == "signals":
            await ctx.wait_for(name)
        elif over == "timers":
            await ctx.wait_until(name, 600 if name == "approve" else 60)
        elif over == "calls":
            await ctx.call(name, voter.using(key=name))
        elif over == "maps":
            await ctx.map(name, voter.using(key=name), [{}])
        elif over == "joins":
            await ctx.join(await ctx.start(name, voter.using(key=name)))
        else:
            await ctx.step(name, lambda: asyncio.sleep(0.1 if name == "approve" else 0))
        return name

    if not is_on("step removed"):
        await ctx.step("old", does("old"))
    if is_on("step added"):
        await ctx.step("new", lambda: None)
    tasks = [asyncio.create_task(side(name)) for name in ("approve", "reject")]
    if by == "wait":
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winner = next(task for task in tasks if task in done).result()
    else:
        winner = await next(asyncio.as_completed(tasks))
    for task in tasks if cancel else ():
        task.cancel()
    await ctx.effect(f"decide:{winner}", does(winner))
    await ctx.wait_for("go")
    return winner


@job
async def collects(ctx, count: int):
    arrived = []

    async def one(n):
        arrived.append(await ctx.step(f"n:{n}", lambda: asyncio.sleep(n * 7 % 5 / 500, n)))

    await asyncio.gather(*map(one, range(count)))
    first = await ctx.step("first", lambda: arrived)
    await ctx.wait_for("go")
    return first, arrived


@job
async def beside_a_busy_task(ctx):
    beat = asyncio.create_task(asyncio.sleep(600))
    for n in range(20):
        if not is_on("step removed"):
            await ctx.step(f"old:{n}", lambda: None)
        await ctx.step(f"kept:{n}", does("kept"))
    await ctx.wait_for("go")
    beat.cancel()


@job
async def forgets_await(ctx):
    return "yes" if ctx.patched("new") else "no"
