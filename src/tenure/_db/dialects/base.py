"""What every dialect provides.

Tenure takes two kinds of named lock for itself. A worker holds its *presence lock* while it lives.
Each open transaction of a holder carries a *transaction lock*, by which another process can find
and end that transaction if the holder freezes.
"""

from __future__ import annotations

import abc
import contextlib
import math
import select
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

import sqlalchemy as sa

from tenure._db.dialects.batch_sql import PerRun, Probes
from tenure._db.payloads import Cipher, StatementPayloads
from tenure._db.watchdog import shut_down
from tenure._util.clock import Clock, monotonic
from tenure._util.text import digest


class Link(Protocol):
    """The part of a `StoreConnection` that a dialect uses."""

    connection: sa.Connection
    dialect: Dialect
    statement_timeout: float | None
    transaction_id: str | None

    @property
    def driver(self) -> Any: ...
    def rows(self, statement: sa.Executable, /, **params: Any) -> Sequence[Any]: ...
    def value(self, statement: sa.Executable, /, **params: Any) -> Any: ...
    def sql(self, text: str) -> Sequence[Any]: ...


class Presence(abc.ABC):
    """A lock that shows that a worker lives. On PostgreSQL, it also hears of new work."""

    listens = False

    @abc.abstractmethod
    def wait(self, duration: float) -> list[str]:
        """Returns notifications as they come, or none after `duration`. Raises if it is lost."""

    @abc.abstractmethod
    def wake(self) -> None:
        """From another thread, ends a `wait`, and with it the presence."""

    @abc.abstractmethod
    def close(self) -> None: ...


class ConnectionPresence(Presence):
    """The lock's connection does nothing else, so the server sees at once when the process dies."""

    def __init__(self, db: Link, lock_name: str) -> None:
        self._db = db
        try:
            self._take(lock_name)
        except BaseException:
            self.close()
            raise

    @abc.abstractmethod
    def _take(self, lock_name: str) -> None: ...

    def wake(self) -> None:
        if (descriptor := self._db.dialect.socket(self._db.driver)) is not None:
            shut_down(descriptor)

    def close(self) -> None:
        self._db.connection.invalidate()
        self._db.connection.close()
        with contextlib.suppress(Exception):  # PyMySQL refuses to close twice
            self._db.driver.close()


T = TypeVar("T")

Fault = Literal["disconnect", "deadlock", "lock", "duplicate", "missing", "rejected", "other"]
Changes = Callable[[Any], dict[str, Any]]

LOCK_WAIT = 5
"""Seconds that Tenure's own statements wait for a row lock."""
CONNECT_WAIT = 3


class Home(NamedTuple):
    """The schema of Tenure's tables, and the login and role of its own connections."""

    schema: str | None = None
    login: str = ""
    role: str = ""
    node: str | None = None
    """The server's name, in a cluster whose nodes all take writes and share no locks."""


class Connections(Protocol):
    """Where a dialect gets another connection."""

    def dedicated(self) -> Link: ...

    def inspect(self, work: Callable[[Link], T]) -> T: ...


