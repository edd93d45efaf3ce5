"""Restarts, lost replies and contention."""

import contextlib
import sqlite3
import time

import pytest

from tests.crash.importing import FLAVOURS, assert_every_row_once, end_soon, load_import
from tests.support.proxy import Proxy
from tests.support.site import PATIENCE, until

SERVERS = pytest.mark.databases("postgres", "mysql", "mariadb")


def assert_each_ran_once(site, runs):
    assert [run.wait(PATIENCE).result() for run in runs] == list(range(len(runs)))
    assert sorted(map(int, site.signals("ran"))) == list(range(len(runs)))


@pytest.mark.slow
@FLAVOURS
def test_an_import_outlives_a_restart_of_the_server(private_site, private_database, flavour):
    site = private_site
    run = load_import(site, flavour).start()
    workers = [site.worker(), site.worker()]
    for worker in workers:
        worker.ready()
    site.wait_for("committed-1")
    private_database.server.restart()
    assert_every_row_once(site, run, end_soon(site))
    assert all(worker.alive for worker in workers)


@pytest.mark.databases("mysql", "mariadb")
def test_a_statement_refused_by_a_server_that_is_shutting_down_is_an_interruption(site):
    # A restart gives this answer only in a short window, so here the server is asked for it.
    jobs = site.load("shutdown_error.py")
    run = jobs.load.start()
    site.work()
    kinds = [event.kind for event in run.history()]
    assert kinds == ["created", "started", "interrupted", "started", "completed"]


@pytest.mark.slow
@pytest.mark.databases("postgres")
def test_a_worker_outlives_an_outage_longer_than_its_lease(private_site, private_database):
    jobs = private_site.load("counted.py", lease=3)
    worker = private_site.worker().ready()
    private_database.server.stop()
    time.sleep(12)  # the outage, which also outlasts the connect timeout
    private_database.server.start()
    assert_each_ran_once(private_site, [jobs.counted.start(0)])
    assert worker.alive


@pytest.mark.contract
@SERVERS
@pytest.mark.parametrize("lost", ["reply", "connection"])
def test_a_batch_whose_commit_is_in_doubt_is_written_once(site, lost):
    with Proxy(site.url) as proxy:
        run = load_import(site, url=proxy.url).start(rows=60, stop_at="inside")
        site.worker()
        site.wait_for("stopped")
        if lost == "reply":
            dropped = proxy.drop_reply(b"COMMIT", after=b"tenure_records")
            site.release("go")
            assert dropped.wait(PATIENCE)
        else:
            proxy.cut()
            site.release("go")
        assert assert_every_row_once(site, run, 60).attempt == 2
        first = site.sql("SELECT COUNT(*) FROM seen WHERE attempt = 1")
        assert first == [(40 if lost == "reply" else 30,)]


@pytest.mark.contract
@SERVERS
def test_a_claim_and_a_finish_whose_replies_are_lost(site):
    with Proxy(site.url) as proxy:
        site.load("answer.py", url=proxy.url)
        worker = site.worker().ready()
        jobs = site.load("answer.py")
        # PostgreSQL claims and finishes in one statement each; MySQL, in a transaction.
        single = site.url.startswith("postgres")

        def trap(words):
            return proxy.drop_reply(words) if single else proxy.drop_reply(b"COMMIT", after=words)

        dropped = trap(b"SKIP LOCKED")
        run = jobs.job.start()
        assert dropped.wait(PATIENCE)
        site.wait_for("ran")
        dropped = trap(b"the_answer")
        site.release("go")
        assert dropped.wait(PATIENCE)

        assert run.wait(PATIENCE).result() == "the_answer"
        worker.terminate()
        assert worker.wait() == 0
    assert len(site.signals("ran")) == 1
    assert [event.kind for event in run.history()].count("completed") == 1


@SERVERS
def test_big_batches_of_ends_outlive_lost_replies(site):
    with Proxy(site.url) as proxy:
        site.load("counted.py", url=proxy.url)
        dropped = proxy.drop_reply(b"COMMIT", after=b"tenure_results")
        worker = site.worker("--shared", 1000).ready()
        site.load("counted.py").counted.start_many({"n": n} for n in range(3000))
        assert dropped.wait(PATIENCE)
        site.wait_for("ran", 1500)
        proxy.cut()
        until(lambda: not site.sql("SELECT id FROM tenure_runs WHERE status <> 'completed'"))
        worker.terminate()
        assert worker.wait() == 0
    assert sorted(map(int, site.signals("ran"))) == list(range(3000))
    stored = site.sql("SELECT value FROM tenure_results ORDER BY run_id")
    assert stored == [(str(n),) for n in range(3000)]


@pytest.mark.databases("postgres")
def test_a_worker_that_cannot_write_its_ends_stops_taking_runs(site):
    site.load("counted.py").counted.start_many({"n": n} for n in range(4000))
    site.sql("CREATE SEQUENCE refusals")
    site.sql("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM nextval(''refusals''); RAISE disk_full; END'
    """)
    site.sql("CREATE TRIGGER refuse BEFORE INSERT ON tenure_results EXECUTE FUNCTION refuse()")
    site.worker("--shared", 500)
    until(lambda: site.sql("SELECT last_value FROM refusals")[0][0] >= 8)
    assert len(site.signals("ran")) <= 1500

    site.sql("DROP TRIGGER refuse ON tenure_results")
    until(lambda: not site.sql("SELECT id FROM tenure_runs WHERE status <> 'completed'"))
    assert sorted(map(int, site.signals("ran"))) == list(range(4000))


@SERVERS
def test_recovery_goes_on_after_its_connections_drop(site):
    runs = site.load("stuck.py", lease=3).stuck.start_many([{}] * 40)
    holder = site.worker()
    site.wait_for("began", 40)
    with Proxy(site.url) as proxy:
        site.load("stuck.py", url=proxy.url, lease=3)
        dropped = proxy.drop_reply(b"worker_lost", then_refuse=True)
        holder.kill()
        heir = site.worker()
        assert dropped.wait(PATIENCE)
        proxy.resume()
        assert {run.wait(PATIENCE).reason for run in runs} == {"worker_lost"}
        assert heir.alive
    assert {len(run.history()) for run in runs} == {3}


@pytest.mark.databases("sqlite")
def test_workers_wait_for_a_writer_that_holds_sqlite(site):
    jobs = site.load("counted.py", lease=3)
    workers = [site.worker() for _ in range(4)]
    for worker in workers:
        worker.ready()
    runs = jobs.counted.using(delay=1).start_many({"n": n} for n in range(100))
    with contextlib.closing(sqlite3.connect(site.app.engine.url.database, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        time.sleep(12)  # past the busy timeout and the lease
    assert_each_ran_once(site, runs)
    assert all(worker.alive for worker in workers)


@pytest.mark.slow
@pytest.mark.databases("mysql")
def test_eight_workers_drain_a_thousand_runs(site):
    jobs = site.load("counted.py")
    workers = [site.worker("--shared", 5) for _ in range(8)]
    until(lambda: all("is ready" in worker.log for worker in workers), timeout=120)
    assert_each_ran_once(site, jobs.counted.start_many({"n": n} for n in range(1000)))
    assert all(worker.alive for worker in workers)
