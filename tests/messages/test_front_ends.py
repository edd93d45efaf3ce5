"""Messages over HTTP, in the panel, on the command line, and in `doctor`."""

import contextlib
import json
import re

import pytest

from tenure._cli import main
from tenure._features.monitoring import doctor
from tests.web.support import Served, submit


@pytest.fixture
def serve(jobs):
    with contextlib.ExitStack() as stack:
        yield lambda **options: Served(stack, jobs.app, rate=None, **options)


def unread(run):
    return [(each.value, each.by) for each in run.messages()]


def test_nobody_sends_to_anothers_run_or_learns_of_it(sandbox, jobs, serve):
    web = serve(expose=[jobs.listen.name])
    by_key, body = f"/api/jobs/{jobs.listen.name}/messages", {"value": "a", "args": {"user": 7}}
    once = {"Idempotency-Key": "1"}
    (started, again) = (web.ana.post(by_key, json=body, headers=once) for _ in range(2))
    run = jobs.app.get(started.json()["id"])
    assert (started.status_code, again.json()["id"], run.owner) == (202, run.id, "ana")
    by_id = f"/api/runs/{run.id}/messages"
    for client in (web.ana, web.ana, web.olga):
        assert client.post(by_id, json={"value": None}, headers=once).status_code == 202

    refused = web.bob.post(by_key, json=body, headers=once)
    assert refused.status_code == 409
    assert run.id not in refused.text and "user:7" not in refused.text
    for body in ({"value": 1}, {"wrong": 1}):
        hidden, missing = (
            web.bob.post(f"/api/runs/{id}/messages", json=body) for id in (run.id, "0" * 26)
        )
        assert (hidden.status_code, hidden.text.replace(run.id, "0" * 26)) == (404, missing.text)
    unexposed = f"/api/jobs/{jobs.chat.name}/messages"
    assert web.ana.post(unexposed, json={"value": 1, "args": {"user": 7}}).status_code == 403
    assert web.olga.post(unexposed, json={"value": 1, "args": {"user": 7}}).status_code == 409
    assert unread(run) == [("a", "ana"), (None, "ana"), (None, "olga")]


def test_refusals_over_http(jobs, serve, monkeypatch):
    olga, run = serve().olga, jobs.listen.send("a", 7)
    path = f"/api/runs/{run.id}/messages"
    assert olga.post(path, json={}).status_code == 422
    large = olga.post(path, json={"value": "x" * 1_000_001})
    assert large.status_code == 422 and "1,000,000" in large.text
    monkeypatch.setattr("tenure._features.messages.sending.UNREAD_LIMIT", 1)
    full = olga.post(path, json={"value": "b"})
    assert full.status_code == 429 and "limit of 1 unread" in full.text
    run.cancel()
    assert olga.post(path, json={"value": "b"}).status_code == 409
    assert unread(run) == [("a", None)]


def test_a_rule_sees_each_value(jobs, serve):
    def authorize(access):
        shared = access.run is None or "shared" in access.run.tags
        return access.value != "rude" and (shared or access.default)

    bob, by_key = serve(authorize=authorize).bob, f"/api/jobs/{jobs.listen.name}/messages"
    shared, private = jobs.listen.using(tags="shared").start(1), jobs.listen.start(2)

    def send(value, user):
        return bob.post(by_key, json={"value": value, "args": {"user": user}}).status_code

    assert [send("hi", 1), send("rude", 1), send("hi", 2), send("rude", 3)] == [202, 403, 409, 403]
    assert bob.post(f"/api/runs/{shared.id}/messages", json={"value": "rude"}).status_code == 403
    assert (unread(shared), unread(private), len(jobs.app.runs())) == ([("hi", "bob")], [], 2)


def test_the_panel_shows_and_sends_messages(sandbox, jobs, serve):
    web, run = serve(), jobs.listen.using(owner="ana").start(7)
    path = f"/runs/{run.id}"
    assert "Send a message" not in web.ana.get(path).text
    sandbox.work()
    request_id = re.search(r'value="(send-\w+)"', web.ana.get(path).text)[1]
    assert submit(web.ana, f"{path}/send", value="", request_id=request_id).status_code == 422
    for _ in range(2):
        sent = submit(web.ana, f"{path}/send", value='"<b>hi</b>"', request_id=request_id)
        assert sent.status_code == 303
    assert unread(run) == [("<b>hi</b>", "ana")]
    owners, operators = web.ana.get(path).text, web.olga.get(path).text
    assert "Unread messages" in owners and "hi&lt;" not in owners
    assert "&lt;b&gt;hi&lt;/b&gt;" in operators and "<b>hi" not in operators
    sandbox.work()
    page = web.olga.get(path).text
    assert "Send a message" not in page and "Unread messages" not in page


def test_the_panel_offers_each_signal_of_a_race(sandbox, jobs, serve):
    page = serve().olga.get(f"/runs/{sandbox.run(jobs.decide).id}").text
    assert "signal “approved”" in page and "signal “rejected”" in page


def test_the_commands(sandbox, jobs, monkeypatch, capsys):
    monkeypatch.setenv("TENURE_DATABASE_URL", sandbox.url)
    monkeypatch.delenv("TENURE_APP", raising=False)

    def cli(*args):
        with contextlib.suppress(SystemExit):
            main(list(args))
        return "".join(capsys.readouterr())

    run = jobs.listen.start(7)
    assert cli("send", run.id, "hello", "--by", "ana") == f"Run {run.id}: pending\n"
    assert json.loads(cli("send", run.id, '{"n": 1}', "--by", "bob", "--json"))["id"] == run.id
    assert "looks like JSON" in cli("send", run.id, "{n: 1}")
    assert unread(run) == [("hello", "ana"), ({"n": 1}, "bob")]
    assert re.search(r"unread messages +2\n", cli("show", run.id))
    assert json.loads(cli("show", run.id, "--json"))["unread_messages"] == 2


def findings(app, kind):
    return [(each.run_id, each.problem) for each in doctor.examine(app) if each.kind == kind]


@pytest.mark.contract
def test_doctor_reports_messages_that_nobody_will_receive(sandbox, jobs):
    failed = jobs.listen.send("fail", 1).send("b").send("c")
    deaf = jobs.deaf.send("a", 2)
    jobs.listen.send("a", 3).send("b")
    sandbox.work()
    jobs.listen.send("on its way", 4)
    assert findings(jobs.app, "unread_messages") == [
        (failed.id, f"Run {failed.id} of {failed.job} is failed, and has 2 unread messages."),
        (deaf.id, f"Run {deaf.id} of {deaf.job} is completed, and has 1 unread message."),
    ]
    failed.rerun(), deaf.rerun()
    assert findings(jobs.app, "unread_messages") == []


@pytest.mark.contract
def test_doctor_names_a_run_whose_latest_replay_was_slow(sandbox):
    delay = [6]

    @sandbox.app.job(on_interrupt="resume")
    def long_lived(ctx):
        ctx.sleep(delay[0])
        for turn in range(9):
            ctx.receive(f"message:{turn}")

    run = sandbox.run(long_lived)
    for seconds, expected in ((6, [run.id]), (7, [run.id]), (4, [])):
        delay[0] = seconds
        run.send("hello")
        sandbox.work()
        assert [run_id for run_id, _ in findings(sandbox.app, "slow_replay")] == expected
