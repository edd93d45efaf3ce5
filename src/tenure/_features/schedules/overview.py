"""Schedules, as operators see them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tenure._api.app import App
from tenure._api.job import Job
from tenure._api.run import Run
from tenure._api.schedule import Schedule
from tenure._features.monitoring import database_state
from tenure._features.schedules import declared as schedules
from tenure._features.schedules import saving, tick_starts
from tenure._features.schedules.ticks import KEEPS_FAILING
from tenure._model.cron import CronExpression
from tenure._model.states import FOLLOWING
from tenure._model.values import codec
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.starter import declaration_of, starter_of
from tenure._util.units import instant
from tenure.errors import InvalidArguments, NotFound


@dataclass(frozen=True)
class ScheduleDetails:
    """The fields of a `Schedule`, and its record, as the command line and the API give them."""

    id: str
    job: str
    cron: str
    timezone: str
    owner: str | None
    paused: bool
    next_tick: datetime | None
    last_run: str | None
    in_code: bool
    last_tick: datetime | None
    skipped: int
    skip_reason: str | None
    changed_by: str | None


def details(schedule: Schedule) -> ScheduleDetails:
    row = schedule._row
    return ScheduleDetails(
        **{name: value for name, value in vars(schedule).items() if not name.startswith("_")},
        in_code=schedule._from_code,
        last_tick=None if row.last_tick is None else instant(row.last_tick),
        skipped=row.skipped,
        skip_reason=row.skip_reason,
        changed_by=row.changed_by,
    )


def find(app: App, id: str) -> Schedule | None:
    try:
        return app.get_schedule(id)
    except NotFound:
        return None


def save(
    job: Job[..., Any], id: str, cron: str, timezone: str, args: Mapping[str, Any], by: str
) -> Schedule:
    """`job.schedule`, signed."""
    return saving.save(job, id, cron, timezone, args, None, by)


def stored_arguments(schedule: Schedule) -> dict[str, Any]:
    """Only a schedule from `get_schedule` has them: a list does not read them."""
    return dict(json.loads(codec.plain_json(getattr(schedule._row, "args", "{}"))))


def arguments_after_edit(
    old: Schedule, job: Job[..., Any], changed: Mapping[str, Any]
) -> dict[str, Any]:
    """The stored arguments that the job still takes, with `changed` in the place of some."""
    arguments, text = declaration_of(job).arguments, getattr(old._row, "args", "{}")
    try:
        kept = arguments.load(text)
    except InvalidArguments:
        # They no longer fit the job, which may be the very reason for the edit.
        kept = {
            name: v for name, v in stored_arguments(old).items() if name in arguments.parameters
        }
    return kept | dict(changed)


def is_saved_as(
    old: Schedule, job: Job[..., Any], cron: str, timezone: str, args: Mapping[str, Any]
) -> bool:
    _, text = declaration_of(job).arguments.check((), args)
    saved = old.job, old.cron, old.timezone, stored_arguments(old)
    return not old._from_code and saved == (
        job.name,
        cron,
        timezone,
        json.loads(codec.plain_json(text)),
    )


def failures_in_a_row(schedule: Schedule, last: Run[Any] | None) -> int:
    """0 unless the schedule keeps failing, and nobody has paused it or rerun its last run."""
    if last is None or last.rerun_as or schedule.paused:
        return 0
    count = schedule._row.failures_in_a_row(last.status)
    return count if count >= KEEPS_FAILING else 0


def upcoming(app: App, cron: str, timezone: str, count: int) -> list[datetime]:
    """The next ticks of a schedule that need not be saved."""
    try:
        expression = CronExpression(cron, timezone)
    except ValueError as error:
        raise InvalidArguments(str(error)) from None
    found = [database_state.now(runtime_of(app))]
    for _ in range(count):
        found.append(expression.after(found[-1]))
    return found[1:]


def displaces_runs(job: Job[..., Any]) -> bool:
    """Whether a start with the job's options may cancel or displace a run."""
    return starter_of(job).options.get("if_running", declaration_of(job).if_running) in FOLLOWING


def sign_start(run: Run[Any], schedule_id: str, by: str) -> None:
    runtime_of(run).database.write(tick_starts.sign_start, run.id, schedule_id, by)


def declared(app: App) -> list[schedules.Listed]:
    """The schedules that workers have found in their code, by job."""
    return runtime_of(app).database.read(schedules.listing)


def forget(app: App, job: str) -> None:
    """Drops the schedule of a job that no longer exists."""
    if not runtime_of(app).database.write(schedules.retire, [job]):
        raise NotFound(f"There is no schedule for the job {job!r}. `tenure stats` lists them.")
