"""Who may do what, on every route."""

import asyncio
import contextlib

import pytest

import tenure
from tenure._web import application
from tenure._web.api import routes as api
from tenure.web import Principal, create_app
from tests.web.support import PREFIX, Served, submit

pytestmark = pytest.mark.databases("sqlite")


RECOVER = {"action": "fail", "attempt": 0}
# The answers to no one, the owner, another user and an operator. The run has been cancelled, so
# a 409 or a 422 shows that the caller got past the door.
TABLE = [
    ("POST", "/api/jobs/{job}/runs", {}, (401, 403, 403, 202)),
    ("GET", "/api/runs", None, (401, 200, 200, 200)),
    ("GET", "/api/runs/{id}", None, (401, 200, 404, 200)),
    ("GET", "/api/runs/{id}/result", None, (401, 409, 404, 409)),
    ("GET", "/api/runs/{id}/files/{name}", None, (401, 404, 404, 404)),
    ("GET", "/api/runs/{id}/history", None, (401, 200, 404, 200)),
    ("GET", "/api/runs/{id}/output", None, (401, 200, 404, 200)),
    ("GET", "/api/runs/{id}/events", None, (401, 200, 404, 200)),
    ("POST", "/api/runs/{id}/cancel", {}, (401, 202, 404, 202)),
    ("POST", "/api/runs/{id}/cancel", {"force": True}, (401, 403, 404, 202)),
    ("GET", "/api/runs/{id}/diagnostics", None, (401, 403, 404, 200)),
    ("GET", "/api/runs/{id}/records", None, (401, 403, 404, 200)),
    ("POST", "/api/runs/{id}/recover", RECOVER, (401, 403, 404, 409)),
    ("POST", "/api/runs/{id}/resolve", {}, (401, 403, 404, 422)),
    ("POST", "/api/runs/{id}/rerun", {}, (401, 403, 404, 202)),
    ("POST", "/api/bulk/{action}", {}, (401, 403, 403, 422)),
    ("GET", "/api/runs/{id}/children", None, (401, 200, 404, 200)),
    ("POST", "/api/runs/{id}/signals/{name}", {}, (401, 403, 404, 409)),
    ("POST", "/api/runs/{id}/messages", {"value": 1}, (401, 409, 404, 409)),
    ("POST", "/api/jobs/{job}/messages", {"value": 1}, (401, 403, 403, 422)),
    ("POST", "/api/runs/{id}/wake", {}, (401, 403, 404, 409)),
    ("GET", "/api/schedules", None, (401, 403, 403, 200)),
    ("PUT", "/api/schedules/{id}", {}, (401, 403, 403, 422)),
    ("DELETE", "/api/schedules/{id}", None, (401, 403, 403, 404)),
    *(
        ("POST", f"/api/schedules/{{id}}/{action}", None, (401, 403, 403, 404))
        for action in ("pause", "unpause", "start")
    ),
    ("GET", "/metrics", None, (401, 403, 403, 200)),
    ("GET", "/healthz", None, (200, 200, 200, 200)),
    ("HEAD", "/healthz", None, (200, 200, 200, 200)),
    ("GET", "/openapi.json", None, (200, 200, 200, 200)),
    ("GET", "/static/{name}", None, (200, 200, 200, 200)),
    ("GET", "/sign-in", None, (200, 200, 200, 200)),
    ("POST", "/sign-in", {}, (401, 401, 401, 401)),
    ("POST", "/sign-out", {}, ("sign-in",) * 4),
    ("GET", "/", None, ("sign-in", "runs", "runs", 200)),
    ("GET", "/runs", None, ("sign-in", 200, 200, 200)),
    ("GET", "/runs/{id}", None, ("sign-in", 200, 404, 200)),
    ("GET", "/runs/{id}/download", None, ("sign-in", 404, 404, 404)),
    ("GET", "/start", None, ("sign-in", 200, 200, 200)),
    *(
        ("GET", path, None, ("sign-in", 403, 403, 200))
        for path in ("/workers", "/queues", "/limits", "/schedules", "/locks", "/workers/{id}")
    ),
    *(
        ("GET", path, None, ("sign-in", 403, 403, 200))
        for path in ("/failures", "/failures/group", "/schedules/edit")
    ),
    ("GET", "/bulk", None, ("sign-in", 403, 403, 422)),
    ("POST", "/bulk", {}, ("sign-in", 403, 403, 422)),
    ("GET", "/failures/rerun", None, ("sign-in", 403, 403, 422)),
    ("POST", "/schedules/edit", {}, ("sign-in", 403, 403, 404)),
    ("POST", "/schedules/{action}", {}, ("sign-in", 403, 403, 404)),
    ("POST", "/runs/{id}/signal", {}, ("sign-in", 403, 404, 422)),
    ("POST", "/runs/{id}/send", {"value": "1"}, (401, 409, 404, 409)),
    ("POST", "/runs/{id}/wake", {}, ("sign-in", 403, 404, 422)),
    ("POST", "/start", {"job": "private"}, ("sign-in", 403, 403, "runs")),
    ("POST", "/runs/{id}/cancel", {}, ("sign-in", "runs", 404, "runs")),
    ("POST", "/runs/{id}/recover", RECOVER, ("sign-in", 403, 404, 409)),
    ("POST", "/runs/{id}/resolve", {}, ("sign-in", 403, 404, 422)),
    ("POST", "/runs/{id}/rerun", {}, ("sign-in", 403, 404, "runs")),
    ("POST", "/queues/pause", {}, ("sign-in", 403, 403, "queues")),
    ("POST", "/queues/unpause", {}, ("sign-in", 403, 403, "queues")),
    # To someone who may not read it, the run seems to be erased already.
    ("POST", "/runs/{id}/erase", {}, ("sign-in", 403, "runs", "runs")),
    ("DELETE", "/api/runs/{id}", None, (401, 403, 404, 204)),
]


