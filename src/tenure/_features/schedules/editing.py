"""What callers do with schedules: save, find, list, pause, and start one by hand."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from tenure._db.connection import StoreConnection
from tenure._db.schema import SCHEDULE_IS_LISTED, schedules
from tenure._features.schedules import firing, table
from tenure._features.schedules.table import ScheduleRow, parse_cron, tick_after
from tenure._model import hidden_runs, start_options
from tenure._model.cron import CronExpression
from tenure._model.ids import new_ids
from tenure._model.values import codec
from tenure._runs import rows
from tenure._runs.registry import Registry
from tenure._runs.runtime import Runtime
from tenure._runs.starting import requests
from tenure._runs.starting.starter import Starter
from tenure._util.logs import log
from tenure._util.text import KEY_LIMIT, checked
from tenure._util.units import instant
from tenure.errors import Busy, DatabaseUnavailable, InvalidArguments, InvalidTransition, NotFound

ABSENT = ""
"""The revision of a schedule that does not exist."""

_DEFINITION = ("job", "expression", "timezone", "owner", "queue", "args", "meta", "options")


class ScheduleChanged(InvalidTransition):
    """A save was refused, because the schedule is no longer as the caller read it."""

    def __init__(self, id: str, current: ScheduleRow | None) -> None:
        done = "deleted" if current is None else "saved"
        by = f" by {current.changed_by}" if current and current.changed_by else ""
        super().__init__(f"The schedule {id!r} was {done}{by} since you read it. Read it again.")
        self.current = current


def declared_in_code(id: str, done: str) -> InvalidArguments:
    return InvalidArguments(
        f"The schedule {id!r} is declared in code, so it cannot be {done}. Pause it, or change "
        "the job's `cron`."
    )


# Saving


def save(
    starter: Starter,
    id: str,
    cron: str,
    timezone: str,
    args: Mapping[str, Any] | None,
    *,
    connection: object = None,
    by: str | None = None,
    if_revision: str | None = None,
) -> ScheduleRow:
    """Creates or replaces a stored schedule. Replacing keeps its past ticks and its pause.

    With `if_revision`, it raises `ScheduleChanged` unless the schedule still has that revision, or
    is already as this save would leave it.
    """
    runtime, options = starter.runtime, dict(start_options.for_schedule(starter.options))
    meta: Any = options.pop("meta", None)
    new = ScheduleRow(
        id=checked(id, "A schedule's id"),
        source="stored",
        job=starter.name,
        expression=checked(cron, "cron", KEY_LIMIT),
        timezone=checked(timezone, "timezone"),
        owner=starter.options.get("owner"),
        queue=starter.options.get("queue"),
        args=_checked_arguments(starter, {} if args is None else args),
        meta=codec.dump(dict(sorted(meta.items()))) if meta else None,
        options=json.dumps(options, sort_keys=True),
        revision=new_ids(1)[0],
        changed_by=by,
    )
    checked_cron(new.expression, new.timezone)
    namesake = runtime.registry.declared.get(new.id)

    def unchanged(db: StoreConnection) -> ScheduleRow | None:
        if (old := table.find(db, "stored", new.id)) is not None:
            return old if _same_definition(old, new) else None
        in_code = table.find(db, "code", new.id)
        if (namesake and namesake.schedule) or (in_code and in_code.in_force):
            raise declared_in_code(new.id, "replaced")
        return None

    # An app may save all its schedules at every start. That writes nothing, and locks nothing.
    row, database = runtime.read_in(connection, unchanged), runtime.database
    # The caller's snapshot may hide a later edit, so a connection of our own looks too. On SQLite
    # the caller's transaction may hold the only copy of the tables, and the write looks instead.
    may_be_stale = row is not None and runtime.borrow(connection) is not None
    if may_be_stale and (database.dialect.one_writer or not database.read(unchanged)):
        row = None
    return row or runtime.write_in(connection, lambda db: _write(db, new, if_revision))


def _write(db: StoreConnection, new: ScheduleRow, if_revision: str | None) -> ScheduleRow:
    db.require_room(f"{new.args}{new.meta or ''}")
    cron = parse_cron(new.expression, new.timezone)
    if if_revision in (None, ABSENT):
        new.since = db.now()
        new.next_tick = tick_after(cron, new.since)
        row = table.lock_or_add(db, new, [new.id])
    elif found := table.lock_one(db, "stored", [new.id]):
        row = found
    else:
        raise ScheduleChanged(new.id, None)
    _tell_schedulers(db)
    if _same_definition(row, new):
        return row
    if if_revision not in (None, row.revision):
        raise ScheduleChanged(new.id, row)
    if (row.expression, row.timezone) != (new.expression, new.timezone):
        row.since = now = db.now()
        # A tick that is due already stays owed, so that an edit loses none.
        if row.next_tick is not None and row.next_tick > now:
            row.plan_next_tick(cron, now)
    for name in (*_DEFINITION, "revision", "changed_by"):
        setattr(row, name, getattr(new, name))
    row.clear_fault()
    table.write(db, [row], whole=True)
    return row


def _tell_schedulers(db: StoreConnection) -> None:
    """Notifies the schedulers, since one that listens for notifications rarely polls."""
    db.wakeups.update([(hidden_runs.job_name("tick", ""), "", True)])


def _same_definition(one: ScheduleRow, other: ScheduleRow) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in _DEFINITION)


def checked_cron(expression: str, timezone: str) -> CronExpression:
    try:
        return parse_cron(expression, timezone)
    except ValueError as error:
        raise InvalidArguments(str(error)) from None


def _checked_arguments(starter: Starter, args: Mapping[str, Any]) -> str:
    """Builds the request that a tick would, to find what would refuse it. No hook is called."""
    registry = copy.copy(starter.runtime.registry)
    registry.on_start = []
    details = starter.declaration, starter.shared, starter.options, [((), args)]
    return requests.for_calls(registry, "tick", *details).column("args")[0]


# Finding


def get(db: StoreConnection, registry: Registry, id: str) -> ScheduleRow:
    """A stored schedule hides one in code that has the same id."""
    if row := table.find(db, "stored", id) or _in_code(db, registry).get(id):
        return row
    raise table.no_such_schedule(id)


def page(
    db: StoreConnection,
    registry: Registry,
    jobs: Collection[str] | None,
    owner: str | None,
    after: str,
    limit: int,
) -> list[ScheduleRow]:
    found = {} if owner else _in_code(db, registry)
    found = {id: row for id, row in found.items() if id > after and (not jobs or id in jobs)}
    conditions = [table.IS_STORED, schedules.c.id > after]
    if jobs is not None:
        conditions.append(schedules.c.job.in_(jobs))
    if owner is not None:
        conditions.append(schedules.c.owner == owner)
    found |= {row.id: row for row in table.select(db, *conditions, limit=limit)}
    return [found[id] for id in sorted(found)[:limit]]


def _in_code(db: StoreConnection, registry: Registry) -> dict[str, ScheduleRow]:
    """The schedules in code that workers have recorded, and this app's that none has seen yet."""
    recorded = {row.id: row for row in table.select(db, table.IS_IN_CODE)}
    found = {id: row for id, row in recorded.items() if row.in_force and row.job == id}
    for job in registry.declared.values():
        if job.schedule and job.name not in found:
            row = found[job.name] = table.new_in_code(job.name, job.schedule, db.now())
            if old := recorded.get(job.name):
                row.last_run, row.failed_before = old.last_run, old.failed_before
                row.next_tick = None if old.paused else row.next_tick
    return found


