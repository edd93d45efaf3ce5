"""What each kind of database provides for locks, and the transaction that goes with a held one."""

from __future__ import annotations

import abc
import contextlib
import os
import socket
import time
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, PendingRollbackError

from tenure._db.connection import StoreConnection
from tenure._features.locks.names import LockEntry, LockKey
from tenure._model.attempts import current_run_id
from tenure._util.logs import warn_sparingly
from tenure.errors import LockLost, Misuse

if TYPE_CHECKING:
    from tenure._db.database import Database

STATEMENT_TIMEOUT = 10.0
"""Seconds without an answer after which a lock's connection is given up."""
_SWEEP_EVERY = 60.0


class Locker(abc.ABC):
    def __init__(self, database: Database) -> None:
        self.database = database
        self._swept_at: float | None = None
        self._drivers: weakref.WeakSet[Any] = weakref.WeakSet()
        _lockers.add(self)

    @abc.abstractmethod
    def acquire(self, key: LockKey, timeout: float | None) -> HeldLock | None:
        """`None` if someone else had the lock for the whole `timeout`."""

    def acquire_in(self, db: StoreConnection, key: LockKey, timeout: float | None) -> bool:
        raise Misuse(
            "Only PostgreSQL has locks that end with a transaction. "
            "Use `with app.lock(name) as lock`, and write through lock.connection."
        )

    @abc.abstractmethod
    def listing(self) -> list[LockEntry]: ...

    def connect(self) -> StoreConnection:
        db = StoreConnection(
            LockConnection(self.database.lock_engine), self.database.dialect, STATEMENT_TIMEOUT
        )
        if db.dialect.has_server:
            self._drivers.add(db.driver)
        return db

    def descriptors(self) -> list[int | None]:
        """The open file descriptors that hold a lock, or may hold one later."""
        return [self.database.dialect.socket(driver) for driver in list(self._drivers)]

    def time_to_sweep(self) -> bool:
        now = time.monotonic()
        if due := self._swept_at is None or now - self._swept_at > _SWEEP_EVERY:
            self._swept_at = now
        return due


class HeldLock(abc.ABC):
    """A lock that has been taken.

    On a server, the user's writes go through the connection that holds the lock, so they cannot
    commit once the lock is lost.
    """

    def __init__(self, locker: Locker, key: LockKey, db: StoreConnection | None) -> None:
        self.locker = locker
        self.key = key
        self.db = db
        self._used = False

    @abc.abstractmethod
    def is_held(self) -> bool: ...

    def descriptors(self) -> list[int]:
        descriptor = None if self.db is None else self.db.dialect.socket(self.db.driver)
        return [] if descriptor is None else [descriptor]

    def begin(self) -> StoreConnection:
        """Readies the transaction for the user's statements."""
        assert self.db is not None
        return self.db

    def roll_back_statements(self, connection: LockConnection) -> None:
        """Takes back the user's statements, and keeps the lock."""
        sa.Connection.rollback(connection)
        self.begin()

    def unlock(self, db: StoreConnection) -> None:  # noqa: B027
        """Releases the lock, on a database where ending the transaction does not."""

    def connection(self) -> LockConnection:
        if self.db is None or not self._used:
            with self._noticing_loss():
                self.db = self.begin()
                connection = self._of(self.db)
                # With a savepoint open, an ORM session's commits and rollbacks affect only that.
                connection.savepoint = connection.begin_nested()
            connection.held_lock, self._used = self, True
        return self._of(self.db)

    def rollback(self, connection: LockConnection) -> None:
        with self._noticing_loss():
            self.roll_back_statements(connection)
            connection.savepoint = connection.begin_nested()

    def check(self) -> None:
        with self._noticing_loss():
            if not self.is_held():
                raise self.lost()

    def commit(self) -> None:
        self.check()
        if self.db is not None and self._used:
            try:
                sa.Connection.commit(self.db.connection)
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                raise LockLost(
                    f"The connection of the lock {self.key.name!r:.200} broke during the commit, "
                    "which may or may not have happened."
                ) from None

    def release(self) -> None:
        """Never raises. If a statement fails, the connection is closed, which frees the lock."""
        if (db := self.db) is not None:
            connection = self._of(db)
            connection.held_lock = None
            with discarding_on_error(db, suppress=True):
                if not connection.invalidated:
                    if db.dialect.socket(db.driver) is not None:
                        db.sql("ROLLBACK")  # unlike the driver's rollback, this has a timeout
                    self.unlock(db)
                connection.close()

    def broke_with(self, error: BaseException) -> bool:
        """Whether the user's statement raised `error` because the lock's connection broke."""
        broken = self.db is not None and self.db.connection.invalidated
        return broken and (
            isinstance(error, PendingRollbackError)
            or (isinstance(error, DBAPIError) and error.connection_invalidated)
        )

    def lost(self) -> LockLost:
        return LockLost(f"The lock {self.key.name!r:.200} was lost. Someone else may hold it now.")

    @contextlib.contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        # If used again, SQLAlchemy would open a new connection, which does not hold the lock.
        if self.db is not None and self.db.connection.invalidated:
            raise self.lost()
        with self.locker.database.translating():
            try:
                yield
            except Exception:
                if self.db is not None and self.db.connection.invalidated:
                    raise self.lost() from None
                raise

    @staticmethod
    def _of(db: StoreConnection) -> LockConnection:
        assert isinstance(db.connection, LockConnection)
        return db.connection


class LockConnection(sa.Connection):
    """`lock.connection`. Only the end of the lock's `with` block ends its transaction."""

    held_lock: HeldLock | None = None
    savepoint: sa.NestedTransaction

    def commit(self) -> None:
        if self.held_lock is not None:
            raise Misuse(
                "lock.connection commits when its `with` block ends. "
                "Committing earlier would release the lock."
            )
        super().commit()

    def rollback(self) -> None:
        if self.held_lock is None:
            super().rollback()
        else:
            self.held_lock.rollback(self)

    def close(self) -> None:
        if self.held_lock is None:
            super().close()


@contextlib.contextmanager
def discarding_on_error(db: StoreConnection, *, suppress: bool = False) -> Iterator[None]:
    """A connection that may still hold a lock must never go back to the pool."""
    try:
        yield
    except BaseException as error:
        if not db.connection.closed:
            db.connection.invalidate()
            db.connection.close()
        if not (suppress and isinstance(error, Exception)):
            raise
        warn_sparingly("A lock was released by closing its connection. (%s)", type(error).__name__)


def this_process() -> str:
    """Names this process. In a job, the run's id comes first, as PostgreSQL may cut off the end."""
    process, run_id = f"{os.getpid()}@{socket.gethostname()}", current_run_id()
    return f"{run_id}.{process}" if run_id else process


_lockers: weakref.WeakSet[Locker] = weakref.WeakSet()


def _drop_inherited_locks() -> None:
    """Drops the locks' descriptors in a forked child, which would keep a dead holder's locks."""
    # They are replaced and not closed, because the objects that own them will close them later.
    inherited = [d for locker in _lockers for d in locker.descriptors() if d is not None and d >= 0]
    if inherited:
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in inherited:
            os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)


os.register_at_fork(after_in_child=_drop_inherited_locks)
