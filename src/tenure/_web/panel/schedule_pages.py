"""The list of schedules, the form that creates or edits one, and the buttons beside each."""

import contextlib
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, available_timezones

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.app import App
from tenure._api.job import Job
from tenure._api.run import Run
from tenure._api.schedule import Schedule, row_of, schedule_of
from tenure._features.monitoring import overview
from tenure._features.schedules import editing
from tenure._features.schedules.table import KEEPS_FAILING
from tenure._runs.runtime import runtime_of
from tenure._util.text import KEY_LIMIT, NAME_LIMIT, checked, cleaned
from tenure._web import schedules
from tenure._web.panel.pages import (
    CatchRefusal,
    Fields,
    FormValues,
    Refusal,
    WrongFields,
    keep_typed,
    page,
    redirect,
    refusal_in,
)
from tenure._web.panel.typed_arguments import SavedArguments
from tenure._web.request_context import Authenticated, RequestContext
from tenure.errors import InvalidArguments, InvalidTransition, NotFound

PAGE = 100
PREVIEWED = 5

router = APIRouter()


@router.get("/schedules")
async def schedules_page(context: Authenticated, job: str = "", after: str = "") -> Response:
    await context.require("monitor")
    chosen: dict[str, Any] = {"job": job.strip() or None, "after": after or None}
    found = await run_in_threadpool(context.app.schedules, limit=PAGE + 1, **chosen)
    rows = await schedules.shown(context, found[:PAGE])
    ids = [row.last_run for row in rows if row.last_run]
    last_runs = await run_in_threadpool(run_reads.get_many, context.app, ids)
    return await page(
        context,
        "schedules",
        schedules=rows,
        last_runs=last_runs,
        failing={s.id: _failures_in_a_row(s, last_runs.get(s.last_run or "")) for s in found},
        job=job.strip(),
        after=after,
        later=found[PAGE - 1].id if len(found) > PAGE else None,
        may=await context.allowed(None, "schedule"),
        now=await context.now(),
    )


@router.get("/schedules/edit")
async def edit_page(context: Authenticated, id: str = "", job: str = "") -> Response:
    await context.require("schedule")
    if not id and not job:
        return await page(context, "schedule", job=None, jobs=context.offered())
    return await _form(context, *await _job_and_schedule(context, id, job))


@router.post("/schedules/edit")
async def save(context: Authenticated, fields: Fields, id: str = "", job: str = "") -> Response:
    await context.require("schedule")
    chosen, old = await _job_and_schedule(context, id, job)
    revision = fields.get("revision", "") if old else editing.ABSENT
    theirs = None
    with CatchRefusal(context.request, fields):
        if "preview" in fields:
            keep_typed(context.request, fields)
            ticks = await run_in_threadpool(_ticks, context.app, fields)
            return await _form(context, chosen, old, ticks)
        name, args = await run_in_threadpool(_checked, context, chosen, old, fields)
        try:
            await schedules.save(context, name, chosen.name, *_timing(fields), args, None, revision)
        except editing.ScheduleChanged as conflict:
            if old is None:
                advice = "A schedule has this name already. Type another, or edit that one."
                raise WrongFields({"name": advice}) from None
            if conflict.current is None:
                raise NotFound(f"The schedule {id!r} was deleted while you edited it.") from None
            theirs = schedule_of(context.runtime, conflict.current)
            raise InvalidTransition(
                f"{conflict.current.changed_by or 'Someone'} changed this schedule while you "
                "edited it, so nothing was saved. Saving again replaces their version with yours."
            ) from None
        return redirect(context.request, f"/schedules?{urlencode({'job': chosen.name})}")
    return await _form(context, chosen, theirs or old, [], conflict=theirs is not None)


@router.post("/schedules/{action}")
async def act_on_one(
    context: Authenticated,
    action: Literal["pause", "unpause", "start", "delete"],
    id: str,
    fields: Fields,
    job: str = "",
    after: str = "",
) -> Response:
    """`job` and `after` say which page of the list the button was on."""
    with CatchRefusal(context.request, fields):
        if action == "start":
            if run := await schedules.start(context, id, fields.get("request_id")):
                return redirect(context.request, f"/runs/{run.id}")
        elif action == "delete":
            with contextlib.suppress(NotFound):  # The second of two clicks finds it gone.
                await schedules.delete(context, id)
        else:
            await schedules.set_paused(context, id, action == "pause")
        query = urlencode([pair for pair in (("job", job), ("after", after)) if pair[1]])
        return redirect(context.request, f"/schedules?{query}".removesuffix("?"))
    return await schedules_page(context, job, after)


