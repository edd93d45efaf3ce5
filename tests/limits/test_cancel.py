"""A cancel is a request. The status says what came of it, and the history who asked."""

import time

import pytest

import tenure
from tests.limits.support import FLAVOURS, ended, outcome
from tests.support.site import PATIENCE, is_running, until


def requests(run):
    asking = ("cancel_requested", "cancel_forced", "cancelled")
    return [(event.kind, event.by) for event in run.history() if event.kind in asking]


def load(site, flavour):
    jobs = site.load("cancel.py", flavour=flavour)
    site.sql("CREATE TABLE seen (place VARCHAR(20))")
    return jobs


@FLAVOURS
def test_a_cancel_at_each_place_ends_in_a_true_status(site, flavour):
    jobs = load(site, flavour)
    early = jobs.work.start("early").cancel(by="ana", note="Wrong file.")
    assert (early.status, early.attempt, early.started_at) == ("cancelled", 0, None)
    assert [(e.by, e.note) for e in early.history() if e.kind == "cancelled"] == [
        ("ana", "Wrong file.")
    ]

    places = ("inside", "between", "raising", "completing")
    runs = {place: jobs.work.start(place) for place in places}
    site.worker()
    for place, run in runs.items():
        site.wait_for(place)
        run.cancel(by="ana")
    runs = ended(runs)
    assert {place: (run.status, run.stage, run.attempt) for place, run in runs.items()} == {
        "inside": ("cancelled", "first", 1),
        "between": ("cancelled", "first", 1),
        "raising": ("cancelled", "first", 1),
        "completing": ("completed", "second", 1),
    }
    completing = runs.pop("completing")
    assert completing.result() == "whole"
    assert requests(completing) == [("cancel_requested", "ana")]
    with pytest.raises(tenure.InvalidTransition, match="already ended"):
        completing.cancel(by="ben")
    for run in runs.values():
        assert requests(run) == [("cancel_requested", "ana"), ("cancelled", "ana")]
    assert site.signals("second") == ["completing"]
    assert sorted(site.signals("called")) == sorted(places)
    assert sorted(site.sql("SELECT place FROM seen")) == sorted((place,) for place in places)


@FLAVOURS
def test_a_job_that_never_checks_keeps_its_key_until_the_cancel_is_forced(site, flavour):
    jobs = load(site, flavour)
    deaf, witness = jobs.work.start("deaf"), jobs.work.start("inside")
    site.worker()
    (runner,) = map(int, site.wait_for("deaf"))
    site.wait_for("inside")
    deaf.cancel(by="ana")
    witness.cancel().wait(PATIENCE)  # so both requests have arrived
    time.sleep(1.5)  # more than the grace, after which a forced cancel would kill
    assert (deaf.refresh().status, is_running(runner)) == ("cancel_requested", True)
    with pytest.raises(tenure.AlreadyRunning):
        jobs.work.start("deaf")
    deaf.cancel(by="ben", force=True)
    until(lambda: deaf.refresh().finished_at)
    assert not is_running(runner)
    assert outcome(deaf.refresh()) == ("cancelled", "cancelled")
    assert "was killed" in deaf.refresh().message
    assert requests(deaf) == [
        ("cancel_requested", "ana"),
        ("cancel_forced", "ben"),
        ("cancelled", "ana"),
    ]
    assert sorted(site.signals("called")) == ["deaf", "inside"]
    assert sorted(site.sql("SELECT place FROM seen")) == [("deaf",), ("inside",)]


@FLAVOURS
def test_a_cancel_that_crosses_an_end_leaves_a_true_status(site, flavour):
    """The runs end one after another while the requests arrive, so that some pairs cross."""
    jobs = load(site, flavour)
    site.worker()
    runs = jobs.brief.start_many({"n": n} for n in range(60))
    site.wait_for("brief", 60)
    site.release("go")
    site.wait_for("finished", 5)
    accepted = set()
    for run in runs:
        try:
            run.cancel(by="ana")
            accepted.add(run.id)
        except tenure.InvalidTransition:
            assert run.refresh().status == "completed"
    runs = [run.wait(PATIENCE) for run in runs]
    finished = set(map(int, site.signals("finished")))
    for n, run in enumerate(runs):
        assert run.status == ("completed" if n in finished else "cancelled")
        assert (("cancel_requested", "ana") in requests(run)) == (run.id in accepted)
