"""Runs the store's functions on a connection, and turns a driver's errors into Tenure's."""

from __future__ import annotations

import contextlib
import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Concatenate, NoReturn, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from tenure._db import engines, metrics, urls
from tenure._db.connection import DirectConnection, StoreConnection, Wakeup
from tenure._db.dialects import dialect_for
from tenure._db.dialects.base import LOCK_WAIT, Fault
from tenure._db.errors import CommitInDoubt, Duplicate, Outage, Rejected
from tenure._db.keyring import Keyring
from tenure._db.migrations import migrate
from tenure._db.schema import VERSION
from tenure._db.wakeups import Announcer
from tenure._util.batching import batched
from tenure._util.clock import Clock
from tenure._util.logs import log, warn_sparingly
from tenure._util.text import cleaned, masked
from tenure.errors import Busy, InvalidArguments, TenureError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_DEADLOCK_TRIES = 20


@dataclass(frozen=True)
class QueryOptions:
    """How the current thread's statements behave."""

    lock_name: str | None = None
    lock_wait: float = LOCK_WAIT
    statement_timeout: float | None = 30.0


_DEFAULT_OPTIONS = QueryOptions()


class Database:
    def __init__(
        self,
        source: str | sa.URL | sa.Engine,
        clock: Clock,
        schema: str | None = None,
        folder: str | None = None,
        encryption_keys: Sequence[bytes] = (),
    ) -> None:
        """`folder` is where the URL's relative paths start."""
        given = _engine_in(source)
        url = urls.parse(
            source.url if isinstance(source, sa.Engine) else source, folder or os.getcwd()
        )
        self.clock = clock
        self.dialect = dialect_for(url, clock, schema)
        self.engine = engines.shared_engine(self.dialect, given)
        self.borrows_engine = given is not None
        # Masking a password that is also the user's or the database's name would give it away.
        public = (None, "", url.username, url.database, url.host)
        self.secrets = () if url.password in public else (str(url.password),)
        self.keyring = Keyring(self, encryption_keys)
        self.metrics = metrics.MetricsBuffer()
        self.announcer = Announcer(self)
        self.on_wakeups: Callable[[set[Wakeup]], None] | None = None
        """How a worker hears of the runs that its own commits have made pending."""
        self.refuse_write: Callable[[str], NoReturn] | None = None
        """Set by `tenure check`. It takes a description of the write, and raises."""
        self._own = engines.own_engine(self.dialect, given)
        self.lock_engine = engines.lock_engine(self.dialect, given)
        # Not a subclass of `local`: it would be defined before the app's gevent patches `local`,
        # and all greenlets would then share its values.
        self._local = threading.local()
        self._current = False
        self._identity: str | None = None

    def close(self) -> None:
        self.announcer.finish()
        self._own.dispose()
        self.lock_engine.dispose()
        if not self.borrows_engine:
            self.engine.dispose()

    @property
    def query_options(self) -> QueryOptions:
        return getattr(self._local, "query_options", _DEFAULT_OPTIONS)

    @contextlib.contextmanager
    def using_options(self, query_options: QueryOptions) -> Iterator[None]:
        before, self._local.query_options = self.query_options, query_options
        try:
            yield
        finally:
            self._local.query_options = before

    def read(
        self, work: Callable[Concatenate[StoreConnection, P], T], /, *args: P.args, **kw: P.kwargs
    ) -> T:
        """Runs `work` in autocommit."""
        self.require_schema()
        return self._retrying(lambda: self._autocommit(lambda db: work(db, *args, **kw), False))

    def write(
        self, work: Callable[Concatenate[StoreConnection, P], T], /, *args: P.args, **kw: P.kwargs
    ) -> T:
        """Runs `work` in a transaction, and again if a deadlock rolled it back."""
        self.require_writable()
        self.require_schema(writing=True)
        return self.transact(lambda db: work(db, *args, **kw))

    def write_one(
        self, work: Callable[Concatenate[StoreConnection, P], T], /, *args: P.args, **kw: P.kwargs
    ) -> T:
        """Like `write` for a single statement, which on a server needs no BEGIN and COMMIT."""
        if self.dialect.one_writer:
            return self.write(work, *args, **kw)
        self.require_writable()
        self.require_schema(writing=True)
        return self._retrying(lambda: self._autocommit(lambda db: work(db, *args, **kw), True))

    def inspect(self, work: Callable[[StoreConnection], T]) -> T:
        """Like `read`, for work that does not need Tenure's tables."""
        return self._retrying(lambda: self._autocommit(work, False))

    def transact(self, work: Callable[[StoreConnection], T]) -> T:
        """Like `write`, without its checks."""
        return self._retrying(lambda: self._transaction(work))

    def dedicated(self) -> StoreConnection:
        """A connection in autocommit, outside the pool. The caller closes it."""
        with self.translating():
            connection = self._own.connect()
            db = _Dedicated(connection, self.dialect, LOCK_WAIT)
            db.kept_driver = connection.connection.driver_connection
            connection.detach()
            return db

    def wake_workers(self, db: StoreConnection) -> None:
        """Announces `db.wakeups`, after Tenure's commit or its work in a caller's transaction."""
        if wakeups := db.wakeups:
            db.wakeups = set()
            if self.on_wakeups is not None:
                self.on_wakeups(wakeups)
            if self.dialect.channel:
                self.announcer.announce(wakeups, db.transaction_id)

    def flush_metrics(self) -> None:
        if sums := self.metrics.take():
            try:
                self.write(metrics.add, sums)
            except CommitInDoubt:
                raise  # counting too few is better than counting twice
            except TenureError:
                self.metrics.give_back(sums)
                raise

    def migrate(self) -> None:
        if self.inspect(migrate.stored_version) != VERSION:
            if self.dialect.one_writer:
                with self.using_options(QueryOptions(lock_wait=60, statement_timeout=None)):
                    self.transact(migrate.upgrade_in_transaction)
            else:
                with self.translating():
                    migrate.upgrade_on_server(self.dedicated)
        self._current = True

    def migration_script(self) -> str:
        return self.inspect(migrate.script)

    def locate_tables(self) -> None:
        """Finds the tables' schema before a job's transaction, and keeps no connection open."""
        if not self.dialect.located:
            with self.translating(), contextlib.closing(self.dedicated()) as db:
                migrate.stored_version(db)

    def require_writable(self, what: str = "starts a run, or writes to Tenure's tables") -> None:
        if self.refuse_write is not None:
            self.refuse_write(what)

    def require_schema(
        self, borrowed: StoreConnection | None = None, *, writing: bool = False
    ) -> None:
        """Checks the tables' format, and this process's encryption keys.

        `borrowed` is a caller's connection, which the store is about to write through.
        """
        self._require_format(borrowed)
        if borrowed is None:
            return self.keyring.check(writing=writing)
        # On SQLite, the caller may hold the only write lock, and may have just made the tables.
        locked = self.dialect.one_writer and borrowed.driver.in_transaction
        if not locked or self._current:
            self.keyring.check(writing=not locked)
        if locked:
            with self.translating():
                self.keyring.check(writing=True, within=borrowed)

    def _require_format(self, borrowed: StoreConnection | None) -> None:
        if borrowed is not None:
            self.require_writable()
            if borrowed.connection is not None:  # Django's is not a SQLAlchemy connection.
                self._require_same_database(borrowed)
        if self._current:
            return
        if self.refuse_write is not None or not self.dialect.migrates_itself:
            if (found := self.inspect(migrate.stored_version)) != VERSION:
                raise migrate.wrong_schema(found)
            self._current = True
        elif borrowed is None or not borrowed.driver.in_transaction:
            self.migrate()
        elif migrate.stored_version(borrowed) != VERSION:
            # The caller may hold the only write lock, so the tables go in its transaction.
            migrate.upgrade_in_transaction(borrowed)

    def _require_same_database(self, borrowed: StoreConnection) -> None:
        connection = borrowed.connection
        if (
            connection.engine is self.engine
            or connection.info.get("tenure_url") == self.dialect.url
        ):
            return
        theirs = self.dialect.identity(borrowed)
        if theirs not in (None, self._identity):
            # Our own identity is read again, since it changes with a restart or a failover.
            self._identity = self.inspect(self.dialect.identity)
            if self._identity not in (None, theirs):
                raise InvalidArguments(
                    "`connection` is to another database than the app's, where no worker would "
                    "see what it records. Leave it out, or use that database's own App."
                )
        connection.info["tenure_url"] = self.dialect.url

    def async_engine(self) -> AsyncEngine:
        """A new engine for async jobs' transactions. It belongs to one event loop."""
        return engines.async_engine(self.dialect, self.engine, self)

    def restorable(self) -> contextlib.AbstractContextManager[Callable[[], None]]:
        """For a sandbox: yields a function that puts the database back as it is now, if it can."""
        return self.dialect.restorable()

    def fault(self, error: BaseException) -> Fault | None:
        """The kind of a database's error, or `None` if `error` is something else."""
        if isinstance(error, DBAPIError) and error.orig is not None:
            return "disconnect" if error.connection_invalidated else self.dialect.fault(error.orig)
        if isinstance(error, self._own.dialect.loaded_dbapi.Error):
            return self.dialect.fault(error)
        return None

    def translate(self, error: Exception) -> Exception:
        fault = self.fault(error)
        if fault is None and not isinstance(error, PoolTimeout | OSError):
            return error
        if fault in ("lock", "deadlock"):
            return Busy("Another transaction holds a lock that this needs. Try again.")
        if fault == "missing":
            self._current = False
            return migrate.wrong_schema(None)
        kinds: dict[Fault | None, type[TenureError]] = {
            "duplicate": Duplicate,
            "rejected": Rejected,
        }
        problem = "cannot be reached" if fault == "disconnect" else "failed"
        kind = kinds.get(fault, Outage)
        return kind(f"The database {problem}: {self._describe(error)}")

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (translated := self.translate(error)) is error:
                raise
            raise translated from None

    def _describe(self, error: Exception) -> str:
        # Later lines of a driver's message may quote a row.
        first_line = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return cleaned(masked(first_line, self.secrets), 300)

    def _retrying(self, attempt: Callable[[], T]) -> T:
        tries = 0
        while True:
            try:
                return attempt()
            except Exception as error:
                tries += 1
                if self.fault(error) != "deadlock" or tries == _DEADLOCK_TRIES:
                    with self.translating():
                        raise
            log.debug("A deadlock undid a transaction of Tenure's. Trying it again.")
            time.sleep(random.uniform(0, 0.005 * tries))

    def _autocommit(self, work: Callable[[StoreConnection], T], writes: bool) -> T:
        with self._own.connect() as connection:
            db = DirectConnection(connection, self.dialect, self.query_options.statement_timeout)
            try:
                outcome = work(db)
            except Exception as error:
                self._after_error(db, error, committing=writes)
                raise
        self.wake_workers(db)
        return outcome

    def _transaction(self, work: Callable[[StoreConnection], T]) -> T:
        query_options = self.query_options
        with self._own.connect() as connection:
            db = DirectConnection(connection, self.dialect, query_options.statement_timeout)
            committing = False
            try:
                self.dialect.begin(db, query_options.lock_name, query_options.lock_wait)
                outcome = work(db)
                committing = True
                db.sql("COMMIT")
            except BaseException as error:
                self._after_error(db, error, committing=committing)
                _reset_or_close(db, lambda: db.sql("ROLLBACK") if _in_transaction(db) else None)
                raise
            finally:
                if lock_name := query_options.lock_name:
                    _reset_or_close(db, lambda: self.dialect.release_lock(db, lock_name))
        self.metrics.extend(db.metrics)
        for call in db.after_commit:
            call()
        self.wake_workers(db)
        return outcome

    def _after_error(self, db: StoreConnection, error: BaseException, *, committing: bool) -> None:
        if self.fault(error) == "disconnect" and isinstance(error, Exception):
            broke = db.connection.invalidated
            db.connection.invalidate()
            if committing and broke:
                raise CommitInDoubt(
                    f"The connection broke during the commit: {self._describe(error)}"
                ) from None


