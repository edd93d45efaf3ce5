"""How much of each limit is in use.

Each limit has a row to lock. Counting under that lock makes the limit hold over all workers.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import limit_locks, limit_starts, runs
from tenure._model.states import HELD
from tenure._util.units import micros

_NAMES = sa.bindparam("names", expanding=True, type_=sa.String)


@dataclass(frozen=True)
class Limits:
    names: tuple[str, ...]
    """The job's name, and then its aliases."""
    concurrency: int | None
    partitioned: bool
    rate: tuple[int, float] | None

    @property
    def lock(self) -> str:
        return self.names[0]


@dataclass
class Usage:
    room: int = sys.maxsize
    """How many more runs the job may begin now, in all its partitions together."""
    running: Counter[str | None] = field(default_factory=Counter)
    """By partition. Counted only for a job with `concurrency`."""


def lock(db: StoreConnection, name: str) -> None:
    """Holds the lock until the transaction ends, and creates its row on first use."""
    if db.row(_lock(db.dialect), of=name) is None:
        db.change(_create(db.dialect), name=name, starts=0)


def create_locks(db: StoreConnection, names: Collection[str]) -> None:
    """Makes the rows that `lock_many` needs."""
    existing = {name for (name,) in db.rows(_existing(db.dialect), names=list(names))}
    missing = sorted(set(names) - existing)
    db.each(_create(db.dialect), [{"name": name, "starts": 0} for name in missing])


def lock_many(db: StoreConnection, names: Collection[str], *, wait: bool) -> set[str]:
    """Returns the locks that were taken. Without `wait`, it skips those that someone holds."""
    return {name for (name,) in db.rows(_lock_many(db.dialect, wait), names=list(names))}


def of(db: StoreConnection, jobs: Collection[Limits]) -> dict[Limits, Usage]:
    """What these limits have in use. That stays true only while the jobs' locks are held."""
    found = {limits: Usage() for limits in jobs}
    if counted := {name: each for each in jobs if each.concurrency for name in each.names}:
        for job, partition in db.rows(_running(db.dialect), names=list(counted)):
            found[counted[job]].running[partition] += 1
    begun = _begun_within_period(db, [limits for limits in jobs if limits.rate])
    for limits, used in found.items():
        if limits.concurrency and not limits.partitioned:
            used.room = limits.concurrency - used.running.total()
        if limits.rate:
            used.room = min(used.room, limits.rate[0] - begun.get(limits.lock, 0))
    return found


def count_starts(db: StoreConnection, counts: Mapping[Limits, int]) -> None:
    """Notes how many runs of these jobs begin now. Their locks must be held."""
    rated = {limits.lock: count for limits, count in counts.items() if limits.rate}
    if not rated:
        return
    expired = limit_starts.c.at <= db.dialect.now - _period(counts, limit_starts.c.name)
    db.change(sa.delete(limit_starts).where(limit_starts.c.name.in_(rated), expired))
    db.change(_log(db.dialect), names=list(rated))
    total = limit_locks.c.starts + sa.case(rated, value=limit_locks.c.name)
    db.change(sa.update(limit_locks).where(limit_locks.c.name.in_(rated)).values(starts=total))


def _begun_within_period(db: StoreConnection, jobs: Collection[Limits]) -> dict[str, int]:
    if not jobs:
        return {}
    # Each claim logs how many starts came before it, so the period's first entry gives its sum.
    recent = limit_starts.c.at > db.dialect.now - _period(jobs, limit_locks.c.name)
    first = sa.select(limit_starts.c.earlier).where(
        limit_starts.c.name == limit_locks.c.name, recent
    )
    before = first.order_by(limit_starts.c.earlier).limit(1).scalar_subquery()
    named = limit_locks.c.name.in_([limits.lock for limits in jobs])
    query = sa.select(limit_locks.c.name, limit_locks.c.starts - before).where(named)
    return {name: int(count or 0) for name, count in db.rows(query)}


def _period(jobs: Collection[Limits], name: sa.Column[str]) -> sa.ColumnElement[int]:
    periods = {
        limits.lock: sa.literal(micros(limits.rate[1]), sa.BigInteger)
        for limits in jobs
        if limits.rate
    }
    return sa.case(periods, value=name)


@built_once
def _lock(dialect: Dialect) -> sa.Executable:
    return (
        sa.select(limit_locks.c.name)
        .where(limit_locks.c.name == text_param("of"))
        .with_for_update()
    )


@built_once
def _existing(dialect: Dialect) -> sa.Executable:
    return sa.select(limit_locks.c.name).where(limit_locks.c.name.in_(_NAMES))


@built_once
def _lock_many(dialect: Dialect, wait: bool) -> sa.Executable:
    # In one order, so that two claims cannot each wait for the other.
    query = (
        sa.select(limit_locks.c.name)
        .where(limit_locks.c.name.in_(_NAMES))
        .order_by(limit_locks.c.name)
    )
    query = query.with_for_update(skip_locked=not wait)
    locking: sa.Executable = dialect.by_index(query, limit_locks, "PRIMARY")
    return locking


@built_once
def _create(dialect: Dialect) -> sa.Executable:
    return dialect.upsert(limit_locks, lambda new: {"starts": limit_locks.c.starts})


@built_once
def _running(dialect: Dialect) -> sa.Executable:
    query = sa.select(runs.c.job, runs.c.partition_key)
    return query.where(runs.c.status.in_(HELD), runs.c.job.in_(_NAMES))


@built_once
def _log(dialect: Dialect) -> sa.Executable:
    source = sa.select(limit_locks.c.name, limit_locks.c.starts, dialect.now).where(
        limit_locks.c.name.in_(_NAMES)
    )
    return sa.insert(limit_starts).from_select(["name", "earlier", "at"], source)


# For explaining why a run has not begun. These take no lock.


def running_in_partition(db: StoreConnection, names: Collection[str], run_id: str) -> int:
    """How many runs of these jobs are running in the partition of this run."""
    partition = db.value(sa.select(runs.c.partition_key).where(runs.c.id == run_id))
    held = sa.and_(runs.c.status.in_(HELD), runs.c.job.in_(names))
    return int(db.value(sa.select(sa.func.count()).where(held, runs.c.partition_key == partition)))


def starts_since(db: StoreConnection, job: str, since: int) -> int:
    recent = sa.and_(limit_starts.c.name == job, limit_starts.c.at > since)
    before = sa.select(sa.func.min(limit_starts.c.earlier)).where(recent).scalar_subquery()
    return int(
        db.value(sa.select(limit_locks.c.starts - before).where(limit_locks.c.name == job)) or 0
    )
