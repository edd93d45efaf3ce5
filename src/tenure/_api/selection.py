"""The runs that pass some filters, to be counted or acted on together."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Unpack

from tenure._api.run import Run, checked_by, cleaned_note, flush_metrics, require_action
from tenure._db.connection import StoreConnection
from tenure._db.errors import Duplicate
from tenure._features.actions import bulk_actions, reruns
from tenure._features.privacy import erasing
from tenure._model.ids import BEFORE_ALL_IDS
from tenure._model.start_request import StartRequest
from tenure._model.states import AT_REST, FINAL, HELD, Action, Status
from tenure._runs import rows
from tenure._runs.reading import reads, search
from tenure._runs.reading.filters import FilterOptions, Filters, parse_filters, position_after
from tenure._runs.runtime import Handle, Runtime, runtime_of
from tenure._runs.starting import requests, starts
from tenure._util.batching import batched
from tenure._util.logs import warn_sparingly
from tenure._util.text import checked, masked
from tenure._util.units import instant
from tenure.errors import InvalidArguments, InvalidTransition, NotFound

PAGE = 1_000
_CHUNK = 100
"""Runs in one transaction. Their rows stay locked for that long."""


@dataclass(frozen=True)
class BulkResult:
    done: int
    skipped: int


class Selection(Handle):
    """Runs to count or to act on together.

    If an action is cut short, repeat it with the same `before`. No run is acted on twice.
    """

    def __init__(self, runtime: Runtime, filters: Filters) -> None:
        self._runtime = runtime
        self._bulk = Bulk(runtime, filters)

    def __repr__(self) -> str:
        return f"<Selection of runs before {self.before}>"

    @property
    def before(self) -> datetime | str:
        """Only runs older than this are selected. It is the given id or past time, or else now."""
        return self._bulk.before

    def count(self) -> int:
        """How many runs are selected now."""
        return self._runtime.database.read(search.count, self._bulk.filters)

    def cancel(
        self, *, by: str | None = None, note: str | None = None, force: bool = False
    ) -> BulkResult:
        """Asks each active run to stop. `force` also kills it after its grace."""
        return self._bulk.run(self._bulk.cancel(by=by, note=note, force=force))

    def rerun(self, *, by: str | None = None, resume: bool = False) -> BulkResult:
        """Skips runs that have been rerun, and children unless `parent` is a filter.

        Reruns that queue on a key join its line in the order of the runs that they repeat.
        """
        return self._bulk.run(self._bulk.rerun(by=by, resume=resume), keep_order=True)

    def recover(
        self, action: Action, *, by: str, note: str | None = None, force: bool = False
    ) -> BulkResult:
        """Resumes, fails or cancels each run that needs review or is lost."""
        return self._bulk.run(self._bulk.recover(action, by=by, note=note, force=force))

    def wake(self, *, by: str | None = None) -> BulkResult:
        """Makes each delayed run due now, or ends its `wait_until`."""
        return self._bulk.run(self._bulk.wake(by=by))

    def erase(self, *, by: str | None = None) -> BulkResult:
        """Deletes the runs for good, as `Run.erase` does.

        Skips active runs, children of active parents, and runs whose `on_purge` hook fails.
        """
        return self._bulk.run(self._bulk.erase(by=by))


BulkAction = Callable[[Sequence[Run[Any]]], list[str]]
"""Acts on those of the runs whose state allows it, and returns their ids."""


def bulk_of(app: Handle, **filters: Unpack[FilterOptions]) -> Bulk:
    runtime = runtime_of(app)
    return Bulk(runtime, parse_filters(runtime.registry, filters))


class Bulk:
    """The actions on many runs, for `Selection` and for the web layer.

    The web layer takes the steps itself, because it checks the caller's permission for each run.
    An action's method checks its options, and returns a function to call with chunks of runs.
    """

    def __init__(self, runtime: Runtime, filters: Filters) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._unfiltered = filters == Filters()
        # Whatever `before` says, runs that are started from now on are not selected.
        present = runtime.database.read(StoreConnection.now) + 1
        if filters.before_time is None or filters.before_time > present:
            filters = replace(filters, before_time=present)
            # SQLite's clock counts milliseconds, so wait until new runs get a later time.
            time.sleep(0.001)
        self.filters = filters

    @property
    def before(self) -> datetime | str:
        run_id, since = self.filters.before_id, self.filters.done_since
        if run_id is None:
            return instant(self.filters.before_time or 0)
        return run_id if since is None else position_after(run_id, since)

    def walk(self, keep_order: bool) -> Walk:
        if self._unfiltered:
            raise InvalidArguments("A bulk action needs at least one filter.")
        return Walk(self._runtime, self.filters, keep_order)

    def run(self, action: BulkAction, *, keep_order: bool = False) -> BulkResult:
        """Does the action to every run that passes the filters."""
        walk, done, seen = self.walk(keep_order), 0, 0
        while not walk.finished:
            page = walk.read(walk.cursor, PAGE)
            runs = walk.advance(page, more=len(page) == PAGE)
            done += len(self.in_chunks(action, runs))
            seen += len(runs)
        return BulkResult(done, seen - done)

    def in_chunks(self, action: BulkAction, runs: Sequence[Run[Any]]) -> list[str]:
        done = []
        for chunk in batched(runs, _CHUNK):
            began = time.monotonic()
            done += action(chunk)
            if self._database.dialect.one_writer:
                # SQLite does not queue its writers, so starts and claims need a gap to get in.
                time.sleep(min((time.monotonic() - began) / 2, 0.1))
        flush_metrics(self._runtime)
        return done

    def find_obstacles(
        self, name: str, runs: Sequence[Run[Any]], options: Mapping[str, Any]
    ) -> dict[str, str]:
        """Why the action of this name would skip some of these runs, which come newest first."""
        found: dict[str, str] = {}
        read, taken = self._database.read, set[str]()
        children_too = self.filters.parent is not None and not options.get("resume")
        for page in batched(runs, PAGE):
            present = read(reads.many, [run.id for run in page])
            if name == "cancel":
                found |= bulk_actions.obstacles_to_cancel(present)
            elif name == "wake":
                found |= read(bulk_actions.obstacles_to_wake, present)
            elif name == "recover":
                found |= read(bulk_actions.obstacles_to_recover, present, options["action"])
            else:
                queueing = self.walk(keep_order=True).queueing(page)
                found |= read(
                    bulk_actions.obstacles_to_rerun, present, children_too, queueing, taken
                )
        return found

    @functools.cached_property
    def done_since(self) -> int:
        """A repeated action skips the runs that were recovered or woken at or after this time."""
        filters = self.filters
        if filters.before_id is None:
            return filters.before_time or 0
        return filters.done_since or self._database.read(bulk_actions.created_at, filters.before_id)

    def cancel(
        self, *, by: str | None = None, note: str | None = None, force: bool = False
    ) -> BulkAction:
        options = checked_by(by), cleaned_note(note), force

        def act(runs: Sequence[Run[Any]]) -> list[str]:
            ids = [run.id for run in runs if run.status not in AT_REST]
            return self._database.write(bulk_actions.cancel, ids, *options) if ids else []

        return act

    def wake(self, *, by: str | None = None) -> BulkAction:
        options = checked_by(by), self.done_since

        def act(runs: Sequence[Run[Any]]) -> list[str]:
            ids = [run.id for run in runs if run.status in (Status.PENDING, Status.WAITING)]
            return self._database.write(bulk_actions.wake, ids, *options) if ids else []

        return act

    def recover(
        self, action: Action, *, by: str, note: str | None = None, force: bool = False
    ) -> BulkAction:
        require_action(action)
        checked(by, "by")
        since = self.done_since

        def act(runs: Sequence[Run[Any]]) -> list[str]:
            stuck = {run.id: run for run in runs if run.status in (Status.NEEDS_REVIEW, *HELD)}
            done = []
            for id in self._database.read(bulk_actions.without_event, [*stuck], "recovered", since):
                # One by one, since taking a run from its holder needs more than one transaction.
                try:
                    stuck[id].recover(action, by=by, note=note, force=force)
                except (InvalidTransition, NotFound):
                    continue  # It is counted as skipped.
                done.append(id)
            return done

        return act

    def rerun(self, *, by: str | None = None, resume: bool = False) -> BulkAction:
        by, children_too = checked_by(by), self.filters.parent is not None

        def act(runs: Sequence[Run[Any]]) -> list[str]:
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

    def erase(self, *, by: str | None = None) -> BulkAction:
        by = checked_by(by)
        return lambda runs: erasing.erase_many(self._runtime, [run.id for run in runs], by)

    def _rerun_request(self, origin: reruns.Origin, resume: bool) -> StartRequest | None:
        try:
            return requests.for_rerun(self._runtime.registry, *origin, resume=resume)
        except Exception as error:
            refusal = masked(repr(error))
            warn_sparingly(
                "Run %s is skipped: on_start refused its rerun. %s", origin[0].id, refusal
            )
            return None

    def _record_reruns(self, batch: list[StartRequest], by: str | None, resume: bool) -> list[str]:
        if not batch:
            return []
        try:
            return self._database.write(bulk_actions.rerun, batch, by, resume)
        except (starts.KeyHeld, Duplicate, InvalidTransition, NotFound):
            if len(batch) == 1:
                return []  # It is counted as skipped.
        # One refused rerun has rolled back the whole batch, so try each by itself.
        return [id for request in batch for id in self._record_reruns([request], by, resume)]


class Walk:
    """The order in which an action takes a selection's runs: the newest first.

    If several runs share a key that refuses a second run, the latest is thus the one that is rerun.
    But reruns that queue on a key must keep their order. With `keep_order`, the first pass skips
    those runs, and a second pass takes them, oldest first.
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
        """Whether the second pass has begun."""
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
        """The ids of the runs whose reruns would wait in line for a busy key."""
        keyed = [run.id for run in runs if run.key is not None and self._keep_order]
        found = set()
        for row in self._runtime.database.read(rows.read_many, keyed) if keyed else ():
            job = self._runtime.registry.declared.get(row.job)
            if (row.if_running or (job.if_running if job else "refuse")) != "refuse":
                found.add(row.id)
        return found
