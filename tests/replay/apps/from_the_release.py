"""Jobs whose runs the last release leaves unfinished."""

# ruff: noqa: F821

import tenure
from tests.support.harness import app

job = app.job(on_interrupt="resume")


@job
async def order(ctx, stops: str):
    await ctx.once("reserve", does(f"{stops}: reserve"))
    async for batch in ctx.batches("items", range(3), size=1):
        await ctx.effect(f"pack:{batch.items[0]}", does(f"{stops}: pack"))
        if stops == "mid-loop" and batch.items == [1] and not is_on("upgraded"):
            raise tenure.Later(600)
        await batch.done()

    def charge(key):
        does(f"{stops}: charge")()
        if stops == "in doubt":
            raise tenure.Later(600)

    name = "pay" if stops == "renamed" and is_on("upgraded") else "charge"
    await ctx.effect(name, charge, verify=lambda key: "found")
    await ctx.wait_for("go")
    await ctx.effect("ship", does(f"{stops}: ship"))


def start(stops):
    return [order.start(each).id for each in stops]
