"""One row to lock for each limit. Counting under its lock makes a limit hold over all workers."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import guards, runs, starts
from tenure._model.states import HELD
from tenure._util.units import micros

_NAMES = sa.bindparam("names", expanding=True, type_=sa.String)


@dataclass(frozen=True)
class Limits:
    names: tuple[str, ...]
    """The job's name, which is its lock's too, and then its aliases."""
    concurrency: int | None
    partitioned: bool
    rate: tuple[int, float] | None


@dataclass
class Usage:
    room: int = sys.maxsize
    """How many more runs the job may begin now, in all its partitions together."""
    running: Counter[str | None] = field(default_factory=Counter)
    """By partition. Counted only for a job with `concurrency`."""


def take(db: StoreConnection, name: str) -> None:
    """Holds the lock until the transaction ends, and creates its row on first use."""
    if db.row(_lock(db.dialect), of=name) is None:
        db.change(_create(db.dialect), name=name, starts=0)


def create(db: StoreConnection, names: Collection[str]) -> None:
    """Makes the rows that `take_many` needs."""
    existing = {name for (name,) in db.rows(_existing(db.dialect), names=list(names))}
    missing = sorted(set(names) - existing)
    db.each(_create(db.dialect), [{"name": name, "starts": 0} for name in missing])


def take_many(db: StoreConnection, names: Collection[str], *, wait: bool) -> set[str]:
    """Returns the locks that were taken. Without `wait`, it skips those that someone holds."""
    return {name for (name,) in db.rows(_lock_many(db.dialect, wait), names=list(names))}


def usage(db: StoreConnection, jobs: Collection[Limits]) -> dict[Limits, Usage]:
    """It stays true only while the jobs' locks are held."""
    found = {limits: Usage() for limits in jobs}
    if counted := {name: each for each in jobs if each.concurrency for name in each.names}:
        for job, partition in db.rows(_running(db.dialect), names=list(counted)):
            found[counted[job]].running[partition] += 1
    begun = _begun_within_period(db, [limits for limits in jobs if limits.rate])
    for limits, used in found.items():
        if limits.concurrency and not limits.partitioned:
            used.room = limits.concurrency - used.running.total()
        if limits.rate:
            used.room = min(used.room, limits.rate[0] - begun.get(limits.names[0], 0))
    return found


def count_starts(db: StoreConnection, counts: Mapping[Limits, int]) -> None:
    """Notes how many runs of these jobs begin now. Their locks must be held."""
    rated = {limits.names[0]: count for limits, count in counts.items() if limits.rate}
    if not rated:
        return
    expired = starts.c.at <= db.dialect.now - _period(counts, starts.c.job)
    db.change(sa.delete(starts).where(starts.c.job.in_(rated), expired))
    db.change(_log(db.dialect), names=list(rated))
    total = guards.c.starts + sa.case(rated, value=guards.c.name)
    db.change(sa.update(guards).where(guards.c.name.in_(rated)).values(starts=total))


def _begun_within_period(db: StoreConnection, jobs: Collection[Limits]) -> dict[str, int]:
    if not jobs:
        return {}
    # Each claim logs how many starts came before it, so the period's first entry gives its sum.
    recent = starts.c.at > db.dialect.now - _period(jobs, guards.c.name)
    first = sa.select(starts.c.earlier).where(starts.c.job == guards.c.name, recent)
    before = first.order_by(starts.c.earlier).limit(1).scalar_subquery()
    named = guards.c.name.in_([limits.names[0] for limits in jobs])
    query = sa.select(guards.c.name, guards.c.starts - before).where(named)
    return {name: int(count or 0) for name, count in db.rows(query)}


def _period(jobs: Collection[Limits], name: sa.Column[str]) -> sa.ColumnElement[int]:
    periods = {
        limits.names[0]: sa.literal(micros(limits.rate[1]), sa.BigInteger)
        for limits in jobs
        if limits.rate
    }
    return sa.case(periods, value=name)


@built_once
def _lock(dialect: Dialect) -> sa.Executable:
    return sa.select(guards.c.name).where(guards.c.name == text_param("of")).with_for_update()


@built_once
def _existing(dialect: Dialect) -> sa.Executable:
    return sa.select(guards.c.name).where(guards.c.name.in_(_NAMES))


@built_once
def _lock_many(dialect: Dialect, wait: bool) -> sa.Executable:
    # In one order, so that two claims cannot each wait for the other.
    query = sa.select(guards.c.name).where(guards.c.name.in_(_NAMES)).order_by(guards.c.name)
    query = query.with_for_update(skip_locked=not wait)
    locking: sa.Executable = dialect.by_index(query, guards, "PRIMARY")
    return locking


@built_once
def _create(dialect: Dialect) -> sa.Executable:
    return dialect.upsert(guards, lambda new: {"starts": guards.c.starts})


@built_once
def _running(dialect: Dialect) -> sa.Executable:
    query = sa.select(runs.c.job, runs.c.partition_key)
    return query.where(runs.c.status.in_(HELD), runs.c.job.in_(_NAMES))


@built_once
def _log(dialect: Dialect) -> sa.Executable:
    source = sa.select(guards.c.name, guards.c.starts, dialect.now).where(guards.c.name.in_(_NAMES))
    return sa.insert(starts).from_select(["job", "earlier", "at"], source)
