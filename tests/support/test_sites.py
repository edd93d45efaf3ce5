"""Files of jobs, the sandbox, and the copies that stand in for a migration."""

import contextlib

import pytest

import tenure


@pytest.mark.databases("sqlite")
def test_a_worker_runs_the_jobs_of_a_file(site):
    run = site.load("noting.py", flavour="sync").note.start("hello")
    site.work()
    assert (run.result(), site.signals("noted")) == ("Context", ["hello"])


@pytest.mark.parametrize(("flavour", "context"), [("sync", "Context"), ("async", "AsyncContext")])
def test_the_sandbox_runs_them_in_either_flavour(sandbox, flavour, context):
    jobs = sandbox.load("noting.py", flavour=flavour)
    assert sandbox.run(jobs.note, "hello").result() == context
    assert sandbox.signals("noted") == ["hello"]


CATALOGUE = {
    "columns": "column_name, column_type, column_default, is_nullable, collation_name, extra",
    "statistics": "index_name, seq_in_index, column_name, non_unique, sub_part",
    "table_constraints": "constraint_name, constraint_type",
}


def shape_of(url, *, migrate):
    with contextlib.closing(tenure.App(url)) as app, app.engine.connect() as db:
        if migrate:
            app.migrate()
        return {
            tuple(row)
            for view, columns in CATALOGUE.items()
            for row in db.exec_driver_sql(
                f"SELECT table_name, {columns} FROM information_schema.{view}"
                " WHERE table_schema = DATABASE()"
            )
        }


@pytest.mark.contract
@pytest.mark.databases("mysql", "mariadb")
def test_a_copy_made_table_by_table_equals_a_migrated_database(migrated_database):
    fresh = migrated_database.server.create_database()
    copied = shape_of(migrated_database.url, migrate=False)
    assert ("tenure_runs", "PRIMARY", "PRIMARY KEY") in copied
    assert copied == shape_of(fresh, migrate=True)
    migrated_database.server.drop_database(fresh)
