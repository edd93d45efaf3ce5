"""What a run has finished: its steps, its effects and the position of each loop."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import payloads
from tenure._db.connection import StoreConnection, built_once, column_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import records as record_rows
from tenure._db.schema import runs, slow_replays
from tenure._model.attempts import AttemptId
from tenure._model.ids import lineage_of
from tenure._model.replay import AWAITED, Kind, Place, Record, Standing, State
from tenure._model.reports import Effect
from tenure._model.values import codec
from tenure._model.values.stored_json import compact
from tenure._runs import fence
from tenure._runs.rows import RunRow, copy_to_heirs
from tenure._util.batching import batched
from tenure._util.text import digest
from tenure._util.units import instant

_LOAD_ROWS = 10_000
_LOAD_SIZE = 2_000
"""A value that is longer than this is left out of a bulk read."""
_MARKED_AT_ONCE = 1_000
_NO_PLACE = Place()

_OF_RUN = record_rows.c.run_id == text_param("run")
_IN_DOUBT = record_rows.c.state == sa.literal_column("'in_doubt'")
_NO_ERROR = record_rows.c.state != sa.literal_column("'raised'")


def _run_has(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    # Not EXISTS, which the planner may turn into a join that reads every run's checkpoints.
    found = sa.select(record_rows.c.run_id).where(record_rows.c.run_id == runs.c.id, *conditions)
    return found.limit(sa.literal_column("1")).scalar_subquery().is_not(None)


HAS_DOUBT = _run_has(_IN_DOUBT)
"""True of the row of a run that has an effect in doubt."""

HAS_AN_UNDO = sa.and_(
    record_rows.c.undo_role == sa.literal_column("'has_undo'"),
    record_rows.c.state != sa.literal_column("'not_applied'"),
)
OWES_UNDOS = _run_has(HAS_AN_UNDO)
"""True of the row of a run that did, or may have done, something that has an undo."""

POSITION_BY_TIME = record_rows.c.at * sa.literal_column("1024")
"""For a record from before format 0003, which has no `ordinal`. Like `STRIDE`, it leaves gaps."""

ENDED_THE_RUN = record_rows.c.state == "fatal"
"""True of the record of a wait whose timeout or failure the job did not catch."""


def effect_key(run_id: str, lineage: str | None, name: str) -> str:
    return digest(lineage_of(run_id, lineage), name)


def find(db: StoreConnection, run_id: str, name: str) -> Any:
    return db.row(_find(db.dialect), run=run_id, hash=digest(name))


def read(db: StoreConnection, run_id: str, hash: str) -> Record | None:
    row = db.row(_read(db.dialect), run=run_id, hash=hash)
    return None if row is None else Record(*row)


def load(db: StoreConnection, run_id: str) -> tuple[list[Record], bool]:
    """The run's records, oldest first, and whether that is all of them.

    If the run has very many, the records of committed batches are left out, and so are most values.
    """
    rows = db.rows(_load(db.dialect), run=run_id)
    if not (complete := len(rows) < _LOAD_ROWS):
        seen = {row.name_hash for row in rows}
        rest = db.rows(_load_outlines(db.dialect), run=run_id)
        rows = [*rows, *(row for row in rest if row.name_hash not in seen)]
    # Older records may share a time. Of those, one that is unfinished came last.
    records = sorted(
        (Record(*row) for row in rows),
        key=lambda each: (each.position, each.state != "done", each.kind in ("signal", "time")),
    )
    for at in range(1, len(records)):
        if records[at].position <= (before := records[at - 1].position):
            records[at] = records[at]._replace(position=before + 1)
    return records, complete


def save(
    db: StoreConnection,
    hold: AttemptId,
    name: str,
    kind: Kind,
    state: State,
    value: str | None,
    place: Place = _NO_PLACE,
    hash: str | None = None,
    wait: bool = True,
) -> bool:
    """If the attempt holds the run, writes a record, locks the run's row, and returns true.

    The record of an error is given its own `hash`, since one name may have many errors. Without
    `wait`, nothing is written if someone else has locked the run's row.
    """
    db.require_room(value)
    saved = db.change(
        _save(db.dialect, wait),
        **fence.params(hold),
        hash=hash or digest(name),
        new_name=name,
        new_kind=kind,
        new_state=state,
        new_value=value,
        new_ordinal=place.position,
        new_source_digest=place.source,
        new_standing=place.standing,
        new_try_number=place.try_number,
        new_undo_role=place.undo_role,
    )
    # On Galera, the lock that this took means nothing to the other nodes.
    return saved > 0 and (not db.dialect.home.node or fence.check(db, hold))


class NewRecord(NamedTuple):
    """The arguments of `save`."""

    hold: AttemptId
    name: str
    kind: Kind
    state: State
    value: str | None
    place: Place


def can_save_many(dialect: Dialect) -> bool:
    """False on MySQL, which cannot say which rows a statement wrote, and groups commits itself."""
    return dialect.writable_ctes or dialect.one_writer


def save_many(db: StoreConnection, new: Sequence[NewRecord]) -> list[bool]:
    """Like `save`, for any runs. Returns whether it wrote each record.

    On a server it is one statement, which passes over a record if its run's row is locked.
    """
    if db.dialect.one_writer or len(new) == 1:
        return [save(db, *record, wait=False) for record in new]
    seal, column = db.seal, record_rows.c.value
    listed = [
        (*hold, digest(name), name, kind, state, seal(column, value), *place)
        for hold, name, kind, state, value, place in new
    ]
    # The answer is for each record, since a run's lock may be released between two of its records.
    written = set(db.rows(_save_many(db.dialect), listed=compact(listed)))
    return [fields[:3] in written for fields in listed]


def seal(db: StoreConnection, run_id: str, hashes: Sequence[str]) -> None:
    """Marks records as those of a committed batch, which no later attempt passes through again."""
    db.change(_seal(db.dialect), run=run_id, hashes=db.dialect.pack(hashes))


def mark(
    db: StoreConnection, hold: AttemptId, hashes: Sequence[str], standing: Standing | None
) -> bool:
    """Sets these records' standing, in a transaction. Returns whether the fence passed."""
    return _change_held(db, hold, sa.update(record_rows).values(standing=standing), hashes)


