"""A job whose effect goes by another name while the flag `renamed` is on."""

# ruff: noqa: F821

from tests.support.harness import app


@app.job(on_interrupt="resume")
async def subscribe(ctx):
    await ctx.effect("pay" if is_on("renamed") else "charge", does("charge"))
    await ctx.wait_for("go")
    await ctx.wait_for("again")
