"""What a fenced transaction needs from its connection, and how SQLAlchemy's provides it."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Protocol

import sqlalchemy as sa

from tenure._db import guards
from tenure._db.connection import OWN_SQL, DirectConnection, StoreConnection
from tenure._db.database import Database
from tenure._db.guards import SessionSettings, refuse_if_it_commits
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy, Misuse

ALREADY_ENDED = (
    "The transaction had already ended: the job rolled it back, or caught a database error that "
    "did. Let that error leave the block, or use a savepoint."
)


class TransactionAdapter(Protocol):
    """One transaction on one kind of connection."""

    db: StoreConnection
    after_commit: list[Callable[[], None]]
    """The application's listeners, to call once the transaction has committed and been closed."""

    def open(self) -> Any:
        """Begins, and returns what the job is given. `Busy` or `DatabaseUnavailable` is retried."""

    def interrupt(self) -> None:
        """Ends the running statement, from another thread."""

    def intact(self) -> bool:
        """False if the transaction was rolled back or committed without Tenure's knowledge."""

    def commit(self) -> None: ...

    def caused(self, error: Exception) -> bool:
        """Whether a database's error came from this connection, and not from another database."""

    def broken(self) -> bool:
        """Whether the connection was lost."""

    def abandon(self) -> None:
        """Drops every pooled connection, since the server takes no more writes."""

    def close(self) -> None:
        """Rolls back what was not committed. Never raises, and may follow a failed `open`."""


def warn_untidy(error: Exception) -> None:
    warn_sparingly("Tidying a job's connection failed (%s), so it is closed.", type(error).__name__)


def answers(db: StoreConnection) -> bool:
    """Whether the connection still works. This detects a failure on the driver's own cursor."""
    try:
        db.sql("SELECT 1")
    except Exception:
        return False
    return True


_taking_idle = threading.Lock()
"""Held between seeing room in a pool and taking it, so that no other job takes it first."""


def connect(engine: sa.Engine, check: Callable[[], None]) -> sa.Connection:
    """Takes a connection, and gives up if `check` raises. A pool's own wait cannot be stopped."""
    if not isinstance(engine.pool, sa.QueuePool):
        return engine.connect()
    if _taking_idle.acquire(timeout=0.05):
        try:
            # The pool has room, so connect on the job's thread, where the engine's listeners expect
            # to run.
            if engine.pool.checkedin() or engine.pool.overflow() < 0:
                return engine.connect()
        finally:
            _taking_idle.release()
    future: Future[sa.Connection] = Future()
    arguments = (_connect, engine, future)
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=arguments, name="tenure-connect", daemon=True).start()
    try:
        while not wait([future], 0.05).done:
            check()
    except BaseException:
        future.add_done_callback(_give_back)
        raise
    return future.result()


def _connect(engine: sa.Engine, future: Future[sa.Connection]) -> None:
    try:
        future.set_result(engine.connect())
    except BaseException as error:
        future.set_exception(error)


def _give_back(future: Future[sa.Connection]) -> None:
    if future.exception() is None:
        future.result().close()


class EngineAdapter:
    db: StoreConnection

    def __init__(self, database: Database, lock_name: str, check: Callable[[], None]) -> None:
        """`check` raises a stop that is due. It is called during a wait for a connection."""
        self.after_commit: list[Callable[[], None]] = []
        self._check = check
        self._database = database
        self._lock_name = lock_name
        self._connection: sa.Connection | None = None
        self._settings = SessionSettings(database.dialect)
        self._committing = self._committed = self._interrupted = False
        self._statement_unfinished = self._closing = False

    def connect(self) -> sa.Connection:
        connection = connect(self._database.engine, self._check)
        if self._database.borrows_engine and self._database.dialect.has_isolation_levels:
            # Under REPEATABLE READ, a mere progress report would make the fence fail.
            connection.execution_options(isolation_level="READ COMMITTED")
        return connection

    def open(self) -> Any:
        dialect = self._database.dialect
        with self._database.translating():
            try:
                connection = self._connection = self.connect()
            except sa.exc.TimeoutError:
                raise Busy("Every connection of the pool is in use.") from None
            self.db = DirectConnection(connection, dialect)
            self._transaction = connection.begin()
            dialect.begin_job(self.db, self._lock_name)
            dialect.watch_transaction(self.db)
        self._interrupt = dialect.interrupter(self._database, self.db.driver, self._lock_name)
        guards.attach(connection, self)
        if "sqlalchemy.orm" in sys.modules:
            from tenure._attempt.transactions import sessions  # noqa: F401 (it listens on import)
        return connection

    def before_savepoint(self, connection: sa.Connection) -> None:
        if "sqlalchemy.orm" in sys.modules:  # a job without the ORM need not wait for its import
            from tenure._attempt.transactions import sessions

            sessions.connections.add(connection)

    def before_commit(self) -> None:
        if not self._committing:
            raise Misuse(
                "commit() would bypass the fence. The transaction commits when its block ends."
            )

    def before_statement(self, sql: str, context: Any) -> None:
        if self._closing and OWN_SQL in context.execution_options:
            return  # MySQL's lock is released by a statement, after the transaction has ended.
        if not self._committing:
            refuse_if_it_commits(sql, self._database.dialect)
            if OWN_SQL not in context.execution_options:
                self._settings.note(sql)
        if not self._transaction.is_active:
            # The statement would begin a new transaction. On SQLite, releasing a savepoint would
            # then commit it, past the fence.
            raise Misuse(ALREADY_ENDED)
        self._statement_unfinished = True

    def after_statement(self) -> None:
        self._statement_unfinished = False

    def caused(self, error: Exception) -> bool:
        return self._statement_unfinished or self._committing or not answers(self.db)

    def interrupt(self) -> None:
        self._interrupted = True
        self._finish_interrupt(self._interrupt())

    def _finish_interrupt(self, interruption: Any) -> None:
        """An async driver returns a coroutine from its interrupt, which must still be run."""

    def intact(self) -> bool:
        self._committing = True
        alive = self._transaction.is_active and not self.db.connection.invalidated
        if intact := alive and self.db.dialect.transaction_intact(self.db):
            self._settings.restore(self.db)
        return intact

    def commit(self) -> None:
        self._transaction.commit()
        self._committed = True

    def broken(self) -> bool:
        return self._connection is not None and self._connection.invalidated

    def abandon(self) -> None:
        self._interrupted = True
        if self._connection is not None:
            self._connection.engine.dispose()

    def close(self) -> None:
        if (connection := self._connection) is None:
            return
        self._closing = True
        try:
            # A cancel that is still on its way must not hit the connection's next user.
            reusable = not (self._interrupted or connection.invalidated or connection.closed)
            if not self._committed and not (connection.invalidated or connection.closed):
                # Roll back on the driver too: after a refused commit, SQLAlchemy believes that no
                # transaction is open.
                connection.connection.rollback()
                connection.rollback()
            if reusable or not self.db.dialect.locks_end_with_connection:
                self.db.dialect.release_lock(self.db, self._lock_name)
        except Exception as error:
            warn_untidy(error)
            reusable = False  # closing the connection rolls back, and frees the lock too
        with contextlib.suppress(Exception):
            if (self._settings.would_leak or not reusable) and not connection.closed:
                connection.invalidate()
            elif not connection.closed:
                self.db.dialect.end_job(self.db)
            connection.close()
        guards.detach(connection)