def delete(db: StoreConnection, hold: AttemptId, hashes: Sequence[str]) -> bool:
    """Deletes these records, in a transaction. Returns whether the fence passed."""
    return _change_held(db, hold, sa.delete(record_rows), hashes)


def _change_held(
    db: StoreConnection, hold: AttemptId, change: sa.Update | sa.Delete, hashes: Sequence[str]
) -> bool:
    if not fence.check(db, hold):
        return False
    change = change.where(_OF_RUN, db.dialect.among(record_rows.c.name_hash, "hashes"))
    for some in batched(hashes, _MARKED_AT_ONCE):
        db.change(change, run=hold[0], hashes=db.dialect.pack(some))
    return True


def note_slow_replay(db: StoreConnection, hold: AttemptId, took: int) -> bool:
    """This needs no fence: `doctor` looks only at the note of a run's latest attempt."""
    upsert = db.dialect.upsert(slow_replays, lambda new: {"attempt": new.attempt, "took": new.took})
    db.change(upsert, run_id=hold[0], attempt=hold[1], took=took)
    return True


def accept_difference(db: StoreConnection, run_id: str) -> None:
    """Lets a run that has strayed go on without asking for the records in dispute."""
    disputed = sa.update(record_rows).where(_OF_RUN, record_rows.c.standing == "disputed")
    db.change(disputed.values(standing="accepted"), run=run_id)


def doubts(db: StoreConnection, run_id: str) -> list[str]:
    return [name for (name,) in db.rows(_doubts(db.dialect), run=run_id)]


