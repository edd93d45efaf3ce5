"""Failures, retries and results, and what each shows to whom."""

import pytest

import tenure

ESCAPED = r"a\x00b\ud800c😀"


def test_a_run_fails_when_its_retries_are_used_up_and_keeps_each_trace(sandbox):
    jobs = sandbox.load("retries.py")
    run = sandbox.run(jobs.broken)
    kinds = [event.kind for event in run.history()]
    assert kinds == ["created", *["started", "retry"] * 2, "started", "failed"]
    assert sandbox.signals("failures") == ["1", "2"]
    assert run.id in run.message and "try 3" not in run.message
    traces = [(each.attempt, each.trace.splitlines()[-1]) for each in run.diagnostics()]
    assert traces == [(n, f"OSError: try {n}") for n in (1, 2, 3)]
    with pytest.raises(tenure.NoResult):
        run.result()


def test_later_uses_up_no_retry(sandbox):
    run = sandbox.run(sandbox.load("retries.py").patient)
    assert (run.attempt, run.result()) == (4, 1)


def test_a_failure_is_not_retried_and_shows_its_message(sandbox):
    run = sandbox.run(sandbox.load("retries.py").refused)
    assert (run.status, run.attempt, run.message) == ("failed", 1, "No such shop.")


@pytest.mark.parametrize("name", ["broken", "refused"])
def test_a_failed_run_frees_its_key(sandbox, name):
    job = sandbox.load("retries.py").app.jobs[name]
    assert sandbox.run(job).status == "failed"
    assert job.start().status == "pending"


def test_a_worker_leaves_a_retry_until_its_backoff_is_over(site):
    jobs = site.load("retries.py")
    run, soon = jobs.waits.start(), jobs.patient.start()
    site.work("--concurrency", 1)
    run = run.refresh()
    assert (run.status, soon.result()) == ("pending", 1)
    assert 600 <= (run.due_at - run.history()[-1].at).total_seconds() + 1 <= 752


@pytest.mark.contract
def test_awkward_text_is_whole_in_a_result_and_escaped_elsewhere(sandbox, caplog):
    # The job's own line holds a lone surrogate, which pytest-xdist could not pass on.
    caplog.set_level("ERROR", logger="shop")
    jobs = sandbox.load("awkward_values.py")
    assert sandbox.run(jobs.awkward, "result").result() == {"text": jobs.AWKWARD}
    assert sandbox.run(jobs.awkward, "failure").message == ESCAPED
    error = sandbox.run(jobs.awkward, "error")
    assert (error.status, error.stage) == ("failed", ESCAPED)
    assert ESCAPED in error.diagnostics()[0].trace


@pytest.mark.contract
def test_a_result_is_stored_up_to_its_limit(sandbox):
    jobs = sandbox.load("awkward_values.py")
    assert len(sandbox.run(jobs.big, 7_900_000).result()) == 7_900_000
    too_big = sandbox.run(jobs.big, 8_500_000)
    assert (too_big.status, too_big.reason) == ("failed", "invalid_result")


def test_awkward_text_and_a_big_result_pass_through_a_worker(site):
    jobs = site.load("awkward_values.py")
    result, error = jobs.awkward.start("result"), jobs.awkward.start("error")
    big = jobs.big.start(7_900_000)
    site.work("--concurrency", 1)
    assert (result.result(), len(big.result())) == ({"text": jobs.AWKWARD}, 7_900_000)
    assert error.refresh().stage == ESCAPED
    assert ESCAPED in error.diagnostics()[0].trace and ESCAPED in error.diagnostics()[0].log


def test_no_secret_is_shown_or_logged(site):
    run = site.load("awkward_values.py").leaks.start("s3cr3t-value")
    worker = site.work("--concurrency", 1)
    diagnostics = run.diagnostics()
    assert "supplier.invalid" in diagnostics[0].trace and "calling with" in diagnostics[0].log
    shown = f"{run.refresh().message} {run.history()} {diagnostics} {worker.log}"
    assert "hunter22" not in shown and "s3cr3t-value" not in shown
