"""What a parent's attempt writes and reads about its children."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import payloads
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children as records
from tenure._db.schema import events as history
from tenure._db.schema import records as record_rows
from tenure._db.schema import results, runs
from tenure._features.children import children
from tenure._model import start_options
from tenure._model.attempts import AttemptId
from tenure._model.replay import Kind, Place, State
from tenure._model.start_options import StartOptions
from tenure._model.start_request import StartRequest
from tenure._model.states import Status
from tenure._runs import fence
from tenure._runs import history as events
from tenure._runs import records as checkpoints
from tenure._runs import rows as run_rows
from tenure._runs.parts import PURGED
from tenure._runs.reading import reads
from tenure._runs.rows import Record
from tenure._runs.starting import starts
from tenure._util.text import digest
from tenure._util.units import SECOND
from tenure.errors import NotFound

_SMALL_RESULT = 4_000
"""A result up to this size is read together with its page of a map."""
_KEPT = "children_kept"
_NAMED = (records.c.parent == text_param("of"), records.c.name_hash == text_param("hash"))


class FenceFailed(Exception):
    """Rolls back the transaction of an attempt that no longer holds its run."""


class Family(NamedTuple):
    """What a run hands down to its children, and what limits them."""

    root: str
    level: int
    """1 for a run that has no parent."""
    keys: frozenset[str]
    """The keys of the run and of its ancestors."""
    children: int
    options: StartOptions
    tags: str | None


class Checkpoint(NamedTuple):
    name: str
    kind: Kind
    value: str
    state: State = "open"
    place: Place = Place()


class MapCounts(NamedTuple):
    """The children of one map."""

    unended: int = 0
    completed: int = 0
    unsuccessful: int = 0

    @property
    def ended(self) -> int:
        return self.completed + self.unsuccessful


def read(db: StoreConnection, run_id: str) -> Family:
    line = [db.row(_member(db.dialect), run=run_id)]
    while line[-1].parent and (parent := db.row(_member(db.dialect), run=line[-1].parent)):
        line.append(parent)
    run, keys = line[0], frozenset(row.key for row in line if row.key is not None)
    handed_down = (start_options.for_child(run), run.tags)
    return Family(line[-1].id, len(line), keys, run.children or 0, *handed_down)


def start(
    holder: AttemptId,
    request: StartRequest,
    first: int,
    items: Sequence[str],
    saved: Sequence[Checkpoint],
    db: StoreConnection,
    again: bool,
) -> None:
    """Inserts children from the position `first` on, named by the last of the checkpoints."""
    ids = request.column("id")
    if again:
        # Locking the run waits for an earlier commit whose reply was lost.
        require_held(db, holder)
        if db.row(_record(db.dialect), run=ids[0]) is not None:
            return
    starts.record(db, request)
    children.add(db, holder[0], saved[-1].name, ids, first, items)
    # The fence comes last, so that the parent's row is locked only for a moment.
    for name, kind, value, state, place in saved:
        if not checkpoints.save(db, holder, name, kind, state, value, place):
            raise FenceFailed
    db.change(_count_children(db.dialect), run=holder[0], more=len(ids))


def require_held(db: StoreConnection, holder: AttemptId) -> None:
    if not fence.check(db, holder):
        raise FenceFailed


def mark_joined(db: StoreConnection, ids: Sequence[str]) -> bool:
    """The job has been told how these children ended. That stays true whoever holds the run."""
    children.change(db, ids, joined=1)
    return True


def note_kept(db: StoreConnection, holder: AttemptId, note: str) -> bool:
    """Tells the history, once in a run's life, that a replay asked for other children."""
    noted = sa.select(history.c.seq).where(history.c.run_id == holder[0], history.c.kind == _KEPT)
    if db.row(noted.limit(1)) is not None:
        return True
    held = run_rows.fetch(
        db, sa.select(*run_rows.COLUMNS).where(fence.holds()), **fence.params(holder)
    )
    events.add(db, [events.row(run, db.now(), _KEPT, run.status, None, note) for run in held])
    return bool(held)


def checkpoint_of(db: StoreConnection, parent: str, child: str) -> Checkpoint | None:
    """The parent's checkpoint that started this run, if it is a child of that parent."""
    query = sa.select(*(record_rows.c[name] for name in ("name", "kind", "value", "state"))).where(
        records.c.run_id == child,
        records.c.parent == parent,
        record_rows.c.run_id == parent,
        record_rows.c.name_hash == records.c.name_hash,
    )
    row = db.row(query)
    return None if row is None else Checkpoint(*row)


class ChildOutcome(NamedTuple):
    status: Status
    result: str
    """It means something only if the child has completed."""
    seconds: float | None
    """From the child's start to its end, if it has ended."""


def outcome(db: StoreConnection, child: str) -> ChildOutcome:
    row = db.row(_outcome(db.dialect), run=child)
    if row is None or row.purged & PURGED["result"]:
        raise NotFound(f"The child {child} has been purged.")
    seconds = None if row.finished_at is None else (row.finished_at - row.created_at) / SECOND
    return ChildOutcome(Status(row.status), row.value or "null", seconds)


