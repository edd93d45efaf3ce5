"""All the services of one supervisor: which thread does what, and who wakes whom."""

from __future__ import annotations

import json
import math
import os
import socket
import threading
import time
from collections.abc import Collection
from typing import Any

from tenure._api.app import App
from tenure._db.database import QueryOptions
from tenure._features.children import deadlocks
from tenure._features.keys.settling import LineSettler
from tenure._features.schedules.scheduler import Scheduler
from tenure._features.waits import revisits
from tenure._model.hidden_runs import is_hidden, kind_of
from tenure._runs import wakeups, workers
from tenure._runs.runtime import runtime_of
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
from tenure.errors import TenureError

_FAULT_LIMIT = 600


class ServiceGroup:
    def __init__(
        self,
        app: App,
        worker: str,
        active: ActiveAttempts,
        pools: dict[str, Pool],
        settings: Settings,
    ) -> None:
        database = self._database = runtime_of(app).database
        self._worker = worker
        self._lease = runtime_of(app).lease

        schedule_edited = threading.Event()

        def hear(news: Collection[wakeups.Wakeup]) -> None:
            dispatch.hear(news)
            if any(kind_of(job) == "tick" for job, _, _ in news):
                schedule_edited.set()
            if not all(due for _, _, due in news):
                self._timer_service.hurry(self._timer.tick)

        def on_notifications(payloads: list[str]) -> None:
            if not payloads:
                dispatch.resurvey()  # notifications may have been missed
                schedule_edited.set()
            hear([wakeup for text in payloads if (wakeup := wakeups.parse(text))])

        def on_own_commit(news: Collection[wakeups.Wakeup]) -> None:
            if not heartbeat.listening:
                hear(news)

        def recorded() -> None:
            if maintenance.wants_metrics_flush:
                self._maintenance_service.hurry(maintenance.flush_metrics)

        def service(
            name: str, tasks: list[Task], statement_timeout: float = 10.0, **more: Any
        ) -> Service:
            lock_name = workers.lock_for_service(database.dialect, worker, name)
            options = QueryOptions(lock_name, 1, statement_timeout)
            return Service(name, database, options, tasks, **more)

        def revisit() -> float:
            wait = min(lines.attend(), revisits.attend(database))
            dispatch.resurvey()
            return wait

        heartbeat = Heartbeat(
            database,
            active,
            _identity(worker, active, pools, settings, runtime_of(app).lease),
            runtime_of(app).lease,
            on_notifications,
        )
        dispatch = Dispatch(database, active, heartbeat, pools, settings, recorded)
        maintenance = Maintenance(app, active)
        lines = LineSettler(database)
        self._timer = Timer(
            database, dispatch.resurvey, lambda: self._waiting_service.hurry(revisit)
        )
        # These may meet a caller's lock, which must not delay the timer.
        self._waiting_service: Service = service(
            "waiting", [revisit, lambda: deadlocks.sweep(database)]
        )
        self._heartbeat, self._dispatch, self._maintenance = heartbeat, dispatch, maintenance
        self._presence_service = service("presence", [heartbeat.stay_present])
        # Recovery and the timers have threads of their own, and so never wait for bookkeeping.
        self._timer_service = service("timers", [self._timer.tick])
        # "upkeep" is part of a lock's name, which workers of other versions must know.
        self._maintenance_service = service(
            "upkeep",
            [ProgressSaver(database, active).save, maintenance.flush_metrics, self._write_draining],
        )
        self._dispatch_service = service("dispatch", [dispatch.cycle], wakeup=active.changed)
        self._draining_unwritten = False
        database.on_wakeups = on_own_commit
        self._services = [
            service(
                "heartbeat",
                [heartbeat.beat],
                statement_timeout=min(max(runtime_of(app).lease / 3, 2), 10),
            ),
            self._dispatch_service,
            self._maintenance_service,
            self._waiting_service,
            self._timer_service,
            service("recovery", [Recovery(database, heartbeat).look]),
        ]
        self._cron_services = [self._timer_service]
        if settings.only is None:
            # Thousands of schedules may be due at once, which must not delay the timers.
            scheduler = Scheduler(runtime_of(app), settings.queues, lambda: heartbeat.listening)
            cron = service("schedules", [scheduler.tick], wakeup=schedule_edited)
            self._cron_services.append(cron)
            self._services.append(cron)
            self._services.append(
                service("purge", [maintenance.purge, maintenance.sample], statement_timeout=60)
            )

    def start(self) -> None:
        self._heartbeat.take_presence_lock()
        for service in (self._presence_service, *self._services):
            service.start()

    def nothing_left(self) -> bool:
        """Whether nothing is due or running. It is looked into only once this has been asked."""
        self._dispatch.may_idle = all(service.rounds for service in self._cron_services)
        return self._dispatch.idle

    def stall(self) -> str | None:
        """The cause, once claims or ends have failed for a lease."""
        troubles = (
            self._dispatch_service.trouble(self._dispatch.cycle),
            self._dispatch.blocked_end,
            # A delayed run can be claimed only once it has been marked as due.
            self._timer_service.trouble(self._timer.tick),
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
        """Has the worker's row say so, soon."""
        self._heartbeat.identity["draining"] = 1
        self._draining_unwritten = True
        self._maintenance_service.hurry(self._write_draining)

    def _write_draining(self) -> float:
        if self._draining_unwritten:
            self._database.write(workers.register, self._heartbeat.identity)
            self._draining_unwritten = False
        return math.inf

    def stop(self) -> None:
        for service in (self._presence_service, *self._services):
            service.stop()
        give_up = time.monotonic() + 3
        for service in self._services:
            service.join(max(0.0, give_up - time.monotonic()))
        database = self._database
        try:
            with database.using_options(QueryOptions(lock_wait=1, statement_timeout=2)):
                self._maintenance.flush()
                # With runs still in our name, the row stays, and recovery finds them by it.
                if not database.read(workers.holdings, self._worker):
                    database.write(workers.remove, self._worker)
        except TenureError as error:
            log.warning("The worker could not sign off: %s", error)
        self._heartbeat.leave(lambda: self._presence_service.join(2))


def _identity(
    worker: str, active: ActiveAttempts, pools: dict[str, Pool], settings: Settings, lease: float
) -> dict[str, Any]:
    described = {
        name: {
            "name": name if is_hidden(name) else job.name,
            "concurrency": job.concurrency,
            "partitioned": job.partition is not None,
            "rate": job.rate and {"count": job.rate[0], "seconds": job.rate[1]},
        }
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
