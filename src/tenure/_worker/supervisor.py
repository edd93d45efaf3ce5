"""A worker's main process. It never calls a job or a hook, so no job can make it look dead."""

from __future__ import annotations

import contextlib
import gc
import json
import math
import os
import secrets
import socket
import time
from typing import Any

from tenure._app import App
from tenure._declaration import Declaration
from tenure._messages import duty_mark
from tenure._model import HOOK_PREFIX, ON_FINISH, hook_job
from tenure._store import workers
from tenure._store.database import Manner
from tenure._text import NAME_LIMIT, cleaned
from tenure._units import micros
from tenure._worker.crew import Crew
from tenure._worker.cron import Cron
from tenure._worker.dispatch import Dispatch
from tenure._worker.duty import Chore, Duty
from tenure._worker.heartbeat import Heartbeat
from tenure._worker.logs import in_background, log
from tenure._worker.nursery import Nursery
from tenure._worker.pools import Pool
from tenure._worker.recovery import Recovery
from tenure._worker.settings import Settings
from tenure._worker.upkeep import Upkeep
from tenure.errors import Busy, TenureError

__all__ = ["Settings", "Supervisor"]

_HOOK_SLOTS = 20
_RECORD_FOR = 5.0
"""How long a stopping worker tries to record its last ends. Recovery settles the rest."""


