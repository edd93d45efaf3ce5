"""Trees on real workers, which are killed or frozen."""

import json
import os
import random
import signal

import pytest

import tenure
from tests.support.site import PATIENCE, until


@pytest.fixture
def rows(site):
    jobs = site.load("rows.py", lease=3)
    site.sql("CREATE TABLE seen (n INTEGER)")
    return jobs


@pytest.fixture
def size(request):
    return 1000 if request.config.getoption("--every-database") else 120


def written(site):
    return [n for (n,) in site.sql("SELECT n FROM seen ORDER BY n")]


def test_three_levels_complete_on_one_slot_and_a_signal_is_not_waited_for(site):
    jobs = site.load("family.py", flavour="async")
    run, waiting = jobs.levels.start(2), jobs.approval.start(3600)
    site.work("--concurrency", 1, "--shared", 1)
    assert (run.result(), waiting.refresh().status) == (3, "waiting")


def test_run_works_its_descendants_and_no_other_run(site):
    jobs = site.load("family.py", flavour="sync")
    other = jobs.square.start(7)
    done = site.cli("run", "maps", "last=3", "--json")
    assert (json.loads(done.stdout)["result"], other.refresh().status) == ([0, 1, 4], "pending")


def test_a_worker_wakes_runs_for_a_time_and_for_a_callers_signal(site):
    jobs = site.load("family.py", flavour="sync")
    site.worker()
    rested, run = jobs.sleeper.start(0.5), jobs.approval.start()
    until(lambda: run.refresh().status == "waiting")
    with site.app.engine.begin() as db:
        run.signal("approved", "yes", connection=db)
    assert (run.wait(PATIENCE).result(), rested.wait(PATIENCE).result()) == ("yes", "rested")


def test_a_map_survives_kills_and_freezes_at_random_moments(site, rows, size):
    run, chance = rows.write_all.start(size), random.Random(14)
    for fault, after in zip(
        ("kill", "freeze"), sorted(chance.sample(range(size // 2), 2)), strict=True
    ):
        worker = site.worker("--shared", 4)
        until(lambda after=after: len(written(site)) > after, 5 * PATIENCE)
        getattr(worker, fault)()
    site.worker("--shared", 4)
    run.wait(10 * PATIENCE)
    worker.thaw()
    assert (run.result(), written(site)) == (True, list(range(size)))


def test_a_parent_killed_half_way_through_its_starts_starts_each_child_once(site, rows):
    site.app.pause("default")
    run = rows.write_all.using(queue="parents").start(10_000, hang_at=5_250)
    site.worker()
    os.kill(int(site.wait_for("half way")[0]), signal.SIGKILL)
    until(lambda: run.refresh().status == "waiting", 5 * PATIENCE)
    stored = site.sql("SELECT args FROM tenure_runs WHERE parent IS NOT NULL")
    assert sorted(json.loads(args)["n"] for (args,) in stored) == list(range(10_000))
    assert (run.refresh().attempt, run.refresh().progress.total) == (2, 10_000)


def test_after_one_child_failed_a_resume_repeats_none_that_completed(site, rows, size):
    site.release(f"break-{size // 2}")
    site.worker("--shared", 8)
    old = rows.write_all.start(size).wait(5 * PATIENCE)
    kept = {child.id for child in old.children(status="completed", limit=size)}
    (site.folder / f"break-{size // 2}").unlink()
    new = old.rerun(resume=True).wait(5 * PATIENCE)
    assert (old.reason, new.result(), written(site)) == ("child_failed", True, list(range(size)))
    assert {child.id for child in new.children(limit=size) if not child.rerun_of} == kept != set()


def test_a_forced_cancel_reaches_a_stubborn_descendant_and_then_frees_the_key(site, rows):
    keyed = rows.above_stubborn.using(key="k")
    run = keyed.start(1)
    site.worker()
    site.wait_for("stubborn")
    run.cancel()
    until(lambda: site.app.runs(job="stubborn")[0].status == "cancel_requested")
    with pytest.raises(tenure.AlreadyRunning):
        keyed.start(1)
    run.cancel(force=True).wait(PATIENCE)
    assert [each.status for each in site.app.runs()] == ["cancelled"] * 3
    assert keyed.using(delay=3600).start(1).status == "pending"


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_shared_parent_stays_for_a_child_after_a_quick_one(site, flavour):
    jobs = site.load("family.py", "patient.py", flavour=flavour)
    run = jobs.calls.start(12)
    site.work()
    assert (run.result(), site.signals("squared")) == (
        [n * n for n in range(12)],
        [*map(str, range(12))],
    )
    assert run.refresh().attempt < 13


def test_a_parent_that_stays_in_the_only_slot_soon_makes_room_for_its_child(site):
    run = site.load("family.py", "patient.py", flavour="sync").calls.start(2)
    site.work("--shared", 1)
    assert (run.result(), run.refresh().attempt) == ([0, 1], 3)


@pytest.mark.parametrize("job", ["calls", "calls_in_a_stage"])
def test_a_parent_spends_no_budget_on_staying(site, job):
    jobs = site.load("family.py", "patient.py", flavour="sync")
    run = getattr(jobs, job).using(budget=600 if job == "calls" else None).start(4)
    site.work()
    assert run.result() == [0, 1, 4, 9]
    assert run.refresh().attempt == 5
