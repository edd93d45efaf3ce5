"""The other tests mean little unless the servers and the proxy do what they say."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from sqlalchemy import Engine, NullPool, create_engine, inspect, make_url
from sqlalchemy.exc import DBAPIError

from tests.support.proxy import Proxy
from tests.support.workspace import is_alive

ROOT = Path(__file__).parents[2]
DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql", "mariadb": "pymysql", "sqlite": "pysqlite"}
on_servers = pytest.mark.databases("postgres", "mysql", "mariadb", "pgbouncer")


def engine_for(url: str) -> Engine:
    parsed = make_url(url)
    driver = f"{parsed.drivername}+{DRIVERS[parsed.drivername]}"
    return create_engine(parsed.set(drivername=driver), poolclass=NullPool)


def run(url: str, *statements: str) -> object:
    with engine_for(url).begin() as db:
        results = [db.exec_driver_sql(statement) for statement in statements]
        return results[-1].scalar() if results[-1].returns_rows else None


@pytest.mark.contract
def test_a_database_starts_empty(database):
    assert inspect(engine_for(database.url)).get_table_names() == []
    run(database.url, "CREATE TABLE t (n INT)")


@on_servers
def test_the_account_is_an_ordinary_one_with_a_password(database):
    with pytest.raises(DBAPIError, match="denied"):
        run(database.url, "CREATE USER other")
    with pytest.raises(DBAPIError, match=r"denied|authentication failed"):
        run(database.url.replace(database.server.password, "wrong"), "SELECT 1")


@on_servers
def test_an_open_transaction_does_not_block_the_drop(database):
    run(database.url, "CREATE TABLE t (n INT)")
    with engine_for(database.url).connect() as db:
        db.exec_driver_sql("INSERT INTO t VALUES (1)")
        database.server.drop_database(database.url)
        with pytest.raises(DBAPIError):
            db.commit()


@pytest.mark.databases("postgres")
def test_a_shared_server_cannot_be_stopped(database):
    with pytest.raises(RuntimeError, match="private_database"):
        database.server.kill()


@on_servers
def test_commits_survive_a_kill_and_a_restart(private_database):
    url, server = private_database.url, private_database.server
    run(url, "CREATE TABLE t (n INT)")
    run(url, "INSERT INTO t VALUES (1)")
    server.kill()
    with pytest.raises(DBAPIError):
        run(url, "SELECT 1")
    server.start()
    run(url, "INSERT INTO t VALUES (2)")
    server.restart()
    assert run(url, "SELECT sum(n) FROM t") == 3


@pytest.mark.slow
@pytest.mark.databases("pgbouncer")
def test_servers_end_with_a_killed_owner(database_kind):
    script = (
        "from tests.support.servers import make_server\n"
        f"with make_server({database_kind!r}, durable=True) as server:\n"
        "    print(server.workspace.path, flush=True)\n"
        "    input()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, text=True, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        started = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    assert len(started) >= 3
    deadline = time.monotonic() + 30
    while any(map(is_alive, started)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not folder.exists()


@pytest.mark.parametrize(
    ("require", "status", "says"), [("0", 0, "mysql: 1 skipped: no MySQL"), ("1", 4, "no MySQL")]
)
@pytest.mark.slow
def test_a_missing_database_is_reported(tmp_path, require, status, says):
    test = f"{__file__}::test_a_database_starts_empty[mysql]"
    settings = {
        "TENURE_TEST_MYSQL_BIN": str(tmp_path),
        "TENURE_TEST_DATABASES": "",
        "TENURE_TEST_REQUIRE_ALL": require,
    }
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-n1", f"--basetemp={tmp_path / 'tmp'}", test],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == status
    assert says in result.stdout + result.stderr


@on_servers
def test_cut_ends_current_connections_and_refuse_new_ones(database):
    with Proxy(database.url) as proxy, engine_for(proxy.url).connect() as db:
        proxy.refuse()
        with pytest.raises(DBAPIError):
            run(proxy.url, "SELECT 1")
        db.exec_driver_sql("SELECT 1")
        proxy.cut()
        with pytest.raises(DBAPIError):
            db.exec_driver_sql("SELECT 1")
        proxy.resume()
        assert run(proxy.url, "SELECT 1") == 1


@on_servers
def test_a_stall_holds_everything_until_resume(database):
    with (
        ThreadPoolExecutor() as pool,
        Proxy(database.url) as proxy,
        engine_for(proxy.url).connect() as db,
    ):
        proxy.stall()
        old = pool.submit(lambda: db.exec_driver_sql("SELECT 1").scalar())
        new = pool.submit(run, proxy.url, "SELECT 2")
        with pytest.raises(TimeoutError):
            old.result(0.3)
        assert not new.done()
        proxy.resume()
        assert (old.result(30), new.result(30)) == (1, 2)


@on_servers
def test_a_commit_whose_reply_is_dropped_has_happened(database):
    run(database.url, "CREATE TABLE t (n INT)")
    with Proxy(database.url) as proxy:
        dropped = proxy.drop_reply(b"COMMIT", then_refuse=True, after=b"INSERT INTO t")
        run(proxy.url, "SELECT 1")
        with pytest.raises(DBAPIError):
            run(proxy.url, "INSERT INTO t VALUES (1)", "SELECT 'AUTOCOMMIT', 'READ COMMITTED'")
        assert dropped.is_set()
        with pytest.raises(DBAPIError):
            run(proxy.url, "SELECT 1")
    assert run(database.url, "SELECT count(*) FROM t") == 1
