"""A busy key gives nobody a way to see, cancel or displace another's run."""

import contextlib

import pytest

from tests.keys.support import begin, states
from tests.web.support import Served


@pytest.fixture
def serve(sandbox):
    def serve(mode, **options):
        sandbox.app.job(lambda ctx, n=0: None, name="sync", key="shop", if_running=mode)
        return Served(stack, sandbox.app, expose=["sync"], **options)

    with contextlib.ExitStack() as stack:
        yield serve


def start(client, n=0, **headers):
    return client.post("/api/jobs/sync/runs", json={"args": {"n": n}}, headers=headers)


@pytest.mark.parametrize("mode", ["join", "follow", "replace"])
def test_a_start_that_would_touch_anothers_run_is_a_conflict(sandbox, serve, mode):
    web = serve(mode)
    anas = start(web.ana).json()["id"]
    answer = start(web.bob)
    assert (answer.status_code, anas in answer.text) == (409, False)
    assert [(run.id, run.status) for run in sandbox.app.runs()] == [(anas, "pending")]
    assert start(web.ana, 1).status_code == start(web.olga, 2).status_code == 202


def test_replace_needs_cancel_on_a_running_holder(sandbox, serve):
    web = serve("replace")
    holder = begin(sandbox.app.get(start(web.ana).json()["id"]))
    assert (start(web.bob).status_code, states(holder)) == (409, ["running"])
    assert (start(web.ana).status_code, states(holder)) == (202, ["cancel_requested"])


@pytest.mark.parametrize("mode", ["follow", "queue"])
def test_waiting_behind_anothers_run_reveals_nothing_of_it(sandbox, serve, mode):
    web = serve(mode)
    holder = begin(sandbox.app.get(start(web.ana).json()["id"]))
    answer = start(web.bob)
    assert (answer.status_code, answer.json()["status"]) == (202, "waiting")
    assert holder.id not in answer.text + web.bob.get(f"/api/runs/{answer.json()['id']}").text


@pytest.mark.parametrize(
    "mode, granted, status",
    [("join", "read", 202), ("follow", "read", 409), ("follow", "cancel", 202)],
)
def test_the_hosts_rule_decides(serve, mode, granted, status):
    web = serve(mode, authorize=lambda access: access.default or access.action == granted)
    start(web.ana)
    assert start(web.bob).status_code == status


def test_a_repeated_request_does_not_outlast_the_permission_to_read(serve):
    granted = {"read"}
    web = serve("join", authorize=lambda access: access.default or access.action in granted)
    anas = start(web.ana).json()["id"]
    assert start(web.bob, **{"Idempotency-Key": "k"}).json()["id"] == anas
    granted.clear()
    answer = start(web.bob, **{"Idempotency-Key": "k"})
    assert (answer.status_code, anas in answer.text) == (409, False)
