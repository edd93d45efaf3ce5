from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import tenure
from tenure._db.dialects.postgres import OWN_LOCK_PREFIX
from tenure._features.locks.lock import listing
from tests.locks.support import admin, is_free, on_postgres
from tests.support.site import until

pytestmark = pytest.mark.contract


@pytest.fixture
def other(database):
    """Another program, which knows nothing of Tenure."""
    with psycopg.connect(database.url, application_name="psql", prepare_threshold=None) as link:
        yield link


@on_postgres
@pytest.mark.parametrize("name", [(7, 42), (-7, -42), -(2**40)], ids=str)
def test_numbers_are_shared_with_other_programs(app, other, name):
    take = f"SELECT pg_try_advisory_xact_lock({str(name).strip('()')})"
    with app.lock(name):
        assert other.execute(take).fetchone() == (False,)
    assert other.execute(take).fetchone() == (True,)
    assert not is_free(app, name)
    other.rollback()
    assert is_free(app, name)


@on_postgres
def test_names_that_collide_under_hashtext_are_different_locks(app, other):
    (names,) = other.execute(
        "SELECT array_agg(n::text) FROM generate_series(1, 200000) n "
        "GROUP BY hashtext(n::text) HAVING count(*) > 1 LIMIT 1"
    ).fetchone()
    with app.lock(names[0]):
        assert is_free(app, names[1])


@on_postgres
def test_the_listing_decodes_other_programs_keys_and_hides_tenures_own(app, other):
    other.execute("SELECT pg_advisory_xact_lock(-5), pg_advisory_xact_lock_shared(-1, 2)")
    presence = app._runtime.database.dialect.presence(app._runtime.database, "presence:worker")
    with app.lock(OWN_LOCK_PREFIX << 48):
        entries = listing(app._runtime)
    presence.close()
    assert [(e.name, e.shared, e.foreign) for e in entries] == [
        ("(-1, 2)", True, True),
        ("-5", False, True),
        (str(OWN_LOCK_PREFIX << 48), False, False),
    ]
    assert entries[0].process.startswith("psql")
    assert entries[0].age >= 0


@on_postgres
def test_an_unused_lock_does_not_hold_back_vacuum(app, database):
    def horizon():
        sessions = [entry.session for entry in listing(app._runtime) if entry.state == "held"]
        query = "SELECT backend_xmin, backend_xid FROM pg_stat_activity WHERE pid = {}"
        return admin(database, query.format(*sessions))

    def after_a_wait():
        with app.lock("report", timeout=60):
            return horizon()

    for _ in range(8):  # the driver prepares a statement on its sixth run
        assert is_free(app, "report")
    with ThreadPoolExecutor() as pool:
        with app.lock("report") as lock:
            assert horizon() == [(None, None)]
            for _ in range(8):
                lock.check()
            assert horizon() == [(None, None)]
            waiter = pool.submit(after_a_wait)
            until(lambda: len(listing(app._runtime)) == 2)
        assert waiter.result() == [(None, None)]


@on_postgres
def test_a_swallowed_error_or_a_raw_commit_is_not_taken_for_success(app, count):
    with pytest.raises(tenure.Misuse, match="nothing in the block"), app.lock("report") as lock:
        lock.connection.exec_driver_sql("UPDATE counter SET n = 1")
        with pytest.raises(sa.exc.DBAPIError):
            lock.connection.exec_driver_sql("SELECT 1 / 0")
    assert count() == 0
    with pytest.raises(tenure.LockLost), app.lock("report") as lock:
        lock.connection.exec_driver_sql("COMMIT")


@pytest.mark.databases("postgres")
def test_kill_frees_the_lock_during_a_long_statement(app, script, database):
    holder = script("long_statement.py")
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE datname = '{db}' AND wait_event = 'PgSleep'"
    until(lambda: admin(database, sleeping))
    holder.kill()
    holder.wait()
    assert is_free(app, "report", 1)


@pytest.mark.databases("postgres")
def test_old_names_are_forgotten_unless_they_are_held(app, connect, database):
    assert is_free(app, "old")
    with app.lock("held"), app.engine.connect() as db:
        db.exec_driver_sql("UPDATE tenure_locks SET at = 0")
        db.commit()
        assert is_free(connect(database.url), "new")
        assert set(db.exec_driver_sql("SELECT name FROM tenure_locks").scalars()) == {"held", "new"}


@on_postgres
def test_a_transactions_lock_ends_with_it(app, count):
    with Session(app.engine) as session:
        app.lock_transaction(session, "report")
        assert not is_free(app, "report")
        assert [entry.name for entry in listing(app._runtime)] == ["report"]
        session.commit()
        assert is_free(app, "report")
    with pytest.raises(sa.exc.DataError), app.engine.begin() as db:
        app.lock_transaction(db, "report")
        db.exec_driver_sql("SELECT 1 / 0")
    assert is_free(app, "report")


@on_postgres
def test_busy_leaves_the_callers_transaction_as_it_was(app, count):
    with ThreadPoolExecutor() as pool, app.engine.begin() as db:
        db.exec_driver_sql("UPDATE counter SET n = 1; SET LOCAL lock_timeout = '7s'")
        with app.lock("report"):
            for timeout in (0, 0.1):
                with pytest.raises(tenure.Busy):
                    app.lock_transaction(db, "report", timeout=timeout)
            waiter = pool.submit(app.lock_transaction, db, "report", timeout=None)
            until(lambda: len(listing(app._runtime)) == 2)
        waiter.result()
        assert not is_free(app, "report")
        assert db.exec_driver_sql("SHOW lock_timeout").scalar() == "7s"
    assert count() == 1


@pytest.mark.databases("postgres")
def test_a_transactions_lock_needs_a_transaction(app):
    with app.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as db:
        with pytest.raises(tenure.Misuse, match="autocommit"):
            app.lock_transaction(db, "report")
        for wrong in (None, app.engine):
            with pytest.raises(tenure.InvalidArguments, match="Connection or Session"):
                app.lock_transaction(wrong, "report")


@pytest.mark.databases("sqlite", "mariadb")
def test_other_databases_have_no_transaction_locks(app):
    with app.engine.begin() as db, pytest.raises(tenure.Misuse, match="Only PostgreSQL"):
        app.lock_transaction(db, "report")
