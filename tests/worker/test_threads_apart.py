"""What must be on time does not share a thread with bookkeeping."""

from tests.support.site import PATIENCE


def test_recovery_cron_and_delayed_runs_go_on_while_progress_is_stuck(site):
    jobs = site.load("stuck_bookkeeping.py")
    lost = jobs.later.using(delay=3600).start()
    held = "status = 'running', attempt = 1, attempt_began_at = 1, worker = 'gone', wake_at = NULL"
    site.sql(f"UPDATE tenure_runs SET {held}")
    site.worker()
    site.wait_for("stuck")
    assert jobs.later.using(delay=0.2).start().wait(PATIENCE).status == "completed"
    assert lost.wait(PATIENCE).reason == "worker_lost"
    site.wait_for("ticked", len(site.signals("ticked")) + 1)
    assert len(site.signals("stuck")) == 1
