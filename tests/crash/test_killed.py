"""kill -9 of a worker, of its parts, and of a job by its own hand."""

import os
import random
import signal
import time

import psutil
import pytest

import tenure
from tests.crash.importing import EVERYWHERE, FLAVOURS, assert_every_row_once, end_soon, load_import
from tests.support.site import PATIENCE, is_running, until


@pytest.mark.contract(slow=True)
@EVERYWHERE
@FLAVOURS
def test_an_import_killed_at_random_moments_has_every_row_once(site, database, flavour):
    load = load_import(site, flavour, quick=True)
    moments = random.Random(f"{database.kind} {flavour}")
    run = load.start()
    holder = site.worker("--concurrency", 1)
    for attempt in (1, 2):
        site.wait_for(f"committed-{attempt}")
        heir = site.worker("--concurrency", 1).ready()
        time.sleep(moments.uniform(0, 0.1))
        holder.kill()
        killed = time.monotonic()
        with pytest.raises(tenure.AlreadyRunning):
            load.start()
        site.wait_for(f"committed-{attempt + 1}")
        took = time.monotonic() - killed
        print(f"resumed after {took:.1f} s")
        assert took < 25, "The heir must not wait out the lease of 30 s."
        holder = heir

    run = assert_every_row_once(site, run, end_soon(site))
    assert run.attempt == 3
    assert [event.kind for event in run.history()].count("interrupted") == 2
    assert load.start(rows=1).wait(PATIENCE).status == "completed"


def test_each_on_interrupt_and_each_recovery(site):
    jobs = site.load("on_interrupt.py", quick=True)
    resumed, failed = jobs.resume.start("resumed"), jobs.fail.start("failed")
    reviewed = {action: jobs.review.start(action) for action in ("resume", "fail", "cancel")}
    worker = site.worker()
    site.wait_for("began", 5)
    assert resumed.refresh().health == "ok"
    with pytest.raises(tenure.InvalidTransition):
        resumed.refresh().recover("fail", by="ana")
    worker.kill()
    until(lambda: resumed.refresh().health == "lost")

    site.worker()
    assert resumed.wait(PATIENCE).result() == 2
    failed = failed.wait(PATIENCE)
    assert (failed.status, failed.reason, failed.attempt) == ("failed", "worker_lost", 1)
    for action, end in {"resume": "completed", "fail": "failed", "cancel": "cancelled"}.items():
        stale, run = reviewed[action], reviewed[action].wait(PATIENCE)
        assert (run.status, run.reason) == ("needs_review", "worker_lost")
        with pytest.raises(tenure.AlreadyRunning):
            jobs.review.start(action)
        with pytest.raises(tenure.InvalidTransition):
            stale.recover(action, by="ana")
        assert run.recover(action, by="ana", note="checked").wait(PATIENCE).status == end
        assert ("ana", "checked") in [(event.by, event.note) for event in run.history()]
        assert len(site.signals(f"step-{action}")) == 1
        jobs.review.using(delay=3600).start(action)


def test_a_job_that_ends_its_process_harms_no_other(site):
    jobs = site.load("exiting.py")
    runs = [job.start() for job in (jobs.poison, jobs.limps, jobs.exits, jobs.healthy)]
    site.work("--concurrency", 1)
    poison, limps, exits, healthy = (run.refresh() for run in runs)
    assert (poison.status, poison.reason, poison.attempt) == ("needs_review", "crash_loop", 3)
    assert limps.result() == 5
    assert (exits.status, exits.attempt) == ("failed", 1)
    assert healthy.result() == "well"


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("victim", ["supervisor", "fork_server"])
def test_a_runner_that_holds_the_gil_dies_with_its_parents_and_children(site, victim):
    jobs = site.load("holding_the_gil.py")
    run = jobs.stuck.start()
    worker = site.worker()
    pids = [int(pid) for pid in site.wait_for("pids")[0].split()]
    if victim == "supervisor":
        pids += [process.pid for process in worker.tree()]
        worker.kill()
    else:
        fork_server = psutil.Process(pids[0]).ppid()
        assert psutil.Process(fork_server).ppid() == worker.pid
        os.kill(fork_server, signal.SIGKILL)
        assert run.wait(PATIENCE).result() == 2
    until(lambda: not any(map(is_running, pids)), timeout=20, what="the whole tree to die")


def test_a_file_changed_before_the_resume_needs_review(site):
    jobs = site.load("feed.py", quick=True)
    site.sql("CREATE TABLE seen (sku VARCHAR(9))")
    feed = site.folder / "feed"
    feed.write_text("a b c d e f")
    run, worker = jobs.load.start(), site.worker()
    site.wait_for("stopped")
    worker.kill()

    def imported():
        return "".join(sku for (sku,) in site.sql("SELECT sku FROM seen ORDER BY sku"))

    feed.write_text("a x c d e f")
    site.worker()
    run = run.wait(PATIENCE)
    assert (run.status, run.reason, imported()) == ("needs_review", "source_changed", "abcd")
    feed.write_text("a b c")
    run = run.recover("resume", by="ana").wait(PATIENCE)
    assert (run.status, run.reason, imported()) == ("needs_review", "source_changed", "abcd")
    feed.write_text("a b c d y z")
    run = run.recover("resume", by="ana").wait(PATIENCE)
    assert (run.status, imported()) == ("completed", "abcdyz")


@pytest.mark.databases("sqlite", "postgres")
def test_sigterm_yields_finishes_or_kills_and_loses_nothing(site):
    jobs = site.load("draining.py", lease=3600)
    polite, deaf = jobs.polite.start(), jobs.resume.start("never")
    short, long = jobs.review.start("go"), jobs.review.start("never")
    worker = site.worker("--drain", 300)
    site.wait_for("began", 4)
    worker.terminate()
    until(lambda: polite.refresh().status == "pending")
    site.release("go")
    late = jobs.review.start("go")
    short.wait(PATIENCE)
    jobs.clock.advance(300)
    assert worker.wait() == 0

    assert [event.kind for event in polite.history()] == ["created", "started", "yielded"]
    statuses = [run.refresh().status for run in (short, deaf, long, late)]
    assert statuses == ["completed", "pending", "needs_review", "pending"]
    assert late.refresh().attempt == 0
    site.work()
    assert {run.refresh().status for run in (polite, deaf, late)} == {"completed"}
