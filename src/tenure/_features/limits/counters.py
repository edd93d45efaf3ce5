"""The rows that limits keep: a lock for each limit, and what was taken from each rate and when.

A counter is the row of a limit, or of one value of a limit with `per`. Counters are changed only
under their limit's lock, which makes the limit hold over all workers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.payloads import keyed
from tenure._db.schema import limit_locks, limit_starts
from tenure._model.limits import Limit
from tenure._util.units import SECOND, micros

_NAMES = sa.bindparam("names", expanding=True, type_=sa.String)
_SPARE = 60 * SECOND
"""How long a value's counter outlives its last use, for the time that the transaction takes."""
_FORGET_AT_ONCE = 500
_DROP_EVERY = 16
"""A counter's expired entries are deleted each time that its total grows by this much."""


class Count(NamedTuple):
    taken: int = 0
    """How much was taken within the rate's period, or is booked for later."""
    first_at: int = 0
    """When the oldest part of `taken` was taken."""
    paused_until: int = 0
    total: int = 0
    """How much has ever been taken."""


def period_of(limit: Limit) -> int:
    return micros(limit.rate[1]) if limit.rate else 0


# Locks


def lock(db: StoreConnection, name: str) -> None:
    """Holds the lock until the transaction ends, and creates its row on first use."""
    if not lock_many(db, [name], wait=True):
        db.change(_add(db.dialect), **_row(name))


def create_locks(db: StoreConnection, names: Collection[str]) -> None:
    """Makes the rows that `lock_many` needs."""
    existing = {row.name for row in db.rows(_totals(db.dialect), names=list(names))}
    db.each(_add(db.dialect), [_row(name) for name in sorted(set(names) - existing)])


def lock_many(db: StoreConnection, names: Collection[str], *, wait: bool) -> set[str]:
    """Returns the locks that were taken. Without `wait`, it skips those that someone holds."""
    return {name for (name,) in db.rows(_lock_many(db.dialect, wait), names=list(names))}


@built_once
def _lock_many(dialect: Dialect, wait: bool) -> sa.Executable:
    # In one order, so that two claims cannot each wait for the other.
    query = sa.select(limit_locks.c.name).where(limit_locks.c.name.in_(_NAMES))
    query = query.order_by(limit_locks.c.name).with_for_update(skip_locked=not wait)
    return dialect.by_index(query, limit_locks, "PRIMARY")


# Reading


def read(db: StoreConnection, counters: Mapping[str, Limit], now: int) -> dict[str, Count]:
    found = dict.fromkeys(counters, Count())
    for period, names in _by_period(counters).items():
        found |= _counts(db.rows(_read(db.dialect, False), names=names, since=now - period))
    return found


def read_values(
    db: StoreConnection, limit: Limit, now: int, first: str, most: int
) -> dict[str, Count]:
    """In order from the value `first`, the counters of the values that have used this limit."""
    page = {"low": limit.counter(first), "high": f"{limit.lock};", "most": most + 1}
    return _counts(db.rows(_read(db.dialect, True), since=now - period_of(limit), **page))


def time_of(db: StoreConnection, counter: str, nth: int) -> int:
    """When the counter's total reached `nth`, or 0 if that entry has been deleted."""
    return int(db.value(_time_of(db.dialect), of=counter, nth=nth) or 0)


def _by_period(counters: Mapping[str, Limit]) -> dict[int, list[str]]:
    groups = defaultdict(list)
    for name, limit in counters.items():
        groups[period_of(limit)].append(name)
    return groups


def _counts(rows: Iterable[Any]) -> dict[str, Count]:
    return {
        name: Count(0 if before is None else total - before, at or 0, paused_until or 0, total)
        for name, total, paused_until, before, at in rows
    }


@built_once
def _read(dialect: Dialect, in_range: bool) -> sa.Executable:
    name = limit_locks.c.name

    # Each entry says how much was taken before it, so the period's first entry gives its sum.
    def first(column: sa.Column[int]) -> Any:
        recent = (limit_starts.c.name == name, limit_starts.c.at > number_param("since"))
        query = sa.select(column).where(*recent).order_by(limit_starts.c.earlier)
        return query.limit(sa.literal_column("1")).scalar_subquery()

    totals = sa.select(name, limit_locks.c.starts, limit_locks.c.paused_until)
    query = totals.add_columns(first(limit_starts.c.earlier), first(limit_starts.c.at))
    if in_range:
        query = query.where(name >= text_param("low"), name < text_param("high"))
        return query.order_by(name).limit(number_param("most"))
    return query.where(name.in_(_NAMES))


