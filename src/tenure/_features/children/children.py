"""Each child as its parent knows it: under which name, at which position, and whether it has ended.

A child's record changes only under its *parent's* row lock. So whoever holds that lock knows which
children are left. A child that ends while someone else holds it has a worker revisit the parent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children, runs
from tenure._db.schema import records as record_rows
from tenure._model.states import FINAL, Status
from tenure._model.waits import CHILD_NEEDS_REVIEW
from tenure._runs import records
from tenure._runs.ending.transitions import FactsByRun, Move
from tenure._runs.rows import RunRow
from tenure._util.text import digest
from tenure._util.units import SECOND

LIVE = "live"
REVIEW = "review"
"""The child needs review, or one of its descendants does."""
RESUME = "resume"
"""The child has ended, and its parent, a resumed rerun, has yet to start it again."""
UNENDED = (LIVE, REVIEW, RESUME)
"""The other states are the final statuses."""
UNSUCCESSFUL = (Status.FAILED, Status.TIMED_OUT, Status.CANCELLED)

BY_MAP, BY_END, BY_FORCE = 1, 2, 3
"""Values of `cancel_level`: why the child was asked to cancel. A higher level asks it again."""


def _literal(word: str) -> Any:
    """A word as an SQL literal, since a planner cannot match a partial index to a parameter."""
    return sa.literal_column(f"'{word}'")


def _literals(words: Collection[str]) -> list[Any]:
    return [_literal(word) for word in words]


_OF_PARENT = children.c.parent == text_param("of")
_NAMED = children.c.name_hash == text_param("hash")
_MOST = sa.bindparam("most", type_=sa.Integer)
_SHORTEST_KEEP = 60 * SECOND
"""The shortest time for which the children of a run that has not ended are kept."""
BY_STATE = "tenure_children_state"

_TRUE_STATE = sa.case(
    (runs.c.status.in_(_literals(FINAL)), runs.c.status),
    (runs.c.status.in_(_literals([Status.NEEDS_REVIEW])), _literal(REVIEW)),
    (runs.c.reason.in_(_literals([CHILD_NEEDS_REVIEW])), _literal(REVIEW)),
    else_=_literal(LIVE),
)
"""What a child's state should be, from its own row."""


class Ended(NamedTuple):
    run_id: str
    parent: str
    name_hash: str


def add(
    db: StoreConnection,
    parent: str,
    name: str,
    ids: Sequence[str],
    first: int,
    items: Sequence[str],
) -> None:
    """Adds children from the position `first` on. For a map, `items` are their items' digests."""
    rows: list[dict[str, Any]] = [
        {"run_id": id, "position": at} for at, id in enumerate(ids, first)
    ]
    for row, item in zip(rows, items, strict=False):
        row["item"] = item
    bulk.insert(db, children, rows, parent=parent, name_hash=digest(name), state=LIVE)


def catch_up(db: StoreConnection, locked: Collection[str], ids: Sequence[str]) -> list[Ended]:
    """Copies the state of these children of `locked` parents from their own rows.

    Returns those that have newly ended. Each is returned only once.
    """
    ended = []
    changed = defaultdict(list)
    for row in db.rows(_states(db.dialect), ids=db.dialect.pack(ids)) if ids else ():
        if row.parent in locked and row.state in (LIVE, REVIEW) and row.state != row.true_state:
            changed[row.true_state].append(row.run_id)
            if row.true_state not in UNENDED:
                ended.append(Ended(row.run_id, row.parent, row.name_hash))
    for state, group in changed.items():
        change(db, group, state=state)
    return ended


def change(db: StoreConnection, ids: Sequence[str], **columns: Any) -> None:
    if ids:
        db.change(_change(db.dialect), ids=db.dialect.pack(ids), **columns)


def obstacle_to_restart(db: StoreConnection, parent: str) -> str | None:
    # The status comes from the child's own row, since its parent may not know of its end yet.
    status = sa.select(runs.c.status).where(runs.c.id == children.c.run_id).scalar_subquery()
    query = sa.select(children.c.run_id).where(
        _OF_PARENT, children.c.state.in_(_literals(UNENDED)), status.not_in(_literals(FINAL))
    )
    live = db.value(query.limit(1), of=parent)
    return (
        live and f"ctx.restart would forget the child {live}, which has not ended. Join it first."
    )


def forget(db: StoreConnection, parent: RunRow) -> None:
    if parent.children:
        bulk.delete_committed(db, children.c.run_id, children.c.parent == parent.id)