def sealed(db: StoreConnection, parent: str, ids: Sequence[str]) -> dict[str, bool]:
    """For each of `ids` that is a child of `parent`: whether a committed batch started it."""
    rows = db.rows(_sealed(db.dialect), ids=db.dialect.pack(ids))
    return {row.run_id: bool(row.sealed) for row in rows if row.parent == parent}


def map_counts(db: StoreConnection, parent: str, name: str) -> MapCounts:
    # The unended come first: if there are none, the other two counts are final.
    groups = (children.UNENDED, (Status.COMPLETED,), children.UNSUCCESSFUL)
    return MapCounts(*(children.count(db, parent, name, states) for states in groups))


def first_failed(db: StoreConnection, parent: str, name: str) -> str:
    """The first child of the map that did not complete, other than one that the map cancelled."""
    query = sa.select(records.c.run_id).where(*_NAMED, records.c.state.in_(children.UNSUCCESSFUL))
    by_the_map = sa.and_(records.c.cancel_level > 0, records.c.state == Status.CANCELLED)
    query = query.order_by(sa.case((by_the_map, 1), else_=0), records.c.position).limit(1)
    return str(db.value(query, of=parent, hash=digest(name)))


def items(
    db: StoreConnection, parent: str, name: str, positions: range
) -> dict[int, tuple[str | None, str | None]]:
    """By position: each child's item's digest or, if format 0002 stored none, its arguments."""
    rows = db.rows(
        _items(db.dialect), of=parent, hash=digest(name), low=positions.start, high=positions.stop
    )
    return {position: (item, args) for position, item, args in rows}


def page(
    db: StoreConnection, parent: str, name: str, positions: Sequence[int]
) -> list[tuple[Record, str | None]]:
    """The map's children at these positions, each with its result if that is small."""
    low, high = min(positions), max(positions) + 1
    query: Any = _page(db.dialect)
    if high - low > len(positions):
        query = query.where(records.c.position.in_(list(positions)))
    rows = {
        row.position: row
        for row in db.rows(query, of=parent, hash=digest(name), low=low, high=high)
    }
    found = {each.row.id: each for each in reads.many(db, [row.run_id for row in rows.values()])}
    if len(found) < len(positions):
        raise NotFound(f"Children of the map {name!r:.200} have been purged.")
    return [
        (
            found[run_id],
            ("null" if is_none else small) if state == Status.COMPLETED else None,
        )
        for run_id, state, small, is_none, _ in (rows[position] for position in positions)
    ]


@built_once
def _member(dialect: Dialect) -> sa.Executable:
    names = ("id", "parent", "key", "children", "tags", *start_options.CHILD_COLUMNS)
    return sa.select(*(runs.c[name] for name in names)).where(runs.c.id == text_param("run"))


@built_once
def _outcome(dialect: Dialect) -> sa.Executable:
    query = sa.select(*runs.c["status", "purged", "created_at", "finished_at"], results.c.value)
    query = query.outerjoin_from(runs, results, results.c.run_id == runs.c.id)
    return query.where(runs.c.id == text_param("run"))


@built_once
def _record(dialect: Dialect) -> sa.Executable:
    return sa.select(records.c.run_id).where(records.c.run_id == text_param("run"))


@built_once
def _count_children(dialect: Dialect) -> sa.Executable:
    count = sa.func.coalesce(runs.c.children, sa.literal_column("0")) + number_param("more")
    return sa.update(runs).where(runs.c.id == text_param("run")).values(children=count)


@built_once
def _sealed(dialect: Dialect) -> sa.Executable:
    found = sa.select(record_rows.c.sealed).where(
        record_rows.c.run_id == records.c.parent,
        record_rows.c.name_hash == records.c.name_hash,
    )
    query = sa.select(records.c.run_id, records.c.parent, found.scalar_subquery().label("sealed"))
    return query.where(dialect.among(records.c.run_id, "ids"))


@built_once
def _page(dialect: Dialect) -> sa.Executable:
    of_child = results.c.run_id == records.c.run_id
    small = sa.select(payloads.if_short(results.c.value, _SMALL_RESULT)).where(of_child)
    # A result of `None` has no row.
    is_none = sa.select(results.c.run_id).where(of_child).scalar_subquery().is_(None)
    return _at_positions(
        dialect,
        records.c.run_id,
        records.c.state,
        small.scalar_subquery(),
        is_none,
        records.c.position,
    )


@built_once
def _items(dialect: Dialect) -> sa.Executable:
    args = sa.select(runs.c.args).where(runs.c.id == records.c.run_id).scalar_subquery()
    if_needed = sa.case((records.c.item.is_(None), args))
    return _at_positions(dialect, records.c.position, records.c.item, if_needed)


def _at_positions(dialect: Dialect, *columns: Any) -> sa.Executable:
    query = sa.select(*columns).where(
        *_NAMED,
        records.c.position >= number_param("low"),
        records.c.position < number_param("high"),
    )
    found: sa.Executable = dialect.by_index(
        query.order_by(records.c.position), records, "tenure_children_position"
    )
    return found