@dataclass(frozen=True)
class InCode:
    """A schedule in code, as `tenure stats` shows it."""

    job: str
    expression: str
    timezone: str
    last_tick: datetime | None
    next_tick: datetime | None
    last_run: str | None
    skipped: int
    last_skipped: datetime | None
    skip_reason: str | None
    paused: bool


def recorded_in_code(db: StoreConnection) -> list[InCode]:
    """The schedules that workers have found in their code, by job."""
    return [
        InCode(
            row.job,
            row.expression,
            row.timezone,
            instant(row.last_tick) if row.last_tick else None,
            instant(row.next_tick) if row.next_tick else None,
            row.last_run,
            row.skipped,
            instant(row.last_skipped) if row.last_skipped else None,
            row.skip_reason,
            row.paused,
        )
        for row in table.select(db, table.IS_IN_CODE, SCHEDULE_IS_LISTED)
    ]


# Pausing, retiring, and starting by hand


def set_paused(
    db: StoreConnection, registry: Registry, seen: ScheduleRow, paused: bool, by: str | None
) -> ScheduleRow:
    row, ids = _lock(db, registry, seen)
    if row is None:
        raise table.no_such_schedule(seen.id)
    if paused != row.paused:
        row.changed_by, row.next_tick = by, None
        if not paused:
            row.unpaused_at = now = db.now()
            row.plan_next_tick(parse_cron(row.expression, row.timezone), now)
            _tell_schedulers(db)
        table.write_one(db, row, ids)
    return row


