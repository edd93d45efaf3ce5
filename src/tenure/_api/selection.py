"""The runs that pass some filters, to be counted or acted on together."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tenure._api.run import Run
from tenure._db.errors import Outage
from tenure._model.states import Action
from tenure._runs.reading.filters import Filters, place_of
from tenure._runs.runtime import Handle, Runtime
from tenure._util.units import instant
from tenure.errors import Busy, InvalidArguments

if TYPE_CHECKING:
    from tenure._features.actions.bulk_actions import BulkAction, BulkActions, Walk

PAGE = 1_000
_CHUNK = 100
"""Runs in one transaction. Their rows stay locked for that long."""


@dataclass(frozen=True)
class BulkResult:
    done: int
    skipped: int


class Selection(Handle):
    """An action that was cut short can be repeated with the same `before`: no run is done twice."""

    def __init__(self, runtime: Runtime, filters: Filters) -> None:
        self._runtime = runtime
        self._unfiltered = filters == Filters()
        # Whatever `before` says, runs that are started from now on are not selected.
        present = runtime.database.read(lambda db: db.now()) + 1
        if filters.before_time is None or filters.before_time > present:
            filters = replace(filters, before_time=present)
            # SQLite's clock has only milliseconds, and no later run may share this one.
            time.sleep(0.001)
        self._filters = filters

    def __repr__(self) -> str:
        return f"<Selection of runs before {self.before}>"

    @property
    def before(self) -> datetime | str:
        """Only runs that are older are selected: the id or past time that was given, or now."""
        run_id, since = self._filters.before_id, self._filters.done_since
        if run_id is None:
            return instant(self._filters.before_time or 0)
        return run_id if since is None else place_of(run_id, since)

    def count(self) -> int:
        from tenure._runs.reading import search

        return self._runtime.database.read(search.count, self._filters)

    def cancel(
        self, *, by: str | None = None, note: str | None = None, force: bool = False
    ) -> BulkResult:
        return self._do(self._actions().cancel(by=by, note=note, force=force))

    def rerun(self, *, by: str | None = None, resume: bool = False) -> BulkResult:
        """Skips runs that have been rerun, and children unless `parent` is a filter.

        Reruns that queue on a key join its line in the order of the runs that they repeat.
        """
        return self._do(self._actions().rerun(by=by, resume=resume), keep_order=True)

    def recover(
        self, action: Action, *, by: str, note: str | None = None, force: bool = False
    ) -> BulkResult:
        return self._do(self._actions().recover(action, by=by, note=note, force=force))

    def wake(self, *, by: str | None = None) -> BulkResult:
        return self._do(self._actions().wake(by=by))

    def _actions(self) -> BulkActions:
        from tenure._features.actions.bulk_actions import BulkActions

        if self._unfiltered:
            raise InvalidArguments("A bulk action needs at least one filter.")
        return BulkActions(self._runtime, self._filters)

    def _walk(self, keep_order: bool) -> Walk:
        from tenure._features.actions.bulk_actions import Walk

        return Walk(self._runtime, self._filters, keep_order)

    def _do(self, action: BulkAction, *, keep_order: bool = False) -> BulkResult:
        walk, done, seen = self._walk(keep_order), 0, 0
        while not walk.finished:
            page = walk.read(walk.cursor, PAGE)
            runs = walk.advance(page, more=len(page) == PAGE)
            done += self._in_chunks(action, runs)
            seen += len(runs)
        return BulkResult(done, seen - done)

    def _in_chunks(self, action: BulkAction, runs: Sequence[Run[Any]]) -> int:
        database, done = self._runtime.database, 0
        for first in range(0, len(runs), _CHUNK):
            began = time.monotonic()
            done += action(runs[first : first + _CHUNK])
            if database.dialect.one_writer:
                # SQLite does not queue its writers, so starts and claims need a gap to get in.
                time.sleep(min((time.monotonic() - began) / 2, 0.1))
        # This process may have no worker to write its metrics. If it fails, they stay buffered.
        with contextlib.suppress(Outage, Busy):
            database.flush_metrics()
        return done
