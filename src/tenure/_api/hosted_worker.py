"""`app.worker()`: a worker that a program starts as its child, and stops again.

The supervisor gets a process of its own (`_worker/hosted.py`). In the host's, it would have to
share the GIL with requests, and would take the host's other children for orphans.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from multiprocessing.connection import Pipe
from typing import Any, Self, TypedDict

from tenure._model.hidden_runs import ON_FINISH, ON_PURGE
from tenure._runs.runtime import Handle, runtime_of
from tenure._util.awaiting import on_thread, shield
from tenure._util.logs import log
from tenure._util.text import checked
from tenure._util.units import Duration, address, invalid, seconds, whole
from tenure.errors import DatabaseUnavailable, InvalidArguments, Misuse, TenureError

DRAIN, KILL_RUNS = signal.SIGTERM, signal.SIGINT
"""The signals that the host sends to its worker."""

START_ERRORS = (DatabaseUnavailable, InvalidArguments, TenureError)
"""If the worker cannot start, the host raises the first of these that its error belongs to."""

importing_app = False
"""True while a command or a runner imports the app. A worker started then would start another."""

_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[2]);"
    "from tenure._worker.hosted import main; main(int(sys.argv[1]))"
)
_RESTART_AFTER = 1.0
_RESTART_AFTER_AT_MOST = 30.0


class WorkerOptions(TypedDict, total=False):
    """The options of `tenure worker`."""

    concurrency: int
    """Slots for isolated runs. The default is 4."""
    shared: int
    """Slots for runs with `isolate=False`. The default is 100."""
    queue: str | Iterable[str]
    """Only this queue, or these."""
    drain: Duration
    """How long runs get to end once the block is left. The default is 25 seconds."""
    until_idle: bool
    """Stop when nothing is due or running. Leaving the block waits for that."""
    max_runs: int
    """Replace an isolated runner after so many runs."""
    health: int | str
    """A port, or `HOST:PORT`, on which to answer `GET /live` and `GET /ready`."""


def _settings(options: WorkerOptions) -> dict[str, Any]:
    """The checked fields of the supervisor's `Settings`."""
    settings: dict[str, Any] = {}
    for name, value in dict[str, Any](options).items():
        if name not in WorkerOptions.__annotations__:
            known = ", ".join(WorkerOptions.__annotations__)
            raise InvalidArguments(f"A worker has no option {name!r}. It takes {known}.")
        if value is None:
            continue
        if name == "queue":
            several = isinstance(value, Iterable) and not isinstance(value, str)
            settings["queues"] = [checked(each, name) for each in (value if several else [value])]
            if not settings["queues"]:
                raise invalid(name, value, "at least one name")
        elif name == "drain":
            settings[name] = seconds(value, name)
        elif name == "health":
            settings[name] = address(str(value), name)
        else:
            settings[name] = bool(value) if name == "until_idle" else whole(value, name, 1)
    return settings


def _functions(app: Handle) -> dict[str, object]:
    """All of the user's functions that a worker calls, each under a description."""
    registry = runtime_of(app).registry
    found: dict[str, object] = {}
    for name, job in registry.declared.items():
        found[f"the job {name}"] = job.function
        for bit in (ON_FINISH, ON_PURGE):
            found |= {f"the hook {n}": hook for n, hook in registry.hooks.of(bit, name).items()}
    for hook in registry.on_start:
        found[f"the hook {getattr(hook, '__qualname__', type(hook).__name__)}"] = hook
    for each in registry.middleware:
        if not each.built_in:
            found[f"the middleware {each.name}"] = each.function
    return found


def contents_of(app: Handle) -> list[str]:
    """The app's database and functions. A worker checks that the app it imported has them all."""
    url = runtime_of(app).database.engine.url
    return [f"the database {url.set(query={})}", *_functions(app)]


