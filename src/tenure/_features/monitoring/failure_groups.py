"""Failures that nobody has rerun, in groups of one job and one kind of error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tenure._api.app import App
from tenure._api.run import Run
from tenure._api.run_reads import get_many
from tenure._db.connection import StoreConnection
from tenure._features.monitoring import failures
from tenure._runs.reading import reads
from tenure._runs.runtime import runtime_of
from tenure._util.text import checked
from tenure._util.units import instant, invalid, stamp

COUNT_CAP = failures.CAP
kind_of = failures.kind_of


@dataclass(frozen=True)
class Group:
    job: str
    kind: str
    """An exception's type, or a reason such as `budget`."""
    count: int
    """It stops at `COUNT_CAP`."""
    first_at: datetime
    latest: Run[Any]
    cause: str | None
    """What the latest run raised, with credentials masked."""


def groups(app: App, since: datetime | None) -> list[Group]:
    """The group with the latest failure comes first."""
    found = _described(app, runtime_of(app).database.read(failures.summaries, _stamp(since)))
    return sorted(found, key=lambda group: (group.latest.finished_at, group.kind), reverse=True)


def group(app: App, job: str, kind: str, since: datetime | None) -> Group | None:
    names = checked(job, "job"), checked(kind, "kind")
    found = runtime_of(app).database.read(failures.summary, *names, _stamp(since))
    return next(iter(_described(app, [found] if found else [])), None)


def members(
    app: App,
    job: str,
    kind: str,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    cursor: str | None = None,
    *,
    earliest_first: bool = False,
) -> tuple[list[Run[Any]], str | None]:
    """A group's runs, latest first, and the `cursor` that gives the next ones, if any."""
    first, end = _stamp(since), 2**63 - 1 if until is None else stamp(until, "until") + 1
    place = (first if earliest_first else end, "")
    if cursor is not None:
        at, _, run_id = cursor.partition(".")
        if not (at.isdecimal() and len(at) <= 18 and run_id.isalnum()):
            raise invalid("before", cursor, "what the previous page gave")
        place = int(at), run_id
    names, database = (checked(job, "job"), checked(kind, "kind")), runtime_of(app).database
    if earliest_first:
        rows = database.read(failures.members_after, *names, place, end, limit + 1)
    else:
        rows = database.read(failures.members, *names, first, place, limit + 1)
    ids = [run_id for _, run_id in rows[:limit]]
    found = get_many(app, ids)
    # A process of the first format reruns and purges runs without knowing of the groups.
    if stale := {id for id in ids if id not in found or found[id].rerun_as}:
        database.write(failures.forget, sorted(stale))
    following = "{}.{}".format(*rows[limit - 1]) if len(rows) > limit else None
    return [found[id] for id in ids if id not in stale], following


def cause_of(run: Run[Any]) -> str | None:
    """What the run's last attempt raised, for as long as its diagnostics are kept."""
    return causes_of([run]).get(run.id)


def causes_of(runs: Sequence[Run[Any]]) -> dict[str, str]:
    return runtime_of(runs[0]).database.read(_causes, runs) if runs else {}


def _described(app: App, found: Sequence[failures.Summary]) -> list[Group]:
    latest = get_many(app, [each.latest_id for each in found])
    causes = causes_of(list(latest.values()))
    return [
        Group(job, kind, count, instant(first_at), latest[run_id], causes.get(run_id))
        for job, kind, count, first_at, run_id in found
        if run_id in latest
    ]


def _causes(db: StoreConnection, runs: Sequence[Run[Any]]) -> dict[str, str]:
    if not (found := failures.causes(db, [(run.id, run.attempt) for run in runs])):
        return {}
    now, rows = db.now(), [record.row for record in reads.many(db, list(found))]
    return {
        row.id: found[row.id]
        for row in rows
        if row.finished_at is None or row.finished_at + row.keep_diagnostics > now
    }


def _stamp(since: datetime | None) -> int:
    return 0 if since is None else stamp(since, "since")
