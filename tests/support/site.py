"""The `site` fixture: an app's file, loaded here, with real workers and commands on it."""

import contextlib
import importlib.util
import os
import signal
import sys
import time
import uuid
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from tests.support import warm

PATIENCE = 60
ROOT = Path(__file__).parents[2]

_ENTRY = """\
import sys

sys.path.append({root!r})
from tests.support.harness import run_files

run_files({paths!r}, globals(), **{settings!r})
"""


def until(condition, timeout=PATIENCE, what=None):
    """Waits for `condition()` to be true, and returns its value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"Gave up waiting for {what or condition}"
        time.sleep(min(0.02 + waited / 30, 0.1))  # A long wait must not keep a core busy.
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Worker:
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("w") as output:
            self.process = warm.Popen(command, stdout=output, stderr=output, **options)
        self.pid = self.process.pid
        self._frozen = []

    @property
    def log(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self.process.poll() is None

    def ready(self):
        until(lambda: "is ready" in self.log or not self.alive, what="the worker to start")
        assert self.alive, self.log
        return self

    def tree(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.pid)
            return [root, *root.children(recursive=True)]
        return []

    def kill(self):
        """kill -9 of the supervisor alone."""
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()

    def wait(self, timeout=PATIENCE):
        return self.process.wait(timeout)

    def freeze(self):
        self._frozen = self.tree()
        _send(self._frozen, signal.SIGSTOP)
        # Until one thread is scheduled and takes the signal, the others go on, and can take a lock.
        until(lambda: all(map(_has_stopped, self._frozen)), what="the worker to stop")

    def thaw(self):
        _send(self._frozen, signal.SIGCONT)

    def describe(self):
        """The exit status, or what each process is doing: a stuck worker logs nothing."""
        if not self.alive:
            return f"ended with {self.process.returncode}"
        states = []
        for process in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                states.append(f"{process.pid} of {process.ppid()} is {process.status()}")
        return ", ".join(states)

    def close(self):
        _send([*self._frozen, *(self.tree() if self.alive else [])], signal.SIGKILL)
        self.process.wait()


def _has_stopped(process):
    try:
        return process.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    except psutil.NoSuchProcess:
        return True


def _send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Site:
    preload = ()
    """More modules that its workers and commands find imported: see `warm`."""

    def __init__(self, url, folder, apps=None):
        self.url = url
        self._app_files = apps
        self.folder = folder
        self.workers = []
        self._apps = []

    def load(self, *files, lease=30, url=None, migrate=True, flavour=None, quick=False, **options):
        """Imports files of jobs into a new app, which workers and commands then use.

        Each is a path, or the name of a file in `apps` beside the test: see `harness`.
        `options` go to `App`. With `migrate=False`, mark the test `unmigrated` too.
        With `quick`, workers poll often, and take a killed one's runs within a second.
        """
        name = f"app_{uuid.uuid4().hex[:8]}"
        self.path = self.folder / f"{name}.py"
        paths = [str(file if isinstance(file, Path) else self._app_files / file) for file in files]
        assert all(path.endswith(".py") for path in paths), "Jobs go in a file: see harness.py."
        settings = {"url": url or self.url, "folder": str(self.folder), "flavour": flavour}
        settings["quick"] = quick
        settings["options"] = {"lease": lease, **options}
        self.path.write_text(_ENTRY.format(root=str(ROOT), paths=paths, settings=settings))
        spec = importlib.util.spec_from_file_location(name, self.path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.app = module.app
        self._apps.append(module.app)
        if migrate:
            self.app.migrate()
        return module

    def command(self, *args):
        return [sys.executable, "-m", "tenure", "-A", str(self.path), *map(str, args)]

    def worker(self, *args, env=None, prefix=()):
        """Starts `tenure worker`, and does not wait for it."""
        log = self.folder / f"worker-{len(self.workers)}.log"
        command = [*prefix, *self.command("worker", *args)]
        options = {"cwd": self.folder, "env": os.environ | (env or {}), "preload": self.preload}
        self.workers.append(Worker(command, log, **options))
        return self.workers[-1]

    def work(self, *args):
        """Runs a worker until nothing is due or running."""
        worker = self.worker("--until-idle", *args)
        assert worker.wait() == 0, worker.log
        return worker

    def cli(self, *args, **options):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE} | options
        return warm.run(self.command(*args), cwd=self.folder, preload=self.preload, **options)

    def sql(self, statement, **params):
        with self.app.engine.begin() as db:
            result = db.execute(sa.text(statement), params)
            return [tuple(row) for row in result] if result.returns_rows else None

    def signals(self, name):
        """The lines that jobs have written with `signal_test(name, …)`."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def wait_for(self, name, count=1):
        until(lambda: len(self.signals(name)) >= count, what=f"{count} of the signal {name!r}")
        return self.signals(name)

    def release(self, name):
        """Ends a job's `wait_for_test(name)`."""
        (self.folder / name).touch()

    def close(self):
        for worker in self.workers:
            state = worker.describe()
            worker.close()
            # pytest shows this on a failure.
            print(f"--- worker {worker.pid}: {state}\n{worker.log}")
        for app in self._apps:
            app.close()


@pytest.fixture
def site(database, tmp_path, request):
    with contextlib.closing(Site(database.url, tmp_path, request.path.with_name("apps"))) as made:
        yield made


@pytest.fixture
def private_site(private_database, tmp_path, request):
    apps = request.path.with_name("apps")
    with contextlib.closing(Site(private_database.url, tmp_path, apps)) as made:
        yield made
