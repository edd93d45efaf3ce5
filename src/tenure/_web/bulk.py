"""A bulk action by a principal, who needs the permission for it on each run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from starlette.concurrency import run_in_threadpool

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._api.run_json import format_before
from tenure._api.selection import Bulk, Walk, bulk_of
from tenure._features.actions.bulk_actions import REASONS
from tenure._model.ids import ID_PATTERN
from tenure._runs.reading.filters import FilterOptions, position_after
from tenure._web.request_context import RequestContext

MOST_DONE = 1_000
MOST_READ = 10_000
"""One request acts on at most `MOST_DONE` runs, and stops once it has passed over this many."""
NEW_RUNS = 20
_EXAMPLES = 3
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
    """With `more`, the `before` for the next call. Otherwise the one that this call used."""


@dataclass
class Report:
    """What an action has done and skipped, for a person. It may add up several requests."""

    done: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """How many runs were skipped, by the reason's key in `REASONS`."""
    examples: list[tuple[str, str]] = field(default_factory=list)
    """The reason and the id of the first few runs that were skipped for each reason."""
    new_runs: list[str] = field(default_factory=list)
    """The ids of the first few reruns."""

    def skip(self, reasons: Mapping[str, str]) -> None:
        for run_id, reason in reasons.items():
            self.skipped[reason] += 1
            if self.skipped[reason] <= _EXAMPLES:
                self.examples.append((reason, run_id))

    def reasons(self) -> list[tuple[str, int, list[str]]]:
        """Each reason for skipping runs: its words, its count and the ids of its examples."""
        return [
            (REASONS[reason], count, [id for why, id in self.examples if why == reason])
            for reason, count in self.skipped.most_common()
        ]


class Acting:
    """One action by one principal, on the runs that it is given."""

    def __init__(
        self, context: RequestContext, name: BulkAction, bulk: Bulk, options: Mapping[str, Any]
    ) -> None:
        """`options` are the arguments of the `Selection` method called `name`, without `by`."""
        self._context, self._name, self._bulk, self._options = context, name, bulk, options

    async def prepare(self) -> None:
        """Checks the options. Call this before `apply`."""
        method = getattr(self._bulk, self._name)
        self._action = await run_in_threadpool(method, by=self._context.name, **self._options)

    async def foresee(self, runs: Sequence[Run[Any]], report: Report) -> list[Run[Any]]:
        """The runs that the action would take now. The report says why it would skip the others."""
        allowed = await self._allowed(runs, report)
        skipped = await self._obstacles(allowed)
        report.skip(skipped)
        return [run for run in allowed if run.id not in skipped]

    async def apply(self, runs: Sequence[Run[Any]], report: Report | None) -> int:
        """Acts on the runs, and returns how many were done."""
        allowed = await self._allowed(runs, report or Report())
        done = await run_in_threadpool(self._bulk.in_chunks, self._action, allowed)
        if report is not None:
            report.done += len(done)
            taken = set(done)
            left = [run for run in allowed if run.id not in taken]
            known = await self._obstacles(left)
            report.skip({run.id: known.get(run.id, "changed") for run in left})
            if self._name == "rerun" and (some := done[: NEW_RUNS - len(report.new_runs)]):
                found = await run_in_threadpool(run_reads.get_many, self._context.app, some)
                report.new_runs += [run.rerun_as for run in found.values() if run.rerun_as]
        return len(done)

    async def _allowed(self, runs: Sequence[Run[Any]], report: Report) -> list[Run[Any]]:
        forced = self._name == "cancel" and self._options.get("force")
        allowed = await self._context.permitted("force_cancel" if forced else self._name, runs)
        ids = {run.id for run in allowed}
        report.skip({run.id: "forbidden" for run in runs if run.id not in ids})
        return allowed

    async def _obstacles(self, runs: Sequence[Run[Any]]) -> dict[str, str]:
        return await run_in_threadpool(self._bulk.find_obstacles, self._name, runs, self._options)


async def act(
    context: RequestContext, name: BulkAction, filters: FilterOptions, /, **options: Any
) -> BulkAnswer:
    """Acts on as many of the runs that pass the filters as one request may."""
    await context.require("bulk")
    bulk, walk = await run_in_threadpool(begin_walk, context, name, filters)
    acting = Acting(context, name, bulk, options)
    await acting.prepare()
    done = seen = read = 0
    while not walk.finished and done < MOST_DONE and read < MOST_READ:
        runs, passed = await next_runs(context, walk, MOST_DONE - done)
        done += await acting.apply(runs, None)
        seen += len(runs)
        read += passed
    if walk.finished:
        return BulkAnswer(done, seen - done, False, format_before(bulk.before))
    rest = position_of(walk)
    if name in ("recover", "wake"):
        rest = position_after(rest, bulk.done_since)
    return BulkAnswer(done, seen - done, True, rest)


def begin_walk(
    context: RequestContext, name: BulkAction, filters: FilterOptions
) -> tuple[Bulk, Walk]:
    """Begins a walk, or continues one if the filter `before` came from `position_of`."""
    position = _POSITION.fullmatch(str(filters.get("before"))) if name == "rerun" else None
    if position:
        filters = filters | {"before": position["cursor"]}
    bulk = bulk_of(context.app, **filters)
    walk = bulk.walk(keep_order=name == "rerun")
    if position:
        walk.upward, walk.last_queueing = position["way"] == "up", position["last"]
    return bulk, walk


def position_of(walk: Walk) -> str:
    way = "up" if walk.upward else "down"
    return f"{walk.cursor}.{way}.{walk.last_queueing}" if walk.last_queueing else walk.cursor or ""


async def next_runs(context: RequestContext, walk: Walk, size: int) -> tuple[list[Run[Any]], int]:
    """Moves past up to `size` runs. Returns those to act on now, and how many it moved past."""
    found = await _readable(context, walk, size + 1)
    runs = await run_in_threadpool(walk.advance, found[:size], more=len(found) > size)
    return runs, len(found[:size])


async def _readable(context: RequestContext, walk: Walk, limit: int) -> list[Run[Any]]:
    """The next readable runs. It searches to the end, since a short answer finishes the walk."""
    found: list[Run[Any]] = []
    cursor = walk.cursor
    while len(found) < limit:
        page = await run_in_threadpool(walk.read, cursor, _PAGE)
        found += await context.readable(page)
        if len(page) < _PAGE:
            break
        cursor = page[-1].id
    return found[:limit]
