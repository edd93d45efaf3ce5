"""The routes that programs call."""

import json
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor

from tenure._api.run import Run, result_json
from tenure._api.run_json import as_json
from tenure._api.schedule import Schedule, ScheduleDetails
from tenure._features.monitoring import overview
from tenure._model.reports import Diagnostic, Event, RunRecord
from tenure._util.text import KEY_LIMIT
from tenure._web import bulk, schedules
from tenure._web.api import downloads, metrics, shapes, streams
from tenure._web.api.shapes import RUN, parsed, takes
from tenure._web.request_context import Authenticated, RequestContext, prefix
from tenure.errors import InvalidArguments

_SCHEDULE = "/api/schedules/{id:tenure_text}"
_STREAM_RESPONSES = shapes.gives(streams.EventStream.media_type) | {
    204: {"description": "The run has ended, and `Last-Event-ID` says that the client knows."}
}
_BULK_OPTIONS = {
    "cancel": {"note", "force"},
    "recover": {"action", "note", "force"},
    "rerun": {"resume"},
    "wake": set(),
}


class _AnyText(PathConvertor):
    """The name of a job or a file may hold a slash, or a line break."""

    regex = r"[\s\S]+"


register_url_convertor("tenure_text", _AnyText())


IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=KEY_LIMIT)]

# The scheme only describes tokens in /openapi.json. `Authenticated` does the checking.
router = APIRouter(responses=shapes.PROBLEMS, dependencies=[Depends(HTTPBearer(auto_error=False))])
public = APIRouter(responses=shapes.PROBLEMS)


def _json(value: Any, status: int = 200, **headers: str) -> Response:
    return Response(json.dumps(as_json(value)), status, headers, "application/json")


def _page(request: Request, path: str, items: list[Any], **cursor: str | None) -> Response:
    """`cursor` is the query parameter that leads to the next page. It is `None` on the last."""
    if None in cursor.values():
        return _json(items)
    query = [pair for pair in request.query_params.multi_items() if pair[0] not in cursor]
    link = f'<{prefix(request)}{path}?{urlencode([*query, *cursor.items()])}>; rel="next"'
    return _json(items, Link=link)


def _accepted(request: Request, run: Run[Any]) -> Response:
    return _json(run, 202, Location=f"{prefix(request)}/api/runs/{run.id}")


@router.post(
    "/api/jobs/{job:tenure_text}/runs",
    status_code=202,
    response_model=RUN,
    openapi_extra=takes(shapes.Start),
)
async def start_run(
    context: Authenticated, job: str, idempotency_key: IdempotencyKey = None
) -> Response:
    """Answers 202 only once the run is recorded."""
    body = await parsed(context.request, shapes.Start)
    return _accepted(context.request, await context.start(job, body.args, idempotency_key))


@router.get("/api/runs", response_model=list[RUN])
async def list_runs(
    context: Authenticated, chosen: Annotated[shapes.ListQuery, Query()]
) -> Response:
    """Newest first. The `Link` header names the next page."""
    filters = chosen.options(chosen.status or None, chosen.tag)
    return await _page_of_runs(context, "/api/runs", filters, chosen.limit)


async def _page_of_runs(
    context: RequestContext, path: str, filters: Mapping[str, Any], limit: int
) -> Response:
    found = await context.runs(**filters, limit=limit + 1)
    before = found[limit - 1].id if len(found) > limit else None
    return _page(context.request, path, found[:limit], before=before)


@router.get("/api/runs/{id}", response_model=RUN)
async def get_run(context: Authenticated, id: str) -> Response:
    return _json(await context.run(id))


@router.get("/api/runs/{id}/children", response_model=list[RUN])
async def list_children(
    context: Authenticated, id: str, chosen: Annotated[shapes.ChildrenQuery, Query()]
) -> Response:
    """Those that the caller may read, newest first. The `Link` header names the next page."""
    run = await context.run(id)
    children = shapes.Filters(parent=run.id, before=chosen.before)
    filters = children.options(chosen.status or None, None)
    return await _page_of_runs(context, f"/api/runs/{run.id}/children", filters, chosen.limit)


@router.get("/api/runs/{id}/result")
async def get_result(context: Authenticated, id: str) -> Response:
    """409 before it exists, and 410 once it has expired."""
    run = await context.run(id)
    return Response(await run_in_threadpool(result_json, run), media_type="application/json")


