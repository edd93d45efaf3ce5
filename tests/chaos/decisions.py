"""The fault run's jobs that branch on errors and races, and the one that has undos."""

import asyncio
import contextlib
import random

import httpx

import tenure
from tests.chaos.shop import Service, app, note, piece, resumes, write


@app.job(isolate=False, **resumes)
def checkout(ctx, token: str, refusals: int):
    """A second try would find the supplier willing, and so take the other branch."""
    service = Service(ctx, token)
    try:
        price = ctx.step("quote", lambda: service.quote(refusals=refusals))
    except httpx.HTTPStatusError as error:
        price = f"none: {error.response.status_code}"
    try:
        way = service.effect("card", refusals=refusals) and "card"
    except tenure.NotApplied:
        way = service.effect("wallet") and "wallet"
    note(ctx, token, "path", [price, way])
    ctx.wait_until("packed", 0.3)
    ctx.once("ship", lambda db: write(ctx, db, token, f"by {way}", [0]))


async def first_of(**calls):
    """The names of those that end first, and the tasks of the others."""
    tasks = {asyncio.ensure_future(call): name for name, call in calls.items()}
    done, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return sorted(tasks[task] for task in done), others


@app.job(isolate=False, **resumes)
async def race(ctx, token: str):
    """The losers of both races arrive too, before a replay."""

    async def bid():
        await asyncio.sleep(random.uniform(0, 0.1))

    fastest, others = await first_of(north=ctx.step("north", bid), south=ctx.step("south", bid))
    note(ctx, token, "fastest", fastest)
    await asyncio.gather(*others)
    verdict, others = await first_of(yes=ctx.wait_for("yes"), no=ctx.wait_for("no"))
    note(ctx, token, "verdict", verdict)
    for task in others:
        task.cancel()
    await ctx.wait_for("go")


@app.job(isolate=False, **resumes)
def choose(ctx, token: str):
    child = ctx.start("child", piece.using(delay=random.uniform(0, 2)), token=token, n=0)
    winner = "nobody"
    with contextlib.suppress(tenure.WaitTimeout):
        rivals = {"signals": ["yes", "no"], "children": [child]}
        winner = ctx.first("choice", **rivals, timeout=1.5, cancel_rest=True).signal or "child"
    note(ctx, token, "choice", winner)
    ctx.wait_until("later", 1)


def place_order(ctx, token: str, shop: int, fate: str, refusals: int):
    """Unless its `fate` is to complete, it fails, or waits until it is cancelled or too late."""
    service = Service(ctx, token)

    def release(db, result):
        note(ctx, token, "releasing")
        write(ctx, db, token, "released", [result])

    def refund(key, result):
        service.call("refund", key, refusals=refusals)

    def unbook(key, result):
        service.call("unbook", key, mode="again")

    ctx.once("reserve", lambda db: write(ctx, db, token, "reserved", [shop]) or shop, undo=release)
    service.effect("debit", undo=refund)
    service.effect("book", undo=unbook, idempotent=True)
    if fate == "fail":
        raise tenure.Failure("The order was turned down.")
    ctx.wait_for("go" if fate == "complete" else "never", timeout=3)


order = app.job(name="order", key="order:{shop}", **resumes)(place_order)
shared_order = app.job(name="shared_order", key="order:{shop}", isolate=False, **resumes)(
    place_order
)
