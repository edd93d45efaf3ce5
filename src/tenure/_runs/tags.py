"""The index of runs by tag. A run's own row has its tags too, so reading one needs no join."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.schema import runs, tags
from tenure._model.labels import tags_of
from tenure._model.start_request import StartRequest
from tenure._model.values.stored_json import compact
from tenure._runs import rows as run_rows
from tenure._runs.rows import RunRow


def any_in(request: StartRequest) -> bool:
    return "tags" in request.items[0] or request.shared.get("tags") is not None


def insert(db: StoreConnection, request: StartRequest) -> None:
    shared = tags_of(request.shared.get("tags"))
    rows = [
        {"tag": tag, "run_id": item["id"]}
        for item in request.items
        for tag in shared or tags_of(item.get("tags"))
    ]
    bulk.insert_in_chunks(db, tags, rows)


def extend(db: StoreConnection, run: RunRow, wanted: Sequence[str]) -> None:
    """Sets a locked run's tags. `wanted` must include all that it has already."""
    if new := [{"tag": tag, "run_id": run.id} for tag in wanted if tag not in tags_of(run.tags)]:
        bulk.insert(db, tags, new)
        run_rows.change(db, run, tags=compact(wanted))


def having(
    query: sa.Select[Any], wanted: Sequence[str]
) -> tuple[sa.Select[Any], sa.ColumnElement[str]]:
    """Narrows a query of runs to those with all of these tags.

    Also returns the run's id in one tag's index entries. A query that is ordered and bounded by
    that column reads no more than it shows.
    """
    found = [tags.alias(f"tag_{number}") for number in range(len(wanted))]
    for table, tag in zip(found, wanted, strict=True):
        query = query.where(table.c.tag == tag, table.c.run_id == runs.c.id)
    return query, found[0].c.run_id
