"""Reruns: recording a new run with the job and arguments of one that has ended."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.errors import Duplicate
from tenure._db.schema import runs
from tenure._features.monitoring import failures
from tenure._model.start_request import StartRequest
from tenure._model.states import FINAL
from tenure._runs import history, parts, records
from tenure._runs import rows as run_rows
from tenure._runs.reading import reads
from tenure._runs.rows import RunRow
from tenure._runs.starting import starts
from tenure._util.text import digest
from tenure.errors import InvalidArguments, InvalidTransition, NoResult, NotFound

Origin = tuple[RunRow, str, str | None]
"""The row, the arguments and the meta of a run that can be rerun."""


def origin(db: StoreConnection, run_id: str, resume: bool) -> Origin:
    found = run_rows.fetch(db, sa.select(*run_rows.COLUMNS).where(runs.c.id == run_id))
    if not found:
        raise run_rows.no_such_run(run_id)
    if resume and found[0].parent is not None:
        raise InvalidTransition(
            f"Run {run_id} is a child, and cannot be resumed alone. Resume run {found[0].root}, "
            "or rerun this one from its start."
        )
    return found[0], _arguments_to_rerun(db, found[0], resume), reads.meta(db, run_id, True)


def origins(db: StoreConnection, ids: Sequence[str], resume: bool) -> list[Origin]:
    """`origin` for many runs, most of them in one query. It leaves out those that are refused."""
    large = sa.select(runs.c.id, runs.c.args, runs.c.meta)
    rows = db.rows(large.where(db.dialect.among(runs.c.id, "ids")), ids=db.dialect.pack(ids))
    stored, now, found = {row.id: row for row in rows}, db.now(), []
    for run in run_rows.read_many(db, list(stored)):
        args, meta = stored[run.id].args, stored[run.id].meta
        if not resume and args and run.finished_at and run.finished_at + run.keep_result > now:
            found.append((run, args, meta))
        else:
            with contextlib.suppress(InvalidTransition, NotFound):
                found.append(origin(db, run.id, resume))
    return found


def request_columns(run_id: str, request_id: str, resume: bool) -> dict[str, str]:
    """The columns by which `requested` recognises a rerun that is asked for again."""
    return {"request_key": digest("rerun", run_id, request_id), "request_args": digest(str(resume))}


def requested(db: StoreConnection, columns: Mapping[str, str]) -> str | None:
    """The id of the rerun that an earlier request with these `request_columns` made."""
    query = sa.select(runs.c.id, runs.c.request_args)
    found = db.row(query.where(runs.c.request_key == columns["request_key"]))
    if found is not None and found.request_args != columns["request_args"]:
        raise InvalidArguments(
            f"This request_id was used for run {found.id} with another `resume`."
        )
    return None if found is None else str(found.id)


def accept(
    database: Database,
    request: StartRequest,
    by: str | None,
    resume: bool,
    columns: Mapping[str, str] | None = None,
) -> str:
    """Returns the new run's id. `columns` are those of a request id."""

    def write(db: StoreConnection) -> str:
        old = run_rows.lock(db, request.shared["rerun_of"])
        if columns and (earlier := requested(db, columns)):
            return earlier
        record_many(db, [(old, request)], by, resume)
        (new_id,) = request.column("id")
        if columns:
            run_rows.change_each(db, {new_id: columns})
        return new_id

    while True:
        try:
            return database.write(write)
        except Duplicate:
            continue  # The key was taken just now, and the next try names its run.


def record_many(
    db: StoreConnection, pairs: Sequence[tuple[RunRow, StartRequest]], by: str | None, resume: bool
) -> None:
    """Records the rerun of each of these locked runs."""
    for old, _ in pairs:
        # It may have been resumed or purged since its request was built.
        if resume or old.purged:
            _arguments_to_rerun(db, old, resume)
    insert(db, pairs, by, resume)


def insert(
    db: StoreConnection, pairs: Sequence[tuple[RunRow, StartRequest]], by: str | None, resume: bool
) -> None:
    """Like `record_many`, but the caller has already checked that the runs can be rerun."""
    for request in _merged([request for _, request in pairs]):
        starts.record(db, request)
    new_ids = {old.id: request.items[0]["id"] for old, request in pairs}
    reruns = [(old, new_ids[old.id]) for old, _ in pairs]
    if resume:
        parts.hand_over(db, reruns)
    parts.pass_to_reruns(db, reruns)
    failures.forget(db, list(new_ids))
    verb, now = "Resumed" if resume else "Rerun", db.now()
    notes = [(old, f"{verb} as {new_ids[old.id]}") for old, _ in pairs]
    notes += [
        (new, f"{verb} from {new.rerun_of}") for new in run_rows.read_many(db, [*new_ids.values()])
    ]
    history.add(db, [history.row(run, now, "rerun", run.status, by, note) for run, note in notes])


def _merged(requests: Sequence[StartRequest]) -> list[StartRequest]:
    """Merges the requests that differ only in arguments and key, so that they share an insert."""
    keyed: list[StartRequest] = []
    keyless: dict[object, StartRequest] = {}
    last_kind = None
    for request in requests:
        shared = dict(request.shared)
        own = {name: shared.pop(name) for name in ("rerun_of", "lineage") if name in shared}
        item = request.items[0] | own
        kind = (*shared.items(), *item)
        group = replace(request, shared=shared, items=[])
        if "key" not in item:
            keyless.setdefault(kind, group).items.append(item)
            continue
        # Only neighbours are merged, so that runs of one key get in line in their order.
        if kind != last_kind or request.if_running != "queue":
            keyed.append(group)
        keyed[-1].items.append(item)
        last_kind = kind
    return [*keyed, *keyless.values()]


def _arguments_to_rerun(db: StoreConnection, old: RunRow, resume: bool) -> str:
    if old.status not in FINAL:
        raise InvalidTransition(f"Run {old.id} is {old.status}. Only an ended run can be rerun.")
    if resume and old.resumed_by:
        raise InvalidTransition(f"Run {old.id} was already resumed, as run {old.resumed_by}.")
    if resume and records.undone(db, [old.id]):
        raise InvalidTransition(
            f"Run {old.id} has undone some of its work, so it cannot be resumed. "
            "Rerun it from its start."
        )
    try:
        return reads.arguments(db, old.id)
    except NoResult:
        raise InvalidTransition(f"The arguments of run {old.id} have expired.") from None
