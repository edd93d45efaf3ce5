"""Turning a tick into a run.

The supervisor does it in the transaction that locks the schedule's row. But it never calls the
app's code, which could hang it. So where a tick needs an `on_start` hook or a key function, the
supervisor leaves it to a hidden run, which a runner executes.
"""

from __future__ import annotations

import copy
import functools
import json
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import QueryOptions
from tenure._db.dialects.base import Dialect
from tenure._db.schema import events, runs
from tenure._features.schedules import table
from tenure._features.schedules.table import ScheduleRow
from tenure._model import hidden_runs
from tenure._model.attempts import current_attempt
from tenure._model.ids import new_ids
from tenure._model.job_options import Declaration, JobOptions
from tenure._model.reports import Keep
from tenure._model.start_options import StartOptions
from tenure._model.start_request import Start, StartHook, StartRequest, placement, retention
from tenure._model.states import CANCEL_ASKED, FOLLOWING, Status
from tenure._model.values import codec
from tenure._model.values.stored_json import compact
from tenure._runs import fence, rows, workers
from tenure._runs.ending import cancels, transitions
from tenure._runs.reading import reads
from tenure._runs.registry import Registry
from tenure._runs.starting import inserts, requests, starts
from tenure._runs.starting.requests import Call
from tenure._util.logs import warn_sparingly
from tenure._util.text import cleaned, masked
from tenure._util.units import instant
from tenure.errors import InvalidArguments, QueueFull, StageTimeout

BUDGET = 30
"""Seconds for the key function and the hooks of one tick."""
_TRIES = 3
_STRANDED_AT_ONCE = 1_000
_BACKLOG_FULL = "its backlog was at max_pending"
_HIDDEN_RUN = retention(Keep(status=86400)) | {"kind": "tick", "on_interrupt": "resume"}


class _Skip(NamedTuple):
    """Why a tick has no run."""

    reason: str
    broken: bool = False
    """The schedule is at fault, and `doctor` reports it."""


class _Refused(Exception):
    """An `on_start` hook raised. That is the app's decision, and no fault of the schedule."""


def fire(
    db: StoreConnection, registry: Registry, job: Declaration, row: ScheduleRow, tick: int
) -> None:
    """Fires one tick. The scheduler has locked `row`, and will write it back."""
    row.last_tick = tick
    stored = None if row.in_code else row
    if not needs_runner(registry, job):
        _record(db, row, tick, _request(registry, job, tick, stored))
    elif _has_no_room(db, job, stored):
        row.note_skip(tick, _BACKLOG_FULL)
    else:
        _leave_to_runner(db, job, tick, stored)


def needs_runner(registry: Registry, job: Declaration) -> bool:
    return bool(registry.on_start) or callable(job.key) or callable(job.partition)


# The request for a tick's run


def options_and_call(row: ScheduleRow | None) -> tuple[StartOptions, Call]:
    """What a schedule starts its job with. A schedule in code has no options or arguments."""
    if row is None or row.args is None or row.options is None:
        return {}, ((), {})
    options: StartOptions = json.loads(row.options)
    if row.meta is not None:
        options["meta"] = codec.load(row.meta)
    return options, row.args


def _request(
    registry: Registry, job: Declaration, tick: int, stored: ScheduleRow | None
) -> StartRequest | _Skip:
    if registry.on_start:
        registry = copy.copy(registry)
        registry.on_start = [_marking_refusals(hook) for hook in registry.on_start]
    try:
        options, call = options_and_call(stored)
        options["at"] = tick
        shared = requests.shared_columns(job, options)
        return requests.for_calls(registry, "tick", job, shared, options, [call])
    except _Refused as refusal:
        warn_sparingly("An on_start hook refused a tick of %s: %s", job.name, refusal)
        return _Skip(f"an on_start hook refused it: {refusal}")
    except Exception as error:
        return _fault(stored.id if stored else job.name, error)


def _fault(schedule_id: str, error: Exception) -> _Skip:
    reason = f"its run could not be made: {_describe(error)}"
    warn_sparingly("The schedule %r skipped a tick, since %s", schedule_id, reason)
    return _Skip(reason, broken=True)


def _marking_refusals(hook: StartHook) -> StartHook:
    """Wraps the hook so that its errors become `_Refused`."""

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


# Recording the run


