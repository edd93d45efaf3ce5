"""Acting on many runs: first a count to confirm, and then what was done.

The confirmation's form names each run that it counted, so the action can take no other.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api.run import Run
from tenure._api.run_json import format_before, parse_time
from tenure._api.selection import bulk_of
from tenure._features.actions.bulk_actions import REASONS
from tenure._features.monitoring import overview
from tenure._model.ids import ID_PATTERN
from tenure._model.states import FINAL, Status
from tenure._runs.reading.filters import FilterOptions
from tenure._web import bulk
from tenure._web.panel.pages import CatchRefusal, Fields, FormValues, page
from tenure._web.panel.run_list import Search, list_page
from tenure._web.problems import Problem
from tenure._web.request_context import Authenticated, RequestContext

SAMPLE = 5

router = APIRouter()


@dataclass(frozen=True)
class Choice:
    action: bulk.BulkAction
    verb: str
    """The button's label. `{}` stands for the number of runs."""
    statuses: frozenset[Status]
    """The statuses of the runs that the action can apply to."""
    will: str
    """Completes the sentence "It will"."""
    options: dict[str, Any]


_STUCK = frozenset([Status.NEEDS_REVIEW])
CHOICES = {
    "rerun": Choice(
        "rerun",
        "Run {} again",
        frozenset(FINAL),
        "start a new run for each, from the beginning. Outside effects happen again.",
        {},
    ),
    "continue": Choice(
        "rerun",
        "Continue {}",
        frozenset(FINAL) - {Status.COMPLETED},
        "start a new run for each, from its checkpoints.",
        {"resume": True},
    ),
    "cancel": Choice(
        "cancel",
        "Cancel {}",
        frozenset([Status.PENDING, Status.WAITING, Status.RUNNING]),
        "keep each from starting, or ask it to stop at its next safe point.",
        {},
    ),
    "wake": Choice(
        "wake",
        "Wake {}",
        frozenset([Status.PENDING, Status.WAITING]),
        "end each one's delay or wait, and make it due now.",
        {},
    ),
    "resume": Choice(
        "recover",
        "Resume {}",
        _STUCK,
        "queue each run in review again.",
        {"action": "resume"},
    ),
    "fail": Choice(
        "recover",
        "Mark {} as failed",
        _STUCK,
        "end each run in review as failed, and free its key.",
        {"action": "fail"},
    ),
    "dismiss": Choice(
        "recover",
        "Mark {} as cancelled",
        _STUCK,
        "end each run in review as cancelled, and free its key.",
        {"action": "cancel"},
    ),
}


@router.get("/bulk")
async def confirm_page(context: Authenticated) -> Response:
    await context.require("bulk")
    sent = FormValues(context.request.query_params.multi_items())
    search = Search.of(sent)
    with CatchRefusal(context.request, sent):
        return await _ask(context, sent, search)
    return await list_page(context, search)


@router.post("/bulk")
async def act(context: Authenticated, fields: Fields) -> Response:
    await context.require("bulk")
    search = Search.of(fields)
    with CatchRefusal(context.request, fields):
        return await _act(context, fields, search)
    return await list_page(context, search)


async def _ask(context: RequestContext, sent: FormValues, search: Search) -> Response:
    choice, rest = _choice(sent), None
    if sent.get("scope") != "all":
        ticked = await context.runs_by_id(_ids_in(sent, bulk.MOST_DONE))
        return await confirm(context, sent["do"], ticked, search=search)
    filters = _narrowed(choice, search)
    if "before" in sent:
        filters["before"] = sent["before"]
    _, walk = await run_in_threadpool(bulk.begin_walk, context, choice.action, filters)
    found: list[Run[Any]] = []
    while not walk.finished and (room := overview.COUNT_CAP - len(found)):
        found += (await bulk.next_runs(context, walk, room))[0]
    if not walk.finished:
        position = [("do", sent["do"]), ("scope", "all"), ("before", bulk.position_of(walk))]
        rest = urlencode([*search.pairs(), *position])
    return await confirm(context, sent["do"], found, rest=rest, search=search, matching=True)


async def confirm(
    context: RequestContext,
    do: str,
    runs: Sequence[Run[Any]],
    *,
    rest: str | None = None,
    search: Search | None = None,
    matching: bool = False,
) -> Response:
    """The page that says how many of the runs the action will take, and asks to go ahead.

    `rest` is the query of the page that counts the next runs, if there are more than these.
    Without a `search`, the runs are a group of failures.
    """
    report, now = bulk.Report(), await context.now()
    chosen = await foresee(context, CHOICES[do], runs, report, search)
    origin = search.pairs() if search else [("group", "yes")]
    return await page(
        context,
        "bulk",
        choice=CHOICES[do],
        count=len(chosen),
        report=report,
        sample=chosen[:SAMPLE],
        matching=search.values.multi_items() if search and matching else [],
        carried=[("do", do), ("rest", rest or ""), *origin, *counted_fields(chosen, report, now)],
        **_links(search, rest),
        now=now,
    )