def _target_of(app: Handle) -> str:
    """For `load_app`: a module that holds the app, and those that declare its functions."""
    declaring = [getattr(each, "__module__", "") for each in _functions(app).values()]
    # Django's app must be loaded by its own name, which sets Django up before any job is imported.
    holders = (
        f"{source}:{name}"
        for module in ("tenure.django", *declaring, *reversed(sys.modules.copy()))
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items())
        if value is app and (source := _source_of(module))
    )
    if (target := next(holders, None)) is None:
        raise Misuse(
            "A worker's processes import the app, so it must be a global variable in a file."
        )
    return "\n".join([target, *dict.fromkeys(filter(None, map(_source_of, declaring)))])


def _source_of(name: str) -> str | None:
    """How to import a module: by its name, or by its file if it is a script or in no package."""
    module = sys.modules.get(name)
    spec, file = getattr(module, "__spec__", None), getattr(module, "__file__", None) or ""
    if file.endswith(".py") and not (spec and spec.parent):
        return os.path.abspath(file)
    return spec.name if spec else None


class HostedWorker:
    """Works the app's runs during a `with` or an `async with` block."""

    def __init__(self, app: Handle, options: WorkerOptions) -> None:
        self._app = app
        self._settings = _settings(options)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._stopped = threading.Event()
        self._stopped.set()

    def __enter__(self) -> Self:
        if importing_app:
            raise Misuse(
                "app.worker() was started by an import, and each of a worker's processes imports "
                'the app. Move it into a function, or under `if __name__ == "__main__":`.'
            )
        if not self._stopped.is_set():
            raise Misuse("This worker is running. For a second one, call app.worker() again.")
        runtime_of(self._app).find_jobs()
        config = {"target": _target_of(self._app), "contents": contents_of(self._app)}
        self._config = json.dumps(config | {"settings": self._settings, "host": os.getpid()})
        self._stopping.clear()
        self._start()
        self._stopped.clear()
        threading.Thread(target=self._keep_alive, name="tenure-worker", daemon=True).start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is not None or not self._settings.get("until_idle"):
                self._stop(DRAIN)
            self._stopped.wait()
        except BaseException:  # such as a second Ctrl-C
            self._stop(KILL_RUNS)
            self._stopped.wait()
            raise

    async def __aenter__(self) -> Self:
        entering = on_thread(self.__enter__)
        try:
            return await shield(entering, at_once=True)
        except BaseException as error:
            if entering.exception() is None:  # it started, and then this task was cancelled
                await self.__aexit__(type(error))
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            await on_thread(self.__exit__, kind)
        except BaseException:
            self._stop(KILL_RUNS)
            await shield(on_thread(self._stopped.wait))
            raise

    def _start(self) -> None:
        """Returns once the worker is ready, or has ended because it was told to."""
        ours, theirs = Pipe()
        with ours:
            with theirs, self._lock:
                if self._stopping.is_set():
                    return
                boot = [_BOOT, str(theirs.fileno()), json.dumps(list(map(str, sys.path)))]
                process = self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", *boot],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    cwd=runtime_of(self._app).folder,
                    start_new_session=True,  # a terminal's Ctrl-C is for the host to act on
                )
            try:
                ours.send_bytes(self._config.encode())
                problem = json.loads(ours.recv_bytes())
            except (EOFError, ConnectionError):
                problem = ["", "It ended. Its output says why."]
            except BaseException:
                process.kill()
                process.wait()
                raise
        if problem:
            process.wait()
            kinds = {kind.__name__: kind for kind in START_ERRORS}
            raise kinds.get(problem[0], TenureError)(f"The worker could not start. {problem[1]}")

    def _keep_alive(self) -> None:
        """No service manager watches this worker, so its host replaces one that dies."""
        pause = _RESTART_AFTER
        try:
            while self._process is not None:
                code = self._process.wait()
                if self._stopping.is_set() or (code == 0 and self._settings.get("until_idle")):
                    break
                log.error("The worker ended with status %d. Starting another in %g s.", code, pause)
                self._stopping.wait(pause)
                try:
                    self._start()
                    pause = _RESTART_AFTER
                except (TenureError, OSError) as error:
                    log.error("%s", error)
                    pause = min(2 * pause, _RESTART_AFTER_AT_MOST)
        finally:
            self._stopped.set()

    def _stop(self, number: signal.Signals) -> None:
        with self._lock:
            self._stopping.set()
            if self._process is not None:
                self._process.send_signal(number)
