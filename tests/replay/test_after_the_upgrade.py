"""Runs whose records the last release made, with no order and no source."""

from collections import Counter

import pytest

from tests.support.site import until

STOPS = ["waiting", "mid-loop", "in doubt", "renamed"]


@pytest.mark.unmigrated
def test_unfinished_runs_go_on_and_a_rename_still_stops_one(site, released, flavour):
    site.load("outside.py", "from_the_release.py", flavour=flavour, migrate=False)
    released.cli("migrate")
    ids = released.call("start", STOPS)
    worker = released.worker()
    resting = "SELECT count(*) FROM tenure_runs WHERE attempt = 1 AND status = 'pending'"
    until(lambda: site.sql(resting)[0][0] == len(STOPS))
    worker.terminate(), worker.wait()
    site.release("upgraded"), site.app.migrate()

    runs = [site.app.get(id).signal("go") for id in ids]
    for run in runs:
        run.wake()
    site.work()
    assert [run.refresh().status for run in runs] == [*["completed"] * 3, "needs_review"]
    assert runs[-1].refresh().reason == "diverged"
    work = ("reserve", "pack", "pack", "pack", "charge", "ship")
    expected = Counter(f"{stops}: {each}" for stops in STOPS for each in work)
    assert Counter(site.signals("did")) == expected - Counter(["renamed: ship"])