def test_every_route_against_every_caller(site, serve):
    job = site.load("access.py").private.using(owner="ana")
    kept = job.start().cancel()
    web = serve()

    def answer(client, method, path, body):
        erases = path.endswith("/erase") or (method, path) == ("DELETE", "/api/runs/{id}")
        run = job.using(key="to erase").start().cancel() if erases else kept
        action = "pause" if path.startswith("/schedules") else "cancel"
        path = path.format(id=run.id, job="private", name="panel.css", action=action)
        if path.startswith("/failures/"):
            path += "?job=private&kind=KeyError&do=rerun"
        if method == "POST" and not path.startswith("/api/"):
            response = submit(
                client, path if "?" in path else f"{path}?queue=default&id=none", **body
            )
        else:
            response = client.request(
                method, path if "?" in path else f"{path}?name=out.csv", json=body
            )
        assert "default-src 'none'" in response.headers["content-security-policy"]
        if response.is_error and path.startswith("/api/"):
            assert response.headers["content-type"] == "application/problem+json"
        if response.status_code == 303:
            return response.next_request.url.path.removeprefix(PREFIX).split("/")[1]
        return response.status_code

    callers = (web.nobody, web.ana, web.bob, web.olga)
    assert [(*row[:3], tuple(answer(c, *row[:3]) for c in callers)) for row in TABLE] == TABLE
    routers = [api.public, api.router, *application.PANEL]
    routes = {(m, r.path_format) for router in routers for r in router.routes for m in r.methods}
    assert routes | {("GET", "/openapi.json")} == {row[:2] for row in TABLE}


def test_nothing_reveals_another_persons_run(site, serve):
    site.load("access.py")
    web = serve(expose=["load"])
    run = web.ana.post("/api/jobs/load/runs").json()
    assert web.ana.post("/api/jobs/load/runs").json()["run"] == run
    for refused in (web.bob.post("/api/jobs/load/runs"), submit(web.bob, "/start", job="load")):
        assert refused.status_code == 409
        assert run["id"] not in refused.text and "shop:1" not in refused.text
    for query in ("", "?owner=ana", "?key=shop:1"):
        assert web.bob.get(f"/api/runs{query}").json() == []
        assert run["id"] not in web.bob.get(f"/runs{query}").text
        assert run["id"] in web.ana.get(f"/runs{query}").text
    hidden, missing = (web.bob.get(f"/api/runs/{id}").text for id in (run["id"], "0" * 26))
    assert hidden.replace(run["id"], "0" * 26) == missing
    assert "Arguments" not in web.ana.get(f"/runs/{run['id']}").text
    assert "Arguments" in web.olga.get(f"/runs/{run['id']}").text


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_hosts_functions_replace_the_rules(site, serve, asynchronous):
    jobs = site.load("access.py")

    def authenticate(request):
        return Principal(name) if (name := request.headers.get("user")) else None

    def authorize(access):
        if access.action == "start":
            return access.job == "load" and access.args["shop"] != 7
        return access.default or (access.action == "read" and access.run.owner == "team")

    def wrapped(function):
        async def later(value):
            return function(value)

        return later if asynchronous else function

    web = serve(authenticate=wrapped(authenticate), authorize=wrapped(authorize))
    assert web.olga.get("/api/runs").status_code == web.olga.get("/").status_code == 401
    ana = web.client(user="ana")
    assert ana.post("/api/jobs/load/runs", json={"args": {"shop": "7"}}).status_code == 403
    own = ana.post("/api/jobs/load/runs").json()["id"]
    jobs.private.using(owner="bob").start_many([{}] * 2100)
    shared = jobs.private.using(owner="team").start().id
    assert [run["id"] for run in ana.get("/api/runs").json()] == [shared, own]
    assert ana.post(f"/api/runs/{shared}/cancel").status_code == 403


