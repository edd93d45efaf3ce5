"""Erasing ended runs, with their descendants and their hooks' runs, from every table and store.

Their results are first marked as expired, so that nobody can resume them while their files go.
If this process dies after that, erasing again finishes the work.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, get_args

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import Damaged
from tenure._db.payloads import column_of
from tenure._db.schema import TEXT, children, diagnostics, events, records, runs, schedules
from tenure._features import hooks
from tenure._model.hidden_runs import HOOK_KINDS, ON_PURGE, job_name
from tenure._model.ids import ID_PATTERN
from tenure._model.states import FINAL, Status
from tenure._model.values.stored_json import compact
from tenure._runs import parts, rows
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.batching import batched
from tenure._util.logs import log
from tenure._util.text import digest
from tenure._util.units import SECOND
from tenure.errors import Busy, InvalidTransition

_BATCH = 500
_PURGED_AFTER = 600 * SECOND
_KEEPS = ("keep_result", "keep_diagnostics", "keep_shortest")
_ID = re.compile(rf"\b{ID_PATTERN}\b")

# Where Tenure itself writes one run's id into another's payloads. A job's own values stay.
_TEXTS = (runs.c.message, events.c.note, *filter(column_of, diagnostics.c))
_NAMES_RUNS = records.c.kind.in_(("child", "map", "join", "first", "start"))


def erase_one(runtime: Runtime, run_id: str, by: str | None) -> None:
    if not (found := runtime.database.read(rows.read_many, [run_id])):
        raise rows.no_such_run(run_id)
    _remove(runtime, _expire_tree(runtime, found[0], set()), by)


def erase_many(runtime: Runtime, ids: Sequence[str], by: str | None) -> list[str]:
    """Returns the ids of the runs that are gone."""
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
    tree, level = [top], [top]
    while level := _runs_with(db, runs.c.parent, [run.id for run in level]):
        tree += level
    # A run that resumes a parent takes over its children before their own rows say so.
    adopting = sa.select(children.c.parent).where(db.dialect.among(children.c.run_id, "ids"))
    above = {top.parent, top.root}
    for ids in batched([run.id for run in tree if run.parent], _BATCH):
        above.update(parent for (parent,) in db.rows(adopting, ids=db.dialect.pack(ids)))
    related = rows.read_many(db, [*filter(None, above)])
    if active := next((run for run in related + tree if run.status not in FINAL), None):
        raise InvalidTransition(
            f"Run {top.id} cannot be erased while run {active.id}, of the same tree, is "
            f"{active.status}."
        )
    return tree[::-1]


def _runs_with(db: StoreConnection, column: sa.Column[str], values: Sequence[str]) -> list[RunRow]:
    query = sa.select(*rows.COLUMNS).where(db.dialect.among(column, "ids"))
    found = (rows.fetch(db, query, ids=db.dialect.pack(ids)) for ids in batched(values, _BATCH))
    return [run for batch in found for run in batch]


def _call_on_purge(runtime: Runtime, run: RunRow) -> None:
    functions = runtime.registry.hooks.of(ON_PURGE, run.job)
    if run.hooks & ON_PURGE and not functions and run.job not in runtime.registry.declared:
        raise InvalidTransition(
            f"Run {run.id} was not erased: its job has an on_purge hook, which this process has "
            "not imported. Name the app, as in `tenure -A module:app erase`."
        )
    for name, hook in functions.items():
        try:
            hooks.call(hook, runtime.make_run(rows.Record(run), overdue=True))
        except Exception as error:
            raise InvalidTransition(
                f"Run {run.id} was not erased: the on_purge hook {name} raised "
                f"{type(error).__name__}."
            ) from error


def _expire(db: StoreConnection, tree: Sequence[RunRow]) -> None:
    seen = {run.id: (run.resumed_by, run.parent) for run in tree}
    expired = dict.fromkeys(_KEEPS, 0) | {"purge_at": db.now() + _PURGED_AFTER}
    for ids in batched(sorted(seen), _BATCH):
        for run in rows.lock_many(db, ids):
            if (run.resumed_by, run.parent) != seen[run.id]:
                raise InvalidTransition(f"Run {run.id} was not erased: it has just been resumed.")
        rows.change_each(db, dict.fromkeys(ids, expired))


def _remove(runtime: Runtime, expired: Sequence[RunRow], by: str | None) -> None:
    """Each run goes before its parent, so that a repeat finds whatever is left."""
    if not expired:
        return
    database, erased = runtime.database, {run.id for run in expired}
    relatives = database.read(_relatives, expired)
    for ids in batched(sorted(run.id for run in relatives), _BATCH):
        database.write(_forget_mentions, ids, erased)
    own_hooks = []
    since = min(run.created_at for run in expired)
    jobs = {run.job for run in (*expired, *relatives)}
    for hook_id, record in database.read(_hook_runs, jobs, since, erased):
        if record["id"] in erased:
            own_hooks.append(hook_id)
        else:
            kept = {name: value for name, value in record.items() if str(value) not in erased}
            args = _without(compact({"record": kept}), erased, _in_words)
            database.write(_change_arguments, hook_id, args)
    for ids in batched([*own_hooks, *(run.id for run in expired)], _BATCH):
        if failed := parts.remove_outside(runtime, ids):
            raise Busy(f"A file of run {min(failed)} could not be removed. Erase the run again.")
        database.write(_delete, ids)
    log.info("Runs erased by %s: %d.", by or "the application", len(expired))


def _relatives(db: StoreConnection, erased: Sequence[RunRow]) -> list[RunRow]:
    """The runs that are not erased, but are linked to these through parents and reruns."""
    seen, found, level = {run.id for run in erased}, [], erased
    while level:
        near = _runs_with(db, runs.c.rerun_of, [run.id for run in level])
        named = {each for run in level for each in (run.parent, run.rerun_of, run.resumed_by)}
        near += _runs_with(db, runs.c.id, [*filter(None, named - seen)])
        level = list({run.id: run for run in near if run.id not in seen}.values())
        seen.update(run.id for run in level)
        found += level
    return found


def _forget_mentions(db: StoreConnection, ids: Sequence[str], erased: Collection[str]) -> None:
    for run in rows.lock_many(db, ids):
        if run.rerun_of in erased:
            rows.change(db, run, rerun_of=None)
        if run.resumed_by in erased:  # It must not be resumed a second time.
            rows.change(db, run, resumed_by=_stand_in(str(run.resumed_by)))
    for column in (*_TEXTS, records.c.value):
        table, in_record = column.table, column is records.c.value
        query = sa.select(*table.primary_key, sa.type_coerce(column, TEXT).label("stored"))
        query = query.where(db.dialect.among(table.c.get("run_id", runs.c.id), "ids"))
        query = query.where(_NAMES_RUNS) if in_record else query
        for *key, stored in db.rows(query, ids=db.dialect.pack(ids)):
            text = _opened(db, column, stored)
            if (new := _without(text, erased, _stand_in if in_record else _in_words)) != text:
                row = (each == value for each, value in zip(table.primary_key, key, strict=True))
                db.change(sa.update(table).where(*row).values({column: new}))


def _without(text: str, erased: Collection[str], replace: Callable[[str], str]) -> str:
    return _ID.sub(lambda found: replace(found[0]) if found[0] in erased else found[0], text)


def _stand_in(run_id: str) -> str:
    """An id that no run has. Code that looks it up treats the run as purged."""
    return digest("erased", run_id)[: len(run_id)]


def _in_words(_: str) -> str:
    return "(erased)"


def _opened(db: StoreConnection, column: sa.Column[str], stored: str | None) -> str:
    """Empty for a damaged value: nobody can read it, and it must not stop every erasure."""
    if stored is None or (cipher := db.dialect.cipher) is None:
        return stored or ""
    try:
        return cipher.open(str(column_of(column)), stored)
    except Damaged:
        return ""


def _hook_runs(
    db: StoreConnection, jobs: Collection[str], since: int, erased: set[str]
) -> list[tuple[str, dict[str, Any]]]:
    """Each hook run that mentions an erased run, with its copy of the run that it is about.

    That copy is in its arguments, and SQL cannot look inside those.
    """
    found = []
    for job in {job_name(kind, each) for each in jobs for kind in HOOK_KINDS}:
        of_job = sa.select(runs.c.id).where(runs.c.job == job, runs.c.created_at >= since)
        # Listing every status lets the query use the index on status and job.
        of_job = of_job.where(runs.c.status.in_([status.value for status in Status]))
        arguments = sa.select(runs.c.id, sa.type_coerce(runs.c.args, TEXT).label("args"))
        arguments = arguments.where(db.dialect.among(runs.c.id, "ids"), runs.c.args.is_not(None))
        for ids in batched([run_id for (run_id,) in db.rows(of_job)], _BATCH):
            for run_id, stored in db.rows(arguments, ids=db.dialect.pack(ids)):
                text = _opened(db, runs.c.args, stored)
                if not erased.isdisjoint(_ID.findall(text)):
                    found.append((run_id, json.loads(text)["record"]))
    return found


def _change_arguments(db: StoreConnection, run_id: str, args: str) -> None:
    unexpired = runs.c.id == run_id, runs.c.args.is_not(None)
    db.change(sa.update(runs).where(*unexpired).values(args=args))


def _delete(db: StoreConnection, ids: Sequence[str]) -> None:
    rows.lock_many(db, ids)
    packed, fired = db.dialect.pack(ids), db.dialect.among(schedules.c.last_run, "ids")
    for row in db.rows(sa.select(schedules.c.id).where(fired), ids=packed):
        forget = sa.update(schedules).where(schedules.c.id == row.id, fired)
        db.change(forget.values(last_run=None), ids=packed)
    parts.delete(db, ids, *get_args(parts.Retention))
    parts.delete_runs(db, ids)
