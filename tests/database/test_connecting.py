"""URLs as hosting services hand them out, and an application's own Engine."""

import asyncio
import contextlib
import socket
import sqlite3
import sys

import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

import tenure
from tenure._db import urls
from tenure._db.errors import Outage
from tenure.testing import Sandbox

pytestmark = pytest.mark.contract


def ask(source, query):
    with contextlib.closing(tenure.App(source)) as app, app.engine.connect() as db:
        return db.exec_driver_sql(query).one()[-1]


def ask_as_an_async_job(source, query):
    async def main(engine):
        try:
            async with engine.connect() as db:
                return (await db.exec_driver_sql(query)).one()[-1]
        finally:
            await engine.dispose()

    with contextlib.closing(tenure.App(source)) as app:
        return asyncio.run(main(app._runtime.database.async_engine()))


both = pytest.mark.parametrize("ask", [ask, ask_as_an_async_job])


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("postgres://h/d?sslmode=require", "postgresql://h/d?sslmode=require"),
        ("postgresql+asyncpg://h/d?ssl=require", "postgresql+asyncpg://h/d?sslmode=require"),
        ("postgresql://h/d?ssl=true", "postgresql://h/d?sslmode=require"),
        ("postgresql://h/d?pgbouncer=true&connection_limit=1", "postgresql://h/d"),
        ("postgresql://h/d?sslrootcert=ca.pem", "postgresql://h/d?sslrootcert=/app/ca.pem"),
        ("postgresql://h/d?sslrootcert=system", "postgresql://h/d?sslrootcert=system"),
        ("mysql2://h/d?reconnect=true", "mysql://h/d"),
        ("sqlite:///jobs.db", "sqlite:////app/jobs.db"),
        ("sqlite:///file:jobs.db?uri=true", "sqlite:///file:/app/jobs.db?uri=true"),
    ],
)
def test_a_url_is_translated(given, meant):
    assert urls.parse(given, "/app") == sa.make_url(meant)


@pytest.mark.databases("postgres")
@both
def test_asyncpgs_ssl_option_decides_on_tls(database, ask):
    url = database.url.replace("postgresql", "postgresql+asyncpg")
    assert ask(f"{url}?ssl=prefer&prepared_statement_cache_size=0", "SELECT 7") == 7
    with pytest.raises(sa.exc.OperationalError, match="server does not support SSL"):
        ask(f"{url}?ssl=require", "SELECT 7")


@pytest.mark.databases("mariadb")
def test_required_tls_never_falls_back_to_plain_text(database):
    with pytest.raises(tenure.TenureError, match="SSL"):
        tenure.App(f"{database.url}?ssl-mode=REQUIRED").migrate()


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("mysql://127.0.0.1/d?serverTimezone=UTC", "serverTimezone"),
        ("mysql://127.0.0.1/d?ssl-mode=sometimes", "ssl-mode"),
    ],
)
def test_an_unknown_option_is_named(url, named):
    with pytest.raises(tenure.InvalidArguments, match=named):
        tenure.App(url).engine  # noqa: B018


@pytest.mark.databases("postgres")
def test_an_option_that_libpq_does_not_know_is_named(database):
    with pytest.raises(tenure.TenureError, match="currentSchema"):
        tenure.App(f"{database.url}?currentSchema=jobs").migrate()


@pytest.mark.parametrize(
    "url", ["postgresql://{}/shop?connect_timeout=2", "mysql://{}/shop?read_timeout=1"]
)
def test_a_server_that_never_answers_is_an_outage(url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        app = tenure.App(url.format(f"user@127.0.0.1:{silent.getsockname()[1]}"))
        with contextlib.closing(app), pytest.raises(Outage, match="cannot be reached"):
            app.runs()


def test_an_async_engine_is_refused_with_the_way_out(tmp_path):
    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/jobs.db")
    with pytest.raises(tenure.InvalidArguments, match=r"not an AsyncEngine. Pass `engine.url`"):
        tenure.App(engine).runs()
    with contextlib.closing(tenure.App(engine.url)) as app:
        assert app.runs() == []


def engine_on(database, **options):
    return sa.create_engine(tenure.App(database.url).engine.url, poolclass=sa.NullPool, **options)


@pytest.mark.databases("postgres", "mariadb")
def test_async_jobs_use_the_engines_connect_arguments(database):
    arguments, query = {
        "postgres": ({"options": "-c app.region=eu"}, "SHOW app.region"),
        "mariadb": ({"init_command": "SET @region = 'eu'"}, "SELECT @region"),
    }[database.kind]
    assert ask_as_an_async_job(engine_on(database, connect_args=arguments), query) == "eu"


@pytest.mark.databases("postgres", "mariadb")
def test_async_jobs_use_a_password_that_a_listener_supplies(database):
    url = tenure.App(database.url).engine.url
    engine = sa.create_engine(url.set(password="expired"))

    @sa.event.listens_for(engine, "do_connect")
    def supply(dialect, record, args, arguments):
        arguments["password"] = url.password

    assert ask_as_an_async_job(engine, "SELECT 7") == 7


@pytest.mark.databases("postgres")
def test_async_jobs_refuse_an_engine_that_only_a_function_can_connect(database):
    engine = sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(database.url)
    )
    with pytest.raises(tenure.InvalidArguments, match="function of its own"):
        ask_as_an_async_job(engine, "SELECT 7")


