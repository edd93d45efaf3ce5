"""Agents in jobs: what is recorded, what is an effect, approvals, and the text as output."""

import asyncio
import json
from datetime import timedelta

import pytest

import tenure

pytest.importorskip("pydantic_ai")

from pydantic_ai import Agent, FunctionToolset, ModelResponse, TextPart, Tool, ToolReturnPart
from pydantic_ai.capabilities import HandleDeferredToolCalls, Instrumentation, SetToolMetadata
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel as Canned

from tenure.pydantic_ai import TenureDurability, effect, effect_key, run_agent


class Script:
    """A model that calls some tools at once, and then says what they returned."""

    def __init__(self, *tools):
        self.tools, self.requests, self.breaks = tools, 0, 0
        self.model = FunctionModel(stream_function=self._stream)

    async def _stream(self, messages, info):
        self.requests += 1
        results = [part for part in messages[-1].parts if isinstance(part, ToolReturnPart)]
        if self.tools and not results:
            # As with a real model, each answer has new ids.
            yield {
                index: DeltaToolCall(tool, json.dumps({}), tool_call_id=f"{self.requests}-{index}")
                for index, tool in enumerate(self.tools)
            }
            return
        yield "Got"
        if self.breaks:
            self.breaks -= 1
            raise ModelHTTPError(503, "script")
        for result in results:
            yield f" {result.content}"


def agent_of(model, *tools, capabilities=(), **options):
    capabilities = [*capabilities, TenureDurability(**options)]
    return Agent(model, name="helper", tools=tools, capabilities=capabilities)


@pytest.fixture(params=["def", "async def"])
def job_of(request, sandbox):
    def make(agent, *, then_wait=False, retries=0, **options):
        def blocking(ctx: tenure.Context):
            answer = run_agent(ctx, "answer", agent, "Go", deps=ctx, **options).output
            if then_wait:
                ctx.wait_for("end")
            return answer

        async def awaiting(ctx: tenure.AsyncContext):
            answer = (await run_agent(ctx, "answer", agent, "Go", deps=ctx, **options)).output
            if then_wait:
                await ctx.wait_for("end")
            return answer

        function = blocking if request.param == "def" else awaiting
        return sandbox.app.job(name="ask", on_interrupt="resume", retries=retries)(function)

    return make


def said(run):
    return "".join(item.value for item in run.output())


class Till:
    def __init__(self):
        self.keys, self.errors, self.tokens = [], [], []

    def pay(self) -> str:
        self.keys.append(effect_key())
        if self.errors:
            raise self.errors.pop()
        return "paid"

    def ask(self, ctx, requests, token):
        self.tokens.append((token, requests.approvals[0].tool_call_id))

    def answer(self, run, approved):
        token, call = self.tokens[-1]
        run.signal(token, {"approvals": {call: approved}})


@pytest.fixture
def till():
    return Till()


def test_a_replay_asks_no_model_and_calls_no_tool_again(sandbox, job_of):
    calls = []

    async def slow() -> str:
        await asyncio.sleep(0.02)
        calls.append("slow")
        return "slow"

    def quick() -> int:
        calls.append("quick")
        return len(calls)

    script = Script("slow", "quick", "quick")
    run = sandbox.run(job_of(agent_of(script.model, slow, quick), then_wait=True))
    first = said(run)
    run.signal("end")
    sandbox.work()

    assert run.refresh().result() == first == said(run)
    assert first.startswith("Got slow ") and len(set(first.split())) == 4
    assert (script.requests, sorted(calls)) == (2, ["quick", "quick", "slow"])


def test_an_answer_that_broke_off_is_withdrawn(sandbox, job_of, till):
    script = Script("pay")
    script.breaks = 1
    run = sandbox.run(job_of(agent_of(script.model, Tool(till.pay, metadata=effect())), retries=1))

    assert (run.attempt, run.result(), said(run)) == (2, "Got paid", "Got paid")
    assert (script.requests, len(till.keys)) == (3, 1)


@pytest.mark.slow
def test_an_agent_can_be_cut_anywhere(sandbox, job_of, till):
    paid = set()

    def pay() -> str:
        paid.add(effect_key())
        return "paid"

    def check(run):
        assert (run.result(), said(run), len(paid)) == ("Got paid", "Got paid", 1)

    agent = agent_of(Script("pay").model, Tool(pay, metadata=effect(idempotent=True)))
    sandbox.assert_interruptible(job_of(agent), {}, check=check, reset=paid.clear)


