"""PgQueuer: uvloop, an asyncpg pool in the worker, batches of 500, and logged tables."""

import asyncio
import os
import signal
import sys
import time

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks import timing
from benchmarks.marks import marks

URL = os.environ["BENCH_URL"]
WORKER = [sys.executable, "-m", __name__]


async def work() -> None:
    async with asyncpg.create_pool(URL) as pool:
        manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))

        @manager.entrypoint("empty")
        async def empty(job: Job) -> None:
            marks.note(int(job.payload))

        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, manager.shutdown.set)
        await manager.run(batch_size=500)


class Caller:
    """Has one connection of its own, which for a lone caller is quicker than a pool."""

    def __init__(self) -> None:
        self.run = uvloop.new_event_loop().run_until_complete
        self.connection = self.run(asyncpg.connect(URL))
        self.queries = Queries(AsyncpgDriver(self.connection))
        self.run(self.queries.install())

    async def start(self, *numbers: int) -> None:
        for number in numbers:
            await self.queries.enqueue("empty", b"%d" % number)

    async def start_all(self, size: int) -> None:
        for batch in timing.batches(size):
            payloads = [b"%d" % number for number in batch]
            await self.queries.enqueue(["empty"] * len(batch), payloads, [0] * len(batch))

    def recorded(self) -> bool:
        """A job leaves the queue's table in the statement that logs its end."""
        return not self.run(self.connection.fetchval("SELECT 1 FROM pgqueuer LIMIT 1"))


def drain(size: int) -> float:
    caller = Caller()
    caller.run(caller.start_all(size))
    caller.run(caller.connection.execute("ANALYZE pgqueuer"))
    return timing.drain(size, WORKER, caller.recorded)


def _starting(size: int, caller: Caller, starts: object) -> float:
    caller.run(caller.start(size))  # Warms up.
    began = time.monotonic()
    caller.run(starts)
    seconds = time.monotonic() - began
    timing.check_runs(size + 1, WORKER, caller.recorded)
    return seconds


def start_many(size: int) -> float:
    caller = Caller()
    return _starting(size, caller, caller.start_all(size))


def start(size: int) -> float:
    caller = Caller()
    return _starting(size, caller, caller.start(*range(size)))


def latency(size: int) -> float:
    caller = Caller()
    return timing.latency(size, WORKER, lambda number: caller.run(caller.start(number)))


if __name__ == "__main__":
    uvloop.run(work())