class Supervisor:
    def __init__(self, app: App, target: str, settings: Settings) -> None:
        self._app = app
        self._target = target
        self._settings = settings
        self._id = f"worker-{secrets.token_hex(6)}"
        self._kill_at = math.inf

    def stop(self, *, now: bool = False) -> None:
        """Safe in a signal handler."""
        self._kill_at = min(self._kill_at, time.monotonic() + (0 if now else self._settings.drain))

    def run(self) -> None:
        app, settings, database = self._app, self._settings, self._app._database
        jobs = self._jobs()
        pools = self._pools(jobs)
        preload = [type(database.dialect).__module__, database.engine.dialect.loaded_dbapi.__name__]
        crew = Crew(
            jobs,
            list(dict.fromkeys(pools.values())),
            lambda: Nursery(self._target, preload, settings.quiet),
        )
        with in_background(), contextlib.closing(crew):
            crew.step()  # runners warm up while we reach the database
            self._assemble(crew, pools)
            try:
                self._begin()
                gc.freeze()
                log.info("%s (pid %s) is ready: %s.", self._id, os.getpid(), ", ".join(app.jobs))
                self._supervise(crew)
            finally:
                self._end(crew)

    def _jobs(self) -> dict[str, Declaration]:
        jobs = self._app._workable()
        if (only := self._settings.only) is not None:
            name = self._app.get(only).job
            return {job: jobs[job] for job in (name, hook_job(ON_FINISH, name)) if job in jobs}
        return jobs

    def _pools(self, jobs: dict[str, Declaration]) -> dict[str, Pool]:
        settings, hooks = self._settings, self._app._hooks.bits
        isolated = Pool(1 if settings.only else settings.concurrency, False, hooks)
        shared = Pool(settings.shared, True, hooks)
        # Hooks have a runner of their own: they wait for no job, and a hung one takes none along.
        for_hooks = Pool(_HOOK_SLOTS, True, 0)
        chosen = {
            name: for_hooks if name.startswith(HOOK_PREFIX) else isolated if job.isolate else shared
            for name, job in jobs.items()
        }
        return {name: pool for name, pool in chosen.items() if pool.slots}

    def _identity(self, crew: Crew, pools: dict[str, Pool]) -> dict[str, Any]:
        described = {
            name: {
                "name": name if name.startswith(HOOK_PREFIX) else job.name,
                "concurrency": job.concurrency,
                "partitioned": job.partition is not None,
                "rate": job.rate,
            }
            for name, job in crew.jobs.items()
            if name in pools
        }
        return {
            "id": self._id,
            "host": cleaned(socket.gethostname(), NAME_LIMIT),
            "pid": os.getpid(),
            "jobs": json.dumps(described),
            "queues": json.dumps(list(self._settings.queues)),
            "lease": micros(self._app._lease),
            # A worker for one run takes no others, just like one that is shutting down.
            "draining": int(self._settings.only is not None),
        }

    def _assemble(self, crew: Crew, pools: dict[str, Pool]) -> None:
        app, database = self._app, self._app._database

        def heard(payloads: list[str]) -> None:
            if not payloads:
                dispatch.resurvey()  # we were deaf for a while
            elif dispatch.hear(payloads):
                self._upkeep_duty.hurry(upkeep.ring_alarms)

        def recorded() -> None:
            if upkeep.wants_tally:
                self._upkeep_duty.hurry(upkeep.tally)

        def duty(name: str, chores: list[Chore], patience: float = 10.0, **more: Any) -> Duty:
            return Duty(
                name, database, Manner(duty_mark(self._id, name), 1, patience), chores, **more
            )

        def cron() -> float:
            wait = schedules.tick()
            dispatch.resurvey()
            return wait

        heartbeat = Heartbeat(database, crew, self._identity(crew, pools), app._lease, heard)
        dispatch = Dispatch(database, crew, heartbeat, pools, self._settings, recorded)
        upkeep = Upkeep(app, crew, dispatch.resurvey)
        schedules = Cron(app, self._settings.queues)
        chores: list[Chore] = [Recovery(database, heartbeat).look, upkeep.ring_alarms]
        chores += [upkeep.report, upkeep.tally, self._announce_drain]
        self._heartbeat, self._dispatch, self._upkeep = heartbeat, dispatch, upkeep
        self._presence_duty = duty("presence", [heartbeat.stay_present])
        self._upkeep_duty = duty("upkeep", chores + [cron] * (self._settings.only is None))
        self._duties = [
            duty("heartbeat", [heartbeat.beat], patience=min(max(app._lease / 3, 2), 10)),
            duty("dispatch", [dispatch.cycle], bell=crew.changed),
            self._upkeep_duty,
        ]
        if self._settings.only is None:
            self._duties.append(duty("purge", [upkeep.purge, upkeep.sample], patience=60))

    def _begin(self) -> None:
        database = self._app._database
        while self._kill_at == math.inf:
            with contextlib.suppress(Busy):
                database.require_schema()
                break
        self._heartbeat.appear()
        for duty in (self._presence_duty, *self._duties):
            duty.start()

    def _announce_drain(self) -> float:
        identity = self._heartbeat.identity
        if self._kill_at < math.inf:
            identity["draining"] = 1
            self._app._database.write(workers.register, identity)
        return math.inf

    def _supervise(self, crew: Crew) -> None:
        until_idle = self._settings.until_idle or self._settings.only is not None
        while self._kill_at == math.inf and not self._dispatch.idle:
            # Not before cron has had its first look.
            self._dispatch.may_idle = until_idle and self._upkeep_duty.rounds > 0
            crew.step()
        crew.drain()
        if crew.held:
            log.info("Stopping. %s runs have %g s to end.", len(crew.held), self._settings.drain)
            self._upkeep_duty.hurry(self._announce_drain)
        while crew.held:
            if time.monotonic() >= self._kill_at:
                crew.kill_all()
            crew.step()
        give_up = max(min(self._kill_at, time.monotonic() + 60), time.monotonic() + _RECORD_FOR)
        while (crew.owed or any(p.claiming for p in crew.pools)) and time.monotonic() < give_up:
            crew.step()

    def _end(self, crew: Crew) -> None:
        for duty in (self._presence_duty, *self._duties):
            duty.stop()
        give_up = time.monotonic() + 3
        for duty in self._duties:
            duty.join(max(0.0, give_up - time.monotonic()))
        database = self._app._database
        with contextlib.suppress(TenureError), database.acting(Manner(lock_wait=1, patience=2)):
            self._upkeep.flush()
            # With runs still in our name, the row stays, and recovery finds them by it.
            if not database.read(workers.holdings, self._id):
                database.write(workers.remove, self._id)
        self._heartbeat.leave(lambda: self._presence_duty.join(2))
