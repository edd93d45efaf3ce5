"""The output route: pages, and server-sent events."""

import contextlib
import json
from datetime import date

import pytest

from tests.web.support import Served

STREAM = {"Accept": "text/event-stream"}


@pytest.fixture
def web(sandbox):
    with contextlib.ExitStack() as stack:
        yield Served(stack, sandbox.app, rate=None)


@pytest.fixture
def chat(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def chat(ctx, greeting="hello"):
        def answer():
            ctx.emit(f"try {ctx.attempt}")
            if ctx.attempt == 2:
                raise OSError

        ctx.emit(greeting)
        ctx.wait_for("go")
        ctx.step("answer", answer)
        ctx.emit({"on": date(2027, 1, 2)})

    return chat


def events(response):
    event = {}
    for line in response.iter_lines():
        if not line and event:
            yield event
            event = {}
        elif line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            event[name] = json.loads(value) if name == "data" else value


def finish(sandbox, run):
    run.signal("go")
    sandbox.work()
    sandbox.advance(600)
    sandbox.work()


@pytest.mark.contract
def test_a_follower_hears_of_withdrawals_and_of_the_end(sandbox, web, chat):
    run = sandbox.run(chat.using(owner="ana"))
    path = f"/api/runs/{run.id}/output"
    with web.ana.stream("GET", path, headers=STREAM) as response:
        heard = events(response)
        assert next(heard)["data"]["value"] == "hello"
        run.signal("go")
        sandbox.work()
        assert next(heard)["data"] == {
            "seq": 2,
            "value": "try 2",
            "step": "answer",
            "withdraws": [],
            "missed": 0,
        }
        sandbox.advance(600)
        sandbox.work()
        withdrawal, again, last, end = heard
    assert (withdrawal["data"]["withdraws"], again["data"]["value"]) == ([2], "try 3")
    assert (last["id"], last["data"]["value"]) == ("5", {"on": "2027-01-02"})
    assert end == {"id": "end", "event": "end", "data": {"status": "completed"}}
    assert web.ana.get(path, headers=STREAM | {"Last-Event-ID": "end"}).status_code == 204


def test_a_browser_that_reconnects_goes_on_from_its_last_item(sandbox, web, chat):
    finish(sandbox, run := sandbox.run(chat))
    path = f"/api/runs/{run.id}/output?after=1"
    response = web.olga.get(path, headers=STREAM | {"Last-Event-ID": "2"})
    assert [event["id"] for event in events(response)] == ["3", "4", "5", "end"]
    refused = web.olga.get(path, headers=STREAM | {"Last-Event-ID": "x"})
    assert refused.status_code == 422
    assert "Last-Event-ID" in refused.json()["detail"]


def test_pages_lead_through_all_of_it(sandbox, web):
    @sandbox.app.job
    def long(ctx):
        for number in range(30):
            ctx.emit([number, "x" * 20_000])

    path, seen, page = f"/api/runs/{sandbox.run(long).id}/output", [], {"after": 0, "more": True}
    while page["more"]:
        page = web.olga.get(path, params={"after": page["after"]}).json()
        assert len(page["items"]) < 30 and page["ended"] is not page["more"]
        seen += [item["value"][0] for item in page["items"]]
    assert seen == list(range(30))


@pytest.mark.parametrize("headers", [{}, STREAM], ids=["page", "stream"])
def test_it_needs_read_and_goes_with_the_result(sandbox, web, chat, headers):
    finish(sandbox, run := sandbox.run(chat.using(owner="ana")))

    def status(client):
        return client.get(f"/api/runs/{run.id}/output", headers=headers).status_code

    assert [*map(status, (web.nobody, web.bob, web.ana))] == [401, 404, 200]
    sandbox.advance(8 * 86400)
    assert status(web.ana) == 410
