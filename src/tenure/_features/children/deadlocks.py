"""The sweep that breaks a cycle of trees that wait for each other's keys."""

from __future__ import annotations

import graphlib
import time
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.schema import lines, runs
from tenure._model.outcome import AttemptOutcome, decide
from tenure._runs import rows as run_rows
from tenure._runs.ending import transitions
from tenure._runs.ending.transitions import Move, facts_of
from tenure._util.logs import log

DEADLOCK = AttemptOutcome(
    "failed",
    "deadlock",
    "It waited for a key whose holder waits, through its own children, for a key of this tree.",
)


class Queued(NamedTuple):
    """A child in line for a key."""

    id: str
    ancestors: Collection[str]
    holder: str


def victims(queued: Iterable[Queued]) -> set[str]:
    """The newest queued child of each cycle.

    A run ends only after all its descendants, so each ancestor waits for the child's key too.
    """
    waits_for: dict[str, dict[str, str]] = {}
    for child in sorted(queued, key=lambda child: child.id):
        for ancestor in child.ancestors:
            waits_for.setdefault(ancestor, {})[child.holder] = child.id
    chosen: set[str] = set()
    while True:
        graph = {
            run: [holder for holder, child in holders.items() if child not in chosen]
            for run, holders in waits_for.items()
        }
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            chosen.add(max(waits_for[run][holder] for holder, run in pairwise(error.args[1])))
        else:
            return chosen


_PAUSE_FACTOR = 100
"""The search reads every line, so the pause after it is this many times as long as it took."""


def break_cycles(database: Database) -> bool:
    """Fails one child of each cycle. Returns whether there was any."""
    chosen = victims(database.read(_queued))
    failed = database.write(_fail, chosen) if chosen else []
    for run_id in failed:
        log.warning("Run %s was failed to break a deadlock of keys between trees.", run_id)
    return bool(failed)


def sweep(database: Database) -> float:
    """A worker's task. Returns the seconds until it should be called again."""
    began = time.monotonic()
    if break_cycles(database):
        return 0.0
    return max(database.clock.intervals.deadlocks, _PAUSE_FACTOR * (time.monotonic() - began))


def _queued(db: StoreConnection) -> list[Queued]:
    found = db.rows(_behind_parents(db.dialect))
    parents: dict[str, str | None] = {}
    wanted = {row.parent for row in found}
    while wanted:
        rows = db.rows(_parents(db.dialect), ids=db.dialect.pack(list(wanted)))
        parents |= dict.fromkeys(wanted) | {row.id: row.parent for row in rows}
        wanted = {row.parent for row in rows if row.parent} - parents.keys()

    def ancestors(run_id: str | None) -> list[str]:
        return [] if run_id is None else [run_id, *ancestors(parents[run_id])]

    return [Queued(row.newest, ancestors(row.parent), row.holder) for row in found]


def _fail(db: StoreConnection, ids: Collection[str]) -> list[str]:
    locked = [run for run in run_rows.lock_many(db, list(ids), wait=False) if run.waiting == "line"]
    known = facts_of(db, locked)
    moves = [Move(run, decide(DEADLOCK, known[run.id])) for run in locked]
    transitions.apply(db, moves, db.now())
    return [run.id for run in locked]


@built_once
def _behind_parents(dialect: Dialect) -> sa.Executable:
    """The newest of each run's children that are in line behind a run with children of its own."""
    holder = sa.select(runs.c.id).where(
        runs.c.active_key == lines.c.key_hash, runs.c.children.is_not(None)
    )
    parent = sa.select(runs.c.parent).where(
        runs.c.id == lines.c.run_id,
        runs.c.waiting == sa.literal_column("'line'"),
    )
    each = sa.select(
        lines.c.run_id,
        holder.scalar_subquery().label("holder"),
        parent.scalar_subquery().label("parent"),
    ).subquery()
    query = sa.select(each.c.holder, each.c.parent, sa.func.max(each.c.run_id).label("newest"))
    query = query.where(each.c.holder.is_not(None), each.c.parent.is_not(None))
    return query.group_by(each.c.holder, each.c.parent)


@built_once
def _parents(dialect: Dialect) -> sa.Executable:
    return sa.select(runs.c.id, runs.c.parent).where(dialect.among(runs.c.id, "ids"))
