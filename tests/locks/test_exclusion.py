import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

import tenure
from tenure._features.locks.lock import listing
from tests.locks.support import everywhere, is_free, on_servers
from tests.support.site import until


@pytest.mark.contract
@everywhere
def test_a_held_lock_is_busy_at_once_or_after_the_timeout(app):
    with app.lock("report"):
        with pytest.raises(tenure.Busy, match="'report' is held"), app.lock("report"):
            pass
        for timeout in (0.5, 1.2):
            began = time.monotonic()
            assert not is_free(app, "report", timeout)
            assert timeout <= time.monotonic() - began < timeout + 5
        assert [entry.state for entry in listing(app._runtime)] == ["held"]
    assert is_free(app, "report")
    assert listing(app._runtime) == []


@everywhere
def test_eight_processes_lose_no_update(app, script, count, full_size):
    each = 300 if full_size else 40
    process = script("count_in_eight_processes.py", str(each))
    assert process.communicate() == ("", "")
    assert count() == 8 * each


@pytest.mark.contract
@everywhere
def test_kill_frees_the_lock_though_a_forked_child_lives_on(app, script):
    holder = script("fork_and_wait.py")
    assert holder.stdout.readline() == "not the child's\n"
    assert not is_free(app, "report")
    holder.kill()
    holder.wait()
    assert is_free(app, "report", timeout=1)
    assert listing(app._runtime) == []
    assert holder.communicate("\n")[0] == "still here\n"


@pytest.mark.contract
@everywhere
def test_a_forked_child_that_leaves_the_block_releases_nothing(app, script):
    holder = script("fork_and_leave.py")
    assert holder.stdout.readline() == "held\n"
    assert not is_free(app, "report")
    assert holder.communicate("\n") == ("", "")


@pytest.mark.contract
@everywhere
def test_names_that_are_nearly_the_same_are_different_locks(app):
    long = "x" * 300
    names = [
        *("cafe", "Cafe", "caf\u00e9", "cafe\u0301", "cafe ", long + "a", long + "b"),
        *("🙂", "🙃", "a\0b", "a\0c", "\ud800", "'; --%s :x", "y" * 100_000),
        *(7, "7", -7, 2**63 - 1, -(2**63), (0, 7), (7, 0), "(0, 7)", (-(2**31), -1)),
        *(("shop", 7), ("shop", "7"), ("a", "b,c"), ("a,b", "c")),
    ]
    with ExitStack() as held:
        for name in names:
            held.enter_context(app.lock(name))
        assert not any(is_free(app, name) for name in names)
        assert len({entry.key for entry in listing(app._runtime)}) == len(names)


@pytest.mark.contract
@on_servers
def test_each_database_has_its_own_locks(app, connect, database):
    url = database.server.create_database()
    other = connect(url)
    try:
        other.migrate()
        with app.lock("report"):
            assert listing(other._runtime) == []
            assert is_free(other, "report")
    finally:
        other.close()
        database.server.drop_database(url)


@pytest.mark.contract
@everywhere
def test_the_listing_names_the_holder_and_then_its_waiters(app):
    name = "nightly réport " + "x" * 300
    with ThreadPoolExecutor() as pool:
        with app.lock(name) as lock:
            lock.connection.exec_driver_sql("UPDATE counter SET n = 1")
            waiter = pool.submit(is_free, app, name, None)
            until(lambda: len(listing(app._runtime)) == 2)
            holder, waiting = listing(app._runtime)
            assert (holder.name, holder.state, holder.foreign) == (name, "held", False)
            assert (waiting.name, waiting.state) == (name, "waiting")
            assert holder.process == waiting.process
            assert holder.process.startswith(f"{os.getpid()}@")
            assert 0 <= holder.age < 60
            until(lambda: listing(app._runtime)[1].age > waiting.age + 0.05)
        assert waiter.result()


@pytest.mark.contract
@pytest.mark.databases("postgres", "mariadb")
def test_waiters_do_not_use_up_the_callers_pool(app, connect):
    url = app.engine.url
    engine = sa.create_engine(url, pool_size=1, max_overflow=0, isolation_level="AUTOCOMMIT")
    small = connect(engine)
    with ThreadPoolExecutor(25) as pool:
        with pytest.raises(KeyError), small.lock("report") as lock:
            waiters = [pool.submit(is_free, small, "report", None) for _ in range(25)]
            until(lambda: len(listing(small._runtime)) == 26)
            lock.connection.exec_driver_sql("UPDATE counter SET n = 1")
            with engine.connect() as db:
                assert db.exec_driver_sql("SELECT n FROM counter").scalar() == 0
            raise KeyError
        assert all(waiter.result() for waiter in waiters)
    engine.dispose()


@pytest.mark.databases("sqlite")
def test_sqlite_locks_need_no_write_and_leave_no_files(app, database):
    folder = app._runtime.database.dialect.folder
    assert is_free(app, "first")  # which makes the folder
    before = set(folder.iterdir())
    with app.engine.begin() as writer:
        writer.exec_driver_sql("UPDATE counter SET n = 1")
        assert all(is_free(app, f"order:{n}") for n in range(20))
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    "name", ["", None, True, 1.5, b"x", (1,), (1, 2, 3), (1, ""), 2**63, (2**31, 0), ((1, 2), 3)]
)
def test_a_bad_name_is_refused(name):
    with pytest.raises(tenure.InvalidArguments, match="lock's name"):
        tenure.App("postgresql://").lock(name)


@pytest.mark.parametrize("timeout", [-1, float("nan"), "1"])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(tenure.InvalidArguments, match="timeout"):
        tenure.App("postgresql://").lock("report", timeout=timeout)
