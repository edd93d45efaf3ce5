"""`tenure migrate` on a new database and an old one, after a crash, and by way of a DBA."""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest
import sqlalchemy as sa

import tenure
from tenure._db import schema
from tenure._db.migrations import formats, migrate
from tenure._db.migrations.changes import Changes
from tenure._db.tables import counter, word
from tests.compatibility import probes
from tests.compatibility.catalogs import catalog, contents
from tests.compatibility.formats import create_format, restore
from tests.compatibility.killing import kills
from tests.support.released import COMMITS
from tests.support.site import PATIENCE, until

everywhere = pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
servers = pytest.mark.databases("postgres", "pgbouncer", "mysql", "mariadb")


@pytest.fixture
def app(database):
    with contextlib.closing(tenure.App(database.url)) as made:
        yield made


@pytest.fixture
def old(app):
    """In the first format, with one run."""
    create_format(app, "0001")
    add_run(app, "first")
    return app


def add_run(app, id):
    numbers = "lane, created_at, due_at, keep_status, keep_result, keep_diagnostics, keep_least"
    with app.engine.begin() as db:
        db.exec_driver_sql(
            f"INSERT INTO tenure_runs (id, job, queue, status, on_interrupt, {numbers}) "
            f"VALUES ('{id}', 'job', 'default', 'pending', 'review', 0, 0, 0, 0, 0, 0, 0)"
        )


def is_current(app):
    return app._runtime.database.inspect(migrate.stored_version) == migrate.VERSION


def script(app):
    return app._runtime.database.migration_script()


def run_in_the_databases_client(database, text):
    url = sa.make_url(database.url)
    if database.kind == "sqlite":
        with contextlib.closing(sqlite3.connect(url.database)) as db:
            db.executescript(text)
        return ""
    if url.get_backend_name() == "postgresql":
        server = getattr(database.server, "postgres", database.server)
        where = f"host={url.host} port={url.port} user={url.username} dbname={url.database}"
        done = subprocess.run(
            [server.program.with_name("psql"), "-Xq", where],
            input=text,
            env=os.environ | {"PGPASSWORD": url.password},
            capture_output=True,
            text=True,
        )
        return done.stderr

    where = {"host": url.host, "port": url.port, "database": url.database}
    flags = {"client_flag": pymysql.constants.CLIENT.MULTI_STATEMENTS, "ssl_disabled": True}
    with pymysql.connect(user=url.username, password=url.password, **where, **flags) as db:
        cursor = db.cursor()
        cursor.execute(text)
        while cursor.nextset():
            pass
    return ""


@pytest.fixture
def other(database):
    """An app on a second, empty database."""
    url = database.server.create_database() if database.server else f"{database.url}-other"
    with contextlib.closing(tenure.App(url)) as made:
        made.url = url
        yield made
    if database.server:
        database.server.drop_database(url)


@pytest.fixture(autouse=True)
def every_kind_of_step(monkeypatch):
    monkeypatch.setattr(formats, "STAGES", [*formats.STAGES, probes.IN_SQL, probes.IN_PYTHON])


@pytest.fixture
def only_sql(monkeypatch):
    """Leaves out the steps in Python, which a printed script cannot hold."""
    monkeypatch.setattr(Changes, "each_batch", lambda *_, **__: None)


def assert_upgraded(app):
    assert is_current(app)
    probes.assert_converted(app.engine)


@pytest.mark.parametrize("version", COMMITS)
def test_an_earlier_format_is_the_one_that_its_release_made(app, other, version, released_sources):
    code = "import sys, tenure; tenure.App(sys.argv[1]).migrate()"
    env = os.environ | {"PYTHONPATH": str(released_sources(version))}
    subprocess.run([sys.executable, "-c", code, other.url], env=env, check=True)
    create_format(app, version)
    assert catalog(app.engine) == catalog(other.engine)
    assert contents(app.engine) == contents(other.engine)


@pytest.mark.contract
def test_a_new_database_has_the_tables_of_an_upgraded_one_and_of_the_queries(old, other):
    old.migrate()
    other.migrate()
    assert catalog(other.engine) == catalog(old.engine)
    found = sa.inspect(other.engine)
    for table in schema.metadata.tables.values():
        assert {each["name"] for each in found.get_columns(table.name)} == set(table.c.keys())


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, *COMMITS])
@pytest.mark.databases("sqlite", "postgres", "mysql", "mariadb")
@pytest.mark.timeout(400)
def test_a_migration_that_is_killed_at_each_step_ends_like_one_that_is_not(
    app, other, database, version, full_size
):
    if version:
        restore(app, version)
        restore(other, version)
    before = contents(app.engine)
    every = 1 if full_size else 17
    killed = list(kills(database.url, every=every))
    other.migrate()

    assert len(killed) * every > 20
    assert catalog(app.engine) == catalog(other.engine)
    assert contents(app.engine) == contents(other.engine) != before
    if version:
        assert_upgraded(app)


