import sqlalchemy as sa

from tests.support.harness import app, signal_test


@app.job(budget=1.5, grace=30, isolate=False)
async def blocked(ctx):
    ctx.defer(lambda: signal_test("cleaned"))
    async with ctx.transaction() as db:
        await db.execute(sa.text("UPDATE one SET n = 2"))
