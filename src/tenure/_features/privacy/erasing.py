"""Erasing ended runs, with their descendants and their hooks' runs, from every table and store.

Their results are first marked as expired, so that nobody can resume them while their files go.
If this process dies after that, erasing again finishes the work.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import get_args

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import Damaged
from tenure._db.schema import TEXT, events, runs, schedules
from tenure._features.hooks import calling
from tenure._model.hidden_runs import HOOK_KINDS, ON_PURGE, job_name
from tenure._model.states import FINAL, Status
from tenure._runs import parts, rows
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.logs import log
from tenure._util.units import SECOND
from tenure.errors import Busy, InvalidTransition

_BATCH = 500
_PURGED_AFTER = 600 * SECOND
_KEEPS = ("keep_result", "keep_diagnostics", "keep_shortest")


def erase_one(runtime: Runtime, run_id: str, by: str | None) -> None:
    if not (found := runtime.database.read(rows.read_many, [run_id])):
        raise rows.no_such_run(run_id)
    _remove(runtime, _expire_tree(runtime, found[0], set()), by)


def erase_many(runtime: Runtime, ids: Sequence[str], by: str | None) -> list[str]:
    """Returns the ids of those that are gone."""
    found = runtime.database.read(rows.read_many, ids)
    expired: list[RunRow] = []
    skipped = {run.id for run in found if run.status not in FINAL}
    for run in sorted(found, key=lambda run: run.id, reverse=True):
        if run.id in skipped:
            continue
        try:
            expired += _expire_tree(runtime, run, {each.id for each in expired})
        except InvalidTransition as refusal:
            log.warning("%s", refusal)
            skipped.add(run.id)
    _remove(runtime, expired, by)
    return [run_id for run_id in ids if run_id not in skipped]


def _expire_tree(runtime: Runtime, top: RunRow, done: set[str]) -> list[RunRow]:
    """Calls the hooks, and expires the run and those of its descendants that are not `done`."""
    tree = [run for run in runtime.database.read(_ended_tree, top) if run.id not in done]
    for run in tree:
        if run.kind == "job" and not run.purged & parts.PURGED["result"]:
            _call_on_purge(runtime, run)
    runtime.database.write(_expire, tree)
    return tree


def _ended_tree(db: StoreConnection, top: RunRow) -> list[RunRow]:
    """The run and its descendants, the deepest first."""
    if top.status not in FINAL:
        raise InvalidTransition(f"Run {top.id} is {top.status}. Only an ended run can be erased.")
    related = rows.read_many(db, [each for each in (top.parent, top.root) if each])
    tree, level = [top], [top]
    children = sa.select(*rows.COLUMNS).where(db.dialect.among(runs.c.parent, "ids"))
    while parents := [run.id for run in level]:
        level = [
            child
            for ids in _batches(parents)
            for child in rows.fetch(db, children, ids=db.dialect.pack(ids))
        ]
        tree += level
    if active := next((run for run in related + tree if run.status not in FINAL), None):
        raise InvalidTransition(
            f"Run {top.id} cannot be erased while run {active.id}, of the same tree, is "
            f"{active.status}."
        )
    return tree[::-1]


def _call_on_purge(runtime: Runtime, run: RunRow) -> None:
    hooks = runtime.registry.hooks.of(ON_PURGE, run.job)
    if run.hooks & ON_PURGE and not hooks and run.job not in runtime.registry.declared:
        raise InvalidTransition(
            f"Run {run.id} was not erased: its job has an on_purge hook, which this process has "
            "not imported. Name the app, as in `tenure -A module:app erase`."
        )
    for name, hook in hooks.items():
        try:
            calling.call(hook, runtime.make_run(rows.Record(run), overdue=True))
        except Exception as error:
            raise InvalidTransition(
                f"Run {run.id} was not erased: the on_purge hook {name} raised "
                f"{type(error).__name__}."
            ) from error


def _expire(db: StoreConnection, tree: Sequence[RunRow]) -> None:
    seen = {run.id: (run.resumed_by, run.parent) for run in tree}
    expired = dict.fromkeys(_KEEPS, 0) | {"purge_at": db.now() + _PURGED_AFTER}
    for ids in _batches(sorted(seen)):
        for run in rows.lock_many(db, ids):
            if (run.resumed_by, run.parent) != seen[run.id]:
                raise InvalidTransition(f"Run {run.id} was not erased: it has just been resumed.")
        rows.change_each(db, dict.fromkeys(ids, expired))


def _remove(runtime: Runtime, expired: Sequence[RunRow], by: str | None) -> None:
    """Each run goes before its parent, so that a repeat finds whatever is left."""
    if not expired:
        return
    hook_runs = runtime.database.read(_hook_runs, expired)
    for ids in _batches([*hook_runs, *(run.id for run in expired)]):
        if failed := parts.remove_outside(runtime, ids):
            raise Busy(f"A file of run {min(failed)} could not be removed. Erase the run again.")
        runtime.database.write(_delete, ids)
    log.info("Runs erased by %s: %d.", by or "the application", len(expired))


def _hook_runs(db: StoreConnection, subjects: Sequence[RunRow]) -> list[str]:
    """Only a hook run's arguments say which run it is about, and SQL cannot look inside those."""
    wanted, found, cipher = {run.id for run in subjects}, [], db.dialect.cipher
    for job in {job_name(kind, run.job) for run in subjects for kind in HOOK_KINDS}:
        since = min(run.created_at for run in subjects)
        of_job = sa.select(runs.c.id).where(runs.c.job == job, runs.c.created_at >= since)
        # With every status named, the index on status and job serves.
        of_job = of_job.where(runs.c.status.in_([status.value for status in Status]))
        arguments = sa.select(runs.c.id, sa.type_coerce(runs.c.args, TEXT).label("args"))
        arguments = arguments.where(db.dialect.among(runs.c.id, "ids"), runs.c.args.is_not(None))
        for ids in _batches([run_id for (run_id,) in db.rows(of_job)]):
            for run_id, stored in db.rows(arguments, ids=db.dialect.pack(ids)):
                try:
                    text = stored if cipher is None else cipher.open("tenure_runs.args", stored)
                except Damaged:
                    continue  # Nobody can read it, and it must not stop every erasure.
                if json.loads(text)["record"]["id"] in wanted:
                    found.append(run_id)
    return found


