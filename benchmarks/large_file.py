"""A large export in the database: python -m benchmarks.large_file [DATABASE ...] [--mb 500]

A worker writes it, and the worker's folder is removed. Then two other processes download it: the
command line and `tenure serve`. Memory is PSS over each process's tree, also for a 1 MB file.
"""

import argparse
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import psutil

import tenure
from benchmarks.databases import Databases
from benchmarks.processes import environment, megabytes, running, wait_for
from tenure._web.auth import tokens
from tests.support.workspace import HOST, default_workspace

TENURE = [sys.executable, "-m", "tenure", "-A", "benchmarks.large_file:app"]

app = tenure.App(os.environ.get("BENCH_URL"))


def export(ctx: tenure.Context, mb: int) -> str:
    """Random bytes, which no database can compress. Returns their hash."""
    chance, written = random.Random(0), hashlib.sha256()
    with ctx.file("export.bin") as file:
        for _ in range(10 * mb):
            file.write(block := chance.randbytes(100_000))
            written.update(block)
    return written.hexdigest()


app.job(name="export", budget=1800)(export)


@contextmanager
def peak_memory(process: psutil.Process) -> Iterator[list[float]]:
    """Yields a list whose one item is the peak so far."""
    peak, watching = [0.0], True

    def watch() -> None:
        while watching:
            with suppress(psutil.Error):
                peak[0] = max(peak[0], megabytes(process))
            time.sleep(0.1)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield peak
        finally:
            watching = False


def write(client: tenure.App, env: dict[str, str], mb: int) -> tuple[tenure.Run, float, float]:
    run = client.jobs["export"].start(mb)
    with tempfile.TemporaryDirectory() as folder:
        command = [*TENURE, "worker", "--until-idle", "--concurrency", "1"]
        with psutil.Popen(command, env=env, cwd=folder) as worker, peak_memory(worker) as peak:
            worker.wait()
    run = run.refresh()
    return run, (run.finished_at - run.started_at).total_seconds(), peak[0]


def by_command(run: tenure.Run, env: dict[str, str]) -> tuple[float, float]:
    command = [*TENURE, "result", run.id, "--file", "export.bin"]
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        process.stdout.peek()  # the clock starts after Python has
        with peak_memory(process) as peak:
            time.sleep(0.1)
            return timed(run, iter(lambda: process.stdout.read(2**20), b"")), peak[0]


def by_http(run: tenure.Run, env: dict[str, str], token: str) -> tuple[float, float]:
    port = default_workspace().reserve_port()
    options = {"headers": {"Authorization": f"Bearer {token}"}, "trust_env": False, "timeout": 60}
    with (
        running([*TENURE, "serve", "--host", HOST, "--port", str(port)], env) as server,
        httpx.Client(base_url=f"http://{HOST}:{port}/api/runs/", **options) as web,
    ):

        def answers() -> bool:
            with suppress(httpx.ConnectError):
                return web.get(run.id).is_success
            return False

        wait_for(answers, "the web server", every=0.2)
        with peak_memory(server) as peak, web.stream("GET", f"{run.id}/files/export.bin") as answer:
            return timed(run, answer.iter_raw()), peak[0]


def timed(run: tenure.Run, blocks: Iterator[bytes]) -> float:
    began, found = time.perf_counter(), hashlib.sha256()
    for block in blocks:
        found.update(block)
    seconds = time.perf_counter() - began
    if found.hexdigest() != run.result():
        sys.exit("The download differs from what the job wrote.")
    return seconds


def measure(url: str, env: dict[str, str], mb: int) -> dict[str, tuple[float, float]]:
    """Seconds and megabytes for each stage."""
    client = tenure.App(url)
    client.job(name="export", budget=1800)(export)
    client.migrate()
    token = tokens.create(client, f"reader-{mb}", operator=True)
    run, *written = write(client, env, mb)
    figures = {"write": written, "command line": by_command(run, env)}
    figures["HTTP"] = by_http(run, env, token)
    client.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", default=["postgres", "mysql", "mariadb"])
    parser.add_argument("--mb", type=int, default=500)
    arguments = parser.parse_args()
    for kind in arguments.databases:
        with Databases() as databases, databases.empty(kind) as (url, folder):
            small, large = (measure(url, environment(url, folder), mb) for mb in (1, arguments.mb))
        for stage, (seconds, peak) in large.items():
            rate, base = arguments.mb / seconds, small[stage][1]
            print(
                f"{kind}, {stage}: {rate:.0f} MB/s, {peak:.0f} MB ({base:.0f} for 1 MB)", flush=True
            )


if __name__ == "__main__":
    main()
