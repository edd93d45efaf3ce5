"""Ordinary Python and SQLAlchemy habits keep working inside a job."""

import pytest

from tests.support.site import PATIENCE


def test_sessions_savepoints_and_leaving_a_loop(site):
    jobs = site.load("""
        import contextlib
        from sqlalchemy.orm import Session

        INSERT = sa.text("INSERT INTO seen VALUES (:n)")

        @app.job
        def session(ctx, n: int, fail: bool):
            with ctx.transaction() as db, Session(db) as session:
                session.execute(INSERT, {"n": n})
                session.commit()
                if fail:
                    raise tenure.Failure("Changed my mind.")

        @app.job
        def savepoints(ctx):
            with ctx.transaction() as db:
                for n in (10, 10, 11):
                    with contextlib.suppress(sa.exc.IntegrityError), db.begin_nested():
                        db.execute(INSERT, {"n": n})

        @app.job(retries=1, backoff=0)
        def leaves(ctx):
            for batch in ctx.batches("all", range(20, 30), size=1):
                if batch.items == [22]:
                    break
                with batch.transaction() as db:
                    db.execute(INSERT, {"n": batch.items[0]})
            return 1 // (ctx.attempt - 1)

        @app.job
        def threads(ctx):
            from concurrent.futures import ThreadPoolExecutor

            def write(n):
                ctx.once(f"row:{n}", lambda db: db.execute(INSERT, {"n": n}).rowcount)

            with ThreadPoolExecutor(4) as pool:
                list(pool.map(write, range(30, 38)))
    """)
    site.sql("CREATE TABLE seen (n INTEGER PRIMARY KEY)")
    undone = jobs.session.start(2, fail=True)
    runs = [job.start() for job in (jobs.savepoints, jobs.leaves, jobs.threads)]
    runs.append(jobs.session.start(1, fail=False))
    site.work("--concurrency", 1)

    assert [run.refresh().status for run in runs] == ["completed"] * 4
    assert undone.refresh().reason == "failure"
    seen = [n for (n,) in site.sql("SELECT n FROM seen ORDER BY n")]
    assert seen == [1, 10, 11, 20, 21, *range(30, 38)]


@pytest.mark.databases("sqlite")
def test_an_unchanged_source_resumes_in_another_process(site):
    jobs = site.load("""
        import dataclasses, datetime, decimal

        @dataclasses.dataclass
        class Product:
            tags: frozenset

        def items(kind):
            if kind == "rows":
                with app.engine.connect() as db:
                    return db.execute(sa.text("SELECT 1, 'a' UNION SELECT 2, 'b'")).all()
            return 2 * [{
                "values": (datetime.date(2027, 1, 1), decimal.Decimal("1.10"), b"\\xff", 1e999),
                "sets": {"tags": set("abcdefgh")},
                "objects": Product(frozenset("abcdefgh")),
            }[kind]]

        @app.job
        def load(ctx, kind: str):
            for batch in ctx.batches("all", items(kind), size=1):
                batch.done()
                if ctx.attempt == 1:
                    os._exit(1)
    """)
    runs = {kind: jobs.load.start(kind) for kind in ("rows", "values", "sets", "objects")}
    assert site.worker("--until-idle", env={"PYTHONHASHSEED": "1"}).wait() == 0
    for run in runs.values():
        run.refresh().recover("resume", by="ana")
    site.worker(env={"PYTHONHASHSEED": "2"})
    reasons = {kind: run.wait(PATIENCE).reason for kind, run in runs.items()}
    assert reasons == dict.fromkeys(runs)
