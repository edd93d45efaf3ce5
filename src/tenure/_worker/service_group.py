"""All the services of one supervisor: which thread does what, and who wakes whom."""

from __future__ import annotations

import contextlib
import json
import math
import os
import socket
import threading
import time
from collections.abc import Collection
from typing import Any

from tenure._db.connection import Wakeup
from tenure._db.database import QueryOptions
from tenure._features import remote
from tenure._features.children import deadlocks
from tenure._features.keys.settling import LineSettler
from tenure._features.messages.forwarding import Forwarder
from tenure._features.output.live_log import LiveLogs
from tenure._features.schedules.scheduler import Scheduler
from tenure._features.waits import revisits
from tenure._model import limits
from tenure._model.attempts import ServiceName, service_lock
from tenure._model.hidden_runs import kind_of
from tenure._runs import workers
from tenure._runs.runtime import Runtime
from tenure._util.logs import log
from tenure._util.text import NAME_LIMIT, ascii_only, cleaned
from tenure._util.units import micros
from tenure._worker.active_attempts import ActiveAttempts
from tenure._worker.processes.pools import Pool
from tenure._worker.services.dispatch import Dispatch
from tenure._worker.services.heartbeat import Heartbeat
from tenure._worker.services.maintenance import Maintenance, ProgressSaver, Timer
from tenure._worker.services.recovery import Recovery
from tenure._worker.services.service import Service, Task
from tenure._worker.workload import Settings
from tenure.errors import Busy, TenureError

_FAULT_LIMIT = 600