@pytest.mark.databases("postgres", "mariadb", "sqlite")
def test_async_jobs_connections_pass_through_the_engines_listeners(database):
    setting, query = {
        "postgres": ("SET app.shard = 7; COMMIT", "SELECT current_setting('app.shard')::int"),
        "mariadb": ("SET @shard = 7", "SELECT @shard"),
        "sqlite": ("PRAGMA cache_size = 7", "PRAGMA cache_size"),
    }[database.kind]
    engine = engine_on(database)
    sa.event.listen(engine, "connect", lambda driver, record: driver.cursor().execute(setting))
    assert ask_as_an_async_job(engine, query) == 7


@pytest.mark.databases("postgres")
def test_a_listener_that_needs_the_synchronous_driver_is_named(database):
    engine = engine_on(database)

    @sa.event.listens_for(engine, "connect")
    def register_types(driver, record):
        if not isinstance(driver, psycopg.Connection):
            raise TypeError("expected a Connection")

    with pytest.raises(tenure.InvalidArguments, match=r"register_types failed.*`run_async`"):
        ask_as_an_async_job(engine, "SELECT 7")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sqlite3 has `autocommit` from Python 3.12")
@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_sqlites_autocommit_argument_changes_nothing_for_tenure(database, autocommit, flavour):
    engine = sa.create_engine(database.url, connect_args={"autocommit": autocommit})
    app = tenure.App(engine)
    add = sa.text("INSERT INTO written VALUES (:n)")

    def write(ctx, n: int):
        with ctx.transaction() as db:
            db.execute(add, {"n": n})
            assert n > 0

    async def awrite(ctx, n: int):
        async with ctx.transaction() as db:
            await db.execute(add, {"n": n})
            assert n > 0

    job = app.job(write if flavour == "sync" else awrite)
    with engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE written (n INTEGER)")
    with Sandbox(app, database=engine) as sandbox:
        runs = [job.start(1), job.start(-1)]
        with engine.begin() as db:
            runs.append(job.using(connection=db).start(2))
        sandbox.work()
        assert [run.refresh().status for run in runs] == ["completed", "failed", "completed"]
        with app.lock("nightly") as lock:
            lock.connection.execute(add, {"n": 3})
    with engine.connect() as db:
        assert db.connection.driver_connection.autocommit is autocommit
    engine.dispose()
    with contextlib.closing(sqlite3.connect(engine.url.database)) as db:
        assert db.execute("SELECT n FROM written").fetchall() == [(1,), (2,), (3,)]


@pytest.mark.databases("postgres", "mariadb")
@pytest.mark.contract
def test_every_connection_gets_a_listeners_credentials_after_a_rotation(migrated_database):
    url = tenure.App(migrated_database.url).engine.url
    engine = sa.create_engine(url.set(password="in the URL"))
    vault = {"password": "expired"}
    sa.event.listen(engine, "do_connect", lambda _, __, ___, arguments: arguments.update(vault))
    app = tenure.App(engine)
    database = app._runtime.database

    def lock():
        with app.lock("nightly"):
            pass

    uses = [
        app.runs,
        lock,
        lambda: database.dialect.presence(database, "worker").close(),
        lambda: app.engine.connect().close(),
        lambda: ask_as_an_async_job(engine, "SELECT 7"),
    ]
    for use in uses:
        with pytest.raises(Exception, match=r"password|Access denied"):
            use()
    vault["password"] = url.password
    for use in uses:
        use()
    app.close()
    engine.dispose()