def replace_by_reruns(db: StoreConnection, ids: Sequence[str]) -> None:
    """Puts the resumed rerun of each of these children in its place."""
    rerun = sa.select(runs.c.resumed_by).where(runs.c.id == children.c.run_id).scalar_subquery()
    statement = sa.update(children).where(db.dialect.among(children.c.run_id, "ids"))
    db.change(statement.values(run_id=rerun, state=LIVE, joined=None), ids=db.dialect.pack(ids))


def unended_states(db: StoreConnection, parents: Sequence[str]) -> dict[str, list[str]]:
    """For each parent, the `UNENDED` states in which it has at least one child."""
    rows = db.rows(_one_of_each(db.dialect, False), ids=db.dialect.pack(parents)) if parents else ()
    return {row.id: [state for state in UNENDED if getattr(row, state)] for row in rows}


def facts(db: StoreConnection, locked: Sequence[RunRow]) -> FactsByRun:
    ids = [run.id for run in locked if run.children]
    rows = db.rows(_one_of_each(db.dialect, True), ids=db.dialect.pack(ids)) if ids else ()
    return {
        row.id: {
            "in_doubt": bool(row.in_doubt),
            "owes_undos": bool(row.owes_undos),
            "live_children": bool(row.live or row.review or row.resume),
            "child_under_way": None if row.review else row.live,
        }
        for row in rows
    }


@built_once
def _one_of_each(dialect: Dialect, with_doubt: bool) -> sa.Executable:
    found = (_one_in(dialect, state).label(state) for state in UNENDED)
    owed = [records.HAS_DOUBT.label("in_doubt"), records.OWES_UNDOS.label("owes_undos")]
    return sa.select(runs.c.id, *found, *(owed if with_doubt else [])).where(
        dialect.among(runs.c.id, "ids")
    )


def _one_in(dialect: Dialect, state: str) -> Any:
    """For a query of runs: the id of one of the run's children in this state, if there is any."""
    query = sa.select(children.c.run_id)
    query = query.where(children.c.parent == runs.c.id, children.c.state == state)
    # Children end roughly in order, so the dead index entries lie at the other end.
    query = query.order_by(children.c.name_hash.desc(), children.c.position.desc()).limit(1)
    return dialect.by_index(query, children, BY_STATE).scalar_subquery()


