"""The page of one run: how it stands and what can be done, above its sections."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run, result_json
from tenure._features.children import trees
from tenure._features.keys import lines
from tenure._features.messages import inbox
from tenure._features.monitoring import failures, overview, run_records
from tenure._features.output import reading
from tenure._features.waits import signals
from tenure._model import replay
from tenure._model.reports import Diagnostic, Event, Message, RunRecord
from tenure._model.states import HELD, Health, Status
from tenure._model.values import codec
from tenure._util.text import digest
from tenure._util.units import instant
from tenure._web.api import downloads
from tenure._web.auth.access import Action
from tenure._web.panel import formats
from tenure._web.panel.pages import page
from tenure._web.panel.run_list import arguments_of, causes, link_to
from tenure._web.request_context import Authenticated, RequestContext
from tenure.errors import NoResult

PERMISSIONS: tuple[Action, ...] = (
    "cancel",
    "force_cancel",
    "recover",
    "resolve",
    "rerun",
    "wake",
    "send",
    "erase",
)
"""The permissions that the forms need. Templates find the granted ones in `may`."""

FORMS = 20
"""How many of the signals that a run waits for get a form, and how many effects in doubt."""
DISPUTED = 10
"""For a run that strayed: how many of the records that its code no longer asks for are shown."""

LATEST = 200
"""How many events, and how many stages, are shown."""
RECORDS = 50
OUTPUT_ITEMS = 2_000
RELATIVES = 10
"""How many children, runs in line, or messages are shown."""

_TROUBLE = (Status.NEEDS_REVIEW, Status.FAILED, Status.TIMED_OUT)
_RECOVERIES = {"resume": "resumed", "fail": "marked as failed", "cancel": "marked as cancelled"}


router = APIRouter()


@dataclass
class View:
    """A run, and what the person who opened its page may do with it."""

    context: RequestContext
    run: Run[Any]
    may: set[Action]
    now: datetime

    def read(self, query: Callable[..., Any], *args: Any) -> Any:
        return self.context.runtime.database.read(query, *args)

    @functools.cached_property
    def events(self) -> list[Event]:
        return self.run.history()


@router.get("/runs/{id}")
async def run_page(context: Authenticated, id: str) -> Response:
    run = await context.run(id)
    needed = dict.fromkeys([*PERMISSIONS, *SECTIONS.values()])
    view = View(context, run, await context.allowed(run, *needed), await context.now())
    sections = await _sections(view)
    shown = sections["records"]["shown"] if sections["records"] else []
    standing = await run_in_threadpool(_standing, view, shown)
    standing["signals"] = await context.sendable(run, standing["signals"][:FORMS])
    return await page(
        context,
        "run",
        run=run,
        may=view.may,
        now=view.now,
        link_to=link_to,
        sections=[name for name, found in sections.items() if found],
        **sections,
        **standing,
        **await _relatives(context, run),
    )


@router.get("/runs/{id}/download")
async def download(context: Authenticated, id: str, name: str) -> Response:
    # In a path, a name such as `..`, or one with a line break, would not get past a host's router.
    return await run_in_threadpool(downloads.download, await context.run(id), name)


async def _relatives(context: RequestContext, run: Run[Any]) -> dict[str, Any]:
    """The runs that this one belongs with. Those that the principal may not read are left out."""
    holder = await run_in_threadpool(run_reads.key_holder, run)
    ids = {"parent": run.parent, "rerun": run.rerun_as, "holder": holder}
    readable = {each.id: each for each in await context.runs_by_id([*filter(None, ids.values())])}
    return {name: readable.get(id or "") for name, id in ids.items()}


def _standing(view: View, records_shown: list[RunRecord]) -> dict[str, Any]:
    """The values for the top of the page: the run's state, and which forms it needs."""
    run, private = view.run, "diagnostics" in view.may
    stuck = run.status == Status.NEEDS_REVIEW or run.health == Health.LOST
    found: dict[str, Any] = {
        "stuck": stuck,
        "why": run_reads.why_waiting(run, detailed=private),
        "signals": trees.waited_signals(run),
        "takes_messages": not run.finished_at and view.read(inbox.is_expected, run.id),
        "sleeping": trees.waits_for_a_time(run)
        or (run.status == Status.PENDING and run.due_at > view.now),
        "cause": view.read(failures.causes, [run.id]).get(run.id)
        if private and run.reason
        else None,
        "group": view.read(failures.key_of, run.id) if private and run.finished_at else None,
        "position": view.read(lines.position, run.id, digest(run.key), overview.COUNT_CAP)
        if run.key is not None and run.status == Status.WAITING
        else None,
        "stage_is_a_map": run.stage is not None and view.read(trees.is_map, run.id, run.stage),
        "doubts": [record for record in records_shown if record.state == "in_doubt"][:FORMS],
        "disputes": [e for e in view.events if (e.kind, e.attempt) == ("disputed", run.attempt)],
        "strayed": None,
        "args": None,
    }
    if not private:
        return found
    # Only a run that waits for a decision is worth a search through all its records.
    if stuck:
        found["doubts"] = view.read(run_records.in_doubt, run.id, FORMS)
    if stuck and (asks_for := replay.about_to_begin(run.message or "")):
        before = view.read(run_records.disputed, run.id, DISPUTED + 1, formats.SHOWN)
        more = len(before) > DISPUTED
        found["strayed"] = {"before": before[:DISPUTED], "more": more, "now": asks_for}
    with contextlib.suppress(NoResult):
        found["args"] = formats.pretty(run.args())
    return found