def counted_fields(
    chosen: Sequence[Run[Any]], report: bulk.Report, now: datetime
) -> list[tuple[str, str]]:
    """The fields of a form that acts on just these runs, in this order."""
    ids = " ".join(run.id for run in chosen)
    return [("run", ids), ("counted_at", format_before(now)), *_as_fields(report)]


async def foresee(
    context: RequestContext,
    choice: Choice,
    runs: Sequence[Run[Any]],
    report: bulk.Report,
    search: Search | None = None,
) -> list[Run[Any]]:
    """The runs that the action would take, in its order. The report says why it skips others."""
    parent = search.values.get("parent") if search else None
    selection = await run_in_threadpool(
        bulk_of, context.app, before=await context.now(), parent=parent
    )
    if choice.options.get("resume"):
        report.skip({run.id: "completed" for run in runs if run.status == Status.COMPLETED})
        runs = [run for run in runs if run.status != Status.COMPLETED]
    walk = selection.walk(keep_order=choice.action == "rerun")
    acting = bulk.Acting(context, choice.action, selection, choice.options)
    return await acting.foresee(await run_in_threadpool(walk.arranged, runs), report)


async def _act(context: RequestContext, sent: FormValues, search: Search) -> Response:
    """Acts on at most `MOST_DONE` runs. If more are left, the page has a form that goes on."""
    choice, report, ids = _choice(sent), _report_in(sent), _ids_in(sent, overview.COUNT_CAP)
    share, left = ids[: bulk.MOST_DONE], ids[bulk.MOST_DONE :]
    options = dict(choice.options)
    if choice.action in ("cancel", "recover"):
        options["note"] = sent.get("note")
    before = parse_time(sent.get("counted_at", ""), "counted_at")
    parent = search.values.get("parent")
    selection = await run_in_threadpool(bulk_of, context.app, before=before, parent=parent)
    acting = bulk.Acting(context, choice.action, selection, options)
    await acting.prepare()
    runs = await context.runs_by_id(share)
    report.skip(dict.fromkeys(sorted(set(share) - {run.id for run in runs}), "changed"))
    await acting.apply(runs, report)
    replaced = ("run", "form_key", "done", "skipped", "example", "new")
    carried = [pair for pair in sent.multi_items() if pair[0] not in replaced]
    return await page(
        context,
        "bulk_done",
        report=report,
        new_runs=await context.runs_by_id(sorted(report.new_runs, reverse=True)),
        following=[*carried, ("run", " ".join(left)), *_as_fields(report)] if left else None,
        **_links(None if "group" in sent else search, sent.get("rest")),
        now=await context.now(),
    )


def _links(search: Search | None, rest: str | None) -> dict[str, str | None]:
    back, counting = (search.link(), "/bulk") if search else ("/failures", "/failures/rerun")
    return {"back": back, "count_next": rest and f"{counting}?{rest}"}


def _as_fields(report: bulk.Report) -> list[tuple[str, str]]:
    return [
        ("done", str(report.done)),
        *(("skipped", f"{reason}:{count}") for reason, count in report.skipped.items()),
        *(("example", f"{reason}:{run_id}") for reason, run_id in report.examples),
        *(("new", run_id) for run_id in report.new_runs),
    ]


def _report_in(sent: FormValues) -> bulk.Report:
    """The report so far, which the form carries from one request to the next."""

    def pairs(name: str, pattern: str) -> list[tuple[str, str]]:
        found = (re.fullmatch(rf"(\w+):({pattern})", text) for text in sent.getlist(name))
        return [(each[1], each[2]) for each in found if each and each[1] in REASONS]

    done = sent.get("done", "")
    return bulk.Report(
        done=int(done[:12]) if done.isdecimal() else 0,
        skipped=Counter({reason: int(n) for reason, n in pairs("skipped", "[0-9]{1,12}")}),
        examples=pairs("example", ID_PATTERN),
        new_runs=sent.getlist("new")[: bulk.NEW_RUNS],
    )


def _choice(sent: FormValues) -> Choice:
    if (choice := CHOICES.get(sent.get("do", ""))) is None:
        raise Problem(422, "invalid", "Choose what to do with the runs.")
    return choice


def _narrowed(choice: Choice, search: Search) -> FilterOptions:
    """The search's filters, less the runs to which the action cannot apply."""
    if not (filters := search.filters()):
        raise Problem(
            422, "invalid", "To act on all that match, first choose a status or a filter."
        )
    filters["status"] = sorted(choice.statuses.intersection(filters.get("status") or Status))
    if choice.action == "rerun":
        if filters.get("was_rerun"):
            filters["status"] = []
        filters["was_rerun"] = False
    return filters


def _ids_in(sent: FormValues, most: int) -> list[str]:
    """A field may name several runs. `every` is the box that ticks all those of a page."""
    ids = [*dict.fromkeys(" ".join([*sent.getlist("run"), *sent.getlist("every")]).split())]
    if not 0 < len(ids) <= most:
        raise Problem(422, "invalid", f"Tick the runs to act on: from 1 to {most:,} of them.")
    return ids