def unended_among(db: StoreConnection, ids: Sequence[str]) -> set[str]:
    rows = db.rows(_unended_among(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {run_id for run_id, state in rows if state in UNENDED}


def count(
    db: StoreConnection, parent: str, name: str, states: tuple[str, ...], most: int = 2**31 - 1
) -> int:
    """The children of this name in these states, counted up to `most`."""
    counts = db.row(_count(db.dialect, states), of=parent, hash=digest(name), most=most)
    return min(most, int(sum(counts)))


def to_cancel(
    db: StoreConnection, parent: str, name: str | None, level: int, most: int
) -> list[Any]:
    """The `run_id` and `state` of unended children whose `cancel_level` is below `level`."""
    named = {} if name is None else {"hash": digest(name)}
    query = _to_cancel(db.dialect, name is not None)
    return list(db.rows(query, of=parent, level=level, most=most, **named))[:most]


def mention_unjoined(db: StoreConnection, moves: Sequence[Move]) -> Sequence[Move]:
    """Adds a message to each run that completes with an unsuccessful child that it never joined."""
    ids = [run.id for run, to, *_ in moves if run.children and to.status == Status.COMPLETED]
    found = db.rows(_unjoined(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    messages = {
        parent: f"A child that the job did not join did not complete: run {first}."
        if number == 1
        else f"{number:,} children that the job did not join did not complete, such as run {first}."
        for parent, number, first in found
    }
    if not messages:
        return moves
    return [
        move._replace(decision=replace(move.decision, message=messages[move.run.id]))
        if move.run.id in messages
        else move
        for move in moves
    ]


def in_review_below(db: StoreConnection, parent: str) -> str | None:
    """The id of a descendant that needs review."""
    while row := db.row(_first_in_review(db.dialect), of=parent):
        if row.status == Status.NEEDS_REVIEW:
            return str(row.run_id)
        parent = row.run_id
    return None


@built_once
def _states(dialect: Dialect) -> sa.Executable:
    found = sa.select(_TRUE_STATE).where(runs.c.id == children.c.run_id).scalar_subquery()
    # A child whose row is gone counts as failed.
    true_state = sa.func.coalesce(found, _literal(Status.FAILED))
    query = sa.select(children, true_state.label("true_state"))
    return query.where(dialect.among(children.c.run_id, "ids"))


@built_once
def _change(dialect: Dialect) -> sa.Executable:
    return sa.update(children).where(dialect.among(children.c.run_id, "ids"))


@built_once
def _unended_among(dialect: Dialect) -> sa.Executable:
    query = sa.select(children.c.run_id, children.c.state)
    return query.where(dialect.among(children.c.run_id, "ids"))


def _in_state(dialect: Dialect, state: str, columns: Any, where: Any, order: Any) -> sa.Subquery:
    """Up to `:most` children in one state. Given several states, a planner would read every row."""
    query = sa.select(*columns).where(_OF_PARENT, children.c.state == _literal(state), *where)
    # The order is that of the index, which a planner without statistics would pass over.
    query = query.order_by(order(children.c.name_hash), order(children.c.position)).limit(_MOST)
    found: sa.Subquery = dialect.by_index(query, children, BY_STATE).subquery()
    return found


@built_once
def _count(dialect: Dialect, states: tuple[str, ...]) -> sa.Executable:
    # Read from the end, because children that ended earlier leave dead entries at the index's
    # start.
    each = (_in_state(dialect, state, [children.c.position], [_NAMED], sa.desc) for state in states)
    count = sa.select(sa.func.count())
    return sa.select(*(count.select_from(found).scalar_subquery() for found in each))


@built_once
def _to_cancel(dialect: Dialect, named: bool) -> sa.Executable:
    columns = children.c.run_id, children.c.state
    where = [children.c.cancel_level < number_param("level"), *([_NAMED] if named else [])]
    each = (_in_state(dialect, state, columns, where, sa.asc) for state in UNENDED)
    return sa.union_all(*map(sa.select, each))


@built_once
def _unjoined(dialect: Dialect) -> sa.Executable:
    # A map always joins its children, and has them under one name.
    kind = sa.select(record_rows.c.kind).where(
        record_rows.c.run_id == children.c.parent, record_rows.c.name_hash == children.c.name_hash
    )
    query = sa.select(children.c.parent, sa.func.count(), sa.func.min(children.c.run_id)).where(
        dialect.among(children.c.parent, "ids"),
        children.c.state.in_(_literals(UNSUCCESSFUL)),
        children.c.position == sa.literal_column("0"),
        children.c.joined.is_(None),
        kind.scalar_subquery() == _literal("child"),
    )
    return query.group_by(children.c.parent)


@built_once
def _first_in_review(dialect: Dialect) -> sa.Executable:
    query = sa.select(children.c.run_id, runs.c.status)
    query = query.join_from(children, runs, runs.c.id == children.c.run_id)
    query = query.where(_OF_PARENT, children.c.state == REVIEW)
    return query.order_by(children.c.name_hash, children.c.position).limit(1)


def needed_until(db: StoreConnection, ids: Collection[str], now: int) -> dict[str, int]:
    """For each of these children, a time before which no ancestor's result expires.

    A child's row and result are kept that long.
    A run that resumed an ancestor counts too, since it has yet to start some children again.
    """
    rows: dict[str, Any] = {}
    wanted = set(ids)
    while wanted:
        found = {row.id: row for row in db.rows(_keeps(db.dialect), ids=db.dialect.pack([*wanted]))}
        rows |= dict.fromkeys(wanted) | found
        wanted = {id for row in found.values() for id in _above(row)} - rows.keys()

    def until(child: str) -> int:
        latest, seen, left = 0, set(), _above(rows[child]) if rows[child] else []
        while left:
            if (row := rows.get(left.pop())) is None or row.id in seen:
                continue
            seen.add(row.id)
            left += _above(row)
            if row.finished_at is None:
                latest = max(latest, now + max(row.keep_result, _SHORTEST_KEEP))
            else:
                latest = max(latest, row.finished_at + row.keep_result)
        return latest

    return {child: until(child) for child in ids}


def _above(row: Any) -> list[str]:
    """The ids of the runs that may still need this run: its parent, and reruns that resumed."""
    if not (row.taken_over_by or row.resumed_by):
        return []  # It has no parent, or its parent has restarted and forgotten it.
    # `taken_over_by` still leads to the resumed run once the old parent has been purged.
    return [id for id in (row.parent, row.resumed_by, row.taken_over_by) if id]


@built_once
def _keeps(dialect: Dialect) -> sa.Executable:
    names = ("id", "parent", "resumed_by", "finished_at", "keep_result")
    parent = sa.select(children.c.parent).where(children.c.run_id == runs.c.id).scalar_subquery()
    query = sa.select(*(runs.c[name] for name in names), parent.label("taken_over_by"))
    return query.where(dialect.among(runs.c.id, "ids"))
