"""What the front ends show of a run's children, and of what it waits for."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import children as child_rows
from tenure._db.schema import runs
from tenure._features.children import children
from tenure._features.waits import waits
from tenure._features.waits.waits import Wait
from tenure._model.states import ACTIVE, Status
from tenure._runs import records, rows
from tenure._runs.reading import reads
from tenure._runs.rows import RunRow
from tenure._runs.runtime import runtime_of

Run = Any
"""A user's `Run`, whose class is in a layer above this one."""

_BY_INTEREST = (
    *(children.REVIEW, Status.FAILED, Status.TIMED_OUT),
    *(children.LIVE, Status.CANCELLED, Status.COMPLETED),
)


def active(db: StoreConnection, root: str) -> list[RunRow]:
    """The runs of this tree that have not ended, oldest first. It reads every active run."""
    query = sa.select(*rows.COLUMNS).where(runs.c.status.in_(ACTIVE))
    query = query.where((runs.c.id == root) | (runs.c.root == root)).order_by(runs.c.id)
    return rows.fetch(db, query)


def counts(db: StoreConnection, parent: str) -> dict[Status, int]:
    """The run's children by status. Only those that have not ended are looked up."""
    of_parent, unended = child_rows.c.parent == parent, child_rows.c.state.in_(children.UNENDED)
    ended = sa.select(child_rows.c.state.label("status")).where(of_parent, ~unended)
    status = sa.select(runs.c.status).where(runs.c.id == child_rows.c.run_id).scalar_subquery()
    live = sa.select(status.label("status")).where(
        of_parent, child_rows.c.state.in_((children.LIVE, children.REVIEW))
    )
    every = sa.union_all(ended, live).subquery()
    found = Counter(dict(map(tuple, db.rows(sa.select(every, sa.func.count()).group_by(*every.c)))))
    return {status: found[status] for status in Status if found[status]}


def is_map(db: StoreConnection, parent: str, name: str) -> bool:
    """Whether the run has a map of this name."""
    record = records.find(db, parent, name)
    return record is not None and record.kind == "map"


def _notable(db: StoreConnection, parent: str, most: int) -> list[RunRow]:
    """Up to `most` children, oldest first. If there are more, those in trouble are preferred."""
    ids: list[str] = []
    for state in _BY_INTEREST:
        query = sa.select(child_rows.c.run_id).where(
            child_rows.c.parent == parent, child_rows.c.state == state
        )
        query = query.order_by(child_rows.c.name_hash, child_rows.c.position).limit(most - len(ids))
        ids += [run_id for (run_id,) in db.rows(query)] if len(ids) < most else []
    return sorted(rows.read_many(db, ids), key=lambda run: run.id)


_CHILDREN_SHOWN = 10
_RUNS_SHOWN = 60


@dataclass(frozen=True)
class Branch:
    run: Run
    counts: dict[Status, int]
    """All of its children, by status."""
    children: list[Branch]
    """Some of them. Those in trouble are chosen first."""


def tree(run: Run) -> Branch:
    """A bounded part of the run's descendants, filled level by level."""
    database = runtime_of(run).database
    root = Branch(run, child_counts(run), [])
    room, queue = _RUNS_SHOWN, [root]
    for branch in queue:
        if not branch.counts or not room:
            continue
        rows = database.read(_notable, branch.run.id, min(room, _CHILDREN_SHOWN))
        room -= len(rows)
        for record in database.read(reads.records, rows):
            child = runtime_of(run).make_run(record)
            branch.children.append(
                Branch(child, child_counts(child) if record.row.children else {}, [])
            )
        queue += branch.children
    return root


def child_counts(run: Run) -> dict[Status, int]:
    """Statuses that no child has are left out."""
    return runtime_of(run).database.read(counts, run.id)


def waited_signals(run: Run) -> list[str]:
    """The names of the signals that would wake the run."""
    return [*dict.fromkeys(name for wait in _waits(run) for name in wait.signal_names)]


def waits_for_a_time(run: Run) -> bool:
    """Whether `wake` would end a `wait_until`."""
    return any(wait.kind == "time" for wait in _waits(run))


def waits_for_a_message(run: Run) -> bool:
    return any(wait.takes_messages for wait in _waits(run))


def _waits(run: Run) -> tuple[Wait, ...]:
    if run.status != Status.WAITING:
        return ()
    return runtime_of(run).database.read(waits.read, [run.id]).get(run.id, waits.Parked()).waits
