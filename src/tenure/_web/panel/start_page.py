"""The page that starts a run: a list of jobs, or the form of one."""

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._web.panel import typed_arguments
from tenure._web.panel.controls import controls_of
from tenure._web.panel.pages import CatchRefusal, Fields, page, redirect
from tenure._web.request_context import Authenticated

router = APIRouter()


@router.get("/start")
async def start_page(context: Authenticated, job: str = "") -> Response:
    offered = context.offered()
    chosen = context.offered_job(job) if job else offered[0] if len(offered) == 1 else None
    controls = await run_in_threadpool(controls_of, chosen) if chosen else []
    return await page(context, "start", jobs=offered, job=chosen, controls=controls)


@router.post("/start")
async def start(context: Authenticated, fields: Fields) -> Response:
    job = context.offered_job(fields.get("job", ""))
    with CatchRefusal(context.request, fields):
        args = await run_in_threadpool(typed_arguments.read, job, fields)
        run = await context.start(job.name, args, fields.get("request_id"))
        return redirect(context.request, f"/runs/{run.id}")
    return await start_page(context, job.name)