def outstanding(db: StoreConnection, run_ids: Sequence[str]) -> Sequence[Any]:
    """The `run_id`, `state` and `undo_role` of these runs' doubts and calls that have an undo."""
    return db.rows(_outstanding(db.dialect), ids=db.dialect.pack(run_ids)) if run_ids else ()


def undone(db: StoreConnection, run_ids: Sequence[str]) -> set[str]:
    """Those of these runs that have undone anything, or may have."""
    query = sa.select(record_rows.c.run_id).where(
        db.dialect.among(record_rows.c.run_id, "ids"),
        record_rows.c.undo_role == "is_undo",
        record_rows.c.state != "not_applied",
    )
    return {run_id for (run_id,) in db.rows(query, ids=db.dialect.pack(run_ids))}


def advanced(db: StoreConnection, run_ids: Sequence[str]) -> set[AttemptId]:
    """These runs' latest attempts that finished anything. Beginning an effect does not count."""
    found = db.rows(_advanced(db.dialect), ids=db.dialect.pack(run_ids)) if run_ids else ()
    return {(run_id, attempt) for run_id, attempt in found}


def settle(db: StoreConnection, run_id: str, name: str, result: str | None) -> bool:
    """Records a person's answer on an effect in doubt. No `result` means it was not applied."""
    statement = sa.update(record_rows).where(
        record_rows.c.run_id == run_id,
        record_rows.c.name_hash == digest(name),
        record_rows.c.state == "in_doubt",
    )
    state = "not_applied" if result is None else "done"
    return db.change(statement.values(state=state, value=result, at=db.now())) > 0


def cut_short(db: StoreConnection, run_id: str, names: Collection[str]) -> None:
    """Moves the ends of a locked run's named waits into the past, so the job finds them over."""
    named = db.dialect.among(record_rows.c.name_hash, "hashes")
    statement = sa.update(record_rows).where(record_rows.c.run_id == run_id, named)
    db.change(statement.values(value="0"), hashes=db.dialect.pack([*map(digest, names)]))


def inherit(db: StoreConnection, resumes: Sequence[tuple[RunRow, str]]) -> None:
    """A resumed rerun gets a copy of each record. The wait that ended the old run begins again."""
    kept = ~(ENDED_THE_RUN & record_rows.c.kind.in_(AWAITED))
    copy_to_heirs(db, record_rows, [old.id for old, _ in resumes], kept, attempt=sa.literal(0))
    of_heirs = db.dialect.among(record_rows.c.run_id, "ids")
    reopening = sa.update(record_rows).where(of_heirs, ENDED_THE_RUN).values(state="open")
    db.change(reopening, ids=db.dialect.pack([new for _, new in resumes]))


def effects(db: StoreConnection, run_id: str) -> list[Effect]:
    lineage = db.value(sa.select(runs.c.lineage).where(runs.c.id == run_id))
    query = sa.select(record_rows).where(_OF_RUN, record_rows.c.kind == "effect", _NO_ERROR)
    rows: Sequence[Any] = db.rows(query.order_by(record_rows.c.at), run=run_id)
    return [
        Effect(
            row.name,
            effect_key(run_id, lineage, row.name),
            "applied" if row.state == "done" else row.state,
            json.loads(codec.plain_json(row.value or "null")),
            row.attempt,
            instant(row.at),
        )
        for row in rows
    ]


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(record_rows).where(_OF_RUN, record_rows.c.name_hash == text_param("hash"))


def _records(value: Any, whole: Any) -> sa.Select[Any]:
    """The fields of a `Record`."""
    row = record_rows.c
    position = sa.func.coalesce(row.ordinal, POSITION_BY_TIME)
    place = (position.label("ordinal"), row.source_digest, row.standing, row.try_number)
    rest = (row.sealed, row.name_hash, whole.label("whole"), row.undo_role)
    return sa.select(row.name, row.kind, row.state, value.label("value"), *place, *rest).where(
        _OF_RUN
    )