@built_once
def _time_of(dialect: Dialect) -> sa.Executable:
    query = sa.select(limit_starts.c.at).where(
        limit_starts.c.name == text_param("of"), limit_starts.c.earlier < number_param("nth")
    )
    return query.order_by(limit_starts.c.earlier.desc()).limit(sa.literal_column("1"))


# Writing


def take(
    db: StoreConnection,
    amounts: Mapping[str, tuple[Limit, int]],
    counts: Mapping[str, Count],
    at: int,
) -> None:
    """Takes an amount from each counter, at the time `at`, or at once if that has passed.

    `counts` are the counters as they were just read.
    """
    if not amounts:
        return
    added = [
        _row(name, amount, expires_at=at + period_of(limit) + _SPARE if limit.per else None)
        for name, (limit, amount) in sorted(amounts.items())
    ]
    # This comes first since it locks the values' rows, which keeps `forget_values` away from them.
    db.each(_add(db.dialect), added)
    entries = [
        {"name": name, "earlier": total - amounts[name][1], "at": max(at, moment)}
        for name, total, moment in db.rows(_totals(db.dialect), names=list(amounts))
    ]
    bulk.insert(db, limit_starts, entries)
    # After the insert, so that each range ends at an entry of its own counter: InnoDB locks that.
    expired = [
        {"of": name, "before": count.total - count.taken}
        for name, (_, amount) in amounts.items()
        if (count := counts[name]).total % _DROP_EVERY + amount >= _DROP_EVERY
    ]
    db.each(_drop_entries(db.dialect), expired)


def pause(db: StoreConnection, limit: Limit, value: str | None, duration: int) -> None:
    """A pause never shortens an earlier one."""
    lock(db, limit.lock)
    until = db.now() + duration
    row = _row(limit.counter(value), paused_until=until, expires_at=until if limit.per else None)
    db.change(_add(db.dialect), **row)


def key_values(db: StoreConnection) -> None:
    """Gives the counters from before encryption their keyed names, so that they go on counting."""
    of_values = sa.select(limit_locks.c.name).where(limit_locks.c.expires_at.is_not(None))
    names, renames = {name for (name,) in db.rows(of_values)}, []
    for name in sorted(names):
        lock, _, value = name.rpartition(":")
        if value and (new := f"{lock}:{keyed(db.dialect.cipher, value)}") not in names:
            renames.append({"was": name, "becomes": new})
    for table in (limit_locks, limit_starts):
        rename = sa.update(table).where(table.c.name == text_param("was"))
        db.each(rename.values(name=text_param("becomes")), renames)


def forget_values(database: Database) -> bool:
    """Deletes a batch of the values' expired counters. Returns whether it found any."""
    if not database.read(lambda db: db.rows(_expired(db.dialect, False))):
        return False
    return database.write(_forget_values)


def _forget_values(db: StoreConnection) -> bool:
    # One by one: given several names, InnoDB may read the whole table, and wait for other claims.
    names = [{"of": name} for (name,) in db.rows(_expired(db.dialect, True))]
    for table in (limit_starts, limit_locks):
        db.each(_drop_counter(db.dialect, table), names)
    return bool(names)


def _row(
    name: str, amount: int = 0, paused_until: int = 0, expires_at: int | None = None
) -> dict[str, Any]:
    return {"name": name, "starts": amount, "paused_until": paused_until, "expires_at": expires_at}


@built_once
def _add(dialect: Dialect) -> sa.Executable:
    def changes(new: Any) -> dict[str, Any]:
        later = {
            old.name: sa.case((old >= new[old.name], old), else_=new[old.name])
            for old in (limit_locks.c.paused_until, limit_locks.c.expires_at)
        }
        return {"starts": limit_locks.c.starts + new["starts"], **later}

    return dialect.upsert(limit_locks, changes)


@built_once
def _totals(dialect: Dialect) -> sa.Executable:
    query = sa.select(limit_locks.c.name, limit_locks.c.starts, dialect.now.label("moment"))
    return query.where(limit_locks.c.name.in_(_NAMES))


@built_once
def _drop_entries(dialect: Dialect) -> sa.Executable:
    old = limit_starts.c.earlier < number_param("before")
    return sa.delete(limit_starts).where(limit_starts.c.name == text_param("of"), old)


@built_once
def _drop_counter(dialect: Dialect, table: sa.Table) -> sa.Executable:
    return sa.delete(table).where(table.c.name == text_param("of"))


@built_once
def _expired(dialect: Dialect, locking: bool) -> sa.Executable:
    query = sa.select(limit_locks.c.name).where(limit_locks.c.expires_at < dialect.now)
    query = query.limit(sa.literal_column(str(_FORGET_AT_ONCE)))
    return query.with_for_update(skip_locked=True) if locking else query
