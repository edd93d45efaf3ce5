"""Which runs a worker takes, in what order, and what it shows of them meanwhile."""

import pytest

from tests.support.site import PATIENCE, is_running, until


def test_priorities_queues_aliases_and_unknown_jobs(site):
    old = site.load("before_renaming.py")
    renamed, unknown = old.before.start("renamed"), old.unknown.start()
    old_path = site.path
    jobs = site.load("after_renaming.py")
    for name, priority in {"low": -1, "second": 0, "high": 5, "third": 0}.items():
        jobs.note.using(priority=priority).start(name)
    jobs.note.using(queue="mail", priority=3).start("mail")
    elsewhere = jobs.note.using(queue="other", priority=9).start("other")
    site.work("--concurrency", 1, "--queue", "default", "--queue", "mail")

    assert site.signals("order") == ["high", "mail", "renamed", "second", "third", "low"]
    assert renamed.refresh().status == "completed"
    for run in (unknown, elsewhere):
        assert (run.refresh().status, run.refresh().attempt) == ("pending", 0)
    site.path = old_path
    site.work()
    assert (unknown.refresh().status, unknown.refresh().attempt) == ("completed", 1)


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_run_waits_for_its_callers_commit(site):
    jobs = site.load("note.py")
    site.worker()
    with site.app.engine.connect() as kept, site.app.engine.connect() as dropped:
        kept.begin(), dropped.begin()
        run = jobs.note.using(connection=kept).start("kept")
        jobs.note.using(connection=dropped).start("dropped")
        jobs.note.start("later").wait(PATIENCE)
        assert site.signals("ran") == ["later"]
        dropped.rollback()
        kept.commit()
    run.wait(PATIENCE)
    assert site.signals("ran") == ["later", "kept"]
    assert len(site.app.runs()) == 2


@pytest.mark.databases("sqlite", "postgres")
def test_a_stalled_run_is_slow_and_keeps_its_progress(site):
    jobs = site.load("stalling.py")
    run = jobs.stalls.start()
    site.worker()

    def shown():
        now = run.refresh()
        return now.stage, now.progress.done, now.progress.total, now.health, now.progress.eta

    until(lambda: shown() == ("count", 7, 9, "ok", None))
    site.release("counted")
    until(lambda: shown() == ("load", 5, 10, "slow", None))
    site.release("go")
    assert run.wait(PATIENCE).attempt == 1
    assert shown() == ("load", 10, 10, None, None)


@pytest.mark.databases("sqlite")
def test_runners_are_reused_shared_and_retired(site):
    jobs = site.load("runners.py")
    site.worker("--concurrency", 1)
    tidy = {jobs.pid.start().wait(PATIENCE).result() for _ in range(6)}
    assert len(tidy) <= 2
    untidy = jobs.pid.start(litter=True).wait(PATIENCE).result()
    assert not is_running(untidy)
    assert jobs.pid.start().wait(PATIENCE).result() != untidy
    assert len({run.wait(PATIENCE).result() for run in jobs.meet.start_many([{}] * 20)}) == 1
