"""SQLite in WAL mode. It has one writer and no server, so locks and beats are files beside it."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import json
import math
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from tenure._db.dialects.base import (
    LOCK_WAIT,
    Changes,
    Connections,
    Dialect,
    Fault,
    Link,
    Presence,
    all_or_none,
    on_conflict,
    rolled_back_by,
    savepoint,
)
from tenure._db.dialects.batch_sql import JsonProbes
from tenure._db.schema import TEXT, encryption
from tenure._util.clock import Clock
from tenure._util.greenlets import await_only, in_greenlet
from tenure._util.logs import log, warn_sparingly
from tenure._util.text import digest
from tenure.errors import Busy, InvalidArguments

_OLDEST = (3, 35)
"""The first version with RETURNING, which claims use."""
_BUSY_TIMEOUT = 30
_POLL = 0.001
_LEGACY_TRANSACTIONS = getattr(sqlite3, "LEGACY_TRANSACTION_CONTROL", None)
_BUSY = "Another connection is writing to the SQLite database, which has one writer at a time."


class SQLite(Dialect):
    drivers = ("pysqlite",)
    async_driver = "aiosqlite"
    one_writer = True
    probes = JsonProbes()
    has_server = False
    has_isolation_levels = False
    locks_end_with_connection = False
    migrates_itself = True
    fork_safe = False  # a child that inherits the open file can lose its writes

    def __init__(self, url: sa.URL, clock: Clock) -> None:
        name = url.database or ":memory:"
        if "uri" in url.query:
            name = name.removeprefix("file:")
        if name == ":memory:" or url.query.get("mode") == "memory":
            raise InvalidArguments(
                "Workers are other processes, so an in-memory SQLite database cannot serve. "
                "Use a file, such as sqlite:///tenure.db."
            )
        if sqlite3.sqlite_version_info < _OLDEST:
            raise InvalidArguments(
                f"Tenure needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a Python with a newer SQLite, as uv and conda install, or a database server."
            )
        self.path = Path(name).resolve()
        self.folder = Path(f"{self.path}-tenure")
        url = url if "uri" in url.query else url.set(database=str(self.path))
        super().__init__(url.set(drivername="sqlite+pysqlite"), clock)
        self._held: dict[str, tuple[int, set[Link | None]]] = {}
        self._held_lock = threading.Lock()
        self.now = sa.bindparam("wall_clock", callable_=clock.wall, type_=sa.BigInteger)

    def connect_arguments(self) -> dict[str, Any]:
        return {} if "timeout" in self.url.query else {"timeout": _BUSY_TIMEOUT}

    def adopt(self, driver: Any) -> None:
        # Since Python 3.12, `autocommit=False` keeps a transaction open at all times, and
        # `autocommit=True` makes commit() do nothing. Tenure begins and commits for itself.
        if _has_autocommit_mode(driver):
            driver.autocommit = _LEGACY_TRANSACTIONS
            driver.rollback()

    def prepare(self, driver: Any, *, own: bool) -> None:
        give_up = time.monotonic() + LOCK_WAIT
        while True:
            try:
                # Switching ignores the busy timeout when several processes try at once.
                if driver.execute("PRAGMA journal_mode = WAL").fetchone()[0] == "wal":
                    return
            except sqlite3.OperationalError as error:
                if self.fault(error) != "lock":
                    raise
            if time.monotonic() > give_up:
                raise Busy("The SQLite database could not be switched to WAL mode.")
            time.sleep(10 * _POLL)

    def prepare_async(self, driver: Any) -> None:
        # Under its own name, the connection's thread would look like one that a job left behind.
        getattr(driver, "_thread", driver).name = "tenure-sqlite"

    def fault(self, error: BaseException) -> Fault:
        name = getattr(error, "sqlite_errorname", "")
        if name in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
            return "duplicate"
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return "lock"
        if name.startswith(("SQLITE_CONSTRAINT", "SQLITE_TOOBIG")):
            return "rejected"
        return "missing" if str(error).startswith("no such table") else "other"

    def has_table(self, db: Link, name: str) -> bool:
        return bool(db.sql(f"SELECT 1 FROM sqlite_master WHERE name = '{name}'"))

    def identity(self, db: Link) -> str:
        files = [Path(file).resolve() for _, _, file in db.sql("PRAGMA database_list") if file]
        return "ours" if self.path in files else "another"

    def local_time(self) -> int:
        return self.clock.wall()

    def among(self, column: sa.ColumnElement[str], name: str) -> sa.ColumnElement[bool]:
        return column.in_(
            sa.select(sa.func.json_each(sa.bindparam(name, type_=TEXT)).table_valued("value"))
        )

    def pack(self, ids: Sequence[str]) -> object:
        return json.dumps(ids)

    def upsert(self, table: sa.Table, changes: Changes, source: Any = None) -> sa.Insert:
        return on_conflict(insert, table, changes, source)

    def begin(self, db: Link, lock_name: str | None, wait: float) -> None:
        if lock_name:
            self._take_lock(db, lock_name)
        self._take_write_lock(db.driver, wait)

    def begin_job(self, db: Link, lock_name: str) -> None:
        self._take_lock(db, lock_name)
        driver = db.connection.connection.dbapi_connection
        if _has_autocommit_mode(db.driver):
            db.connection.info["autocommit"] = db.driver.autocommit
            self.adopt(db.driver)
        # An engine that begins by itself has not taken the write lock.
        driver.rollback()  # type: ignore[union-attr]
        self._take_write_lock(driver, 0.1)

    def end_job(self, db: Link) -> None:
        if "autocommit" in db.connection.info:
            db.driver.autocommit = db.connection.info.pop("autocommit")

    @contextlib.contextmanager
    def borrowed(self, db: Link) -> Iterator[None]:
        self.plain_until = -math.inf  # The keyring must look again before a payload is written.
        driver = db.driver
        autocommit = driver.isolation_level is None or getattr(driver, "autocommit", None) is True
        if not driver.in_transaction:
            db.sql("SELECT 1")  # An engine that begins by itself does so at its first statement.
        if driver.in_transaction:
            together = savepoint(db)
        elif autocommit:
            together = all_or_none(db, "BEGIN IMMEDIATE")
        else:
            # The driver begins at our first write. A savepoint before that would commit by itself.
            together = rolled_back_by(db, "ROLLBACK", only_if=lambda: db.driver.in_transaction)
        with together:
            yield

    def _take_write_lock(self, driver: Any, wait: float) -> None:
        """Begins a transaction, after giving way to writers that are already waiting.

        SQLite does not queue writers, so back-to-back transactions would starve all others. A
        waiting writer therefore shows itself by a shared lock on the file `waiting`.
        """
        cursor = driver.cursor()
        cursor.execute("PRAGMA busy_timeout")
        before = cursor.fetchone()[0]
        cursor.execute("PRAGMA busy_timeout = 0")
        try:
            with self._opened(self.folder / "waiting") as waiting:
                if _locked(waiting, fcntl.LOCK_EX):
                    _nap(3 * _POLL)
                give_up = time.monotonic() + wait
                while not self._try_begin(cursor):
                    if time.monotonic() > give_up:
                        raise Busy(_BUSY)
                    with contextlib.suppress(BlockingIOError):
                        fcntl.flock(waiting, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    _nap(_POLL)
            if self.cipher is None and _may_be_encrypted(cursor):
                self.plain_until = -math.inf
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {before}")
            cursor.close()

    def _try_begin(self, cursor: Any) -> bool:
        try:
            cursor.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if self.fault(error) != "lock":
                raise
            return False
        return True

    def _file(self, lock_name: str) -> Path:
        return self.folder / f"mark-{digest(lock_name)}"

    def _open(self, path: Path) -> int:
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            self.folder.mkdir(exist_ok=True)
            return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)

    @contextlib.contextmanager
    def _opened(self, path: Path) -> Iterator[int]:
        descriptor = self._open(path)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _take_lock(self, db: Link | None, lock_name: str) -> None:
        """Several of an attempt's threads may hold its lock at once."""
        with self._held_lock:
            if lock_name not in self._held:
                descriptor = self._open(self._file(lock_name))
                self._held[lock_name] = (descriptor, set())
                os.write(descriptor, f"{os.getpid()}\n".encode())
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            self._held[lock_name][1].add(db)

    def release_lock(self, db: Link | None, lock_name: str) -> None:
        with self._held_lock:
            descriptor, holders = self._held.get(lock_name, (None, set()))
            holders.discard(db)
            if descriptor is not None and not holders:
                del self._held[lock_name]
                self._file(lock_name).unlink(missing_ok=True)
                os.close(descriptor)

    def interrupter(self, database: Connections, driver: Any, lock_name: str) -> Callable[[], None]:
        interrupt: Callable[[], None] = driver.interrupt
        return interrupt

    def presence(self, database: Connections, lock_name: str) -> Presence:
        self._take_lock(None, lock_name)
        return _Presence(self, lock_name)

    def held(self, db: Link | None, lock_names: Collection[str]) -> set[str]:
        found = set()
        for lock_name in lock_names:
            with contextlib.suppress(FileNotFoundError), self._file(lock_name).open("rb") as file:
                if _locked(file.fileno(), fcntl.LOCK_SH):
                    found.add(lock_name)
        return found

    def evict(self, db: Link, lock_names: Collection[str]) -> None:
        """Kills the locks' holders if writers are blocked. Nothing else ends their transactions."""
        if writers := self.held(db, lock_names):
            try:
                self._take_write_lock(db.driver, 1.0)
                db.driver.execute("ROLLBACK")
            except Busy:
                for lock_name in writers:
                    _kill_holder(self._file(lock_name))
        self.forget(lock_names)

    def forget(self, lock_names: Collection[str]) -> None:
        for lock_name in set(lock_names) - self.held(None, lock_names):
            self._file(lock_name).unlink(missing_ok=True)

    def uptime(self, db: Link) -> float:
        return math.inf

    def beat_outside(self, lock_name: str, fault: str | None) -> bool:
        """A lock's file holds a pid, and then the fault. Writing over it needs no free disk."""
        content = f"{os.getpid()}\n{fault or ''}".encode()
        with self._file(lock_name).open("r+b") as file:
            if file.read() != content:
                file.seek(0)
                file.write(content)
                file.truncate()
        now = self.clock.wall() * 1000
        os.utime(self._file(lock_name), ns=(now, now))
        return True

    def last_beat_outside(self, lock_name: str) -> tuple[int, str | None] | None:
        try:
            with self._file(lock_name).open() as file:
                fault = file.read().partition("\n")[2]
                return os.fstat(file.fileno()).st_mtime_ns // 1000, fault or None
        except FileNotFoundError:
            return None

    @contextlib.contextmanager
    def restorable(self) -> Iterator[Callable[[], None]]:
        with (
            contextlib.closing(sqlite3.connect(self.path)) as live,
            contextlib.closing(sqlite3.connect(":memory:")) as copy,
        ):
            live.backup(copy)
            yield lambda: copy.backup(live)

    def read_only(self, db: Link) -> bool:
        return not os.access(self.path, os.W_OK)


