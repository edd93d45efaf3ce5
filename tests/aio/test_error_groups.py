"""Tenure's errors keep their meaning when several tasks fail at once."""

import asyncio

import pytest

from tenure import Failure, Later, Misuse, NotApplied, StageTimeout, WaitTimeout


def failing_together(sandbox, errors, **options):
    """A run whose tasks raise these errors on its first attempt, and that then completes."""

    async def throw(error):
        raise error

    @sandbox.open().job(**{"retries": 2, "backoff": 1} | options)
    async def work(ctx):
        async with asyncio.TaskGroup() as group:
            for error in errors if ctx.attempt == 1 else ():
                group.create_task(throw(error))

    run = work.start()
    sandbox.work()
    return run.refresh()


@pytest.mark.parametrize(
    ("errors", "status", "reason", "message"),
    [
        ([Failure("No nuts."), Failure("No bolts.")], "failed", "failure", "No nuts. No bolts."),
        ([Failure("No nuts."), Failure("No nuts.")], "failed", "failure", "No nuts."),
        ([OSError("private"), Failure("No nuts.")], "failed", "failure", "No nuts."),
        ([Later(5), ExceptionGroup("", [OSError(), Failure("No.")])], "failed", "failure", "No."),
        ([Failure("No nuts."), Misuse("Wrong.")], "failed", "misuse", "Wrong."),
        ([OSError(), WaitTimeout("Late.")], "timed_out", "wait_timeout", "Late."),
        ([StageTimeout("a"), StageTimeout("b")], "timed_out", "stage_budget", None),
    ],
)
def test_an_error_that_ends_a_run_does_so_in_a_group(sandbox, errors, status, reason, message):
    run = failing_together(sandbox, errors)
    assert (run.status, run.reason) == (status, reason)
    assert message in (None, run.message)
    (diagnostic,) = run.diagnostics()
    assert all(type(error).__name__ in diagnostic.trace for error in errors)


@pytest.mark.parametrize(
    ("errors", "options"),
    [
        ([Later(10), Later(100)], {"retries": 0}),
        ([NotApplied(retry_after=100), Later(10)], {"retries": 0}),
        ([Later(100), OSError()], {"retry_on": OSError}),
    ],
)
def test_the_longest_delay_in_a_group_holds(sandbox, errors, options):
    run = failing_together(sandbox, errors, **options)
    sandbox.advance(50)
    assert sandbox.work() == []
    sandbox.advance(51)
    sandbox.work()
    assert run.refresh().status == "completed"


def test_later_does_not_excuse_an_error_beside_it(sandbox):
    run = failing_together(sandbox, [Later(1), OSError()], retries=0)
    assert (run.status, run.reason) == ("failed", "error")
