"""Status reads and database connections, with many event streams open on one server.

python -m benchmarks.streams [--streams 500] [--database postgres]
"""

import argparse
import asyncio
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psutil

import tenure
from benchmarks.databases import Databases
from tenure._web.auth import tokens

USERS = 50
READS = 1000
ADVANCING = 20
"""Runs that report progress throughout. The rest wait."""

app = tenure.App()


@app.job(isolate=False, concurrency=ADVANCING)
def advance(ctx: tenure.Context) -> None:
    for done in range(100_000):
        ctx.progress(done, 100_000)
        ctx.sleep(0.5)


@contextmanager
def command(*words: str) -> Iterator[subprocess.Popen]:
    line = [sys.executable, "-m", "tenure", "-A", "benchmarks.streams", *words]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


async def watch(url: str, token: str, events: list[int], index: int) -> None:
    # A bare socket, so that the readers' own cost does not slow the reads that are timed.
    place = urlsplit(url)
    reader, writer = await asyncio.open_connection(place.hostname, place.port)
    head = f"GET {place.path}/events HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {token}"
    writer.write(f"{head}\r\n\r\n".encode())
    try:
        while line := await reader.readline():
            events[index] += line.startswith(b"data: ")
    finally:
        writer.close()


async def measure(server: psutil.Process, port: int, runs: list[tuple[str, str]]) -> None:
    def connections() -> int:
        return sum(bool(c.raddr) and c.raddr.port == port for c in server.net_connections())

    async def report(client: httpx.AsyncClient, streams: int, peak: int) -> None:
        times = []
        for index in range(READS):
            url, token = runs[index % len(runs)]
            began = time.perf_counter()
            answer = await client.get(url, headers={"Authorization": f"Bearer {token}"})
            times.append((time.perf_counter() - began) * 1000)
            answer.raise_for_status()
            if index % 50 == 0:
                peak = max(peak, connections())
        cuts = statistics.quantiles(times, n=100)
        print(f"| {streams} | {cuts[49]:.1f} ms | {cuts[98]:.1f} ms | {peak} | {connections()} |")

    print("| Open streams | Status read, median | 99th percentile | Connections, peak | After |")
    print("|---|---|---|---|---|")
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        await report(client, 0, 0)
        events, peak = [0] * len(runs), 0
        tasks = [asyncio.create_task(watch(*run, events, i)) for i, run in enumerate(runs)]
        async with asyncio.timeout(120):
            while not all(events) or min(events[:ADVANCING]) < 3:
                peak = max(peak, connections())
                await asyncio.sleep(0.1)
        await report(client, len(runs), peak)
        if any(task.done() for task in tasks):
            sys.exit("A stream ended early.")
        print(f"\nThe streams delivered {sum(events):,} events.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--database", choices=["postgres", "mysql", "mariadb"], default="postgres")
    options = parser.parse_args()
    with Databases() as databases, databases.empty(options.database) as (url, _):
        os.environ["TENURE_DATABASE_URL"] = url
        local = tenure.App(url)
        local.migrate()
        job = local.job(advance._starter.declaration.function)
        users = [tokens.create(local, str(n), operator=False) for n in range(USERS)]
        ids = [job.using(owner=str(n % USERS)).start().id for n in range(options.streams)]
        with command("worker", "--drain", "0"), command("serve", "--port", "0") as server:
            root = re.search(r"http://\S+", server.stderr.readline())[0]
            runs = [(f"{root}api/runs/{id}", users[n % USERS]) for n, id in enumerate(ids)]
            asyncio.run(measure(psutil.Process(server.pid), urlsplit(url).port, runs))
        local.close()


if __name__ == "__main__":
    main()
