"""What only an async job can do, or suffer. The crash and limit suites run async jobs too."""

import pytest

from tests.crash.importing import EVERYWHERE
from tests.support.site import PATIENCE, is_running, until

ON_SQLITE = pytest.mark.databases("sqlite")


def completed(run):
    run = run.wait(PATIENCE)
    assert run.status == "completed", (run.reason, run.diagnostics())
    return run.result()


@EVERYWHERE
@pytest.mark.sampled
def test_every_member_in_both_kinds_of_runner(site):
    jobs = site.load("""
        import asyncio
        from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

        INSERT = sa.text("INSERT INTO seen VALUES (:n)")

        async def numbers():
            for n in range(5):
                await asyncio.sleep(0)
                yield n

        async def page(after, size):
            return [n for n in (10, 11, 12) if n > (after or 0)][:size]

        async def everything(ctx: tenure.AsyncContext):
            async def note():
                signal_test("cleaned")

            ctx.defer(note)
            ctx.check()
            await ctx.check()
            await ctx.sleep(0.01)
            async for batch in ctx.batches("first", numbers(), size=2):
                async with batch.transaction() as db:
                    assert isinstance(db, AsyncConnection)
                    await db.execute(INSERT, [{"n": n} for n in batch.items])
                    batch.count(rows=len(batch.items))
            async for batch in ctx.batches("second", page, size=2, cursor=lambda n: n):
                batch.count(paged=len(batch.items))
                await batch.done()

            async def insert(db):
                async with AsyncSession(db) as session:
                    await session.execute(INSERT, {"n": 100})
                    await session.commit()
                return "once"

            found = await asyncio.gather(
                ctx.once("once", insert),
                ctx.step("step", lambda: asyncio.sleep(0, "step")),
                ctx.effect("effect", lambda key: "effect"),
            )
            try:
                async with ctx.transaction() as db:
                    await db.execute(INSERT, {"n": -1})
                    await db.commit()
            except tenure.Misuse:
                found.append("refused")
            if ctx.attempt == 1:
                raise RuntimeError
            async with ctx.stage("report"), ctx.file("report.txt") as file:
                await file.write((await ctx.subprocess(["echo", "hi"], capture_output=True)).stdout)
                ctx.progress(1, 2)
                await ctx.progress(2, 2)
            return [*found, ctx.counts, os.getpid()]

        alone = app.job(name="alone", retries=1, backoff=0)(everything)
        shared = app.job(name="shared", retries=1, backoff=0, isolate=False)(everything)
    """)
    site.sql("CREATE TABLE seen (n INTEGER)")
    runs = [jobs.alone.start(), jobs.alone.start(), *jobs.shared.start_many([{}] * 30)]
    site.worker("--concurrency", 1)

    results = [completed(run) for run in runs]
    expected = ["once", "step", "effect", "refused", {"rows": 5, "paged": 3}]
    assert [result[:-1] for result in results] == [expected] * 32
    assert len({result[-1] for result in results}) == 2  # each runner is used again
    by_number = site.sql("SELECT n, COUNT(*) FROM seen GROUP BY n ORDER BY n")
    assert by_number == [(n, 32) for n in (0, 1, 2, 3, 4, 100)]
    with runs[0].open("report.txt") as file:
        assert (file.read(), runs[0].refresh().progress.done) == (b"hi\n", 2)
    assert len(site.signals("cleaned")) == 64


@ON_SQLITE
def test_shared_runs_wait_side_by_side_on_one_loop_up_to_the_limit(site):
    jobs = site.load("""
        import asyncio, threading

        @app.job(isolate=False)
        async def waits(ctx):
            signal_test("began", threading.get_ident())
            while not (HERE / "go").exists():
                await asyncio.sleep(0.05)
    """)
    runs = jobs.waits.start_many([{}] * 210)
    site.worker("--shared", 200)
    assert len(set(site.wait_for("began", 200))) == 1
    assert len(site.app.runs(status="pending")) == 10
    site.release("go")
    assert [completed(run) for run in runs] == [None] * 210


@pytest.mark.databases("sqlite", "postgres", "mariadb")
@pytest.mark.sampled
def test_a_job_that_blocks_its_loop_keeps_its_run(site):
    jobs = site.load(
        """
        @app.job(isolate=False)
        async def blocks(ctx):
            signal_test("began")
            wait_for_test("go")
            time.sleep(9)
            async with ctx.transaction():
                return ctx.attempt
        """,
        lease=3,
    )
    run = jobs.blocks.start()
    site.worker()
    site.wait_for("began")
    site.worker().ready()
    site.release("go")
    assert completed(run) == 1


