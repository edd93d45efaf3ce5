"""Output: how fast a job can emit, how soon followers hear of it, and what they cost.

python -m benchmarks.output [--database postgres] [--items 200000]
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import uvicorn

import tenure
from benchmarks.databases import Databases
from tenure._db.connection import StoreConnection
from tenure._web.auth import tokens
from tenure.web import create_app

WINDOW = 3.0
"""Seconds for which each group of followers is measured."""

app = tenure.App()


@app.job
def flood(ctx: tenure.Context, items: int, size: int) -> dict[str, float]:
    process, value, memory = psutil.Process(), "x" * size, []
    began = time.perf_counter()
    for number in range(items):
        ctx.emit(value)
        if number % (items // 10) == 0:
            memory.append(process.memory_info().rss / 1e6)
    ctx.step("written", lambda: None)
    return {"rate": items / (time.perf_counter() - began), "early": memory[1], "late": memory[-1]}


@app.job
def tick(ctx: tenure.Context) -> None:
    while True:
        ctx.emit(time.time())
        ctx.sleep(0.25)


@contextmanager
def worker() -> Iterator[None]:
    line = [sys.executable, "-m", "tenure", "-A", "benchmarks.output", "worker", "--drain", "0"]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def server(local: tenure.App) -> Iterator[int]:
    """In this process, so that its statements can be counted. Yields the port."""
    config = uvicorn.Config(create_app(local, rate=None), port=0, log_level="error")
    config.timeout_graceful_shutdown = 1
    web = uvicorn.Server(config)
    thread = threading.Thread(target=web.run)
    thread.start()
    while not web.started:
        time.sleep(0.01)
    try:
        yield web.servers[0].sockets[0].getsockname()[1]
    finally:
        web.should_exit = True
        thread.join()


def count_statements() -> list[Any]:
    """Returns a list to which each statement of Tenure's in this process is added from now on."""
    statements, rows = [], StoreConnection._run

    def counted(db: StoreConnection, statement: Any, params: Any) -> Any:
        statements.append(statement)
        return rows(db, statement, params)

    StoreConnection._run = counted
    return statements


async def follow(port: int, request: str, delays: list[float]) -> None:
    # A bare socket, so that the readers' own cost stays small.
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request.encode())
    try:
        if b" 200 " not in (status := await reader.readline()):
            raise RuntimeError(f"The server answered {status!r}.")
        while line := await reader.readline():
            if found := re.match(rb"data: (.*)", line):
                delays.append(time.time() - json.loads(found[1])["value"])
    finally:
        writer.close()


async def measure(port: int, request: str, followers: int, statements: list[Any]) -> None:
    heard: list[list[float]] = [[] for _ in range(followers)]
    tasks = [asyncio.create_task(follow(port, request, each)) for each in heard]
    async with asyncio.timeout(120):
        while not all(each and each[-1] < 1 for each in heard):  # until all have caught up
            for task in filter(asyncio.Task.done, tasks):
                task.result()
            await asyncio.sleep(0.1)
    for each in (*heard, statements):
        each.clear()
    began = time.monotonic()
    await asyncio.sleep(WINDOW)
    took = time.monotonic() - began
    cuts = statistics.quantiles([delay * 1000 for each in heard for delay in each], n=100)
    counts = Counter(statements[:])
    reads = sum(n for statement, n in counts.items() if "tenure_output" in str(statement))
    rates = f"{reads / took:.0f} | {(counts.total() - reads) / took:.0f}"
    print(f"| {followers} | {cuts[49]:.0f} ms | {cuts[98]:.0f} ms | {rates} |")
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["postgres", "mysql", "mariadb"], default="postgres")
    parser.add_argument("--items", type=int, default=200_000)
    options = parser.parse_args()
    with Databases() as databases, databases.empty(options.database) as (url, _):
        os.environ["TENURE_DATABASE_URL"] = url
        local = tenure.App(url)
        local.migrate()
        flooding, ticking = (local.job(job._starter.declaration.function) for job in (flood, tick))
        with worker(), server(local) as port:
            print("| Items | Bytes each | Items a second | Memory at 10% | At 90% |")
            print("|---|---|---|---|---|")
            for items, size in ((options.items, 10), (options.items // 25, 10_000)):
                got = flooding.start(items, size).wait().result()
                memory = f"{got['early']:.0f} MB | {got['late']:.0f} MB"
                print(f"| {items:,} | {size:,} | {got['rate']:,.0f} | {memory} |")
            run, token = ticking.start(), tokens.create(local, "reader", operator=True)
            request = (
                f"GET /api/runs/{run.id}/output HTTP/1.1\r\nHost: bench\r\n"
                f"Accept: text/event-stream\r\nAuthorization: Bearer {token}\r\n\r\n"
            )
            statements = count_statements()
            print(
                "\n| Followers | Delay, median | 99th percentile | Reads a second | Access checks |"
            )
            print("|---|---|---|---|---|")
            for followers in (10, 500):
                asyncio.run(measure(port, request, followers, statements))
        local.close()


if __name__ == "__main__":
    main()