async def _job_and_schedule(
    context: RequestContext, id: str, job: str
) -> tuple[Job[..., Any], Schedule | None]:
    old = await schedules.get(context, id) if id else None
    if old is not None and row_of(old).in_code:
        raise InvalidArguments(f"The schedule {id!r} is declared in code. Change the job's `cron`.")
    return context.offered_job(old.job if old else job), old


async def _form(
    context: RequestContext,
    job: Job[..., Any],
    old: Schedule | None,
    ticks: list[datetime] | None = None,
    conflict: bool = False,
) -> Response:
    """With `conflict`, `old` is another person's version, which the page shows beside the form."""
    sent = refusal_in(context.request)

    def gather() -> dict[str, Any]:
        arguments = _arguments(job, old)
        saved = [("cron", old.cron), ("timezone", old.timezone), *arguments.shown] if old else []
        # Only once the person has seen the other version may their form replace it.
        revision = row_of(old).revision if old else None
        return {
            "controls": arguments.controls,
            "filled": sent if sent.values else Refusal(None, FormValues(saved)),
            "revision": sent.values.get("revision") if sent.values and not conflict else revision,
            "differences": _differences(FormValues(saved), sent.values) if conflict else None,
            "ticks": _ticks(context.app, FormValues(saved)) if old and ticks is None else ticks,
            "zones": sorted(available_timezones()),
        }

    values = await run_in_threadpool(gather)
    return await page(context, "schedule", job=job, old=old, now=await context.now(), **values)


def _arguments(job: Job[..., Any], old: Schedule | None) -> SavedArguments:
    """`old` must come from `get_schedule`, since a list of schedules does not read arguments."""
    return SavedArguments(job, row_of(old).args if old else None)


def _differences(theirs: FormValues, mine: FormValues) -> list[tuple[str, str, str]]:
    """The label, their text and this person's text, for each field in which the two differ."""

    def text(values: FormValues, name: str) -> str:
        return ", ".join(sorted(values.getlist(name))).replace("\r\n", "\n")

    names = [*theirs, *(name for name in mine if "arg." in name and name not in theirs)]
    pairs = [(name.replace("arg.", "", 1), text(theirs, name), text(mine, name)) for name in names]
    return [(label, one, other) for label, one, other in pairs if one != other]


def _timing(fields: FormValues) -> tuple[str, str]:
    return fields.get("cron", "").strip(), fields.get("timezone", "").strip() or "UTC"


def _ticks(app: App, fields: FormValues) -> list[datetime]:
    """The next ticks, in the schedule's own zone. Raises `WrongFields`."""
    cron, timezone = _timing(fields)
    errors = {}
    try:
        editing.checked_cron("* * * * *", checked(timezone, "timezone"))
    except InvalidArguments:
        errors["timezone"], timezone = "Type a time zone, such as UTC or Europe/Madrid.", "UTC"
    try:
        expression = editing.checked_cron(checked(cron, "cron", KEY_LIMIT), timezone)
    except InvalidArguments as error:
        advice = "Type minute, hour, day, month and weekday, such as 0 3 * * *."
        errors["cron"] = f"{cleaned(str(error), 300)} {advice}" if cron else advice
    if errors:
        raise WrongFields(errors)
    moments = [overview.now(runtime_of(app))]
    for _ in range(PREVIEWED):
        moments.append(expression.after(moments[-1]))
    return [tick.astimezone(ZoneInfo(timezone)) for tick in moments[1:]]


def _checked(
    context: RequestContext, job: Job[..., Any], old: Schedule | None, fields: FormValues
) -> tuple[str, dict[str, Any]]:
    """The schedule's id and its arguments. Raises `WrongFields`, with every field that is wrong."""
    errors: dict[str, str] = {}
    name = old.id if old else fields.get("name", "").strip()
    args: dict[str, Any] = {}
    try:
        checked(name, "id")
    except InvalidArguments:
        errors["name"] = f"Type a name of at most {NAME_LIMIT} characters."
    try:
        _ticks(context.app, fields)
    except WrongFields as wrong:
        errors |= wrong.errors
    try:
        args = _arguments(job, old).read(fields)
    except WrongFields as wrong:
        errors |= wrong.errors
    if errors:
        raise WrongFields(errors)
    return name, args


def _failures_in_a_row(schedule: Schedule, last: Run[Any] | None) -> int:
    """The count to warn of. It is 0 if it is low, the schedule is paused, or `last` was rerun."""
    if last is None or last.rerun_as or schedule.paused:
        return 0
    count = row_of(schedule).failures_in_a_row(last.status)
    return count if count >= KEEPS_FAILING else 0
