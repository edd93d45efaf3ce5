"""Listing the runs that pass some filters, newest first, in a time that old runs do not add to.

An owner, a key, a tag and a parent each have an index in the order of ids, so one query serves
them. For a job, queue, status or reason, ids come from `candidates`, and are then filtered.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import runs
from tenure._model.ids import first_id_at
from tenure._runs import hidden
from tenure._runs import rows as run_rows
from tenure._runs.reading import candidates, reads
from tenure._runs.reading.filters import Filters
from tenure._runs.rows import COLUMNS, Record, RunRow
from tenure._runs.starting import tags
from tenure._util.text import digest
from tenure._util.units import SECOND

CLOCK_SKEW = 300 * SECOND
"""How far apart the clocks of two machines that start runs may be, for a filter by time."""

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
    """Oldest first, the runs with a key that pass the filters, from past one id up to another."""
    query = _query(filters, after, _PAST_EVERY_ID, *COLUMNS).order_by(None).order_by(runs.c.id)
    query = query.where(runs.c.id <= last, runs.c.key_hash.is_not(None))
    return reads.records(db, run_rows.fetch(db, query.limit(limit)))


def count(db: StoreConnection, filters: Filters, cap: int | None = None) -> int:
    """With a `cap`, it stops there, and reads no more runs than a list of that length would."""
    after, before = _id_range(db, filters)
    if cap is None or not _needs_candidates(filters):
        return _count(db, _query(filters, after, before, runs.c.id).order_by(None).limit(cap))
    total = 0
    for part in candidates.parts(db, filters, after, before):
        total += _count(db, part.where(_passes(filters)).limit(cap - total))
        if total == cap:
            break
    return total


def _count(db: StoreConnection, query: sa.Select[Any]) -> int:
    return int(db.value(sa.select(sa.func.count()).select_from(query.subquery())))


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
    yield hidden.is_visible(runs.c.job) if filters.jobs is None else runs.c.job.in_(filters.jobs)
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
    yield (ids := candidates.latest(db, before, size))
    if len(ids) < size:
        return
    groups = None if filters.was_rerun else candidates.groups(db, filters)
    size = min(limit, _MOST_IDS)
    while True:
        if groups is None:
            ids = candidates.rerun(db, ids[-1], size)
        else:
            ids = candidates.in_groups(db, filters, groups, ids[-1], size)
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
    """An id past which, in this direction, the runs were created beyond `moment`.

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
