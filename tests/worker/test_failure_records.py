"""Each attempt that ends badly makes one record on `tenure.job`."""

import json
import logging

import pytest

import tenure
from tests.support.site import PATIENCE, until


def records(caplog):
    return [record for record in caplog.records if record.name == "tenure.job"]


def test_a_retry_is_a_warning_and_the_last_failure_an_error(sandbox, caplog):
    error = ValueError("password=hunter22")

    @sandbox.app.job(retries=1, backoff=1)
    def flaky(ctx):
        raise error

    run = flaky.start()
    sandbox.work()
    sandbox.advance(60)
    sandbox.work()
    seen = [(r.levelname, r.tenure_run_id, r.tenure_job, r.tenure_attempt) for r in records(caplog)]
    assert seen == [("WARNING", run.id, "flaky", 1), ("ERROR", run.id, "flaky", 2)]
    assert [record.exc_info[1] for record in records(caplog)] == [error, error]
    assert "ValueError: password=***" in logging.Formatter().format(records(caplog)[1])


def test_an_async_job_logs_its_exception(sandbox, caplog):
    @sandbox.app.job
    async def refuses(ctx):
        raise tenure.Failure("No.")

    sandbox.run(refuses)
    assert [(r.levelname, r.exc_info[0]) for r in records(caplog)] == [("ERROR", tenure.Failure)]


def test_a_success_a_later_and_a_cancel_make_no_record(sandbox, caplog):
    @sandbox.app.job
    def job(ctx, how: str):
        if how == "later":
            raise tenure.Later(3600)
        if how == "cancel":
            runs["cancel"].cancel()
            ctx.check()

    runs = {how: job.start(how) for how in ("fine", "later", "cancel")}
    sandbox.work()
    assert [run.refresh().status for run in runs.values()] == ["completed", "pending", "cancelled"]
    assert records(caplog) == []


def test_only_records_made_during_an_attempt_name_it(sandbox, caplog):
    @sandbox.app.job
    def talks(ctx):
        logging.getLogger("shop").warning("inside")

    run = sandbox.run(talks)
    logging.getLogger("shop").warning("outside")
    inside, outside = [record for record in caplog.records if record.name == "shop"]
    assert (inside.tenure_run_id, inside.tenure_job, inside.tenure_attempt) == (run.id, "talks", 1)
    assert not hasattr(outside, "tenure_run_id")


def test_the_applications_own_handlers_print_no_password(site):
    run = site.load("own_logging.py").leaks.start("s3cr3t-token")
    worker = site.worker("--until-idle", env={"OWN_LOGGING": "1"})
    assert worker.wait() == 0
    assert f"ERROR tenure.job Attempt 1 of run {run.id}" in worker.log
    assert "PermissionError: *** is not valid" in worker.log
    assert "ConnectionError: postgresql://shop:***@db/shop" in worker.log
    assert "s3cr3t" not in worker.log and "t3rc3s" not in worker.log
    assert "is ready" in worker.log  # though `dictConfig` disables the loggers that it finds


def test_a_logger_that_does_not_propagate_reaches_diagnostics_and_structlog(site):
    run = site.load("own_logging.py").audits.start()
    assert site.worker("--until-idle", env={"OWN_LOGGING": "1"}).wait() == 0
    events = ["from the job", "from a thread", "from structlog"]
    assert [run.diagnostics()[0].log.count(event) for event in events] == [1, 1, 1]
    lines = [json.loads(line) for line in site.signals("structlog")]
    assert [(line["event"], line["tenure_run_id"]) for line in lines] == [
        (event, run.id) for event in events
    ]


def test_a_lost_workers_run_is_logged_by_the_one_that_recovers_it(site):
    run = site.load("own_logging.py").waits.start()
    lost = site.worker()
    site.wait_for("began")
    lost.kill()
    other = site.worker(env={"OWN_LOGGING": "1"})
    assert run.wait(PATIENCE).status == "needs_review"
    until(lambda: f"ERROR tenure.job Attempt 1 of run {run.id}" in other.log)


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_killed_shared_run_shows_where_it_hung(site, flavour):
    run = site.load("hanging_shared.py", flavour=flavour).hangs.start()
    site.work()
    assert "was killed" in run.refresh().message
    assert "# hung here" in run.diagnostics()[0].trace