def _delete(db: StoreConnection, ids: Sequence[str]) -> None:
    _forget_mentions(db, rows.lock_many(db, ids))
    parts.delete(db, ids, *get_args(parts.Retention))
    parts.delete_runs(db, ids)


def _forget_mentions(db: StoreConnection, erased: Sequence[RunRow]) -> None:
    """Takes these runs' ids out of the runs and schedules that stay.

    `resumed_by` and `lineage` stay, since they keep a chain of resumes from repeating an effect.
    """
    ids = [run.id for run in erased]
    packed = db.dialect.pack(ids)
    of_these = sa.select(runs.c.id).where(db.dialect.among(runs.c.rerun_of, "ids"))
    reruns = [run_id for (run_id,) in db.rows(of_these, ids=packed)]
    rows.change_each(db, {run_id: {"rerun_of": None} for run_id in reruns})
    if relatives := [*reruns, *(run.rerun_of for run in erased if run.rerun_of)]:
        notes = sa.select(events.c.seq, events.c.note).where(events.c.kind == "rerun")
        notes = notes.where(db.dialect.among(events.c.run_id, "ids"))
        for seq, note in db.rows(notes, ids=db.dialect.pack(relatives)):
            if any(run_id in (note or "") for run_id in ids):
                db.change(sa.update(events).where(events.c.seq == seq).values(note=None))
    fired = db.dialect.among(schedules.c.last_run, "ids")
    for row in db.rows(sa.select(schedules.c.id).where(fired), ids=packed):
        forget = sa.update(schedules).where(schedules.c.id == row.id, fired)
        db.change(forget.values(last_run=None), ids=packed)


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[first : first + _BATCH] for first in range(0, len(ids), _BATCH))
