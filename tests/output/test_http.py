"""The output route: pages, and server-sent events."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

import tenure
from tenure._features.output import reading
from tenure._web.api import streams
from tenure._web.auth import tokens
from tests.output.support import values
from tests.support.proxy import Proxy
from tests.support.site import PATIENCE, until
from tests.web.support import Served, by_cookie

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


def follow(stack, client, run, **headers):
    path = f"/api/runs/{run.id}/output"
    heard = events(stack.enter_context(client.stream("GET", path, headers=STREAM | headers)))
    next(heard)
    return heard


def test_followers_share_each_read_and_their_rechecks_cost_no_query(sandbox, web, monkeypatch):
    @sandbox.app.job(on_interrupt="resume")
    def long(ctx):
        ctx.emit("hello")
        ctx.wait_for("go")
        for _ in range(12):  # More than a page.
            ctx.emit("x" * 30_000)

    def count(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
        return calls

    run = sandbox.run(long)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(10) as threads:
        monkeypatch.setattr(streams, "RECHECK", 0.05)
        _kept_open = follow(stack, web.olga, sandbox.run(long))
        lookups, rechecks = count(tokens, "holder_of"), count(streams.Watch, "recheck")
        until(lambda: len(rechecks) > 2)
        assert lookups == []
        monkeypatch.setattr(streams, "RECHECK", 600)
        rest = [threads.submit(list, follow(stack, web.olga, run)) for _ in range(10)]
        pages, encoded = count(reading, "page"), count(reading, "item_json")
        run.signal("go")
        sandbox.work()
        assert [len(each.result(PATIENCE)) for each in rest] == [13] * 10
    # A follower whose socket is full for a moment falls behind the others, and reads for itself.
    assert len(pages) < 10 and len(encoded) < 3 * 12


@pytest.mark.contract
def test_a_follower_whose_token_is_revoked_gets_nothing_more(sandbox, web, chat):
    run = sandbox.run(chat.using(owner="ana"))
    with contextlib.ExitStack() as stack:
        ana, olga = follow(stack, web.ana, run), follow(stack, web.olga, run)
        (watches,) = web.asgi.state.poller._watches.values()
        tokens.revoke(sandbox.app, "ana")
        until(lambda: any(watch.over for watch in list(watches)))
        finish(sandbox, run)
        assert (list(ana), list(olga)[-1]["event"]) == ([], "end")


def test_a_follower_whom_the_hosts_functions_turn_away_is_cut_off(sandbox, chat, monkeypatch):
    monkeypatch.setattr(streams, "RECHECK", 0.05)
    run, signed_out, banned = sandbox.run(chat), set(), set()
    options = {
        "authenticate": lambda r: None if r.cookies["user"] in signed_out else by_cookie(r),
        "authorize": lambda access: access.principal.name not in banned,
    }
    with contextlib.ExitStack() as stack:
        client = Served(stack, sandbox.app, **options).nobody
        ana, bob, olga = (
            follow(stack, client, run, Cookie=f"user={name}") for name in ("ana", "bob", "olga")
        )
        signed_out.add("ana"), banned.add("bob")
        assert list(ana) == list(bob) == []
        finish(sandbox, run)
        assert list(olga)[-1]["event"] == "end"


@pytest.mark.contract
@pytest.mark.databases("postgres", "mariadb", "mysql")
def test_followers_wait_through_an_outage_and_miss_nothing(site, monkeypatch):
    monkeypatch.setattr(streams, "RECHECK", 0.05)
    run = site.load("talking.py").greet.start()
    site.worker()
    until(lambda: values(run))
    with Proxy(site.url) as proxy, contextlib.ExitStack() as stack:
        app = stack.enter_context(contextlib.closing(tenure.App(proxy.url)))
        web = Served(stack, app, rate=None)
        heard, in_python = follow(stack, web.olga, run), app.get(run.id).output(follow=True)
        next(in_python)
        proxy.refuse()
        proxy.cut()
        rest = stack.enter_context(ThreadPoolExecutor(1)).submit(list, in_python)
        stack.callback(proxy.resume)
        site.release("go")
        assert run.wait(PATIENCE).status == "completed"
        late = web.olga.get(f"/api/runs/{run.id}/output", headers=STREAM)
        assert (late.status_code, "retry: " in late.text, rest.done()) == (200, True, False)
        proxy.resume()
        item, end = heard
        assert (item["data"]["value"], end["event"]) == ({"done": True}, "end")
        assert [item.value for item in rest.result(PATIENCE)] == [{"done": True}]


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
