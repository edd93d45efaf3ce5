"""The processes of a fault run. Each reaches a server through a proxy of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.chaos.proxies import Proxies
from tests.chaos.terms import SUPPLIER_VARIABLE
from tests.support.site import Worker

ROOT = Path(__file__).parents[2]


class Post:
    """A place for one worker, which is refilled when its worker has ended."""

    def __init__(self, fleet, name, *options, url=None, env=None):
        self.proxy = None if url else fleet.proxy()
        self.busy_until = 0.0
        self.expected_to_end = False
        self._fleet, self._name = fleet, name
        self._command = [
            sys.executable,
            "-m",
            "tenure",
            "-A",
            "tests.chaos.workflows:app",
            "worker",
            *options,
        ]
        self._env = fleet.environment(url or (self.proxy and self.proxy.url)) | (env or {})
        self.refill()

    def refill(self):
        log = self._fleet.folder / f"{self._name}-{len(self._fleet.workers)}.log"
        self.worker = Worker(self._command, log, cwd=ROOT, env=self._env)
        self._fleet.workers.append(self.worker)
        self.expected_to_end = False

    def runners(self):
        """The supervisor's grandchildren. It scans all processes only once, as that is slow."""
        parents = {}
        for process in self.worker.tree()[1:]:
            with contextlib.suppress(psutil.Error):
                parents[process] = process.ppid()
        fork_servers = {each.pid for each, parent in parents.items() if parent == self.worker.pid}
        return [each for each, parent in parents.items() if parent in fork_servers]


class Fleet(contextlib.ExitStack):
    def __init__(self, url, folder, supplier, sabotage):
        super().__init__()
        self.url, self.folder = url, folder
        self.on_server = not url.startswith("sqlite")
        self.workers, self.posts, self.proxies, self._callers = [], [], [], []
        self._shared = {SUPPLIER_VARIABLE: supplier.url, "CHAOS_SABOTAGE": sabotage or ""}
        self.callback(lambda: [worker.close() for worker in self.workers])

    def environment(self, url):
        return os.environ | self._shared | {"TENURE_DATABASE_URL": url or self.url}

    def proxy(self):
        if not self.on_server:
            return None
        self.proxies.append(self.enter_context(Proxies(self.url)))
        return self.proxies[-1]

    def start(self, seed, workers=3, callers=2):
        options = ["--queue", "default", "--concurrency", "2", "--shared", "6", "--drain", "1"]
        for number in range(workers):
            # SQLite lives on one machine, which has one clock.
            skew = {"CHAOS_SKEW": "600"} if number == 0 and self.on_server else {}
            self.posts.append(Post(self, f"worker{number}", *options, env=skew))
        options = ["--queue", "steady", "--concurrency", "1"]
        self.steady = Post(self, "steady", *options, url=self.url, env={"CHAOS_LEASE": "30"})
        for number in range(callers):
            proxy = self.proxy()
            with (
                (self.folder / f"caller-{number}.jsonl").open("w") as output,
                (self.folder / f"caller-{number}.log").open("w") as log,
            ):
                caller = subprocess.Popen(
                    [sys.executable, "-m", "tests.chaos.caller", f"{seed}:{number}"],
                    cwd=ROOT,
                    env=self.environment(proxy and proxy.url),
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=log,
                )
            self.callback(lambda caller=caller: (caller.kill(), caller.wait()))
            self._callers.append(caller)

    def has_started(self):
        """Whether each worker is ready, or has failed to start."""
        return all("is ready" in post.worker.log or not post.worker.alive for post in self.posts)

    def tend(self):
        """Replaces the workers that we ended. Any other exit is Tenure's fault."""
        self.finished()  # Without its callers, the rest of the run would show nothing.
        for post in (*self.posts, self.steady):
            if not post.worker.alive:
                # One that finds the database down as it starts says so, and exits with 69.
                began = "is ready" in post.worker.log or post.worker.process.returncode != 69
                excused = post.expected_to_end or not began or self._evicted(post)
                code = post.worker.process.returncode
                assert excused, f"Worker {post.worker.pid} exited with {code}:\n{post.worker.log}"
                post.refill()

    def _evicted(self, post):
        """On SQLite, recovery may kill a frozen supervisor, and logs that before it does."""
        line = f"Killing process {post.worker.pid},"
        killed = not self.on_server and post.worker.process.returncode == -9
        give_up = time.monotonic() + 10
        while killed and time.monotonic() < give_up:
            if any(line in log.read_text() for log in self.folder.glob("*.log")):
                return True
            time.sleep(0.1)
        return False

    def wind_down(self):
        for caller in self._callers:
            caller.stdin.close()

    def finished(self):
        codes = [caller.poll() for caller in self._callers]
        assert not any(codes), f"A caller crashed. Its log is in {self.folder}."
        return None not in codes

    def answers(self):
        """A caller may be half way through its last line."""
        files = self.folder.glob("caller-*.jsonl")
        return [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]
