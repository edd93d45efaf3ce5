"""Signals, waking and children over HTTP."""

import contextlib

import pytest

from tests.web.support import Served


@pytest.fixture
def served(sandbox):
    with contextlib.ExitStack() as stack:
        yield Served(stack, sandbox.app)


def resumable(sandbox, function):
    return sandbox.app.job(name="parent", on_interrupt="resume")(function).using(owner="ana")


def test_an_operator_signals_a_run_once_and_its_owner_may_not(sandbox, served):
    run = sandbox.run(resumable(sandbox, lambda ctx: ctx.wait_for("a/b")))
    path = f"/api/runs/{run.id}/signals/a%2Fb"
    assert served.ana.get(f"/api/runs/{run.id}").json()["status"] == "waiting"
    assert 'tenure_waiting{job_name="parent"} 1.0' in served.olga.get("/metrics").text
    answers = [
        client.post(path, json={"value": value}).status_code
        for client, value in ((served.ana, 1), (served.olga, 2), (served.olga, 2), (served.olga, 3))
    ]
    sandbox.work()
    assert (answers, run.result()) == ([403, 200, 200, 409], 2)


def test_an_operator_ends_a_wait_for_a_time(sandbox, served):
    run = resumable(sandbox, lambda ctx: ctx.wait_until("nap", 3600)).start()
    sandbox.work()
    assert served.olga.post(f"/api/runs/{run.id}/wake").json()["status"] == "pending"
    assert run.history()[-1].by == "olga"


def test_children_come_in_pages_of_those_that_the_caller_may_read(sandbox, served):
    child = sandbox.app.job(name="child")(lambda ctx: None)

    def parent(ctx):
        ctx.start("secret", child.using(owner="bob"))
        ctx.map("own", child, [{}] * 3)

    run = sandbox.run(resumable(sandbox, parent))
    path = f"/api/runs/{run.id}/children"
    first = served.ana.get(path, params={"limit": 2, "status": "completed"})
    rest = served.ana.get(served.origin + first.links["next"]["url"])
    assert [each["id"] for each in first.json() + rest.json()] == [c.id for c in run.children()[:3]]
    assert (len(served.olga.get(path).json()), served.bob.get(path).status_code) == (4, 404)
