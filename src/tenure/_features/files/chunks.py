"""The bytes of the files that are stored in the database, a chunk to a row."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import file_chunks as chunks
from tenure._db.schema import runs
from tenure._model.attempts import AttemptId
from tenure._runs import fence

_REMOVED_AT_ONCE = 32


class Content(NamedTuple):
    """A whole file, whose `piece` is empty, or one piece of a file that is written in parts."""

    file_id: str
    piece: str


def add(db: StoreConnection, hold: AttemptId, content: Content, start: int, data: bytes) -> bool:
    """Returns False, and adds nothing, if the run is not held. It is safe to repeat."""
    return _write(db, _add(db.dialect), hold, content, start, data)


def replace(
    db: StoreConnection, hold: AttemptId, content: Content, start: int, data: bytes
) -> bool:
    return _write(db, _replace(db.dialect), hold, content, start, data)


def _write(
    db: StoreConnection,
    statement: sa.Executable,
    hold: AttemptId,
    content: Content,
    start: int,
    data: bytes,
) -> bool:
    # One statement, so that a holder that freezes leaves no transaction open.
    values = {"position": start, "bytes": db.dialect.encode_bytes(db.seal(chunks.c.data, data))}
    return db.change(statement, **fence.params(hold), **_params(content), **values) > 0


def around(db: StoreConnection, content: Content, position: int) -> tuple[int, bytes]:
    """The start and the bytes of the last chunk that begins at or before `position`."""
    row = db.row(_around(db.dialect), **_params(content), position=position)
    return (0, b"") if row is None else (row.start, bytes(row.data))


def remove_some(db: StoreConnection, file_id: str) -> bool:
    """Removes a few megabytes, so that the transaction is short. Returns whether more are left."""
    keys = sa.select(chunks.c.piece, chunks.c.start).where(chunks.c.file_id == file_id)
    found = db.rows(keys.order_by(chunks.c.piece, chunks.c.start).limit(_REMOVED_AT_ONCE))
    db.each(
        _remove(db.dialect),
        [_params(Content(file_id, piece)) | {"position": start} for piece, start in found],
    )
    return len(found) == _REMOVED_AT_ONCE


def _params(content: Content) -> dict[str, str]:
    return {"of_file": content.file_id, "of_piece": content.piece}


_OF_CONTENT = (chunks.c.file_id == text_param("of_file"), chunks.c.piece == text_param("of_piece"))
_AT_POSITION = chunks.c.start == number_param("position")


@built_once
def _add(dialect: Dialect) -> sa.Executable:
    source = sa.select(
        text_param("of_file").label("file_id"),
        text_param("of_piece").label("piece"),
        number_param("position").label("start"),
        dialect.bytes_param("bytes").label("data"),
    )
    held = source.select_from(runs).where(fence.holds()).with_for_update()
    return dialect.upsert(chunks, lambda _: {"piece": chunks.c.piece}, held)


@built_once
def _replace(dialect: Dialect) -> sa.Executable:
    statement = sa.update(chunks).where(*_OF_CONTENT, _AT_POSITION, fence.still_held())
    return statement.values(data=dialect.bytes_param("bytes"))


@built_once
def _around(dialect: Dialect) -> sa.Executable:
    query: Any = sa.select(chunks.c.start, chunks.c.data)
    query = query.where(*_OF_CONTENT, chunks.c.start <= number_param("position"))
    last: sa.Executable = query.order_by(chunks.c.start.desc()).limit(sa.literal_column("1"))
    return last


@built_once
def _remove(dialect: Dialect) -> sa.Executable:
    return sa.delete(chunks).where(*_OF_CONTENT, _AT_POSITION)
