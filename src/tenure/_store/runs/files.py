"""Where a run's files are. A row is made when a file is opened, so that purging finds strays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._core.attempts import AttemptId
from tenure._store.connection.store_connection import StoreConnection
from tenure._store.runs import fence
from tenure._store.runs.reading import reads
from tenure._store.schema import files, runs


def save(
    db: StoreConnection, hold: AttemptId, file_id: str, name: str, location: str, size: int | None
) -> bool:
    """With a `size`, the file is closed and becomes visible."""
    if not fence.check(db, hold):
        return False
    statement = db.dialect.upsert(files, lambda new: {"size": new.size, "closed_at": new.closed_at})
    row = {"id": file_id, "run_id": hold[0], "name": name, "location": location, "size": size}
    db.change(statement, **row, closed_at=None if size is None else db.now())
    return True


def visible(db: StoreConnection, run_id: str, overdue: bool = False) -> dict[str, Any]:
    """By name, the `location` and `size` of the version that was closed last."""
    run = reads.kept(db, run_id, "result", runs.c.resumed_by, overdue=overdue)
    query = sa.select(files).where(files.c.closed_at.is_not(None))
    if run.resumed_by:
        # Its files have passed to a later run, among whose own they are those closed by our end.
        heirs = [run.resumed_by]
        while heir := db.value(sa.select(runs.c.resumed_by).where(runs.c.id == heirs[-1])):
            heirs.append(heir)
        query = query.where(files.c.run_id.in_(heirs), files.c.closed_at <= run.finished_at)
    else:
        query = query.where(files.c.run_id == run_id)
    return {row.name: row for row in db.rows(query.order_by(files.c.closed_at, files.c.id))}


def locations(db: StoreConnection, run_ids: Sequence[str]) -> Sequence[Any]:
    query = sa.select(files.c.run_id, files.c.location)
    return db.rows(
        query.where(db.dialect.among(files.c.run_id, "ids")), ids=db.dialect.pack(run_ids)
    )
