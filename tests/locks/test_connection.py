import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import tenure
from tenure._features.locks import base
from tenure._features.locks.lock import listing
from tests.locks.support import admin, everywhere, is_free, on_servers
from tests.support.proxy import Proxy
from tests.support.site import until

pytestmark = pytest.mark.contract

ADD = sa.text("UPDATE counter SET n = n + 1")


@everywhere
def test_an_exception_undoes_the_writes_and_leaves_nothing_held(app, connect, database, count):
    other = connect(database.url)
    for error in (KeyError, KeyboardInterrupt):
        with pytest.raises(error), app.lock("report") as lock:
            lock.connection.execute(ADD)
            raise error
        assert is_free(other, "report")
    with pytest.raises(sa.exc.DBAPIError, match="no_such_table"), app.lock("report") as lock:
        lock.connection.execute(ADD)
        lock.connection.exec_driver_sql("SELECT * FROM no_such_table")
    assert is_free(other, "report")
    assert count() == 0


@everywhere
def test_only_the_end_of_the_block_commits_or_releases(app, count):
    with app.lock("report") as lock:
        db = lock.connection
        db.execute(ADD)
        with pytest.raises(tenure.Misuse, match="would release the lock"):
            db.commit()
        db.begin_nested()
        with pytest.raises(sa.exc.DBAPIError):
            db.exec_driver_sql("SELECT * FROM no_such_table")
        lock.check()
        assert not is_free(app, "report")
        db.rollback()
        with lock.connection as same:
            same.execute(ADD)
        with Session(db) as session:
            session.execute(ADD)
            session.rollback()
            session.execute(ADD)
            session.commit()
        assert not is_free(app, "report")
        assert count() == 0
    assert count() == 2
    with pytest.raises(sa.exc.ResourceClosedError):
        db.execute(ADD)
    with pytest.raises(tenure.Misuse, match="only inside"):
        lock.check()


@pytest.mark.databases("mysql", "mariadb")
def test_ddl_keeps_the_lock_where_it_commits(app, count):
    with app.lock("migration") as lock:
        lock.connection.exec_driver_sql("ALTER TABLE counter ADD m integer")
        assert not is_free(app, "migration")
        lock.connection.execute(ADD)
        lock.connection.rollback()
        lock.connection.execute(ADD)
    assert count() == 1


@on_servers
@pytest.mark.parametrize("noticed_by", ["check", "statement", "leaving"])
def test_a_lost_lock_says_so_and_commits_nothing(app, connect, database, count, noticed_by):
    with Proxy(database.url) as proxy:
        with pytest.raises(tenure.LockLost), connect(proxy.url).lock("report") as lock:
            lock.connection.execute(ADD)
            proxy.cut()
            assert is_free(app, "report", 30)
            if noticed_by == "check":
                # Neither swallowing it nor rolling back brings the lock back.
                for call in (lock.check, lock.connection.rollback, lock.check):
                    with pytest.raises(tenure.LockLost):
                        call()
            elif noticed_by == "statement":
                lock.connection.execute(ADD)
        assert count() == 0


@pytest.mark.databases("postgres", "mariadb")
def test_a_silent_server_loses_the_lock(app, connect, database):
    with Proxy(database.url) as proxy:
        with pytest.raises(tenure.LockLost), connect(proxy.url).lock("report") as lock:
            lock._held().db.statement_timeout = base.STATEMENT_TIMEOUT / 20
            proxy.stall()
        proxy.resume()
        assert is_free(app, "report", 30)


@pytest.mark.databases("sqlite")
def test_removing_the_lock_file_loses_the_lock(app, count):
    with pytest.raises(tenure.LockLost), app.lock("report") as lock:
        lock.connection.execute(ADD)
        next(app._runtime.database.dialect.folder.glob("lock-*")).unlink()
    assert count() == 0


@on_servers
def test_a_failed_database_is_not_busy(app, connect, database):
    with Proxy(database.url) as proxy, ThreadPoolExecutor() as pool, app.lock("report"):
        waiter = pool.submit(is_free, connect(proxy.url), "report", None)
        until(lambda: len(listing(app._runtime)) == 2)
        proxy.refuse()
        proxy.cut()
        with pytest.raises(tenure.DatabaseUnavailable):
            waiter.result()
        with pytest.raises(tenure.DatabaseUnavailable):
            is_free(connect(proxy.url), "report")


@pytest.mark.databases("postgres", "mysql")
def test_a_server_without_the_tables_names_the_command(connect, database):
    with pytest.raises(tenure.DatabaseUnavailable, match="tenure migrate"):
        is_free(connect(database.url), "report")


@on_servers
def test_a_holder_and_a_waiter_outlast_the_servers_timeouts(connect, database):
    settings = {
        "mysql": "SET wait_timeout = 1, max_execution_time = 1000",
        "mariadb": "SET wait_timeout = 1, idle_transaction_timeout = 1, max_statement_time = 1",
    }
    app = connect(database.url)
    app.migrate()
    with app.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE counter (n integer)")
    if database.kind in settings:
        url = app.engine.url.update_query_dict({"init_command": settings[database.kind]})
    else:
        url = database.url
        names = ("idle_in_transaction_session_timeout", "statement_timeout", "lock_timeout")
        admin(
            database,
            *(f"ALTER DATABASE {{db}} SET {name} = '1s'" for name in names),
            # A pooler would go on using the connections that it has.
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{db}'",
        )
    strict = connect(url)

    def wait():
        with strict.lock("report", timeout=None) as lock:
            if database.kind not in settings:
                return {lock.connection.exec_driver_sql(f"SHOW {n}").scalar() for n in names[1:]}
        return {"1s"}

    with ThreadPoolExecutor() as pool:
        with strict.lock("report") as lock:
            lock.connection.execute(ADD)
            waiter = pool.submit(wait)
            time.sleep(2.2)
            assert not waiter.done()
        assert waiter.result() == {"1s"}
