"""Processes of the earlier releases never share a database with this one."""

import contextlib
import subprocess

import pytest
import sqlalchemy as sa

import tenure
from tenure._model.attempts import presence_lock
from tests.compatibility.catalogs import catalog, contents
from tests.compatibility.killing import kills
from tests.support.released import COMMITS
from tests.support.site import PATIENCE, until

pytestmark = pytest.mark.unmigrated
each_release = pytest.mark.parametrize("released", COMMITS, indirect=True)

WAYS = 4
"""How many runs `start_on_request` tries to start."""


@pytest.fixture
def jobs(site):
    return site.load("across_releases.py", migrate=False, lease=3)


@contextlib.contextmanager
def older_caller(site, released):
    """Yields a function that has one long-lived process start runs, and says how many it could."""
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['start_on_request']()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with released.python("-c", code, site.path, **pipes) as process:

        def start():
            print(file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield start


@each_release
@pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
def test_an_upgrade_waits_for_the_old_worker_to_stop_and_a_new_one_takes_over(site, jobs, released):
    site.sql("CREATE TABLE seen (n INTEGER, made_by VARCHAR(8))")
    ids = released.call("store_every_state")
    old = released.worker("--concurrency", 3, "--drain", 0)
    expected = {id: how for how, id in ids.items()}
    until(lambda: expected.items() <= set(site.sql("SELECT id, status FROM tenure_runs")))
    site.wait_for("committed-old", 3)
    before = catalog(site.app.engine)

    refused = site.cli("migrate")

    ((name,),) = site.sql("SELECT id FROM tenure_workers")
    assert refused.returncode == 69
    assert f"{name} (pid {old.pid} on " in " ".join(refused.stderr.split())
    with pytest.raises(tenure.NotAccepted, match=name if "sqlite" in site.url else "migrate"):
        jobs.plain.start()
    assert catalog(site.app.engine) == before
    expected[released.call("start", "slow_hook")] = "completed"
    site.wait_for("hooked")

    old.close()
    until(lambda: migrates(site.app))

    assert {run.id: run.status for run in site.app.runs()} == expected
    site.worker()
    assert site.app.get(ids["running"]).wait(PATIENCE).result() == {"imported": jobs.ROWS}
    assert site.sql("SELECT n FROM seen ORDER BY n") == [(n,) for n in range(jobs.ROWS)]
    assert site.sql("SELECT COUNT(*) FROM seen WHERE made_by = 'old'") == [(30,)]
    until(lambda: "slow_hook new" in site.signals("finished"), what="the old worker's hook run")


def migrates(app):
    """On a server that has only just started, a killed worker has its whole lease to come back."""
    with contextlib.suppress(tenure.DatabaseUnavailable):
        app.migrate()
        return True


def test_a_frozen_worker_counts_as_alive(site, jobs, released):
    released.cli("migrate")
    old = released.worker("--concurrency", 1).ready()
    ((name,),) = until(lambda: site.sql("SELECT id FROM tenure_workers"))
    database = site.app._runtime.database
    until(lambda: database.inspect(lambda db: db.dialect.held(db, [presence_lock(name)])))
    site.sql("UPDATE tenure_workers SET lease = 1")
    if "sqlite" not in site.url:
        old.freeze()  # on SQLite it might hold the write lock, and its beats are not looked at
    with pytest.raises(tenure.DatabaseUnavailable, match=f"pid {old.pid} on"):
        site.app.migrate()


@each_release
def test_a_caller_that_is_still_up_records_nothing_from_the_first_change_on(site, jobs, released):
    with older_caller(site, released) as start:
        accepted = start()
        assert accepted == WAYS
        original = catalog(site.app.engine)
        for _ in kills(site.url, every=20, with_probes=False):
            # A kill leaves PostgreSQL and SQLite as they were, and the old release still works.
            untouched = catalog(site.app.engine) == original
            assert not (untouched and site.app.engine.name in ("mysql", "mariadb"))
            assert start() == WAYS * untouched
            accepted += WAYS * untouched
        before = contents(site.app.engine)
        assert (start(), start()) == (0, 0)
    assert contents(site.app.engine) == before
    assert len(site.app.runs(limit=1000)) == accepted


@each_release
def test_a_process_that_starts_after_the_upgrade_says_what_to_do(site, jobs, released):
    site.app.migrate()
    jobs.plain.start()
    before = contents(site.app.engine)
    for command in (["worker", "--until-idle"], ["migrate"]):
        done = released.cli(*command)
        assert (done.returncode, "Upgrade Tenure" in " ".join(done.stderr.split())) == (69, True)
    assert contents(site.app.engine) == before


@each_release
@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_worker_that_was_taken_for_dead_begins_nothing(site, jobs, released):
    released.cli("migrate")
    old = released.worker("--concurrency", 1).ready()
    until(lambda: site.sql("SELECT id FROM tenure_workers"))
    until(lambda: frozen_outside_a_transaction(site, old))
    site.sql("DELETE FROM tenure_workers")
    site.app.migrate()
    run = jobs.plain.start()

    old.thaw()

    # Which error comes first depends on the statement that it sends first.
    errors = ("keep_least", "started_at", "claimed_at", "Upgrade Tenure")
    until(lambda: any(error in old.log for error in errors))
    old.terminate()
    old.wait()
    assert (run.refresh().status, run.attempt, site.signals("began")) == ("pending", 0, [])
    assert site.sql("SELECT * FROM tenure_workers") == []


def frozen_outside_a_transaction(site, worker):
    worker.freeze()
    tables = sa.inspect(site.app.engine).get_table_names()
    lock = f"LOCK TABLE {', '.join(tables)} NOWAIT"
    try:
        if "postgres" not in site.url:
            site.sql("SET lock_wait_timeout = 1")
            lock = f"LOCK TABLES {' WRITE, '.join(tables)} WRITE"
        site.sql(lock)
    except sa.exc.DBAPIError:
        worker.thaw()
        return False
    site.app.engine.dispose()
    return True
