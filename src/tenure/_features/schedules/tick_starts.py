"""Recording the run of a tick, or the hidden run that will."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import events, runs
from tenure._features.schedules.ticks import BACKLOG_FULL, TickLog
from tenure._model.attempts import AttemptId
from tenure._model.hidden_runs import tick_job
from tenure._model.ids import new_ids
from tenure._model.reports import Keep
from tenure._model.start_request import StartRequest, placement, retention
from tenure._model.states import CANCEL_ASKED, FOLLOWING, Status
from tenure._model.values.stored_json import compact
from tenure._runs import fence, rows, workers
from tenure._runs.ending import cancels, transitions
from tenure._runs.reading import reads
from tenure._runs.starting import inserts, starts
from tenure._util.units import instant
from tenure.errors import QueueFull

_SETTINGS = retention(Keep(status=86400)) | {"on_interrupt": "resume"}
_STRANDED_AT_ONCE = 1_000


def record(db: StoreConnection, request: StartRequest, tick: int, log: TickLog) -> None:
    """Notes in `log` the run that stands for the tick, or why there is none."""
    try:
        accepted = _start(db, request)
    except starts.KeyHeld as held:
        assert held.holder is not None  # Only a caller's transaction can fail to see it.
        job, when = request.shared["job"], f"{instant(tick):%Y-%m-%d %H:%M:%S} UTC"
        note = f"The tick of {job} at {when} was skipped, because this run has its key."
        transitions.log(db, held.holder, "tick_skipped", by="cron", note=note)
        log.note_skip(tick, f"run {held.holder.id} had its key")
    except QueueFull:
        log.note_skip(tick, BACKLOG_FULL)
    else:
        run_id = request.items[0]["id"] if isinstance(accepted, int) else accepted[0].id
        log.note_run(run_id, log.last_run and db.value(_status(db.dialect), of=log.last_run))


def record_late(
    db: StoreConnection, request: StartRequest, tick: int, log: TickLog, hidden_id: str
) -> None:
    """`record`, for a hidden run, which may have waited long for a slot or in a paused queue.

    The tick meets the schedule's last run as it would have when the supervisor fired it. Otherwise
    each tick of that wait would find the key free in its turn, and make a run.
    """
    found = {run.id: run for run in rows.read_many(db, [hidden_id, log.last_run or hidden_id])}
    fired_at, last = found[hidden_id].created_at, found.get(log.last_run or "")
    if last and [last.key_hash] == request.column("key_hash"):
        had_key = (last.finished_at or 0) > fired_at
        if had_key and request.if_running == "refuse":
            log.note_skip(tick, f"run {last.id} had its key")
            return
        if had_key and request.if_running == "join":
            return
        if request.if_running in FOLLOWING and last.started_at and last.created_at > fired_at:
            return  # It would have been that run's tick too.
    record(db, request, tick, log)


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


def leave_to_runner(db: StoreConnection, job: str, queue: str, args: dict[str, Any]) -> None:
    item = {"id": new_ids(1)[0], "args": compact(args)}
    inserts.insert(db, StartRequest(placement(tick_job(job), queue, 0) | _SETTINGS, [item]))


def backlog_is_full(db: StoreConnection, names: Sequence[str], most: int) -> bool:
    """Counts each tick that waits for a runner as the run that it is about to become."""
    jobs = [*names, *map(tick_job, names)]
    return reads.count(db, [Status.PENDING], jobs, cap=most) >= most


def stranded(db: StoreConnection, jobs: Collection[str], queues: Collection[str]) -> list[str]:
    """Some hidden runs for ticks of these jobs that no live worker takes, oldest first."""
    query = sa.select(runs.c.id, runs.c.job, runs.c.queue).where(
        runs.c.status == Status.PENDING, runs.c.job.in_([tick_job(job) for job in jobs])
    )
    query = query.where(runs.c.queue.in_(queues)) if queues else query
    query = query.order_by(runs.c.job, runs.c.due_at).limit(_STRANDED_AT_ONCE)
    found = db.rows(db.dialect.by_index(query, runs, "tenure_runs_status"))
    live = workers.statuses(db, calm=math.inf) if found else []
    return [id for id, job, queue in found if not any(each.serves(job, queue) for each in live)]


def take_over(db: StoreConnection, run_id: str) -> dict[str, Any] | None:
    """Ends a pending hidden run. Returns its arguments, if its tick has yet to be fired."""
    locked = rows.lock_many(db, [run_id], wait=False)
    if not locked or locked[0].status != Status.PENDING:
        return None
    args: dict[str, Any] = json.loads(db.value(sa.select(runs.c.args).where(runs.c.id == run_id)))
    unfired, now = _log_once(db, run_id, "fired"), db.now()
    transitions.apply(db, cancels.request(db, locked, CANCEL_ASKED, "cron", None, now), now)
    return args if unfired else None


def take_turn(db: StoreConnection, attempt: AttemptId) -> bool:
    """True in just one committed transaction of a hidden run, however often that run is tried."""
    return fence.check(db, attempt) and _log_once(db, attempt[0], "fired")


def sign_start(db: StoreConnection, run_id: str, schedule_id: str, by: str) -> None:
    """Records who started a schedule's run by hand, since the run's owner is the schedule's."""
    _log_once(db, run_id, "started_by", by, f"From the schedule {schedule_id}")


def _log_once(
    db: StoreConnection, run_id: str, kind: str, by: str | None = None, note: str | None = None
) -> bool:
    run = rows.lock(db, run_id)
    if db.row(sa.select(events.c.seq).where(events.c.run_id == run_id, events.c.kind == kind)):
        return False
    transitions.log(db, run, kind, by=by, note=note)
    return True
