"""The rows of result files. A row is made as its file is opened, so that a purge can find it.

Each row of `files` is one version of a name. A file of `batch.file` has a row for each loop that
adds to it. These share a `parts_id`, under which `file_parts` lists the committed pieces in order.
`file_chunks` holds the bytes of the files that are stored in the database.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import file_chunks as chunks
from tenure._db.schema import file_parts as parts
from tenure._db.schema import files, records, runs
from tenure._model.attempts import AttemptId
from tenure._runs import fence, rows
from tenure._runs.parts import Resumes
from tenure._runs.reading import reads
from tenure._runs.rows import RunRow
from tenure._util.text import digest

IN_DATABASE = "database://"
"""A location in the database is `database://FILE`, or for a piece, `database://FILE/PIECE`."""

_PARTS_REMOVED_AT_ONCE = 1000
_CHUNKS_REMOVED_AT_ONCE = 32


def add(db: StoreConnection, hold: AttemptId, row: dict[str, str]) -> bool:
    """Records a file that is not visible yet, unless it is there already.

    Each write here is one statement, so that a holder that freezes leaves no transaction open.
    """
    values = (sa.literal(value).label(column) for column, value in row.items())
    source = sa.select(runs.c.id.label("run_id"), *values).where(fence.holds()).with_for_update()
    statement = db.dialect.upsert(files, lambda _: {"name": files.c.name}, source)
    return db.change(statement, **fence.params(hold)) > 0


def change(db: StoreConnection, hold: AttemptId, file_id: str, /, **columns: Any) -> bool:
    # On Galera, the statement's own lock means nothing to the other nodes.
    if db.dialect.home.node and not fence.check(db, hold):
        return False
    statement = sa.update(files).where(files.c.id == file_id, fence.still_held())
    return db.change(statement.values(columns), **fence.params(hold)) > 0


def close(db: StoreConnection, hold: AttemptId, file_id: str, size: int) -> bool:
    """Makes the file visible."""
    return change(db, hold, file_id, size=size, closed_at=db.dialect.now)


def forget(db: StoreConnection, file_id: str) -> None:
    """For a file that was never closed, and whose content has been removed."""
    db.change(sa.delete(files).where(files.c.id == file_id))


def versions(db: StoreConnection, run_id: str, name: str) -> Sequence[Any]:
    """Every row of this name, closed or not."""
    return db.rows(sa.select(files).where(files.c.run_id == run_id, files.c.name == name))


def closed_since(db: StoreConnection, run_id: str, name: str, loops: Collection[str]) -> bool:
    """Whether a file of this name was closed after all that these loops have committed."""
    named = records.c.name_hash.in_([digest(loop) for loop in loops])
    last = sa.select(sa.func.max(records.c.at)).where(records.c.run_id == run_id, named)
    query = sa.select(files.c.id).where(files.c.run_id == run_id, files.c.name == name)
    return db.row(query.where(files.c.closed_at >= last.scalar_subquery())) is not None


def visible(db: StoreConnection, run_id: str, overdue: bool = False) -> dict[str, Any]:
    """By name, the row of the version that was closed last."""
    run = reads.kept(db, run_id, "result", runs.c.resumed_by, overdue=overdue)
    query = sa.select(files).where(files.c.closed_at.is_not(None))
    if run.resumed_by:
        # The run that resumed this one has taken over its files. Those that were closed by this
        # run's end are the ones that it wrote.
        heirs = [run.resumed_by]
        while heir := db.value(sa.select(runs.c.resumed_by).where(runs.c.id == heirs[-1])):
            heirs.append(heir)
        query = query.where(files.c.run_id.in_(heirs), files.c.closed_at <= run.finished_at)
    else:
        query = query.where(files.c.run_id == run_id)
    # On SQLite, two loops may close a file at the same time. The longer version is the later.
    order = (files.c.closed_at, sa.case((files.c.parts_id.is_(None), 0), else_=files.c.size))
    return {row.name: row for row in db.rows(query.order_by(*order, files.c.id))}


def of_runs(db: StoreConnection, run_ids: Sequence[str]) -> Sequence[Any]:
    query = sa.select(files.c.run_id, files.c.location, files.c.parts_id).distinct()
    return db.rows(
        query.where(db.dialect.among(files.c.run_id, "ids")), ids=db.dialect.pack(run_ids)
    )


def inherit(db: StoreConnection, resumes: Resumes) -> None:
    """A resumed rerun skips the steps that wrote the old run's files, so these become its own.

    The old run still shows the files. They are purged with the new run, which ends later.
    """
    moving = sa.update(files).where(db.dialect.among(files.c.run_id, "ids"))
    old_ids = db.dialect.pack([old.id for old, _ in resumes])
    db.change(moving.values(run_id=rows.heir(files)), ids=old_ids)


def forget_writers(db: StoreConnection, run: RunRow) -> None:
    """At a restart: a later step or loop of the same name must begin a new version."""
    written = files.c.first_step.is_not(None) | files.c.loop_hash.is_not(None)
    statement = sa.update(files).where(files.c.run_id == run.id, written)
    db.change(statement.values(first_step=None, loop_hash=None))


# Files that are written in parts


def add_parts(db: StoreConnection, parts_id: str, pieces: Sequence[tuple[str, int]]) -> None:
    """Appends these pieces, each with its size. The caller has passed the fence."""
    start = size_of_parts(db, parts_id)
    for piece, size in pieces:
        db.change(sa.insert(parts), parts_id=parts_id, start=start, size=size, piece=piece)
        start += size


def part_around(db: StoreConnection, parts_id: str, position: int = 2**62) -> Any:
    """The last part that begins at or before `position`."""
    query = sa.select(parts).where(parts.c.parts_id == parts_id, parts.c.start <= position)
    return db.row(query.order_by(parts.c.start.desc()).limit(1))


def size_of_parts(db: StoreConnection, parts_id: str) -> int:
    last = part_around(db, parts_id)
    return 0 if last is None else int(last.start + last.size)


def of_loop(db: StoreConnection, run_id: str, loop: str) -> Sequence[Any]:
    query = sa.select(files).where(files.c.run_id == run_id, files.c.loop_hash == digest(loop))
    return db.rows(query)


def close_parts(db: StoreConnection, hold: AttemptId, file: Any) -> bool:
    """Makes visible all the parts that have been committed."""
    size = size_of_parts(db, file.parts_id)
    return size == file.size or close(db, hold, file.id, size)


def remove_some_parts(db: StoreConnection, parts_id: str) -> bool:
    """Returns whether more are left."""
    ours = parts.c.parts_id == parts_id
    first = sa.select(parts.c.start).where(ours).order_by(parts.c.start)
    starts = [start for (start,) in db.rows(first.limit(_PARTS_REMOVED_AT_ONCE))]
    if starts:
        db.change(sa.delete(parts).where(ours, parts.c.start <= starts[-1]))
    return len(starts) == _PARTS_REMOVED_AT_ONCE


# Bytes in the database

_OF_CONTENT = (chunks.c.file_id == text_param("of_file"), chunks.c.piece == text_param("of_piece"))
_AT_POSITION = chunks.c.start == number_param("position")


def save_chunk(
    db: StoreConnection, hold: AttemptId, location: str, start: int, data: bytes, new: bool
) -> bool:
    """Returns False, and saves nothing, if the run is not held. It is safe to repeat."""
    stored = db.dialect.encode_bytes(db.seal(chunks.c.data, data))
    params = fence.params(hold) | _content(location)
    return db.change(_save_chunk(db.dialect, new), **params, position=start, bytes=stored) > 0


def chunk_around(db: StoreConnection, location: str, position: int) -> tuple[int, bytes]:
    """The start and the bytes of the last chunk that begins at or before `position`."""
    row = db.row(_chunk_around(db.dialect), **_content(location), position=position)
    return (0, b"") if row is None else (row.start, bytes(row.data))


def remove_some_chunks(db: StoreConnection, location: str) -> bool:
    """Removes a few megabytes, so that the transaction is short. Returns whether more are left."""
    file_id, key = _content(location)["of_file"], (chunks.c.piece, chunks.c.start)
    first = sa.select(*key).where(chunks.c.file_id == file_id).order_by(*key)
    found = db.rows(first.limit(_CHUNKS_REMOVED_AT_ONCE))
    each = [{"of_file": file_id, "of_piece": piece, "position": start} for piece, start in found]
    db.each(sa.delete(chunks).where(*_OF_CONTENT, _AT_POSITION), each)
    return len(found) == _CHUNKS_REMOVED_AT_ONCE


def _content(location: str) -> dict[str, str]:
    file_id, _, piece = location.removeprefix(IN_DATABASE).partition("/")
    return {"of_file": file_id, "of_piece": piece}


@built_once
def _save_chunk(dialect: Dialect, new: bool) -> sa.Executable:
    if not new:
        statement = sa.update(chunks).where(*_OF_CONTENT, _AT_POSITION, fence.still_held())
        return statement.values(data=dialect.bytes_param("bytes"))
    source = sa.select(
        text_param("of_file").label("file_id"),
        text_param("of_piece").label("piece"),
        number_param("position").label("start"),
        dialect.bytes_param("bytes").label("data"),
    )
    held = source.select_from(runs).where(fence.holds()).with_for_update()
    return dialect.upsert(chunks, lambda _: {"piece": chunks.c.piece}, held)


@built_once
def _chunk_around(dialect: Dialect) -> Any:
    query = sa.select(chunks.c.start, chunks.c.data)
    query = query.where(*_OF_CONTENT, chunks.c.start <= number_param("position"))
    return query.order_by(chunks.c.start.desc()).limit(sa.literal_column("1"))
