"""Tenure, with many short workflows at once on the shared runner."""

import asyncio
from collections.abc import Callable
from functools import partial

import tenure
from benchmarks import timing
from benchmarks.marks import marks
from benchmarks.processes import running
from benchmarks.sides.tenure_site import Site

app = tenure.App()
site = Site(app, __name__)


def note(mark: int) -> int:
    marks.note(mark)
    return mark


async def note_async(mark: int) -> int:
    return note(mark)


@app.job(isolate=False, on_interrupt="resume")
def workflow(ctx: tenure.Context, number: int) -> None:
    for step, mark in enumerate(timing.marks_of(number)):
        ctx.step(f"step:{step}", partial(note, mark))


@app.job(isolate=False, on_interrupt="resume")
async def workflow_async(ctx: tenure.AsyncContext, number: int) -> None:
    for step, mark in enumerate(timing.marks_of(number)):
        await ctx.step(f"step:{step}", partial(note_async, mark))


def _time(size: int, start: Callable[[range], object]) -> float:
    app.migrate()
    with running(site.wide_worker):
        seconds = timing.workflows(size, start, site.recorded)
    site.expect(timing.WARM_UP + size, "tenure_runs WHERE status = 'completed' AND attempt = 1")
    return seconds


def plain(size: int) -> float:
    return _time(size, lambda numbers: [workflow.start(number) for number in numbers])


def awaiting(size: int) -> float:
    async def start(numbers: range) -> None:
        for number in numbers:
            await workflow_async.astart(number)

    with asyncio.Runner() as loop:
        return _time(size, lambda numbers: loop.run(start(numbers)))
