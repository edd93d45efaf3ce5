"""A fenced transaction on Django's connection."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from django.db import connections, transaction

from tenure._attempt.transactions.adapters import answers, warn_untidy
from tenure._db.connection import StoreConnection
from tenure._db.guards import SessionSettings, refuse_if_it_commits
from tenure.django._connections import discard
from tenure.django._database import (
    DjangoConnection,
    ProjectDatabase,
    in_own_transaction,
    in_test_case,
)
from tenure.errors import Misuse


class DjangoAdapter:
    db: StoreConnection

    def __init__(self, lock_name: str, database: ProjectDatabase, callbacks: list[Any]) -> None:
        """After a successful commit, what `on_commit` registered is appended to `callbacks`."""
        self._lock_name = lock_name
        self._database = database
        self._callbacks = callbacks
        self.after_commit: list[Callable[[], None]] = []
        self._connection = connections[database.alias]
        self._savepoint_only = in_test_case(self._connection)
        self._block: Any = None
        self._statement_check = contextlib.ExitStack()
        self._settings = SessionSettings(database.dialect)
        self._began = self._opened = self._interrupted = False
        self._statement_unfinished = self._committing = False

    def open(self) -> Any:
        connection, dialect = self._connection, self._database.dialect
        with self._database.translating():
            if in_own_transaction(connection):
                raise Misuse(
                    "tenure.django.atomic must be the outermost transaction, since it commits "
                    "when its block ends. Put transaction.atomic() inside it."
                )
            self._began = True
            self._enter()
            self.db = DjangoConnection(connection, self._database)
            if not self._savepoint_only:
                self._begin_as_job()
            elif dialect.has_server:
                dialect.begin_job(self.db, self._lock_name)
            dialect.watch_transaction(self.db)
        self._interrupter = dialect.interrupter(self._database, self.db.driver, self._lock_name)
        self._statement_check.enter_context(connection.execute_wrapper(self._on_statement))
        self._opened = True

    def _enter(self) -> None:
        connection, block = self._connection, transaction.atomic(self._database.alias)
        # On SQLite, BEGIN must not take the write lock yet. The attempt's own lock comes first, so
        # that a worker that recovers the run can evict this transaction.
        if mode := getattr(connection, "transaction_mode", None):
            connection.transaction_mode = None
        try:
            block.__enter__()
        finally:
            if mode:
                connection.transaction_mode = mode
        self._block = block

    def _begin_as_job(self) -> None:
        db, dialect = self.db, self._database.dialect
        if dialect.one_writer:
            db.driver.rollback()
            dialect.begin(db, self._lock_name, 0.1)
            return
        # Under REPEATABLE READ, a mere progress report would make the fence fail.
        db.sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        if self._connection.vendor == "mysql":
            db.sql("START TRANSACTION")
        dialect.begin_job(db, self._lock_name)

    def _on_statement(self, execute: Callable[..., Any], sql: object, *rest: Any) -> Any:
        if isinstance(sql, str):
            refuse_if_it_commits(sql, self._database.dialect)
            self._settings.note(sql)
        self._statement_unfinished = True
        result = execute(sql, *rest)
        self._statement_unfinished = False
        return result

    def caused(self, error: Exception) -> bool:
        return self._statement_unfinished or self._committing or not answers(self.db)

    def interrupt(self) -> None:
        self._interrupted = True
        self._interrupter()

    def intact(self) -> bool:
        self._committing = True
        connection = self._connection
        ours = connection.atomic_blocks[-1:] == [self._block] and not connection.needs_rollback
        if intact := ours and self.db.dialect.transaction_intact(self.db):
            # A TestCase keeps its connection, which needs the settings that Django gave it.
            self._settings.restore(self.db, closing=not self._savepoint_only)
        return intact

    def commit(self) -> None:
        connection, block, self._block = self._connection, self._block, None
        callbacks: list[Any] = []
        if not self._savepoint_only:
            # Django would call these before the attempt knows that its checkpoint is safe.
            callbacks, connection.run_on_commit = connection.run_on_commit, []
        block.__exit__(None, None, None)
        self._callbacks += callbacks

    def broken(self) -> bool:
        connection = self._connection
        if connection.closed_in_transaction or connection.connection is not self.db.driver:
            return True
        try:
            self.db.sql("SELECT 1")
        except Exception as error:
            return self._database.fault(error) == "disconnect"
        return False

    def abandon(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        if not self._began:
            return
        dialect = self._database.dialect
        # A cancel that is still on its way must not hit the connection's next statement.
        reusable = not dialect.locks_end_with_connection or (self._opened and not self._interrupted)
        self._statement_check.close()
        try:
            if self._block is not None:
                self._connection.needs_rollback = True
                self._block.__exit__(None, None, None)
        except Exception as error:
            warn_untidy(error)
            reusable = False
        try:
            if hasattr(self, "db"):
                dialect.release_lock(self.db, self._lock_name)
        except Exception as error:
            warn_untidy(error)
            reusable = False
        if (self._settings.would_leak or not reusable) and not self._savepoint_only:
            discard(self._connection)


class TestAdapter(DjangoAdapter):
    """Replaces the SQLAlchemy adapter, whose connection could not see the test's run."""

    def open(self) -> Any:
        super().open()
        return _NoConnection()


class _NoConnection:
    def __getattr__(self, name: str) -> Any:
        raise Misuse(
            "A SQLAlchemy connection cannot see into a TestCase, or into SQLite's memory. Use "
            "tenure.django.atomic, or a TransactionTestCase on a database that is not in memory."
        )