class ServiceGroup:
    def __init__(
        self,
        runtime: Runtime,
        worker: str,
        active: ActiveAttempts,
        pools: dict[str, Pool],
        settings: Settings,
    ) -> None:
        database = self._database = runtime.database
        self._runtime = runtime
        self._worker = worker
        # `tenure run` publishes no jobs: it may have a developer's code, which workers do not.
        self._must_publish = settings.only is None
        self._lease = runtime.lease
        self._draining_unwritten = False
        self._schedule_edited = threading.Event()
        identity = _identity(worker, active, pools, settings, runtime.lease)
        registry = runtime.registry
        identity["limits"] = limits.dump(registry.all_limits())
        heartbeat = self._heartbeat = Heartbeat(
            database, active, identity, runtime.lease, self._on_notifications
        )
        dispatch = self._dispatch = Dispatch(
            database,
            active,
            heartbeat,
            pools,
            settings,
            registry.limits_by_job(),
            self._on_recorded,
        )
        maintenance = self._maintenance = Maintenance(runtime, active)
        progress = ProgressSaver(database, active)
        self._timer = Timer(database, dispatch.resurvey, lambda: self._hurry(self._revisit))
        self._lines = LineSettler(database)
        self._forwarder = Forwarder(runtime)
        database.on_wakeups = self._hear
        active.on_new_run = lambda job, queue: dispatch.hear([(job, queue, True)])

        # Each line is one thread. A slow task delays only the other tasks on its line.
        self._services: dict[ServiceName, Service] = {}
        add = self._add
        add("presence", heartbeat.stay_present)
        add("heartbeat", heartbeat.beat, statement_timeout=min(max(runtime.lease / 3, 2), 10))
        add("dispatch", dispatch.cycle, wakeup=active.changed)
        add("timers", self._timer.tick)
        add("recovery", Recovery(database, heartbeat).recover_lost_workers)
        logs = LiveLogs(database, active.logs)
        add("upkeep", progress.save, logs.save, maintenance.flush_metrics, self._write_draining)
        add("waiting", self._revisit, lambda: deadlocks.sweep(database))
        if settings.only is None:
            scheduler = Scheduler(runtime, settings.queues, lambda: heartbeat.listening)
            add("schedules", self._publish, scheduler.tick, wakeup=self._schedule_edited)
            add(
                "purge",
                maintenance.purge,
                maintenance.sample,
                maintenance.forget_values,
                statement_timeout=60,
            )

    def _add(
        self,
        name: ServiceName,
        *tasks: Task,
        statement_timeout: float = 10.0,
        wakeup: threading.Event | None = None,
    ) -> None:
        options = QueryOptions(service_lock(self._worker, name), 1, statement_timeout)
        self._services[name] = Service(name, self._database, options, list(tasks), wakeup)

    # Who wakes whom

    def _hurry(self, task: Task) -> None:
        next(each for each in self._services.values() if each.runs(task)).hurry(task)

    def _hear(self, news: Collection[Wakeup]) -> None:
        self._dispatch.hear(news)
        if any(kind_of(job) == "tick" for job, _, _ in news):
            self._schedule_edited.set()
        if not all(due for _, _, due in news):
            self._hurry(self._timer.tick)

    def _on_notifications(self, payloads: list[str]) -> None:
        """An empty list says that the listener has reconnected, and may have missed some."""
        if not payloads:
            self._dispatch.resurvey()
            self._schedule_edited.set()
        self._hear(self._database.announcer.heard(payloads))

    def _on_recorded(self) -> None:
        if self._maintenance.wants_metrics_flush:
            self._hurry(self._maintenance.flush_metrics)

    def _revisit(self) -> float:
        wait = min(self._lines.attend(), revisits.attend(self._database), self._forwarder.attend())
        self._dispatch.resurvey()
        return wait

    def _publish(self) -> float:
        if self._must_publish:
            remote.publish(self._runtime, self._worker)
            self._must_publish = False
        return math.inf

    # For the supervisor

    def start(self) -> None:
        self._heartbeat.take_presence_lock()
        # Publish the jobs before the worker is ready, if possible. On SQLite a frozen worker may
        # hold the write lock, and then recovery must run first.
        with contextlib.suppress(Busy), self._database.using_options(QueryOptions(lock_wait=1)):
            self._publish()
        for service in self._services.values():
            service.start()

    def nothing_left(self) -> bool:
        """Whether nothing is due or running. Dispatch begins to check that after the first call."""
        # These two services make runs due, so each must have run once before the worker is idle.
        makers = (self._services.get("timers"), self._services.get("schedules"))
        self._dispatch.may_idle = all(service.rounds for service in makers if service)
        return self._dispatch.idle

    def stall(self) -> str | None:
        """Why claims or ends are failing, once they have failed for a whole lease."""
        troubles = (
            self._services["dispatch"].trouble(self._dispatch.cycle),
            self._dispatch.blocked_end,
            # A delayed run can be claimed only once it has been marked as due.
            self._services["timers"].trouble(self._timer.tick),
        )
        lasting_since = self._database.clock.monotonic() - self._lease
        for trouble in troubles:
            if trouble is not None and trouble.since <= lasting_since:
                return f"Claims or ends have failed for over {self._lease:g} s. {trouble.cause}"
        return None

    def announce_fault(self, fault: str | None) -> None:
        """Tells the database, with the next beat, why this worker cannot work."""
        self._heartbeat.fault = fault and ascii_only(cleaned(fault, _FAULT_LIMIT))

    def announce_draining(self) -> None:
        """Marks the worker's row as draining, without waiting for the database."""
        self._heartbeat.identity["draining"] = 1
        self._draining_unwritten = True
        self._hurry(self._write_draining)

    def _write_draining(self) -> float:
        if self._draining_unwritten:
            self._database.write(workers.register, self._heartbeat.identity)
            self._draining_unwritten = False
        return math.inf

    def stop(self) -> None:
        presence = self._services["presence"]
        for service in self._services.values():
            service.stop()
        give_up = time.monotonic() + 3
        for service in self._services.values():
            if service is not presence:
                service.join(max(0.0, give_up - time.monotonic()))
        database = self._database
        try:
            with database.using_options(QueryOptions(lock_wait=1, statement_timeout=2)):
                self._maintenance.flush()
                # If we still hold runs, keep the worker's row, so that recovery finds them.
                if not database.read(workers.holdings, self._worker):
                    database.write(workers.remove, self._worker)
        except TenureError as error:
            log.warning("The worker could not sign off: %s", error)
        self._heartbeat.leave(lambda: presence.join(2))


def _identity(
    worker: str, active: ActiveAttempts, pools: dict[str, Pool], settings: Settings, lease: float
) -> dict[str, Any]:
    described = {
        name: {"name": job.name if job.kind == "job" else name}
        for name, job in active.jobs.items()
        if name in pools
    }
    return {
        "id": worker,
        "host": cleaned(socket.gethostname(), NAME_LIMIT),
        "pid": os.getpid(),
        "jobs": json.dumps(described),
        "queues": json.dumps(list(settings.queues)),
        "lease": micros(lease),
        # A worker for one run takes no others, just like one that is shutting down.
        "draining": int(settings.only is not None),
    }