def forget(db: StoreConnection, job: str) -> None:
    """Retires the schedule in code of a job that no longer exists."""
    if not table.retire(db, [job]):
        raise NotFound(f"There is no schedule for the job {job!r}. `tenure stats` lists them.")


def what_to_start(
    runtime: Runtime, seen: ScheduleRow, connection: object = None
) -> tuple[Starter, requests.Call]:
    """The schedule's job with its options, and its arguments, as they are stored now."""
    if (job := runtime.registry.declared.get(seen.job)) is None:
        raise NotFound(f"This app has no job {seen.job!r}, which the schedule {seen.id!r} runs.")
    row: ScheduleRow | None = seen
    if runtime.borrow(connection) is not None:
        # `note_start` will lock the row in this transaction. A tick locks the row before it takes
        # the run's key, so the caller must do the same, or the two could deadlock.
        row, _ = runtime.write_in(connection, lambda db: _lock(db, runtime.registry, seen))
    elif not seen.in_code:
        row = runtime.database.read(table.find, "stored", seen.id)
    if row is None:
        raise table.no_such_schedule(seen.id)
    if row.job not in job.names:
        raise NotFound(f"The schedule {seen.id!r} now runs {row.job}. Read it again.")
    options, call = firing.options_and_call(row)
    return Starter(runtime, job, options), call


def note_start(
    runtime: Runtime, seen: ScheduleRow, run_id: str, by: str | None, connection: object = None
) -> None:
    """Records who started the run by hand, and makes it the schedule's last run."""
    if by is not None:
        # The run's owner is the schedule's, so only its history can say who started it.
        note = f"From the schedule {seen.id}"
        runtime.write_in(connection, lambda db: firing.log_once(db, run_id, "started_by", by, note))

    def set_last_run(db: StoreConnection) -> None:
        row, ids = _lock(db, runtime.registry, seen)
        if row is None:
            return
        found = {run.id: run for run in rows.read_many(db, [run_id, row.last_run or run_id])}
        run, last = found.get(run_id), found.get(row.last_run or "")
        # A request that is sent again returns its first run, which a later tick has superseded.
        if run and (last is None or (last.created_at, last.id) < (run.created_at, run.id)):
            row.note_run(run_id, last.status if last else None)
            table.write_one(db, row, ids)

    if runtime.borrow(connection) is not None:
        runtime.write_in(connection, set_last_run)
        return
    database = runtime.database
    try:
        with database.using_options(replace(database.query_options, lock_wait=1)):
            database.write(set_last_run)
    except (Busy, DatabaseUnavailable) as error:
        # The run is committed. An error now would make the caller start a second one.
        log.warning("Run %s is not noted as the last of schedule %r. %s", run_id, seen.id, error)


def _lock(
    db: StoreConnection, registry: Registry, seen: ScheduleRow
) -> tuple[ScheduleRow | None, Sequence[str]]:
    """Locks a schedule that the caller has read, and also returns the ids of its rows."""
    if not seen.in_code:
        return table.lock_one(db, "stored", [seen.id]), [seen.id]
    # The table knows the job's former names, even if the caller does not have the code.
    former = table.select(db, table.IS_IN_CODE, schedules.c.job == seen.id)
    job = registry.declared.get(seen.id)
    ids = sorted({seen.id, *(job.names if job else ()), *(row.id for row in former)})
    # If no worker has seen the schedule yet, it comes into force only when one does.
    new = table.new_in_code(seen.id, parse_cron(seen.expression, seen.timezone), db.now())
    return table.lock_or_add(db, replace(new, in_force=0), ids), ids
