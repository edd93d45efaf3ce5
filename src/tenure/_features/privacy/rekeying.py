"""Rewriting with the first key every payload and file that is plain or under another key.

It follows the list of tables, and keeps no position: each value says which key sealed it. So it
can be cut short and repeated. Its transactions are short, and wait for no row that is locked.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa

from tenure._db import schema
from tenure._db.cipher import HEAD_SIZE, Key
from tenure._db.connection import StoreConnection, text_param
from tenure._db.errors import Damaged, MissingKey
from tenure._db.payloads import KEYED, PayloadBytes, column_of, keyed
from tenure._db.schema import file_parts, files, runs
from tenure._features.files import storage
from tenure._features.limits import counters
from tenure._model.states import HELD
from tenure._runs import rows
from tenure._runs.runtime import Runtime
from tenure._util.batching import batched
from tenure._util.logs import log
from tenure._util.units import SECOND
from tenure.errors import InvalidArguments, NotFound

T = TypeVar("T")

_PAGE = 1000
_ROWS_AT_ONCE = 100
_BYTES_AT_ONCE = 4_000_000
_MOST_PASSES = 10
_MOST_PROBLEMS = 20


@dataclass
class Rekeyed:
    key: str
    values: int = 0
    files: int = 0
    left: int = 0
    """How many values and files the last pass could not rewrite."""
    problems: list[str] = field(default_factory=list)
    """The causes of the first few of those."""

    def note_left(self, problem: str) -> None:
        self.left += 1
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)


def rekey(runtime: Runtime) -> Rekeyed:
    """Rewrites all that it can. If nothing is left, it drops the older keys from the database."""
    database, keyring = runtime.database, runtime.database.keyring
    if not keyring.keys:
        raise InvalidArguments(
            "There is no key to encrypt with. Make one with `tenure key create`, and put it "
            "first in TENURE_ENCRYPTION_KEYS."
        )
    database.require_schema()
    keyring.retire_others()
    retired_at = keyring.listed.retired_at
    # Until each process has looked at the keys again, it may still write with an older one.
    waited = (database.read(StoreConnection.now) - retired_at) / SECOND
    if (wait := 1.2 * database.clock.intervals.encryption_keys - waited) > 0:
        log.warning("Waiting %.0f s, until every process has heard of the new key.", wait)
        time.sleep(wait)
    rewriter = _Rewriter(runtime, next(iter(keyring.keys.values())))
    # A resume may copy a payload to a row that a pass has left behind. So repeat until a whole
    # pass finds nothing to rewrite.
    for _ in range(_MOST_PASSES):
        if not rewriter.one_pass():
            break
        time.sleep(database.clock.intervals.retry)
    else:
        rewriter.outcome.note_left(
            "Values under another key are locked, or are still being written."
        )
    if not rewriter.outcome.left:
        keyring.drop_retired(retired_at)
    return rewriter.outcome


class _Rewriter:
    def __init__(self, runtime: Runtime, key: Key) -> None:
        self.outcome = Rekeyed(key.id)
        self._database = runtime.database
        self._files = storage.files_of(runtime)
        self._key = key

    def one_pass(self) -> bool:
        """Returns whether it met a value that it could rewrite, or that was locked."""
        self.outcome.left, self.outcome.problems = 0, []
        met = self._key_partitions()
        for table in schema.metadata.tables.values():
            for column in filter(column_of, table.c):
                for keys in self._stale(column):
                    done, problems = self._write(self._rewrite, column, keys)
                    self.outcome.values += done
                    met += len(keys) - len(problems)
                    for problem in problems:
                        self.outcome.note_left(problem)
        if not met:
            self._rewrite_files()
        return met > 0

    def _key_partitions(self) -> int:
        """Replaces the plain digests of partitions. Returns how many it met."""

        def replace(db: StoreConnection, ids: Sequence[str]) -> None:
            found = {run.id: run.partition_key for run in rows.lock_many(db, ids, wait=False)}
            new = {id: keyed(db.dialect.cipher, value) for id, value in found.items() if value}
            rows.change_each(db, {id: {"partition_key": value} for id, value in new.items()})

        self._database.write(counters.key_values)
        found = self._pages(runs, runs.c.partition_key)
        plain = [run_id for run_id, value in found if value and not value.startswith(KEYED)]
        for ids in batched(plain, _ROWS_AT_ONCE):
            self._write(replace, ids)
        return len(plain)

    def _write(self, work: Callable[..., T], *args: Any) -> T:
        if self._database.dialect.one_writer:
            time.sleep(0.01)  # SQLite does not queue its writers, so note_left them a gap.
        return self._database.write(work, *args)

    def _pages(self, table: sa.Table, *columns: Any) -> Iterator[Any]:
        """Every row, as its primary key and then `columns`, read a page at a time."""
        key = list(table.primary_key)
        query = first = sa.select(*key, *columns).order_by(*key).limit(_PAGE)
        while page := self._database.read(StoreConnection.rows, query):
            yield from page
            query = first.where(_after(key, page[-1]))

    def _stale(self, column: sa.Column[Any]) -> Iterator[list[Sequence[Any]]]:
        """The primary keys of the rows whose `column` is not under the key, in batches."""
        stored, head = _as_stored(column), self._key.head
        start = sa.func.substr(stored, *map(sa.literal_column, ("1", str(HEAD_SIZE))))
        batch: list[Sequence[Any]] = []
        size = 0
        labelled = start.label("head"), sa.func.length(stored).label("stored_size")
        for *key, found, length in self._pages(column.table, *labelled):
            if length is None or found in (head, head.encode()):
                continue
            batch.append(key)
            size += length
            if len(batch) == _ROWS_AT_ONCE or size > _BYTES_AT_ONCE:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _rewrite(
        self, db: StoreConnection, column: sa.Column[Any], keys: Sequence[Sequence[Any]]
    ) -> tuple[int, list[str]]:
        table, name, dialect = column.table, str(column_of(column)), db.dialect
        binary = isinstance(column.type, PayloadBytes)
        locking = sa.select(*table.primary_key, _as_stored(column).label("stored"))
        locking = locking.where(
            sa.or_(*(_has_key(table, key) for key in keys)), column.is_not(None)
        )
        changes, problems = [], []
        for *key, stored in db.rows(locking.with_for_update(skip_locked=True)):
            try:
                plain = self._database.keyring.open_strictly(name, stored)
            except (Damaged, MissingKey) as error:
                problems.append(f"In the row {', '.join(map(str, key))}: {error}")
                continue
            sealed = self._key.seal(name, plain)
            if not binary:
                db.require_room(sealed)
            change = {f"key_{number}": value for number, value in enumerate(key)}
            changes.append(
                change | {"resealed": dialect.encode_bytes(sealed) if binary else sealed}
            )
        names: list[Any] = [
            sa.bindparam(f"key_{number}") for number in range(len(table.primary_key))
        ]
        value = dialect.bytes_param("resealed") if binary else text_param("resealed")
        db.each(sa.update(table).where(_has_key(table, names)).values({column: value}), changes)
        return len(changes), problems

    def _rewrite_files(self) -> None:
        """Rewrites the files outside the database. Those inside it are payloads, and are done."""
        head = self._key.head.encode()
        status = sa.select(runs.c.status).where(runs.c.id == files.c.run_id).scalar_subquery()
        shown = files.c.run_id, files.c.location, files.c.size, files.c.parts_id
        for file in self._pages(files, *shown, status.label("status")):
            if storage.in_database(file.location):
                continue
            if file.size is None and file.status in HELD:
                self.outcome.note_left(f"Run {file.run_id} is still writing a file.")
                continue
            for location, size in self._contents(file):
                try:
                    self.outcome.files += self._files.reseal(location, size, head)
                except (OSError, NotFound, Damaged, MissingKey) as error:
                    if self._exists(file):
                        cause = type(error).__name__ if isinstance(error, OSError) else error
                        self.outcome.note_left(f"A file of run {file.run_id}: {cause}")
            if not self._exists(file):  # It was purged while it was being copied.
                self._files.remove(file.location, file.parts_id)

    def _contents(self, file: Any) -> list[tuple[str, int]]:
        """The location and size of a closed file, or of each committed piece of one."""
        if file.parts_id is None:
            return [] if file.size is None else [(file.location, file.size)]
        query = sa.select(file_parts).where(file_parts.c.parts_id == file.parts_id)
        pieces = self._database.read(StoreConnection.rows, query)
        return [(storage.piece_of(file.location, each.piece), each.size) for each in pieces]

    def _exists(self, file: Any) -> bool:
        query = sa.select(files.c.id).where(files.c.id == file.id)
        return self._database.read(StoreConnection.row, query) is not None


def _as_stored(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """The column as plain text or bytes, so that reading it does not decrypt it."""
    binary = isinstance(column.type, PayloadBytes)
    return sa.type_coerce(column, sa.LargeBinary() if binary else schema.TEXT)


def _has_key(table: sa.Table, key: Sequence[Any]) -> sa.ColumnElement[bool]:
    return sa.and_(*(column == value for column, value in zip(table.primary_key, key, strict=True)))


def _after(key: Sequence[sa.Column[Any]], row: Sequence[Any]) -> sa.ColumnElement[bool]:
    """`key > row`, column by column, since MySQL uses no index to compare tuples."""
    later: sa.ColumnElement[bool] = key[0] > row[0]
    return sa.and_(key[0] >= row[0], later | _after(key[1:], row[1:])) if key[1:] else later