class Dialect(abc.ABC):
    extra: ClassVar[str] = ""
    """The extra that installs the driver."""
    drivers: ClassVar[tuple[str, ...]]
    """The drivers that a caller's engine may use."""
    async_driver: ClassVar[str]
    """The driver of an async job's transactions."""
    async_driver_negotiates_tls: ClassVar[bool] = True
    """Whether that driver reads the same TLS options as the synchronous one, in the same way."""
    update_returning: ClassVar[bool] = True
    row_address: ClassVar[str] = "id"
    """The column by which an UPDATE most quickly finds a run that its own subquery has locked."""
    deletes_may_scan: ClassVar[bool] = False
    """Whether a DELETE of several keys may read a small table whole, and wait for every row."""
    locks_meet_new_rows: ClassVar[bool] = False
    """Whether a locking read waits for a row that another transaction has only just inserted."""
    writable_ctes: ClassVar[bool] = False
    """Whether one statement can insert many rows and read the clock."""
    one_writer: ClassVar[bool] = False
    """Whether a transaction that writes shuts out every other writer."""
    has_server: ClassVar[bool] = True
    """Whether there is a process to connect to, with a clock of its own."""
    has_isolation_levels: ClassVar[bool] = True
    locks_end_with_connection: ClassVar[bool] = True
    """Whether presence and transaction locks belong to a connection, and not to its process."""
    migrates_itself: ClassVar[bool] = False
    """Whether the first use migrates, with no `tenure migrate`."""
    fork_safe: ClassVar[bool] = True
    """Whether a process may fork while it has connections open."""
    has_local_settings: ClassVar[bool] = False
    """Whether `SET LOCAL` lasts only for the transaction."""
    error_aborts_transaction: ClassVar[bool] = False
    ddl_commits: ClassVar[bool] = False

    seeks_in_subqueries: ClassVar[bool] = True
    """Whether a subquery can start an index scan after a value of the outer query."""
    per_run: ClassVar[PerRun | None] = None
    """How one UPDATE gives each run its own value. `None` if statements cost no round trips."""
    probes: ClassVar[Probes]

    keyring: Cipher | None = None
    plain_until = -math.inf
    """On the monotonic clock: no payload can be encrypted before then. `keyring.py` says why."""
    channel: str | None = None
    """Where workers listen for wake-ups, if the database has notifications."""
    statement_limit = math.inf
    """The most bytes that the server takes in one statement."""
    now: sa.ColumnElement[int]
    """The database's clock, in microseconds; the same throughout one statement."""
    node: sa.ColumnElement[str]
    """The name of the server that runs the statement, where `home` has a node."""

    def __init__(self, url: sa.URL, clock: Clock) -> None:
        self.url = url
        self.clock = clock
        self.home = Home()
        self.located = not self.has_server
        """Whether `home` is final, as it is once the tables have been found there."""
        self.qualifying: dict[str, Any] = {"schema_translate_map": None}
        """The option that puts the schema before each table, whatever the session would assume."""
        self.statements: dict[object, object] = {}
        self.compiled: dict[int, dict[tuple[str, ...], Any]] = {}
        """The compiled forms of the `built_once` statements, by id and then by parameter names."""
        self.payloads: dict[tuple[int, tuple[str, ...]], StatementPayloads] = {}
        """Where those statements have payloads, by id and parameter names. Only with a cipher."""

    @property
    def cipher(self) -> Cipher | None:
        """Seals and opens every payload. Without one, payloads are stored as they are."""
        return None if monotonic() < self.plain_until else self.keyring

    def digest(self, *parts: str) -> str:
        """A digest of payloads that is safe to store unsealed, so that SQL can compare it."""
        return digest(*parts) if self.cipher is None else self.cipher.digest(digest(*parts))

    # Connections

    @abc.abstractmethod
    def connect_arguments(self) -> dict[str, Any]:
        """What Tenure adds to the URL's own options."""

    def engine_options(self, *, own: bool) -> dict[str, Any]:
        """For the engine of Tenure's `own` statements, or for the one that jobs and users share."""
        return {}

    def prepare_engine(self, engine: sa.Engine) -> None:  # noqa: B027
        """Sets up a synchronous engine that Tenure has made."""

    def adopt(self, driver: Any) -> None:  # noqa: B027
        """Takes over a connection that the application's engine has made for Tenure."""

    @abc.abstractmethod
    def prepare(self, driver: Any, *, own: bool) -> None:
        """Sets up a new connection."""

    def async_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The synchronous driver's arguments, as the async driver needs them."""
        return arguments

    def async_tls(self, database: Connections, arguments: dict[str, Any]) -> object:
        """The async driver's `ssl`, unless `async_driver_negotiates_tls`."""
        return None

    def async_url(self) -> sa.URL:
        return self.url.set(drivername=f"{self.url.get_backend_name()}+{self.async_driver}")

    def accepted_arguments(self, engine: sa.Engine) -> set[str] | None:
        """The driver's connect arguments. `None` if its own error names an unknown argument."""
        return None

    def prepare_async(self, driver: Any) -> None:  # noqa: B027
        """Sets up a new connection of the async driver."""

    def socket(self, driver: Any) -> int | None:
        return None

    @abc.abstractmethod
    def fault(self, error: BaseException) -> Fault:
        """What kind of trouble a driver's error means."""

    # Where the tables are

    def locate(self, db: Link) -> None:
        """Sets `home`, from a connection whose session no job or caller has changed."""
        home = self.find_home(db)
        if home.schema != self.home.schema:
            self.qualifying = {"schema_translate_map": home.schema and {None: home.schema}}
            for variants in list(self.compiled.values()):
                variants.clear()
        self.home = home

    def find_home(self, db: Link) -> Home:
        return Home()

    @abc.abstractmethod
    def has_table(self, db: Link, name: str) -> bool: ...

    @abc.abstractmethod
    def identity(self, db: Link) -> str | None:
        """Equal for two connections that reach the same tables. `None` if there is no telling."""

    # Statements

    def local_time(self) -> int | None:
        """The database's clock, where that is this machine's and needs no query."""
        return None

    @abc.abstractmethod
    def among(self, column: sa.ColumnElement[str], name: str) -> sa.ColumnElement[bool]:
        """`column` is one of the ids or hashes that `pack` put in the parameter `name`."""

    @abc.abstractmethod
    def pack(self, ids: Sequence[str]) -> object: ...

    def picked(self, column: sa.ColumnElement[str], query: Any) -> sa.ColumnElement[bool]:
        """`column` is in the result of `query`, which must be run only once."""
        return column.in_(query)

    def by_index(self, query: T, table: sa.Table, index: str) -> T:
        """Insists on an index, where a locking read would otherwise lock all that it scans."""
        return query

    def newest_with(
        self, query: sa.Select[Any], column: Any, value: Any, id: Any
    ) -> sa.Select[Any]:
        """The rows whose `column` is `value` or null, by falling `id`, from an index of the two."""
        return query.where(column == value).order_by(id.desc())

    @abc.abstractmethod
    def upsert(self, table: sa.Table, changes: Changes, source: Any = None) -> sa.Insert:
        """An insert (of `source`, a query, if given) that applies `changes(new row)` on a clash."""

    def bytes_param(self, name: str) -> sa.ColumnElement[Any]:
        """A binary parameter, whose value must come from `encode_bytes`."""
        return sa.bindparam(name, type_=sa.LargeBinary())

    def encode_bytes(self, data: bytes) -> bytes | str:
        return data

    # Transactions

    @abc.abstractmethod
    def begin(self, db: Link, lock_name: str | None, wait: float) -> None:
        """Opens a READ COMMITTED transaction on one of Tenure's own, autocommit, connections."""

    @abc.abstractmethod
    def begin_job(self, db: Link, lock_name: str) -> None:
        """Prepares the transaction that a job is about to use."""

    def end_job(self, db: Link) -> None:  # noqa: B027
        """Reverses what `begin_job` did to a connection that goes back to its pool."""

    def watch_transaction(self, db: Link) -> None:
        # The savepoint goes if a deadlock or an implicit commit ends the transaction unseen.
        db.sql("SAVEPOINT tenure_fence")

    def transaction_intact(self, db: Link) -> bool:
        try:
            db.sql("RELEASE SAVEPOINT tenure_fence")
        except Exception:
            return False
        return True

    def restore_settings(self, db: Link, *, session: bool) -> None:  # noqa: B027
        """Resets those of a job's settings that could break the rest of its transaction.

        `session` says that some would outlast the transaction. The connection will then be closed.
        """

    def release_lock(self, db: Link, lock_name: str) -> None:  # noqa: B027
        """Releases a transaction lock, after the commit or the rollback."""

    @contextlib.contextmanager
    def borrowed(self, db: Link) -> Iterator[None]:
        """In a caller's transaction: bounds lock waits, and rolls back only a failed block."""
        yield

    def ended_transactions(self, db: Link, ids: Collection[str]) -> set[str]:
        """Those of these `transaction_id`s that have committed or rolled back."""
        return set(ids)

    def try_migration_lock(self, db: Link) -> bool:
        """Shuts out other migrations. On PostgreSQL, this opens the migration's transaction."""
        return True

    @abc.abstractmethod
    def interrupter(
        self, database: Connections, driver: Any, lock_name: str
    ) -> Callable[[], object]:
        """A function with which another thread ends the statement that `driver` is running.

        `lock_name` is the lock that its transaction carries. The function is called again and
        again until the statement ends. For an async driver, it may return something to await.
        """

    # Liveness

    @abc.abstractmethod
    def presence(self, database: Connections, lock_name: str) -> Presence: ...

    @abc.abstractmethod
    def held(self, db: Link, lock_names: Collection[str]) -> set[str]: ...

    @abc.abstractmethod
    def evict(self, db: Link, lock_names: Collection[str]) -> None:
        """Ends the connections that hold these locks, and with them their row locks."""

    @abc.abstractmethod
    def uptime(self, db: Link) -> float: ...

    def beat_outside(self, lock_name: str, fault: str | None) -> bool:
        """Beats outside the database, if a job could block the write. Returns whether it did."""
        return False

    def last_beat_outside(self, lock_name: str) -> tuple[int, str | None] | None:
        """The time and the fault that `beat_outside` last recorded, if it did."""
        return None

    def forget(self, lock_names: Collection[str]) -> None:  # noqa: B027
        """Clears away what dead processes left of their locks."""

    @contextlib.contextmanager
    def restorable(self) -> Iterator[Callable[[], None]]:
        """Yields a function that puts the database back as it is now. A server's does nothing."""
        yield lambda: None

    def read_only(self, db: Link) -> bool:
        return False


