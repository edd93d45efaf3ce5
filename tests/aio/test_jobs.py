"""What only an async job can do, or suffer. The crash and limit suites run async jobs too."""

import pytest

from tests.crash.importing import EVERYWHERE, FLAVOURS
from tests.support.site import PATIENCE, is_running, until

ON_SQLITE = pytest.mark.databases("sqlite")


def completed(run):
    run = run.wait(PATIENCE)
    assert run.status == "completed", (run.reason, run.diagnostics())
    return run.result()


@EVERYWHERE
def test_every_member_in_both_kinds_of_runner(site):
    jobs = site.load("every_member.py")
    site.sql("CREATE TABLE seen (n INTEGER)")
    # More than the pool's 20 connections, except where all would queue for one write lock.
    count = 8 if site.url.startswith("sqlite") else 32
    runs = [jobs.alone.start(), jobs.alone.start(), *jobs.shared.start_many([{}] * (count - 2))]
    worker = site.worker("--concurrency", 1)

    results = [completed(run) for run in runs]
    expected = ["once", "step", "effect", "refused", {"rows": 5, "paged": 3}]
    assert [result[:-1] for result in results] == [expected] * count
    assert len({result[-1] for result in results}) == 2  # each runner is used again
    by_number = site.sql("SELECT n, COUNT(*) FROM seen GROUP BY n ORDER BY n")
    assert by_number == [(n, count) for n in (0, 1, 2, 3, 4, 100)]
    with runs[0].open("report.txt") as file:
        assert (file.read(), runs[0].refresh().progress.done) == (b"hi\n", 2)
    assert len(site.signals("cleaned")) == 2 * count
    assert "Tidying" not in worker.log


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql", "mariadb")
@FLAVOURS
def test_a_connection_is_used_again_after_a_commit_and_after_a_rollback(site, flavour):
    run = site.load("one_connection.py", flavour=flavour).connections.start()
    worker = site.work()
    first, *others = completed(run)
    assert others == [first] * 3
    assert "WARNING" not in worker.log


@ON_SQLITE
def test_shared_runs_wait_side_by_side_on_one_loop_up_to_the_limit(site):
    jobs = site.load("side_by_side.py")
    runs = jobs.waits.start_many([{}] * 210)
    site.worker("--shared", 200)
    assert len(set(site.wait_for("began", 200))) == 1
    assert len(site.app.runs(status="pending")) == 10
    site.release("go")
    assert [completed(run) for run in runs] == [None] * 210


@pytest.mark.databases("sqlite", "postgres", "mariadb")
def test_a_job_that_blocks_its_loop_keeps_its_run(site):
    jobs = site.load("blocking.py", lease=3)
    run = jobs.blocks.start()
    site.worker()
    site.wait_for("began")
    site.worker().ready()
    site.release("go")
    assert completed(run) == 1


@ON_SQLITE
def test_a_stage_budget_cancels_only_its_block_and_asyncio_goes_on_working(site):
    jobs = site.load("stage_budget.py")
    site.worker()
    assert completed(jobs.patient.start()) == ["stage", "stage", "TimeoutError", 0]
    assert not any(is_running(int(pid)) for pid in site.signals("pid"))


@pytest.mark.databases("sqlite", "postgres", "mysql")
def test_a_jobs_own_cancellations_never_split_a_commit_from_its_record(site):
    jobs = site.load("hurried.py")
    site.sql("CREATE TABLE seen (n INTEGER)")
    site.worker()
    assert completed(jobs.hurried.start()) > 0
    assert site.sql("SELECT n FROM seen ORDER BY n") == [(n,) for n in range(60)]


@ON_SQLITE
def test_nothing_works_on_for_a_run_that_is_reported_as_ended(site):
    jobs = site.load("leftovers.py")
    site.worker()
    assert not is_running(completed(jobs.leaves_a_task.start()))
    assert jobs.exits.start().wait(PATIENCE).status == "failed"
    assert jobs.waits_for_a_thread.start().wait(PATIENCE).status == "timed_out"
    assert not is_running(int(site.signals("pid")[0]))


@ON_SQLITE
def test_a_cancel_waits_for_an_effect_and_lets_finally_await(site):
    jobs = site.load("paying.py")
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
