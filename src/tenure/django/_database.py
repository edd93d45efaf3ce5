"""Tenure's tables, in a database that Tenure shares with Django's own connections."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from django.core.exceptions import ImproperlyConfigured
from django.db import Error, connections, transaction

from tenure._db import schema
from tenure._db.connection import Compiled, Outcome, Params, StoreConnection
from tenure._db.database import Database
from tenure._db.dialects.base import Fault
from tenure._db.migrations import migrate
from tenure._util.clock import Clock
from tenure.errors import NotFound

T = TypeVar("T")


def in_test_case(connection: Any) -> bool:
    return any(map(_is_test_case, connection.atomic_blocks))


def in_own_transaction(connection: Any) -> bool:
    """Whether the project's code, and not just a `TestCase`, has a transaction open."""
    blocks = connection.atomic_blocks
    return not (_is_test_case(blocks[-1]) if blocks else connection.get_autocommit())


def _is_test_case(block: Any) -> bool:
    """Django has no public way to tell."""
    return bool(block._from_testcase)  # noqa: SLF001


class ProjectDatabase(Database):
    def __init__(
        self,
        alias: str,
        clock: Clock,
        for_tests: bool,
        schema_name: str | None,
        encryption_keys: Sequence[bytes],
    ) -> None:
        connection = connections[alias]
        self.alias = alias
        self.name = connection.settings_dict["NAME"]
        self._in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
        url = _url_of(connection)
        if self._in_memory:
            # The tables are in Django's memory, but lock files still need a folder.
            self._folder = tempfile.TemporaryDirectory(prefix="tenure-")
            url = url.set(database=f"{self._folder.name}/tenure.db")
        super().__init__(url, clock, schema_name, encryption_keys=encryption_keys)
        self.compiler = self._own.dialect
        # A shared keyring's first key waits for other processes, and each test adds it anew.
        self.keyring.shared &= not for_tests
        for engine in (self.engine, self._own, self.lock_engine):
            if self.dialect.has_server:
                _connect_like_django(engine, alias)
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

    def _require_format(self, borrowed: StoreConnection | None) -> None:
        if not (self.dialect.one_writer and isinstance(borrowed, DjangoConnection)):
            return super()._require_format(borrowed)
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
        """Whether the rows are hidden from all connections but Django's, as in a `TestCase`."""
        return self._in_memory or in_test_case(connections[self.alias])

    def wake_workers(self, db: StoreConnection) -> None:
        if db.wakeups and not self.only_django_sees():
            super().wake_workers(db)

    def _autocommit(self, work: Callable[[StoreConnection], T], writes: bool) -> T:
        if self.only_django_sees():
            return self._transaction(work)
        try:
            return super()._autocommit(work, writes)
        except NotFound:
            # The run may have been started in Django's transaction, which is still open.
            if writes or (db := self.open_transaction()) is None:
                raise
        return work(db)

    def _transaction(self, work: Callable[[StoreConnection], T]) -> T:
        if not self.only_django_sees():
            return super()._transaction(work)
        with transaction.atomic(self.alias):
            return work(DjangoConnection(connections[self.alias], self))


class DjangoConnection(StoreConnection):
    """Runs Tenure's statements on the connection that Django has open.

    SQLAlchemy only compiles them, since an engine that was lent the connection would roll it back.
    """

    def __init__(self, wrapper: Any, database: ProjectDatabase) -> None:
        super().__init__(None, database.dialect)  # type: ignore[arg-type]
        wrapper.validate_no_broken_transaction()
        wrapper.ensure_connection()
        self._wrapper = wrapper
        self._driver = wrapper.connection
        self._database = database

    @property
    def driver(self) -> Any:
        return self._driver

    @property
    def compiler(self) -> sa.Dialect:
        return self._database.compiler

    def _execute(self, statement: sa.Executable | str, params: Params) -> Outcome:
        try:
            with (
                self._wrapper.wrap_database_errors,
                contextlib.closing(self._cursor()) as cursor,
            ):
                if not isinstance(statement, str):
                    return self._compiled(statement, params).run(cursor, params)
                cursor.execute(statement)
                return cursor.fetchall() if cursor.description else (), 0
        except Exception as error:
            undone = not self.dialect.error_aborts_transaction
            if undone and self._database.fault(error) == "deadlock":
                # InnoDB has rolled back, and would commit the rest of the block by itself.
                self._wrapper.needs_rollback = self._wrapper.in_atomic_block
            raise

    def _cursor(self) -> Any:
        if self._wrapper.vendor == "postgresql":
            # Django's cursor writes values into the SQL, where the lowest bigint cannot be cast.
            return self._wrapper.Database.Cursor(self._driver)
        return self._driver.cursor()

    def _compiled(self, statement: sa.Executable, params: Params) -> Compiled:
        names = tuple(params[0] if isinstance(params, list) else params)
        variants: dict[tuple[str, ...], Compiled] = self.dialect.compiled.get(id(statement), {})
        if names not in variants:
            if isinstance(statement, sa.Insert):
                statement = statement.inline()  # or SQLAlchemy expects to fetch a serial id first
            schema = self.dialect.home.schema
            variants[names] = Compiled(statement, self.compiler, names, schema)
        return variants[names]


