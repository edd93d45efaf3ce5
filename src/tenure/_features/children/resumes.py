"""Starting again the children that a resumed rerun took over unfinished."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import checkpoints, runs
from tenure._db.schema import children as records
from tenure._features.actions import reruns
from tenure._features.children import children, families
from tenure._model.attempts import AttemptId
from tenure._model.start_request import StartRequest
from tenure._model.states import Status
from tenure._runs import rows as run_rows
from tenure._runs.reading import reads
from tenure._runs.rows import RunRow
from tenure._util.logs import log


class Unstarted(NamedTuple):
    id: str
    name_hash: str
    row: RunRow | None
    args: str | None
    """`None` if it cannot be resumed: it has been purged, or was resumed by other means."""
    context: str | None
    record: str | None
    """The value of the parent's record that names this child, unless it is one of a map."""


class Restart(NamedTuple):
    old: Unstarted
    request: StartRequest | None = None
    record: str | None = None
    """The parent's record as it must be from now on."""


def unstarted(db: StoreConnection, parent: str, most: int) -> list[Unstarted]:
    record = sa.select(checkpoints.c.value).where(
        checkpoints.c.run_id == records.c.parent,
        checkpoints.c.name_hash == records.c.name_hash,
        checkpoints.c.kind == "child",
    )
    query = sa.select(records.c.run_id, records.c.name_hash, record.scalar_subquery())
    query = query.where(records.c.parent == parent, records.c.state == children.RESUME)
    query = query.order_by(records.c.name_hash, records.c.place).limit(most)
    if not (found := db.rows(db.dialect.by_index(query, records, children.BY_STATE))):
        return []
    ids = [row.run_id for row in found]
    rows = {run.id: run for run in run_rows.read_many(db, ids)}
    given = sa.select(runs.c.id, runs.c.args, runs.c.context)
    given = given.where(db.dialect.among(runs.c.id, "ids"), runs.c.resumed_by.is_(None))
    inputs = {row.id: (row.args, row.context) for row in db.rows(given, ids=db.dialect.pack(ids))}
    return [
        Unstarted(id, name_hash, rows.get(id), *inputs.get(id, (None, None)), value)
        for id, name_hash, value in found
    ]


def restart(
    holder: AttemptId, planned: Sequence[Restart], db: StoreConnection, again: bool
) -> None:
    """Each new run takes the old one's place. A child without a request keeps its outcome."""
    parent = holder[0]
    families.require_held(db, holder)
    if again and not children.unended_among(db, [planned[0].old.id]):
        return
    locked = {run.id: run for run in run_rows.lock_many(db, [each.old.id for each in planned])}
    pairs, values = [], []
    for old, request, record in planned:
        run = locked.get(old.id)
        if request is None or run is None or run.resumed_by or run.purged & reads.PURGED["result"]:
            log.warning("Child %s of run %s has expired, so it keeps its outcome.", old.id, parent)
            children.change(db, [old.id], state=run.status if run else Status.FAILED)
            continue
        pairs.append((run, request))
        if record is not None:
            values.append({"run": parent, "hash": old.name_hash, "value": record})
    if pairs:
        reruns.insert(db, pairs, None, True)
        children.replace_by_reruns(db, [run.id for run, _ in pairs])
        db.each(_change_record(db.dialect), values)


@built_once
def _change_record(dialect: Dialect) -> sa.Executable:
    return sa.update(checkpoints).where(
        checkpoints.c.run_id == text_param("run"), checkpoints.c.name_hash == text_param("hash")
    )
