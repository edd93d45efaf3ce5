import asyncio

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

import tenure
from tenure.pydantic_ai import TenureDurability, effect, effect_key, run_agent
from tests.support.harness import HERE, app, signal_test

agent = Agent(TestModel(), name="payer", capabilities=[TenureDurability()])


@agent.tool_plain(metadata=effect())
async def pay() -> str:
    signal_test("paying", effect_key())
    while not (HERE / "paid").exists():
        await asyncio.sleep(0.02)
    return "paid"


@app.job(on_interrupt="resume")
def blocking(ctx: tenure.Context) -> str:
    answer = run_agent(ctx, "answer", agent, "Go").output
    ctx.wait_for("end")
    return answer


@app.job(on_interrupt="resume")
async def awaiting(ctx: tenure.AsyncContext) -> str:
    answer = (await run_agent(ctx, "answer", agent, "Go")).output
    await ctx.wait_for("end")
    return answer
