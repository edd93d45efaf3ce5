"""A worker that cannot work does not look healthy."""

import contextlib
import os
import re
import socket
import sqlite3
import sys

import httpx
import psutil
import pytest

import tenure
from tenure._features.monitoring import doctor, overview
from tests.support import warm
from tests.support.proxy import Proxy
from tests.support.site import PATIENCE, until


def probes(worker):
    """A function that gives the statuses of /live and /ready."""
    port = until(lambda: re.search(r"probes on port (\d+) of 127.0.0.1", worker.log))[1]
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=PATIENCE
    )
    return lambda: tuple(client.get(path).status_code for path in ("/live", "/ready"))


def test_a_worker_whose_import_breaks_later_says_so_everywhere_and_recovers(site):
    jobs = site.load("breakable.py")
    worker = site.worker("--concurrency", 1, "--health", 0)
    probe = probes(worker)
    until(lambda: probe() == (200, 200))
    site.release("broken")
    jobs.crash.start().wait(PATIENCE).recover("fail", by="ana")
    until(lambda: probe() == (200, 503))
    until(lambda: site.app.stats()["plain"].workers == 0)

    run, url = jobs.plain.start(), {"TENURE_DATABASE_URL": site.url}
    for command, status in ((["doctor"], 1), (["show", run.id], 0)):
        done = without_app(site, *command, env=url)
        assert done.returncode == status
        assert "ImportError: No module named 'billing'; password=***" in done.stdout
    assert "hunter22" not in worker.log

    (site.folder / "broken").unlink()
    assert run.wait(PATIENCE).status == "completed"
    until(lambda: probe() == (200, 200) and site.app.stats()["plain"].workers == 1)


def without_app(site, *args, env):
    command = [sys.executable, "-m", "tenure", *args]
    return warm.run(command, env=os.environ | env, capture_output=True, text=True)


def test_a_draining_worker_is_live_and_not_ready(site):
    site.load("breakable.py").waits.start()
    worker = site.worker("--health", "127.0.0.1:0", "--drain", 600)
    probe = probes(worker)
    site.wait_for("began")
    until(lambda: probe() == (200, 200))
    worker.terminate()
    until(lambda: probe() == (200, 503))
    site.release("go")
    assert worker.wait() == 0


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_during_an_outage_a_worker_is_live_and_not_ready(site):
    with Proxy(site.url) as proxy:
        site.load("breakable.py", url=proxy.url)
        probe = probes(site.worker("--health", 0))
        until(lambda: probe() == (200, 200))
        proxy.refuse()
        proxy.cut()
        until(lambda: probe() == (200, 503))
        proxy.resume()
        until(lambda: probe() == (200, 200))


