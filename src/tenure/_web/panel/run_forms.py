"""What the forms on a run's page and on the queues' do. Each ends by showing what it changed.

A double click sends a form twice. The second must do nothing, and answer as the first did.
"""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._model.states import Action
from tenure._web.panel.pages import Fields, FormValues, WrongFields, or_again, redirect
from tenure._web.panel.run_page import run_page
from tenure._web.panel.typed_arguments import parse_json
from tenure._web.request_context import Authenticated, RequestContext
from tenure.errors import InvalidArguments, InvalidTransition

RunForm = Callable[[RequestContext, str, FormValues], Awaitable[Run[Any]]]

router = APIRouter()


def _run_form(act: RunForm) -> RunForm:
    """Adds the route that has the function's name. It leads to the run that is returned."""

    async def route(context: Authenticated, id: str, fields: Fields) -> Response:
        async def acting() -> Response:
            return redirect(context.request, f"/runs/{(await act(context, id, fields)).id}")

        return await or_again(context.request, fields, acting(), lambda: run_page(context, id))

    router.post(f"/runs/{{id}}/{act.__name__}")(route)
    return act


@_run_form
async def cancel(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    return await context.cancel(id, fields.get("note"), "force" in fields)


@_run_form
async def recover(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    action, attempt = cast(Action, fields.get("action")), _attempt(fields)
    try:
        return await context.recover(id, action, attempt, fields.get("note"), False)
    except InvalidTransition:
        run = await context.run(id)
        done = await run_in_threadpool(run_reads.recoveries, run)
        if (context.name, attempt, action) in [(r.by, r.attempt, r.action) for r in done]:
            return run
        raise


@_run_form
async def resolve(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    run = await context.run(id, "resolve")
    # By its key, since a browser would rewrite any line break in its name.
    names = {effect.key: effect.name for effect in await run_in_threadpool(run.effects)}
    if fields.get("effect") not in names or fields.get("applied") not in ("yes", "no"):
        raise InvalidArguments("Say which effect this is about, and whether it happened.")
    name, applied = names[fields["effect"]], fields["applied"] == "yes"
    result = _json(fields, "result", "null")
    if not applied and result is not None:
        raise WrongFields({"result": "Leave this blank if the effect did not happen."})
    try:
        return await context.resolve(id, name, applied, result)
    except InvalidTransition:
        wanted = (name, "applied" if applied else "not_applied", result)
        if wanted in [(e.name, e.state, e.result) for e in await run_in_threadpool(run.effects)]:
            return run
        raise


@_run_form
async def rerun(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    return await context.rerun(id, fields.get("resume") == "yes", fields.get("request_id"))


@_run_form
async def signal(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    await context.run_to_signal(id)
    try:
        name = parse_json(fields.get("name", ""))  # As JSON, which keeps any line break.
    except ValueError:
        raise InvalidArguments("The form does not say which signal it sends.") from None
    return await context.signal(id, name, _json(fields, "value", "true"))


@_run_form
async def wake(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    run = await context.run(id, "wake")
    if run.attempt != _attempt(fields):
        return run  # The wait that was on show is over. A later one must not be cut short.
    try:
        return await run_in_threadpool(run.wake, by=context.name)
    except InvalidTransition:
        if (await run_in_threadpool(run.refresh)).attempt != run.attempt:
            return run
        raise


@router.post("/queues/pause")
async def pause(context: Authenticated, queue: str, fields: Fields) -> Response:
    await context.require("pause")
    await run_in_threadpool(context.app.pause, queue)
    return redirect(context.request, "/queues")


@router.post("/queues/unpause")
async def unpause(context: Authenticated, queue: str, fields: Fields) -> Response:
    await context.require("pause")
    await run_in_threadpool(context.app.unpause, queue)
    return redirect(context.request, "/queues")


def _attempt(fields: FormValues) -> int:
    if not (seen := fields.get("attempt", "")).isdecimal():
        raise InvalidArguments("The form does not say which attempt it is about.")
    return int(seen[:9])


def _json(fields: FormValues, name: str, default: str) -> Any:
    try:
        return parse_json(fields.get(name, "").strip() or default)
    except ValueError:
        advice = 'Type JSON, such as {"id": 7}, 12, false or "some text" in double quotes.'
        raise WrongFields({name: advice}) from None
