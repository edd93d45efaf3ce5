"""The page of one run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run, result_json
from tenure._api.run_reads import EndedStage, Recovery, why_waiting
from tenure._features.children import trees
from tenure._features.monitoring import failures, overview
from tenure._model.reports import Event
from tenure._model.states import HELD, Status
from tenure._runs.runtime import runtime_of
from tenure._web.api import downloads
from tenure._web.panel import formats
from tenure._web.panel.pages import page
from tenure._web.panel.run_list import causes, link_to
from tenure._web.request_context import Authenticated, RequestContext
from tenure.errors import NoResult

# A run's events in the panel's words.


_WORDS = {"resume": "resumed", "fail": "marked as failed", "cancel": "marked as cancelled"}


def worded(events: Sequence[Event], recoveries: Sequence[Recovery]) -> list[Event]:
    """Names each recovery by its action. A note that only repeats the action is left out."""
    actions = {(each.at, each.attempt): each.action for each in recoveries}
    return [
        replace(event, kind=_WORDS[action], note=None if event.note == action else event.note)
        if event.kind == "recovered" and (action := actions.get((event.at, event.attempt)))
        else event
        for event in events
    ]


# A run's attempts and stages, placed on one axis of time.


@dataclass(frozen=True)
class Bar:
    label: str
    kind: str
    """`waiting`, `stage`, or how the attempt stands or ended."""
    seconds: float
    left: float
    width: float
    """With `left`, in hundredths of the axis."""


def timeline(
    run: Run[Any], history: Sequence[Event], stages: Sequence[EndedStage], now: datetime
) -> list[Bar]:
    end = run.finished_at or now
    spans = [("Queued", "waiting", run.created_at, run.started_at or end)]
    for index, began in enumerate(history):
        if began.kind != "started":
            continue
        last = next((e for e in history[index:] if e.status not in HELD), None)
        kind = "running" if last is None else last.status
        spans.append((f"Attempt {began.attempt}", kind, began.at, last.at if last else end))
        spans += [
            (stage.name, "stage", stage.began_at, stage.ended_at)
            for stage in sorted(stages, key=lambda stage: stage.began_at)
            if stage.attempt == began.attempt
        ]
    whole = max((max(span[3] for span in spans) - run.created_at).total_seconds(), 1e-6)
    bars = []
    for label, kind, first, final in spans:
        seconds = max(0.0, (final - first).total_seconds())
        left = min(99.4, max(0.0, (first - run.created_at).total_seconds() / whole * 100))
        bars.append(Bar(label, kind, seconds, left, max(0.6, seconds / whole * 100)))
    return bars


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
    holder = await run_in_threadpool(run_reads.key_holder, run)
    ids = {"parent": run.parent, "rerun": run.rerun_as, "holder": holder}
    found = await run_in_threadpool(
        run_reads.get_many, context.app, [id for id in ids.values() if id]
    )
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
    events, now = run.history(), overview.now(runtime_of(run))
    stages = run_reads.ended_stages(run)
    effects = run.effects() if private else []
    read = runtime_of(run).database.read
    cause = read(failures.causes, [run.id]).get(run.id) if private and run.reason else None
    details: dict[str, Any] = {
        "now": now,
        "why": why_waiting(run, detailed=private),
        "history": worded(events, run_reads.recoveries(run))[-LATEST:],
        "earlier": max(0, len(events) - LATEST),
        "timeline": timeline(run, events[-LATEST:], stages[-LATEST:], now),
        "effects": effects[-LATEST:],
        "doubts": [effect for effect in effects if effect.state == "in_doubt"],
        "signals": trees.waited_signals(run),
        "sleeping": trees.waits_for_a_time(run)
        or (run.status == Status.PENDING and run.due_at > now),
        "cause": cause,
        "group": read(failures.key_of, run.id) if private and run.finished_at else None,
        "diagnostics": run.diagnostics()[-10:] if private else [],
        "expired": False,
        "files": {},
        "args": None,
        "result": None,
    }
    try:
        details["files"] = run_reads.file_sizes(run)
        if private:
            details["args"] = formats.pretty(run.args())
        if run.status == Status.COMPLETED and (text := result_json(run)) != "null":
            small = len(text) <= formats.SHOWN
            details["result"] = formats.pretty(json.loads(text)) if small else formats.clipped(text)
    except NoResult:
        details["expired"] = True
    return details