@router.get(
    "/api/runs/{id}/files/{name:tenure_text}",
    response_class=Response,
    responses=shapes.gives("*/*"),
)
async def get_file(context: Authenticated, id: str, name: str) -> Response:
    """409 before it exists, and 410 once it has expired."""
    return await run_in_threadpool(downloads.download, await context.run(id), name)


@router.get("/api/runs/{id}/history", response_model=list[Event])
async def get_history(context: Authenticated, id: str) -> Response:
    return _json(await run_in_threadpool((await context.run(id)).history))


@router.get(
    "/api/runs/{id}/events",
    response_class=streams.EventStream,
    status_code=200,
    responses=_STREAM_RESPONSES,
)
async def watch_run(context: Authenticated, id: str) -> Response:
    """Server-sent events: the run, whenever it changes, until it ends or needs review."""
    return streams.run_stream(context, await context.run(id))


@router.get(
    "/api/runs/{id}/output",
    response_model=streams.OutputPage,
    responses=_STREAM_RESPONSES,
)
async def get_output(
    context: Authenticated, id: str, after: Annotated[int, Query(ge=0, le=2**62)] = 0
) -> Response:
    """A page, or server-sent events if `Accept` asks for them. 410 once it has expired."""
    run = await context.run(id)
    if streams.wants_stream(context.request):
        return await streams.output_stream(context, run, after)
    return await run_in_threadpool(streams.output_page, run, after)


@router.post(
    "/api/runs/{id}/cancel", status_code=202, response_model=RUN, openapi_extra=takes(shapes.Cancel)
)
async def cancel_run(context: Authenticated, id: str) -> Response:
    """Asks the run to stop. It undoes nothing."""
    body = await parsed(context.request, shapes.Cancel)
    return _accepted(context.request, await context.cancel(id, body.note, body.force))


@router.post(
    "/api/runs/{id}/signals/{name:tenure_text}",
    response_model=RUN,
    openapi_extra=takes(shapes.Signal),
)
async def send_signal(context: Authenticated, id: str, name: str) -> Response:
    """The same value again does nothing. 409 for another value, or if it is too late."""
    run = await context.run_to_signal(id)
    body = await parsed(context.request, shapes.Signal)
    return _json(await context.signal(run.id, name, body.value))


@router.post(
    "/api/runs/{id}/messages", status_code=202, response_model=RUN, openapi_extra=takes(shapes.Send)
)
async def send_to_run(
    context: Authenticated, id: str, idempotency_key: IdempotencyKey = None
) -> Response:
    """409 once the run has ended."""
    run = await context.run(id)
    body = await parsed(context.request, shapes.Send)
    return _accepted(context.request, await context.send(run, body.value, idempotency_key))


@router.post(
    "/api/jobs/{job:tenure_text}/messages",
    status_code=202,
    response_model=RUN,
    openapi_extra=takes(shapes.SendByKey),
)
async def send_by_key(
    context: Authenticated, job: str, idempotency_key: IdempotencyKey = None
) -> Response:
    """Sends to the run that has the key of these arguments, which is started if there is none."""
    body = await parsed(context.request, shapes.SendByKey)
    run = await context.send_by_key(job, body.args, body.value, idempotency_key)
    return _accepted(context.request, run)


@router.delete("/api/runs/{id}", status_code=204)
async def erase_run(context: Authenticated, id: str) -> Response:
    """Deletes an ended run and its descendants for good. 409 if it or its parent is active."""
    await context.erase(id)
    return Response(status_code=204)


@router.post("/api/runs/{id}/wake", response_model=RUN)
async def wake_run(context: Authenticated, id: str) -> Response:
    """Makes a delayed run due now, or ends its wait for a time."""
    return _json(await context.wake(id))


@router.get("/api/runs/{id}/diagnostics", response_model=list[Diagnostic])
async def get_diagnostics(context: Authenticated, id: str) -> Response:
    return _json(await run_in_threadpool((await context.run(id, "diagnostics")).diagnostics))


@router.get("/api/runs/{id}/records", response_model=list[RunRecord])
async def list_records(
    context: Authenticated, id: str, chosen: Annotated[shapes.RecordsQuery, Query()]
) -> Response:
    """Oldest first. The `Link` header names the next page. 410 once they have expired."""
    run, limit = await context.run(id, "diagnostics"), chosen.limit
    found = await run_in_threadpool(run.records, limit=limit + 1, after=chosen.after)
    after = found[limit - 1].cursor if len(found) > limit else None
    return _page(context.request, f"/api/runs/{run.id}/records", found[:limit], after=after)


