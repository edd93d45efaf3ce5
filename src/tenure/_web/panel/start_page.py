"""The page that starts a run: a list of jobs, or the form of one."""

from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api.job import Job
from tenure._web.panel import typed_arguments
from tenure._web.panel.controls import controls_of
from tenure._web.panel.pages import Fields, or_again, page, redirect
from tenure._web.problems import Problem
from tenure._web.request_context import Authenticated, RequestContext

router = APIRouter()


@router.get("/start")
async def start_page(context: Authenticated, job: str = "") -> Response:
    offered = context.offered()
    chosen = startable(context, job) if job else offered[0] if len(offered) == 1 else None
    controls = await run_in_threadpool(controls_of, chosen) if chosen else []
    return await page(context, "start", jobs=offered, job=chosen, controls=controls)


@router.post("/start")
async def start(context: Authenticated, fields: Fields) -> Response:
    job = startable(context, fields.get("job", ""))

    async def act() -> Response:
        args = await run_in_threadpool(typed_arguments.read, job, fields)
        run = await context.start(job.name, args, fields.get("request_id"))
        return redirect(context.request, f"/runs/{run.id}")

    return await or_again(context.request, fields, act(), lambda: start_page(context, job.name))


def startable(context: RequestContext, name: str) -> Job[..., Any]:
    """A form shows a job's parameters and defaults, which are for those who are offered it."""
    job = context.job(name)
    if job.name not in [each.name for each in context.offered()]:
        raise Problem(403, "forbidden", "You do not have the permission `start` here.")
    return job
