"""The store, on a database that it shares with Django's own connections."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa
from django.db import Error, connections, transaction

from tenure._db import schema
from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.dialects.base import Fault
from tenure._db.migrations import migrate
from tenure._util.clock import Clock
from tenure.django._settings import connect_like_django, url_of
from tenure.django._store_connection import DjangoConnection
from tenure.errors import NotFound

T = TypeVar("T")


def in_test_case(connection: Any) -> bool:
    return any(block._from_testcase for block in connection.atomic_blocks)


class ProjectDatabase(Database):
    def __init__(self, alias: str, clock: Clock, for_tests: bool, schema_name: str | None) -> None:
        connection = connections[alias]
        self.alias = alias
        self.name = connection.settings_dict["NAME"]
        self._in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
        url = url_of(connection)
        if self._in_memory:
            # The tables are in Django's memory. Locks still need a file to be beside.
            self._folder = tempfile.TemporaryDirectory(prefix="tenure-")
            url = url.set(database=f"{self._folder.name}/tenure.db")
        super().__init__(url, clock, schema_name)
        self.compiler = self._own.dialect
        for engine in (self.engine, self._own, self.lock_engine):
            if self.dialect.has_server:
                connect_like_django(engine, alias)
            if for_tests:
                # Django cannot copy or drop a test database while a pool holds on to it.
                sa.event.listen(engine, "checkin", lambda _, record: record.close())

    def open_transaction(self) -> StoreConnection | None:
        """The transaction that Django has open on this thread, if any."""
        connection = connections[self.alias]
        manual = connection.connection is not None and not connection.autocommit
        return DjangoConnection(connection, self) if connection.in_atomic_block or manual else None

    def fault(self, error: BaseException) -> Fault | None:
        if isinstance(error, Error) and error.__cause__ is not None:
            error = error.__cause__
        return super().fault(error)

    def require_schema(self, borrowed: StoreConnection | None = None) -> None:
        if not (self.dialect.one_writer and isinstance(borrowed, DjangoConnection)):
            return super().require_schema(borrowed)
        self.require_writable()
        with self.translating():
            # SQLite waits for its write lock only if the transaction has not read anything yet.
            borrowed.sql(f"DELETE FROM {schema.VERSION_TABLE} WHERE 0")
            if not self._current and (found := migrate.stored_version(borrowed)) != schema.VERSION:
                raise migrate.wrong_schema(found)

    def empty(self) -> None:
        self.write(lambda db: [db.change(sa.delete(t)) for t in schema.metadata.tables.values()])

    @contextlib.contextmanager
    def restorable(self) -> Iterator[Callable[[], None]]:
        """Works only in a `TestCase`, where a savepoint can undo everything."""
        connection = connections[self.alias]
        savepoint = connection.savepoint() if in_test_case(connection) else None
        yield lambda: connection.savepoint_rollback(savepoint) if savepoint else None

    def only_django_sees(self) -> bool:
        return self._in_memory or in_test_case(connections[self.alias])

    def _autocommit(self, work: Callable[[StoreConnection], T], writes: bool) -> T:
        if self.only_django_sees():
            return self._transaction(work)
        try:
            return super()._autocommit(work, writes)
        except NotFound:
            # It may have been started in the transaction that is still open.
            if writes or (db := self.open_transaction()) is None:
                raise
        return work(db)

    def _transaction(self, work: Callable[[StoreConnection], T]) -> T:
        if not self.only_django_sees():
            return super()._transaction(work)
        with transaction.atomic(self.alias):
            return work(DjangoConnection(connections[self.alias], self))
