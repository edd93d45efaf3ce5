"""Cleanup gets one grace, and whatever goes wrong in it, the first cause stands."""

from tests.limits.support import FLAVOURS, ended, outcome, took, warm_up
from tests.support.site import is_running

CAUSES = {
    "return": ("completed", None),
    "fail": ("failed", "failure"),
    "budget": ("timed_out", "budget"),
    "cancel": ("cancelled", "cancelled"),
}


@FLAVOURS
def test_a_cleanup_that_hangs_or_raises_is_bounded_and_hides_nothing(site, flavour):
    jobs = site.load("warm.py", "cleanup.py", flavour=flavour)
    site.sql("CREATE TABLE seen (n INTEGER)")
    site.worker("--concurrency", 5)
    warm_up(site, jobs, 5)
    runs = {
        (cause, trouble): jobs.work.using(budget=1 if cause == "budget" else 600).start(
            cause, trouble
        )
        for cause in reversed(CAUSES)
        for trouble in ("raise", "hang")
    }
    writing = {"writing": jobs.writing.using(budget=1).start()}
    site.wait_for("cancel", 2)
    for trouble in ("raise", "hang"):
        runs["cancel", trouble].cancel(by="ana")

    runs = ended(runs)
    for (cause, trouble), run in runs.items():
        assert outcome(run) == CAUSES[cause], (cause, trouble)
        assert cause == "cancel" or took(run) < 4
        trace = run.diagnostics()[0].trace
        if trouble == "raise":
            assert site.signals(f"{cause}-raise") == ["troubled", "last"]
            assert "A cleanup failed" in trace
            assert "No such folder." in trace
        else:
            assert site.signals(f"{cause}-hang") == ["troubled"]
            assert "during its cleanup" in trace
        if cause == "return":
            assert run.result() == "whole"
        if cause == "fail":
            assert run.message == "The feed is empty."
            assert "The feed is empty." in trace
    assert not [pid for pid in site.signals("hung") if is_running(int(pid))]
    assert outcome(ended(writing)["writing"]) == ("timed_out", "budget")
    assert site.sql("SELECT n FROM seen") == [(1,)]
