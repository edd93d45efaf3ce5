"""Output: how fast a job can emit, how soon followers hear of it, and what they cost.

python -m benchmarks.output [--database postgres] [--items 200000]
"""

import argparse
import asyncio
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import psutil
import uvicorn

import tenure
from benchmarks.databases import Databases
from tenure._db.connection import StoreConnection
from tenure._features.output import chunks
from tenure._web.auth import tokens
from tenure.web import create_app

WINDOW = 16.0
"""Seconds for which each group of followers is measured. Each has its access checked in them."""
LAG = 0.2
"""Seconds by which each write is put off, to stand for a database that cannot keep up."""

app = tenure.App()
_save = chunks.save


@app.job
def flood(ctx: tenure.Context, items: int, size: int, lag: float) -> dict[str, float]:
    def slowly(db: StoreConnection, hold: Any, some: Any) -> bool:
        time.sleep(lag)
        return _save(db, hold, some)

    chunks.save = slowly if lag else _save
    process, value, memory = psutil.Process(), "x" * size, []
    began = time.perf_counter()
    for number in range(items):
        ctx.emit(value)
        if number % (items // 10) == 0:
            memory.append(process.memory_info().rss / 1e6)
    ctx.step("written", lambda: None)
    chunks.save = _save  # The runner is used again.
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


def time_statements() -> list[float]:
    """Returns a list that gets the time of each of Tenure's statements in this process."""
    statements, rows = [], StoreConnection._run

    def counted(db: StoreConnection, statement: Any, params: Any) -> Any:
        statements.append(time.time())
        return rows(db, statement, params)

    StoreConnection._run = counted
    return statements


async def follow(port: int, request: str, heard: list[tuple[float, bytes]]) -> None:
    # A bare socket, and no parsing yet, so that the readers' own cost stays small.
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request.encode())
    try:
        if b" 200 " not in (status := await reader.readline()):
            raise RuntimeError(f"The server answered {status!r}.")
        while data := await reader.read(2**16):
            heard.append((time.time(), data))
        raise RuntimeError("A stream ended early.")
    finally:
        writer.close()


async def listen(port: int, requests: list[str]) -> tuple[float, list[float], list[float]]:
    """Returns when all had connected, and the delays in ms of items from before and after that."""
    heard: list[list[tuple[float, bytes]]] = [[] for _ in requests]
    tasks = [asyncio.create_task(follow(port, *each)) for each in zip(requests, heard, strict=True)]
    async with asyncio.timeout(120):
        while not all(heard) and not any(task.done() for task in tasks):
            await asyncio.sleep(0.1)
    connected = time.time()
    ended, _ = await asyncio.wait(tasks, timeout=WINDOW, return_when=asyncio.FIRST_COMPLETED)
    for task in ended:
        task.result()
    early, steady = [], []
    for each in heard:
        for at, data in each:
            for emitted in map(float, re.findall(rb'"value": ([\d.]+),', data)):
                if emitted > each[0][0]:
                    (steady if emitted > connected else early).append((at - emitted) * 1000)
    return connected, early, steady


def in_a_loop(port: int, requests: list[str]) -> tuple[float, list[float], list[float]]:
    return asyncio.run(listen(port, requests))


def measure(port: int, requests: list[str], statements: list[float]) -> None:
    # In another process, so that the followers do not compete for the server's GIL.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client:
        connected, early, steady = client.submit(in_a_loop, port, requests).result()
    cuts = statistics.quantiles(steady, n=100)
    rate = sum(connected < at < connected + WINDOW for at in statements) / WINDOW
    delays = f"{cuts[49]:.0f} ms | {cuts[98]:.0f} ms | {max(early, default=0):.0f} ms"
    print(f"| {len(requests)} | {delays} | {rate:.1f} |")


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
            print("| Items | Bytes each | Writes | Items a second | Memory at 10% | At 90% |")
            print("|---|---|---|---|---|---|")
            many, few = options.items, options.items // 25
            for items, size, lag in ((many, 10, 0), (few, 10_000, 0), (few, 10_000, LAG)):
                got = flooding.start(items, size, lag).wait().result()
                memory = f"{got['early']:.0f} MB | {got['late']:.0f} MB"
                writes = f"{lag * 1000:.0f} ms slower" if lag else "as they are"
                print(f"| {items:,} | {size:,} | {writes} | {got['rate']:,.0f} | {memory} |")
            head = f"GET /api/runs/{ticking.start().id}/output HTTP/1.1\r\nHost: bench\r\n"
            requests = [
                f"{head}Accept: text/event-stream\r\nAuthorization: Bearer {token}\r\n\r\n"
                for token in (tokens.create(local, str(n), operator=True) for n in range(500))
            ]
            statements = time_statements()
            delays = "Delay, median | 99th percentile | Longest while all connect"
            print(f"\n| Followers | {delays} | Queries a second |\n|---|---|---|---|---|")
            for followers in (10, 500):
                measure(port, requests[:followers], statements)
        local.close()


if __name__ == "__main__":
    main()
