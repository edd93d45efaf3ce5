"""Schedules under real workers."""

from datetime import timedelta
from itertools import pairwise

from tenure._features.monitoring.doctor import examine
from tests.support.site import until

EACH_SECOND = "* * * * * *"


def test_workers_follow_a_schedule_as_it_is_saved_and_edited(site):
    jobs = site.load("shops.py")
    workers = [site.worker("--concurrency", 1) for _ in range(2)]
    jobs.sync.schedule("one", cron="@yearly", args={"shop": 1})
    jobs.sync.schedule("gone", cron="@yearly", args={"shop": 1})
    site.sql("UPDATE tenure_schedules SET job = 'removed', next_tick = 1 WHERE id = 'gone'")
    for worker in workers:
        worker.ready()
    for shop in (2, 3):
        jobs.sync.schedule("one", cron=EACH_SECOND, args={"shop": shop})
        until(lambda shop=shop: site.signals("synced").count(str(shop)) >= 2)
        workers[0].kill()
    fired = [run.due_at for run in site.app.runs(job="sync", limit=1000)]
    assert len(set(fired)) == len(fired)
    problems = [finding.problem for finding in examine(site.app) if finding.kind == "schedule"]
    assert problems == ["The schedule gone does not fire: no live worker knows the job removed."]


def test_a_key_function_that_hangs_is_reported_and_stops_no_other_schedule(site):
    site.load("hanging_key.py")
    worker = site.worker("--concurrency", 1)
    assert str(worker.pid) not in site.wait_for("key")
    seen = len(site.app.runs(job="pulse"))
    until(lambda: len(site.app.runs(job="pulse", status="completed")) >= seen + 2)
    until(
        lambda: any(
            "stuck" in f.problem and "could not be made" in f.problem for f in examine(site.app)
        )
    )


def test_two_workers_fire_each_tick_of_a_job_with_a_key_function_once(site):
    site.load("keyed_pulse.py")
    leaving, staying = site.worker("--concurrency", 1), site.worker("--concurrency", 1)
    leaving.ready(), staying.ready()

    def ticks():
        return sorted(run.due_at for run in site.app.runs(limit=1000))

    def more_ticks(count):
        seen = len(ticks())
        until(lambda: len(ticks()) >= seen + count)

    more_ticks(4)
    leaving.terminate()
    leaving.wait()
    more_ticks(2)
    assert site.app.runs(job="tenure:tick:pulse")
    assert min(later - earlier for earlier, later in pairwise(ticks())) >= timedelta(seconds=1)
