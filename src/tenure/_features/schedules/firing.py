"""Turning a tick into a run, for a schedule in code or a stored one."""

from __future__ import annotations

import copy
import json
from typing import TYPE_CHECKING

from tenure._db.connection import StoreConnection
from tenure._db.database import QueryOptions
from tenure._features.schedules import declared, tick_starts
from tenure._features.schedules import stored as stored_schedules
from tenure._features.schedules.stored import Stored
from tenure._features.schedules.ticks import BACKLOG_FULL, BROKEN, UNSTARTABLE, TickLog
from tenure._model.attempts import AttemptId
from tenure._model.job_options import Declaration
from tenure._model.start_options import StartOptions
from tenure._model.start_request import Start, StartHook, StartRequest
from tenure._runs.starting import requests
from tenure._runs.starting.requests import Call
from tenure._util.logs import warn_sparingly
from tenure._util.text import cleaned, masked
from tenure.errors import InvalidArguments, StageTimeout

if TYPE_CHECKING:
    from tenure._api.context import Context
    from tenure._runs.registry import Registry

BUDGET = 30
"""Seconds for the key function and the hooks of one tick."""
_TRIES = 3


class _Refused(Exception):
    """An `on_start` hook raised. That is the app's decision, and no fault of the schedule."""


def fire(
    db: StoreConnection,
    registry: Registry,
    job: Declaration,
    tick: int,
    log: TickLog,
    *,
    in_runner: bool,
) -> None:
    """For a supervisor, which has locked the schedule's row and will save `log` to it."""
    stored = log if isinstance(log, Stored) else None
    log.last_tick = tick
    if in_runner and _has_no_room(db, job, stored):
        log.note_skip(tick, BACKLOG_FULL)
    elif in_runner:
        _leave_to_runner(db, job, tick, stored)
    elif isinstance(request := _request(registry, job, tick, stored), str):
        log.note_skip(tick, request)
    else:
        tick_starts.record(db, request, tick, log)


def fire_stranded(db: StoreConnection, registry: Registry, hidden_id: str) -> None:
    """For a supervisor whose code has lost the hook or function that the tick was waiting for."""
    if (args := tick_starts.take_over(db, hidden_id)) is None:
        return
    job, tick, stored = registry.declared[args["job"]], args["tick"], None
    if args["schedule"] is not None:
        stored = stored_schedules.find(db, args["schedule"])
        if stored is None or stored.job not in registry.declared:
            return
        job = registry.declared[stored.job]
    if registry.ticks_need_runner(job):  # The schedule has been given to another job.
        _leave_to_runner(db, job, tick, stored)
    else:
        request = _request(registry, job, tick, stored)
        _record(db, hidden_id, request, tick, job.names, args["schedule"])


def _has_no_room(db: StoreConnection, job: Declaration, stored: Stored | None) -> bool:
    """Only for ticks that each add a run. The others are thinned out by their key."""
    if job.max_pending is None:
        return False
    options: StartOptions = json.loads(stored.options) if stored else {}
    keyed = job.key is not None or options.get("key") is not None
    adds_a_run = not keyed or options.get("if_running", job.if_running) == "queue"
    return adds_a_run and tick_starts.backlog_is_full(db, job.names, job.max_pending)


def _leave_to_runner(
    db: StoreConnection, job: Declaration, tick: int, stored: Stored | None
) -> None:
    args = {"job": job.name, "tick": tick, "schedule": stored.id if stored else None}
    tick_starts.leave_to_runner(db, job.name, (stored and stored.queue) or job.queue, args)


def fire_in_runner(ctx: Context, name: str, tick: int, schedule_id: str | None) -> None:
    attempt = ctx._attempt
    registry, database = attempt.runtime.registry, attempt.database
    job, stored = registry.declared[name], None
    if schedule_id is not None:
        stored = attempt.persist(lambda: database.read(stored_schedules.find, schedule_id))
        if stored is None or stored.job not in registry.declared:
            return  # It was deleted, or given to another app's job, just after the tick.
        job = registry.declared[stored.job]
    request: StartRequest | str
    if ctx.attempt > _TRIES:
        # Code that ignores its budget takes the runner down with it at every try.
        request = _fault(job, stored, TimeoutError(f"It was cut short {_TRIES} times."))
    else:
        try:
            with ctx.stage("tick", budget=BUDGET):
                request = _request(registry, job, tick, stored)
        except StageTimeout as error:
            request = _fault(job, stored, error)

    def write() -> None:
        # Under the attempt's lock, so that the transaction can be ended if this runner freezes.
        with database.using_options(QueryOptions(attempt.lock_name, lock_wait=1)):
            database.write(_record_once, attempt.id, request, tick, job.names, schedule_id)

    attempt.persist(write)


def _record_once(
    db: StoreConnection,
    attempt: AttemptId,
    request: StartRequest | str,
    tick: int,
    names: tuple[str, ...],
    schedule_id: str | None,
) -> None:
    if tick_starts.take_turn(db, attempt):
        _record(db, attempt[0], request, tick, names, schedule_id)


def _record(
    db: StoreConnection,
    hidden_id: str,
    request: StartRequest | str,
    tick: int,
    names: tuple[str, ...],
    schedule_id: str | None,
) -> None:
    def record(log: TickLog) -> None:
        if isinstance(request, str):
            log.note_skip(tick, request)
        else:
            tick_starts.record_late(db, request, tick, log, hidden_id)

    if schedule_id is not None:
        for row in stored_schedules.lock(db, [schedule_id], wait=True):
            if row.next_tick is not None:
                record(row)
                stored_schedules.record_ticks(db, [row])
    elif (state := declared.lock_existing(db, names)) is not None and not state.paused:
        record(state)
        declared.save(db, names, state)


def _request(
    registry: Registry, job: Declaration, tick: int, stored: Stored | None
) -> StartRequest | str:
    """The request for the tick's run, or why the tick is skipped."""
    options: StartOptions = json.loads(stored.options) if stored else {}
    options["at"] = tick
    call: Call = stored.args if stored else ((), {})
    if registry.on_start:
        registry = copy.copy(registry)
        registry.on_start = [_marking_refusals(hook) for hook in registry.on_start]
    try:
        shared = requests.shared_columns(job, options)
        return requests.for_calls(registry, "tick", job, shared, options, [call])
    except _Refused as refusal:
        warn_sparingly("An on_start hook refused a tick of %s: %s", job.name, refusal)
        return f"an on_start hook refused it: {refusal}"
    except Exception as error:
        return _fault(job, stored, error)


def _fault(job: Declaration, stored: Stored | None, error: Exception) -> str:
    name, cause = stored.id if stored else job.name, _describe(error)
    warn_sparingly(
        "The schedule %r skipped a tick, since its run could not be made: %s", name, cause
    )
    return BROKEN + cause if stored else UNSTARTABLE


def _marking_refusals(hook: StartHook) -> StartHook:
    def call(start: Start) -> None:
        try:
            hook(start)
        except StageTimeout:
            raise
        except Exception as error:
            raise _Refused(_describe(error)) from error

    return call


def _describe(error: Exception) -> str:
    ours = isinstance(error, InvalidArguments)
    return cleaned(masked(str(error) if ours else f"{type(error).__name__}: {error}"), 300)
