"""Failures, grouped by job and by kind of error, and the form that reruns a group."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Response
from starlette.concurrency import run_in_threadpool

from tenure._api.app import App
from tenure._api.run import Run
from tenure._api.run_json import format_before, parse_time
from tenure._api.selection import bulk_of
from tenure._features.monitoring import failures, overview
from tenure._features.monitoring.failures import Group, GroupKey
from tenure._runs.runtime import runtime_of
from tenure._web import bulk
from tenure._web.auth.access import about_run
from tenure._web.panel import bulk_pages
from tenure._web.panel.pages import page
from tenure._web.panel.run_list import PAGE, causes
from tenure._web.request_context import Authenticated, RequestContext

SHOWN = 100

Hours = Annotated[int, Query(ge=0, le=24 * 365)]
"""How far back to look. 0 is as far as runs are kept."""

router = APIRouter()


async def _key(job: str, kind: str, variant: str | None = None) -> GroupKey:
    return GroupKey(job, kind, variant)


Key = Annotated[GroupKey, Depends(_key)]


@router.get("/failures")
async def failures_page(context: Authenticated, hours: Hours = 24) -> Response:
    await context.require("monitor")
    now = await context.now()
    groups = await visible_groups(context, since(now, hours))
    shown, more = groups[:SHOWN], len(groups[SHOWN:])
    return await page(context, "failures", groups=shown, more=more, hours=hours, now=now)


@router.get("/failures/group")
async def group_page(context: Authenticated, key: Key, hours: Hours = 24) -> Response:
    await context.require("monitor")
    now = await context.now()
    first = since(now, hours)
    found = await run_in_threadpool(failures.group, context.runtime, key, first)
    group = next(iter(await _visible(context, [found] if found else [])), None)
    members, more = await run_in_threadpool(
        failures.members, context.runtime, key, first, None, failures.COUNT_CAP
    )
    members = await context.readable(members) if group else []
    runs, report = members[:PAGE], bulk.Report()
    may = await context.allowed(None, "bulk")
    # One count serves both buttons: running again and continuing take the same runs here.
    counted = members if may and not more else []
    chosen = await bulk_pages.foresee(context, bulk_pages.CHOICES["rerun"], counted, report)
    return await page(
        context,
        "failure_group",
        key=key,
        group=group,
        runs=runs,
        causes=await causes(context, runs),
        hours=hours,
        # Fixed now, so that a rerun which fails too is not counted among the next runs.
        period={"since": format_before(first) if first else "", "until": format_before(now)},
        count=len(chosen),
        counted=bulk_pages.counted_fields(chosen, report, now),
        too_many=bool(more),
        report=report,
        may=may,
        now=now,
    )


@router.get("/failures/rerun")
async def confirm_rerun(
    context: Authenticated, key: Key, do: Literal["rerun", "continue"], before: str = ""
) -> Response:
    """Counts the runs to rerun, for a group that is too large to count on its own page."""
    await context.require("bulk")
    query = context.request.query_params
    first = parse_time(query["since"], "since") if query.get("since") else None
    asked = context.app, key, first, parse_time(query.get("until", ""), "until")
    found: list[Run[Any]] = []
    position: str | None = before
    while position is not None and (room := overview.COUNT_CAP - len(found)):
        runs, position = await run_in_threadpool(_next_to_rerun, *asked, position, room)
        found += await context.readable(runs)
    rest = position and urlencode({**query, "before": position})
    return await bulk_pages.confirm(context, do, found, rest=rest)


def _next_to_rerun(
    app: App, key: GroupKey, first: datetime | None, until: datetime, position: str, size: int
) -> tuple[list[Run[Any]], str | None]:
    """Up to `size` runs of a group, and the position from which the next ones go on.

    A larger group is taken in the two passes of a `Walk`. The position ends in `/down` once the
    first pass has met runs that queue, and in `/up` during the second pass.
    """
    cursor, _, way = position.partition("/")
    upward = way == "up"
    runs, rest = failures.members(
        runtime_of(app), key, first, until, size, cursor or None, earliest_first=upward
    )
    if not position and rest is None:
        return runs, None
    queueing = bulk_of(app, before=until).walk(keep_order=True).queueing(runs)
    runs = [run for run in runs if (run.id in queueing) == upward]
    if upward:
        return runs, rest and f"{rest}/up"
    if way or queueing:
        return runs, f"{rest}/down" if rest else "/up"
    return runs, rest


def since(now: datetime, hours: int) -> datetime | None:
    """When the period began. Like the overview's sums, it is whole minutes, up to this one."""
    first = now.replace(second=0, microsecond=0) - timedelta(hours=hours, minutes=-1)
    return first if hours else None


async def visible_groups(context: RequestContext, first: datetime | None) -> list[Group]:
    found = await run_in_threadpool(failures.groups, context.runtime, first)
    return await _visible(context, found)


async def _visible(context: RequestContext, groups: list[Group]) -> list[Group]:
    """A group shows its latest run's cause, so it needs `read` and `diagnostics` on that run."""
    actions: Any = ("read", "diagnostics")
    questions = [about_run(context.principal, a, group.latest) for group in groups for a in actions]
    answers = await context.authorizer.answers(questions)
    return [group for i, group in enumerate(groups) if answers[2 * i] and answers[2 * i + 1]]
