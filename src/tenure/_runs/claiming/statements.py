"""The statements that lock due runs, start them, and return their claims."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from tenure._db.connection import built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.dialects.batch_sql import MOST_ROWS
from tenure._db.schema import pauses, runs
from tenure._model.attempts import Claim
from tenure._runs import hidden
from tenure._runs.claiming import lanes


def _claimed(dialect: Dialect, short: bool, attempt: sa.ColumnElement[int]) -> list[Any]:
    """The run's lane, what orders it there, and then the fields of a `Claim`."""
    computed = {"attempt": attempt, "until_deadline": runs.c.deadline_at - dialect.now}
    computed |= {
        "attempt_began_at": dialect.now,
        "started_at": sa.func.coalesce(runs.c.started_at, dialect.now),
    }
    names = [name for name in Claim._fields if not (short and name in Claim._field_defaults)]
    fields = (computed[f].label(f) if f in computed else runs.c[f] for f in names)
    return [runs.c.lane, runs.c.rank, runs.c.due_at, *fields]


def _start(dialect: Dialect) -> sa.Update:
    cleared = dict.fromkeys(("wake_at", "report", "reason", "message"), sa.null())
    return sa.update(runs).values(
        status=sa.literal_column("'running'"),
        ready=sa.literal_column("0"),
        attempt=runs.c.attempt + sa.literal_column("1"),
        worker=text_param("by"),
        hooks=number_param("new_hooks"),
        attempt_began_at=dialect.now,
        started_at=sa.func.coalesce(runs.c.started_at, dialect.now),
        **cleared,
    )


def _in_time(dialect: Dialect) -> sa.ColumnElement[bool]:
    """A run that has missed its `start_by` is about to be timed out, and must not begin."""
    begun = runs.c.started_at.is_not(None)
    return runs.c.start_by.is_(None) | begun | (runs.c.start_by > dialect.now)


def _unpaused() -> sa.ColumnElement[bool]:
    """For runs that are already chosen. As part of a search, it would read a whole paused lane."""
    pause = sa.select(pauses.c.at).where(pauses.c.queue == runs.c.queue).scalar_subquery()
    return pause.is_(None) | ~hidden.is_visible(runs.c.job)


def _next_in_lane(dialect: Dialect, *columns: Any) -> Any:
    query = lanes.first_in_lane(dialect, number_param("in_lane"), *columns)
    query = query.where(
        ~sa.exists().where(pauses.c.queue == text_param("in_queue")), _in_time(dialect)
    )
    return query.limit(lanes.MOST).with_for_update(skip_locked=True)


def _next_in_lanes(dialect: Dialect, column: Any) -> Any:
    def scan(lane: Any, rank: Any, key: Any) -> Any:
        query = lanes.first_in_lane(dialect, lane, column.label("id"))
        return query.with_for_update(skip_locked=True)

    return sa.select(dialect.probes.results(scan).c.id)


def _address(dialect: Dialect) -> Any:
    return sa.literal_column(f"{runs.name}.{dialect.row_address}")


@built_once
def start_in_lane(dialect: Dialect, short: bool) -> sa.Executable:
    address = _address(dialect)
    picked = dialect.picked(address, _next_in_lane(dialect, address).correlate(None))
    return _start(dialect).where(picked).returning(*_claimed(dialect, short, runs.c.attempt))


@built_once
def start_in_lanes(dialect: Dialect, short: bool) -> sa.Executable:
    address = _address(dialect)
    picked = dialect.picked(address, _next_in_lanes(dialect, address).correlate(None))
    return (
        _start(dialect)
        .where(picked, _unpaused(), _in_time(dialect))
        .returning(*_claimed(dialect, short, runs.c.attempt))
    )


@built_once
def start_by_id(dialect: Dialect) -> sa.Executable:
    # Given many ids, MariaDB would otherwise scan a table that is only a few times as long.
    statement = _start(dialect).where(dialect.among(runs.c.id, "ids"))
    by_key: sa.Executable = dialect.by_index(statement, runs, "PRIMARY")
    return by_key


@built_once
def lock_in_lane(dialect: Dialect, short: bool) -> sa.Executable:
    locking: sa.Executable = _next_in_lane(dialect, *_claimed(dialect, short, runs.c.attempt + 1))
    return locking


@built_once
def lock_in_lanes(dialect: Dialect) -> sa.Executable:
    locking: sa.Executable = _next_in_lanes(dialect, runs.c.id)
    return locking


@built_once
def lock_by_id(dialect: Dialect, short: bool) -> sa.Executable:
    # Wrapped in CASE, `ready` cannot make the planner prefer its index to the primary key.
    still_ready = sa.case((lanes.READY, sa.literal_column("1"))) == sa.literal_column("1")
    query = sa.select(*_claimed(dialect, short, runs.c.attempt + 1))
    query = query.where(
        dialect.among(runs.c.id, "ids"), still_ready, _unpaused(), _in_time(dialect)
    )
    query = query.with_for_update(skip_locked=True)
    locking: sa.Executable = dialect.by_index(query, runs, "PRIMARY")
    return locking


@built_once
def read_by_id(dialect: Dialect) -> sa.Executable:
    columns = (runs.c.id, runs.c.lane, runs.c.ready, runs.c.partition_key, runs.c.children)
    return sa.select(*columns).where(runs.c.id == text_param("only"))


@built_once
def descendants(dialect: Dialect) -> sa.Executable:
    query = lanes.first_in_lane(dialect, number_param("in_lane"), runs.c.id, runs.c.partition_key)
    found: sa.Executable = query.where(runs.c.root == text_param("only")).limit(MOST_ROWS)
    return found
