"""Jobs that take messages, race, and restart."""

import tenure
from tests.support.harness import app

heard = []
"""Each message, added by a step, so once for each receipt."""
keys = []


async def hear(ctx, name, **options):
    value = await ctx.receive(name, **options)
    await ctx.step(f"heard:{name}", lambda: heard.append(value))
    return value


@app.job(key="user:{user}", on_interrupt="resume")
async def listen(ctx, user: int, turns: int = 1, timeout: float | None = None):
    values = [await hear(ctx, f"message:{turn}", timeout=timeout) for turn in range(turns)]
    if "fail" in values:
        raise tenure.Failure("It was told to.")
    return values


@app.job(on_interrupt="resume")
async def keyless(ctx, turns: int = 1):
    return [await hear(ctx, f"message:{turn}") for turn in range(turns)]


@app.job(key="user:{user}")
async def deaf(ctx, user: int):
    return "heard nothing"


@app.job(key="user:{user}", on_interrupt="resume")
async def chat(ctx, user: int, rounds: int = 0):
    for turn in range(2):
        if await hear(ctx, f"message:{turn}") == "bye":
            return rounds
    await ctx.effect("note", keys.append)
    await ctx.restart(user, rounds=rounds + 1)


@app.job(on_interrupt="resume")
async def numbers(ctx):
    found = []
    for turn in range(3):
        try:
            found.append(await ctx.receive(f"number:{turn}", type=int, timeout=60))
        except (tenure.InvalidArguments, tenure.WaitTimeout) as error:
            found.append(type(error).__name__)
    await ctx.wait_until("pause", 1)
    return found


@app.job(on_interrupt="resume")
async def slow(ctx, seconds: float, fail: bool = False):
    await ctx.wait_until("work", seconds)
    if fail:
        raise tenure.Failure("No stock.")
    return seconds


@app.job(on_interrupt="resume")
async def decide(ctx, delays: tuple[float, ...] = (), cancel_rest: bool = False):
    children = [await ctx.start(f"child:{n}", slow, each) for n, each in enumerate(delays)]
    won = await ctx.first(
        "decision",
        signals=["approved", "rejected"],
        children=children,
        message=True,
        timeout=3 * 86400,
        cancel_rest=cancel_rest,
    )
    await ctx.wait_until("pause", 0)
    return won.signal, won.child and won.child.result(), won.value


@app.job(key="user:{user}", on_interrupt="resume")
async def booking(ctx, user: int, child: bool = False):
    if child:
        await ctx.start("child", slow, 60)
    else:
        await ctx.effect("book", str, undo=lambda key, result: None)
    return [await hear(ctx, f"message:{turn}") for turn in range(2)]
