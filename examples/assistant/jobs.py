"""The agent, and the job that holds one user's conversation."""

import asyncio
import json
import os
from datetime import timedelta

from pydantic_ai import Agent, ModelMessagesTypeAdapter, RunContext, ToolReturnPart
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import tenure
from tenure.pydantic_ai import TenureDurability, effect, effect_key, run_agent

app = tenure.App()


async def pretend(messages, info):
    """Stands in for a model. It buys what you tell it to buy, and writes slowly."""
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        answer = f"{last.content} Tell me if there is anything else that I can do for you today."
    elif last.content.lower().startswith("buy "):
        yield {0: DeltaToolCall("buy", json.dumps({"item": last.content[4:], "euros": 12}))}
        return
    else:
        answer = "I am only a test model, but I can go shopping. Try: buy a teapot"
    for word in answer.split():
        await asyncio.sleep(0.2)
        yield f"{word} "


def ask_the_user(context: RunContext[tenure.AsyncContext], requests, token: str) -> None:
    calls = {call.tool_call_id: call.args_as_dict() for call in requests.approvals}
    context.deps.emit({"approve": calls, "token": token})


agent = Agent(
    os.environ.get("ASSISTANT_MODEL") or FunctionModel(stream_function=pretend),
    name="assistant",
    instructions="You help with shopping. Be brief.",
    deps_type=tenure.AsyncContext,
    capabilities=[
        HandleDeferredToolCalls(ask_the_user, timeout=timedelta(hours=1)),
        TenureDurability(),
    ],
)


@agent.tool_plain(requires_approval=True, metadata=effect())
def buy(item: str, euros: int) -> str:
    """Buys an item with the user's money."""
    with open("orders.jsonl", "a") as shop:  # A real shop would get the key as its reference.
        print(json.dumps({"item": item, "euros": euros, "key": effect_key()}), file=shop)
    return f"I have ordered {item}."


@app.job(key="chat:{user}", on_interrupt="resume", retries=3)
async def chat(ctx: tenure.AsyncContext, user: str, turns: tuple[str, ...] = ()) -> None:
    try:
        text = await ctx.receive("message", type=str, timeout=timedelta(days=1))
    except tenure.WaitTimeout:
        return
    ctx.emit({"user": text})
    history = [each for turn in turns for each in ModelMessagesTypeAdapter.validate_json(turn)]
    result = await run_agent(ctx, "answer", agent, text, deps=ctx, message_history=history)
    # Starting afresh with the last ten turns keeps replays short, however long the chat goes on.
    await ctx.restart(user=user, turns=(*turns[-9:], result.new_messages_json().decode()))
