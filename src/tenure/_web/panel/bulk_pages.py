"""Acting on many runs from the list: first a count to confirm, and then what was done."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._api.run_json import format_before, parse_before, parse_time
from tenure._api.selection import bulk_of
from tenure._features.actions.obstacles import REASONS
from tenure._features.monitoring import overview
from tenure._model.ids import ID_PATTERN
from tenure._model.states import FINAL, Status
from tenure._runs.reading.filters import FilterOptions
from tenure._web import bulk
from tenure._web.panel.pages import Fields, FormValues, or_again, page
from tenure._web.panel.run_list import Search, list_page
from tenure._web.problems import Problem
from tenure._web.request_context import Authenticated, RequestContext

SAMPLE = 5
_MOST_NAMED = bulk.MOST_DONE

router = APIRouter()


@dataclass(frozen=True)
class Choice:
    action: bulk.BulkAction
    verb: str
    """With a place for the number of runs."""
    statuses: frozenset[Status]
    """Those that it can apply to."""
    will: str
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
    asking = _ask(context, sent, search)
    return await or_again(context.request, sent, asking, lambda: list_page(context, search))


@router.post("/bulk")
async def act(context: Authenticated, fields: Fields) -> Response:
    await context.require("bulk")
    search = Search.of(fields)
    acting = _act(context, fields, search)
    return await or_again(context.request, fields, acting, lambda: list_page(context, search))


async def _ask(context: RequestContext, sent: FormValues, search: Search) -> Response:
    choice, everything, report = _choice(sent), sent.get("scope") == "all", bulk.Report()
    filters = _narrowed(choice, search) if everything else search.filters()
    selection = await run_in_threadpool(lambda: bulk_of(context.app, **filters))
    if everything:
        walk = selection.walk(keep_order=False)
        found = await bulk.readable(context, walk, overview.COUNT_CAP + 1)
    else:
        found = await _named(context, sent)
    before, now = format_before(selection.before), await context.now()
    chosen = await foresee(context, choice, found[: overview.COUNT_CAP], report, search)
    carried = [("do", sent["do"]), ("before", before), *search.pairs()]
    if everything and len(found) > min(bulk.MOST_DONE, overview.COUNT_CAP):
        carried += [("scope", "all"), ("counted_at", format_before(now))]
    else:
        # The form names each run, so nothing but what was counted can be done.
        carried += [*(("run", run.id) for run in chosen), *_as_fields(report)]
    return await page(
        context,
        "bulk",
        choice=choice,
        count=len(chosen),
        at_least=len(found) > overview.COUNT_CAP,
        everything=everything,
        report=report,
        sample=chosen[:SAMPLE],
        search=search,
        carried=carried,
        now=now,
    )


async def _act(context: RequestContext, sent: FormValues, search: Search) -> Response:
    choice, report, rest = _choice(sent), report_in(sent), None
    before = parse_before(sent.get("before", "-"), "before")
    options = dict(choice.options)
    if choice.action in ("cancel", "recover"):
        options["note"] = sent.get("note")
    if sent.get("scope") == "all":
        filters = _narrowed(choice, search) | {"before": before}
        answer = await bulk.act(context, choice.action, filters, report, **options)
        rest = answer.before if answer.more else None
    else:
        parent = search.values.get("parent")
        await act_on(context, choice, await _named(context, sent), report, before, parent, options)
    return await result_page(context, sent, "/bulk", search.link(), report, rest)


async def foresee(
    context: RequestContext,
    choice: Choice,
    runs: Sequence[Run[Any]],
    report: bulk.Report,
    search: Search | None = None,
) -> list[Run[Any]]:
    """Those of the runs that the action would take. The report says why it skips the others."""
    parent, now = search.values.get("parent") if search else None, await context.now()
    selection = await run_in_threadpool(bulk_of, context.app, before=now, parent=parent)
    if choice.options.get("resume"):
        report.skip({run.id: "completed" for run in runs if run.status == Status.COMPLETED})
        runs = [run for run in runs if run.status != Status.COMPLETED]
    return await bulk.Acting(context, choice.action, selection, choice.options).foresee(
        runs, report
    )


async def act_on(
    context: RequestContext,
    choice: Choice,
    chosen: Sequence[Run[Any]],
    report: bulk.Report,
    before: datetime | str,
    parent: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    selection = await run_in_threadpool(bulk_of, context.app, before=before, parent=parent)
    walk = selection.walk(keep_order=choice.action == "rerun")
    acting = bulk.Acting(context, choice.action, selection, options or choice.options)
    await acting.prepare()
    await acting.apply(await run_in_threadpool(walk.arranged, chosen), report)


async def result_page(
    context: RequestContext,
    sent: FormValues,
    path: str,
    back: str,
    report: bulk.Report,
    rest: str | None,
) -> Response:
    """One request does a bounded share. With `rest`, the page has a form for the next."""
    replaced = ("before", "form_key", "done", "skipped", "example", "new")
    carried = [pair for pair in sent.multi_items() if pair[0] not in replaced]
    found = await run_in_threadpool(run_reads.get_many, context.app, report.new_runs)
    return await page(
        context,
        "bulk_done",
        report=report,
        new_runs=await context.readable([found[id] for id in sorted(found, reverse=True)]),
        to=path,
        back=back,
        following=[*carried, ("before", rest), *_as_fields(report)] if rest else None,
        now=await context.now(),
    )


def _as_fields(report: bulk.Report) -> list[tuple[str, str]]:
    return [
        ("done", str(report.done)),
        *(("skipped", f"{reason}:{count}") for reason, count in report.skipped.items()),
        *(("example", f"{reason}:{run_id}") for reason, run_id in report.examples),
        *(("new", run_id) for run_id in report.new_runs),
    ]


def report_in(sent: FormValues) -> bulk.Report:
    """What the confirmation and the earlier shares have found, which the form carries on."""

    def pairs(name: str, pattern: str) -> list[tuple[str, str]]:
        found = (re.fullmatch(rf"(\w+):({pattern})", text) for text in sent.getlist(name))
        return [(each[1], each[2]) for each in found if each and each[1] in REASONS]

    counted_at, done = sent.get("counted_at"), sent.get("done", "")
    return bulk.Report(
        counted_at=parse_time(counted_at, "counted_at") if counted_at else None,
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


async def _named(context: RequestContext, sent: FormValues) -> list[Run[Any]]:
    if not 0 < len(ids := sent.getlist("run")) <= _MOST_NAMED:
        raise Problem(
            422, "invalid", f"Tick the runs to act on: from 1 to {_MOST_NAMED:,} of them."
        )
    found = await run_in_threadpool(run_reads.get_many, context.app, ids)
    return await context.readable([found[id] for id in sorted(found, reverse=True)])