def _record(
    db: StoreConnection, row: ScheduleRow, tick: int, request: StartRequest | _Skip
) -> None:
    """Starts the tick's run and notes it in `row`, or notes why there is none."""
    if isinstance(request, _Skip):
        row.note_skip(tick, request.reason, broken=request.broken)
        return
    try:
        accepted = _start(db, request)
    except starts.KeyHeld as held:
        assert held.holder is not None  # Only a caller's transaction can fail to see it.
        job, when = request.shared["job"], f"{instant(tick):%Y-%m-%d %H:%M:%S} UTC"
        note = f"The tick of {job} at {when} was skipped, because this run has its key."
        transitions.log(db, held.holder, "tick_skipped", by="cron", note=note)
        row.note_skip(tick, f"run {held.holder.id} had its key")
    except QueueFull:
        row.note_skip(tick, _BACKLOG_FULL)
    else:
        run_id = request.items[0]["id"] if isinstance(accepted, int) else accepted[0].id
        row.note_run(run_id, row.last_run and db.value(_status(db.dialect), of=row.last_run))
        row.clear_fault()


@built_once
def _status(dialect: Dialect) -> sa.Executable:
    return sa.select(runs.c.status).where(runs.c.id == text_param("of"))


def _start(db: StoreConnection, request: StartRequest) -> starts.Accepted:
    if request.max_pending is None or request.if_running == "refuse":
        return starts.record(db, request)
    # Such a start learns only after its writes that the backlog is full.
    db.sql("SAVEPOINT tenure_tick")
    counted = len(db.metrics)
    try:
        return starts.record(db, request)
    except QueueFull:
        db.sql("ROLLBACK TO SAVEPOINT tenure_tick")
        del db.metrics[counted:]
        raise


def log_once(
    db: StoreConnection, run_id: str, kind: str, by: str | None = None, note: str | None = None
) -> bool:
    """Adds an event to a run's history, unless it has one of that kind. True if it did."""
    run = rows.lock(db, run_id)
    if db.row(sa.select(events.c.seq).where(events.c.run_id == run_id, events.c.kind == kind)):
        return False
    transitions.log(db, run, kind, by=by, note=note)
    return True


# Ticks that are left to a runner


def hidden_jobs(registry: Registry) -> dict[str, Declaration]:
    return {
        hidden_runs.job_name("tick", name): declaration()
        for name, job in registry.declared.items()
        if needs_runner(registry, job)
    }


@functools.cache
def declaration() -> Declaration:
    options: JobOptions = {"retries": 10, "isolate": False, "on_interrupt": "resume"}
    return Declaration(_fire_in_runner, options, "tick")


def _has_no_room(db: StoreConnection, job: Declaration, stored: ScheduleRow | None) -> bool:
    """Counts each tick that waits for a runner as the run that it is about to become."""
    if job.max_pending is None:
        return False
    options: StartOptions = json.loads(stored.options or "{}") if stored else {}
    keyed = job.key is not None or options.get("key") is not None
    if keyed and options.get("if_running", job.if_running) != "queue":
        return False  # The key keeps these ticks from piling up as runs.
    jobs = [*job.names, *(hidden_runs.job_name("tick", name) for name in job.names)]
    most: int = job.max_pending
    return reads.count(db, [Status.PENDING], jobs, cap=most) >= most


def _leave_to_runner(
    db: StoreConnection, job: Declaration, tick: int, stored: ScheduleRow | None
) -> None:
    args = {"job": job.name, "tick": tick, "schedule": stored.id if stored else None}
    queue = (stored and stored.queue) or job.queue
    shared = placement(hidden_runs.job_name("tick", job.name), queue, 0) | _HIDDEN_RUN
    inserts.insert(db, StartRequest(shared, [{"id": new_ids(1)[0], "args": compact(args)}]))


def _fire_in_runner(ctx: Any, job: str, tick: int, schedule: str | None) -> None:
    attempt = current_attempt.get()
    registry, database = attempt.runtime.registry, attempt.runtime.database
    declared, stored = attempt.read(_look_up, registry, job, schedule)
    if declared is None:
        return
    request: StartRequest | _Skip
    if ctx.attempt > _TRIES:
        # Code that ignores its budget takes the runner down with it at every try.
        request = _fault(schedule or job, TimeoutError(f"It was cut short {_TRIES} times."))
    else:
        try:
            with ctx.stage("tick", budget=BUDGET):
                request = _request(registry, declared, tick, stored)
        except StageTimeout as error:
            request = _fault(schedule or job, error)

    def record_once(db: StoreConnection) -> None:
        if fence.check(db, attempt.id) and log_once(db, attempt.id[0], "fired"):
            _record_late(db, attempt.id[0], declared, schedule, tick, request)

    def write() -> None:
        # Under the attempt's lock, so that the transaction can be ended if this runner freezes.
        with database.using_options(QueryOptions(attempt.lock_name, lock_wait=1)):
            database.write(record_once)

    attempt.persist(write)