# A section is a function here, a line in `SECTIONS`, and a template of the same name in
# `templates/run/`. The template gets the function's result under that name, and is left out if the
# result is empty.


async def children(view: View) -> dict[str, Any] | None:
    context, run = view.context, view.run
    if not (counts := await run_in_threadpool(trees.child_counts, run)):
        return None
    shown: list[Run[Any]] = []
    # Those in trouble come first, since a thousand others may have been started after them.
    for statuses in (counts.keys() & _TROUBLE, counts.keys() - _TROUBLE):
        if statuses and (room := RELATIVES - len(shown)):
            shown += await context.runs(parent=run.id, status=statuses, limit=room)
    return {
        "counts": counts,
        "runs": shown,
        "causes": await causes(context, shown),
        "arguments": await arguments_of(context, shown),
    }


async def line(view: View) -> dict[str, Any] | None:
    """For the holder of a key: the runs that wait for it."""
    context, run = view.context, view.run
    if run.key is None or run.finished_at:
        return None
    asked = run.id, digest(run.key), RELATIVES, overview.COUNT_CAP
    ids, length = await run_in_threadpool(view.read, lines.behind, *asked)
    return {"length": length, "runs": await context.runs_by_id(ids)} if length else None


def messages(view: View) -> dict[str, Any] | None:
    """The unread messages. Their values, like the arguments, need the permission `diagnostics`."""
    if not (count := run_reads.unread_count(view.run)):
        return None
    most = RELATIVES if "diagnostics" in view.may else 0
    found = view.read(inbox.unread, view.run.id, most, formats.SHOWN)
    shown = [Message(text and codec.plain_json(text), by, instant(at)) for text, by, at in found]
    return {"count": count, "shown": shown}


def result(view: View) -> dict[str, Any] | None:
    run, shown = view.run, None
    try:
        files = run_reads.file_sizes(run)
        if run.status == Status.COMPLETED and (text := result_json(run)) != "null":
            small = len(text) <= formats.SHOWN
            shown = formats.pretty(json.loads(text)) if small else formats.clipped(text)
    except NoResult:
        return {"expired": True, "files": {}, "text": None}
    return {"expired": False, "files": files, "text": shown} if files or shown else None


def output(view: View) -> dict[str, Any] | None:
    """The newest items, step by step. Text is shown as it is, and any other value as JSON."""

    def shown(plain: str) -> tuple[str, bool]:
        is_json = not isinstance(value := json.loads(plain), str)
        text = json.dumps(value, ensure_ascii=False) if is_json else value
        return formats.clipped(text), is_json

    items, earlier = view.read(reading.newest, view.run.id, 2 * formats.SHOWN)
    parts = [
        {"step": step, "texts": [shown(item.value) for item in some]}
        for step, some in itertools.groupby(items[-OUTPUT_ITEMS:], lambda item: item.step)
    ]
    return {"parts": parts, "earlier": earlier or len(items) > OUTPUT_ITEMS} if parts else None


