"""A worker beside the libraries that applications really use."""

import pytest
from prometheus_client import CollectorRegistry, multiprocess

from tests.support.site import PATIENCE
from tests.support.workspace import free_port


@pytest.mark.slow
def test_each_bad_end_makes_one_event_in_sentry(site, collector):
    jobs = site.load("with_sentry.py", "failing.py")
    reasons = {
        "hangs": "stage_budget",
        "holds_the_gil": "stage_budget",
        "grows": "memory",
        "crashes": "worker_lost",
        "raises": "error",
    }
    runs = {name: getattr(jobs, name).start() for name in reasons}
    assert site.worker("--until-idle", "--concurrency", 1, env=collector.env).wait(150) == 0

    assert {name: run.refresh().reason for name, run in runs.items()} == reasons
    events = collector.sentry_events
    assert sorted(event["extra"]["tenure_job"] for event in events) == sorted(reasons)
    (raised,) = [event["exception"]["values"][0] for event in events if "exception" in event]
    assert (raised["type"], raised["value"]) == ("ValueError", "no such shop")
    for name in ("hangs", "holds_the_gil"):
        assert "# hung here" in runs[name].diagnostics()[0].trace
    assert "# crashed here" in runs["crashes"].diagnostics()[0].trace


@pytest.mark.slow
def test_a_hundred_runs_report_to_sentry_from_one_runner(site, collector):
    jobs = site.load("with_sentry.py", "reporting.py")
    runs = jobs.reports.start_many([{"number": number} for number in range(100)])
    assert site.worker("--until-idle", "--concurrency", 1, env=collector.env).wait() == 0
    values = [event["exception"]["values"][0]["value"] for event in collector.sentry_events]
    assert sorted(map(int, values)) == list(range(100))
    assert len({run.result() for run in runs}) == 1


def test_a_batch_exporter_sends_its_spans_when_the_runner_exits(site, collector):
    runs = site.load("with_otel.py").traced.start_many([{"number": n} for n in range(5)])
    assert site.worker("--until-idle", "--concurrency", 1, env=collector.env).wait() == 0
    sent = b"".join(collector.bodies)
    assert [n for n in range(5) if f"stage-{n}".encode() not in sent] == []
    assert len({run.result() for run in runs}) == 1


def test_a_metrics_port_opened_at_import_stops_the_worker_with_the_cause(site):
    run = site.load("metrics_port.py").counts.start()
    port = free_port()
    worker = site.worker(env={"METRICS_PORT": str(port)})
    assert worker.wait() == 2
    assert "Address already in use. Each of a worker's processes imports the app" in worker.log
    assert "is ready" not in worker.log
    assert (run.refresh().status, site.app.stats()["counts"].workers) == ("pending", 0)


def test_prometheus_counts_over_runners_in_its_multiprocess_mode(site):
    site.load("metrics_port.py").counts.start_many([{}] * 4)
    (folder := site.folder / "metrics").mkdir()
    env = {"PROMETHEUS_MULTIPROC_DIR": str(folder)}
    assert site.worker("--until-idle", "--max-runs", 2, env=env).wait() == 0
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry, str(folder))
    assert registry.get_sample_value("done_total") == 4


@pytest.mark.fresh
@pytest.mark.parametrize("patch", ["patch_gevent.py", "default_timeout.py"])
def test_jobs_work_in_a_process_whose_sockets_the_app_has_changed(site, patch):
    jobs = site.load(patch, "everyday.py")
    site.sql("CREATE TABLE one (n INTEGER)")
    site.sql("INSERT INTO one VALUES (0)")
    runs, hung = [jobs.big.start(), *jobs.shared.start_many([{}] * 3)], jobs.hangs.start()
    worker = site.worker("--concurrency", 1, env={"PATCH": "1", "TENURE_DATABASE_URL": site.url})
    assert [len(run.wait(PATIENCE).result()) for run in runs] == [500_000] * 4
    assert hung.wait(PATIENCE).status == "timed_out"
    assert site.sql("SELECT n FROM one") == [(3,)]
    assert "cannot be reached" not in worker.log and "could not be reset" not in worker.log
    worker.terminate()
    assert worker.wait() == 0
