"""`on_finish`, and the webhook."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from fastapi import FastAPI, Request, Response
from standardwebhooks import Webhook

import tenure
from tenure._web.webhook import NotDelivered, _key, signed
from tenure.web import webhook
from tests.support.site import until
from tests.web.support import serving

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"  # the specification's public test value


def test_on_finish_outlives_its_worker_and_never_changes_the_run(site):
    jobs = site.load("hooks.py")
    runs = [jobs.work.start(how=how) for how in ("complete", "fail", "doubt", "cancel")]
    runs[-1].cancel()
    worker = site.worker()
    until(lambda: len(set(site.signals("began"))) == 4, what="every hook to begin")
    ended = [run.refresh() for run in runs]
    assert [run.status for run in ended] == ["completed", "failed", "needs_review", "cancelled"]
    worker.close()
    assert not site.signals("told")
    site.release("go")
    site.worker()
    expected = {f"{run.id} {run.status}" for run in ended}
    until(lambda: set(site.signals("told")) == expected, what="every hook to be called again")
    hooks = "SELECT failures, status FROM tenure_runs WHERE job LIKE 'tenure:%'"
    until(lambda: all(failures for failures, _ in site.sql(hooks)), what="the broken hook to fail")
    site.release("mended")
    until(lambda: {status for _, status in site.sql(hooks)} == {"completed"}, what="its retries")
    assert len(site.signals("told")) == 4
    assert site.app.runs() == ended[::-1]
    assert runs[0].result() == "complete"


@pytest.mark.databases("sqlite")
def test_the_webhook_signs_retries_and_tells_only_the_status(site, monkeypatch):
    received, answers, receiver = [], [500, 302, 204, 410, 503], FastAPI()

    @receiver.post("/hook")
    async def hook(request: Request):
        received.append((dict(request.headers), await request.body()))
        return Response(status_code=answers.pop(0))

    with serving(receiver) as origin:
        url = f"{origin}/hook?private"
        monkeypatch.setenv("HOOK_URL", url)
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        jobs = site.load("webhook.py")
        run = jobs.work.start(text="confidential")
        site.worker()
        until(lambda: len(received) == 3, what="the third try")
        assert len({headers["webhook-id"] for headers, _ in received}) == 1
        for headers, body in received:
            Webhook(SECRET).verify(body, headers)
            event = json.loads(body)
            assert (event["type"], event["data"]["id"]) == ("run.completed", run.id)
            assert b"confidential" not in body
        webhook(url, SECRET)(run)  # a 410 asks for no retry
        with pytest.raises(NotDelivered, match=r"^The webhook answered 503\.$"):
            webhook(url, SECRET)(run)


def test_the_published_signature():
    at = datetime.fromtimestamp(1614265330, UTC)
    headers = signed(_key(SECRET), "msg_p5jXN8AQM9LWM0D4loKWxJek", at, '{"test": 2432232314}')
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


@pytest.mark.parametrize(
    ("url", "secret"),
    [("x.invalid", SECRET), ("http://x.invalid", "whsec_"), ("http://x.invalid", "no base64!")],
)
def test_a_mistaken_webhook_is_refused_at_once(url, secret):
    with pytest.raises(tenure.InvalidArguments):
        webhook(url, secret)


def test_a_worker_need_not_load_the_server():
    code = "import sys, tenure.web; sys.exit(bool({'fastapi', 'httpx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
