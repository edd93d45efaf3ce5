"""PostgreSQL, directly or behind a pooler in transaction mode."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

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
    on_conflict,
    readable,
    savepoint,
)
from tenure._db.dialects.batch_sql import JsonLookup, LateralProbes
from tenure._db.schema import TEXT, VERSION_TABLE
from tenure._util.clock import Clock
from tenure._util.text import digest

OWN_LOCK_PREFIX = 0x7465
"""The top 16 bits of every advisory key that Tenure takes for itself."""

_FAULTS: dict[str, Fault] = {
    "23505": "duplicate",
    "40001": "deadlock",
    "40P01": "deadlock",
    "42P01": "missing",
    "55P03": "lock",
    "25P03": "disconnect",
    "25006": "disconnect",  # a demoted primary: the next connection finds the new one
}
_LASTING_TRANSACTION = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0"
)
_HOME = f"""
    SELECT coalesce(
        (SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
         WHERE pg_class.oid = to_regclass('{VERSION_TABLE}')),
        current_schema()
    ), session_user, current_setting('role')
"""
_HOLDERS = """
    FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND ((classid::bigint << 32) | objid::bigint) IN ({keys})
"""


def _key(lock_name: str) -> int:
    return OWN_LOCK_PREFIX << 48 | int(digest(lock_name)[:12], 16)


def _lock_in_transaction(lock_name: str) -> str:
    return f"SELECT pg_advisory_xact_lock_shared({_key(lock_name)})"


def _holders(lock_names: Collection[str]) -> str:
    return _HOLDERS.format(keys=", ".join(str(_key(lock_name)) for lock_name in lock_names))


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def outside_transaction(driver: Any) -> bool:
    """For any driver that a caller may have."""
    if hasattr(driver, "is_in_transaction"):  # asyncpg
        return not driver.is_in_transaction()
    if hasattr(driver, "_transaction_status"):  # pg8000
        return bool(driver._transaction_status == b"I")  # noqa: SLF001
    return getattr(getattr(driver, "info", None), "transaction_status", None) == 0


def _sqlstate(error: BaseException) -> str | None:
    if error.args and isinstance(error.args[0], dict):  # pg8000
        return error.args[0].get("C")
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)


def _set_locally(db: Link, settings: dict[str, str]) -> str | None:
    """Returns the transaction's id, which it has once it has written."""
    calls = (f"set_config('{name}', {literal(value)}, true)" for name, value in settings.items())
    row = db.sql(f"SELECT pg_current_xact_id_if_assigned()::text, {', '.join(calls)}")[0]
    return cast("str | None", row[0])