def test_a_rule_sees_a_signals_name_and_value(sandbox, serve_sandbox):
    @sandbox.app.job(on_interrupt="resume")
    async def claim(ctx):
        await asyncio.gather(*map(ctx.wait_for, ["amount", "receipt", "manager_approved"]))

    def authorize(access):
        if access.action == "signal":
            return access.name in ("amount", "receipt") and access.value != 1000
        return access.default

    run = claim.using(owner="ana").start()
    sandbox.work()
    ana, path = serve_sandbox(authorize=authorize).ana, f"/api/runs/{run.id}/signals"
    page = ana.get(f"/runs/{run.id}").text
    assert "Send the signal “amount”" in page
    assert "Send the signal “manager_approved”" not in page
    assert ana.post(f"{path}/manager_approved", json={"value": True}).status_code == 403
    assert submit(ana, f"/runs/{run.id}/signal", name='"manager_approved"').status_code == 403
    assert ana.post(f"{path}/amount", json={"value": 1000}).status_code == 403
    assert submit(ana, f"/runs/{run.id}/signal", name='"amount"', value="1000").status_code == 403
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_signals") == [(0,)]
    assert ana.post(f"{path}/amount", json={"value": 10}).status_code == 200
    submit(ana, f"/runs/{run.id}/signal", name='"receipt"')
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_signals") == [(2,)]


@pytest.fixture
def serve_sandbox(sandbox):
    with contextlib.ExitStack() as stack:
        yield lambda **options: Served(stack, sandbox.app, **options)


def test_another_site_cannot_use_a_signed_in_browser(site, serve):
    run = site.load("access.py").load.using(owner="ana").start()
    web = serve()
    browser = web.client()
    signed_in = submit(browser, "/sign-in", token=web.tokens["ana"], next="//example.invalid")
    assert signed_in.headers["location"] == f"{PREFIX}/"
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    key = {"form_key": browser.cookies["tenure_form"]}
    for foreign in (
        {"Origin": "null"},
        {"Origin": "http://x.invalid"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert browser.post(f"/api/runs/{run.id}/cancel", headers=foreign).status_code == 403
        assert browser.post(f"/runs/{run.id}/cancel", data=key, headers=foreign).status_code == 403
    for fields in ({}, {"form_key": "0" * 32}):
        assert browser.post(f"/runs/{run.id}/cancel", data=fields).status_code == 403
    assert run.refresh().status == "pending"
    browser.post(f"/runs/{run.id}/cancel", data=key, headers={"Origin": web.origin})
    assert run.refresh().status == "cancelled"
    submit(browser, "/sign-out")
    assert browser.get("/api/runs").status_code == 401


def test_each_principal_has_an_allowance(site, serve):
    site.load("access.py")
    web = serve(rate="3/hour")
    answers = [web.ana.get("/api/runs") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert 3000 < int(answers[-1].headers["retry-after"]) <= 3600
    assert web.bob.get("/api/runs").status_code == 200


def test_a_mistaken_setup_is_refused(site, serve):
    site.load("access.py")
    with pytest.raises(tenure.InvalidArguments, match="no job 'lod' to expose"):
        create_app(site.app, expose=["lod"])
    with pytest.raises(tenure.InvalidArguments, match="operator"):
        Principal("ana", operator="false")
    answer = serve(authenticate=lambda request: "ana").nobody.get("/api/runs")
    assert (answer.status_code, answer.json()["code"]) == (500, "internal")
