"""A resource's life, in the test's own process."""

import asyncio
import contextlib
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenure
from tenure.testing import Sandbox

pytestmark = pytest.mark.databases("sqlite")


def test_they_open_at_first_use_and_close_in_reverse_with_the_sandbox():
    app, events = tenure.App(), []

    @app.resource
    def files():
        events.append("files")
        yield "files"
        events.append("files closed")

    @app.resource
    async def model():
        events.append(f"model from {await files.aget()}")
        yield "model"
        events.append("model closed")

    @app.job
    async def predict(ctx):
        return await asyncio.gather(model.aget(), model.aget())

    for _ in range(2):
        with Sandbox(app) as sandbox:
            assert events == []
            assert [sandbox.run(predict).result() for _ in "ab"] == [["model", "model"]] * 2
        assert events == ["files", "model from files", "model closed", "files closed"]
        events.clear()


def test_an_override_lasts_as_long_as_its_sandbox():
    app = tenure.App()

    @app.resource
    def model():
        yield "real"

    @app.job
    async def predict(ctx):
        return [model.get(), await model.aget()]

    with Sandbox(app) as sandbox:
        sandbox.override(model, None)
        assert sandbox.run(predict).result() == [None, None]
        with pytest.raises(tenure.InvalidArguments, match=r"@app\.resource"):
            sandbox.override("model", None)
    with pytest.raises(tenure.InvalidArguments, match="inside the sandbox"):
        sandbox.override(model, None)
    with Sandbox(app) as sandbox:
        assert sandbox.run(predict).result() == ["real", "real"]


@pytest.mark.parametrize(
    ("work", "deadline", "reason"),
    [(0, None, None), (6, None, "stage_budget"), (11, None, "budget"), (0, 50, "deadline")],
)
def test_opening_stops_budgets_but_not_a_deadline(sandbox, work, deadline, reason):
    @sandbox.app.resource
    def model():
        sandbox.advance(100)
        yield

    @sandbox.app.job(budget=10)
    def predict(ctx):
        with ctx.stage("predict", budget=5):
            model.get()
            sandbox.advance(work)
            ctx.check()

    job = predict.using(deadline=deadline) if deadline else predict
    assert sandbox.run(job).reason == reason


def test_a_retry_opens_it_again_and_has_its_whole_budget(sandbox):
    errors = [ConnectionError()]

    @sandbox.app.resource
    def client():
        sandbox.advance(100)
        if errors:
            raise errors.pop()
        yield "connected"

    @sandbox.app.job(budget=10, retries=1, retry_on=ConnectionError)
    def call(ctx):
        return client.get()

    assert sandbox.run(call).result() == "connected"


def test_nothing_of_the_first_run_gets_into_it(sandbox):
    tenant = contextvars.ContextVar("tenant", default=None)

    @sandbox.app.resource
    def cache():
        yield tenant.get()

    @sandbox.app.job
    def read(ctx):
        tenant.set("acme")
        return [cache.get()]

    assert sandbox.run(read).result() == [None]


def test_outside_a_job_threads_share_one_and_each_loop_has_its_own(sandbox):
    events = []

    @sandbox.app.resource
    def model():
        yield object()

    @sandbox.app.resource
    async def client():
        yield asyncio.get_running_loop()
        events.append("closed")

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: model.get(), range(50)))) == 1
    assert asyncio.run(client.aget()) is not asyncio.run(client.aget())
    assert events == ["closed", "closed"]


def test_a_cancelled_caller_does_not_cancel_the_opening(sandbox):
    opened = []

    @sandbox.app.resource
    async def client():
        opened.append(await asyncio.sleep(0.05))
        yield "connected"

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.aget(), 0.001)
        return await client.aget()

    assert (asyncio.run(main()), len(opened)) == ("connected", 1)


def test_one_whose_task_fails_is_logged_and_opened_again(sandbox, caplog):
    @sandbox.app.resource
    async def client():
        async def read():
            await dropped.wait()
            raise ConnectionError

        dropped = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            reader = tasks.create_task(read())
            yield dropped
            reader.cancel()

    async def main():
        (first := await client.aget()).set()
        await asyncio.sleep(0.01)
        return first is await client.aget()

    assert asyncio.run(main()) is False
    assert "The resource client failed" in caplog.text


def test_mistakes_are_named(sandbox):
    app = sandbox.app

    def takes_one(ctx):
        yield

    @app.resource
    def hen():
        yield egg.get()

    @app.resource
    def egg():
        yield hen.get()

    @app.resource(timeout=0.01)
    async def client():
        yield await asyncio.Future()

    for function in (lambda: 1, contextlib.contextmanager(takes_one), takes_one, 300):
        with pytest.raises(tenure.InvalidArguments, match="A resource must be a function"):
            app.resource(function)
    with pytest.raises(tenure.InvalidArguments, match="timeout must be more than zero"):
        app.resource(timeout=0)
    with pytest.raises(tenure.Misuse, match="hen needs egg needs hen"):
        hen.get()
    with pytest.raises(tenure.Misuse, match=r"await client.aget\(\)"):
        client.get()
    with pytest.raises(TimeoutError, match=r"client did not open within 0\.01 s"):
        asyncio.run(client.aget())
