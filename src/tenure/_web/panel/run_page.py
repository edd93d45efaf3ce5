"""The page of one run: how it stands and what can be done, above its sections."""

from __future__ import annotations

import contextlib
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._api.run_reads import why_waiting
from tenure._features.children import trees
from tenure._features.keys import lines
from tenure._features.messages import inbox
from tenure._features.monitoring import failures, overview, run_records
from tenure._model import replay
from tenure._model.reports import RunRecord
from tenure._model.states import Health, Status
from tenure._util.text import digest
from tenure._web.api import downloads
from tenure._web.auth.access import Action
from tenure._web.panel import formats
from tenure._web.panel.pages import page
from tenure._web.panel.run_list import link_to
from tenure._web.panel.run_sections import SECTIONS, View, gather_all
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
"""Those that the forms need. The templates find them in `may`, with those of the sections."""

FORMS = 20
"""How many of the signals that a run waits for get a form, and how many effects in doubt."""
DISPUTED = 10

router = APIRouter()


@router.get("/runs/{id}")
async def run_page(context: Authenticated, id: str) -> Response:
    run = await context.run(id)
    needed = dict.fromkeys([*PERMISSIONS, *(each.needs for each in SECTIONS)])
    view = View(context, run, await context.allowed(run, *needed), await context.now())
    sections = await gather_all(view)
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
    found = await run_in_threadpool(
        run_reads.get_many, context.app, [id for id in ids.values() if id]
    )
    readable = {each.id: each for each in await context.readable(list(found.values()))}
    return {name: readable.get(id or "") for name, id in ids.items()}


def _standing(view: View, records_shown: list[RunRecord]) -> dict[str, Any]:
    run, private = view.run, "diagnostics" in view.may
    stuck = run.status == Status.NEEDS_REVIEW or run.health == Health.LOST
    found: dict[str, Any] = {
        "stuck": stuck,
        "why": why_waiting(run, detailed=private),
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
