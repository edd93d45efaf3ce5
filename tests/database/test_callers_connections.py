"""A caller's connection may use another driver, and must reach the app's own database."""

import contextlib

import pytest
import sqlalchemy as sa

import tenure

pytestmark = pytest.mark.contract


@pytest.fixture
def job(sandbox):
    return sandbox.app.job(lambda ctx: None, name="job", key="k")


def engine_for(url):
    return sa.create_engine(url, poolclass=sa.NullPool)


@pytest.mark.databases("postgres")
def test_a_busy_key_on_pg8000(job, sandbox):
    url = sandbox.app.engine.url.set(drivername="postgresql+pg8000")
    with engine_for(url).begin() as db:
        run = job.using(connection=db).start()
        with pytest.raises(tenure.AlreadyRunning):
            job.using(connection=db).start()
        sandbox.app.lock_transaction(db, "nightly")
    assert sandbox.work() == [run.refresh()]


@pytest.mark.databases("postgres")
def test_a_start_on_pg8000_in_autocommit(job, sandbox):
    url = sandbox.app.engine.url.set(drivername="postgresql+pg8000")
    with engine_for(url).execution_options(isolation_level="AUTOCOMMIT").connect() as db:
        run = job.using(connection=db).start()
    assert sandbox.work() == [run.refresh()]


def shard_url(database, request):
    if database.server is None:
        return f"{database.url}-shard"
    if database.kind in ("postgres", "pgbouncer"):
        server = database.server
    else:
        # On one MySQL server, the statements reach the app's database from any other.
        server = request.getfixturevalue("database_servers").private(database.kind)
    url = server.create_database()
    request.addfinalizer(lambda: server.drop_database(url))
    return url


@pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mariadb")
def test_each_shard_records_runs_only_through_its_own_connections(job, sandbox, database, request):
    with contextlib.closing(tenure.App(shard_url(database, request))) as shard:
        shard.migrate()
        shards_job = shard.job(lambda ctx: None, name="job", key="k")
        with engine_for(shard.engine.url).begin() as db:
            with pytest.raises(tenure.InvalidArguments, match="another database"):
                job.using(connection=db).start()
            run = shards_job.using(connection=db).start()
        assert (sandbox.app.runs(), shard.runs()) == ([], [run])


@pytest.mark.databases("sqlite")
def test_a_first_start_does_not_migrate_someone_elses_file(database):
    with contextlib.closing(tenure.App(database.url)) as app:
        job = app.job(lambda ctx: None, name="job")
        with engine_for(f"{database.url}-other").begin() as db:
            db.exec_driver_sql("CREATE TABLE orders (id INTEGER)")
            db.exec_driver_sql("INSERT INTO orders VALUES (1)")
            with pytest.raises(tenure.InvalidArguments, match="another database"):
                job.using(connection=db).start()
            assert sa.inspect(db).get_table_names() == ["orders"]


def test_a_start_in_autocommit_that_is_cut_short_leaves_nothing(job, sandbox):
    with sandbox.app.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:

        def cut(connection, cursor, statement, *_):
            if statement.startswith("INSERT") and "tenure_lines" in statement:
                raise ZeroDivisionError

        queued = job.using(if_running="queue", connection=db)
        run = queued.start()
        sa.event.listen(db, "before_cursor_execute", cut)
        with pytest.raises(ZeroDivisionError):
            queued.start()
    assert sandbox.work() == sandbox.app.runs() == [run.refresh()]


@pytest.mark.databases("sqlite")
def test_an_interrupt_during_a_start_reaches_the_caller(job, sandbox):
    def interrupt(connection, cursor, statement, *_):
        if statement.startswith("INSERT"):
            raise KeyboardInterrupt

    with sandbox.app.engine.connect() as db:
        sa.event.listen(db, "after_cursor_execute", interrupt)
        with pytest.raises(KeyboardInterrupt):
            job.using(connection=db).start()
    assert sandbox.app.runs() == []


def test_a_start_joins_a_transaction_that_was_begun_by_hand_in_autocommit(job, sandbox):
    with sandbox.app.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        db.exec_driver_sql("BEGIN")
        job.using(if_running="queue", connection=db).start()
        db.exec_driver_sql("ROLLBACK")
    assert sandbox.app.runs() == []
