"""What a principal may do with schedules. Each function asks `authorize` about the job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from starlette.concurrency import run_in_threadpool

from tenure._api import schedule as schedule_api
from tenure._api.app import App
from tenure._api.job import Job
from tenure._api.run import Run
from tenure._api.schedule import Schedule, ScheduleDetails, details, row_of, schedule_of
from tenure._features.schedules import editing
from tenure._model.states import FOLLOWING
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.requests import Call
from tenure._runs.starting.starter import starter_of
from tenure._util.text import digest
from tenure._web.auth.access import Access
from tenure._web.problems import Problem
from tenure._web.request_context import RequestContext
from tenure.errors import NotFound


async def page(
    context: RequestContext, *, limit: int, **filters: Any
) -> tuple[list[ScheduleDetails], str | None]:
    """The schedules that the principal may manage, and the `after` of the next page, if any."""
    await context.require("schedule")
    found = await run_in_threadpool(context.app.schedules, limit=limit + 1, **filters)
    after = found[limit - 1].id if len(found) > limit else None
    allowed = await context.authorizer.filter(found[:limit], lambda s: _question(context, s.job))
    return await shown(context, allowed), after


async def get(context: RequestContext, id: str) -> Schedule:
    await context.require("schedule")
    schedule = await run_in_threadpool(context.app.get_schedule, id)
    await _require(context, schedule.job)
    return schedule


async def save(
    context: RequestContext,
    id: str,
    job_name: str,
    cron: str,
    timezone: str,
    args: Mapping[str, Any],
    owner: str | None = None,
    if_revision: str | None = None,
) -> Schedule:
    """A request cannot give start options, so a schedule keeps its own unless its job changes."""
    await context.require("schedule")
    job = context.job(job_name)
    await _require(context, job.name)
    await context.require_start(job, ((), args))
    old = await run_in_threadpool(_find, context.app, id)
    if old is not None:
        await _require(context, old.job)
    if old is not None and old.job == job.name:
        job, _ = await run_in_threadpool(_job_and_call, old)
    elif owner is None:
        owner = context.name
    starter = starter_of(job.using(owner=owner))
    if not context.principal.operator:
        if owner not in (None, context.name, old and old.owner):
            raise Problem(403, "forbidden", "Only an operator may name another owner.")
        # No rule can be asked at a tick, which might then cancel or displace anyone's run.
        if starter.options.get("if_running", starter.declaration.if_running) in FOLLOWING:
            raise Problem(
                403, "forbidden", "Only an operator may schedule a job that replaces runs."
            )
    row = await run_in_threadpool(
        editing.save, starter, id, cron, timezone, args, by=context.name, if_revision=if_revision
    )
    return schedule_of(starter.runtime, row)


async def set_paused(context: RequestContext, id: str, paused: bool) -> Schedule:
    return await run_in_threadpool(
        schedule_api.set_paused, await get(context, id), paused, context.name
    )


async def delete(context: RequestContext, id: str) -> None:
    await run_in_threadpool((await get(context, id)).delete)


async def start(context: RequestContext, id: str, request_id: str | None = None) -> Run[Any] | None:
    """Starts the schedule's run now. Returns `None` if the principal may not read that run."""
    schedule, runtime = await get(context, id), context.runtime
    job, call = await run_in_threadpool(_job_and_call, schedule)
    await context.require_start(job, call)
    # The run belongs to the schedule's owner, so this id must differ from all of the owner's own.
    request_id = request_id and digest("schedule", id, context.name, request_id)
    run = await context.start_permitted(job.using(request_id=request_id), call)
    await run_in_threadpool(editing.note_start, runtime, row_of(schedule), run.id, context.name)
    return run if await context.readable([run]) else None


async def shown(context: RequestContext, found: Sequence[Schedule]) -> list[ScheduleDetails]:
    """The schedules' details, without the ids of runs that the principal may not read."""
    all_details = [details(schedule) for schedule in found]
    if context.principal.operator and not context.authorizer.has_rule:
        return all_details
    ids = [schedule.last_run for schedule in found if schedule.last_run]
    readable = {run.id for run in await context.runs_by_id(ids)}
    return [
        replace(
            each,
            last_run=each.last_run if each.last_run in readable else None,
            skip_reason=each.skip_reason if context.principal.operator else None,
        )
        for each in all_details
    ]


def _find(app: App, id: str) -> Schedule | None:
    try:
        return app.get_schedule(id)
    except NotFound:
        return None


def _job_and_call(schedule: Schedule) -> tuple[Job[..., Any], Call]:
    starter, call = editing.what_to_start(runtime_of(schedule), row_of(schedule))
    return Job(starter), call


async def _require(context: RequestContext, job: str) -> None:
    if not await context.authorizer.allows(_question(context, job)):
        raise Problem(403, "forbidden", "You do not have the permission `schedule` for this job.")


def _question(context: RequestContext, job: str) -> Access:
    principal = context.principal
    return Access(principal=principal, action="schedule", job=job, default=principal.operator)
