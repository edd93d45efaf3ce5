"""Named locks, for short sections and for commands that need no run."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, cast

from tenure._features.locks.names import LockEntry, LockKey, LockName, lock_key
from tenure._util.units import Duration, invalid, seconds
from tenure.errors import Busy, LockLost, Misuse

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tenure._db.database import Database
    from tenure._features.locks.base import HeldLock, Locker
    from tenure._runs.runtime import Runtime

__all__ = ["Lock", "LockEntry", "LockName", "listing", "lock_transaction"]

_IN_A_RUN = re.compile(r"(?P<run>[0-9a-f]{26})\.(?P<pid>\d+)@(?P<host>.*)")


class Lock:
    """Held from the start of its `with` block to the end. It is not re-entrant."""

    def __init__(self, runtime: Runtime, name: LockName, timeout: Duration | None) -> None:
        self._runtime = runtime
        self._key = lock_key(name)
        self._timeout = _wait(timeout)
        self._lock: HeldLock | None = None
        self._pid = 0

    def __repr__(self) -> str:
        return f"<Lock {self._key.name!r:.80}>"

    @property
    def connection(self) -> Connection:
        """A transaction that commits as the block ends, if the lock is still held."""
        lock = self._held()
        with self._runtime.database.translating():
            return lock.connection()

    def check(self) -> None:
        """Asks the database whether the lock is still ours, and raises `LockLost` if not."""
        self._held().check()

    def __enter__(self) -> Self:
        database = self._runtime.database
        with database.translating():
            lock = _locker(database).acquire(self._key, self._timeout)
        if lock is None:
            raise _busy(self._key, self._timeout)
        self._lock, self._pid = lock, os.getpid()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        lock, self._lock = self._lock, None
        if lock is None or self._pid != os.getpid():
            return  # a forked child leaves its parent's lock alone
        try:
            if error is None:
                lock.commit()
            elif lock.broke_with(error):
                raise lock.lost() from error
        finally:
            lock.release()

    def _held(self) -> HeldLock:
        if self._lock is None:
            raise Misuse("A lock is held only inside its `with` block.")
        if self._pid != os.getpid():
            raise LockLost(f"The lock {self._key.name!r:.200} belongs to the parent process.")
        return self._lock


def descriptors_of(lock: Lock) -> list[int]:
    """The lock's file descriptors. If this process dies, any copy of them keeps the lock held."""
    return lock._held().descriptors()  # noqa: SLF001


def lock_transaction(
    runtime: Runtime, connection: Any, name: LockName, timeout: Duration | None
) -> None:
    """Takes the lock until the transaction of `connection` ends. `Busy` leaves that usable."""
    key, wait = lock_key(name), _wait(timeout)
    if (db := runtime.borrow(connection)) is None:
        raise invalid("connection", connection, "a SQLAlchemy Connection or Session")
    with runtime.database.translating():
        if not _locker(runtime.database).acquire_in(db, key, wait):
            raise _busy(key, wait)


def listing(runtime: Runtime) -> list[LockEntry]:
    """By name, with each lock's holder before its waiters, and those by age."""
    with runtime.database.translating():
        entries = _locker(runtime.database).listing()
    entries = _with_runs(runtime, entries)
    return sorted(entries, key=lambda e: (e.name, e.key, e.state, -(e.age or 0)))


def _with_runs(runtime: Runtime, entries: list[LockEntry]) -> list[LockEntry]:
    """Moves a run's id from `process` to `run_id`, and mends a host name that was cut short."""
    from tenure._runs import workers

    matches = [_IN_A_RUN.fullmatch(entry.process) for entry in entries]
    if not (ids := [match["run"] for match in matches if match]):
        return entries
    hosts = runtime.database.read(workers.hosts_of, ids)
    return [
        replace(entry, run_id=m["run"], process=f"{m['pid']}@{hosts.get(m['run'], m['host'])}")
        if m
        else entry
        for entry, m in zip(entries, matches, strict=True)
    ]


def _locker(database: Database) -> Locker:
    database.require_writable("takes a lock")
    cache = database.dialect.statements
    if _locker not in cache:
        cache.setdefault(_locker, _locker_class(database.dialect.url.get_backend_name())(database))
    return cast("Locker", cache[_locker])


def _locker_class(backend: str) -> type[Locker]:
    if backend == "postgresql":
        from tenure._features.locks.postgres import AdvisoryLocker

        return AdvisoryLocker
    if backend == "mysql":
        from tenure._features.locks.mysql import NamedLocker

        return NamedLocker
    from tenure._features.locks.sqlite import FileLocker

    return FileLocker


def _wait(timeout: Duration | None) -> float | None:
    return None if timeout is None else seconds(timeout, "timeout")


def _busy(key: LockKey, timeout: float | None) -> Busy:
    state = f"was still held after {timeout:g} s" if timeout else "is held"
    return Busy(f"The lock {key.name!r:.200} {state}. `tenure locks` shows by whom.")
