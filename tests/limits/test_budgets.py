"""Budgets, stage budgets and deadlines: what each measures, and what a run shows afterwards."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import tenure
from tests.limits.support import FLAVOURS, Supplier, ended, outcome, took, warm_up
from tests.support.site import PATIENCE


@FLAVOURS
def test_moving_the_wall_clock_changes_no_budget(site, flavour):
    jobs = site.load("warm.py", "moved_wall_clock.py", flavour=flavour)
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
def test_stages_share_one_budget_and_may_shorten_it(site, flavour):
    jobs = site.load("warm.py", "stage_budgets.py", flavour=flavour)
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


def test_a_budget_counts_running_and_a_deadline_counts_waiting_too(site):
    jobs = site.load("deadlines.py")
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
def test_a_timed_out_import_is_resumed_with_every_row_once(site, stop):
    jobs = site.load("timed_out_import.py")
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
