"""What a principal may do with schedules. Each function asks `authorize` about the job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._api.schedule import Schedule
from tenure._features.schedules import overview
from tenure._features.schedules.overview import ScheduleDetails
from tenure._util.text import digest
from tenure._web.auth.access import Access
from tenure._web.problems import Problem
from tenure._web.request_context import RequestContext


async def page(
    context: RequestContext, *, limit: int, **filters: Any
) -> tuple[list[ScheduleDetails], str | None]:
    """Those that the principal may manage, and the `after` of the next page if there is one."""
    await context.require("schedule")
    found = await run_in_threadpool(context.app.schedules, limit=limit + 1, **filters)
    after = found[limit - 1].id if len(found) > limit else None
    answers = await context.authorizer.answers([_question(context, s.job) for s in found[:limit]])
    allowed = [schedule for schedule, yes in zip(found, answers, strict=False) if yes]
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
) -> Schedule:
    """A schedule that stays with its job keeps its options, which a request cannot give."""
    await context.require("schedule")
    job = context.job(job_name)
    await _require(context, job.name)
    await context.require_start(job, ((), args))
    old = await run_in_threadpool(overview.find, context.app, id)
    if old is not None:
        await _require(context, old.job)
    if old is not None and old.job == job.name:
        job, _ = await run_in_threadpool(old._job_and_call)
    elif owner is None:
        owner = context.name
    job = job.using(owner=owner)
    if not context.principal.operator:
        if owner not in (None, context.name, old and old.owner):
            raise Problem(403, "forbidden", "Only an operator may name another owner.")
        # No rule can be asked at a tick, which might then cancel or displace anyone's run.
        if overview.displaces_runs(job):
            raise Problem(
                403, "forbidden", "Only an operator may schedule a job that replaces runs."
            )
    return await run_in_threadpool(overview.save, job, id, cron, timezone, args, context.name)


async def set_paused(context: RequestContext, id: str, paused: bool) -> Schedule:
    return await run_in_threadpool((await get(context, id))._set_paused, paused, context.name)


async def delete(context: RequestContext, id: str) -> None:
    await run_in_threadpool((await get(context, id)).delete)


async def start(context: RequestContext, id: str, request_id: str | None = None) -> Run[Any] | None:
    """The run, or `None` if the principal may not read it."""
    job, call = await run_in_threadpool((await get(context, id))._job_and_call)
    await context.require_start(job, call)
    # The run has the schedule's owner, whose own requests this one must not be taken for.
    request_id = request_id and digest("schedule", id, context.name, request_id)
    run = await context.start_permitted(job.using(request_id=request_id), call)
    await run_in_threadpool(overview.sign_start, run, id, context.name)
    return run if await context.readable([run]) else None


async def shown(context: RequestContext, found: Sequence[Schedule]) -> list[ScheduleDetails]:
    """Without the ids of runs that the principal may not read."""
    all_details = [overview.details(schedule) for schedule in found]
    if context.principal.operator and not context.authorizer.has_rule:
        return all_details
    ids = [schedule.last_run for schedule in found if schedule.last_run]
    last_runs = await run_in_threadpool(run_reads.get_many, context.app, ids)
    readable = {run.id for run in await context.readable([*last_runs.values()])}
    return [
        replace(
            each,
            last_run=each.last_run if each.last_run in readable else None,
            skip_reason=each.skip_reason if context.principal.operator else None,
        )
        for each in all_details
    ]


async def _require(context: RequestContext, job: str) -> None:
    if not (await context.authorizer.answers([_question(context, job)]))[0]:
        raise Problem(403, "forbidden", "You do not have the permission `schedule` for this job.")


def _question(context: RequestContext, job: str) -> Access:
    principal = context.principal
    return Access(principal=principal, action="schedule", job=job, default=principal.operator)
