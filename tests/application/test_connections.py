"""A job's connection that is scarce, that cannot be made, or that is not the only one."""

import asyncio
import socket
import threading

import pytest
import sqlalchemy as sa

from tests.support.site import PATIENCE

SERVERS = pytest.mark.databases("postgres", "mysql", "mariadb")


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.mark.contract
@SERVERS
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_second_database_that_is_down_is_an_ordinary_error(sandbox, closed_port, flavour):
    app = sandbox.open()
    other = sa.create_engine(app.engine.url.set(host="127.0.0.1", port=closed_port, query={}))

    def blocking(ctx):
        with ctx.transaction() as db:
            db.execute(sa.text("SELECT 1"))
            other.connect()

    async def awaiting(ctx):
        async with ctx.transaction():
            await asyncio.to_thread(other.connect)

    run = sandbox.run(app.job(awaiting if flavour == "async" else blocking, retries=2))
    assert (run.status, run.reason, run.attempt) == ("failed", "error", 3)


@SERVERS
def test_an_async_connection_that_can_never_be_made_is_told_and_ends(sandbox, tmp_path, caplog):
    app = sandbox.open()

    @app.job
    async def write(ctx):
        async with ctx.transaction():
            pass

    def misdirect(dialect, record, args, params):
        if dialect.is_async and dialect.name == "postgresql":
            params["sslmode"] = "require"  # The test server has no TLS.
        elif dialect.is_async:
            params["unix_socket"] = str(tmp_path / "missing")

    sa.event.listen(sa.engine.Dialect, "do_connect", misdirect)
    try:
        run = sandbox.run(write)
    finally:
        sa.event.remove(sa.engine.Dialect, "do_connect", misdirect)
    assert (run.status, run.reason) == ("failed", "error")
    assert "The async driver cannot connect" in run.diagnostics()[0].trace
    assert "waiting to begin a transaction" in caplog.text


@pytest.mark.slow
@SERVERS
def test_a_run_that_waits_for_a_connection_stops_without_harm_to_the_others(site):
    write = site.load("crowded_pool.py").write
    others = write.start_many([{}] * 99)
    site.worker()
    site.wait_for("began", 99)
    site.wait_for("connected", 20)
    hurried = write.using(budget=1).start().wait(PATIENCE)
    site.release("go")
    assert (hurried.status, hurried.reason) == ("timed_out", "budget")
    assert {run.wait(PATIENCE).status for run in others} == {"completed"}


@pytest.mark.contract
@pytest.mark.databases("sqlite", "postgres")
def test_an_engine_s_listeners_see_the_thread_of_a_job_s_first_connection(sandbox):
    app, local, seen = sandbox.open(), threading.local(), []

    @app.job
    def write(ctx):
        local.tenant = "acme"
        app.engine.dispose()
        sa.event.listen(app.engine, "checkout", lambda *_: seen.append(vars(local).get("tenant")))
        with ctx.transaction():
            pass

    assert sandbox.run(write).status == "completed"
    assert seen == ["acme"]
