"""MySQL and MariaDB, on InnoDB."""

from __future__ import annotations

import base64
import contextlib
import functools
import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.mysql import insert
from sqlalchemy.exc import DBAPIError

from tenure._db.dialects.base import (
    CONNECT_WAIT,
    LOCK_WAIT,
    Changes,
    ConnectionPresence,
    Connections,
    Dialect,
    Fault,
    Home,
    Link,
    Presence,
    all_or_none,
    readable,
    rolled_back_by,
    savepoint,
    sourced,
)
from tenure._db.dialects.batch_sql import CaseLookup, UnionProbes
from tenure._util.clock import Clock
from tenure._util.logs import warn_sparingly
from tenure._util.text import digest
from tenure.errors import Busy, InvalidArguments

_FAULTS: dict[object, Fault] = {
    1062: "duplicate",
    1146: "missing",
    1205: "lock",
    3572: "lock",  # MySQL's answer to NOWAIT
    1213: "deadlock",
    1020: "deadlock",  # MariaDB's snapshot conflict, which also ends the transaction
    **dict.fromkeys((1153, 1366, 1406, 1264), "rejected"),
    # 1290 and 1836 are a demoted primary: the next connection may find the new one.
    **dict.fromkeys((0, 1053, 1290, 1836, 1927, 2002, 2003, 2006, 2013, 4031), "disconnect"),
}
_NODE = "CONCAT(@@hostname, ':', @@port)"
_CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"
_NO_SUCH_CONNECTION = 1094
_NO_SUCH_SAVEPOINT = 1305
_ID = re.compile("[0-9a-f-]*").fullmatch


def _name(lock_name: str) -> str:
    return f"'tenure-mark:{digest(lock_name)}'"


def _kill(db: Link, what: str, lock_name: str) -> None:
    # By the lock, in one statement. The id that a driver was told may be a proxy's own, and an
    # id that we stored may be someone else's after a restart.
    try:
        db.sql(f"KILL {what} IS_USED_LOCK({_name(lock_name)})")
    except DBAPIError as error:
        if error.orig is None or error.orig.args[0] != _NO_SUCH_CONNECTION:
            raise


def _in_transaction(db: Link) -> bool:
    """Not every driver can tell, so this tries a savepoint, which lasts only in a transaction."""
    db.sql("SAVEPOINT tenure_probe")
    try:
        db.sql("RELEASE SAVEPOINT tenure_probe")
    except Exception as error:
        if getattr(error, "orig", error).args[:1] != (_NO_SUCH_SAVEPOINT,):
            raise
        return False
    return True


def _cluster(db: Link) -> str | None:
    """The id of the Galera cluster that the server belongs to."""
    rows = db.sql("SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'")
    return rows[0][1] if rows and rows[0][1] else None


def _like_mysqlclient(arguments: dict[str, Any]) -> dict[str, Any]:
    """mysqlclient's TLS options, for asyncmy. By default, mysqlclient verifies only with a CA."""
    options = dict(arguments.get("ssl") or {})
    has_authority = bool(options.get("ca") or options.get("capath"))
    if path := arguments.get("read_default_file"):  # asyncmy reads the file's paths by itself
        has_authority |= bool(re.search(r"(?m)^ssl[-_]ca", Path(path).expanduser().read_text()))
    mode = arguments.get("ssl_mode") or ("VERIFY_CA" if has_authority else "REQUIRED")
    verify = {"verify_mode": mode.startswith("VERIFY"), "check_hostname": mode == "VERIFY_IDENTITY"}
    return options | verify


@functools.cache
def _sharing_tls_context(pymysql_connection: type) -> Any:
    """PyMySQL's class of connections, but with one TLS context for all that have like options.

    A new context loads the system's certificates. That takes longer than the rest of a connect,
    and leaves a megabyte in the heap of whichever thread happened to connect.
    """
    contexts: dict[str, object] = {}

    class Connection(pymysql_connection):  # type: ignore[misc]
        def _create_ssl_ctx(self, options: Any) -> object:
            # The files that options name are read again, since they may have been renewed.
            if not isinstance(options, dict) or any(map(options.get, ("ca", "capath", "cert"))):
                return super()._create_ssl_ctx(options)
            if (key := repr(options)) not in contexts:
                contexts[key] = super()._create_ssl_ctx(options)
            return contexts[key]

    return Connection