def test_a_deploy_may_change_the_model(sandbox, job_of, till):
    old, new = Script("pay"), Script("pay")
    agent = agent_of(old.model, Tool(till.pay, metadata=effect()), models={"new": new.model})
    run = sandbox.run(job_of(agent, then_wait=True))
    run.signal("end")
    agent.model = "new"
    sandbox.work()

    assert (run.refresh().result(), new.requests, len(till.keys)) == ("Got paid", 0, 1)


def test_a_structured_answer_and_its_history_come_back_the_same(sandbox):
    agent = Agent(Canned(), name="lists", output_type=list[int], capabilities=[TenureDurability()])
    seen = []

    @sandbox.app.job(on_interrupt="resume")
    async def twice(ctx: tenure.AsyncContext):
        first = await run_agent(ctx, "first", agent, "One", timeout=600)
        second = await run_agent(ctx, "second", agent, "Two", message_history=first.all_messages())
        seen.append((second.output, first.run_id, second.run_id, second.response))
        await ctx.wait_for("end")

    sandbox.run(twice).signal("end")
    sandbox.work()

    assert seen[0] == seen[1] and seen[0][0] == [0] and seen[0][1] != seen[0][2]


class TestEffects:
    def test_a_person_settles_a_doubt(self, sandbox, job_of, till):
        till.errors = [TimeoutError()]
        agent = agent_of(Script("pay").model, Tool(till.pay, metadata=effect()))
        run = sandbox.run(job_of(agent, retries=3))
        assert (run.status, run.reason) == ("needs_review", "effect_uncertain")

        (doubt,) = run.effects()
        assert doubt.name.endswith(":pay") and [doubt.key] == till.keys
        run.resolve(doubt.name, applied=True, result="by hand", by="olga")
        run.recover("resume", by="olga")
        sandbox.work()
        assert (run.refresh().result(), len(till.keys)) == ("Got by hand", 1)

    @pytest.mark.parametrize("is_async", [False, True])
    def test_verify_settles_a_doubt(self, sandbox, job_of, till, is_async):
        def found(key):
            return f"found:{key in till.keys}"

        async def found_later(key):
            return found(key)

        till.errors = [TimeoutError()]
        tool = Tool(till.pay, metadata=effect(verify=found_later if is_async else found))
        agent = agent_of(Script("pay").model, tool, capabilities=[Instrumentation()])
        run = sandbox.run(job_of(agent, retries=1))

        assert (run.result(), len(till.keys)) == ("Got found:True", 1)

    def test_each_call_keeps_a_key_of_its_own(self, sandbox, job_of, till):
        till.errors = [TimeoutError()]
        marked = SetToolMetadata(tools=["pay"], **effect(idempotent=True))
        agent = agent_of(Script("pay", "pay").model, till.pay, capabilities=[marked])
        run = sandbox.run(job_of(agent, retries=1))

        assert run.result() == "Got paid paid"
        assert len(till.keys) > len(set(till.keys)) == 2

    @pytest.mark.slow
    def test_an_mcp_servers_tool_can_be_one(self, sandbox, job_of):
        server = pytest.importorskip("fastmcp").FastMCP()
        from pydantic_ai.mcp import MCPToolset

        server.tool(lambda: "paid", name="pay")
        agent = Agent(
            Script("pay").model,
            name="helper",
            toolsets=[MCPToolset(server, id="till")],
            capabilities=[SetToolMetadata(tools=["pay"], **effect()), TenureDurability()],
        )
        run = sandbox.run(job_of(agent))

        assert (run.result(), len(run.effects())) == ("Got paid", 1)

    def test_one_that_cannot_be_recorded_is_refused(self, sandbox, job_of):
        calls = []

        async def pay() -> None:
            calls.append("pay")

        paying = agent_of(Canned(), Tool(pay, metadata=effect()))

        async def delegate() -> str:
            return (await paying.run("Go")).output

        with pytest.raises(tenure.Misuse, match="'pay' is an effect"):
            asyncio.run(delegate())
        run = sandbox.run(job_of(agent_of(Canned(), delegate)))
        assert (run.reason, calls) == ("misuse", [])

    def test_a_step_has_no_key(self, sandbox, job_of, till):
        assert sandbox.run(job_of(agent_of(Canned(), till.pay))).reason == "misuse"


