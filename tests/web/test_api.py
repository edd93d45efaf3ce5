"""Starting, watching and fetching over HTTP."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tenure._features.monitoring import overview
from tenure._web.api import streams
from tenure._web.auth import tokens
from tenure.web import Principal
from tests.support import warm
from tests.support.proxy import Proxy
from tests.support.site import until
from tests.web.support import PREFIX, runs_in, submit

START = "/api/jobs/export/runs"


@pytest.mark.contract(slow=True)
def test_from_start_to_download_and_on_to_the_metrics(site, serve):
    jobs = site.load("api.py")
    web = serve(expose=[jobs.export])
    accepted = web.ana.post(START, json={"args": {"rows": 600_000}})
    assert (accepted.status_code, accepted.json()["owner"]) == (202, "ana")
    url = web.origin + accepted.headers["location"]
    assert [web.ana.get(f"{url}/{part}").status_code for part in ("result", "files/out.csv")] == [
        409
    ] * 2
    doubtful = jobs.charge.start()
    with web.ana.stream("GET", f"{url}/events") as stream:
        seen = runs_in(stream)
        assert next(seen)["status"] == "pending"
        site.worker()
        assert any(run["progress"] == {"done": 1, "total": 2, "eta": None} for run in seen)
        with site.app.lock("nightly-report"):
            shown = {"/": "Running now", "/workers": "alive", "/queues": "default"}
            for path, text in (
                shown | {"/schedules": "yearly", "/locks": "nightly-report"}
            ).items():
                until(lambda p=path, t=text: t in web.olga.get(p).text, what=path)
        site.release("go")
        assert list(seen)[-1]["status"] == "completed"
    assert web.ana.get(f"{url}/events", headers={"Last-Event-ID": "end"}).status_code == 204
    assert web.ana.get(f"{url}/result").json() == {"rows": 600_000}
    assert web.ana.get(f"{url}/files/out.csv").content == b"x" * 600_000
    for path in (f"{url}/files/out.csv", f"{url.replace('/api', '')}/download?name=out.csv"):
        assert [client.get(path).status_code for client in (web.ana, web.bob)] == [200, 404]

    assert doubtful.wait(60).reason == "effect_uncertain"
    url = f"/api/runs/{doubtful.id}"
    assert "ZeroDivisionError" in web.olga.get(f"{url}/diagnostics").json()[0]["trace"]
    assert web.olga.post(f"{url}/recover", json={"action": "resume"}).status_code == 409
    web.olga.post(f"{url}/resolve", json={"effect": "pay", "applied": True, "result": 5})
    assert (
        web.olga.post(f"{url}/recover", json={"action": "resume", "attempt": 0}).status_code == 409
    )
    assert web.olga.post(f"{url}/recover", json={"action": "resume", "attempt": 1}).is_success
    assert doubtful.wait(60).result() == 5
    history = web.olga.get(f"{url}/history").json()
    assert [e["kind"] for e in history if e["by"] == "olga"] == ["resolved", "recovered"]

    def samples():
        families = text_string_to_metric_families(web.olga.get("/metrics").text)
        found = (s for family in families for s in family.samples)
        return {(s.name, *(v for _, v in sorted(s.labels.items()))): s.value for s in found}

    jobs.export.using(queue="later", delay=3600).start()
    expected = {
        ("tenure_workers",): 1,
        ("tenure_backlog", "export"): 1,
        ("tenure_lost_runs", "export"): 0,
        ("tenure_runs_total", "charge", "effect_uncertain", "needs_review"): 1,
        ("tenure_runs_total", "charge", "", "completed"): 1,
        ("tenure_run_seconds_bucket", "export", "+Inf", "completed"): 1,
        ("tenure_stage_seconds_count", "export", "write"): 1,
    }
    until(lambda: expected.items() <= samples().items(), what="the metrics")
    assert "<span>Completed</span><b>2</b>" in web.olga.get("/?hours=6").text


def test_a_repeated_idempotency_key_gives_one_run(site, serve):
    site.load("api.py")
    web = serve(expose="export")
    key = {"Idempotency-Key": "order-1"}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: web.ana.post(START, headers=key), range(8)))
    (run,) = site.app.runs()
    assert {(answer.status_code, answer.json()["id"]) for answer in answers} == {(202, run.id)}
    assert web.ana.post(START, headers=key, json={"args": {"rows": 2}}).status_code == 422
    assert web.bob.post(START, headers=key).json()["id"] != run.id


@pytest.mark.databases("postgres", "mysql")
def test_with_the_database_down_a_start_answers_503(site, serve):
    with Proxy(site.url) as proxy:
        site.load("api.py", url=proxy.url)
        by_token = serve().olga
        by_host = serve(authenticate=lambda request: Principal("olga", True)).nobody
        proxy.refuse()
        proxy.cut()
        for client, code in ((by_token, "unavailable"), (by_host, "not_accepted")):
            answer = client.post(START)
            assert (answer.status_code, answer.json()["code"]) == (503, code)
            assert "127.0.0.1" not in answer.text and answer.headers["retry-after"]
            assert client.get("/healthz").status_code == client.get("/").status_code == 503
        proxy.resume()
        assert by_token.get("/api/runs").json() == []
        assert by_token.post(START).status_code == 202


@pytest.mark.databases("sqlite")
def test_bad_requests_name_their_cause(site, serve):
    site.load("api.py")
    web = serve()
    for body, status, cause in [
        (b"{", 422, "Invalid JSON"),
        (b"[" * 100_000, 422, "Invalid JSON"),
        (b'{"owner": "bob"}', 422, "owner"),
        (b'{"args": []}', 422, "args"),
        (b'{"args": {"rows": "many"}}', 422, "rows"),
        (b'{"args": {"extra": NaN}}', 422, "NaN"),
        (b'{"args": {"extra": "%s"}}' % (b"x" * 1_000_000), 422, "1,000,000"),
        (b" " * 2_000_001, 413, "2,000,000"),
        (iter([b" " * 1_000_001] * 2), 413, "2,000,000"),
    ]:
        answer = web.olga.post(START, content=body)
        assert answer.status_code == status and cause in answer.json()["detail"]
    assert web.nobody.post(START, content=b"{").status_code == 401
    assert web.olga.post("/api/jobs/nothing/runs").status_code == 404
    for query in ("limit=0", "limit=1001", "status=asleep", "owner=%00"):
        assert web.olga.get(f"/api/runs?{query}").json()["status"] == 422
    assert [web.olga.post(START).status_code for _ in range(4)] == [202, 202, 202, 429]


@pytest.mark.databases("sqlite")
def test_lists_page_and_counts_stop_at_the_cap(site, serve):
    ids = [run.id for run in site.load("api.py").charge.start_many([{}] * (overview.COUNT_CAP + 5))]
    web = serve()
    first = web.olga.get("/api/runs?limit=2&status=pending&status=failed")
    second = web.olga.get(web.origin + first.links["next"]["url"])
    assert [run["id"] for run in first.json() + second.json()] == ids[:-5:-1]
    assert "next" not in web.olga.get(f"/api/runs?limit=2&before={ids[2]}").links
    assert f"{PREFIX}/runs?before={ids[-50]}" in web.olga.get("/runs").text
    submit(web.olga, "/queues/pause?queue=default")
    for path in ("/", "/queues"):
        assert all(text in web.olga.get(path).text for text in ("10,000+", "paused"))
    described = web.nobody.get("/openapi.json").json()["components"]["schemas"]["Run"]
    assert described["required"] == list(first.json()[0])


@pytest.mark.databases("sqlite")
def test_streams_are_limited_and_end_with_their_token(site, serve, monkeypatch):
    monkeypatch.setattr(streams, "RECHECK", 0.1)
    monkeypatch.setattr(streams, "STREAM_LIMIT", 1)
    run = site.load("api.py").export.using(owner="ana").start()
    url = f"/api/runs/{run.id}/events"
    web = serve()
    with web.ana.stream("GET", url) as stream:
        seen = runs_in(stream)
        next(seen)
        assert web.ana.get(url).status_code == 429
    until(lambda: not web.asgi.state.poller.open, what="the closed stream to be forgotten")
    with web.ana.stream("GET", url) as stream:
        tokens.revoke(site.app, "ana")
        assert [run["status"] for run in runs_in(stream)] == ["pending"]


@pytest.mark.databases("sqlite")
def test_serve_and_token_commands(site):
    site.load("api.py")
    token = site.cli("token", "create", "ana").stdout.removesuffix("\n")
    assert tokens.SHAPE.fullmatch(token)
    assert token[7:] not in str(site.sql("SELECT * FROM tenure_tokens"))
    command = site.command("serve", "--port", 0, "--expose", "export")
    with warm.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as ana:
                assert ana.post(START).status_code == 202
                assert ana.get("/metrics").status_code == 403
                assert site.cli("token", "revoke", "ana").returncode == 0
                assert ana.post(START).status_code == 401
        finally:
            server.send_signal(signal.SIGTERM)
    assert site.cli("token", "revoke", "ana").returncode == 2
