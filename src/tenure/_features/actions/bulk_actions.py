"""What a selection can do. Each action checks its options, and is then given chunks of runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tenure._api.run import Run
from tenure._db.errors import Duplicate
from tenure._features.actions import bulk_chunks, reruns
from tenure._model.ids import BEFORE_ALL_IDS
from tenure._model.start_request import StartRequest
from tenure._model.states import AT_REST, FINAL, HELD, Action, Status
from tenure._runs import rows
from tenure._runs.reading import search
from tenure._runs.reading.filters import Filters
from tenure._runs.runtime import Runtime
from tenure._runs.starting import requests, starts
from tenure._util.logs import warn_sparingly
from tenure._util.text import checked, cleaned, masked
from tenure._util.units import invalid
from tenure.errors import InvalidTransition, NotFound

BulkAction = Callable[[Sequence[Run[Any]]], int]
"""Acts on those of the runs whose state allows it, and returns their number."""


class BulkActions:
    def __init__(self, runtime: Runtime, filters: Filters) -> None:
        self._registry = runtime.registry
        self._database = runtime.database
        self._filters = filters

    @functools.cached_property
    def done_since(self) -> int:
        """A run that was recovered or woken from this time on is taken to be done already."""
        filters = self._filters
        if filters.before_id is None:
            return filters.before_time or 0
        return filters.done_since or self._database.read(bulk_chunks.created_at, filters.before_id)

    def cancel(
        self, *, by: str | None = None, note: str | None = None, force: bool = False
    ) -> BulkAction:
        options = _person(by), None if note is None else cleaned(note), force

        def act(runs: Sequence[Run[Any]]) -> int:
            ids = [run.id for run in runs if run.status not in AT_REST]
            return self._database.write(bulk_chunks.cancel, ids, *options) if ids else 0

        return act

    def wake(self, *, by: str | None = None) -> BulkAction:
        options = _person(by), self.done_since

        def act(runs: Sequence[Run[Any]]) -> int:
            ids = [run.id for run in runs if run.status in (Status.PENDING, Status.WAITING)]
            return self._database.write(bulk_chunks.wake, ids, *options) if ids else 0

        return act

    def recover(
        self, action: Action, *, by: str, note: str | None = None, force: bool = False
    ) -> BulkAction:
        if action not in ("resume", "fail", "cancel"):
            raise invalid("action", action, '"resume", "fail" or "cancel"')
        checked(by, "by")
        since = self.done_since

        def act(runs: Sequence[Run[Any]]) -> int:
            stuck = {run.id: run for run in runs if run.status in (Status.NEEDS_REVIEW, *HELD)}
            done = 0
            for id in self._database.read(bulk_chunks.without_event, [*stuck], "recovered", since):
                # One by one, since taking a run from its holder needs more than one transaction.
                try:
                    stuck[id].recover(action, by=by, note=note, force=force)
                except (InvalidTransition, NotFound):
                    continue  # It is counted as skipped.
                done += 1
            return done

        return act

    def rerun(self, *, by: str | None = None, resume: bool = False) -> BulkAction:
        by, children_too = _person(by), self._filters.parent is not None

        def act(runs: Sequence[Run[Any]]) -> int:
            ids = [
                run.id
                for run in runs
                if run.status in FINAL and not run.rerun_as and (children_too or not run.parent)
            ]
            origins = self._database.read(reruns.origins, ids, resume) if ids else []
            origins.sort(key=lambda origin: ids.index(origin[0].id))
            built = [self._rerun_request(origin, resume) for origin in origins]
            return self._record_reruns([request for request in built if request], by, resume)

        return act

    def _rerun_request(self, origin: reruns.Origin, resume: bool) -> StartRequest | None:
        try:
            return requests.for_rerun(self._registry, *origin, resume=resume)
        except Exception as error:
            refusal = masked(repr(error))
            warn_sparingly(
                "Run %s is skipped: on_start refused its rerun. %s", origin[0].id, refusal
            )
            return None

    def _record_reruns(self, batch: list[StartRequest], by: str | None, resume: bool) -> int:
        if not batch:
            return 0
        try:
            return self._database.write(bulk_chunks.rerun, batch, by, resume)
        except (starts.KeyHeld, Duplicate, InvalidTransition, NotFound):
            if len(batch) == 1:
                return 0  # It is counted as skipped.
        # One refusal has rolled them all back.
        return sum(self._record_reruns([request], by, resume) for request in batch)


class Walk:
    """The order in which an action takes a selection's runs: the newest first.

    So of several runs whose key refuses a second one, the latest is rerun. But reruns that queue
    must keep their order. With `keep_order`, their runs are passed over on the way down, and are
    taken on a second pass, oldest first.
    """

    def __init__(self, runtime: Runtime, filters: Filters, keep_order: bool) -> None:
        self._runtime = runtime
        self._filters = filters
        self._keep_order = keep_order
        self.cursor = filters.before_id
        """The id of the last run that was read."""
        self.last_queueing: str | None = None
        """The id of the newest run that was passed over, at which the second pass ends."""
        self.upward = False
        self.finished = False

    def read(self, cursor: str | None, limit: int) -> list[Run[Any]]:
        """The runs that come next after `cursor`."""
        filters, read = replace(self._filters, before_id=cursor), self._runtime.database.read
        if self.upward:
            ends = cursor or BEFORE_ALL_IDS, self.last_queueing or BEFORE_ALL_IDS
            found = read(search.oldest_with_keys, filters, *ends, limit)
        else:
            found = read(search.newest, filters, limit)
        return [self._runtime.make_run(record) for record in found]

    def advance(self, page: Sequence[Run[Any]], *, more: bool) -> list[Run[Any]]:
        """Moves past these runs, and returns those of them to act on now."""
        queueing = self.queueing(page)
        chosen = [run for run in page if (run.id in queueing) == self.upward]
        self.last_queueing = self.last_queueing or max(queueing, default=None)
        if more:
            self.cursor = page[-1].id
        elif self.last_queueing and not self.upward:
            self.upward, self.cursor = True, BEFORE_ALL_IDS
        else:
            self.finished = True
        return chosen

    def arranged(self, runs: Sequence[Run[Any]]) -> list[Run[Any]]:
        """Runs that were chosen some other way, in the order in which a walk would take them."""
        queueing, oldest_first = self.queueing(runs), sorted(runs, key=lambda run: run.id)
        others = [run for run in reversed(oldest_first) if run.id not in queueing]
        return others + [run for run in oldest_first if run.id in queueing]

    def queueing(self, runs: Sequence[Run[Any]]) -> set[str]:
        """The ids of those whose reruns would wait in line for a busy key."""
        keyed = [run.id for run in runs if run.key is not None and self._keep_order]
        found = set()
        for row in self._runtime.database.read(rows.read_many, keyed) if keyed else ():
            job = self._runtime.registry.declared.get(row.job)
            if (row.if_running or (job.if_running if job else "refuse")) != "refuse":
                found.add(row.id)
        return found


def _person(by: str | None) -> str | None:
    return None if by is None else checked(by, "by")
