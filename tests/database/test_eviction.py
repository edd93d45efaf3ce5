"""Ending a frozen worker's transaction, under a role and where it is not allowed."""

import contextlib
import secrets

import pytest
import sqlalchemy as sa

import tenure
from tenure._db.connection import StoreConnection
from tenure._db.database import QueryOptions
from tenure._features.monitoring import doctor
from tenure._model.attempts import SERVICES, attempt_lock, service_lock
from tenure._runs import workers
from tests.support.site import PATIENCE, until

LOCK = attempt_lock("run", 1)


def as_admin(database, *statements):
    server = getattr(database.server, "postgres", database.server)
    with server.admin() as db:
        for statement in statements:
            db.cursor().execute(statement)


def new_login(database):
    """Returns its name and the database's URL for it. It has no rights but to connect."""
    url, name = sa.make_url(database.url), f"login_{secrets.token_hex(4)}"
    if database.kind == "postgres":
        as_admin(database, f"CREATE ROLE {name} LOGIN PASSWORD '{url.password}'")
    else:
        account = f"{name}@'{url.host}'"
        create = f"CREATE USER {account} IDENTIFIED BY '{url.password}'"
        as_admin(database, create, f"GRANT SELECT ON {url.database}.* TO {account}")
    return name, url.set(username=name).render_as_string(hide_password=False)


@pytest.mark.databases("postgres")
def test_a_frozen_worker_is_evicted_when_every_session_takes_a_role(site, database):
    name, url = new_login(database)
    as_admin(database, f"GRANT tenure TO {name}", f"ALTER ROLE {name} SET role = tenure")
    jobs = site.load("freezing.py", url=url, lease=2)
    site.sql("CREATE TABLE tally AS SELECT 0 AS total")
    run = jobs.count.start()
    frozen = site.worker()
    site.wait_for("inside")
    frozen.freeze()
    site.worker()
    assert run.wait(PATIENCE).status == "completed"
    assert site.sql("SELECT total FROM tally") == [(1,)]


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_an_eviction_that_fails_is_logged_and_shown_while_it_matters(
    site, database, caplog, monkeypatch
):
    app = site.load("freezing.py").app
    other = tenure.App(new_login(database)[1])
    with contextlib.closing(other), other.engine.connect() as connection:
        dialect = other._runtime.database.dialect
        dialect.begin_job(StoreConnection(connection, dialect), LOCK)
        app._runtime.database.read(workers.evict, [LOCK])
        assert "could not be ended" in caplog.text
        assert [finding.kind for finding in doctor.examine(app)] == ["eviction"]
    until(lambda: doctor.examine(app) == [])


@pytest.mark.contract
def test_recovery_finds_the_transaction_of_every_service(migrated_database):
    known = workers.service_locks("lost")
    with contextlib.closing(tenure.App(migrated_database.url)) as app:
        database = app._runtime.database

        def found(service):
            with database.using_options(QueryOptions(service_lock("lost", service))):
                return database.write(lambda _: database.read(database.dialect.held, known))

        assert [found(service) for service in SERVICES] == [{name} for name in known]
