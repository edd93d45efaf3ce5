"""Hosted databases: proxies that make up connection ids, and servers that end idle sessions."""

import re
import time

import pytest
import sqlalchemy as sa

import tenure
from tests.support.proxy import Proxy
from tests.support.site import PATIENCE


def without_cancel_key(data, number):
    return re.sub(rb"(?s)K\0\0\0\x0c.{8}Z", b"K\0\0\0\x0c" + bytes(8) + b"Z", data)


def with_a_wrong_cancel_key(data, number):
    return re.sub(rb"(?s)K\0\0\0\x0c.{8}Z", b"K\0\0\0\x0c" + b"\x01" * 8 + b"Z", data)


def with_its_own_connection_id(data, number):
    if number > 0:
        return data
    after_version = data.index(b"\0", 5) + 1
    return data[:after_version] + b"\xff\xff\xff\x7f" + data[after_version + 4 :]


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql", "mariadb")
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_budget_ends_a_statement_behind_a_proxy_that_hides_its_session(site, database, flavour):
    on_postgres = database.kind == "postgres"
    rewrites = [without_cancel_key, with_a_wrong_cancel_key]
    for number, rewrite in enumerate(rewrites if on_postgres else [with_its_own_connection_id]):
        with Proxy(database.url, rewrite) as proxy:
            job = site.load("slow_statement.py", url=proxy.url, flavour=flavour).blocked
            if number == 0:
                site.sql("CREATE TABLE one (n INTEGER)")
                site.sql("INSERT INTO one VALUES (0)")
            with site.app.engine.begin() as db:
                db.execute(sa.text("UPDATE one SET n = 1"))
                worker = site.worker()
                run = job.start().wait(PATIENCE)
            assert (run.status, run.reason) == ("timed_out", "budget")
            assert "killed" not in run.message
            assert len(site.signals("cleaned")) == number + 1
            worker.close()


@pytest.mark.databases("postgres")
def test_presence_outlasts_the_idle_timeout_while_notifications_arrive(database):
    with database.server.admin() as admin:
        if admin.info.server_version < 140000:
            pytest.skip("PostgreSQL has idle_session_timeout from version 14")
    store = tenure.App(f"{database.url}?options=-cidle_session_timeout%3D300")._runtime.database
    sent = []
    with Proxy(database.url, lambda data, number: sent.append(data) or data) as proxy:
        proxied = tenure.App(proxy.url)._runtime.database
        presences = [each.dialect.presence(each, "worker") for each in (store, proxied)]
        sent.clear()
        with tenure.App(database.url).engine.connect() as db:
            stop = time.monotonic() + 0.7
            while time.monotonic() < stop:
                db.exec_driver_sql("NOTIFY tenure, 'work'")
                db.commit()
                presences[0].wait(5)
                presences[1].wait(0.2)
            db.engine.dispose()
        # A proxy has an idle timeout of its own, which only a statement resets.
        assert any(b"SELECT 1" in data for data in sent)
        for presence in presences:
            presence.close()
