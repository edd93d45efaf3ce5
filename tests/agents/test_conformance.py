"""Pydantic AI's own suite for durable engines, in `def` and `async def` jobs."""

import asyncio

import pytest

import tenure

pytest.importorskip("pydantic_ai")

from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from tenure.pydantic_ai import TenureDurability, run_agent


class Engine:
    """The job puts itself back after its agent, so that each recovery is a real replay."""

    name = "Tenure"

    def __init__(self, sandbox, flavour, options):
        self._sandbox, self._options = sandbox, options

        def blocking(ctx: tenure.Context, prompt: str):
            try:
                self._output = run_agent(ctx, "agent", self._agent, prompt).output
            except Exception as error:
                self._output = error
            raise tenure.Later(3600)

        async def awaiting(ctx: tenure.AsyncContext, prompt: str):
            try:
                self._output = (await run_agent(ctx, "agent", self._agent, prompt)).output
            except Exception as error:
                self._output = error
            raise tenure.Later(3600)

        function = blocking if flavour == "def" else awaiting
        self._job = sandbox.app.job(name="converse", on_interrupt="resume")(function)

    def durability(self):
        return TenureDurability(**self._options)

    async def run(self, agent, prompt):
        self._agent = agent
        return await self._work(self._job.start(prompt))

    async def recover(self, run, *, after=None):
        for name in run.units[after:] if after else ():
            self._sandbox.sql("DELETE FROM tenure_records WHERE name = :name", name=name)
        return await self._work(self._sandbox.app.get(run.id).wake())

    async def _work(self, run):
        self._output = RuntimeError("The agent did not end.")
        await asyncio.to_thread(self._sandbox.work)
        records = self._sandbox.sql("SELECT name, state FROM tenure_records ORDER BY ordinal")
        return EngineRun(
            run.id,
            self._output,
            units=[name for name, state in records if state == "done"],
            failed=[name for name, state in records if state == "raised"],
        )


class TestTenure(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture(params=["def", "async def"])
    def engine(self, request, sandbox):
        # The model of this one test cannot stream.
        streams = request.node.originalname != "test_concurrent_units_keep_their_results"
        return Engine(sandbox, request.param, {} if streams else {"event_stream_handler": None})
