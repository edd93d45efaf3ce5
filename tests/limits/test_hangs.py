"""Whatever a job hangs in, its budget ends it, and nothing of it stays behind."""

import contextlib

import pytest
import sqlalchemy as sa

from tests.limits.support import FLAVOURS, Supplier, ended, load, outcome, took, warm_up
from tests.support.site import PATIENCE, is_running, until

JOBS = '''
import ctypes, sys

STUBBORN = """
trap '' TERM
sleep 3600 & echo $! >> pids-subprocess
"$0" -Sc 'import os, time; os.setsid(); time.sleep(3600)' & echo $! >> pids-subprocess
echo $$ >> pids-subprocess
wait
"""
SLOW = "SELECT COUNT(*) FROM many a, many b, many c, many d, many e WHERE " + (
    "a.n + b.n + c.n + d.n + e.n < 0"
)

@app.job(budget=2, grace=1, key="{how}")
async def hang(ctx, how: str, url: str = ""):
    ctx.defer(lambda: signal_test("cleaned", how))
    async with ctx.stage(how):
        signal_test(f"runner-{how}", os.getpid())
        if how == "sleep":
            time.sleep(3600)
        elif how == "nap":
            await nap(3600)
        elif how == "gil":
            ctypes.PyDLL(None).sleep(3600)
        elif how == "swallow":
            while True:
                try:
                    time.sleep(0.02)
                    await ctx.sleep(1)
                except BaseException:
                    pass
        elif how == "subprocess":
            await ctx.subprocess(["sh", "-c", STUBBORN, sys.executable], cwd=HERE)
        elif how in ("statement", "lock"):
            await idle_until(f"go-{how}")
            async with ctx.transaction() as db:
                await db.execute(sa.text("INSERT INTO written VALUES (1)"))
                signal_test("querying", how)
                await db.execute(sa.text(SLOW if how == "statement" else "UPDATE one SET n = 2"))
        else:
            await ctx.http.get(f"{url}/{how}")
    signal_test("went-on", how)

@app.job
async def neighbour(ctx):
    signal_test("neighbour")
    await idle_until("over")
    async with ctx.transaction() as db:
        await db.execute(sa.text("INSERT INTO written VALUES (7)"))
'''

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


@FLAVOURS
def test_every_hang_ends_on_time_and_spares_its_neighbour(site, flavour):
    jobs = load(site, flavour, JOBS)
    site.sql("CREATE TABLE written (n INTEGER)")
    site.sql("CREATE TABLE one (n INTEGER)")
    site.sql("INSERT INTO one VALUES (0)")
    site.sql("CREATE TABLE many (n INTEGER)")
    site.sql("INSERT INTO many VALUES " + ", ".join(f"({n})" for n in range(300)))
    neighbour = jobs.neighbour.start()
    worker = site.worker("--concurrency", 9)
    site.wait_for("neighbour")

    hang_in_the_process(site, jobs, flavour)
    hang_in_the_database(site, jobs)

    site.release("over")
    neighbour = neighbour.wait(PATIENCE)
    assert (neighbour.status, neighbour.attempt, worker.alive) == ("completed", 1, True)
    assert site.sql("SELECT n FROM written") == [(7,)]
    assert site.sql("SELECT n FROM one") == [(1,)]


@pytest.mark.sampled
def test_a_blocked_run_gives_its_only_slot_back_and_writes_nothing_late(site):
    jobs = site.load(
        """
        def overstay(ctx):
            while ctx.remaining:
                time.sleep(0.01)

        @app.job(budget=1, grace=0.5, priority=3)
        def blocked(ctx):
            with ctx.transaction() as db:
                db.execute(sa.text("UPDATE one SET n = n + 100"))
                time.sleep(3600)

        @app.job(budget=0.5, priority=2)
        def late(ctx):
            with ctx.transaction() as db:
                db.execute(sa.text("UPDATE one SET n = n + 10"))
                overstay(ctx)

        @app.job(budget=0.5, priority=1, retries=3)
        def swallowing(ctx, everything: bool):
            for _ in range(50):
                try:
                    ctx.sleep(1)
                except BaseException if everything else Exception:
                    pass
            return "done"

        @app.job
        def quick(ctx):
            with ctx.transaction() as db:
                db.execute(sa.text("UPDATE one SET n = n + 1"))
        """
    )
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


@pytest.mark.sampled
def test_a_hang_in_a_shared_runner_gives_the_others_one_grace(site):
    jobs = site.load(
        """
        @app.job(isolate=False, budget=0.5, grace=0.5)
        def hang(ctx):
            time.sleep(3600)

        @app.job(isolate=False, on_interrupt="resume", grace=30)
        def polite(ctx):
            signal_test("began")
            if ctx.attempt == 1:
                ctx.sleep(3600)

        @app.job(isolate=False, grace=60)
        def tidy(ctx):
            ctx.defer(lambda: (signal_test("began"), wait_for_test("go"), signal_test("tidied")))
        """
    )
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