class Postgres(Dialect):
    extra = "postgres"
    drivers = ("psycopg",)
    async_driver = "psycopg_async"
    has_local_settings = True
    writable_ctes = True
    # A row that changed after the statement began is then passed over, like one that is locked.
    row_address = "ctid"
    per_run = JsonLookup()
    probes = LateralProbes()
    error_aborts_transaction = True
    # This is evaluated for each row, and `extract` would do that in slow decimal arithmetic.
    now = sa.literal_column(
        "(date_part('epoch', statement_timestamp()) * 1000000)::bigint", sa.BigInteger
    )

    def __init__(self, url: sa.URL, clock: Clock, schema: str | None) -> None:
        super().__init__(url.set(drivername="postgresql+psycopg"), clock)
        self._schema = schema
        self.namespace = None if schema in (None, "public") else schema
        """Goes into the names of channels and advisory locks, which all schemas share."""
        self.channel: str = f"tenure_{digest(self.namespace)}" if self.namespace else "tenure"

    def connect_arguments(self) -> dict[str, Any]:
        defaults: dict[str, object] = {
            "connect_timeout": CONNECT_WAIT,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "client_encoding": "utf8",
        }
        hosts = self.url.query.get("host", "")
        if not isinstance(hosts, str) or "," in hosts:
            defaults["target_session_attrs"] = "read-write"
        return {name: value for name, value in defaults.items() if name not in self.url.query}

    def engine_options(self, *, own: bool) -> dict[str, Any]:
        return {"use_native_hstore": not own}

    def async_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # A cursor class is either synchronous or async.
        return {name: value for name, value in arguments.items() if name != "cursor_factory"}

    def prepare_async(self, driver: Any) -> None:
        driver.prepare_threshold = None  # there may be a pooler in between

    def prepare(self, driver: Any, *, own: bool) -> None:
        driver.rollback()
        before, driver.autocommit = driver.autocommit, True
        if self.pooled(driver):
            driver.prepare_threshold = None
        elif own:
            # A plan made while the table was empty is kept, and must not be a scan.
            driver.execute(
                f"SET lock_timeout = '{LOCK_WAIT}s'; SET enable_seqscan = off; SET jit = off;"
                "SET default_transaction_isolation = 'read committed'"
            )
        driver.autocommit = before

    @staticmethod
    def pooled(driver: Any) -> bool:
        """Whether a pooler is in between. A pooler makes up the process id that it announces."""
        actual = driver.execute("SELECT pg_backend_pid()", prepare=False).fetchone()[0]
        return bool(actual != driver.info.backend_pid)

    def socket(self, driver: Any) -> int | None:
        return None if driver.closed else int(driver.fileno())

    def fault(self, error: BaseException) -> Fault:
        code = _sqlstate(error)
        if code is None:
            # By name, since a caller may have any driver. A timeout is a subclass.
            kinds = {kind.__name__ for kind in type(error).__mro__}
            return "disconnect" if "OperationalError" in kinds else "rejected"
        if code.startswith(("08", "57P")):
            return "disconnect"
        return _FAULTS.get(code, "rejected" if code.startswith(("22", "23", "54")) else "other")

    def find_home(self, db: Link) -> Home:
        home = Home(*db.sql(_HOME)[0])
        return home._replace(schema=self._schema or home.schema)

    def has_table(self, db: Link, name: str) -> bool:
        if self.home.schema is None:
            return False
        table = literal(f"{identifier(self.home.schema)}.{name}")
        return bool(db.sql(f"SELECT to_regclass({table}) IS NOT NULL")[0][0])

    def identity(self, db: Link) -> str | None:
        # A restored copy has its origin's system identifier, but not its time of starting.
        rows = db.sql(
            "SELECT current_database() || ' ' || extract(epoch from pg_postmaster_start_time()) "
            "WHERE NOT pg_is_in_recovery()"
        )
        return rows[0][0] if rows else None

    def among(self, column: sa.ColumnElement[str], name: str) -> sa.ColumnElement[bool]:
        # One string is far cheaper for the driver than a list. The subquery hides its length from
        # the planner, which would otherwise plan a short list anew each time.
        ids = sa.select(sa.bindparam(name, type_=TEXT)).scalar_subquery()
        return column == sa.any_(sa.func.string_to_array(ids, sa.text("','")))

    def pack(self, ids: Sequence[str]) -> object:
        return ",".join(ids)

    def picked(self, column: sa.ColumnElement[str], query: Any) -> sa.ColumnElement[bool]:
        # With IN, the planner may run the query again for each row, and pass its LIMIT.
        return column == sa.any_(sa.func.array(query.scalar_subquery()))

    def newest_with(
        self, query: sa.Select[Any], column: Any, value: Any, id: Any
    ) -> sa.Select[Any]:
        # Given an equality, the planner may walk the primary key past every other row. A range
        # keeps the column in the order, which only the right index can give.
        chosen = column.is_(None) if value is None else column.between(value, value)
        return query.where(chosen).order_by(column.desc(), id.desc())

    def upsert(self, table: sa.Table, changes: Changes, source: Any = None) -> sa.Insert:
        return on_conflict(insert, table, changes, source)

    def begin(self, db: Link, lock_name: str | None, wait: float) -> None:
        db.sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {round(wait * 1000)};"
            "SET LOCAL idle_in_transaction_session_timeout = '60s'"
            + (f"; {_lock_in_transaction(lock_name)}" if lock_name else "")
        )

    def begin_job(self, db: Link, lock_name: str) -> None:
        db.sql(_lock_in_transaction(lock_name))

    def watch_transaction(self, db: Link) -> None:
        pass

    def transaction_intact(self, db: Link) -> bool:
        return bool(db.driver.info.transaction_status.name == "INTRANS")

    def restore_settings(self, db: Link, *, session: bool) -> None:
        # Deferred triggers are the job's own, so they fire under its settings. Closing does not
        # reset a pooler's connection to the server, so that is done here.
        db.sql(
            "SET CONSTRAINTS ALL IMMEDIATE;"
            + ("RESET ALL;" if session else "")
            + "SET LOCAL statement_timeout TO DEFAULT; SET LOCAL lock_timeout TO DEFAULT;"
            f"SELECT set_config('role', {literal(self.home.role)}, {not session})"
        )

    @contextlib.contextmanager
    def borrowed(self, db: Link) -> Iterator[None]:
        timeout, role, login = db.sql(
            "SELECT current_setting('lock_timeout'), current_setting('role'), session_user::text"
        )[0]
        ours, theirs = {"lock_timeout": f"{LOCK_WAIT}s"}, {"lock_timeout": timeout}
        if login == self.home.login and role != self.home.role:
            # A tenant's role has no rights to Tenure's tables.
            ours["role"], theirs["role"] = self.home.role, role
        # A caller in autocommit has no transaction to put a savepoint in.
        with all_or_none(db, "BEGIN") if outside_transaction(db.driver) else savepoint(db):
            _set_locally(db, ours)
            yield
            db.transaction_id = _set_locally(db, theirs)

    def ended_transactions(self, db: Link, ids: Collection[str]) -> set[str]:
        # Not `pg_xact_status`, which may call a commit done while it still waits for a standby.
        listed = f"unnest('{{{','.join(ids)}}}'::xid8[])"
        ended = "pg_visible_in_snapshot(id, pg_current_snapshot())"
        return {id for (id,) in db.sql(f"SELECT id::text FROM {listed} AS id WHERE {ended}")}

    def try_migration_lock(self, db: Link) -> bool:
        db.driver.prepare_threshold = None  # a prepared statement would not survive the changes
        db.sql(_LASTING_TRANSACTION)
        taken = bool(db.sql(f"SELECT pg_try_advisory_xact_lock({_key('migrate')})")[0][0])
        if not taken:
            db.sql("ROLLBACK")
        return taken

    def interrupter(
        self, database: Connections, driver: Any, lock_name: str
    ) -> Callable[[], object]:
        def by_request() -> object:
            return driver.cancel_safe(timeout=CONNECT_WAIT)

        def by_lock() -> None:
            cancel = f"SET LOCAL ROLE NONE; SELECT pg_cancel_backend(pid) {_holders([lock_name])}"
            database.inspect(lambda db: db.sql(cancel))

        # A cancel request needs no free connection, but some proxies hand out no key for one, or
        # do not pass it on. So the two ways take turns.
        ways = itertools.cycle([by_request, by_lock] if driver.info.backend_pid else [by_lock])
        return lambda: next(ways)()

    def presence(self, database: Connections, lock_name: str) -> Presence:
        return _Presence(database.dedicated(), lock_name, self.channel)

    def held(self, db: Link, lock_names: Collection[str]) -> set[str]:
        query = f"SELECT (classid::bigint << 32) | objid::bigint {_holders(lock_names)}"
        keys = {key for (key,) in db.sql(query)}
        return {lock_name for lock_name in lock_names if _key(lock_name) in keys}

    def evict(self, db: Link, lock_names: Collection[str]) -> None:
        # The server compares our current role with the role that the holder logged in as.
        db.sql(f"SET LOCAL ROLE NONE; SELECT pg_terminate_backend(pid) {_holders(lock_names)}")

    def uptime(self, db: Link) -> float:
        return float(db.sql("SELECT extract(epoch from now() - pg_postmaster_start_time())")[0][0])

    def read_only(self, db: Link) -> bool:
        return bool(db.sql("SHOW transaction_read_only")[0][0] == "on")