@router.post("/api/runs/{id}/recover", response_model=RUN, openapi_extra=takes(shapes.Recover))
async def recover_run(context: Authenticated, id: str) -> Response:
    run = await context.run(id, "recover")
    body = await parsed(context.request, shapes.Recover)
    return _json(await context.recover(run.id, body.action, body.attempt, body.note, body.force))


@router.post("/api/runs/{id}/resolve", response_model=RUN, openapi_extra=takes(shapes.Resolve))
async def resolve_effect(context: Authenticated, id: str) -> Response:
    run = await context.run(id, "resolve")
    body = await parsed(context.request, shapes.Resolve)
    return _json(await context.resolve(run.id, body.effect, body.applied, body.result))


@router.post(
    "/api/runs/{id}/rerun", status_code=202, response_model=RUN, openapi_extra=takes(shapes.Rerun)
)
async def rerun_run(
    context: Authenticated, id: str, idempotency_key: IdempotencyKey = None
) -> Response:
    body = await parsed(context.request, shapes.Rerun)
    return _accepted(context.request, await context.rerun(id, body.resume, idempotency_key))


@router.post("/api/bulk/{action}", response_model=bulk.BulkAnswer, openapi_extra=takes(shapes.Bulk))
async def act_in_bulk(context: Authenticated, action: bulk.BulkAction) -> Response:
    """Does at most 1,000 runs. While `more` is true, call again with the answer's `before`."""
    await context.require("bulk")
    body = await parsed(context.request, shapes.Bulk)
    if foreign := body.model_fields_set - _BULK_OPTIONS[action] - {"filters"}:
        raise InvalidArguments(f"A bulk {action} takes no `{min(foreign)}`.")
    filters = body.filters.options(body.filters.status, body.filters.tags)
    options = body.model_dump(include=_BULK_OPTIONS[action])
    return _json(await bulk.act(context, action, filters, **options))


@router.get("/api/schedules", response_model=list[ScheduleDetails])
async def list_schedules(
    context: Authenticated, chosen: Annotated[shapes.SchedulesQuery, Query()]
) -> Response:
    """By id. The `Link` header names the next page."""
    found, after = await schedules.page(context, **chosen.model_dump())
    return _page(context.request, "/api/schedules", found, after=after)


@router.put(_SCHEDULE, response_model=ScheduleDetails, openapi_extra=takes(shapes.SaveSchedule))
async def save_schedule(context: Authenticated, id: str) -> Response:
    """Creates or replaces it."""
    await context.require("schedule")
    body = await parsed(context.request, shapes.SaveSchedule)
    details = body.job, body.cron, body.timezone, body.args, body.owner
    return await _schedule(context, await schedules.save(context, id, *details))


@router.delete(_SCHEDULE, status_code=204)
async def delete_schedule(context: Authenticated, id: str) -> Response:
    await schedules.delete(context, id)
    return Response(status_code=204)


@router.post(f"{_SCHEDULE}/pause", response_model=ScheduleDetails)
async def pause_schedule(context: Authenticated, id: str) -> Response:
    return await _schedule(context, await schedules.set_paused(context, id, True))


@router.post(f"{_SCHEDULE}/unpause", response_model=ScheduleDetails)
async def unpause_schedule(context: Authenticated, id: str) -> Response:
    return await _schedule(context, await schedules.set_paused(context, id, False))


@router.post(f"{_SCHEDULE}/start", status_code=202, response_model=RUN | None)
async def start_schedule(
    context: Authenticated, id: str, idempotency_key: IdempotencyKey = None
) -> Response:
    """Starts its run now. The answer is null if you may not read that run."""
    run = await schedules.start(context, id, idempotency_key)
    return _json(None, 202) if run is None else _accepted(context.request, run)


async def _schedule(context: RequestContext, schedule: Schedule) -> Response:
    return _json((await schedules.shown(context, [schedule]))[0])


@router.get("/metrics", response_class=Response, responses=shapes.gives("text/plain"))
async def get_metrics(context: Authenticated) -> Response:
    """For Prometheus."""
    await context.require("monitor")
    return Response(await run_in_threadpool(metrics.text, context.app), media_type=metrics.TYPE)


@public.head("/healthz", include_in_schema=False)
@public.get("/healthz")
def check_health(request: Request) -> Response:
    """200 if the database answers, and 503 if not."""
    overview.probe(request.app.state.authorizer.app)
    return _json({"status": "ok"})
