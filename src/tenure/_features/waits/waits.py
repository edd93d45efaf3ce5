"""What each waiting run waits for, and the reminders to look at a run again.

A run's row in `waits` is written only under the run's own row lock. An *alarm* is the time at which
it must be looked at. A *nudge* asks for a look as soon as possible: it is left by a transaction
that has news for a run and cannot lock it. It commits with that news, so the look that follows
always sees the news.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import lines, nudges, waits
from tenure._model import waits as rules
from tenure._model.outcome import Decision
from tenure._model.states import Status
from tenure._model.values.stored_json import compact
from tenure._model.waits import Wait
from tenure._runs import wakeups
from tenure._runs.ending.moves import Move
from tenure._util.units import SECOND

BATCH = 500

_SET = waits.c.alarm_at.is_not(None)


class Parked(NamedTuple):
    waits: tuple[Wait, ...] = ()
    outcome: Decision | None = None


def read(db: StoreConnection, ids: Sequence[str]) -> dict[str, Parked]:
    rows = db.rows(_read(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {row.run_id: Parked(rules.load(row.waits), _outcome(row.outcome)) for row in rows}


def keep_up(db: StoreConnection, moves: Sequence[Move]) -> None:
    """Brings the table into line with moves into and out of `waiting`."""
    parking = [move for move in moves if move.decision.status == Status.WAITING]
    forget(db, [move.run.id for move in moves if move.run.waiting is not None])
    rows = [
        {
            "run_id": run.id,
            "alarm_at": decision.alarm(run.deadline_at),
            "waits": rules.dump(decision.waits),
            "outcome": decision.outcome and compact(dataclasses.astuple(decision.outcome)[:4]),
        }
        for run, decision, *_ in parking
    ]
    bulk.insert(db, waits, rows)
    if any(row["alarm_at"] is not None for row in rows):
        call_a_worker(db)


def set_alarms(db: StoreConnection, alarms: Mapping[str, int]) -> None:
    """For runs, by id, that are inserted as waiting and have a time limit."""
    bulk.insert(db, waits, [{"run_id": run_id, "alarm_at": at} for run_id, at in alarms.items()])


def forget(db: StoreConnection, ids: Sequence[str]) -> None:
    bulk.delete(db, waits, ids)


def next_in(db: StoreConnection) -> float | None:
    """Seconds until a run must be looked at; zero or less if one must be now."""
    nudged, unsettled, alarm = db.row(_next(db.dialect))
    if nudged is not None or unsettled is not None:
        return 0.0
    return None if alarm is None else float(alarm / SECOND)


def alarms_due(db: StoreConnection) -> list[str]:
    return [run_id for (run_id,) in db.rows(_alarms_due(db.dialect))]


def nudge(db: StoreConnection, news: Mapping[str, Collection[str]]) -> None:
    """`news` has, for each run, the ids of those of its children whose state has changed."""
    rows = [{"run_id": run_id, "children": ",".join(ids)} for run_id, ids in news.items()]
    bulk.insert(db, nudges, rows)


def call_a_worker(db: StoreConnection) -> None:
    """Has listening workers read the alarms and nudges once this transaction commits."""
    wakeups.send(db, [("", "", False)])


def take_nudges(db: StoreConnection) -> dict[str, set[str]]:
    """Removes the oldest nudges. This transaction must act on them, or leave new ones."""
    news: dict[str, set[str]] = {}
    taken, size = [], 0
    for seq, run_id, children in db.rows(_oldest_nudges(db.dialect)):
        ids = children.split(",") if children else []
        news.setdefault(run_id, set()).update(ids)
        taken.append({"at": seq})
        if (size := size + len(ids)) > 10 * BATCH:
            break
    # One by one: InnoDB may scan a small table, and then waits for callers' uncommitted nudges.
    db.each(_remove_nudge(db.dialect), taken)
    return news


def _outcome(text: str | None) -> Decision | None:
    if text is None:
        return None
    status, *rest = json.loads(text)
    return Decision(Status(status), *rest)


@built_once
def _read(dialect: Dialect) -> sa.Executable:
    return sa.select(waits).where(dialect.among(waits.c.run_id, "ids"))


@built_once
def _next(dialect: Dialect) -> sa.Executable:
    nudged = sa.select(nudges.c.seq).order_by(nudges.c.seq).limit(1)
    alarm = sa.select(waits.c.alarm_at).where(_SET).order_by(waits.c.alarm_at).limit(1)
    unsettled = sa.select(sa.func.min(lines.c.unsettled)).where(lines.c.unsettled.is_not(None))
    return sa.select(
        nudged.scalar_subquery(), unsettled.scalar_subquery(), alarm.scalar_subquery() - dialect.now
    )


@built_once
def _alarms_due(dialect: Dialect) -> sa.Executable:
    query = sa.select(waits.c.run_id).where(_SET, waits.c.alarm_at <= dialect.now)
    return query.order_by(waits.c.alarm_at).limit(BATCH)


@built_once
def _oldest_nudges(dialect: Dialect) -> sa.Executable:
    query = sa.select(nudges.c.seq, nudges.c.run_id, nudges.c.children).order_by(nudges.c.seq)
    return query.limit(BATCH).with_for_update(skip_locked=True)


@built_once
def _remove_nudge(dialect: Dialect) -> sa.Executable:
    return sa.delete(nudges).where(nudges.c.seq == number_param("at"))
