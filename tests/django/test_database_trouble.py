"""A second database that is down, and a frozen worker whose sessions assume a role."""

import socket

import pytest

from tests.database.test_eviction import as_admin, new_login
from tests.django.project import HERE, append
from tests.support.site import PATIENCE

pytestmark = pytest.mark.slow


@pytest.fixture
def project(project):
    append(project.folder / "lab" / "tasks.py", (HERE / "apps" / "database_trouble.py").read_text())
    return project


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_second_database_that_is_down_is_an_ordinary_error(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = {"HOST": "127.0.0.1", "PORT": closed.getsockname()[1]}
        project.settings(f"DATABASES['warehouse'] = DATABASES['default'] | {down!r}")
        project.worker("--concurrency", 1)
        run = project.start("ask_the_warehouse").wait(PATIENCE)
    assert (run.status, run.attempt) == ("completed", 3)
    assert [event.kind for event in run.history()].count("retry") == 2
    assert project.skus() == ["attempt-3"]


@pytest.mark.databases("postgres")
def test_a_frozen_worker_is_evicted_under_assume_role(project, database):
    login, _ = new_login(database)
    as_admin(database, f"ALTER ROLE {login} NOINHERIT", f"GRANT tenure TO {login}")
    assuming = {"USER": login, "OPTIONS": {"assume_role": "tenure"}}
    project.settings(f"DATABASES['default'] |= {assuming!r}\nTENURE = {{'LEASE': 4}}")
    project.sql("INSERT INTO shop_product (sku, name) VALUES ('A', 'attempt ')")
    frozen = project.worker("--concurrency", 1)
    run = project.start("rename")
    assert project.wait_for("inside") == [f"{login} tenure"]
    frozen.freeze()
    project.worker("--concurrency", 1)
    assert run.wait(PATIENCE).status == "completed"
    assert project.sql("SELECT name FROM shop_product") == [("attempt 2",)]


@pytest.mark.databases("postgres")
def test_no_run_gets_a_pooled_connection_that_the_server_has_cut(project, database):
    pooled = {"pool": True, "application_name": "site"}
    project.settings(f"DATABASES['default']['OPTIONS'] = {pooled!r}")
    project.worker("--concurrency", 1)
    assert project.start("count_pooled").wait(PATIENCE).status == "completed"
    idle = (
        "datname = current_database() AND application_name = 'site' AND query !~* 'listen|tenure'"
    )
    cut = project.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {idle}")
    assert len(cut) >= 4
    assert project.start("count_pooled").wait(PATIENCE).status == "completed"


@pytest.mark.databases("postgres")
def test_an_async_jobs_transaction_has_the_assumed_role(project, database):
    login, _ = new_login(database)
    as_admin(database, f"ALTER ROLE {login} NOINHERIT", f"GRANT tenure TO {login}")
    assuming = {"USER": login, "OPTIONS": {"assume_role": "tenure"}}
    project.settings(f"DATABASES['default'] |= {assuming!r}")
    project.worker("--concurrency", 1)
    assert project.start("ask_for_the_role").wait(PATIENCE).result() == "tenure"