@pytest.mark.databases("mysql", "mariadb")
def test_a_first_migration_that_a_release_left_half_done_is_finished(app, other):
    create_format(app, "0001")
    with app.engine.begin() as db:
        db.exec_driver_sql("DELETE FROM tenure_version")
        db.exec_driver_sql("DROP TABLE tenure_tokens")
        db.exec_driver_sql("DROP INDEX tenure_locks_at ON tenure_locks")
    app.migrate()
    other.migrate()
    assert catalog(app.engine) == catalog(other.engine)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda changes: changes.drop_columns("probes", "rank"),
        lambda changes: changes.rename_columns("probes", amount="sum"),
        lambda changes: changes.rename_columns("probes", spare="total"),
        lambda changes: changes.add_columns("probes", counter("total")),
        lambda changes: changes.add_index("probes", "key", "key"),
        lambda changes: changes.drop_index("probes", "key"),
        lambda changes: changes.set_primary_key("probes", "spare"),
        lambda changes: changes.add_columns("drafts", word("title")),
    ],
)
def test_a_step_that_some_database_would_refuse_is_refused_when_it_is_declared(mistake):
    with pytest.raises(ValueError, match=r"probes|drafts"):
        mistake(formats.declared("sqlite")[0])


@pytest.mark.contract
@everywhere
def test_several_processes_upgrade_at_once(old, database):
    apps = [tenure.App(database.url) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda app: (app.migrate(), app.close()), apps))
    assert_upgraded(old)


@pytest.mark.parametrize("version", [None, "0001"])
def test_the_printed_statements_work_in_another_client(app, other, database, version, only_sql):
    if version:
        restore(app, version)
        restore(other, version)
    before = catalog(app.engine)
    text = script(app)
    assert catalog(app.engine) == before
    assert "ERROR" not in run_in_the_databases_client(database, text)
    other.migrate()
    assert catalog(app.engine) == catalog(other.engine)
    assert contents(app.engine) == contents(other.engine)
    assert script(app) == "-- Tenure's tables are up to date.\n"


@pytest.mark.databases("sqlite")
def test_an_upgrade_that_needs_python_says_why_it_cannot_be_printed(old):
    with pytest.raises(tenure.InvalidArguments, match=r"in Python.*Run `tenure migrate`"):
        script(old)


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_the_printed_statements_change_nothing_while_a_worker_beats(old, database, only_sql):
    text, before = script(old), catalog(old.engine)
    with old.engine.begin() as db:
        db.exec_driver_sql(
            "INSERT INTO tenure_workers VALUES "
            f"('w', 'host', 1, '{{}}', '[]', 60000000, 0, {time.time_ns() // 1000}, 0)"
        )
    try:
        error = run_in_the_databases_client(database, text)
    except pymysql.Error as raised:
        error = str(raised)
    assert re.search("more than (one|1) row", error)
    assert catalog(old.engine) == before


@pytest.mark.databases("postgres")
def test_a_client_that_goes_on_after_an_error_changes_nothing(old, database, only_sql):
    before = contents(old.engine)
    with old.engine.begin() as holder:
        holder.exec_driver_sql("SELECT 1 FROM tenure_runs")
        text = script(old).replace("1500ms", "10ms")
        assert "lock timeout" in run_in_the_databases_client(database, text)
    assert contents(old.engine) == before


@pytest.mark.databases("sqlite")
def test_the_command_prints_the_statements_and_runs_none(app, database):
    command = [sys.executable, "-m", "tenure", "migrate", "--sql"]
    env = os.environ | {"TENURE_DATABASE_URL": database.url}
    text = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert catalog(app.engine) == {}
    run_in_the_databases_client(database, text)
    assert is_current(app)


@pytest.mark.contract
@pytest.mark.databases("postgres", "pgbouncer")
def test_an_index_that_a_crash_left_invalid_is_built_again(old):
    add_run(old, "second")
    with old.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        with pytest.raises(sa.exc.IntegrityError):
            db.exec_driver_sql(
                "CREATE UNIQUE INDEX CONCURRENTLY tenure_runs_rerun_of ON tenure_runs (job)"
            )
        old.migrate()
        assert not db.exec_driver_sql("SELECT 1 FROM pg_index WHERE NOT indisvalid").all()
    assert_upgraded(old)


