"""A test may freeze the time around a sandbox."""

import asyncio
import subprocess
import sys
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from freezegun import freeze_time

import tenure

pytestmark = pytest.mark.timeout(30)


def test_gathered_calls_end_while_the_time_stands_still(sandbox):
    with freeze_time("2024-02-29"):
        app = sandbox.open()

        @app.job(budget=60)
        def child(ctx) -> str:
            ctx.sleep(5)
            return datetime.now(UTC).isoformat()

        @app.job(on_interrupt="resume", budget=60)
        async def parent(ctx: tenure.AsyncContext) -> list[str]:
            await asyncio.sleep(0.001)
            await ctx.wait_until("tomorrow", timedelta(days=1))
            return await asyncio.gather(ctx.call("a", child), ctx.call("b", child))

        assert sandbox.run(parent).result() == ["2024-02-29T00:00:00+00:00"] * 2


def test_a_budget_runs_out_while_the_time_stands_still(sandbox):
    with freeze_time("2024-02-29"):

        @sandbox.open().job(budget=0.05)
        def slow(ctx):
            for _ in range(500):
                time.sleep(0.01)
                ctx.check()

        assert sandbox.run(slow).reason == "budget"


def test_a_step_records_the_frozen_time(sandbox):
    @sandbox.open().job(on_interrupt="resume")
    def stamp(ctx, day):
        now = ctx.step("now", lambda: datetime.now(UTC))
        ctx.wait_until("tomorrow", now + timedelta(days=1))
        return [day, now]

    with freeze_time("2024-02-29"):
        run = sandbox.run(stamp, date.today())
        assert run.result() == [date(2024, 2, 29), datetime(2024, 2, 29, tzinfo=UTC)]


def test_annotations_that_are_read_while_the_time_is_frozen(sandbox):
    @sandbox.open().job
    def report(ctx, day: "date", times: "list[datetime]") -> "date":
        return max(day, *(each.date() for each in times))

    with freeze_time("2024-02-29"):
        run = sandbox.run(report, "2024-02-28", [datetime.now(UTC)])
        assert run.result() == date(2024, 2, 29) == date.today()


FIRST_START = """
import datetime, freezegun, tenure

@tenure.App("sqlite:///jobs.db").job
def report(ctx, day: datetime.date): ...

with freezegun.freeze_time("2024-02-29"):
    print(report.start(datetime.date.today()).args())

import pydantic
print(pydantic.TypeAdapter(datetime.date).validate_python("2024-03-01"))
"""


def test_pydantic_may_first_be_loaded_while_the_time_is_frozen(tmp_path):
    done = subprocess.run([sys.executable, "-c", FIRST_START], cwd=tmp_path, capture_output=True)
    assert done.stdout.decode().splitlines() == ["{'day': '2024-02-29'}", "2024-03-01"], done.stderr
