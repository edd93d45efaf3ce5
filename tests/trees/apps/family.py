"""Parents and children of every shape, in both flavours."""

import tenure
from tests.support.harness import HERE, app, signal_test

resumable = app.job(on_interrupt="resume", isolate=False)


@resumable
async def square(ctx, n: int) -> int:
    signal_test("squared", n)
    if (HERE / f"break-{n}").exists():
        raise tenure.Failure(f"{n} is broken.")
    return n * n


@resumable
async def calls(ctx, last: int) -> list[int]:
    found = []
    for n in range(last):
        found.append(await ctx.call(f"square:{n}", square, n))
    return found


@resumable
async def calls_in_a_stage(ctx, last: int) -> list[int]:
    async with ctx.stage("squares", budget=600):
        return [await ctx.call(f"square:{n}", square, n) for n in range(last)]


@resumable
async def joins(ctx, last: int) -> list[str]:
    runs = []
    for n in range(last):
        runs.append(await ctx.start(f"square:{n}", square, n=n))
    return [run.status for run in await ctx.join(*runs)]


@resumable
async def maps(ctx, last: int, tolerate: int | None = 0) -> list[int | None]:
    parts = await ctx.map("squares", square, ({"n": n} for n in range(last)), tolerate=tolerate)
    return [part.result() if part.status == "completed" else None for part in parts]


@resumable
async def levels(ctx, below: int) -> int:
    return 1 + await ctx.call("next", levels, below - 1) if below else 1


@resumable
async def approval(ctx, timeout: float | None = None):
    signal_test("called")
    return await ctx.wait_for("approved", timeout=timeout)


@resumable
async def sleeper(ctx, seconds: float) -> str:
    await ctx.wait_until("nap", seconds)
    return "rested"


@resumable
async def leaves_children(ctx, then: str = "return", below: int = 0) -> str:
    """Starts a line of descendants whose last waits for a signal, and does not join it."""
    signal_test("parent called")
    if below:
        await ctx.start("child", leaves_children, below=below - 1)
    else:
        await ctx.start("child", approval)
    if then == "fail":
        raise tenure.Failure("It gave up.")
    return "returned"
