"""A worker's main process. It never calls a job or a hook, so no job can make it look dead."""

from __future__ import annotations

import contextlib
import gc
import math
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from tenure._api.app import App
from tenure._model.hidden_runs import ON_FINISH, hook_job
from tenure._model.job_options import Declaration
from tenure._runs.runtime import runtime_of
from tenure._util.logs import log, warn_sparingly
from tenure._worker import workload
from tenure._worker.active_attempts import ActiveAttempts
from tenure._worker.logs import in_background
from tenure._worker.processes.fork_server import ForkServer
from tenure._worker.processes.leftovers import OrphanReaper
from tenure._worker.service_group import ServiceGroup
from tenure._worker.workload import Settings
from tenure.errors import Busy, InvalidArguments

__all__ = ["Settings", "Supervisor"]

_STUCK_AFTER = 10.0
_COLLECT_EVERY = 30.0
_IMPORT_HINT = ". Each of a worker's processes imports the app, so it must not open a port then."

Check = Callable[[], str | None]
"""Returns what is wrong, or `None`. Anyone who can reach the port can read the text."""


@contextlib.contextmanager
def _serving_probes(address: tuple[str, int], checks: Mapping[str, Check]) -> Iterator[None]:
    """For `worker --health`: answers each path in `checks` with 200 or 503, during the block."""
    import socketserver
    from http.server import BaseHTTPRequestHandler

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            status, text = 404, f"The routes are {' and '.join(checks)}."
            if check := checks.get(self.path.partition("?")[0]):
                status, text = (503, problem) if (problem := check()) else (200, "ok")
            body = f"{text}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):  # a probe that gave up is not our fault
                super().handle()

        def log_message(self, *_: object) -> None:
            """A line for each probe would fill the log."""

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise InvalidArguments(
            f"--health cannot listen on port {address[1]} of {address[0]}: {error.strerror}."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="tenure-health", daemon=True).start()
        log.info("Answering probes on port %d of %s.", server.server_address[1], address[0])
        try:
            yield
        finally:
            server.shutdown()


