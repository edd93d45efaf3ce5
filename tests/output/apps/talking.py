import logging

from tests.support.harness import app, idle_until, signal_test, wait_for_test


@app.job(on_interrupt="resume")
async def export(ctx):
    """The first attempt stalls in its second batch, and then carries on as if it held the run."""
    ctx.emit("begin")
    async for batch in ctx.batches("rows", range(6), size=2):
        for row in batch.items:
            ctx.emit(row)
        await batch.file("rows").write(bytes(batch.items))
        if ctx.attempt == 1 and batch.items == [2, 3]:
            logging.getLogger("export").warning("half way")
            ctx.defer(lambda: signal_test("left"))
            await idle_until("go")
            ctx.emit("stale")
        await batch.done()
    ctx.emit("waiting")
    await ctx.wait_until("later", 0.1)
    ctx.emit("end")


@app.job
async def in_a_transaction(ctx):
    async with ctx.transaction():
        ctx.emit("inside")
        await idle_until("go")


@app.job
def greet(ctx):
    logging.getLogger("greet").warning("one \N{SNOWMAN}")
    ctx.emit("hello \x1b[2J")
    wait_for_test("go")
    logging.getLogger("greet").warning("two")
    ctx.emit({"done": True})
    return 7
