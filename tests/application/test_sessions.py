"""`ctx.session()` and `batch.session()`."""

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import async_sessionmaker

from tests.crash.importing import FLAVOURS, assert_every_row_once
from tests.support.site import is_running, until


@pytest.fixture
def flavour():
    return "sync"


@pytest.fixture
def jobs(sandbox, flavour):
    loaded = sandbox.load("orm.py", flavour=flavour)
    loaded.Base.metadata.create_all(loaded.app.engine)
    return loaded


def stored(sandbox):
    return [id for (id,) in sandbox.sql("SELECT id FROM products ORDER BY id")]


@FLAVOURS
def test_added_objects_need_no_flush_wherever_the_job_is_cut(sandbox, jobs):
    sandbox.assert_interruptible(
        jobs.load,
        {"ids": [1, 2, 3, 4]},
        check=lambda run: (stored(sandbox), run.counts) == ([1, 2, 3, 4], {"loaded": 4}),
        reset=lambda: sandbox.sql("DELETE FROM products"),
    )


@pytest.mark.contract
@FLAVOURS
def test_a_savepoint_skips_a_bad_row_and_keeps_the_rest(sandbox, jobs):
    sandbox.sql("INSERT INTO products VALUES (2), (4)")
    run = sandbox.run(jobs.load_the_good, [1, 2, 3, 4, 5])
    assert (stored(sandbox), run.counts) == ([1, 2, 3, 4, 5], {"loaded": 3, "skipped": 2})


@FLAVOURS
def test_commit_keeps_the_rows_for_the_end_of_the_block(sandbox, jobs):
    run = sandbox.run(jobs.meddle, "commit", False, fail=True)
    assert (run.reason, stored(sandbox), run.counts) == ("error", [], {})
    run = sandbox.run(jobs.meddle, "commit", False)
    assert (run.status, stored(sandbox), run.counts) == ("completed", [1, 2], {"loaded": 2})


@FLAVOURS
def test_what_would_drop_rows_fails_the_run_and_commits_nothing(sandbox, jobs):
    ways = [(name, flushed) for name in ("rollback", "close", "reset") for flushed in (True, False)]
    for way in [*ways, ("invalidate", False), ("expunge_all", False)]:
        run = sandbox.run(jobs.meddle, *way)
        assert (way, run.reason, stored(sandbox), run.counts) == (way, "misuse", [], {})


def test_expunge_all_after_a_flush_is_harmless(sandbox, jobs):
    assert sandbox.run(jobs.meddle, "expunge_all", True).status == "completed"
    assert stored(sandbox) == [1, 2]


@pytest.mark.contract
@FLAVOURS
def test_a_failed_flush_that_is_swallowed_fails_the_run(sandbox, jobs):
    sandbox.sql("INSERT INTO products VALUES (7)")
    assert (sandbox.run(jobs.swallow_a_failed_flush).status, stored(sandbox)) == ("failed", [7])


@FLAVOURS
def test_after_its_block_objects_can_be_read_and_the_session_refuses_more(sandbox, jobs):
    run = sandbox.run(jobs.use_afterwards)
    assert "permanently closed" in run.diagnostics()[0].trace
    assert stored(sandbox) == [1]


@FLAVOURS
def test_a_sessionmaker_keeps_its_options_and_not_its_binds(sandbox, jobs, flavour):
    makers = [orm.sessionmaker, async_sessionmaker]
    right, wrong = makers if flavour == "sync" else reversed(makers)
    binds = {jobs.Product: sa.create_engine("sqlite://")} if flavour == "sync" else None
    jobs.maker = right(info={"tenant": 7}, binds=binds, join_transaction_mode="control_fully")
    assert (sandbox.run(jobs.with_maker).result(), stored(sandbox)) == ({"tenant": 7}, [1])
    jobs.maker = wrong()
    assert "session() takes a" in sandbox.run(jobs.with_maker).message


def test_commit_listeners_are_called_on_the_right_sides_of_the_commit(sandbox, jobs):
    jobs.maker, seen = orm.sessionmaker(), []
    sa.event.listen(jobs.maker, "before_commit", lambda session: session.add(jobs.Product(id=2)))
    sa.event.listen(jobs.maker, "after_commit", lambda session: seen.append(stored(sandbox)))
    sandbox.run(jobs.with_maker)
    assert seen == [[1, 2]]


@FLAVOURS
@pytest.mark.parametrize("own", [False, True])
def test_a_commit_in_the_block_calls_no_listener_before_the_real_one(sandbox, jobs, own):
    run = sandbox.run(jobs.commit_early, own, fail=True)
    assert (run.reason, jobs.told) == ("error", [])
    run = sandbox.run(jobs.commit_early, own, fail=False)
    assert (run.status, jobs.told) == ("completed", [([1, 2], [1, 2])])


@pytest.mark.contract
def test_a_session_that_the_job_makes_inside_a_savepoint_keeps_what_it_flushed(sandbox, jobs):
    @jobs.app.job
    def by_hand(ctx):
        with ctx.transaction() as db:
            for id in (1, 2, 3):
                try:
                    with db.begin_nested(), orm.Session(bind=db) as session:
                        session.add(jobs.Product(id=id))
                        session.flush()
                except sa.exc.IntegrityError:
                    pass

    sandbox.sql("INSERT INTO products VALUES (2)")
    assert (sandbox.run(by_hand).status, stored(sandbox)) == ("completed", [1, 2, 3])


def load_import(site, flavour, **options):
    jobs = site.load("orm_import.py", flavour=flavour, **options)
    site.sql("CREATE TABLE seen (n INTEGER, attempt INTEGER)")
    site.sql("CREATE TABLE tally (total INTEGER)")
    site.sql("INSERT INTO tally VALUES (0)")
    return jobs.load


@FLAVOURS
def test_each_row_is_there_once_after_a_kill(site, flavour):
    run = load_import(site, flavour).start(stop_at="inside")
    worker = site.worker("--concurrency", 1)
    site.wait_for("stopped")
    worker.kill()
    site.worker("--concurrency", 1)
    assert assert_every_row_once(site, run, 60).attempt == 2


@FLAVOURS
def test_each_row_is_there_once_after_a_frozen_holder_thaws(site, flavour):
    run = load_import(site, flavour, lease=3).start(stop_at="inside")
    frozen = site.worker("--concurrency", 1)
    (runner,) = site.wait_for("stopped")
    frozen.freeze()
    site.worker("--concurrency", 1)
    assert_every_row_once(site, run, 60)
    site.release("go")
    frozen.thaw()
    until(lambda: site.signals("left-1") or not is_running(int(runner)))
    assert assert_every_row_once(site, run, 60).attempt == 2
