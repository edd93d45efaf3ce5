"""A start tells the truth when the database is down, silent, cut off or full."""

import contextlib
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa

import tenure
from tenure._db.dialects.base import readable
from tests.support.proxy import Proxy
from tests.support.site import PATIENCE

servers = pytest.mark.databases("postgres", "mysql", "mariadb")


def refusal(job, *args):
    """The error of a start, which must come within the ten seconds that are promised."""
    began = time.monotonic()
    with pytest.raises(tenure.TenureError) as refused:
        job.start(*args)
    assert time.monotonic() - began < 10
    return refused.value


@pytest.fixture
def proxy(jobs, database):
    with Proxy(database.url) as proxy:
        yield proxy


def test_a_start_is_not_accepted_while_the_server_is_down(private_database, connect):
    used, fresh = connect(private_database.url), connect(private_database.url)
    used.app.migrate()
    before = used.plain.start()
    private_database.server.stop()
    for jobs in (used, fresh):
        error = refusal(jobs.plain)
        assert type(error) is tenure.NotAccepted
        assert sa.make_url(private_database.url).password not in str(error)
    with pytest.raises(tenure.DatabaseUnavailable):
        before.refresh()
    private_database.server.start()
    after = used.plain.start()
    assert fresh.app.runs() == [after, before]


@servers
def test_a_start_is_not_accepted_by_a_server_that_does_not_answer(jobs, proxy, connect):
    used, fresh = connect(proxy.url), connect(proxy.url)
    before = used.keyed.start("before")
    proxy.stall()
    with ThreadPoolExecutor() as threads:
        errors = list(threads.map(lambda caller: refusal(caller.keyed, "7"), (used, fresh)))
    assert [type(error) for error in errors] == [tenure.NotAccepted] * 2
    proxy.resume()
    after = used.keyed.start("7")
    assert jobs.app.runs() == [after, before]


@pytest.mark.contract
@servers
def test_a_connection_that_is_cut_as_it_replaces_another_is_an_outage(jobs, proxy, connect):
    caller = connect(proxy.url)
    before = caller.plain.start()
    database = caller.app._runtime.database

    def cut(driver, _=None):
        proxy.cut()
        assert readable(database.dialect.socket(driver), PATIENCE)

    @contextlib.contextmanager
    def cutting_each_connection(engine):
        with engine.connect() as connection:
            driver = connection.connection.dbapi_connection
        cut(driver)
        sa.event.listen(engine, "connect", cut)
        yield
        sa.event.remove(engine, "connect", cut)

    with cutting_each_connection(database._own):
        assert type(refusal(caller.plain)) is tenure.NotAccepted
    with cutting_each_connection(database._own), pytest.raises(tenure.DatabaseUnavailable):
        before.refresh()
    with cutting_each_connection(caller.app.engine), pytest.raises(sa.exc.OperationalError):
        caller.app.engine.connect()
    after = caller.plain.start()
    assert jobs.app.runs() == [after, before]


@pytest.mark.contract
@servers
def test_a_lost_reply_to_the_commit_gives_one_run(jobs, proxy, connect, database):
    caller = connect(proxy.url)
    caller.app.runs()
    # On PostgreSQL a start with nothing to look up is a single statement, which commits itself.
    alone = b"INSERT" if database.kind == "postgres" else b"COMMIT"
    ids = []
    for last_message, start in [
        (b"COMMIT", lambda: [caller.keyed.start("7")]),
        (b"COMMIT", lambda: caller.bounded.start_many([{}] * 3)),
        (alone, lambda: [caller.plain.start()]),
    ]:
        dropped = proxy.drop_reply(last_message)
        ids += [run.id for run in start()]
        assert dropped.is_set()
    assert [run.id for run in jobs.app.runs()] == ids[::-1]


@pytest.mark.contract
@servers
def test_a_connection_that_breaks_before_the_commit_leaves_a_true_answer(jobs, proxy, connect):
    caller = connect(proxy.url)
    dropped = proxy.drop_reply(b"INSERT")
    with pytest.raises(tenure.NotAccepted):
        caller.keyed.start("7")
    assert dropped.is_set()
    run = caller.keyed.start("7")
    assert jobs.app.runs() == [run]


@pytest.mark.contract
@servers
def test_a_commit_that_cannot_be_confirmed_names_the_run(jobs, proxy, connect):
    caller = connect(proxy.url)
    caller.app.runs()
    proxy.drop_reply(b"COMMIT", then_refuse=True)
    with pytest.raises(tenure.Unconfirmed) as doubt:
        caller.keyed.start("7")
    assert [run.id for run in jobs.app.runs()] == [doubt.value.run_id]


@pytest.mark.databases("sqlite")
def test_a_file_that_cannot_grow_loses_no_accepted_run(jobs, database):
    command = [
        sys.executable,
        Path(__file__).with_name("scripts") / "fill_the_disk.py",
        database.url,
    ]
    accepted, errors = json.loads(subprocess.check_output(command, timeout=120))
    assert len(accepted) > 2
    assert errors
    assert all("not recorded" in error and "disk" in error for error in errors)
    assert [run.id for run in jobs.app.runs()] == accepted[::-1]
    with jobs.app.engine.connect() as db:
        assert db.exec_driver_sql("PRAGMA integrity_check").all() == [("ok",)]


@pytest.mark.databases("sqlite")
def test_a_full_database_says_so(jobs, connect, database):
    first = jobs.plain.start()
    engine = sa.create_engine(database.url)
    # SQLite takes a limit below its present size as "no more pages", and reports a full disk.
    sa.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA max_page_count=1"))
    with pytest.raises(tenure.NotAccepted, match="disk is full"):
        connect(engine).plain.start_many([{}] * 1000)
    assert jobs.app.runs() == [first]


@pytest.mark.contract
@servers
def test_a_start_raises_if_its_last_statement_loses_the_callers_transaction(
    jobs, proxy, connect, database
):
    last = b"RELEASE" if database.kind == "postgres" else b"innodb_lock_wait_timeout = 50"
    through = connect(proxy.url)
    with through.app.engine.connect() as db:
        db.execute(sa.text("SELECT 1"))
        dropped = proxy.drop_reply(last)
        with pytest.raises(sa.exc.DBAPIError):
            through.plain.using(connection=db).start()
    assert dropped.is_set()
    assert jobs.app.runs() == []


@pytest.mark.contract
@servers
@pytest.mark.parametrize("call", ["a refused start", "a message for a free key"])
def test_a_transaction_that_is_lost_while_a_refusal_is_undone_raises_the_loss(
    jobs, proxy, connect, call
):
    through = connect(proxy.url)
    with through.app.engine.connect() as db:
        keyed = through.keyed.using(connection=db)
        keyed.start("taken")
        dropped = proxy.drop_reply(b"ROLLBACK")
        with pytest.raises(sa.exc.DBAPIError) as raised:
            keyed.start("taken") if call == "a refused start" else keyed.send("hi", shop="free")
    assert (dropped.is_set(), raised.value.connection_invalidated) == (True, True)
    assert jobs.app.runs() == []