@built_once
def _read(dialect: Dialect) -> sa.Executable:
    query = _records(record_rows.c.value, sa.literal_column("1"))
    return query.where(record_rows.c.name_hash == text_param("hash"))


@built_once
def _load(dialect: Dialect) -> sa.Executable:
    short = payloads.if_short(record_rows.c.value, _LOAD_SIZE)
    whole = sa.case((record_rows.c.value.is_(None) | short.is_not(None), 1), else_=0)
    return _records(short, whole).limit(_LOAD_ROWS)


@built_once
def _load_outlines(dialect: Dialect) -> sa.Executable:
    return _records(sa.null(), sa.literal_column("0")).where(record_rows.c.sealed == 0)


@built_once
def _save(dialect: Dialect, wait: bool) -> sa.Executable:
    given = ("name", "kind", "state", "value", "source_digest", "standing", "ordinal", "try_number")
    source = sa.select(
        runs.c.id.label("run_id"),
        text_param("hash").label("name_hash"),
        *(column_param(f"new_{name}", record_rows.c[name]).label(name) for name in given),
        column_param("new_undo_role", record_rows.c.undo_role).label("undo_role"),
        column_param("number", record_rows.c.attempt).label("attempt"),
        dialect.now.label("at"),
    )
    return _upsert(dialect, source.where(fence.holds()).with_for_update(skip_locked=not wait))


@built_once
def _save_many(dialect: Dialect) -> sa.Executable:
    from sqlalchemy.dialects.postgresql import JSONB

    names: tuple[str, ...] = ("run_id", "attempt", "name_hash", "name", "kind", "state", "value")
    names += ("ordinal", "source_digest", "standing", "try_number", "undo_role")  # as in `Place`
    listed = sa.func.jsonb_array_elements(sa.cast(text_param("listed"), JSONB))
    item = listed.table_valued("value").render_derived("item")
    fields = {
        name: sa.cast(item.c.value.op("->>")(sa.literal_column(str(at))), _plain_type(name))
        for at, name in enumerate(names)
    }
    holds = fence.holds(runs.c.id == fields["run_id"], fields["attempt"])
    held = sa.select(runs.c.id).where(holds).with_for_update(skip_locked=True).correlate(item)
    source = sa.select(*(field.label(name) for name, field in fields.items()))
    source = source.add_columns(dialect.now.label("at")).where(held.scalar_subquery().is_not(None))
    return _upsert(dialect, source).returning(*record_rows.c[names[:3]])


def _plain_type(name: str) -> Any:
    return sa.BigInteger if isinstance(record_rows.c[name].type, sa.Integer) else sa.Text


def _upsert(dialect: Dialect, source: Any) -> sa.Insert:
    changing = ("kind", "state", "value", "attempt", "at", "ordinal", "source_digest", "standing")
    return dialect.upsert(
        record_rows,
        lambda new: {
            name: getattr(new[name], "element", new[name]) for name in (*changing, "undo_role")
        },
        source,
    )


@built_once
def _seal(dialect: Dialect) -> sa.Executable:
    named = dialect.among(record_rows.c.name_hash, "hashes")
    return sa.update(record_rows).where(_OF_RUN, named).values(sealed=1)


@built_once
def _doubts(dialect: Dialect) -> sa.Executable:
    return sa.select(record_rows.c.name).where(_OF_RUN, _IN_DOUBT)


@built_once
def _outstanding(dialect: Dialect) -> sa.Executable:
    query = sa.select(*record_rows.c["run_id", "state", "undo_role"])
    return query.where(dialect.among(record_rows.c.run_id, "ids"), _IN_DOUBT | HAS_AN_UNDO)


@built_once
def _advanced(dialect: Dialect) -> sa.Executable:
    finished = _run_has(
        record_rows.c.attempt == runs.c.attempt,
        record_rows.c.state.in_(("done", "open")),
        record_rows.c.kind != "start",
    )
    return sa.select(runs.c.id, runs.c.attempt).where(dialect.among(runs.c.id, "ids"), finished)
