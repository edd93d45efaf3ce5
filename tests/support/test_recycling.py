"""Nothing of one test reaches the next through a database."""

import contextlib
import threading

import pytest
import sqlalchemy as sa

import tenure
from tests.support.recycling import Recycler
from tests.support.test_support import engine_for, run

pytestmark = [
    pytest.mark.databases("postgres", "mysql", "mariadb"),
    pytest.mark.contract,
    pytest.mark.slow,
]


@pytest.fixture
def recycler(database_servers, database_kind):
    with contextlib.closing(Recycler(database_servers.shared(database_kind))) as made:
        yield made


def contents(url):
    with engine_for(url).connect() as db:
        tables = sa.inspect(db).get_table_names()
        return {table: db.exec_driver_sql(f"SELECT * FROM {table}").all() for table in tables}


def use(url, runs):
    with contextlib.closing(tenure.App(url)) as app:

        @app.job
        def note(ctx): ...

        for _ in range(runs):
            note.start().cancel()


@pytest.mark.parametrize("runs", [1, 101])
def test_rows_tables_and_connections_are_gone(recycler, runs):
    with recycler.lend() as first:
        new = contents(first)
        use(first, runs)
        run(first, "CREATE TABLE own (n INT)", "UPDATE tenure_version SET version_num = '9'")
        left = engine_for(first).connect()
        left.exec_driver_sql("SELECT * FROM tenure_runs FOR UPDATE")
    with recycler.lend() as second:
        assert (second, contents(second)) == (first, new)
    with left, pytest.raises(sa.exc.DBAPIError):
        left.exec_driver_sql("SELECT 1")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE tenure_runs ADD extra INT",
        "CREATE INDEX extra ON tenure_runs (attempt)",
        "CREATE VIEW extra AS SELECT 1 AS n",
        "DROP TABLE tenure_tags",
    ],
)
def test_one_whose_schema_has_changed_is_not_used_again(recycler, change):
    with recycler.lend() as first:
        run(first, change)
    with recycler.lend() as second:
        assert second != first


def test_nor_is_one_that_a_thread_may_still_use(recycler):
    ended = threading.Event()
    with recycler.lend() as first:
        threading.Thread(target=ended.wait).start()
    ended.set()
    with recycler.lend() as second:
        assert second != first
