"""A frozen holder loses its run and writes nothing more; a slow one keeps it."""

import contextlib
import sqlite3

import pytest
import sqlalchemy as sa

from tenure._model.attempts import SERVICES, attempt_lock, service_lock
from tests.crash.importing import EVERYWHERE, FLAVOURS, assert_every_row_once, load_import
from tests.support.site import PATIENCE, is_running, until


def freeze_while_it_waits_to_write(site, load, worker, place):
    """On SQLite, a supervisor that is frozen with the write lock is killed. This one is not."""
    database = load._runtime.database
    (name,) = site.sql("SELECT id FROM tenure_workers")[0]
    marks = [service_lock(name, duty) for duty in SERVICES]

    def caught():
        worker.freeze()
        return database.dialect.held(None, marks) or worker.thaw()

    path = sa.make_url(site.url).database
    with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE)) as db:
        if place == "between":
            db.execute("BEGIN IMMEDIATE")
        until(caught)


def freeze_and_take_over(site, flavour, place):
    load = load_import(site, flavour, lease=3)
    run = load.using(budget=600).start(rows=60, stop_at=place)  # Time spent is written down.
    old = site.worker("--concurrency", 1)
    (runner,) = site.wait_for("stopped")
    if site.url.startswith("sqlite"):
        freeze_while_it_waits_to_write(site, load, old, place)
    else:
        old.freeze()
    new = site.worker("--concurrency", 1)
    # Every batch updates one row, so the heir would wait for ever on a lock that was left.
    ended = assert_every_row_once(site, run, 60)
    history = run.history()

    site.release("go")
    old.thaw()
    until(lambda: site.signals("left-1") or not is_running(int(runner)))
    new.close()
    # With one slot, this runs only after the old holder has dealt with its lost attempt.
    site.sql("CREATE TABLE kept AS SELECT * FROM seen")
    later = load.start(rows=1).wait(PATIENCE)

    assert (later.status, old.alive) == ("completed", True)
    assert (run.refresh(), run.history()) == (ended, history)
    by_attempt = "SELECT attempt, COUNT(*) FROM {} GROUP BY attempt ORDER BY attempt"
    assert site.sql(by_attempt.format("kept")) == [(1, 30), (2, 30)]
    assert site.sql(by_attempt.format("seen")) == [(1, 31), (2, 30)]


@pytest.mark.contract(slow=True)
@EVERYWHERE
@FLAVOURS
def test_a_holder_frozen_inside_a_transaction(site, flavour):
    freeze_and_take_over(site, flavour, "inside")


@EVERYWHERE
@FLAVOURS
def test_a_holder_frozen_between_transactions(site, flavour):
    freeze_and_take_over(site, flavour, "between")


@pytest.mark.databases("sqlite")
def test_recovering_by_hand_spares_a_supervisor_that_waited_for_its_runner(site):
    load = load_import(site, lease=3)
    run = load.using(budget=600).start(rows=60, stop_at="inside")
    worker = site.worker()
    site.wait_for("stopped")
    freeze_while_it_waits_to_write(site, load, worker, "inside")
    until(lambda: run.refresh().health == "lost")
    run.refresh().recover("resume", by="ana")
    worker.thaw()
    assert assert_every_row_once(site, run, 60).attempt == 2


@EVERYWHERE
def test_a_run_taken_by_force_commits_nothing_more(site):
    run = load_import(site).start(rows=60, stop_at="between")
    site.worker()
    site.wait_for("stopped")
    run.refresh().recover("resume", by="ana", force=True)
    site.release("go")
    site.wait_for("left-1")
    assert assert_every_row_once(site, run, 60).attempt == 2
    assert site.sql("SELECT MAX(n) FROM seen WHERE attempt = 1") == [(29,)]


def test_slow_runs_outlast_three_leases_beside_a_worker_whose_clock_is_ahead(site):
    jobs = site.load("slow.py", lease=3)
    site.sql("CREATE TABLE seen (n INTEGER)")
    runs = [jobs.slow.start(how) for how in ("gil", "transaction")]
    site.worker()
    site.wait_for("began", 2)
    # SQLite has no clock but the machine's, which its workers share.
    site.worker(env={} if site.url.startswith("sqlite") else {"AHEAD": "1"}).ready()
    delayed, distant = jobs.due.using(delay=5).start(), jobs.due.using(delay=300).start()
    site.release("go")

    ended = [run.wait(PATIENCE) for run in (*runs, delayed)]
    assert [(run.status, run.attempt) for run in ended] == [("completed", 1)] * 3
    assert ended[-1].started_at >= delayed.due_at
    assert (len(site.signals("due")), distant.refresh().status) == (1, "pending")
    assert site.sql("SELECT n FROM seen") == [(1,)]


@pytest.mark.databases("sqlite")
def test_a_thawed_worker_stops_a_stale_run_that_has_taken_the_write_lock(site):
    jobs = site.load("checks_on_a_thread.py", lease=2)
    run, dialect = jobs.load.start(), site.app._runtime.database.dialect
    old = site.worker("--concurrency", 1)
    site.wait_for("began")

    def frozen_while_it_waits_for_the_lock():
        old.freeze()
        return dialect.held(None, [attempt_lock(run.id, 1)]) or old.thaw()

    with contextlib.closing(sqlite3.connect(dialect.path, timeout=PATIENCE)) as db:
        db.execute("BEGIN IMMEDIATE")
        site.release("go")
        until(frozen_while_it_waits_for_the_lock)
    supervisor, *others = old.tree()
    site.worker("--concurrency", 1)
    assert run.wait(PATIENCE).status == "completed"
    until(lambda: site.sql("SELECT COUNT(*) FROM tenure_workers") == [(1,)])

    for process in others:
        process.resume()
    # The runner gives up its wait, or gets the lock, before the supervisor knows of the loss.
    with contextlib.suppress(AssertionError):
        until(lambda: "1" in site.signals("writing"), timeout=2)
    supervisor.resume()
    until(lambda: f"Run {run.id} was taken from this worker" in old.log, timeout=20)
    assert jobs.later.start().wait(PATIENCE).status == "completed"
