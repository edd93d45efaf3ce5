"""Read by mypy and pyright, and never run. A comment names the error that its line must give."""

from datetime import date
from decimal import Decimal
from typing import Any, assert_type

import tenure
from tenure.testing import Sandbox

app = tenure.App()


@app.job(key="shop:{shop}")
def load(ctx: tenure.Context, shop: int, path: str = "") -> dict[str, int]:
    for batch in ctx.batches("rows", ["a"]):
        assert_type(batch.items, list[str])
    return {}


@app.job
async def fetch(ctx: tenure.AsyncContext, url: str) -> list[str]:
    async for batch in ctx.batches("rows", [1]):
        assert_type(batch.items, list[int])
    return []


def price() -> Decimal:
    return Decimal(19)


async def later(*given: object) -> date:
    return date.today()


@app.job
def records(ctx: tenure.Context) -> None:
    assert_type(ctx.step("a", price), Decimal)
    assert_type(ctx.once("b", lambda db: db.closed), bool)
    assert_type(ctx.effect("c", lambda key: key.encode(), idempotent=True), bytes)
    assert_type(ctx.wait_for("d", type=date), date)
    assert_type(ctx.wait_for("e", type=list[int]), list[int])
    assert_type(ctx.wait_for("f"), Any)
    load.start(ctx.step("g", price))  # arg-type


@app.job
async def async_records(ctx: tenure.AsyncContext) -> None:
    assert_type(await ctx.step("a", price), Decimal)
    assert_type(await ctx.step("b", later), date)
    assert_type(await ctx.step("c", lambda: later()), date)
    assert_type(await ctx.once("d", later), date)
    assert_type(await ctx.effect("e", later), date)
    assert_type(await ctx.effect("f", lambda key: key.encode()), bytes)
    assert_type(await ctx.wait_for("g", type=date), date)


assert_type(load.start(1).wait().result(), dict[str, int])
assert_type(load.using(owner="ana").start(shop=1).result(), dict[str, int])
assert_type(fetch.start("u").result(), list[str])
assert_type(Sandbox(app).run(load, 1).result(), dict[str, int])
load.start(shop="1")  # arg-type
load.start()  # call-arg
load.using(owner="ana").start(shop="1")  # arg-type
load.using(owner="ana").start(shop=1, colour=2)  # call-arg
load.using(owner=7)  # arg-type
fetch.using(priority=1).start(1)  # arg-type


async def main() -> None:
    run = await fetch.astart("u")
    assert_type(await (await run.await_end()).aresult(), list[str])
    await fetch.astart(1)  # arg-type


def errors_carry_runs(busy: tenure.AlreadyRunning, failed: tenure.ChildFailed) -> None:
    assert_type(busy.run, tenure.Run[Any] | None)
    assert_type(failed.run, tenure.Run[Any])
