"""The list of runs, and the search form that chooses them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tenure._api.run import Run
from tenure._features.monitoring import failures
from tenure._model.labels import checked_tags
from tenure._model.states import REASONS, Status
from tenure._runs.reading.filters import FilterOptions, checked_reason
from tenure._util.text import KEY_LIMIT, NAME_LIMIT, checked
from tenure._web.panel import formats, typed_text
from tenure._web.panel.pages import CatchRefusal, FormValues, WrongFields, page, redirect
from tenure._web.request_context import Authenticated, RequestContext
from tenure.errors import InvalidArguments, NoResult, NotFound

PAGE = 50

_NAMES = ("job", "owner", "key", "queue", "reason", "parent")
_FIELDS = ("status", "tag", *_NAMES, "since", "until", "rerun")

router = APIRouter()


@dataclass(frozen=True)
class Search:
    """The filters as a form or a link has them."""

    values: FormValues = field(default_factory=FormValues)

    @classmethod
    def of(cls, sent: Any) -> Search:
        # Typed text is trimmed. Tenure's own links say `exact`, since a key may end in a space.
        trim = "exact" not in sent
        pairs = ((k, v.strip() if trim else v) for k, v in sent.multi_items() if k in _FIELDS)
        return cls(FormValues([pair for pair in pairs if pair[1]]))

    def pairs(self, **changed: str) -> list[tuple[str, str]]:
        kept = [pair for pair in self.values.multi_items() if pair[0] not in changed]
        kept += [pair for pair in changed.items() if pair[1]]
        return [*kept, ("exact", "1")] if any(v != v.strip() for _, v in kept) else kept

    def link(self, **changed: str) -> str:
        return f"/runs?{urlencode(self.pairs(**changed))}".removesuffix("?")

    def filters(self) -> FilterOptions:
        """Raises `WrongFields`."""
        found: dict[str, Any] = {}
        errors = {}
        for name in self.values:
            try:
                found |= self._filter(name)
            except (InvalidArguments, ValueError):
                errors[name] = _ADVICE.get(name, f"Type at most {NAME_LIMIT} characters.")
        if errors:
            raise WrongFields(errors)
        return FilterOptions(**found)  # type: ignore[typeddict-item, no-any-return]

    def _filter(self, name: str) -> dict[str, Any]:
        text = self.values[name]
        if name == "status":
            return {"status": [Status(each) for each in self.values.getlist(name)]}
        if name == "tag":
            return {"tags": checked_tags(self.values.getlist(name))}
        if name in ("since", "until"):
            return {"since" if name == "since" else "before": typed_text.moment(text)}
        if name == "reason":
            return {"reason": checked_reason(text)}
        if name == "rerun":
            return {"was_rerun": bool(["no", "yes"].index(text))}
        return {name: checked(text, name, KEY_LIMIT if name == "key" else NAME_LIMIT)}


_TIME = "Type a date and a time, such as 2027-03-01 09:30."
_ADVICE = {
    "status": "Choose one of the statuses above.",
    "reason": f"Type one of {', '.join(REASONS)}.",
    "since": _TIME,
    "until": _TIME,
    "rerun": "Choose one of the options.",
    "key": f"Type at most {KEY_LIMIT:,} characters.",
}


@router.get("/runs")
async def runs_page(context: Authenticated, id: str = "", before: str = "") -> Response:
    search = Search.of(context.request.query_params)
    with CatchRefusal(context.request, FormValues([*search.values.multi_items(), ("id", id)])):
        if not (run_id := id.strip().lower()):
            return await list_page(context, search, before.strip())
        if await context.runs_by_id([run_id]):
            return redirect(context.request, f"/runs/{run_id}")
        raise WrongFields({"id": "No run has this id. Type the whole id, or leave this blank."})
    return await page(context, "runs", search=search, runs=None, older=None, before="", bulk=False)


async def list_page(context: RequestContext, search: Search, before: str = "") -> Response:
    filters: dict[str, Any] = {**search.filters(), **({"before": before} if before else {})}
    found = await context.runs(**filters, limit=PAGE + 1)
    return await page(
        context,
        "runs",
        runs=found[:PAGE],
        causes=await causes(context, found[:PAGE]),
        arguments=await arguments_of(context, found[:PAGE] if "parent" in filters else []),
        search=search,
        older=found[PAGE - 1].id if len(found) > PAGE else None,
        before=before,
        bulk=bool(await context.allowed(None, "bulk")),
        now=await context.now(),
    )


async def causes(context: RequestContext, shown: Sequence[Run[Any]]) -> dict[str, str]:
    """By run id, the exception that the run raised, if the principal may see diagnostics."""
    raised = [run for run in shown if run.reason == "error"]
    ids = [run.id for run in await context.permitted("diagnostics", raised)]
    read = context.runtime.database.read
    return await run_in_threadpool(read, failures.causes, ids) if ids else {}


async def arguments_of(context: RequestContext, shown: Sequence[Run[Any]]) -> dict[str, str]:
    """By run id, the run's arguments on one line, if the principal may see them."""

    def read(runs: Sequence[Run[Any]]) -> dict[str, str]:
        found = {}
        for run in runs:
            with contextlib.suppress(NoResult, NotFound):
                pairs = (f"{name}={formats.one_line(value)}" for name, value in run.args().items())
                found[run.id] = formats.shortened(", ".join(pairs))
        return found

    return await run_in_threadpool(read, await context.permitted("diagnostics", shown))


def link_to(**filters: str) -> str:
    return Search().link(**filters)
