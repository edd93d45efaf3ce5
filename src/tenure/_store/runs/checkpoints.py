"""What a run has finished: its steps, its effects and the position of each loop."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from tenure._core.attempts import AttemptId
from tenure._core.values import Effect
from tenure._store.connection.store_connection import (
    StoreConnection,
    built_once,
    number_param,
    text_param,
)
from tenure._store.database import require_room
from tenure._store.dialects.base import Dialect
from tenure._store.runs import fence
from tenure._store.schema import checkpoints, runs
from tenure._util.text import digest
from tenure._util.units import instant

Kind = Literal["step", "effect", "loop", "child", "map", "signal", "time"]
State = Literal["done", "open", "in_doubt", "not_applied", "refused", "timed_out", "fatal"]
"""A loop is `open` until its source is exhausted, and a child or a wait until it is over.

A child is `refused` for a busy key or a full backlog. A name is `fatal` if its error ended the run.
"""

_LOAD_ROWS = 10_000
_LOAD_SIZE = 2_000
"""A checkpoint whose name and value are longer than this is left out of a bulk read."""

_OF_RUN = checkpoints.c.run_id == text_param("run")
_IN_DOUBT = checkpoints.c.state == sa.literal_column("'in_doubt'")


def _run_has(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    # Not EXISTS, which the planner may turn into a join that reads every run's checkpoints.
    found = sa.select(checkpoints.c.run_id).where(checkpoints.c.run_id == runs.c.id, *conditions)
    return found.limit(sa.literal_column("1")).scalar_subquery().is_not(None)


HAS_DOUBT = _run_has(_IN_DOUBT)
"""True of the row of a run that has an effect in doubt."""


def effect_key(lineage: str, name: str) -> str:
    return digest(lineage, name)


def find(db: StoreConnection, run_id: str, name: str) -> Any:
    return db.row(_find(db.dialect), run=run_id, hash=digest(name))


def load(db: StoreConnection, run_id: str) -> tuple[dict[str, Any], bool]:
    """The run's checkpoints by name, as many as fit in bounded memory, and whether that is all."""
    rows = db.rows(_load(db.dialect), run=run_id)
    found = {row.name: row for row in rows if row.name is not None}
    return found, len(found) == len(rows) < _LOAD_ROWS


def save(
    db: StoreConnection, hold: AttemptId, name: str, kind: Kind, state: State, value: str | None
) -> bool:
    """Is also a fence: it writes only if the run is held, and locks the run's row if so."""
    require_room(db, value)
    new = {"new_name": name, "new_kind": kind, "new_state": state, "new_value": value}
    saved = db.change(_save(db.dialect), **fence.params(hold), hash=digest(name), **new) > 0
    # On Galera, the lock that this took means nothing to the other nodes.
    return saved and (not db.dialect.home.node or fence.check(db, hold))


def seal(db: StoreConnection, run_id: str, names: Collection[str]) -> None:
    """Marks names as used by a committed batch, which no later attempt passes through again."""
    hashes = db.dialect.pack([digest(name) for name in names])
    db.change(_seal(db.dialect), run=run_id, hashes=hashes)


def doubts(db: StoreConnection, run_id: str) -> list[str]:
    return [name for (name,) in db.rows(_doubts(db.dialect), run=run_id)]


def with_doubts(db: StoreConnection, run_ids: Sequence[str]) -> set[str]:
    """Those of these runs that have an effect in doubt."""
    found = db.rows(_with_doubts(db.dialect), ids=db.dialect.pack(run_ids)) if run_ids else ()
    return {run_id for (run_id,) in found}


def advanced(db: StoreConnection, run_ids: Sequence[str]) -> set[AttemptId]:
    """The latest attempts of these runs that finished anything. Beginning an effect is nothing."""
    found = db.rows(_advanced(db.dialect), ids=db.dialect.pack(run_ids)) if run_ids else ()
    return {(run_id, attempt) for run_id, attempt in found}


def settle(db: StoreConnection, run_id: str, name: str, result: str | None) -> bool:
    """Records a person's word on an effect in doubt. No `result` means that it was not applied."""
    statement = sa.update(checkpoints).where(
        checkpoints.c.run_id == run_id,
        checkpoints.c.name_hash == digest(name),
        checkpoints.c.state == "in_doubt",
    )
    state = "not_applied" if result is None else "done"
    return db.change(statement.values(state=state, value=result, at=db.now())) > 0


def finish(db: StoreConnection, run_id: str, names: Collection[str]) -> None:
    """Marks these names of a locked run as done."""
    named = db.dialect.among(checkpoints.c.name_hash, "hashes")
    statement = sa.update(checkpoints).where(checkpoints.c.run_id == run_id, named)
    db.change(statement.values(state="done"), hashes=db.dialect.pack([*map(digest, names)]))


def effects(db: StoreConnection, run_id: str) -> list[Effect]:
    lineage = db.value(sa.select(runs.c.lineage).where(runs.c.id == run_id)) or run_id
    query = sa.select(checkpoints).where(_OF_RUN, checkpoints.c.kind == "effect")
    rows: Sequence[Any] = db.rows(query.order_by(checkpoints.c.at), run=run_id)
    return [
        Effect(
            row.name,
            effect_key(lineage, row.name),
            "applied" if row.state == "done" else row.state,
            json.loads(row.value or "null"),
            row.attempt,
            instant(row.at),
        )
        for row in rows
    ]


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(checkpoints).where(_OF_RUN, checkpoints.c.name_hash == text_param("hash"))


@built_once
def _load(dialect: Dialect) -> sa.Executable:
    name, value = checkpoints.c.name, checkpoints.c.value
    small = sa.func.length(name) + sa.func.coalesce(sa.func.length(value), 0) <= _LOAD_SIZE
    bounded = (sa.case((small, column)).label(column.name) for column in (name, value))
    query = sa.select(*bounded, checkpoints.c.kind, checkpoints.c.state, checkpoints.c.sealed)
    return query.where(_OF_RUN).limit(_LOAD_ROWS)


@built_once
def _save(dialect: Dialect) -> sa.Executable:
    source = sa.select(
        runs.c.id.label("run_id"),
        text_param("hash").label("name_hash"),
        *(text_param(f"new_{name}").label(name) for name in ("name", "kind", "state", "value")),
        number_param("number").label("attempt"),
        dialect.now.label("at"),
    )
    changing = ("state", "value", "attempt", "at")
    return dialect.upsert(
        checkpoints,
        lambda new: {name: getattr(new[name], "element", new[name]) for name in changing},
        source.where(fence.holds()).with_for_update(),
    )


@built_once
def _seal(dialect: Dialect) -> sa.Executable:
    named = dialect.among(checkpoints.c.name_hash, "hashes")
    return sa.update(checkpoints).where(_OF_RUN, named).values(sealed=1)


@built_once
def _doubts(dialect: Dialect) -> sa.Executable:
    return sa.select(checkpoints.c.name).where(_OF_RUN, _IN_DOUBT)


@built_once
def _with_doubts(dialect: Dialect) -> sa.Executable:
    among = dialect.among(checkpoints.c.run_id, "ids")
    return sa.select(checkpoints.c.run_id).where(among, _IN_DOUBT)


@built_once
def _advanced(dialect: Dialect) -> sa.Executable:
    finished = _run_has(
        checkpoints.c.attempt == runs.c.attempt, checkpoints.c.state.in_(("done", "open"))
    )
    return sa.select(runs.c.id, runs.c.attempt).where(dialect.among(runs.c.id, "ids"), finished)