class Supervisor:
    def __init__(
        self, app: App, target: str, settings: Settings, fork_server: ForkServer | None = None
    ) -> None:
        """`fork_server` is one that was forked before the app was imported."""
        self._early_fork_server = fork_server
        self._app = app
        self._runtime = runtime_of(app)
        self._target = target
        self._settings = settings
        self._id = f"worker-{secrets.token_hex(6)}"
        self._now = self._runtime.clock.monotonic
        self._kill_at = math.inf
        self._stepped_at: float | None = None
        self._collected_at = time.monotonic()
        self._stall: str | None = None

    def stop(self, *, now: bool = False) -> None:
        """Safe in a signal handler."""
        self._kill_at = min(self._kill_at, self._now() + (0 if now else self._settings.drain))

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        runtime = self._runtime
        jobs = workload.runnable(self._jobs(), runtime.database.dialect.async_driver)
        pools = workload.pools_for(jobs, runtime.registry, self._settings)
        active = ActiveAttempts(
            jobs,
            workload.expected(jobs, self._settings),
            list(dict.fromkeys(pools.values())),
            lambda: self._fork_server(jobs),
            runtime.clock,
        )
        # As a container's first process, the supervisor inherits every orphan in the container.
        self._reaper = OrphanReaper(runs_jobs=False)
        with in_background(), contextlib.ExitStack() as stack, contextlib.closing(active):
            if self._settings.health is not None:
                checks = {
                    "/live": self._why_not_live,
                    "/ready": lambda: self._why_not_ready(active),
                }
                stack.enter_context(_serving_probes(self._settings.health, checks))
            active.step()  # runners warm up while we reach the database
            services = ServiceGroup(runtime, self._id, active, pools, self._settings)
            try:
                self._prepare(active)
                services.start()
                gc.freeze()
                # Collect garbage seldom. A batch's rows hold no cycles, and the collector would
                # scan them many times over.
                gc.set_threshold(50_000)
                if self._kill_at == math.inf:
                    names = ", ".join(name for name in self._app.jobs if name in jobs) or "no jobs"
                    log.info("%s (pid %s) is ready: %s.", self._id, os.getpid(), names)
                on_ready()
                self._supervise(active, services)
                self._drain(active, services)
            finally:
                services.stop()

    def _fork_server(self, jobs: Mapping[str, Declaration]) -> ForkServer:
        server, self._early_fork_server = self._early_fork_server or ForkServer(), None
        database = self._runtime.database
        modules = [type(database.dialect).__module__, database.engine.dialect.loaded_dbapi.__name__]
        if any(job.is_async for job in jobs.values()):
            modules.append("sqlalchemy.ext.asyncio")  # Or each runner would have its own copy.
        if "gevent.monkey" in sys.modules:
            modules = []  # a driver must be imported after the patching, or it blocks all greenlets
        return server.set_up(self._target, modules, self._settings.quiet)

    def _why_not_live(self) -> str | None:
        stuck = self._stepped_at is not None and time.monotonic() - self._stepped_at > _STUCK_AFTER
        return "The supervisor is stuck." if stuck else None

    def _why_not_ready(self, active: ActiveAttempts) -> str | None:
        if self._kill_at < math.inf:
            return "The worker is shutting down."
        if active.runner_fault():
            return "Runners cannot start. The worker's log says why."
        if self._runtime.database.keyring.problem:
            return "The worker lacks an encryption key. Its log says which."
        if self._stall:
            return "Runs cannot be claimed or ended. The worker's log says why."
        if self._stepped_at is None:
            return "The worker is starting."
        return self._why_not_live() if active.may_claim else "The database cannot be reached."

    def _jobs(self) -> dict[str, Declaration]:
        jobs = self._runtime.workable()
        if (only := self._settings.only) is not None:
            name = self._app.get(only).job
            # Only a job that can resume may start children, and they may be of any job.
            has_tree = name in jobs and jobs[name].on_interrupt == "resume"
            names = [*self._runtime.registry.declared] if has_tree else [name]
            names += [hook_job(ON_FINISH, job) for job in names]
            return {job: jobs[job] for job in names if job in jobs}
        return jobs

    def _prepare(self, active: ActiveAttempts) -> None:
        """Waits for the database and a first runner. Until then, the worker must not look alive."""
        while self._kill_at == math.inf:
            try:
                self._runtime.database.require_schema()
                break
            except Busy:
                warn_sparingly("The worker waits for a lock on Tenure's tables.")
        while self._kill_at == math.inf and not active.runners_ready:
            active.step()
            if fault := active.runner_fault(permanent_only=True):
                raise InvalidArguments(f"{fault}{_IMPORT_HINT if 'in use' in fault else ''}")

    def _supervise(self, active: ActiveAttempts, services: ServiceGroup) -> None:
        until_idle = self._settings.until_idle or self._settings.only is not None
        fault = None
        while self._kill_at == math.inf and not (until_idle and services.nothing_left()):
            self._step(active)
            if (found := active.runner_fault()) != fault:
                fault = found
                if fault is None:
                    log.info("Runners can start again.")
            stall = services.stall()
            if stall and not self._stall:
                log.error("The worker is not ready. %s", stall)
            elif self._stall and not stall:
                log.info("Runs can be claimed and ended again.")
            self._stall = stall
            services.announce_fault(fault or stall)

    def _drain(self, active: ActiveAttempts, services: ServiceGroup) -> None:
        active.drain()
        if count := active.running_count:
            log.info("Stopping. %s runs have %g s to end.", count, self._settings.drain)
            services.announce_draining()
        while active.running_count:
            if self._now() >= self._kill_at:
                active.kill_all()
            self._step(active)
        at_least = self._runtime.clock.intervals.last_ends
        give_up = max(min(self._kill_at, self._now() + 60), self._now() + at_least)
        while not active.all_recorded and self._now() < give_up:
            self._step(active)

    def _step(self, active: ActiveAttempts) -> None:
        active.step()
        self._reaper.reap()
        now = self._stepped_at = time.monotonic()
        if now - self._collected_at > _COLLECT_EVERY:
            # Under its high threshold, the collector would let garbage pile up for an hour.
            gc.collect()
            self._collected_at = now
