"""The snapshots that a start returns."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tenure._client.registry import Registry
from tenure._client.run import Run, snapshot_of
from tenure._client.store import Store
from tenure._core import labels
from tenure._core.ids import time_of
from tenure._core.start_request import StartRequest
from tenure._core.states import HELD, Status
from tenure._store.errors import Outage
from tenure._util.units import instant
from tenure.errors import Busy

if TYPE_CHECKING:
    from tenure._store.runs.run_rows import RunRow


def snapshots_of_new(blank: Run[Any], request: StartRequest, now: int) -> list[Run[Any]]:
    """Made without a read: in a caller's transaction, no other connection could see the rows."""
    common = vars(blank) | {"created_at": instant(now), "due_at": instant(request.due_at(now))}
    common["tags"] = labels.tags_of(request.shared.get("tags"))
    runs = []
    for item in request.items:
        fields = common.copy()
        fields["id"], fields["key"], fields["counts"] = item["id"], item.get("key"), {}
        if "tags" in item:
            fields["tags"] = labels.tags_of(item["tags"])
        run: Run[Any] = object.__new__(Run)
        object.__setattr__(run, "__dict__", fields)
        runs.append(run)
    return runs


def snapshot_of_purged(blank: Run[Any], run_id: str) -> Run[Any]:
    """For a replay of the start of a run of which nothing is left but its id."""
    run: Run[Any] = object.__new__(Run)
    created_at = instant(time_of(run_id))
    vars(run).update(vars(blank), id=run_id, counts={}, created_at=created_at, due_at=created_at)
    return run


def snapshots_of_rows(registry: Registry, store: Store, rows: Sequence[RunRow]) -> list[Run[Any]]:
    """For the answer to a start, which has been accepted whatever becomes of the read here."""
    from tenure._store.runs.reading import reads

    records = [reads.Record(row) for row in rows]
    if any(row.status in (*HELD, Status.WAITING) for row in rows):
        # It adds a holder's health, and the run for which one in line waits.
        with contextlib.suppress(Outage, Busy):
            records = store.database.read(reads.records, rows)
    return [snapshot_of(registry, store, record) for record in records]
