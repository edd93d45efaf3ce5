"""Acting on many runs from the list: first a count to confirm, and then what was done."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._api.run_json import format_before, parse_before
from tenure._api.selection import bulk_of
from tenure._features.monitoring import overview
from tenure._model.states import FINAL, HELD, Status
from tenure._runs.reading.filters import FilterOptions
from tenure._web import bulk
from tenure._web.auth.access import about_run
from tenure._web.panel.pages import Fields, FormValues, or_again, page
from tenure._web.panel.run_list import PAGE, Search, list_page
from tenure._web.problems import Problem
from tenure._web.request_context import Authenticated, RequestContext

SAMPLE = 5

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
        "start a new run for each, from the beginning. Outside effects happen again. It skips "
        "runs that have been rerun, and children unless the list is of one parent's.",
        {},
    ),
    "continue": Choice(
        "rerun",
        "Continue {}",
        frozenset(FINAL) - {Status.COMPLETED},
        "start a new run for each, from its checkpoints. It skips runs that have been rerun, "
        "and children.",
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
        "make each due now, if it is delayed, backing off or waiting for a time.",
        {},
    ),
    "resume": Choice(
        "recover",
        "Resume {}",
        _STUCK,
        "queue each run in review again. It skips those with an effect in doubt.",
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
    choice, filters = _choice(sent), search.filters()
    selection = await run_in_threadpool(lambda: context.app.select(**filters))
    at_least = False
    if sent.get("scope") == "all":
        filters = _narrowed(choice, search) | {"before": selection.before}
        if context.authorizer.has_rule:
            # A count by the database would include runs that this principal may not read.
            found = await context.runs(**filters, limit=bulk.MOST_DONE)
            count, at_least = len(found), len(found) == bulk.MOST_DONE
        else:
            found = await context.runs(**filters, limit=SAMPLE)
            count = await run_in_threadpool(overview.count_runs, context.app, filters)
            at_least = count == overview.COUNT_CAP
        chosen = [("scope", "all")]
    else:
        found = [run for run in await _ticked(context, sent) if _applies(choice, run)]
        count, chosen = len(found), [("run", run.id) for run in found]
    carried = [("do", sent["do"]), ("before", format_before(selection.before))]
    return await page(
        context,
        "bulk",
        choice=choice,
        count=count,
        at_least=at_least,
        sample=found[:SAMPLE],
        search=search,
        carried=[*carried, *chosen, *search.pairs()],
        now=await context.now(),
    )


async def _act(context: RequestContext, sent: FormValues, search: Search) -> Response:
    choice = _choice(sent)
    before = parse_before(sent.get("before", "-"), "before")
    options = dict(choice.options)
    if choice.action in ("cancel", "recover"):
        options["note"] = sent.get("note")
    if sent.get("scope") == "all":
        filters = _narrowed(choice, search) | {"before": before}
        answer = await bulk.act(context, choice.action, filters, **options)
        done, skipped, rest = answer.done, answer.skipped, answer.before if answer.more else None
    else:
        ticked = await _ticked(context, sent)
        parent = search.values.get("parent")
        done = await act_on(context, choice, ticked, before, parent=parent, **options)
        skipped, rest = len(ticked) - done, None
    return await report(context, sent, "/bulk", search.link(), done, skipped, rest)


async def act_on(
    context: RequestContext,
    choice: Choice,
    chosen: list[Run[Any]],
    before: datetime | str,
    /,
    parent: str | None = None,
    **options: Any,
) -> int:
    """Acts on those of the runs that allow it, and returns their number."""
    questions = [about_run(context.principal, choice.action, run) for run in chosen]
    answers = await context.authorizer.answers(questions)
    allowed = [run for run, yes in zip(chosen, answers, strict=True) if yes]
    selection = await run_in_threadpool(bulk_of, context.app, before=before, parent=parent)
    walk = selection.walk(keep_order=choice.action == "rerun")
    allowed = await run_in_threadpool(walk.arranged, allowed)
    prepare = getattr(selection, choice.action)
    action = await run_in_threadpool(prepare, by=context.name, **options)
    return await run_in_threadpool(selection.in_chunks, action, allowed)


async def report(
    context: RequestContext,
    sent: FormValues,
    path: str,
    back: str,
    done: int,
    skipped: int,
    rest: str | None,
) -> Response:
    """One request does a bounded share. With `rest`, the page has a form for the next."""
    totals = {
        name: count + (int(sent[name][:12]) if sent.get(name, "").isdecimal() else 0)
        for name, count in (("done", done), ("skipped", skipped))
    }
    changed = {"before": rest, **totals}
    carried = [pair for pair in sent.multi_items() if pair[0] not in (*changed, "form_key")]
    following = [*carried, *changed.items()] if rest else None
    return await page(context, "bulk_done", **totals, to=path, back=back, following=following)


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


def _applies(choice: Choice, run: Run[Any]) -> bool:
    if choice.action == "recover" and run.status in HELD:
        return run.health == "lost"
    return run.status in choice.statuses and not (choice.action == "rerun" and run.rerun_as)


async def _ticked(context: RequestContext, sent: FormValues) -> list[Run[Any]]:
    if not 0 < len(ids := sent.getlist("run")) <= 4 * PAGE:
        raise Problem(422, "invalid", f"Tick the runs to act on: from 1 to {4 * PAGE} of them.")
    found = await run_in_threadpool(run_reads.get_many, context.app, ids)
    return await context.readable([found[id] for id in sorted(found, reverse=True)])