@ON_SQLITE
def test_a_stage_budget_cancels_only_its_block_and_asyncio_goes_on_working(site):
    jobs = site.load("""
        import asyncio

        @app.job
        async def patient(ctx):
            seen = []

            async def staged():
                try:
                    async with ctx.stage("slow", budget=0.2), asyncio.TaskGroup() as group:
                        group.create_task(asyncio.sleep(1000))
                except tenure.StageTimeout:
                    seen.append("stage")

            await staged()
            await asyncio.create_task(staged())
            try:
                async with ctx.stage("roomy", budget=1000), asyncio.timeout(0.05):
                    await ctx.subprocess(["sh", "-c", f"echo $$ > {HERE}/pid; exec sleep 1000"])
            except TimeoutError as error:
                seen.append(type(error).__name__)
            async for batch in ctx.batches("left", range(9), size=1):
                await batch.done()
                break
            return [*seen, asyncio.current_task().cancelling()]
    """)
    site.worker()
    assert completed(jobs.patient.start()) == ["stage", "stage", "TimeoutError", 0]
    assert not any(is_running(int(pid)) for pid in site.signals("pid"))


@pytest.mark.databases("sqlite", "postgres", "mysql")
def test_a_jobs_own_cancellations_never_split_a_commit_from_its_record(site):
    jobs = site.load("""
        import asyncio, random

        @app.job
        async def hurried(ctx):
            chance, cut = random.Random(1), 0
            for n in range(60):
                insert = lambda db: db.execute(sa.text(f"INSERT INTO seen VALUES ({n})"))

                async def once(db):
                    await insert(db)

                for patience in (chance.uniform(0, 0.01), None):
                    try:
                        await asyncio.wait_for(ctx.once(f"row:{n}", once), patience)
                        break
                    except TimeoutError:
                        cut += 1
            return cut
    """)
    site.sql("CREATE TABLE seen (n INTEGER)")
    site.worker()
    assert completed(jobs.hurried.start()) > 0
    assert site.sql("SELECT n FROM seen ORDER BY n") == [(n,) for n in range(60)]


@ON_SQLITE
def test_nothing_works_on_for_a_run_that_is_reported_as_ended(site):
    jobs = site.load("""
        import asyncio

        @app.job
        async def leaves_a_task(ctx):
            leaves_a_task.kept = asyncio.create_task(asyncio.sleep(1000))
            return os.getpid()

        @app.job(isolate=False, budget=0.5, grace=0.5)
        async def waits_for_a_thread(ctx):
            signal_test("pid", os.getpid())
            await asyncio.to_thread(time.sleep, 1000)

        @app.job(isolate=False)
        async def exits(ctx):
            async def leave():
                raise SystemExit

            await asyncio.create_task(leave())
    """)
    site.worker()
    assert not is_running(completed(jobs.leaves_a_task.start()))
    assert jobs.exits.start().wait(PATIENCE).status == "failed"
    assert jobs.waits_for_a_thread.start().wait(PATIENCE).status == "timed_out"
    assert not is_running(int(site.signals("pid")[0]))


@ON_SQLITE
def test_a_cancel_waits_for_an_effect_and_lets_finally_await(site):
    jobs = site.load("""
        import asyncio

        @app.job(isolate=False)
        async def pays(ctx):
            async def pay(key):
                signal_test("paying")
                while not (HERE / "go").exists():
                    await asyncio.sleep(0.01)

            try:
                await ctx.effect("pay", pay)
                await asyncio.sleep(1000)
            finally:
                await asyncio.sleep(0.3)
                signal_test("tidied")

        @app.job(isolate=False)
        async def waits(ctx):
            await asyncio.sleep(1000)
    """)
    run, witness = jobs.pays.start(), jobs.waits.start()
    site.worker()
    site.wait_for("paying")
    until(lambda: witness.refresh().attempt)
    run.cancel()
    assert witness.cancel().wait(PATIENCE).status == "cancelled"  # so both requests have arrived
    assert run.refresh().status == "cancel_requested"
    site.release("go")
    assert run.wait(PATIENCE).status == "cancelled"
    assert ([effect.state for effect in run.effects()], site.signals("tidied")) == (
        ["applied"],
        [""],
    )
