"""Transaction-level advisory locks, which also hold behind a pooler in transaction mode.

Every statement in a lock's transaction is literal SQL: after one with parameters, or a prepared
one, the server keeps a snapshot, which holds back vacuum for as long as the lock lasts.
"""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any, cast

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from tenure._db import callers
from tenure._db.connection import StoreConnection
from tenure._db.dialects.postgres import OWN_LOCK_PREFIX, Postgres, outside_transaction
from tenure._db.schema import locks
from tenure._features.locks.base import (
    STATEMENT_TIMEOUT,
    HeldLock,
    LockConnection,
    Locker,
    discarding_on_error,
    this_process,
)
from tenure._features.locks.names import LockEntry, LockKey, numbered
from tenure._util.text import digest64
from tenure._util.units import SECOND
from tenure.errors import Busy, Misuse

if TYPE_CHECKING:
    from tenure._db.database import Database

_SETTINGS = (
    "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL tenure.lock = 'held';"
    # A machine that vanishes keeps its locks for a minute, not for hours.
    "SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10;"
    "SET LOCAL tcp_keepalives_count = 3;"
)
_NOTICE_DEATH = "SET LOCAL client_connection_check_interval = 250;"
_NAME_KEPT = 600 * SECOND
_LONGEST_TIMEOUT = 2**31 - 1
_ABORTED = "25P02"
_IN_ERROR = 3
_LABEL = re.compile(r"tenure lock (\d+) (.*)")
_ADVISORY = sa.text("""
    SELECT objsubid, (classid::bigint << 32) | objid::bigint AS whole,
        classid::int AS high, objid::int AS low, granted, mode, pid,
        application_name, host(client_addr) AS address, extract(epoch from now()) AS now,
        extract(epoch from now() - CASE WHEN granted THEN coalesce(xact_start, state_change)
            ELSE query_start END) AS age
    FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
""")


class AdvisoryLocker(Locker):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._named: set[LockKey] = set()
        self._settings: str | None = None

    def acquire(self, key: LockKey, timeout: float | None) -> HeldLock | None:
        key = self._scoped(key)
        self._record_name(key)
        db = self.connect()
        with discarding_on_error(db):
            db.driver.prepare_threshold = None
            db.sql(self._supported_settings(db) + _label())
            if _try(db, key) or (timeout != 0 and self._wait(db, key, timeout)):
                return _Advisory(self, key, db)
            db.sql("ROLLBACK")
            db.connection.close()
        return None

    def acquire_in(self, db: StoreConnection, key: LockKey, timeout: float | None) -> bool:
        key = self._scoped(key)
        self._record_name(key)
        taken = _try(db, key)
        if outside_transaction(db.driver):
            raise Misuse("The connection is in autocommit, so the lock would end at once.")
        if taken or timeout == 0:
            return taken
        try:
            with callers.joining(self.database, db):
                db.sql(f"SET LOCAL lock_timeout = {_milliseconds(timeout)}")
                db.sql(f"SELECT pg_advisory_xact_lock({_arguments(key)})")
        except Busy:
            return False
        return True

    def listing(self) -> list[LockEntry]:
        return self.database.read(_listing)

    def _scoped(self, key: LockKey) -> LockKey:
        """A name belongs to the app's schema. A number is shared with other programs as it is."""
        namespace = cast(Postgres, self.database.dialect).namespace
        if namespace is None or key == numbered(*key.numbers):
            return key
        return LockKey((digest64("lock in schema", namespace, str(key)),), key.name)

    def _wait(self, db: StoreConnection, key: LockKey, timeout: float | None) -> bool:
        (restore,) = db.sql(
            "SELECT 'SET LOCAL lock_timeout = ' || quote_literal(current_setting('lock_timeout'))"
            " || '; SET LOCAL statement_timeout = '"
            " || quote_literal(current_setting('statement_timeout'))"
        )[0]
        limit = _milliseconds(timeout)
        db.sql(f"SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = {limit}")
        db.statement_timeout = None if timeout is None else timeout + STATEMENT_TIMEOUT
        try:
            db.sql(f"SELECT pg_advisory_xact_lock({_arguments(key)})")
        except DBAPIError as error:
            if self.database.fault(error) != "lock":
                raise
            return False
        finally:
            db.statement_timeout = STATEMENT_TIMEOUT
        db.sql(f"{restore}; {_label()}")
        return True

    def _supported_settings(self, db: StoreConnection) -> str:
        if self._settings is None:
            settings, version = _SETTINGS, db.driver.info.server_version // 10_000
            if version >= 17:
                settings += "SET LOCAL transaction_timeout = 0;"
            if version >= 14:
                try:
                    db.sql(_NOTICE_DEATH)
                    settings += _NOTICE_DEATH
                except DBAPIError as error:
                    if error.connection_invalidated:
                        raise
                    db.connection.rollback()  # the server's operating system lacks this check
            self._settings = settings
        return self._settings

    def _record_name(self, key: LockKey) -> None:
        """Commits the name for `tenure locks`, which cannot see into the lock's transaction."""
        if self.time_to_sweep():
            self._named = set()
            self.database.write_one(_sweep)
        if key not in self._named:
            self.database.write_one(_record, key)
            self._named.add(key)


