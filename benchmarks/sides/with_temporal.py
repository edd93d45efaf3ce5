"""Temporal's development server, with its worker in this process. This is no production figure.

The server keeps everything in memory, so unlike the other contestants it never waits for a disk.
Workflows and activities start eagerly, and the workflow sandbox is off. A step is an ordinary
activity, because the result of a local one is not recorded before the next step begins.
"""

import asyncio
import os
from datetime import timedelta

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks import timing
from benchmarks.marks import marks

_QUEUE = "bench"


@activity.defn
async def note(mark: int) -> int:
    marks.note(mark)
    return mark


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, number: int) -> None:
        for mark in timing.marks_of(number):
            await workflow.execute_activity(note, mark, start_to_close_timeout=timedelta(minutes=5))


async def _workflows(size: int) -> float:
    client = await Client.connect(os.environ["BENCH_URL"])
    loop, results = asyncio.get_running_loop(), []

    async def start(numbers: range) -> None:
        for number in numbers:
            handle = await client.start_workflow(
                Steps.run, number, id=str(number), task_queue=_QUEUE, request_eager_start=True
            )
            results.append(asyncio.create_task(handle.result()))

    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        client, task_queue=_QUEUE, workflows=[Steps], activities=[note], workflow_runner=runner
    ):
        seconds = await asyncio.to_thread(
            timing.workflows,
            size,
            lambda numbers: asyncio.run_coroutine_threadsafe(start(numbers), loop).result(),
            lambda: all(result.done() for result in results),
        )
        await asyncio.gather(*results)  # Raises if one has failed.
    return seconds


def workflows(size: int) -> float:
    return uvloop.run(_workflows(size))
