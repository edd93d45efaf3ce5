"""Real workers: kill -9 before and during the undos, and a runner that a forced cancel kills."""

import pytest

from tests.limits.support import ended, outcome
from tests.undo.support import assert_all_undone, calls, settle

BEFORE = ("before charge", "after charge", "paid")
DURING = ("before refund", "after refund", "in release")


@pytest.fixture
def jobs(site, flavour):
    jobs = site.load("order.py", flavour=flavour, quick=True)
    site.sql("CREATE TABLE stock (run VARCHAR(32), amount INTEGER)")
    return jobs


@pytest.mark.slow
@pytest.mark.contract
def test_a_kill_before_or_during_the_undos(site, jobs):
    first, runs = site.worker(), {}
    # The last holds a transaction open, which on SQLite stops all other writers.
    for number, place in enumerate((*BEFORE, *DURING)):
        then = "fail" if place in DURING else "wait"
        runs[place] = jobs.order.start(number, then, place=place)
        site.wait_for("hanging", number + 1)
    assert {runs[place].refresh().ending for place in DURING} == {"failed"}
    first.kill()
    for place in BEFORE:
        runs[place].cancel(force=True)
    site.worker()

    runs = ended(runs)
    for place in ("before refund", "after refund"):
        assert outcome(runs[place]) == ("needs_review", "undo_failed")
        settle(site, runs[place])
    for place, run in ended(runs).items():
        assert run.status == ("failed" if place in DURING else "cancelled"), place
        assert_all_undone(site, run)
        assert ("charge" in calls(site, run)) == (place != "before charge")


@pytest.mark.slow
def test_a_charge_that_a_forced_cancel_broke_off_is_settled_and_refunded(site, jobs):
    site.worker()
    run = jobs.order.start(place="after charge")
    site.wait_for("hanging")
    assert ended({0: run.cancel(force=True)})[0].status == "cancelled"
    assert calls(site) == ["charge", "refund charge-id", "release shelf"]
