"""What the forms on a run's page do. Each ends by showing what it changed.

A double click sends a form twice. The second must do nothing, and answer as the first did.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._model.reports import Effect, Event
from tenure._model.states import Action
from tenure._util.text import cleaned
from tenure._web.panel.pages import CatchRefusal, Fields, FormValues, WrongFields, redirect
from tenure._web.panel.run_page import run_page
from tenure._web.panel.typed_text import Rounded, plain_json
from tenure._web.problems import Problem
from tenure._web.request_context import Authenticated, RequestContext
from tenure.errors import InvalidArguments, InvalidTransition, NotFound

RunForm = Callable[[RequestContext, str, FormValues], Awaitable[Run[Any]]]

router = APIRouter()


def _run_form(act: RunForm) -> RunForm:
    """Adds `POST /runs/{id}/NAME` for the function. It redirects to the run that is returned."""

    async def route(context: Authenticated, id: str, fields: Fields) -> Response:
        with CatchRefusal(context.request, fields):
            run = await act(context, id, fields)
            return redirect(context.request, f"/runs/{run.id}")
        return await run_page(context, id)

    router.post(f"/runs/{{id}}/{act.__name__}")(route)
    return act


@_run_form
async def cancel(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    run = await context.cancel(id, fields.get("note"), "force" in fields)
    # A second cancel succeeds but records nothing, so the person must hear that their note is lost.
    events = await run_in_threadpool(run.history) if "note" in fields else []
    if events and not _has_note(events, context.name, fields["note"]):
        first = next((e.by for e in events if e.kind.startswith("cancel") and e.by), "Someone")
        raise InvalidTransition(
            f"{first} had already cancelled this run, so your note was not saved."
        )
    return run


@_run_form
async def recover(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    action, attempt = cast(Action, fields.get("action")), _attempt(fields)
    try:
        return await context.recover(id, action, attempt, fields.get("note"), False)
    except InvalidTransition:
        run = await context.run(id)
        done = await run_in_threadpool(run_reads.recoveries, run)
        if (other := next((each for each in done if each.attempt == attempt), None)) is None:
            raise
        events, note = await run_in_threadpool(run.history), fields.get("note")
        same = (other.by, other.action) == (context.name, action)
        if same and (note is None or _has_note(events, context.name, note)):
            return run
        raise InvalidTransition(
            f"{other.by} had already decided to {other.action} this run. Nothing more was done."
        ) from None


@_run_form
async def resolve(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    run = await context.run(id, "resolve")
    # The form sends the effect's key, since a browser would rewrite a line break in its name.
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
        effect = next(each for each in await run_in_threadpool(run.effects) if each.name == name)
        if (effect.state, effect.result) == ("applied" if applied else "not_applied", result):
            return run
        if effect.state == "in_doubt":
            raise
        raise _disagreement(effect, applied, await run_in_threadpool(run.history)) from None


def _disagreement(effect: Effect, applied: bool, events: Sequence[Event]) -> Problem:
    """For an answer that contradicts the recorded one. Its page does not offer to resume."""
    happened = effect.state == "applied"
    note = cleaned(f"{effect.name}: {'applied' if happened else 'not applied'}")
    answers = [event.by for event in events if (event.kind, event.note) == ("resolved", note)]
    said = f"{answers[-1]} has already answered" if answers else "The run has recorded"
    if happened and applied:
        what, risk = "happened, with another result", "gives the job that other result"
    elif happened:
        what, risk = "happened", "skips the call"
    else:
        what, risk = "did not happen", "makes the call a second time"
    return Problem(
        409,
        "answered_otherwise",
        f"{said} that the effect “{effect.name:.200}” {what}, so yours is only noted. "
        f"If you are right, resuming the run {risk}. Settle this before anyone resumes it.",
    )


@_run_form
async def rerun(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    return await context.rerun(id, fields.get("resume") == "yes", fields.get("request_id"))


@_run_form
async def signal(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    await context.run_to_signal(id)
    try:
        name = plain_json(fields.get("name", ""))  # As JSON, which keeps any line break.
    except ValueError:
        raise InvalidArguments("The form does not say which signal it sends.") from None
    return await context.signal(id, name, _json(fields, "value", "true"))


@_run_form
async def send(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    run = await context.run(id)
    return await context.send(run, _json(fields, "value", ""), fields.get("request_id"))


@_run_form
async def wake(context: RequestContext, id: str, fields: FormValues) -> Run[Any]:
    run = await context.run(id, "wake")
    if run.attempt != _attempt(fields):
        return run  # The wait that the page showed is over. A later one must not be cut short.
    try:
        return await run_in_threadpool(run.wake, by=context.name)
    except InvalidTransition:
        if (await run_in_threadpool(run.refresh)).attempt != run.attempt:
            return run
        raise


@router.post("/runs/{id}/erase")
async def erase(context: Authenticated, id: str, fields: Fields) -> Response:
    with CatchRefusal(context.request, fields):
        with contextlib.suppress(NotFound):  # The first of two clicks has erased it.
            await context.erase(id)
        return redirect(context.request, "/runs")
    return await run_page(context, id)


def _has_note(events: Sequence[Event], by: str, note: str) -> bool:
    return any((event.by, event.note) == (by, cleaned(note)) for event in events)


def _attempt(fields: FormValues) -> int:
    if not (seen := fields.get("attempt", "")).isdecimal():
        raise InvalidArguments("The form does not say which attempt it is about.")
    return int(seen[:9])


def _json(fields: FormValues, name: str, default: str) -> Any:
    try:
        return plain_json(fields.get(name, "").strip() or default)
    except Rounded as error:
        advice = f"{error!s:.60} would be rounded. Put it in double quotes, or use fewer digits."
        raise WrongFields({name: advice}) from None
    except ValueError:
        advice = 'Type JSON, such as {"id": 7}, 12, false or "some text" in double quotes.'
        raise WrongFields({name: advice}) from None
