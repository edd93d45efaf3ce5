"""A start of a busy key whose commit arrives, and whose reply does not."""

import contextlib

import pytest

import tenure
from tests.keys.support import begin
from tests.support.proxy import Proxy

pytestmark = pytest.mark.databases("postgres", "mysql", "mariadb")


@pytest.mark.parametrize("mode", ["join", "follow", "replace", "queue"])
def test_the_start_is_answered_and_counts_once(migrated_database, mode):
    with Proxy(migrated_database.url) as proxy, contextlib.closing(tenure.App(proxy.url)) as app:
        job = app.job(lambda ctx, n: None, name="sync", key="shop", if_running=mode)
        app.runs()

        def start(n):
            dropped = proxy.drop_reply(b"COMMIT")
            run = job.start(n)
            assert dropped.is_set()
            return run

        holder = begin(start(0))
        first, repeat, other = start(1), start(1), start(2)
        made = {
            "join": [(holder, "running")],
            "follow": [(holder, "running"), (first, "cancelled"), (other, "waiting")],
            "replace": [(holder, "cancel_requested"), (first, "cancelled"), (other, "waiting")],
            "queue": [(holder, "running"), *((run, "waiting") for run in (first, repeat, other))],
        }[mode]
        found = [(run.id, run.status) for run in reversed(app.runs())]
        assert found == [(run.id, status) for run, status in made]
        assert {run.id for run in (holder, first, repeat, other)} == {id for id, _ in found}
