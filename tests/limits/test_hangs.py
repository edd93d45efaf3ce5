"""Whatever a job hangs in, its budget ends it, and nothing of it stays behind."""

import contextlib

import pytest
import sqlalchemy as sa

from tests.limits.support import FLAVOURS, Supplier, ended, outcome, took, warm_up
from tests.support.site import PATIENCE, is_running, until

KILLED = ("sleep", "gil", "swallow")
DRIPS = ("headers", "body", "endless")
BUSY = {
    "postgresql": "SELECT query FROM pg_stat_activity "
    "WHERE datname = current_database() AND state <> 'idle'",
    "mysql": "SELECT info FROM information_schema.processlist WHERE db = DATABASE()",
}


def assert_timed_out(site, how, run):
    assert (*outcome(run), run.stage) == ("timed_out", "budget", how), run.diagnostics()
    assert 2 <= took(run) < 4, how
    assert ("was killed" in run.message) == (how in KILLED)
    assert site.signals("went-on") == []


def assert_no_query_left(site):
    if listing := BUSY.get(site.app.engine.dialect.name):
        left = [text for (text,) in site.sql(listing) if text]
        assert not [text for text in left if "FROM many" in text or "SET n = 2" in text]


@contextlib.contextmanager
def row_locked(site):
    with site.app.engine.begin() as db:
        db.execute(sa.text("UPDATE one SET n = 1"))
        yield


def hang_in_the_process(site, jobs, flavour):
    with Supplier() as supplier:
        hows = (*KILLED, *DRIPS, "subprocess", *["nap"] * (flavour == "async"))
        warm_up(site, jobs, len(hows))
        runs = {how: jobs.hang.start(how, supplier.url) for how in hows}

        def gone_once_ended():
            for how in [how for how in runs if runs[how].refresh().finished_at]:
                pids = site.signals(f"{'runner' if how in KILLED else 'pids'}-{how}")
                assert not [pid for pid in pids if is_running(int(pid))], how
                assert_timed_out(site, how, runs.pop(how).refresh())
            return not runs

        until(gone_once_ended)
        assert len(site.signals("pids-subprocess")) == 3
        # These were broken off, and needed no kill.
        assert set(site.signals("cleaned")) == set(hows) - set(KILLED)
        until(lambda: supplier.hung_up == {f"/{how}" for how in DRIPS})


def hang_in_the_database(site, jobs):
    site.release("go-statement")
    if site.url.startswith("sqlite"):
        # The only lock is the whole file's, and no status can be written while someone has it.
        runs = ended({"statement": jobs.hang.start("statement")})
        runs["lock"] = jobs.hang.start("lock")
        site.wait_for("runner-lock")
        with row_locked(site):
            site.release("go-lock")
            until(lambda: "lock" in site.signals("cleaned"))
        runs = ended(runs)
    else:
        with row_locked(site):
            site.release("go-lock")
            runs = ended({how: jobs.hang.start(how) for how in ("statement", "lock")})
            assert_no_query_left(site)
        assert "lock" in site.signals("querying")
    for how, run in runs.items():
        assert_timed_out(site, how, run)
        assert how in site.signals("cleaned")
    assert "statement" in site.signals("querying")


@contextlib.contextmanager
def beside_a_neighbour(site, flavour, concurrency):
    """Gives the jobs and a worker, and checks at the end that another run of it was spared."""
    jobs = site.load("warm.py", "hangs.py", flavour=flavour)
    site.sql("CREATE TABLE written (n INTEGER)")
    site.sql("CREATE TABLE one (n INTEGER)")
    site.sql("INSERT INTO one VALUES (0)")
    site.sql("CREATE TABLE many (n INTEGER)")
    site.sql("INSERT INTO many VALUES " + ", ".join(f"({n})" for n in range(300)))
    neighbour = jobs.neighbour.start()
    worker = site.worker("--concurrency", concurrency)
    site.wait_for("neighbour")

    yield jobs

    site.release("over")
    neighbour = neighbour.wait(PATIENCE)
    assert (neighbour.status, neighbour.attempt, worker.alive) == ("completed", 1, True)
    assert site.sql("SELECT n FROM written") == [(7,)]


@FLAVOURS
def test_every_hang_in_the_process_ends_on_time(site, flavour):
    with beside_a_neighbour(site, flavour, 9) as jobs:
        hang_in_the_process(site, jobs, flavour)


@pytest.mark.contract(slow=True)
@FLAVOURS
def test_a_slow_statement_and_a_wait_for_a_lock_end_on_time(site, flavour):
    with beside_a_neighbour(site, flavour, 3) as jobs:
        warm_up(site, jobs, 2)
        hang_in_the_database(site, jobs)
    assert site.sql("SELECT n FROM one") == [(1,)]


def test_a_blocked_run_gives_its_only_slot_back_and_writes_nothing_late(site):
    jobs = site.load("overstaying.py")
    site.sql("CREATE TABLE one (n INTEGER)")
    site.sql("INSERT INTO one VALUES (0)")
    slow = [jobs.blocked.start(), jobs.late.start(), *map(jobs.swallowing.start, (False, True))]
    quick = jobs.quick.start()
    site.work("--concurrency", 1)

    slow = [run.refresh() for run in slow]
    assert [(*outcome(run), run.attempt) for run in slow] == [("timed_out", "budget", 1)] * 4
    assert max(map(took, slow)) < 3
    assert quick.refresh().status == "completed"
    assert site.sql("SELECT n FROM one") == [(1,)]


def test_a_hang_in_a_shared_runner_gives_the_others_one_grace(site):
    jobs = site.load("shared_hang.py")
    polite, tidy = jobs.polite.start(), jobs.tidy.start()
    site.worker()
    site.wait_for("began", 2)
    hang = jobs.hang.start()

    polite = polite.wait(PATIENCE)
    assert (polite.status, polite.attempt) == ("completed", 2)
    assert "yielded" in [event.kind for event in polite.history()]
    assert hang.refresh().status == "running"
    site.release("go")
    assert outcome(hang.wait(PATIENCE)) == ("timed_out", "budget")
    assert (tidy.wait(PATIENCE).status, site.signals("tidied")) == ("completed", [""])
