"""What Tenure imports, and the private names of other libraries that it uses."""

import ast
import asyncio
import contextlib
import re
import ssl
import sys
import threading
import tomllib
from pathlib import Path

import pytest
import sqlalchemy as sa

import tenure
from tenure._db.dialects.postgres import outside_transaction
from tenure._util.greenlets import await_only, greenlet_spawn, in_greenlet

SOURCE = Path(tenure.__file__).parent
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]

HOMES = {
    r"sqlalchemy\.util": "_util/greenlets.py",
    r"\.dispatch\.(after|before)_commit": "_attempt/transactions/sessions.py",
    r"pool\.dispatch": "_db/engines.py",
    r"_do_get|_do_return_conn|_dec_overflow|_sqla_logger_namespace": "_db/pool.py",
    r"\b_transaction_status": "_db/dialects/postgres.py",
    r"\b_read_timeout|\b_sock\b|_create_ssl_ctx": "_db/dialects/mysql.py",
    r'"_thread"': "_db/dialects/sqlite.py",
    r"_from_testcase": "django/_database.py",
    r"_convert_future_exc": "_util/python_insides.py",
    r"_fut_waiter|_get_running_loop|\._bootstrap|_current_frames|_run_exitfuncs|_SHUTTING_DOWN": (
        "_util/python_insides.py"
    ),
    r"__sqlalchemy_greenlet_provider__|\bimport dis\b|\bco_code\b": None,
}
"""The one module that may use each private name."""

LOADED_BY_OTHERS = {"psycopg", "pymysql", "aiosqlite", "asyncmy", "python-multipart"}
"""SQLAlchemy imports the drivers, and Starlette the reader of forms."""
GIVEN_BY_THE_CALLER = {"pytest", "django-tasks"}
"""Only pytest imports Tenure's plugin, and a project on Django 5.2 chooses to have tasks."""


@pytest.mark.parametrize("pattern", HOMES)
def test_a_private_name_is_used_in_one_module(pattern):
    users = [path for path in SOURCE.rglob("*.py") if re.search(pattern, path.read_text())]
    assert users == ([SOURCE / HOMES[pattern]] if HOMES[pattern] else [])


def imported_libraries():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_the_imported_ones():
    extras = [each for name, each in PROJECT["optional-dependencies"].items() if name != "dev"]
    lines = [line for each in (PROJECT["dependencies"], *extras) for line in each]
    declared = {re.match(r"[\w-]+", line)[0] for line in lines} - {"tenure"}
    pythons = {*sys.stdlib_module_names, "annotationlib", "_typeshed"}
    packages = {"opentelemetry": "opentelemetry-api", "pydantic_ai": "pydantic-ai-slim"}
    imported = {
        packages.get(name, name.replace("_", "-"))
        for name in set(imported_libraries()) - pythons - {"tenure"}
    }
    assert imported - GIVEN_BY_THE_CALLER == declared - LOADED_BY_OTHERS


def test_sqlalchemy_lets_synchronous_code_await():
    def call():
        return in_greenlet(), await_only(asyncio.sleep(0, "awaited"))

    assert asyncio.run(greenlet_spawn(call)) == (True, "awaited")
    assert not in_greenlet()


def test_sqlalchemy_lists_a_pool_s_connect_listeners():
    def listener(*_):
        pass

    engine = sa.create_engine("sqlite://")
    sa.event.listen(engine, "connect", listener)
    assert listener in list(engine.pool.dispatch.connect)


def test_sqlalchemy_lets_a_session_s_commit_listeners_be_replaced():
    from sqlalchemy.orm import Session

    from tenure._attempt.transactions import sessions

    session, heard = Session(sa.create_engine("sqlite://")), []
    deferred = sessions.of(session)
    sa.event.listen(session, "after_commit", heard.append)
    session.commit()
    assert heard == [session]
    assert deferred.last_committed is not None


def test_aiosqlite_s_thread_can_be_named(tmp_path):
    async def names(engine):
        async with engine.connect():
            found = [thread.name for thread in set(threading.enumerate()) - before]
        await engine.dispose()
        return found

    before = set(threading.enumerate())
    with contextlib.closing(tenure.App(f"sqlite:///{tmp_path}/app.db")) as app:
        assert "tenure-sqlite" in asyncio.run(names(app._runtime.database.async_engine()))


@pytest.mark.databases("postgres")
def test_pg8000_shows_whether_a_transaction_is_open(migrated_database):
    url = sa.make_url(migrated_database.url).set(drivername="postgresql+pg8000", query={})
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        driver = connection.connection.driver_connection
        assert outside_transaction(driver)
        connection.exec_driver_sql("SELECT 1")
        assert not outside_transaction(driver)


@pytest.mark.databases("mariadb", "mysql")
def test_pymysql_shows_its_socket_and_its_read_timeout(migrated_database):
    with contextlib.closing(tenure.App(migrated_database.url)) as app, app.engine.connect() as db:
        driver = db.connection.driver_connection
        assert app._runtime.database.dialect.socket(driver) > 2
        # The timeout that bounded the handshake must not bound a job's statements.
        db.exec_driver_sql("SELECT 1")
        assert driver._sock.gettimeout() is None


@pytest.mark.databases("mariadb")
def test_pymysql_s_connections_load_the_system_s_certificates_once(migrated_database, monkeypatch):
    with contextlib.closing(tenure.App(migrated_database.url)) as app, app.engine.connect():
        loads = []
        monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: loads.append(1))
        with app.engine.connect() as second:
            assert second.scalar(sa.text("SELECT 1")) == 1
        assert not loads
