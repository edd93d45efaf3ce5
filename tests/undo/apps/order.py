"""An order. The outside world is a file of lines, and the stock is a table."""

import inspect

import sqlalchemy as sa

import tenure
from tests.support.harness import HERE, app, nap, signal_test

script = {}
"""By an outside call's name: what its next tries raise, before they are applied."""


async def hang(ctx, here, place):
    """Only the first attempt that comes here waits to be killed."""
    if here == place and not (HERE / ctx.run_id).exists():
        (HERE / ctx.run_id).touch()
        signal_test("hanging")
        await nap(3600)


def outside(ctx, name, place=""):
    async def call(key, *result):
        if script.get(name):
            raise script[name].pop(0)
        await hang(ctx, f"before {name}", place)
        signal_test("world", " ".join([ctx.run_id, key, name, *result]))
        await hang(ctx, f"after {name}", place)
        return f"{name}-id"

    return call


def verifier(name):
    def verify(key):
        if not (HERE / "world").exists() or key not in (HERE / "world").read_text():
            raise tenure.NotApplied
        return f"{name}-id"

    return verify


def stock(ctx, change, place=""):
    async def move(db, *result):
        row = {"run": ctx.run_id, "change": change}
        await db.execute(sa.text("INSERT INTO stock VALUES (:run, :change)"), row)
        if script.get(change):
            raise script[change].pop(0)
        if result:
            signal_test("world", f"{ctx.run_id} - release {result[0]}")
        await hang(ctx, "in release" if result else "in reserve", place)
        return "shelf"

    return move


async def take_payment(ctx, policy="verify", place=""):
    options = {"verify": verifier("charge")} if policy == "verify" else {}
    await ctx.once("reserve", stock(ctx, -1, place), undo=stock(ctx, 1, place))
    await ctx.effect(
        "charge",
        outside(ctx, "charge", place),
        undo=outside(ctx, "refund", place),
        idempotent=policy == "idempotent",
        **options,
    )


@app.job(key="order:{number}", on_interrupt="resume", isolate=False, grace=1, budget=600)
async def order(ctx, number: int = 0, then: str = "ship", policy: str = "verify", place: str = ""):
    await take_payment(ctx, policy, place)
    await hang(ctx, "paid", place)
    if then == "wait":
        await ctx.wait_for("approved")
    elif then == "fail":
        raise tenure.Failure("Turned down.")
    elif then == "raise":
        raise KeyError("lost")
    elif then == "sleep":
        await ctx.sleep(1000)
    await ctx.effect("ship", outside(ctx, "ship"))


@app.job(on_interrupt="resume", retries=1)
async def retried(ctx):
    await take_payment(ctx)
    if ctx.attempt == 1:
        raise KeyError("once")
    await ctx.wait_until("pause", 60)


@app.job(on_interrupt="resume")
async def parent(ctx, own_undo: bool = True):
    if own_undo:
        await ctx.effect("book", outside(ctx, "book"), undo=outside(ctx, "unbook"))
    await ctx.call("order", order, then="wait")


@app.job(on_interrupt="resume")
async def fickle(ctx):
    if script.get("detour"):
        await ctx.effect("detour", outside(ctx, "detour"))
    if script.get("return"):
        return
    await take_payment(ctx)
    await ctx.wait_for("approved")


@app.job(on_interrupt="resume")
async def two_providers(ctx):
    for provider in ("first", "second"):
        try:
            await ctx.effect("pay", outside(ctx, provider), undo=outside(ctx, f"refund-{provider}"))
            break
        except tenure.NotApplied:
            continue
    raise tenure.Failure("Turned down.")


@app.job(on_interrupt="resume")
async def with_a_client(ctx):
    is_open = True
    try:
        with ctx.stage("pay", budget=5):
            await ctx.effect(
                "charge",
                lambda key: "x" * 5000,
                undo=lambda key, paid: [is_open, len(paid), ctx.remaining > 5],
            )
        raise tenure.Failure("Turned down.")
    finally:
        is_open = False


@app.job(on_interrupt="resume")
async def misused(ctx, how: str):
    async def undoable():
        await ctx.effect("charge", outside(ctx, "charge"), undo=outside(ctx, "refund"))

    if how == "a step":
        await ctx.step("outer", undoable)
    async for batch in ctx.batches("all", [1]):
        await undoable()
        await batch.done()


@app.job
async def not_resumable(ctx):
    await take_payment(ctx)


@app.job
def told(ctx, what: str):
    pass


@app.job(key="inbox")
def inbox(ctx):
    raise tenure.Later(3600)


@app.job(on_interrupt="resume")
async def tells(ctx):
    async def refund(key, result):
        await outside(ctx, "refund")(key, result)
        await start("undone")

    is_async = inspect.iscoroutinefunction(refund)
    start, send = (told.astart, inbox.asend) if is_async else (told.start, inbox.send)
    ctx.defer(lambda: told.start("deferred"))
    try:
        try:
            await ctx.effect("charge", outside(ctx, "charge"), undo=refund)
            raise tenure.Failure("Turned down.")
        except BaseException:
            await start("failed")
            raise
        finally:
            await send("over")
    finally:
        await start("over")