@pytest.mark.databases("sqlite")
def test_a_bad_or_taken_port_is_refused(site):
    site.load("breakable.py")
    done = site.cli("worker", "--health", "localhost")
    assert (done.returncode, "HOST:PORT" in done.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = site.cli("worker", "--health", taken.getsockname()[1])
    assert (done.returncode, "--health cannot listen" in done.stderr) == (2, True)


@pytest.mark.fresh
def test_without_the_async_extra_a_worker_names_it_and_leaves_those_runs(site):
    jobs = site.load("mixed.py")
    runs = [jobs.plain.start(), jobs.awaiting.start()]
    worker = site.worker("--until-idle", env={"PATCH": "1"})
    assert worker.wait() == 0
    assert "cannot run awaiting: async code needs Tenure's `async` extra" in worker.log
    assert [(run.refresh().status, run.refresh().attempt) for run in runs] == [
        ("completed", 1),
        ("pending", 0),
    ]


@pytest.mark.databases("sqlite")
def test_an_app_with_no_jobs_gets_a_warning(site):
    site.load("no_jobs.py")
    assert "WARNING The app declares no jobs" in site.work().log


@contextlib.contextmanager
def forgotten_transaction(site, statement=None):
    """By default it blocks all writes to runs, as CREATE INDEX or a dump does."""
    blocking = {
        "sqlite": "BEGIN IMMEDIATE",
        "postgresql": "LOCK tenure_runs IN SHARE MODE",
        "mysql": "LOCK TABLES tenure_runs READ",
    }
    with site.app.engine.connect() as db:
        db.exec_driver_sql(statement or blocking[db.dialect.name])
        try:
            yield
        finally:
            db.invalidate()


def failing_workers(site):
    return [each.problem for each in doctor.examine(site.app) if each.kind == "failing_worker"]


def assert_stalled(site, worker, probe, cause):
    until(lambda: probe() == (200, 503), timeout=30)
    (problem,) = until(lambda: failing_workers(site))
    assert f"(pid {worker.pid} on " in problem
    assert re.search(f"Claims or ends have failed for over 2 s.*({cause})", problem)
    assert site.app.stats()["plain"].workers == overview.count_live_workers(site.app) == 0
    assert [queue.workers for queue in overview.list_queues(site.app)] == [0]
    until(lambda: "ERROR The worker is not ready. Claims or ends have failed" in worker.log)


def assert_recovers(site, probe, run):
    assert run.wait(PATIENCE).status == "completed"
    until(lambda: probe() == (200, 200) and site.app.stats()["plain"].workers == 1)
    assert failing_workers(site) == []


def ready_worker(site):
    worker = site.worker("--concurrency", 1, "--health", 0)
    probe = probes(worker)
    until(lambda: probe() == (200, 200))
    return worker, probe


def test_a_worker_that_cannot_make_a_delayed_run_due_says_so_everywhere(site):
    jobs = site.load("breakable.py", lease=2)
    worker, probe = ready_worker(site)
    run = jobs.plain.using(delay=2).start()
    with forgotten_transaction(site):
        assert_stalled(site, worker, probe, "lock|writing")
        until(lambda: re.search(r"WARNING tenure-timers has waited \d+ s for a lock", worker.log))
    assert_recovers(site, probe, run)


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_worker_whose_claims_are_blocked_says_so_everywhere(site):
    run = site.load("breakable.py", lease=2).plain.start()
    with forgotten_transaction(site):
        worker = site.worker("--concurrency", 1, "--health", 0).ready()
        probe = probes(worker)
        assert_stalled(site, worker, probe, "lock")
    assert_recovers(site, probe, run)


def test_a_worker_whose_end_is_blocked_says_so_everywhere(site):
    run = site.load("breakable.py", lease=2).waits.start()
    worker, probe = ready_worker(site)
    site.wait_for("began")
    on_sqlite = site.url.startswith("sqlite")
    with forgotten_transaction(site, "UPDATE tenure_runs SET attempt = attempt"):
        site.release("go")
        assert_stalled(site, worker, probe, "writing" if on_sqlite else f"end of run {run.id}")
    assert_recovers(site, probe, run)


@pytest.mark.databases("sqlite")
@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limit")
def test_a_worker_whose_disk_takes_no_more_says_so_everywhere(site):
    jobs = site.load("breakable.py", lease=2)
    worker, probe = ready_worker(site)
    jobs.plain.using(delay=3600).start_many([{}] * 20)  # The next write is now past the limit.
    supervisor = psutil.Process(worker.pid)
    before = supervisor.rlimit(psutil.RLIMIT_FSIZE)
    supervisor.rlimit(psutil.RLIMIT_FSIZE, (16_000, before[1]))
    run = jobs.plain.start()
    assert_stalled(site, worker, probe, "disk")
    supervisor.rlimit(psutil.RLIMIT_FSIZE, before)
    assert_recovers(site, probe, run)


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_the_doctor_names_a_worker_that_cannot_even_beat(site):
    jobs = site.load("breakable.py", lease=2)
    worker, probe = ready_worker(site)
    with forgotten_transaction(site, "UPDATE tenure_workers SET pid = pid + 1"):
        until(lambda: probe() == (200, 503))
        (problem,) = until(lambda: failing_workers(site), timeout=30)
        assert re.search(f"pid {worker.pid} .* does not beat", problem)
        until(lambda: "tenure-heartbeat has waited" in worker.log or "Trying again" in worker.log)
    assert_recovers(site, probe, jobs.plain.start())


@pytest.mark.databases("sqlite")
def test_a_sqlite_that_is_too_old_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    app = tenure.App(f"sqlite:///{tmp_path}/old.db")
    job = app.job(name="plain")(lambda ctx: None)
    for use in (job.start, app.migrate, app.stats):
        with pytest.raises(tenure.InvalidArguments, match=r"needs SQLite 3\.35 .* has 3\.34\.1"):
            use()
    assert list(tmp_path.iterdir()) == []