def undos(view: View) -> dict[str, Any] | None:
    """The undos, in the order in which they are called. A completed run never calls them."""
    if view.run.status == Status.COMPLETED:
        return None
    found = view.read(run_records.undos, view.run.id, RECORDS + 1)
    begun = any(undo and undo.state != "not_applied" for _, undo in found)
    return (
        {"shown": found[:RECORDS], "more": len(found) > RECORDS, "begun": begun} if found else None
    )


def records(view: View) -> dict[str, Any] | None:
    """The latest records, or the page that `records_after` or `records_before` names."""
    query = view.context.request.query_params
    forwards = "records_after" in query
    cursor = query.get("records_after" if forwards else "records_before") or None
    asked = view.run.id, RECORDS + 1, cursor, not forwards, formats.SHOWN
    found = view.read(run_records.page, *asked)
    shown, more = found[:RECORDS], len(found) > RECORDS
    if not shown:
        return None
    return {
        "shown": shown if forwards else shown[::-1],
        "earlier": bool(cursor) if forwards else more,
        "later": more if forwards else bool(cursor),
    }


@dataclass(frozen=True)
class Bar:
    label: str
    kind: str
    """`waiting`, `stage`, or how the attempt stands or ended."""
    seconds: float
    left: float
    width: float
    """`left` and `width` are percentages of the axis."""


def timeline(view: View) -> list[Bar]:
    """The attempts and their stages, placed on one axis of time."""
    run, events = view.run, view.events[-LATEST:]
    stages = sorted(run_reads.ended_stages(run)[-LATEST:], key=lambda stage: stage.began_at)
    end = run.finished_at or view.now
    spans = [("Queued", "waiting", run.created_at, run.started_at or end)]
    for index, began in enumerate(events):
        if began.kind != "started":
            continue
        last = next((e for e in events[index:] if e.status not in HELD), None)
        kind = "running" if last is None else last.status
        spans.append((f"Attempt {began.attempt}", kind, began.at, last.at if last else end))
        spans += [
            (stage.name, "stage", stage.began_at, stage.ended_at)
            for stage in stages
            if stage.attempt == began.attempt
        ]
    whole = max((max(span[3] for span in spans) - run.created_at).total_seconds(), 1e-6)
    bars = []
    for label, kind, first, final in spans:
        seconds = max(0.0, (final - first).total_seconds())
        left = min(99.4, max(0.0, (first - run.created_at).total_seconds() / whole * 100))
        bars.append(Bar(label, kind, seconds, left, max(0.6, seconds / whole * 100)))
    return bars


def history(view: View) -> dict[str, Any]:
    """A recovery is named by its action. A signal has its value, for those who may see that."""
    actions = {(each.at, each.attempt): each.action for each in run_reads.recoveries(view.run)}
    events = view.events[-LATEST:]
    sent: dict[str, str] = {}
    if "diagnostics" in view.may:
        names = [event.note for event in events if event.kind == "signalled" and event.note]
        sent = view.read(signals.plain_values, view.run.id, names, formats.SHOWN) if names else {}

    def worded(event: Event) -> Event:
        if event.kind == "recovered" and (action := actions.get((event.at, event.attempt))):
            note = None if event.note == action else event.note
            return replace(event, kind=_RECOVERIES[action], note=note)
        if event.kind == "signalled" and event.note:
            value = sent.get(event.note)
            with_value = f", with the value {formats.shortened(value)}" if value else ""
            return replace(event, note=f"The signal “{event.note}”{with_value}")
        return event

    return {"events": [*map(worded, events)], "earlier": len(view.events) - len(events)}


def diagnostics(view: View) -> list[Diagnostic]:
    return view.run.diagnostics()[-10:]


SECTIONS: dict[Callable[[View], Any], Action] = {
    children: "read",
    line: "read",
    messages: "read",
    result: "read",
    output: "read",
    undos: "diagnostics",
    records: "diagnostics",
    timeline: "read",
    history: "read",
    diagnostics: "diagnostics",
}
"""From the top down, each with the permission that it needs."""


async def _sections(view: View) -> dict[str, Any]:
    """By name. A section that the person may not see, or whose data has expired, is `None`."""
    found = dict.fromkeys(section.__name__ for section in SECTIONS)
    for section, needs in SECTIONS.items():
        if needs in view.may:
            with contextlib.suppress(NoResult):  # The section `result` says that data has expired.
                is_async = inspect.iscoroutinefunction(section)
                gathering = section(view) if is_async else run_in_threadpool(section, view)
                found[section.__name__] = await gathering
    return found