class TestApprovals:
    @pytest.fixture
    def run(self, sandbox, job_of, till):
        approval = HandleDeferredToolCalls(till.ask, timeout=timedelta(days=1))
        tool = Tool(till.pay, requires_approval=True)
        job = job_of(agent_of(Script("pay").model, tool, capabilities=[approval]))
        job.start()
        (run,) = sandbox.work()
        assert (run.status, till.keys) == ("waiting", [])
        return run

    def test_an_approved_call_is_one_effect(self, sandbox, run, till):
        till.answer(run, True)
        sandbox.work()

        assert (run.refresh().result(), len(till.tokens)) == ("Got paid", 1)
        assert [each.key for each in run.effects()] == till.keys != []

    def test_a_refused_call_is_not_made(self, sandbox, run, till):
        till.answer(run, False)
        sandbox.work()

        assert "denied" in run.refresh().result() and till.keys == []

    def test_silence_is_a_refusal(self, sandbox, run, till):
        sandbox.advance(timedelta(days=2))
        sandbox.work()

        assert "Nobody answered" in run.refresh().result() and till.keys == []


class TestDelegating:
    def test_an_agent_in_a_tool_is_part_of_its_step_and_says_nothing(self, sandbox, job_of):
        inner = Script()

        async def delegate() -> str:
            return (await agent_of(inner.model).run("Go")).output.lower()

        run = sandbox.run(job_of(agent_of(Script("delegate").model, delegate), then_wait=True))
        run.signal("end")
        sandbox.work()

        assert (run.refresh().result(), said(run), inner.requests) == ("Got got", "Got got", 1)

    def test_outside_a_step_it_has_records_of_its_own(self, sandbox, job_of, till):
        inner = Script("pay")
        paying = agent_of(inner.model, Tool(till.pay, metadata=effect()))

        async def delegate() -> str:
            return (await paying.run("Go")).output

        outer = agent_of(Script("delegate", "delegate").model, Tool(delegate, durable=False))
        run = sandbox.run(job_of(outer, then_wait=True))
        run.signal("end")
        sandbox.work()

        assert run.refresh().result() == "Got Got paid Got paid"
        assert (inner.requests, len(till.keys)) == (4, 2)


@pytest.mark.parametrize("job_of", ["def"], indirect=True)  # An async job's task is cancelled.
def test_a_cancel_stops_a_request_that_is_under_way(sandbox, job_of):
    async def hang(messages, info):
        await asyncio.to_thread(run.cancel)
        await asyncio.sleep(60)
        yield "Too late"

    run = job_of(agent_of(FunctionModel(stream_function=hang))).start()
    sandbox.work()

    assert (run.refresh().status, said(run)) == ("cancelled", "")


def test_a_pause_between_polls_of_a_model_holds_no_worker(sandbox, job_of):
    class Background(FunctionModel):
        def continuation_delay(self, response):
            return 3600

    answers = [
        ModelResponse([TextPart("Done")]),
        ModelResponse([], state="suspended", provider_response_id="1"),
    ]
    job_of(agent_of(Background(lambda *_: answers.pop()), event_stream_handler=None)).start()
    (run,) = sandbox.work()
    assert run.status == "waiting"
    sandbox.advance(3601)
    sandbox.work()

    assert (run.refresh().result(), said(run)) == ("Done", "")


def test_a_handler_of_your_own_is_given_each_event_once(sandbox, job_of):
    async def kinds(ctx, events):
        async for event in events:
            ctx.deps.emit(event.event_kind)

    agent = agent_of(Script("look").model, Tool(lambda: 1, name="look"), event_stream_handler=kinds)
    run = sandbox.run(job_of(agent, then_wait=True))
    before = [item.value for item in run.output()]
    run.signal("end")
    sandbox.work()

    assert [item.value for item in run.output()] == before
    assert before.count("function_tool_result") == 1 and "part_delta" in before


def test_outside_a_job_the_agent_runs_as_usual_and_need_not_stream():
    agent = agent_of(FunctionModel(lambda *_: ModelResponse([TextPart("Hello")])))
    assert asyncio.run(agent.run("Go")).output == "Hello"


def test_an_agent_without_the_capability_is_refused(sandbox, job_of):
    run = sandbox.run(job_of(Agent(Canned())))
    assert run.reason == "misuse"


def test_tools_added_for_one_run_are_refused(sandbox, job_of):
    calls = []
    tools = FunctionToolset([Tool(lambda: calls.append(1), name="look")], id="late")
    run = sandbox.run(job_of(agent_of(Canned()), toolsets=[tools]))
    assert (run.status, calls) == ("failed", [])
