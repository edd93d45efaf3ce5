"""Listing the runs that pass some filters, newest first, without slowing as old runs pile up.

An owner, a key, a tag and a parent each have an index in the order of ids, so one query serves
them. For a job, queue, status or reason, candidate ids are read first, and then filtered.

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
from tenure._model.ids import first_id_at
from tenure._model.states import FINAL, Status, statuses_with_reason
from tenure._runs import rows as run_rows
from tenure._runs import tags
from tenure._runs.reading import reads
from tenure._runs.reading.filters import Filters
from tenure._runs.rows import COLUMNS, VISIBLE, Record, RunRow
from tenure._util.text import digest
from tenure._util.units import SECOND

CLOCK_SKEW = 300 * SECOND
"""How far apart the clocks of two machines that start runs may be, for a filter by time."""

_INDEX = "tenure_runs_outcome"
_ENDED = runs.c.finished_at.is_not(None)
_PLAIN_ID = runs.c.id + ""
"""As an expression, the id cannot tempt the planner to walk the primary key over every run."""
_MOST_IDS = 2_000
_PAST_EVERY_ID = "g"
_RERUNS = runs.alias("reruns")


def newest(db: StoreConnection, filters: Filters, limit: int) -> list[Record]:
    after, before = _id_range(db, filters)
    if _needs_candidates(filters):
        rows: list[RunRow] = []
        batches = _candidates(db, filters, before, limit)
        while len(rows) < limit and (ids := [id for id in next(batches, []) if id > after]):
            rows += _passing(db, filters, ids, limit - len(rows))
    else:
        query = _query(filters, after, before, *COLUMNS)
        rows = run_rows.fetch(db, query.limit(limit))
    return reads.records(db, rows)


def oldest_with_keys(
    db: StoreConnection, filters: Filters, after: str, last: str, limit: int
) -> list[Record]:
    """The runs with a key that pass the filters, oldest first, with `after` < id <= `last`."""
    query = _query(filters, after, _PAST_EVERY_ID, *COLUMNS).order_by(None).order_by(runs.c.id)
    query = query.where(runs.c.id <= last, runs.c.key_hash.is_not(None))
    return reads.records(db, run_rows.fetch(db, query.limit(limit)))


def count(db: StoreConnection, filters: Filters, cap: int | None = None) -> int:
    """With a `cap`, it stops there, and reads no more runs than a list of that length would."""
    after, before = _id_range(db, filters)
    if cap is None or not _needs_candidates(filters):
        query = _query(filters, after, before, runs.c.id)
        return reads.count_rows(db, query.order_by(None).limit(cap))
    total = 0
    for part in _parts(db, filters, after, before):
        total += reads.count_rows(db, part.where(_passes(filters)).limit(cap - total))
        if total == cap:
            break
    return total


def _needs_candidates(filters: Filters) -> bool:
    if filters.owner or filters.key or filters.tags or filters.parent:
        return False
    wanted = filters.jobs, filters.statuses, filters.queue, filters.reason
    return filters.was_rerun is True or any(value is not None for value in wanted)


def _query(filters: Filters, after: str, before: str, *columns: Any) -> sa.Select[Any]:
    query = sa.select(*columns).where(*_conditions(filters))
    query, run_id = tags.having(query, filters.tags) if filters.tags else (query, runs.c.id)
    if after:
        query = query.where(run_id > after)
    if before != _PAST_EVERY_ID:
        query = query.where(run_id < before)
    return query.order_by(run_id.desc())


def _conditions(filters: Filters) -> Iterator[sa.ColumnElement[bool]]:
    yield VISIBLE if filters.jobs is None else runs.c.job.in_(filters.jobs)
    if filters.statuses is not None:
        yield runs.c.status.in_(filters.statuses)
    for name in ("owner", "queue", "reason", "parent"):
        if (value := getattr(filters, name)) is not None:
            yield runs.c[name] == value
    if filters.key is not None:
        yield runs.c.key_hash == digest(filters.key)
    if filters.was_rerun is not None:
        # Not EXISTS, which a planner may turn into a join that reads every run.
        later = sa.select(_RERUNS.c.id).where(_RERUNS.c.rerun_of == runs.c.id)
        rerun = later.limit(1).scalar_subquery()
        yield rerun.is_not(None) if filters.was_rerun else rerun.is_(None)
    if filters.since is not None:
        yield runs.c.created_at >= filters.since
    if filters.before_time is not None:
        yield runs.c.created_at < filters.before_time


def _candidates(
    db: StoreConnection, filters: Filters, before: str, limit: int
) -> Iterator[list[str]]:
    """Batches of ids, newest first, among which are all that pass the filters."""
    # Most filters fill their page from the latest runs, which saves a probe for each job.
    size = min(4 * limit, _MOST_IDS)
    yield (ids := _ids(db, _latest(db.dialect, "id"), before=before, size=size))
    if len(ids) < size:
        return
    groups = None if filters.was_rerun else _groups(db, filters)
    size = min(limit, _MOST_IDS)
    while True:
        if groups is None:
            # A run that was rerun twice is there twice.
            ids = _ids(db, _latest(db.dialect, "rerun_of"), before=ids[-1], size=size)
        else:
            ids = _in_groups(db, filters, groups, ids[-1], size)
        yield ids
        if len(ids) < size:
            return
        size = min(2 * size, _MOST_IDS)


def _passes(filters: Filters) -> sa.ColumnElement[bool]:
    """Inside a CASE, no condition can draw the planner away from the index that we chose.

    PostgreSQL takes an inequality to be mostly true, and so plans to stop at the limit.
    """
    return sa.case((sa.and_(*_conditions(filters)), 1), else_=0) != 0


def _passing(db: StoreConnection, filters: Filters, ids: list[str], limit: int) -> list[RunRow]:
    query = sa.select(*COLUMNS).where(db.dialect.among(runs.c.id, "ids"), _passes(filters))
    query = query.order_by(runs.c.id.desc()).limit(limit)
    return run_rows.fetch(db, query, ids=db.dialect.pack(ids))


def _id_range(db: StoreConnection, filters: Filters) -> tuple[str, str]:
    """Ids sort by time, so a filter by time needs no index of its own. Both ends are exclusive."""
    after, before = "", filters.before_id or _PAST_EVERY_ID
    if filters.since is not None:
        after = _id_beyond(db, filters.since - CLOCK_SKEW, -1)
    if filters.before_time is not None:
        before = min(before, _id_beyond(db, filters.before_time + CLOCK_SKEW, 1))
    return after, before


def _id_beyond(db: StoreConnection, moment: int, direction: int) -> str:
    """An id that bounds a search by time: all runs past it in `direction` are past `moment` too.

    An id has the time of the machine that made it, and `created_at` the database's. If the nearest
    run shows that the two disagree, the id moves further out.
    """
    margin = SECOND
    while True:
        edge = first_id_at(moment + direction * margin)
        outside = runs.c.id >= edge if direction > 0 else runs.c.id <= edge
        order = runs.c.id.asc() if direction > 0 else runs.c.id.desc()
        created_at = db.value(sa.select(runs.c.created_at).where(outside).order_by(order).limit(1))
        if created_at is None or direction * (created_at - moment) > 0:
            return edge
        margin *= 4


# Candidates, read from the indexes


class Group(NamedTuple):
    job: str
    queue: str
    reason: str | None


def _groups(db: StoreConnection, filters: Filters) -> list[Group]:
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


def _in_groups(
    db: StoreConnection, filters: Filters, chosen: list[Group], before: str, size: int
) -> list[str]:
    """The newest ids of these groups, and of the active runs, which are in no group."""
    ids: set[str] = set()
    # The active runs are read first. A run that ends meanwhile is then seen twice, and not missed.
    if (active := _active_query(db.dialect, filters, before)) is not None:
        ids.update(_ids(db, active.order_by(_PLAIN_ID.desc()).limit(size)))
    for job, queue, reason in chosen:
        statement = _in_group(db.dialect, reason is None)
        params = {"of_job": job, "of_queue": queue} | ({"of_reason": reason} if reason else {})
        ids.update(_ids(db, statement, before=before, size=size, **params))
    return sorted(ids, reverse=True)[:size]


def _parts(
    db: StoreConnection, filters: Filters, after: str, before: str
) -> Iterator[sa.Select[Any]]:
    """Queries that together give each candidate between these ids once. Each follows an index."""
    if (active := _active_query(db.dialect, filters, before)) is not None:
        yield active.order_by(*_order_of_active(filters))
    for job, queue, reason in _groups(db, filters):
        chosen = runs.c.job == job, runs.c.queue == queue, runs.c.id > after, runs.c.id < before
        query = sa.select(runs.c.id).where(_ENDED, *chosen)
        query = db.dialect.newest_with(query, runs.c.reason, reason, runs.c.id)
        yield db.dialect.by_index(query, runs, _INDEX)


def _order_of_active(filters: Filters) -> Iterator[sa.ColumnElement[Any]]:
    """The active runs' index order. MariaDB would sort if this named a column with one value."""
    wanted = [each for each in filters.statuses or Status if each not in FINAL]
    if len(wanted) > 1:
        yield runs.c.status
    if filters.jobs is None or len(filters.jobs) > 1:
        yield runs.c.job
    yield runs.c.due_at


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
    return dialect.by_index(query, runs, "tenure_runs_status")


def _distinct(db: StoreConnection, column: str, **earlier: str) -> Iterator[str]:
    """The values of one column of the index, given the `earlier` columns. One query for each."""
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
    return dialect.by_index(query.order_by(runs.c[name]).limit(1), runs, _INDEX)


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
    return dialect.by_index(query.limit(number_param("size")), runs, _INDEX)
