"""Budgets, stage budgets and deadlines: what each measures, and what a run shows afterwards."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import tenure
from tests.limits.support import FLAVOURS, Supplier, ended, load, outcome, took, warm_up
from tests.support.site import PATIENCE


@FLAVOURS
@pytest.mark.sampled
def test_moving_the_wall_clock_changes_no_budget(site, flavour):
    jobs = load(
        site,
        flavour,
        """
        if os.environ.get("SHIFTY"):
            true_ns = time.time_ns
            time.time_ns = lambda: true_ns() + 10**9 * (
                -3600 if (HERE / "back").exists() else 3600 if (HERE / "ahead").exists() else 0
            )
            time.time = lambda: time.time_ns() / 1e9

        @app.job(budget=600)
        async def roomy(ctx):
            async with ctx.stage("wait", budget=300):
                wall, sum_before = time.time(), time.monotonic() + ctx.remaining
                signal_test("began")
                await idle_until("ahead")
                await ctx.sleep(1)
                return time.time() - wall, time.monotonic() + ctx.remaining - sum_before

        @app.job(budget=2, grace=0.5)
        async def tight(ctx, polite: bool):
            signal_test("due", time.monotonic() + ctx.remaining)
            await ctx.sleep(3600) if polite else time.sleep(3600)
        """,
    )
    roomy = jobs.roomy.start()
    site.worker(env={"SHIFTY": "1"})
    site.wait_for("began")
    warm_up(site, jobs, 2)
    site.release("ahead")
    moved, drift = roomy.wait(PATIENCE).result()
    assert moved > 3600
    assert drift == pytest.approx(0, abs=0.5)

    runs = {polite: jobs.tight.start(polite) for polite in (True, False)}
    due = max(map(float, site.wait_for("due", 2)))
    site.release("back")
    assert {outcome(run) for run in ended(runs).values()} == {("timed_out", "budget")}
    assert 0 <= time.monotonic() - due < 3


@FLAVOURS
@pytest.mark.sampled
def test_stages_share_one_budget_and_may_shorten_it(site, flavour):
    jobs = load(
        site,
        flavour,
        """
        import httpx, subprocess

        def use_up(ctx):
            while ctx.remaining:
                time.sleep(0.005)

        @app.job(budget=1.5)
        async def between(ctx):
            async with ctx.stage("first"):
                pass
            use_up(ctx)
            async with ctx.stage("second", budget=60):
                signal_test("went-on")

        @app.job(budget=1.5)
        async def outlasting(ctx):
            async with ctx.stage("long", budget=600):
                signal_test("left", ctx.timeout(30))
                await ctx.sleep(3600)

        @app.job(grace=1, retries=2)
        async def staged(ctx, polite: bool):
            async with ctx.stage("outer"):
                async with ctx.stage("fetch", budget=0.5):
                    await ctx.sleep(3600) if polite else time.sleep(3600)
            signal_test("went-on")

        @app.job(budget=600, grace=1)
        async def catching(ctx, url: str):
            caught = []
            try:
                async with ctx.stage("optional", budget=0.3):
                    await ctx.http.get(f"{url}/body")
            except tenure.StageTimeout:
                caught.append("stage")
            try:
                await ctx.http.get(f"{url}/body", timeout=httpx.Timeout(30, read=0.001))
            except httpx.TimeoutException:
                caught.append("http")
            try:
                await ctx.subprocess(["sleep", "3600"], timeout=ctx.timeout(0.1))
            except subprocess.TimeoutExpired:
                caught.append("subprocess")
            await ctx.sleep(1.2)  # past the first stage's grace
            return caught
        """,
    )
    site.worker("--concurrency", 5)
    warm_up(site, jobs, 5)
    with Supplier() as supplier:
        runs = {"between": jobs.between.start(), "outlasting": jobs.outlasting.start()}
        runs |= {"polite": jobs.staged.start(True), "deaf": jobs.staged.start(False)}
        runs = ended(runs | {"catching": jobs.catching.start(supplier.url)})

    assert runs.pop("catching").result() == ["stage", "http", "subprocess"]
    assert {name: (*outcome(run), run.stage, run.attempt) for name, run in runs.items()} == {
        "between": ("timed_out", "budget", "first", 1),
        "outlasting": ("timed_out", "budget", "long", 1),
        "polite": ("timed_out", "stage_budget", "fetch", 1),
        "deaf": ("timed_out", "stage_budget", "fetch", 1),
    }
    assert 0 < float(site.signals("left")[0]) <= 1.5
    assert site.signals("went-on") == []


@pytest.mark.sampled
def test_a_budget_counts_running_and_a_deadline_counts_waiting_too(site):
    jobs = site.load(
        """
        @app.job(budget=2, retries=100, backoff=lambda failures: 1, isolate=False)
        def retrying(ctx):
            signal_test("left", ctx.remaining)
            ctx.sleep(0.8)
            raise OSError

        @app.job(retries=1, backoff=3600, isolate=False)
        def work(ctx, how: str = ""):
            if how == "raise":
                raise OSError
            ctx.sleep(3600 if how else 0)
        """
    )
    site.worker()
    jobs.work.start().wait(PATIENCE)
    site.app.pause("held")
    retrying = jobs.retrying.start()
    deadline = datetime.now(UTC) + timedelta(seconds=3)
    bounded = jobs.work.using(deadline=deadline, budget=600)
    runs = {how: bounded.start(how) for how in ("sleep", "raise")}
    runs = ended(runs | {"wait": bounded.using(queue="held").start()})

    assert {outcome(run) for run in runs.values()} == {("timed_out", "deadline")}
    assert [run.attempt for run in runs.values()] == [1, 1, 0]
    assert all(0 <= (run.finished_at - deadline).total_seconds() < 2 for run in runs.values())
    retrying = retrying.wait(PATIENCE)
    first, second, *_ = map(float, site.signals("left"))
    assert outcome(retrying) == ("timed_out", "budget")
    assert 0 < second <= first - 0.8
    assert took(retrying) >= 3


@pytest.mark.parametrize("stop", ["at a safe point", "by a kill"])
@pytest.mark.sampled
def test_a_timed_out_import_is_resumed_with_every_row_once(site, stop):
    jobs = site.load(
        """
        @app.job(key="catalog", budget=3, grace=0.5)
        def load(ctx, polite: bool):
            header = sa.text("INSERT INTO seen VALUES (-1)")
            ctx.once("header", lambda db: db.execute(header).rowcount)
            for batch in ctx.batches("import", range(50), size=10):
                with batch.transaction() as db:
                    rows = [{"n": n} for n in batch.items]
                    db.execute(sa.text("INSERT INTO seen VALUES (:n)"), rows)
                    batch.count(imported=len(rows))
                    if batch.items[0] == 30 and not (HERE / "mended").exists():
                        (ctx.sleep if polite else time.sleep)(3600)
            return ctx.counts
        """
    )
    site.sql("CREATE TABLE seen (n INTEGER)")
    site.worker("--concurrency", 1)
    first = jobs.load.start(polite=stop == "at a safe point").wait(PATIENCE)
    assert (*outcome(first), first.stage) == ("timed_out", "budget", "import")
    assert (first.counts, first.progress.done, first.progress.total) == ({"imported": 30}, 30, 50)
    assert site.sql("SELECT COUNT(*) FROM seen") == [(31,)]

    site.release("mended")
    second = first.rerun(by="ana", resume=True).wait(PATIENCE)
    assert (second.result(), second.rerun_of) == ({"imported": 50}, first.id)
    assert site.sql("SELECT n FROM seen ORDER BY n") == [(n,) for n in range(-1, 50)]
    assert first.refresh() == first
    with pytest.raises(tenure.InvalidTransition, match="already resumed"):
        first.rerun(resume=True)