def _look_up(
    db: StoreConnection, registry: Registry, job: str, stored_id: str | None
) -> tuple[Declaration | None, ScheduleRow | None]:
    """The tick's job and schedule. The job is `None` if the schedule has since gone or moved."""
    if stored_id is None:
        return registry.declared[job], None
    stored = table.find(db, "stored", stored_id)
    return registry.declared.get(stored.job) if stored else None, stored


def _record_late(
    db: StoreConnection,
    hidden_id: str,
    job: Declaration,
    stored_id: str | None,
    tick: int,
    request: StartRequest | _Skip,
) -> None:
    ids = job.names if stored_id is None else [stored_id]
    row = table.lock_one(db, "code" if stored_id is None else "stored", ids)
    if row is None or row.paused:
        return
    if isinstance(request, _Skip) or not _overlapped_last_run(db, hidden_id, row, tick, request):
        _record(db, row, tick, request)
    table.write_one(db, row, ids)


def _overlapped_last_run(
    db: StoreConnection, hidden_id: str, row: ScheduleRow, tick: int, request: StartRequest
) -> bool:
    """Whether the last run would have refused or absorbed this tick, had it been fired on time.

    A hidden run may have waited long, for a slot or in a paused queue. Without this check, each
    tick of that wait would find the key free in its turn, and make a run.
    """
    found = {run.id: run for run in rows.read_many(db, [hidden_id, row.last_run or hidden_id])}
    fired_at, last = found[hidden_id].created_at, found.get(row.last_run or "")
    if last is None or [last.key_hash] != request.column("key_hash"):
        return False
    if request.if_running in FOLLOWING:
        return last.started_at is not None and last.created_at > fired_at
    had_key = (last.finished_at or 0) > fired_at
    if had_key and request.if_running == "refuse":
        row.note_skip(tick, f"run {last.id} had its key")
    return had_key and request.if_running in ("refuse", "join")


# Stranded ticks: a deploy has removed the hook or key function that they were waiting for


def stranded(db: StoreConnection, jobs: Collection[str], queues: Collection[str]) -> list[str]:
    """Some hidden runs for ticks of these jobs that no live worker takes, oldest first."""
    names = [hidden_runs.job_name("tick", job) for job in jobs]
    query = sa.select(runs.c.id, runs.c.job, runs.c.queue)
    query = query.where(runs.c.status == Status.PENDING, runs.c.job.in_(names))
    query = query.where(runs.c.queue.in_(queues)) if queues else query
    query = query.order_by(runs.c.job, runs.c.due_at).limit(_STRANDED_AT_ONCE)
    found = db.rows(db.dialect.by_index(query, runs, "tenure_runs_status"))
    live = workers.statuses(db) if found else []
    return [id for id, job, queue in found if not any(each.serves(job, queue) for each in live)]


def fire_stranded(db: StoreConnection, registry: Registry, hidden_id: str) -> None:
    """Cancels a pending hidden run, and fires its tick if the run has not."""
    locked = rows.lock_many(db, [hidden_id], wait=False)
    if not locked or locked[0].status != Status.PENDING:
        return
    args = json.loads(db.value(sa.select(runs.c.args).where(runs.c.id == hidden_id)))
    unfired, now = log_once(db, hidden_id, "fired"), db.now()
    transitions.apply(db, cancels.request(db, locked, CANCEL_ASKED, "cron", None, now), now)
    job, stored = _look_up(db, registry, args["job"], args["schedule"])
    if not unfired or job is None:
        return
    if needs_runner(registry, job):  # The schedule has been given to another job.
        _leave_to_runner(db, job, args["tick"], stored)
    else:
        request = _request(registry, job, args["tick"], stored)
        _record_late(db, hidden_id, job, args["schedule"], args["tick"], request)