class _Advisory(HeldLock):
    db: StoreConnection

    def is_held(self) -> bool:
        try:
            # The setting, like the lock, lasts as long as the transaction.
            return bool(self.db.sql("SELECT current_setting('tenure.lock', true)")[0][0] == "held")
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) != _ABORTED:
                raise
            # A user's failed statement aborts only the savepoint that was made after the lock.
            return self._used

    def roll_back_statements(self, connection: LockConnection) -> None:
        while (inner := connection.get_nested_transaction()) not in (None, connection.savepoint):
            assert inner is not None
            inner.rollback()
        connection.savepoint.rollback()

    def commit(self) -> None:
        if (
            not self.db.connection.invalidated
            and self.db.driver.info.transaction_status == _IN_ERROR
        ):
            self.check()
            raise Misuse(
                "A statement on lock.connection failed, so nothing in the block was committed. "
                "To go on after an error, use lock.connection.begin_nested()."
            )
        super().commit()


def _arguments(key: LockKey) -> str:
    kind = "bigint" if len(key.numbers) == 1 else "int"
    return ", ".join(f"'{number}'::{kind}" for number in key.numbers)


def _try(db: StoreConnection, key: LockKey) -> bool:
    return bool(db.sql(f"SELECT pg_try_advisory_xact_lock({_arguments(key)})")[0][0])


def _milliseconds(timeout: float | None) -> int:
    """A timeout as `lock_timeout` takes it, where 0 means no limit."""
    return 0 if timeout is None else min(math.ceil(timeout * 1000), _LONGEST_TIMEOUT)


def _label() -> str:
    """SQL that puts this process and the time in `application_name`, which every role can read."""
    process = re.sub(r"[^\w@.-]", "_", this_process(), flags=re.ASCII)
    moment = "(extract(epoch from clock_timestamp()) * 1000)::bigint"
    label = f"left('tenure lock ' || {moment} || ' {process}', 63)"
    return f"SELECT set_config('application_name', {label}, true)"


def _record(db: StoreConnection, key: LockKey) -> None:
    statement = db.dialect.upsert(locks, lambda new: {"at": new.at, "name": new.name})
    db.change(statement.values(id=str(key), key=str(key), name=key.name, at=db.dialect.now))


def _sweep(db: StoreConnection) -> None:
    in_use = {str(_key(row)) for row in db.rows(_ADVISORY)}
    unused = locks.c.id.not_in(in_use)
    old = sa.select(locks.c.id).where(locks.c.at < db.dialect.now - _NAME_KEPT, unused)
    chosen = db.dialect.picked(locks.c.id, old.with_for_update(skip_locked=True).correlate(None))
    db.change(sa.delete(locks).where(chosen))


def _key(row: Any) -> LockKey:
    return numbered(row.whole) if row.objsubid == 1 else numbered(row.high, row.low)


def _listing(db: StoreConnection) -> list[LockEntry]:
    found = [(_key(row), row) for row in db.rows(_ADVISORY)]
    named = sa.select(locks.c.id, locks.c.name).where(locks.c.id.in_({str(k) for k, _ in found}))
    names = {row.id: row.name for row in db.rows(named)}
    entries = []
    for key, row in found:
        name = names.get(str(key))
        if name is None and row.objsubid == 1 and row.whole >> 48 == OWN_LOCK_PREFIX:
            continue
        if label := _LABEL.fullmatch(row.application_name or ""):
            process, age = label[2], float(row.now) - int(label[1]) / 1000
        else:
            process = "@".join(filter(None, (row.application_name or "unnamed", row.address)))
            age = row.age
        entries.append(
            LockEntry(
                name or key.name,
                "held" if row.granted else "waiting",
                process,
                None if age is None else max(float(age), 0.0),
                str(key),
                session=row.pid,
                shared=row.mode == "ShareLock",
                foreign=name is None,
            )
        )
    return entries
