"""What a later attempt, or a resumed rerun, finds of an earlier one."""

import pytest

import tenure
from tests.support.site import PATIENCE


@pytest.mark.sampled
def test_loops_steps_and_onces_go_on_where_they_stopped(site):
    jobs = site.load("""
        job = app.job(retries=1, backoff=0)

        def write(db, kind, numbers):
            rows = [{"kind": kind, "n": n} for n in numbers]
            db.execute(sa.text("INSERT INTO seen VALUES (:kind, :n)"), rows)

        def trip(ctx, condition=True):
            if condition and ctx.attempt == 1:
                raise OSError

        @job
        def resized(ctx):
            for batch in ctx.batches("all", range(20), size=3 if ctx.attempt == 1 else 7):
                with batch.transaction() as db:
                    write(db, "resized", batch.items)
                    batch.count(rows=len(batch.items), batches=1)
                    trip(ctx, 7 in batch.items)
            return ctx.counts

        @job
        def cursored(ctx):
            def page(after, size):
                signal_test("after", after)
                return [n for n in range(20) if after is None or n > after][:size]

            for batch in ctx.batches("all", page, size=8, cursor=lambda n: n):
                trip(ctx, 8 in batch.items)
                with batch.transaction() as db:
                    write(db, "cursored", batch.items)

        @job
        def nested(ctx):
            for outer in ctx.batches("tens", [0, 10], size=1):
                (ten,) = outer.items
                for inner in ctx.batches(f"ones:{ten}", range(ten, ten + 10), size=4):
                    trip(ctx, 14 in inner.items)
                    with inner.transaction() as db:
                        write(db, "nested", inner.items)
                outer.count(tens=1)
                outer.done()
            return ctx.counts

        @job
        def recorded(ctx):
            value = ctx.step("step", lambda: (signal_test("step"), {1: (2, 3)}))
            signal_test("value", value)
            ctx.once("once", lambda db: write(db, "once", range(10)))
            for batch in ctx.batches("empty", []):
                signal_test("empty")
            with ctx.transaction() as db:
                write(db, "plain", [ctx.attempt])
            ctx.once("torn", lambda db: (write(db, "once", range(10, 20)), trip(ctx)))

        @job
        def caught(ctx):
            for batch in ctx.batches("all", range(20), size=20):
                try:
                    with batch.transaction() as db:
                        write(db, "caught", batch.items)
                        batch.count(bad=1)
                        raise ValueError
                except ValueError:
                    with batch.transaction() as db:
                        write(db, "caught", batch.items)
                        batch.count(good=1)
            return ctx.counts
    """)
    site.sql("CREATE TABLE seen (kind VARCHAR(20), n INTEGER)")
    runs = {name: job.start() for name, job in jobs.app.jobs.items()}
    site.work("--concurrency", 1)

    def seen(kind):
        return [n for (n,) in site.sql("SELECT n FROM seen WHERE kind = :k ORDER BY n", k=kind)]

    assert {name: run.result() for name, run in runs.items()} == {
        "resized": {"rows": 20, "batches": 4},
        "cursored": None,
        "nested": {"tens": 2},
        "recorded": None,
        "caught": {"good": 1},
    }
    for kind in ("resized", "cursored", "nested", "once", "caught"):
        assert seen(kind) == list(range(20)), kind
    assert seen("plain") == [1, 2]
    assert site.signals("after") == ["None", "7", "7", "15", "19"]
    assert site.signals("value") == ["[None, {'1': [2, 3]}]"] * 2
    assert (len(site.signals("step")), site.signals("empty")) == (1, [])


@pytest.mark.sampled
def test_a_rerun_starts_afresh_or_resumes_once(site):
    jobs = site.load("""
        @app.job(key="one")
        def load(ctx, rows: int):
            for batch in ctx.batches("all", range(rows), size=1):
                if batch.items == [2] and not (HERE / "mended").exists():
                    raise tenure.Failure("Row 2 is bad.")
                signal_test(ctx.run_id, *batch.items)
                batch.count(rows=1)
                batch.done()
            return ctx.counts
    """)
    site.worker()
    first = jobs.load.using(owner="ana").start(4).wait(PATIENCE)
    assert (first.status, first.message, first.counts) == ("failed", "Row 2 is bad.", {"rows": 2})
    site.release("mended")

    resumed = first.rerun(by="bo", resume=True).wait(PATIENCE)
    assert (resumed.rerun_of, resumed.owner, resumed.result()) == (first.id, "ana", {"rows": 4})
    assert site.signals(resumed.id) == ["2", "3"]
    with pytest.raises(tenure.InvalidTransition):
        first.rerun(resume=True)
    afresh = first.rerun().wait(PATIENCE)
    assert (afresh.result(), site.signals(afresh.id)) == ({"rows": 4}, ["0", "1", "2", "3"])
    assert first.refresh().status == "failed"
    with pytest.raises(tenure.InvalidTransition):
        jobs.load.using(delay=3600).start(1).rerun()
