import contextlib
import random

import tenure
from tests.support.harness import app, idle_until, signal_test

OPTIONS = {"on_interrupt": "resume", "retries": 1, "keep": tenure.Keep(result=3600)}


def lines(numbers):
    return b"".join(b"%d\n" % number for number in numbers)


def noise(size):
    return random.Random(size).randbytes(size)


@app.job(**OPTIONS)
async def whole(ctx, size: int):
    async with ctx.file("noise.bin") as out:
        await out.write(noise(size))


@app.job(**OPTIONS)
async def around_a_loop(ctx, trouble: str):
    async with ctx.file("rows.csv") as out:
        async for batch in ctx.batches("rows", range(30), size=10):
            await out.write(lines(batch.items))
            await batch.done()
            if trouble == "in the loop" and ctx.attempt == 1:
                raise OSError
        if trouble == "before the close" and ctx.attempt == 1:
            raise OSError
    if trouble == "after the close" and ctx.attempt == 1:
        raise OSError
    if trouble == "a wait":
        await ctx.wait_until("later", 60)


@app.job(**OPTIONS)
async def around_steps(ctx, trouble: str):
    async with ctx.file("rows.csv") as out:

        async def write_ten(first):
            await out.write(lines(range(first, first + 10)))

        for first in (0, 10, 20):
            await ctx.step(f"rows:{first}", lambda first=first: write_ten(first))
            if trouble == "in the loop" and ctx.attempt == 1:
                raise OSError
    if trouble == "after the close" and ctx.attempt == 1:
        raise OSError
    if trouble == "a wait":
        await ctx.wait_until("later", 60)


@app.job(**OPTIONS)
async def in_parts(ctx, inside: bool = False, fail_at: int = -1):
    async for batch in ctx.batches("rows", range(30), size=10):
        if inside:
            with contextlib.suppress(KeyError):
                async with batch.transaction(), batch.file("rows.csv") as out:
                    await out.write(b"rolled back\n")
                    raise KeyError
            async with batch.transaction(), batch.file("rows.csv") as out:
                await out.write(lines(batch.items))
            continue
        async with batch.file("rows.csv") as out:
            await out.write(lines(batch.items))
        if fail_at in batch.items and FAILING:
            raise tenure.Failure("Not now.")
        await batch.done()


FAILING = [True]


@app.job(**OPTIONS)
async def held(ctx):
    """The first attempt stops in its second batch, with a part half written."""
    async for batch in ctx.batches("rows", range(30), size=10):
        out = await batch.file("rows.csv")
        await out.write(lines(batch.items))
        if ctx.attempt == 1 and 10 in batch.items:
            await out.write(noise(600_000))
            signal_test("held")
            await idle_until("go on")
            try:
                await out.write(noise(600_000))
                await batch.done()
            finally:
                signal_test("thawed")
        else:
            await batch.done()
