"""A bulk action by a principal, who needs the permission for it on each run."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

from starlette.concurrency import run_in_threadpool

from tenure._api.run import Run
from tenure._api.run_json import format_before
from tenure._api.selection import Walk, bulk_of
from tenure._model.ids import ID_PATTERN
from tenure._runs.reading.filters import FilterOptions, position_after
from tenure._web.auth.access import Action, about_run
from tenure._web.request_context import RequestContext

MOST_DONE = 1_000
MOST_READ = 10_000
_PAGE = MOST_DONE + 1
_POSITION = re.compile(rf"(?P<cursor>{ID_PATTERN})\.(?P<way>down|up)\.(?P<last>{ID_PATTERN})")
"""The `before` that carries a rerun's `Walk` to the next call, once it has met runs that queue."""

BulkAction = Literal["cancel", "rerun", "recover", "wake"]


@dataclass(frozen=True)
class BulkAnswer:
    done: int
    skipped: int
    """Runs that the principal may not read are not counted."""
    more: bool
    before: str
    """With `more`, the filter that goes on from here. Otherwise the one that this call used."""


async def act(
    context: RequestContext, name: BulkAction, filters: FilterOptions, /, **options: Any
) -> BulkAnswer:
    """`options` are those of the selection's method of that name, but for `by`."""
    await context.require("bulk")
    position = _POSITION.fullmatch(str(filters.get("before"))) if name == "rerun" else None
    if position:
        filters = filters | {"before": position["cursor"]}
    bulk = await run_in_threadpool(lambda: bulk_of(context.app, **filters))
    action = await run_in_threadpool(getattr(bulk, name), by=context.name, **options)
    permission: Action = "force_cancel" if name == "cancel" and options.get("force") else name
    walk = bulk.walk(keep_order=name == "rerun")
    if position:
        walk.upward, walk.last_queueing = position["way"] == "up", position["last"]
    done = seen = read = 0
    while not walk.finished and done < MOST_DONE and read < MOST_READ:
        size = MOST_DONE - done
        found = await _readable(context, walk, size + 1)
        runs = await run_in_threadpool(walk.advance, found[:size], more=len(found) > size)
        answers = await context.authorizer.answers(
            [about_run(context.principal, permission, run) for run in runs]
        )
        allowed = [run for run, yes in zip(runs, answers, strict=True) if yes]
        done += await run_in_threadpool(bulk.in_chunks, action, allowed)
        seen += len(runs)
        read += len(found[:size])
    if walk.finished:
        return BulkAnswer(done, seen - done, False, format_before(bulk.before))
    rest = walk.cursor or ""
    if walk.last_queueing:
        rest += f".{'up' if walk.upward else 'down'}.{walk.last_queueing}"
    elif name in ("recover", "wake"):
        rest = position_after(rest, bulk.done_since)
    return BulkAnswer(done, seen - done, True, rest)


async def _readable(context: RequestContext, walk: Walk, limit: int) -> list[Run[Any]]:
    """Unlike a list's, this search never gives up, since a short answer means there is no more."""
    found: list[Run[Any]] = []
    cursor = walk.cursor
    while len(found) < limit:
        page = await run_in_threadpool(walk.read, cursor, _PAGE)
        found += await context.readable(page)
        if len(page) < _PAGE:
            break
        cursor = page[-1].id
    return found[:limit]