def split_on_error(
    database: Database,
    batch: Sequence[T],
    write: Callable[[Sequence[T]], R],
    errors: type[Exception] | tuple[type[Exception], ...],
    give_up: Callable[[T, Exception], R],
    *,
    one_by_one: bool = False,
) -> list[R]:
    """Writes a batch so that an item which causes one of the `errors` holds up no other item.

    A batch that fails is halved until the cause is alone, and that item goes to `give_up`.
    `one_by_one` skips the halving, which suits a small batch whose every failure is a long wait.
    Returns what the calls of `write` and `give_up` returned.
    """
    try:
        return [write(batch)]
    except errors as error:
        if not batch or (isinstance(error, Busy) and database.dialect.one_writer):
            raise  # The whole database is locked, so no part of the batch would do better.
        if len(batch) == 1:
            return [give_up(batch[0], error)]
    parts = batched(batch, 1 if one_by_one else (len(batch) + 1) // 2)
    return [
        each for part in parts for each in split_on_error(database, part, write, errors, give_up)
    ]


def _engine_in(source: object) -> sa.Engine | None:
    if hasattr(source, "sync_engine"):
        raise InvalidArguments(
            "App takes a URL or a synchronous Engine, not an AsyncEngine. Pass `engine.url`: "
            "Tenure picks its own drivers, for async jobs too."
        )
    return source if isinstance(source, sa.Engine) else None


class _Dedicated(StoreConnection):
    kept_driver: object

    @property
    def driver(self) -> object:
        return self.kept_driver


def _in_transaction(db: StoreConnection) -> bool:
    return not db.connection.invalidated and getattr(db.driver, "in_transaction", True)


def _reset_or_close(db: StoreConnection, reset: Callable[[], object]) -> None:
    """Closing a connection also ends its transaction and releases its locks."""
    try:
        reset()
    except Exception as error:
        warn_sparingly(
            "A connection could not be reset, and was closed. (%s)", type(error).__name__
        )
        db.connection.invalidate()
