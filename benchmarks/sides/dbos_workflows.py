"""DBOS, with many short workflows at once, which run in the process that starts them.

That is about twice as fast as a queue with a second process. Four threads are faster than the
default, which is one for each workflow.
"""

import asyncio
import os
import threading
from collections.abc import Callable

import psycopg
import uvloop
from dbos import DBOS

from benchmarks import timing
from benchmarks.marks import marks

URL = os.environ["BENCH_URL"]
_SETTINGS = {"log_level": "ERROR", "max_executor_threads": 4}
DBOS(config={"name": "bench", "system_database_url": URL, **_SETTINGS})


@DBOS.step()
def note(mark: int) -> int:
    marks.note(mark)
    return mark


@DBOS.step()
async def note_async(mark: int) -> int:
    marks.note(mark)
    return mark


@DBOS.workflow()
def workflow(number: int) -> None:
    for mark in timing.marks_of(number):
        note(mark)


@DBOS.workflow()
async def workflow_async(number: int) -> None:
    for mark in timing.marks_of(number):
        await note_async(mark)


def _time(size: int, start: Callable[[range], object]) -> float:
    DBOS.launch()
    unfinished = "SELECT 1 FROM dbos.workflow_status WHERE status <> 'SUCCESS' LIMIT 1"
    try:
        with psycopg.connect(URL, autocommit=True) as db:
            return timing.workflows(size, start, lambda: not db.execute(unfinished).fetchone())
    finally:
        DBOS.destroy()


def plain(size: int) -> float:
    return _time(size, lambda numbers: [DBOS.start_workflow(workflow, n) for n in numbers])


def awaiting(size: int) -> float:
    async def start(numbers: range) -> None:
        for number in numbers:
            await DBOS.start_workflow_async(workflow_async, number)

    # The workflows run on the loop that starts them, so that loop must go on.
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return _time(
        size, lambda numbers: asyncio.run_coroutine_threadsafe(start(numbers), loop).result()
    )
