"""Which connections a pool keeps, closes and sets aside."""

import contextlib
import threading

import pytest
import sqlalchemy as sa

import tenure
from tenure._db import pool
from tests.support.site import PATIENCE


@pytest.fixture
def engine(tmp_path):
    with contextlib.closing(tenure.App(f"sqlite:///{tmp_path}/app.db")) as app:
        yield app._runtime.database._own


def burst(engine, count):
    """The driver's connections that are used when this many are needed at once."""
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(engine.connect()) for _ in range(count)]
        return {each.connection.driver_connection for each in connections}


def test_a_second_burst_needs_no_new_connection(engine):
    assert burst(engine, 10) == burst(engine, 10)


def test_unused_connections_are_closed_while_one_stays_in_use(engine, monkeypatch):
    monkeypatch.setattr(pool, "UNUSED_FOR", 0.02)
    closed = threading.Semaphore(0)
    sa.event.listen(engine, "close", lambda *_: closed.release())
    burst(engine, 10)
    in_use = burst(engine, 1)
    for _ in range(8):
        assert closed.acquire(timeout=PATIENCE)
        assert burst(engine, 1) == in_use
    assert (engine.pool.checkedin(), engine.pool.checkedout()) == (2, 0)
    assert len(burst(engine, 10)) == 10


def test_a_reserved_connection_is_free_when_all_others_are_taken(engine):
    with pool.reserved_connection():
        reserved = burst(engine, 1)
    with contextlib.ExitStack() as stack:
        others = [stack.enter_context(engine.connect()) for _ in range(9)]
        assert reserved.isdisjoint(each.connection.driver_connection for each in others)
        with pool.reserved_connection():
            assert burst(engine, 1) == reserved


def test_closing_the_app_closes_the_reserved_connection(engine):
    with pool.reserved_connection():
        (reserved,) = burst(engine, 1)
    engine.dispose()
    with pytest.raises(engine.dialect.loaded_dbapi.ProgrammingError, match="closed"):
        reserved.execute("SELECT 1")


def test_a_pool_adds_nothing_to_an_applications_log(engine, caplog):
    caplog.set_level("DEBUG")
    engine.dispose()
    burst(engine, 1)
    assert caplog.messages == []
