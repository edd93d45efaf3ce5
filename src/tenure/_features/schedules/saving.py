"""Saving, finding and listing schedules, those in the database and those declared in code."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tenure._api.schedule import Schedule, declared_in_code, of_code, of_stored
from tenure._db.connection import StoreConnection
from tenure._features.schedules import declared, stored
from tenure._features.schedules.stored import Stored
from tenure._features.schedules.ticks import parse_cron
from tenure._model import start_options
from tenure._runs.runtime import Runtime, runtime_of
from tenure._runs.starting import requests
from tenure._runs.starting.starter import declaration_of, starter_of
from tenure._util.text import KEY_LIMIT, checked
from tenure.errors import InvalidArguments

if TYPE_CHECKING:
    from tenure._api.job import Job

Jobs = Mapping[str, "Job[..., Any]"]
"""An app's jobs, by name."""


def save(
    job: Job[..., Any],
    id: str,
    cron: str,
    timezone: str,
    args: Mapping[str, Any] | None,
    connection: object,
    by: str | None = None,
) -> Schedule:
    new = Stored(
        id=checked(id, "A schedule's id"),
        job=job.name,
        expression=checked(cron, "cron", KEY_LIMIT),
        timezone=checked(timezone, "timezone"),
        owner=starter_of(job).options.get("owner"),
        queue=starter_of(job).options.get("queue"),
        args=_checked_arguments(job, {} if args is None else args),
        options=json.dumps(start_options.for_schedule(starter_of(job).options), sort_keys=True),
        changed_by=by,
    )
    try:
        parse_cron(new.expression, new.timezone)
    except ValueError as error:
        raise InvalidArguments(str(error)) from None
    namesake = runtime_of(job).registry.declared.get(new.id)

    def unchanged(db: StoreConnection) -> Stored | None:
        if (old := stored.find(db, new.id)) is not None:
            return old if stored.same_definition(old, new) else None
        if (namesake and namesake.schedule) or new.id in declared.in_force(db):
            raise declared_in_code(new.id, "replaced")
        return None

    # An app may save all its schedules at every start. That writes nothing, and locks nothing.
    runtime = runtime_of(job)
    row = runtime.read_in(connection, unchanged)
    # The caller's snapshot may hide a later edit, so a connection of our own looks too. On SQLite
    # the caller's transaction may hold the only copy of the tables, and the write looks instead.
    in_doubt = row is not None and runtime.borrow(connection) is not None
    if in_doubt and (runtime.database.dialect.one_writer or not runtime.database.read(unchanged)):
        row = None
    row = row or runtime.write_in(connection, lambda db: stored.save(db, new))
    return of_stored(runtime, job, row)


def get(runtime: Runtime, jobs: Jobs, id: str) -> Schedule:
    checked(id, "A schedule's id")
    # Under Django, a view must find what it has just saved in its own transaction.
    if row := runtime.read_in(None, lambda db: stored.find(db, id)):
        return of_stored(runtime, _find_job(jobs, row.job), row)
    if found := runtime.read_in(None, lambda db: _from_code(db, runtime, jobs)).get(id):
        return found
    raise stored.no_such_schedule(id)


def page(
    runtime: Runtime,
    jobs: Jobs,
    names: Collection[str] | None,
    owner: str | None,
    after: str,
    limit: int,
) -> list[Schedule]:
    def read(db: StoreConnection) -> list[Schedule]:
        found = {} if owner else _from_code(db, runtime, jobs)
        found = {id: s for id, s in found.items() if id > after and (not names or id in names)}
        for row in stored.page(db, names, owner, after, limit):
            found[row.id] = of_stored(runtime, _find_job(jobs, row.job), row)
        return [found[id] for id in sorted(found)[:limit]]

    return runtime.read_in(None, read)


def _from_code(db: StoreConnection, runtime: Runtime, jobs: Jobs) -> dict[str, Schedule]:
    """Those that workers have recorded, and those of this app that no worker has seen yet."""
    states = declared.states(db)
    found = {name: state for name, state in states.items() if state.name == name}
    for name, job in jobs.items():
        if (cron := declaration_of(job).schedule) and name not in found:
            found[name] = declared.fresh(name, cron, db.now())
            if name in states:
                found[name] = replace(found[name], paused_until=states[name].paused_until)
    return {name: of_code(runtime, jobs.get(name), name, state) for name, state in found.items()}


def _find_job(jobs: Jobs, name: str) -> Job[..., Any] | None:
    by_alias = (job for job in jobs.values() if name in declaration_of(job).names)
    return jobs.get(name) or next(by_alias, None)


def _checked_arguments(job: Job[..., Any], args: Mapping[str, Any]) -> str:
    """Builds the request that a tick would, to find what would refuse it. No hook is called."""
    registry = copy.copy(runtime_of(job).registry)
    registry.on_start = []
    details = declaration_of(job), starter_of(job).shared, starter_of(job).options, [((), args)]
    return requests.for_calls(registry, "tick", *details).column("args")[0]
