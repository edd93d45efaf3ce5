"""`retry_on`, and putting a run back with `Later` or `NotApplied`."""

import pickle
from datetime import timedelta

import pytest

import tenure


@pytest.mark.parametrize(
    ("retry_on", "error", "attempts"),
    [
        ((KeyError, OSError), TimeoutError(), 3),
        (OSError, ValueError(), 1),
        (lambda error: error.args == (503,), ValueError(503), 3),
        (lambda error: error.args == (503,), ValueError(404), 1),
        ([OSError], ExceptionGroup("tasks", [OSError(), TimeoutError()]), 3),
        ([OSError], ExceptionGroup("tasks", [OSError(), ValueError()]), 1),
        (Exception, tenure.Failure("no"), 1),
    ],
)
def test_only_what_retry_on_names_is_retried(sandbox, retry_on, error, attempts):
    @sandbox.open().job(retries=2, retry_on=retry_on)
    def work(ctx):
        raise error

    run = sandbox.run(work)
    assert (run.status, run.attempt) == ("failed", attempts)


def test_a_retry_on_function_that_fails_costs_no_retry_and_is_told(sandbox, caplog):
    @sandbox.open().job(retries=1, retry_on=lambda error: error.response.status_code > 499)
    def work(ctx):
        raise OSError

    run = sandbox.run(work)
    assert run.attempt == 2
    assert "The retry_on function of job work failed" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"retries": 1, "retry_on": "OSError"},
        {"retries": 1, "retry_on": (OSError(),)},
        {"retries": 1, "retry_on": int},
        {"retry_on": OSError},
    ],
)
def test_a_retry_on_that_could_not_work_is_refused(options):
    with pytest.raises(tenure.InvalidArguments, match="retry_on"):
        tenure.App().job(lambda ctx: None, **options)


def test_later_shows_its_message_without_secrets(sandbox):
    @sandbox.open().job
    def work(ctx, token: str):
        raise tenure.Later(60, message=f"The supplier is closed to {token}.")

    work.start("sesame-open")
    (run,) = sandbox.work()
    assert run.status == "pending"
    assert run.message.startswith("The supplier is closed") and "sesame" not in run.message


def test_not_applied_with_retry_after_waits_and_spends_no_retry(sandbox):
    keys = []

    def send(key):
        keys.append(key)
        if len(keys) < 3:
            raise tenure.NotApplied("429", retry_after=timedelta(hours=1))
        return "sent"

    work = sandbox.open().job(lambda ctx: ctx.effect("send", send), name="work")
    work.start()
    (run,) = sandbox.work()
    assert (run.status, sandbox.work()) == ("pending", [])
    for _ in range(2):
        sandbox.advance(3601)
        sandbox.work()
    assert (run.result(), len(keys), len(set(keys))) == ("sent", 3, 1)


def test_both_survive_a_trip_between_processes():
    errors = [tenure.Later(5, message="closed"), tenure.NotApplied("429", retry_after=7)]
    later, not_applied = pickle.loads(pickle.dumps(errors))
    assert (later.delay, later.message, not_applied.retry_after) == (5, "closed", 7)