def _may_be_encrypted(cursor: Any) -> bool:
    """Asked under the write lock, so the answer holds until the commit."""
    try:
        cursor.execute(f"SELECT 1 FROM {encryption.name}")
        return bool(cursor.fetchall())
    except sqlite3.OperationalError:
        return True  # The tables are being made.


def _has_autocommit_mode(driver: Any) -> bool:
    return isinstance(getattr(driver, "autocommit", None), bool)


def _kill_holder(path: Path) -> None:
    import psutil

    try:
        process = psutil.Process(int(path.read_text().partition("\n")[0]))
        # In another container, that number is some other process.
        if process.pid == os.getpid() or all(f.path != str(path) for f in process.open_files()):
            raise psutil.NoSuchProcess(process.pid)
        log.warning("Killing process %d, to free the write lock.", process.pid)
        process.kill()
    except FileNotFoundError:
        pass  # its transaction has just ended
    except (OSError, ValueError, psutil.Error) as error:
        warn_sparingly("A stale process may hold the write lock, and cannot be killed. %s", error)


def _nap(duration: float) -> None:
    """An async job takes the write lock on its event loop, which must go on meanwhile."""
    if "greenlet" in sys.modules and in_greenlet():
        await_only(asyncio.sleep(duration))
    else:
        time.sleep(duration)


def _locked(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


class _Presence(Presence):
    def __init__(self, dialect: SQLite, lock_name: str) -> None:
        self._dialect = dialect
        self._lock_name = lock_name
        self._woken = threading.Event()

    def wake(self) -> None:
        self._woken.set()

    def wait(self, duration: float) -> list[str]:
        self._woken.wait(min(duration, 0.5))
        if not self._dialect.held(None, [self._lock_name]):
            raise FileNotFoundError("The worker's presence file was removed.")
        return []

    def close(self) -> None:
        self._dialect.release_lock(None, self._lock_name)
