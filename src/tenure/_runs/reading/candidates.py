"""Ids of the runs that may pass a filter by job, queue, status or reason, read from indexes.

The index of ended runs keeps them in groups, one for each job, queue and reason, and each group in
the order of ids. A page is the newest ids of the groups that fit, so its cost grows with the number
of jobs and not of runs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._model.hidden_runs import is_hidden
from tenure._model.states import FINAL, Status, statuses_with_reason
from tenure._runs.reading import reads
from tenure._runs.reading.filters import Filters

_INDEX = "tenure_runs_outcome"
_ENDED = runs.c.finished_at.is_not(None)
_PLAIN_ID = runs.c.id + ""
"""As an expression, the id cannot tempt the planner to walk the primary key over every run."""


class Group(NamedTuple):
    job: str
    queue: str
    reason: str | None


def latest(db: StoreConnection, before: str, size: int) -> list[str]:
    return _ids(db, _latest(db.dialect, "id"), before=before, size=size)


def rerun(db: StoreConnection, before: str, size: int) -> list[str]:
    """The runs that have been rerun. One that was rerun twice is there twice."""
    return _ids(db, _latest(db.dialect, "rerun_of"), before=before, size=size)


def groups(db: StoreConnection, filters: Filters) -> list[Group]:
    """The groups in which an ended run may pass the filters."""
    wanted = {s for s in FINAL if filters.statuses is None or s in filters.statuses}
    if not wanted:
        return []
    jobs: Collection[str] = filters.jobs or [
        job for job in _distinct(db, "job") if not is_hidden(job)
    ]
    if filters.statuses is not None and filters.jobs is None:
        jobs = {job for status in wanted for job in reads.jobs_with(db, status)} & set(jobs)
    found = []
    for job in jobs:
        for queue in [filters.queue] if filters.queue else _distinct(db, "queue", of_job=job):
            reasons: list[str | None] = [filters.reason]
            if filters.reason is None and wanted != {Status.COMPLETED}:
                reasons += _distinct(db, "reason", of_job=job, of_queue=queue)
            found += [
                Group(job, queue, reason)
                for reason in reasons
                if not wanted.isdisjoint(statuses_with_reason(reason))
            ]
    return found


def in_groups(
    db: StoreConnection, filters: Filters, chosen: list[Group], before: str, size: int
) -> list[str]:
    """The newest ids of these groups, and of the active runs, which are in no group."""
    # The active runs come first, so that one which ends meanwhile is seen twice and not never.
    ids = set(_active(db, filters, before, size))
    for job, queue, reason in chosen:
        statement = _in_group(db.dialect, reason is None)
        params = {"of_job": job, "of_queue": queue} | ({"of_reason": reason} if reason else {})
        ids.update(_ids(db, statement, before=before, size=size, **params))
    return sorted(ids, reverse=True)[:size]


def parts(
    db: StoreConnection, filters: Filters, after: str, before: str
) -> Iterator[sa.Select[Any]]:
    """Queries that share out all the candidates between these ids, each along an index."""
    if (active := _active_query(db.dialect, filters, before)) is not None:
        yield active.order_by(*_order_of_active(filters))
    for job, queue, reason in groups(db, filters):
        chosen = runs.c.job == job, runs.c.queue == queue, runs.c.id > after, runs.c.id < before
        query = sa.select(runs.c.id).where(_ENDED, *chosen)
        query = db.dialect.newest_with(query, runs.c.reason, reason, runs.c.id)
        yield db.dialect.by_index(query, runs, _INDEX)


def _order_of_active(filters: Filters) -> Iterator[sa.ColumnElement[Any]]:
    """That of their index. MariaDB would sort if it named a column that has only one value."""
    wanted = [each for each in filters.statuses or Status if each not in FINAL]
    if len(wanted) > 1:
        yield runs.c.status
    if filters.jobs is None or len(filters.jobs) > 1:
        yield runs.c.job
    yield runs.c.due_at


def _active(db: StoreConnection, filters: Filters, before: str, size: int) -> list[str]:
    query = _active_query(db.dialect, filters, before)
    return [] if query is None else _ids(db, query.order_by(_PLAIN_ID.desc()).limit(size))


def _active_query(dialect: Dialect, filters: Filters, before: str) -> sa.Select[Any] | None:
    wanted = [s for s in Status if s not in FINAL and s in (filters.statuses or Status)]
    if not wanted or filters.statuses == ():
        return None
    query = sa.select(runs.c.id).where(runs.c.status.in_(wanted), before > _PLAIN_ID)
    if filters.jobs is not None:
        query = query.where(runs.c.job.in_(filters.jobs))
    if filters.queue is not None:
        query = query.where(runs.c.queue == filters.queue)
    if filters.reason is not None:
        query = query.where(runs.c.reason == filters.reason)
    found: sa.Select[Any] = dialect.by_index(query, runs, "tenure_runs_status")
    return found


def _distinct(db: StoreConnection, column: str, **earlier: str) -> Iterator[str]:
    """The values of a column of the index, given those before it, by one probe for each."""
    value = ""
    while value := db.value(_next_value(db.dialect, column), after=value, **earlier):
        yield value


def _ids(db: StoreConnection, statement: sa.Executable, **params: Any) -> list[str]:
    return [run_id for (run_id,) in db.rows(statement, **params)]


@built_once
def _latest(dialect: Dialect, name: str) -> sa.Executable:
    column = runs.c[name]
    query = sa.select(column).where(column < text_param("before")).order_by(column.desc())
    return query.limit(number_param("size"))


@built_once
def _next_value(dialect: Dialect, name: str) -> sa.Executable:
    names = ["job", "queue", "reason"]
    fixed = [runs.c[each] == text_param(f"of_{each}") for each in names[: names.index(name)]]
    query = sa.select(runs.c[name]).where(_ENDED, *fixed, runs.c[name] > text_param("after"))
    found: sa.Executable = dialect.by_index(query.order_by(runs.c[name]).limit(1), runs, _INDEX)
    return found


@built_once
def _in_group(dialect: Dialect, no_reason: bool) -> sa.Executable:
    query = sa.select(runs.c.id).where(
        _ENDED,
        runs.c.job == text_param("of_job"),
        runs.c.queue == text_param("of_queue"),
        runs.c.id < text_param("before"),
    )
    reason = None if no_reason else text_param("of_reason")
    query = dialect.newest_with(query, runs.c.reason, reason, runs.c.id)
    found: sa.Executable = dialect.by_index(query.limit(number_param("size")), runs, _INDEX)
    return found