def readable(descriptor: int, wait: float = 0.0) -> bool:
    """On an idle connection, true when the server has closed it or sent a notification."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(wait * 1000))


def on_conflict(insert: Any, table: sa.Table, changes: Changes, source: Any) -> sa.Insert:
    """The upsert of PostgreSQL and SQLite."""
    statement = sourced(insert(table), source)
    upsert: sa.Insert = statement.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=changes(statement.excluded)
    )
    return upsert


def sourced(insert: Any, source: Any) -> Any:
    if source is not None:
        insert = insert.from_select(list(source.selected_columns.keys()), source)
    return insert.execution_options(preserve_rowcount=True)


@contextlib.contextmanager
def all_or_none(db: Link, begin: str) -> Iterator[None]:
    """Keeps several writes together on a caller's connection that is in autocommit."""
    db.sql(begin)
    with rolled_back_by(db, "ROLLBACK"):
        yield
        db.sql("COMMIT")


@contextlib.contextmanager
def savepoint(db: Link) -> Iterator[None]:
    """If the block fails, the open transaction goes back to how it was before the block."""
    release = "RELEASE SAVEPOINT tenure_start"
    db.sql("SAVEPOINT tenure_start")
    with rolled_back_by(db, "ROLLBACK TO SAVEPOINT tenure_start", release):
        yield
    db.sql(release)


class RollbackFailed(Exception):
    """A block failed and could not be rolled back, so the caller's transaction is gone."""

    def __init__(self, of_block: Exception, of_rollback: Exception) -> None:
        super().__init__()
        self.of_block, self.of_rollback = of_block, of_rollback


@contextlib.contextmanager
def rolled_back_by(
    db: Link, *statements: str, only_if: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """Runs the statements if the block fails. If they fail too, it raises `RollbackFailed`."""
    try:
        yield
    except BaseException as error:
        try:
            for statement in statements if only_if() else ():
                db.sql(statement)
        except Exception as of_rollback:
            if isinstance(error, Exception) and not isinstance(error, RollbackFailed):
                raise RollbackFailed(error, of_rollback) from None
        raise
