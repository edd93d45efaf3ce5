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
from tests.chaos.terms import CALLERS, FOLDER_VARIABLE, SUPPLIER_VARIABLE
from tests.support.site import Worker

ROOT = Path(__file__).parents[2]
PRELOAD = ("aiosqlite", "asyncmy", "cryptography.hazmat.primitives.ciphers.aead", "httpcore")
PRELOAD += ("fsspec.implementations.local", "httpx")
"""With --warm, these too are loaded before a process is forked."""


class Post:
    """A place for one worker, which is refilled when its worker has ended."""

    def __init__(self, fleet, name, *options, url=None, env=None):
        self.proxy = None if url else fleet.proxy()
        self.busy_until = 0.0
        self._fleet, self._name, self._options, self._env = fleet, name, options, env
        self._url = url or (self.proxy and self.proxy.url)
        self.refill()

    def refill(self):
        fleet = self._fleet
        command = [sys.executable, "-m", "tenure", "-A", fleet.code(), "worker", *self._options]
        self.worker = fleet.spawn(self._name, command, self._url, self._env)
        self.release, self.keys = fleet.release, fleet.keys
        self.expected_to_end = False

    @property
    def is_up(self):
        return not self.expected_to_end and "is ready" in self.worker.log

    def retire(self):
        self.expected_to_end = True
        self.worker.terminate()

    def runners(self):
        """The supervisor's grandchildren. It scans all processes only once, as that is slow."""
        parents = {}
        for process in self.worker.tree()[1:]:
            with contextlib.suppress(psutil.Error):
                parents[process] = process.ppid()
        fork_servers = {each.pid for each, parent in parents.items() if parent == self.worker.pid}
        return [each for each, parent in parents.items() if parent in fork_servers]


class Desk:
    """A place for one caller, which is replaced only to give it other keys."""

    def __init__(self, fleet, seed, number):
        self._fleet, self._seed, self._number = fleet, seed, number
        self._proxy = fleet.proxy()
        self._shifts = 0
        self.refill()

    def refill(self):
        fleet, name = self._fleet, f"{self._number}.{self._shifts}"
        command = [sys.executable, "-m", "tests.chaos.caller", str(self._seed), name, *fleet.work]
        self.caller = fleet.spawn(
            "caller",
            command,
            self._proxy and self._proxy.url,
            stdin=subprocess.PIPE,
        )
        self.keys, self.told = fleet.keys, None
        self._shifts += 1

    def tell(self, order):
        if self.told is None:
            self.told = order
            with contextlib.suppress(BrokenPipeError), self.caller.process.stdin as pipe:
                pipe.write(order.encode())


class Fleet(contextlib.ExitStack):
    """It replaces, one by one, the processes that do not have its `release` and its `keys`."""

    def __init__(self, url, folder, supplier, sabotage, work):
        super().__init__()
        self.url, self.folder, self.work = url, folder, work
        self.on_server = not url.startswith("sqlite")
        self.processes, self.posts, self.proxies, self._desks = [], [], [], []
        self.release, self.keys = 0, []
        self.halted = False
        """While this is true, every process is asked to end, and none is replaced."""
        self._winding_down = False
        self._shared = {SUPPLIER_VARIABLE: supplier.url, "CHAOS_SABOTAGE": sabotage or ""}
        self._shared[FOLDER_VARIABLE] = str(folder)
        self.callback(lambda: [process.close() for process in self.processes])

    def spawn(self, name, command, url, env=None, **options):
        ours = {"TENURE_DATABASE_URL": url or self.url, **self._shared, **(env or {})}
        ours["TENURE_ENCRYPTION_KEYS"] = ",".join(self.keys)
        log = self.folder / f"{name}-{len(self.processes)}.log"
        options |= {"cwd": ROOT, "env": os.environ | ours, "preload": PRELOAD}
        self.processes.append(Worker(command, log, **options))
        return self.processes[-1]

    def code(self):
        path = self.folder / f"release_{self.release}.py"
        if not path.exists():
            source = Path(__file__).with_name("release.py").read_text()
            path.write_text(source.replace("RELEASE = 0", f"RELEASE = {self.release}"))
        return str(path)

    def proxy(self):
        if not self.on_server:
            return None
        self.proxies.append(self.enter_context(Proxies(self.url)))
        return self.proxies[-1]

    def start(self, seed, workers=3):
        options = ["--queue", "default", "--concurrency", "2", "--shared", "6", "--drain", "1"]
        for number in range(workers):
            # SQLite lives on one machine, which has one clock.
            skew = {"CHAOS_SKEW": "600"} if number == 0 and self.on_server else {}
            self.posts.append(Post(self, f"worker{number}", *options, env=skew))
        options = ["--queue", "steady", "--concurrency", "1"]
        self.steady = Post(self, "steady", *options, url=self.url, env={"CHAOS_LEASE": "30"})
        self._desks = [Desk(self, seed, number) for number in range(CALLERS)]

    def has_started(self):
        """Whether each worker is ready, or has failed to start."""
        return all(post.is_up or not post.worker.alive for post in self.posts)

    def is_up_to_date(self):
        return all(post.release == self.release for post in self.posts)

    def has_the_keys(self):
        return all(each.keys == self.keys for each in (*self.posts, self.steady, *self._desks))

    def has_halted(self):
        return not any(process.alive for process in self.processes)

    def tend(self):
        """Replaces the processes that we ended. Any other exit is Tenure's fault."""
        for desk in self._desks:
            code = desk.caller.process.poll()
            assert not code, f"A caller crashed:\n{desk.caller.log}"
            if code == 0 and desk.told == "leave" and not self.halted:
                desk.refill()
            elif self.halted or desk.keys != self.keys:
                desk.tell("leave")
            elif self._winding_down:
                desk.tell("finish")
        for post in (*self.posts, self.steady):
            if not post.worker.alive:
                # One that finds the database down as it starts says so, and exits with 69.
                began = "is ready" in post.worker.log or post.worker.process.returncode != 69
                excused = post.expected_to_end or not began or self._evicted(post)
                code = post.worker.process.returncode
                assert excused, f"Worker {post.worker.pid} exited with {code}:\n{post.worker.log}"
                if not self.halted:
                    post.refill()
            elif self._must_go(post):
                post.retire()

    def _must_go(self, post):
        stale = post.keys != self.keys or (post.release != self.release and post in self.posts)
        if not (stale or self.halted) or not post.is_up:
            return False
        return self.halted or post is self.steady or sum(each.is_up for each in self.posts) > 1

    def _evicted(self, post):
        """On SQLite, recovery may kill a frozen supervisor, and logs that before it does."""
        line = f"Killing process {post.worker.pid},"
        killed = not self.on_server and post.worker.process.returncode == -9
        give_up = time.monotonic() + 10
        while killed and time.monotonic() < give_up:
            if any(line in process.log for process in reversed(self.processes)):
                return True
            time.sleep(0.1)
        return False

    def wind_down(self):
        self._winding_down = True

    def finished(self):
        return all(desk.told == "finish" and not desk.caller.alive for desk in self._desks)

    def lines(self, pattern):
        """What the callers or the jobs have written. One may be half way through its last line."""
        files = self.folder.glob(pattern)
        return [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]