# How Tenure's own connections reach the database that Django's settings describe

# These shape values and cursors for the ORM. All other parameters say how to connect.
_FOR_THE_ORM = ("conv", "context", "cursor_factory", "cursorclass", "prepare_threshold")
_WHERE_MYSQL_IS = ("unix_socket", "read_default_file")


def _url_of(connection: Any) -> sa.URL:
    """Names the database. `_connect_like_django` supplies the rest of what a connection needs."""
    if connection.vendor == "postgresql":
        return _postgres(connection)
    if connection.vendor == "mysql":
        return _mysql(connection)
    if connection.vendor != "sqlite":
        raise ImproperlyConfigured(
            "Tenure runs on PostgreSQL, MySQL, MariaDB and SQLite, "
            f"and DATABASES[{connection.alias!r}] is none of them."
        )
    name = str(connection.settings_dict["NAME"])
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return sa.URL.create("sqlite", database=path)


def _postgres(connection: Any) -> sa.URL:
    if connection.Database.__name__ != "psycopg":
        raise ImproperlyConfigured("Tenure needs psycopg 3. Install its `postgres` extra.")
    given = _texts(connection.get_connection_params())
    user, password, name = (given.pop(key, None) for key in ("user", "password", "dbname"))
    if "port" in given and "," not in given["port"]:
        # libpq takes one port for several hosts, and SQLAlchemy does not.
        given["port"] = ",".join([given["port"]] * (given.get("host", "").count(",") + 1))
    return sa.URL.create("postgresql", user, password, database=name, query=given)


def _mysql(connection: Any) -> sa.URL:
    # The driver that Django uses, so that OPTIONS fit it and errors are of one family.
    driver = "pymysql" if connection.Database.__name__ == "pymysql" else "mysqldb"
    params = connection.get_connection_params()
    given = _texts(params)
    query = {key: text for key, text in given.items() if key in _WHERE_MYSQL_IS}
    user, password, host, name = map(given.get, ("user", "password", "host", "database"))
    return sa.URL.create(f"mysql+{driver}", user, password, host, params.get("port"), name, query)


def _texts(params: dict[str, Any]) -> dict[str, str]:
    plain = params.keys() - _FOR_THE_ORM
    return {key: str(params[key]) for key in plain if isinstance(params[key], str | int | PathLike)}


def _connect_like_django(engine: sa.Engine, alias: str) -> None:
    """Asks Django at each connect, so that sockets, TLS and short-lived passwords all apply."""

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: Any, ours: dict[str, Any]) -> None:
        theirs = connections[alias].get_connection_params()
        flags = ours.get("client_flag", 0)
        ours.update({name: theirs[name] for name in theirs.keys() - _FOR_THE_ORM})
        if flags:
            ours["client_flag"] |= flags
        if "db" in ours and "database" in ours:
            del ours["db"]
        if "passwd" in ours and "password" in ours:
            del ours["passwd"]

    if role := connections.settings[alias]["OPTIONS"].get("assume_role"):

        @sa.event.listens_for(engine, "connect", insert=True)
        def assume_role(driver: Any, record: Any) -> None:
            with contextlib.closing(driver.cursor()) as cursor:
                cursor.execute("SELECT set_config('role', %s, false)", [role])
            driver.commit()
