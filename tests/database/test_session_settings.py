"""What a job or a caller sets in its transaction breaks nothing of Tenure's, and ends with it."""

import contextlib
import secrets

import pytest
import sqlalchemy as sa

from tenure._db.dialects.postgres import Postgres
from tenure._db.guards import SessionSettings
from tenure._util.clock import Clock

on_postgres = pytest.mark.databases("postgres", "pgbouncer")
flavours = pytest.mark.parametrize("flavour", ["sync", "async"])


@pytest.fixture
def role(database):
    """A role that the app's account may take, and that has no right to Tenure's tables."""
    name = f"tenant_{secrets.token_hex(4)}"
    server = getattr(database.server, "postgres", database.server)
    with server.admin() as db:
        db.execute(f"CREATE ROLE {name}; GRANT {name} TO tenure")
    return name


@on_postgres
@flavours
@pytest.mark.parametrize(
    ("statement", "query"),
    [
        ("SET LOCAL search_path TO tenant", "SHOW search_path"),
        ("SET search_path TO tenant", "SHOW search_path"),
        ("SELECT set_config('search_path', 'tenant', false)", "SHOW search_path"),
        ("SET LOCAL ROLE {role}", "SELECT current_user"),
        ("SET ROLE {role}", "SELECT current_user"),
    ],
)
def test_a_jobs_setting_on_postgres(sandbox, role, flavour, statement, query):
    jobs = sandbox.load("settings.py", flavour=flavour)
    before = sandbox.run(jobs.ask, query).result()
    assert sandbox.run(jobs.change, statement.format(role=role)).result() == {"rows": 2}
    assert sandbox.run(jobs.ask, query).result() == before


@pytest.mark.databases("mysql", "mariadb")
@flavours
@pytest.mark.parametrize(
    ("statement", "query"),
    [
        ("USE information_schema", "SELECT DATABASE()"),
        ("SET sql_select_limit = 0, foreign_key_checks = 0", "SELECT @@foreign_key_checks"),
    ],
)
def test_a_jobs_setting_on_mysql(sandbox, flavour, statement, query):
    jobs = sandbox.load("settings.py", flavour=flavour)
    before = sandbox.run(jobs.ask, query).result()
    assert sandbox.run(jobs.change, statement).result() == {"rows": 2}
    assert sandbox.run(jobs.ask, query).result() == before


@pytest.mark.databases("sqlite")
def test_a_jobs_pragma_does_not_reach_the_next_run(sandbox):
    jobs = sandbox.load("settings.py", flavour="sync")
    sandbox.run(jobs.change, "PRAGMA recursive_triggers = 1").result()
    assert sandbox.run(jobs.ask, "PRAGMA recursive_triggers").result() == 0


@pytest.mark.databases("mariadb")
def test_the_settings_of_a_start_do_not_cost_the_job_its_connection(sandbox):
    job = sandbox.load("settings.py", flavour="sync").start_and_ask
    assert len({sandbox.run(job, "SELECT CONNECTION_ID()").result() for _ in range(2)}) == 1


@contextlib.contextmanager
def callers_transaction(app):
    engine = sa.create_engine(app.engine.url, poolclass=sa.NullPool)
    with engine.begin() as db:
        yield db


@pytest.mark.contract
@on_postgres
@pytest.mark.parametrize("setting", ["search_path TO tenant", "ROLE {role}"])
def test_a_start_leaves_the_callers_setting_as_it_was(sandbox, role, setting):
    jobs = sandbox.load("settings.py", flavour="sync")
    query = sa.text("SELECT current_user, current_setting('search_path')")
    with callers_transaction(jobs.app) as db:
        db.exec_driver_sql(f"SET LOCAL {setting.format(role=role)}")
        before = db.execute(query).one()
        run = jobs.plain.using(connection=db, key="k", request_id="r").start()
        assert db.execute(query).one() == before
    assert sandbox.work() == [run.refresh()]


@pytest.mark.databases("mysql", "mariadb")
def test_a_start_finds_its_tables_after_use(sandbox):
    jobs = sandbox.load("settings.py", flavour="sync")
    with callers_transaction(jobs.app) as db:
        db.exec_driver_sql("USE information_schema")
        run = jobs.plain.using(connection=db).start()
    assert sandbox.work() == [run.refresh()]


def test_a_start_ignores_the_callers_schema_translate_map(sandbox):
    jobs = sandbox.load("settings.py", flavour="sync")
    with callers_transaction(jobs.app) as db:
        db.execution_options(schema_translate_map={None: "tenant"})
        run = jobs.plain.using(connection=db).start()
    assert sandbox.work() == [run.refresh()]


@pytest.mark.parametrize(
    ("sql", "leaks"),
    [
        ("UPDATE t SET a = 1", False),
        ("SET LOCAL app.tenant = '7'", False),
        ("SELECT set_config('app.tenant', %(tenant)s, true)", False),
        ("SELECT set_config('a', 'b', true), set_config('c', 'd', false)", True),
        ("/* tenant */ set timezone = 'UTC'", True),
        ("SET LOCAL a.b = 1; SET c.d = 2", True),
    ],
)
def test_only_a_lasting_setting_costs_the_connection(sql, leaks):
    settings = SessionSettings(Postgres(sa.make_url("postgresql://"), Clock(), None))
    settings.note(sql)
    assert settings.would_leak == leaks
