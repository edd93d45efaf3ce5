"""`App(schema=)`: several apps in one PostgreSQL database."""

import contextlib

import pytest
import sqlalchemy as sa

import tenure
from tenure.testing import Sandbox
from tests.support.site import PATIENCE

on_postgres = pytest.mark.databases("postgres", "pgbouncer")


@pytest.fixture
def app_in(database):
    def make(schema, url=database.url):
        app = stack.enter_context(contextlib.closing(tenure.App(url, schema=schema)))
        app.migrate()
        return app

    with contextlib.ExitStack() as stack:
        yield make


@on_postgres
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_two_apps_see_neither_the_others_runs_nor_its_workers(site, flavour):
    public = site.load("settings.py", flavour=flavour)
    other = site.load("settings.py", flavour=flavour, schema="Shop's 100%")
    left = public.plain.using(key="k").start()
    site.worker().ready()
    run = other.change.using(key="k").start("SET LOCAL search_path TO public").wait(PATIENCE)
    assert run.result() == {"rows": 2}
    assert (public.app.runs(), other.app.runs()) == ([left], [run])
    assert left.refresh().status == "pending"
    assert (public.app.stats()["plain"].workers, other.app.stats()["plain"].workers) == (0, 1)


@pytest.mark.contract
@on_postgres
def test_a_named_lock_belongs_to_its_schema_and_a_numbered_one_to_the_database(app_in):
    one, other, again = app_in("one"), app_in("other"), app_in("one")
    with one.lock("nightly"), other.lock("nightly"), one.lock(7):
        with pytest.raises(tenure.Busy), again.lock("nightly"):
            pass
        with pytest.raises(tenure.Busy), other.lock(7):
            pass


@pytest.mark.databases("postgres")
def test_a_start_wakes_only_its_own_schemas_workers(app_in):
    one, other = app_in("one"), app_in("other")
    presences = [
        app._runtime.database.dialect.presence(app._runtime.database, name)
        for app, name in ((one, "a"), (other, "b"))
    ]
    one.job(lambda ctx: None, name="job").start()
    assert presences[0].wait(PATIENCE)
    assert not presences[1].wait(0)
    for presence in presences:
        presence.close()


@pytest.mark.databases("postgres")
def test_tables_that_the_search_path_placed_are_found_by_either_means(app_in, database):
    with app_in("jobs").engine.begin() as db:
        db.exec_driver_sql("CREATE SCHEMA earlier")
    by_path = app_in(None, f"{database.url}?options=-csearch_path%3Dearlier,jobs")
    run = by_path.job(lambda ctx: None, name="job").start()
    assert app_in("jobs").runs() == [run]
    assert sa.inspect(by_path.engine).get_table_names("earlier") == []


def test_an_app_with_a_schema_runs_in_the_default_sandbox():
    app = tenure.App("postgresql://127.0.0.1/unused", schema="jobs")
    job = app.job(lambda ctx: 7, name="job")
    with Sandbox(app) as sandbox:
        assert sandbox.run(job).result() == 7


@pytest.mark.parametrize("schema", ["", "x" * 64, "a\0b", 7])
def test_a_name_that_cannot_be_a_schema_is_refused(schema):
    with pytest.raises(tenure.InvalidArguments, match="schema"):
        tenure.App(schema=schema)


def test_mysql_refuses_a_schema():
    with pytest.raises(tenure.InvalidArguments, match="schema is for PostgreSQL"):
        tenure.App("mysql://127.0.0.1/unused", schema="jobs").engine  # noqa: B018