class _Presence(ConnectionPresence):
    def __init__(self, db: Link, lock_name: str, channel: str) -> None:
        self._channel = channel
        super().__init__(db, lock_name)

    def _take(self, lock_name: str) -> None:
        db, driver = self._db, self._db.driver
        self._heard: list[str] = []
        self._pinged_at = time.monotonic()
        driver.prepare_threshold = None
        self.listens = not Postgres.pooled(driver)
        if self.listens:
            driver.add_notify_handler(lambda notice: self._heard.append(notice.payload))
            db.sql(
                f"SELECT pg_advisory_lock_shared({_key(lock_name)}); LISTEN {self._channel};"
                # PostgreSQL 13 does not have this setting.
                "SELECT set_config(name, '0', false) FROM pg_settings "
                "WHERE name = 'idle_session_timeout'"
            )
        else:
            # A pooler keeps a client on one server connection only inside a transaction.
            db.sql(f"{_LASTING_TRANSACTION}; {_lock_in_transaction(lock_name)}")

    def wait(self, duration: float) -> list[str]:
        wire = self._db.driver.pgconn
        # To a proxy or a server, a client that only receives notifications is idle.
        until_ping = self._pinged_at + duration - time.monotonic()
        if until_ping <= 0 or not (self._heard or readable(wire.socket, until_ping)):
            self._db.sql("SELECT 1")
            self._pinged_at = time.monotonic()
        wire.consume_input()
        while notice := wire.notifies():
            self._heard.append(notice.extra.decode())
        heard, self._heard = self._heard, []
        return heard