class _IdList(sa.types.UserDefinedType[Sequence[str]]):
    """Written into the statement, since escaping each id apart costs more than finding its row."""

    cache_ok = True

    def literal_processor(self, dialect: sa.Dialect) -> Any:
        def write(ids: Sequence[str]) -> str:
            if not _ID("".join(ids)):
                ids = [each for each in ids if _ID(each)]  # no other text could match an id
            return "('" + "','".join(ids) + "')"

        return write


class MySQL(Dialect):
    extra = "mysql"
    drivers = ("pymysql", "mysqldb")
    async_driver = "asyncmy"
    async_driver_negotiates_tls = False
    update_returning = False
    deletes_may_scan = True
    locks_meet_new_rows = True
    seeks_in_subqueries = False
    per_run = CaseLookup()
    probes = UnionProbes()
    ddl_commits = True
    now = sa.literal_column(
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))", sa.BigInteger
    )

    node = sa.literal_column(_NODE, sa.String)

    def __init__(self, url: sa.URL, clock: Clock) -> None:
        driver = "mysqldb" if url.drivername.endswith("+mysqldb") else "pymysql"
        super().__init__(url.set(drivername=f"mysql+{driver}"), clock)
        self._snapshot_variable: str | None = None
        """How to read MariaDB's `innodb_snapshot_isolation`: "0" on a server that lacks it."""

    def connect_arguments(self) -> dict[str, Any]:
        defaults: dict[str, object] = {"connect_timeout": CONNECT_WAIT, "charset": "utf8mb4"}
        if self.url.get_driver_name() == "pymysql":
            # PyMySQL bounds the handshake only by this. `prepare` lifts it again.
            defaults["read_timeout"] = CONNECT_WAIT
        return {name: value for name, value in defaults.items() if name not in self.url.query}

    def prepare_engine(self, engine: sa.Engine) -> None:
        if engine.driver == "pymysql":
            connect = _sharing_tls_context(engine.dialect.loaded_dbapi.Connection)
            engine.dialect.connect = connect  # type: ignore[method-assign]

    def async_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if "read_timeout" in self.url.query:
            return arguments
        return {name: value for name, value in arguments.items() if name != "read_timeout"}

    def async_tls(self, database: Connections, arguments: dict[str, Any]) -> object:
        """asyncmy encrypts only if it is given `ssl`, and then fails unless the server offers TLS.

        The other drivers use TLS where it is offered. So this copies what one of them has done.
        """

        def copy(db: Link) -> object:
            if not db.sql(_CIPHER)[0][1]:
                return None
            return getattr(db.driver, "ctx", None) or _like_mysqlclient(arguments)

        return database.inspect(copy)

    def async_url(self) -> sa.URL:
        url = super().async_url()
        return url.difference_update_query([name for name in url.query if name.startswith("ssl")])

    def accepted_arguments(self, engine: sa.Engine) -> set[str] | None:
        if engine.driver == "mysqldb":
            return None
        driver = engine.dialect.loaded_dbapi
        connect = driver.asyncmy.connect if engine.dialect.is_async else driver.connect
        return {*inspect.signature(connect).parameters, "db"}

    @property
    def _needs_tls(self) -> bool:
        return "ssl_check_hostname" in self.url.query and "ssl_disabled" not in self.url.query

    def prepare(self, driver: Any, *, own: bool) -> None:
        if hasattr(driver, "_read_timeout") and "read_timeout" not in self.url.query:
            driver._read_timeout = None  # noqa: SLF001
        if self.home.node:
            self._notice_node(driver)
        if self._needs_tls:
            # PyMySQL before 1.2 goes on unencrypted if the server has no TLS.
            with contextlib.closing(driver.cursor()) as cursor:
                cursor.execute(_CIPHER)
                if not cursor.fetchone()[1]:
                    raise InvalidArguments(
                        "The URL asks for SSL, and the server does not offer it."
                    )
        if own:
            with contextlib.closing(driver.cursor()) as cursor:
                cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
                # The second is for a locked table, which would otherwise look like an outage.
                waits = f"innodb_lock_wait_timeout = {LOCK_WAIT}, lock_wait_timeout = {LOCK_WAIT}"
                cursor.execute(f"SET SESSION {waits}")
                cursor.execute("SELECT @@max_allowed_packet")
                self.statement_limit = int(cursor.fetchone()[0])

    def _notice_node(self, driver: Any) -> None:
        with contextlib.closing(driver.cursor()) as cursor:
            cursor.execute(f"SELECT {_NODE}")
            (node,) = cursor.fetchone()
        if node != self.home.node:
            warn_sparingly(
                "A connection reached the Galera node %s, and the one before it %s. Nodes share "
                "no locks, so all of Tenure's connections must go to one.",
                node,
                self.home.node,
            )
            self.home = self.home._replace(node=node)

    def socket(self, driver: Any) -> int | None:
        source = getattr(driver, "_sock", driver)
        return None if source is None else int(source.fileno())

    def fault(self, error: BaseException) -> Fault:
        return _FAULTS.get(error.args[0] if error.args else None, "other")

    def find_home(self, db: Link) -> Home:
        node = db.sql(f"SELECT {_NODE}")[0][0] if _cluster(db) else None
        return Home(db.sql("SELECT DATABASE()")[0][0], node=node)

    def has_table(self, db: Link, name: str) -> bool:
        ours = "table_schema = DATABASE()"
        return bool(
            db.sql(
                f"SELECT 1 FROM information_schema.tables WHERE {ours} AND table_name = '{name}'"
            )
        )

    def identity(self, db: Link) -> str | None:
        """Identifies only the server, since Tenure's statements name the database themselves."""
        if self.read_only(db):
            return None
        return _cluster(db) or str(db.sql("SELECT CONCAT(@@hostname, @@port, @@datadir)")[0][0])

    def among(self, column: sa.ColumnElement[str], name: str) -> sa.ColumnElement[bool]:
        return column.bool_op("IN")(sa.bindparam(name, type_=_IdList, literal_execute=True))

    def pack(self, ids: Sequence[str]) -> object:
        return tuple(ids)

    def by_index(self, query: Any, table: sa.Table, index: str) -> Any:
        return query.with_hint(selectable=table, text=f"FORCE INDEX ({index})")

    def upsert(self, table: sa.Table, changes: Changes, source: Any = None) -> sa.Insert:
        statement = sourced(insert(table), source)
        # MySQL's name for the new row cannot be used after a SELECT.
        new = statement.inserted if source is None else source.selected_columns
        upsert: sa.Insert = statement.on_duplicate_key_update(changes(new))
        return upsert

    def bytes_param(self, name: str) -> sa.ColumnElement[Any]:
        # Some drivers write bytes into the statement as a string, which must then be valid UTF-8.
        return sa.func.from_base64(sa.bindparam(name, type_=sa.String()))

    def encode_bytes(self, data: bytes) -> str:
        return base64.b64encode(data).decode()

    def begin(self, db: Link, lock_name: str | None, wait: float) -> None:
        info = db.connection.info
        if info.get("lock_wait", LOCK_WAIT) != wait:
            db.sql(f"SET SESSION innodb_lock_wait_timeout = {math.ceil(wait)}")
            info["lock_wait"] = wait
        if lock_name:
            self.begin_job(db, lock_name)
        db.sql("BEGIN")

    def begin_job(self, db: Link, lock_name: str) -> None:
        if db.sql(f"SELECT GET_LOCK({_name(lock_name)}, 0)")[0][0] != 1:
            # Only we take this lock, so its holder is our own connection, broken on our side.
            self.evict(db, [lock_name])
            if db.sql(f"SELECT GET_LOCK({_name(lock_name)}, {LOCK_WAIT})")[0][0] != 1:
                raise Busy("An earlier transaction is still being rolled back.")

    def restore_settings(self, db: Link, *, session: bool) -> None:
        db.sql("SET SESSION sql_select_limit = DEFAULT, timestamp = DEFAULT")

    def release_lock(self, db: Link, lock_name: str) -> None:
        db.sql(f"DO RELEASE_LOCK({_name(lock_name)})")

    @contextlib.contextmanager
    def borrowed(self, db: Link) -> Iterator[None]:
        if self._snapshot_variable is None:
            found = db.sql("SHOW VARIABLES WHERE variable_name = 'innodb_snapshot_isolation'")
            self._snapshot_variable = "@@innodb_snapshot_isolation" if found else "0"
        asked = f"SELECT @@innodb_lock_wait_timeout, @@autocommit, {self._snapshot_variable}"
        wait, autocommit, snapshot_isolation = map(int, db.sql(asked)[0])
        ours = f"SET SESSION innodb_lock_wait_timeout = {min(wait, LOCK_WAIT)}"
        theirs = f"SET SESSION innodb_lock_wait_timeout = {wait}"
        if snapshot_isolation:
            # With snapshot isolation, MariaDB would roll the caller back when we lock a row that
            # has changed since their first read, as a schedule's row does at each tick. Turning it
            # off is safe, since we act on what the locking read returns.
            ours += ", innodb_snapshot_isolation = OFF"
            theirs += ", innodb_snapshot_isolation = ON"
        db.sql(ours)
        with rolled_back_by(db, theirs):
            alone = autocommit and not _in_transaction(db)
            with all_or_none(db, "BEGIN") if alone else savepoint(db):
                yield
        # If this fails, the connection is lost, and with it whatever was not committed.
        with contextlib.suppress(Exception) if alone else contextlib.nullcontext():
            db.sql(theirs)

    def try_migration_lock(self, db: Link) -> bool:
        db.sql("SET SESSION wait_timeout = 86400")
        name = _name(f"migrate:{db.sql('SELECT DATABASE()')[0][0]}")
        return bool(db.sql(f"SELECT GET_LOCK({name}, 0)")[0][0] == 1)

    def interrupter(self, database: Connections, driver: Any, lock_name: str) -> Callable[[], None]:
        return lambda: database.inspect(lambda db: _kill(db, "QUERY", lock_name))

    def presence(self, database: Connections, lock_name: str) -> Presence:
        return _Presence(database.dedicated(), lock_name)

    def held(self, db: Link, lock_names: Collection[str]) -> set[str]:
        asked = ", ".join(f"IS_USED_LOCK({_name(lock_name)})" for lock_name in lock_names)
        holders = db.sql(f"SELECT {asked}")[0]
        return {
            lock_name
            for lock_name, holder in zip(lock_names, holders, strict=True)
            if holder is not None
        }

    def evict(self, db: Link, lock_names: Collection[str]) -> None:
        for lock_name in self.held(db, lock_names):
            _kill(db, "CONNECTION", lock_name)

    def uptime(self, db: Link) -> float:
        # Whole seconds, rounded up so that a beat after the start never seems to precede it.
        return float(db.sql("SHOW GLOBAL STATUS LIKE 'Uptime'")[0][1]) + 1

    def read_only(self, db: Link) -> bool:
        return db.sql("SELECT @@read_only")[0][0] not in (0, "OFF")


class _Presence(ConnectionPresence):
    def _take(self, lock_name: str) -> None:
        self._db.sql("SET SESSION wait_timeout = 86400")
        self._db.dialect.begin_job(self._db, lock_name)

    def wait(self, duration: float) -> list[str]:
        readable(self._db.dialect.socket(self._db.driver) or 0, duration)
        self._db.sql("DO 1")
        return []
