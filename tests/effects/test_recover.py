"""Taking a run from a live holder: the person's decision stands, not the holder's."""

import pytest

import tenure
from tenure._runs import workers
from tests.support.site import PATIENCE, until


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_forced_recovery_is_not_overtaken_by_the_holder_that_it_cuts_off(site, monkeypatch):
    jobs = site.load("live_holder.py")
    site.sql("CREATE TABLE one (n INTEGER)")
    site.sql("INSERT INTO one VALUES (0)")
    run = jobs.work.start(stay=True)
    site.worker("--concurrency", 1)
    site.wait_for("began")
    run = run.refresh()
    with pytest.raises(tenure.InvalidTransition, match="live holder"):
        run.recover("fail", by="ana")

    def evict_and_let_the_holder_go_first(*args, evict=workers.evict):
        evict(*args)
        until(lambda: ((now := run.refresh()).status, now.attempt) != ("running", 1))

    monkeypatch.setattr(workers, "evict", evict_and_let_the_holder_go_first)
    failed = run.recover("fail", by="ana", force=True)
    assert (failed.status, failed.reason, failed.attempt) == ("failed", "recovered", 1)
    assert jobs.work.start(stay=False).wait(PATIENCE).status == "completed"
    assert site.sql("SELECT n FROM one") == [(1,)]
