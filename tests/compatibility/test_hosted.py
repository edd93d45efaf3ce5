"""Migrating under the limits and the roles that a hosted database has."""

import contextlib
import logging
import re
import uuid

import pytest
import sqlalchemy as sa

import tenure
from tenure._db.migrations import formats, migrate
from tests.compatibility.formats import JOBS, create_format
from tests.support.servers import name_in
from tests.support.site import PATIENCE, ROOT

servers = pytest.mark.databases("postgres", "pgbouncer", "mysql", "mariadb")


@pytest.fixture
def old(database):
    with contextlib.closing(tenure.App(database.url)) as app:
        create_format(app, "0001")
        yield app


def as_admin(database, *statements):
    name = name_in(database.url)
    if database.url.startswith("postgres"):
        with getattr(database.server, "postgres", database.server).admin(name) as db:
            return [db.execute(statement) for statement in statements]
    with database.server.admin() as db, db.cursor() as cursor:
        db.select_db(name)
        return [cursor.execute(statement) for statement in statements]


@pytest.mark.contract
@servers
def test_an_upgrade_outlasts_the_servers_time_limits(old, database, monkeypatch):
    if database.kind in ("postgres", "pgbouncer"):
        names = "statement_timeout", "idle_in_transaction_session_timeout", "transaction_timeout"
        limit = f"SELECT set_config(name, '500', false) FROM pg_settings WHERE name IN {names}"
        slow = "SELECT pg_sleep(0.6)"
    else:
        setting = {"mysql": "max_execution_time = 500", "mariadb": "max_statement_time = 0.5"}
        # A sleep by itself would end early, with no error.
        limit, slow = (
            f"SET {setting[database.kind]}",
            "SELECT 1 FROM tenure_version WHERE SLEEP(0.6)",
        )

    def declare(changes):
        changes.execute(slow)

    def limited():
        db = connect()
        db.sql(limit)
        with pytest.raises(sa.exc.DBAPIError):
            connect_and_run(limit, slow)
        return db

    def connect_and_run(*statements):
        with contextlib.closing(connect()) as db:
            for statement in statements:
                db.sql(statement)

    connect = old._runtime.database.dedicated
    stage = formats.Stage("slow", migrate.VERSION, declare)
    monkeypatch.setattr(formats, "STAGES", [*formats.STAGES, stage])
    monkeypatch.setattr(old._runtime.database, "dedicated", limited)
    old.migrate()
    assert old.runs() == []


@pytest.mark.contract
@servers
def test_an_old_snapshot_of_another_table_does_not_hold_up_an_upgrade(old):
    with old.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE orders (id INTEGER)")
    with old.engine.connect().execution_options(isolation_level="REPEATABLE READ") as report:
        report.exec_driver_sql("SELECT * FROM orders").all()
        old.migrate()
    assert old.runs() == []


@pytest.mark.contract
@servers
def test_an_upgrade_names_the_transaction_in_its_way_and_gives_up(old, monkeypatch, caplog):
    monkeypatch.setattr(migrate, "_LOG_FIRST", 0)
    monkeypatch.setattr(migrate, "GIVE_UP_AFTER", 0.05)
    own_id = "pg_backend_pid()" if old.engine.name == "postgresql" else "CONNECTION_ID()"
    with old.engine.connect() as backup, caplog.at_level(logging.WARNING):
        backup.exec_driver_sql("SELECT * FROM tenure_runs").all()
        named = rf"(pid|connection) {backup.exec_driver_sql(f'SELECT {own_id}').scalar()} \("
        with pytest.raises(tenure.Busy, match=named):
            old.migrate()
    assert re.search(named, caplog.text)
    old.migrate()


@pytest.mark.databases("postgres", "mysql", "mariadb")
@pytest.mark.unmigrated
def test_the_grants_in_the_manual_serve_an_app_whose_owner_migrates(site, database, old):
    manual = (ROOT / "docs/databases.md").read_text()
    postgres = database.kind == "postgres"
    title = "PostgreSQL" if postgres else "MySQL and MariaDB"
    grants = re.search(rf"```sql\n-- {title}.*?\n(.*?)```", manual, re.S)[1]
    role, url = f"app_{uuid.uuid4().hex[:8]}", sa.make_url(database.url)
    account = role if postgres else f"{role}@'{url.host}'"
    names = {"shop_app": account, "shop_owner": url.username, "shop": url.database}
    grants = re.sub(r"\bshop\w*", lambda found: names[found[0]], grants)
    as_admin(database, f"CREATE USER {account} {'PASSWORD' if postgres else 'IDENTIFIED BY'} 'pw'")
    try:
        # Granted under the first format, they must also cover the tables that the upgrade adds.
        as_admin(database, *filter(str.strip, grants.split(";")))
        old.migrate()
        lesser = url.set(username=role, password="pw").render_as_string(hide_password=False)
        run = site.load(JOBS, url=lesser).work.using(tags=["a"], request_id="r").start("completed")
        site.work()
        assert run.wait(PATIENCE).status == "completed"
        site.app.purge()
        with site.app.lock("stock"):
            assert "denied" not in site.cli("doctor").stdout
        with pytest.raises(sa.exc.DBAPIError):
            site.sql("DROP TABLE tenure_tags")
    finally:
        site.close()
        as_admin(database, *[f"DROP OWNED BY {role}"] * postgres, f"DROP USER {account}")
