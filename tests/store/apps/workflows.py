"""Workflows that record a step as soon as the test lets them."""

from tests.support.harness import app, idle_until, signal_test


@app.job(isolate=False, on_interrupt="resume")
async def workflow(ctx, number: int) -> int:
    signal_test("began", number)
    await idle_until("go")
    total = 0
    for step in range(3):
        total += await ctx.step(f"step:{step}", lambda: number)
        signal_test("recorded", f"{number} {step}")
    return total
