"""The page of one run."""

import json
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._client.run import Run
from tenure._core.states import Status
from tenure._operations import database_state, failures, runs, trees
from tenure._operations.explain import why_waiting
from tenure._web import downloads, formats, history
from tenure._web.pages import page
from tenure._web.request_context import Authenticated, RequestContext
from tenure._web.run_list import causes, link_to
from tenure._web.timeline import timeline
from tenure.errors import NoResult

LATEST = 200
"""Events, effects and stages on a run's page."""
CHILDREN = 10
SIGNALS = 20
"""How many of the signals that a run waits for get a form."""

_TROUBLE = (Status.NEEDS_REVIEW, Status.FAILED, Status.TIMED_OUT)

router = APIRouter()


@router.get("/runs/{id}")
async def run_page(context: Authenticated, id: str) -> Response:
    run = await context.run(id)
    may = await context.allowed(
        run,
        "cancel",
        "force_cancel",
        "diagnostics",
        "recover",
        "resolve",
        "rerun",
        "wake",
    )
    details = await run_in_threadpool(_details, run, "diagnostics" in may)
    details["signals"] = await context.sendable(run, details["signals"][:SIGNALS])
    relatives = await _relatives(context, run)
    return await page(context, "run", run=run, may=may, link_to=link_to, **details, **relatives)


@router.get("/runs/{id}/download")
async def download(context: Authenticated, id: str, name: str) -> Response:
    # In a path, a name such as `..`, or one with a line break, would not get past a host's router.
    return await run_in_threadpool(downloads.download, await context.run(id), name)


async def _relatives(context: RequestContext, run: Run[Any]) -> dict[str, Any]:
    """The runs that this one belongs with. Those that the principal may not read are left out."""
    holder = await run_in_threadpool(runs.key_holder, run)
    ids = {"parent": run.parent, "rerun": run.rerun_as, "holder": holder}
    found = await run_in_threadpool(runs.get_many, context.app, [id for id in ids.values() if id])
    readable = {each.id: each for each in await context.readable(list(found.values()))}
    counts = await run_in_threadpool(trees.child_counts, run)
    children: list[Run[Any]] = []
    # Those in trouble come first, since a thousand others may have been started after them.
    for statuses in (counts.keys() & _TROUBLE, counts.keys() - _TROUBLE):
        if statuses and (room := CHILDREN - len(children)):
            children += await context.runs(parent=run.id, status=statuses, limit=room)
    related = {name: readable.get(id or "") for name, id in ids.items()}
    return related | {
        "child_counts": counts,
        "children": children,
        "causes": await causes(context, children),
    }


def _details(run: Run[Any], private: bool) -> dict[str, Any]:
    events, now = run.history(), database_state.now(run._store)
    stages = runs.ended_stages(run)
    effects = run.effects() if private else []
    cause = failures.cause_of(run) if private and run.reason else None
    details: dict[str, Any] = {
        "now": now,
        "why": why_waiting(run, detailed=private),
        "history": history.worded(events)[-LATEST:],
        "earlier": max(0, len(events) - LATEST),
        "timeline": timeline(run, events[-LATEST:], stages[-LATEST:], now),
        "effects": effects[-LATEST:],
        "doubts": [effect for effect in effects if effect.state == "in_doubt"],
        "signals": trees.waited_signals(run),
        "sleeping": trees.waits_for_a_time(run)
        or (run.status == Status.PENDING and run.due_at > now),
        "cause": cause,
        "kind": failures.kind_of(run.reason, cause),
        "diagnostics": run.diagnostics()[-10:] if private else [],
        "expired": False,
        "files": {},
        "args": None,
        "result": None,
    }
    try:
        details["files"] = runs.file_sizes(run)
        if private:
            details["args"] = formats.pretty(run.args())
        if run.status == Status.COMPLETED and (text := run._result_json()) != "null":
            small = len(text) <= formats.SHOWN
            details["result"] = formats.pretty(json.loads(text)) if small else formats.clipped(text)
    except NoResult:
        details["expired"] = True
    return details
