"""`GET_LOCK`, on MySQL and MariaDB.

An ordinary account cannot list these locks, so each connection that takes them keeps a row that
says what it last asked for. The server is asked whether that is still true.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import locks
from tenure._features.locks.base import (
    STATEMENT_TIMEOUT,
    HeldLock,
    Locker,
    discarding_on_error,
    this_process,
)
from tenure._features.locks.names import LockEntry, LockKey
from tenure._model.ids import new_ids
from tenure._util.batching import batched
from tenure._util.text import digest
from tenure._util.units import SECOND
from tenure.errors import DatabaseUnavailable

_LONGEST_WAIT = 60
_POLL = 0.01
_YEAR = 31_536_000
_MARIADB_TIMEOUTS = ("idle_transaction", "idle_readonly_transaction", "idle_write_transaction")


@dataclass(frozen=True)
class _Session:
    id: str
    """The key of the connection's row, and the name of a lock that it holds while it lives."""
    number: int
    """The server's id for the connection, which the server may later give to another."""
    schema: str
    mariadb: bool


class NamedLocker(Locker):
    def acquire(self, key: LockKey, timeout: float | None) -> HeldLock | None:
        if self.time_to_sweep():
            self.database.write_one(_sweep)
        db = self.connect()
        with discarding_on_error(db):
            session = _session(db)
            name = _name(session.schema, str(key))
            taken = _get(db, session, name, 0)
            if not taken and timeout != 0:
                self.database.write_one(_record, session, key, True)
                taken = _wait(db, session, name, timeout)
            if taken or timeout != 0:
                self.database.write_one(_record, session, key, False)
            if taken:
                return _Named(self, key, db, name)
            db.connection.close()
        return None

    def listing(self) -> list[LockEntry]:
        return self.database.read(_listing)


class _Named(HeldLock):
    db: StoreConnection

    def __init__(self, locker: Locker, key: LockKey, db: StoreConnection, name: str) -> None:
        super().__init__(locker, key, db)
        self._name = name

    def is_held(self) -> bool:
        return bool(self.db.sql(f"SELECT IS_USED_LOCK({self._name}) = CONNECTION_ID()")[0][0])

    def unlock(self, db: StoreConnection) -> None:
        db.sql(f"DO RELEASE_LOCK({self._name})")


def _name(schema: str, key: str) -> str:
    """A digest, since the server's lock names are short, may ignore case, and span databases."""
    return f"'tenure-lock:{digest(schema, key)}'"


def _session(db: StoreConnection) -> _Session:
    info = db.connection.info
    if "lock_session" not in info:
        number, schema, version = db.sql("SELECT CONNECTION_ID(), DATABASE(), VERSION()")[0]
        session = _Session(new_ids(1)[0], number, schema, "mariadb" in version.lower())
        idle = [f", {kind}_timeout = 0" for kind in _MARIADB_TIMEOUTS if session.mariadb]
        db.sql(f"SET SESSION wait_timeout = {_YEAR}{''.join(idle)}")
        db.dialect.begin_job(db, session.id)
        info["lock_session"] = session
    found: _Session = info["lock_session"]
    return found


def _wait(db: StoreConnection, session: _Session, name: str, timeout: float | None) -> bool:
    give_up = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := give_up - time.monotonic()) > 0:
        if left < 1:
            time.sleep(min(left, _POLL))  # MySQL rounds a wait to whole seconds
        if _get(db, session, name, int(min(left, _LONGEST_WAIT))):
            return True
    return False


def _get(db: StoreConnection, session: _Session, name: str, wait: int) -> bool:
    # The server's limit on statements is not meant for this wait.
    limit = wait + int(STATEMENT_TIMEOUT)
    if session.mariadb:
        select = f"SET STATEMENT max_statement_time = {limit} FOR SELECT"
    else:
        select = f"SELECT /*+ MAX_EXECUTION_TIME({limit * 1000}) */"
    db.statement_timeout = limit
    answer = db.sql(f"{select} GET_LOCK({name}, {wait})")[0][0]
    db.statement_timeout = STATEMENT_TIMEOUT
    if answer is None:
        raise DatabaseUnavailable("The database ended the wait for the lock.")
    return bool(answer)


def _record(db: StoreConnection, session: _Session, key: LockKey, waiting: bool) -> None:
    who = {"id": session.id, "session": session.number, "process": this_process()}
    db.change(_upsert(db.dialect), **who, key=str(key), name=key.name, waiting=int(waiting))


@built_once
def _upsert(dialect: Dialect) -> sa.Executable:
    changed = ("key", "name", "waiting", "at")
    statement = dialect.upsert(locks, lambda new: {column: new[column] for column in changed})
    return statement.values(at=dialect.now)


def _rows(db: StoreConnection) -> tuple[list[Any], list[str]]:
    """The rows of live connections, and the ids of the others."""
    rows = db.rows(sa.select(locks, db.dialect.now.label("now")))
    live: set[str] = set()
    for some in batched(rows, 500):
        live |= db.dialect.held(db, [row.id for row in some])
    return [row for row in rows if row.id in live], [row.id for row in rows if row.id not in live]


def _sweep(db: StoreConnection) -> None:
    if dead := _rows(db)[1]:
        db.change(sa.delete(locks).where(locks.c.id.in_(dead)))


def _listing(db: StoreConnection) -> list[LockEntry]:
    if not (rows := _rows(db)[0]):
        return []
    schema = db.sql("SELECT DATABASE()")[0][0]
    holders = db.sql("SELECT " + ", ".join(f"IS_USED_LOCK({_name(schema, r.key)})" for r in rows))
    return [
        LockEntry(
            row.name,
            "held" if holder == row.session else "waiting",
            row.process,
            max(row.now - row.at, 0) / SECOND,
            row.key,
            session=row.session,
        )
        for row, holder in zip(rows, holders[0], strict=True)
        if row.waiting or holder == row.session
    ]
