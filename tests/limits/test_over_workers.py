"""Limits that hold over all workers: concurrency, partition, rate, max_pending and pause."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenure
from tenure._api.run_reads import why_waiting
from tests.support.site import PATIENCE, until

QUEUES = ("a", "b", "c", "d")


def race(site, job, n):
    """Has four workers claim four different runs, each held after its count if it gets so far."""
    site.release(f"round-{n}")
    with site.app.engine.begin() as db:
        runs = [job.using(queue=queue, connection=db).start(n) for queue in QUEUES]

    def all_held_or_refused():
        # A claimer tries again only after it has waited for a lock in vain.
        refused = {pid for pid, tries in Counter(site.signals(f"tried-{n}")).items() if tries > 1}
        counted = set(site.signals(f"counted-{n}"))
        return counted and len(counted | refused) == len(QUEUES)

    until(all_held_or_refused)
    held = set(site.signals(f"counted-{n}"))
    (site.folder / f"round-{n}").unlink()
    site.wait_for(f"began-{n}")
    return runs, held


@pytest.mark.contract(slow=True)
def test_claims_of_different_runs_at_one_instant_pass_no_limit(site):
    jobs = site.load("racing_claims.py")
    for queue in QUEUES:
        site.worker("--queue", queue)

    def let_each_worker_claim():
        for run in [jobs.plain.using(queue=queue).start() for queue in QUEUES]:
            assert run.wait(PATIENCE).status == "completed"

    let_each_worker_claim()
    # A job's first claim creates its guard, and later ones find it.
    for n, job in enumerate((jobs.single, jobs.single, jobs.by_shop, jobs.hourly)):
        runs, held = race(site, job, n)
        let_each_worker_claim()
        statuses = Counter(run.refresh().status for run in runs)
        assert statuses == {"running": 1, "pending": 3}, job
        assert len(held) == 1
        for run in runs:
            if run.refresh().status == "pending":
                assert "limit of 1" in why_waiting(run.refresh())
                run.cancel()
        site.release(f"end-{n}")
        for run in runs:
            run.wait(PATIENCE)


def most_at_once(lines):
    """Each line is one run's beginning and end."""
    spans = [tuple(map(float, line.split())) for line in lines]
    return max(sum(began <= moment < end for began, end in spans) for moment, _ in spans)


@pytest.mark.slow
def test_four_workers_keep_the_limits(site):
    jobs = site.load("limited.py")
    workers = [site.worker("--shared", 6) for _ in range(4)]
    for worker in workers:
        worker.ready()
    shops = ("north", "south")
    with site.app.engine.begin() as db:
        runs = [
            run
            for job, name, seconds, count in (
                (jobs.one, "one", 0.001, 200),
                (jobs.three, "three", 0.2, 30),
                *((jobs.pairs, shop, 0.2, 16) for shop in shops),
                (jobs.paced, "paced", 0, 35),
            )
            for run in job.using(connection=db).start_many(
                [{"name": name, "seconds": seconds}] * count
            )
        ]
    runs = [run.wait(PATIENCE) for run in runs]

    assert {(run.status, run.attempt) for run in runs} == {("completed", 1)}
    assert site.sql("SELECT COUNT(*) FROM tenure_events") == [(0,)]  # waiting wrote nothing
    peaks = {name: most_at_once(site.signals(name)) for name in ("one", "three", *shops)}
    assert peaks == {"one": 1, "three": 3, "north": 2, "south": 2}
    assert most_at_once(site.signals("north") + site.signals("south")) > 2
    starts = sorted(run.started_at for run in runs if run.job == "paced")
    assert min((b - a).total_seconds() for a, b in zip(starts, starts[10:], strict=False)) >= 1


def test_a_crash_gives_its_slot_back(site):
    jobs = site.load("limited.py")
    workers = [site.worker(), site.worker()]
    crashing, waiting = jobs.holder.start(), jobs.holder.start()
    (pid,) = site.wait_for("holder")
    next(worker for worker in workers if worker.pid == int(pid)).kill()
    site.wait_for("holder", 2)
    assert (crashing.refresh().status, waiting.refresh().status) == ("needs_review", "running")


@pytest.mark.slow
def test_50_000_runs_held_back_delay_no_other_job(site):
    jobs = site.load("held_back.py")
    jobs.single.start_many([{}] * 500)
    jobs.hourly.start_many([{}] * 500)
    jobs.by_shop.start_many([{}] * 50_000)  # the dearest kind to pass over
    site.worker("--shared", 5)
    site.wait_for("began", 3)

    others = [jobs.other.start().wait(PATIENCE) for _ in range(10)]
    assert max((run.started_at - run.created_at).total_seconds() for run in others) < 1
    behind = jobs.by_shop.start_many([{"shop": 1}] * 3)
    assert site.wait_for("began", 4) == ["0", "0", "0", "1"]
    assert [run.refresh().status for run in behind] == ["running", "pending", "pending"]


def test_a_paused_queue_fills_to_max_pending_and_no_further(site):
    jobs = site.load("max_pending.py")
    running = jobs.send.start()
    site.worker()
    site.wait_for("began")
    site.app.pause("mail")
    together = threading.Barrier(10)

    def start(_):
        together.wait()
        try:
            return jobs.send.start()
        except tenure.QueueFull:
            return None

    with ThreadPoolExecutor(10) as threads:
        runs = [run for run in threads.map(start, range(10)) if run]
    assert len(runs) == 5
    runs.pop().cancel()
    with pytest.raises(tenure.QueueFull, match="allows 5"):
        jobs.send.start_many([{}, {}])

    site.release("go")
    assert running.wait(PATIENCE).status == jobs.other.start().wait(PATIENCE).status == "completed"
    assert {run.refresh().status for run in runs} == {"pending"}
    assert "is paused" in why_waiting(runs[0])
    site.app.unpause("mail")
    assert {run.wait(PATIENCE).status for run in runs} == {"completed"}