@servers
def test_writers_go_on_while_the_upgrade_waits_for_an_open_transaction(old):
    refused = threading.Event()
    sa.event.listen(old._runtime.database._own, "handle_error", lambda _: refused.set())
    with ThreadPoolExecutor() as pool, old.engine.connect() as holder:
        holder.exec_driver_sql("SELECT 1 FROM tenure_runs").all()
        upgrade = pool.submit(old.migrate)
        until(lambda: refused.is_set() or upgrade.done())
        for number in range(5):
            pool.submit(add_run, old, number).result(PATIENCE)
        assert not upgrade.done()
    upgrade.result()
    assert_upgraded(old)


@pytest.mark.databases("sqlite")
def test_rebuilding_a_table_on_sqlite_keeps_what_the_user_attached_to_it(old, database):
    def rebuild(changes):
        changes.set_check("runs", "named", "id <> ''")

    formats.STAGES.append(formats.Stage("rebuild", migrate.VERSION, rebuild))
    run_in_the_databases_client(
        database,
        """
        CREATE TABLE orders (run TEXT REFERENCES tenure_runs (id) ON DELETE CASCADE);
        INSERT INTO orders VALUES ('first');
        CREATE VIEW jobs AS SELECT job FROM tenure_runs;
        CREATE INDEX mine ON tenure_runs (queue);
        CREATE TRIGGER audit AFTER DELETE ON tenure_runs BEGIN SELECT 1; END;
        """,
    )
    job, before = old.job(lambda ctx: None, name="job"), catalog(old.engine)
    with old.engine.connect() as db:
        db.exec_driver_sql("PRAGMA foreign_keys = ON")
        db.exec_driver_sql("UPDATE orders SET run = run")
        with pytest.raises(tenure.InvalidArguments, match="orders has a foreign key"):
            job.using(connection=db).start()
        db.commit()
    assert catalog(old.engine) == before

    old.migrate()
    with old.engine.connect() as db:
        assert db.exec_driver_sql("SELECT * FROM orders, jobs").all() == [("first", "job")]
        kept = "SELECT COUNT(*) FROM sqlite_master WHERE name IN ('mine', 'audit')"
        assert db.exec_driver_sql(kept).scalar() == 2


@pytest.mark.databases("sqlite")
def test_a_step_that_fails_in_a_callers_transaction_leaves_nothing_to_commit(old):
    def fail(changes):
        changes.convert("probes", "amount", lambda row: 1 / 0)

    formats.STAGES.append(formats.Stage("failing", migrate.VERSION, fail))
    job, before = old.job(lambda ctx: None, name="job"), contents(old.engine)
    with old.engine.begin() as db:
        db.exec_driver_sql("DELETE FROM tenure_tokens")
        with pytest.raises(ZeroDivisionError):
            job.using(connection=db).start()
    assert contents(old.engine) == before


@pytest.mark.databases("sqlite")
def test_a_later_format_is_refused(app, database):
    app.migrate()
    with app.engine.begin() as db:
        db.exec_driver_sql("UPDATE tenure_version SET version_num = '9999'")
    refused = pytest.raises(tenure.DatabaseUnavailable, match=r"format 9999.*Upgrade Tenure")
    with contextlib.closing(tenure.App(database.url)) as again, refused:
        again.runs()


@pytest.mark.contract
@pytest.mark.databases("postgres", "mariadb")
def test_a_server_in_the_first_format_asks_for_the_migration(old):
    with pytest.raises(tenure.DatabaseUnavailable, match=r"a format older than.*migrate`"):
        old.runs()


@pytest.mark.databases("sqlite")
def test_a_start_in_a_callers_transaction_upgrades_with_it(old):
    job = old.job(lambda ctx: None, name="job")
    for end in ("rollback", "commit"):
        assert not is_current(old)
        with old.engine.connect() as db:
            db.exec_driver_sql("DELETE FROM tenure_runs")
            run = job.using(connection=db).start()
            getattr(db, end)()
    assert_upgraded(old)
    assert old.runs() == [run]


@pytest.mark.databases("postgres")
def test_a_named_schema_is_upgraded_by_the_printed_statements(database, only_sql):
    with contextlib.closing(tenure.App(database.url, schema="Jobs")) as app:
        create_format(app, "0001")
        assert "ERROR" not in run_in_the_databases_client(database, script(app))
        assert app.runs() == []
        assert sa.inspect(app.engine).has_index("tenure_probes", "tenure_probes_rank", "Jobs")
        assert catalog(app.engine) == {}
