"""File locks, in the folder beside a SQLite database.

Each holder and waiter also locks a note: a file of its own that says who it is. The listing tests
the notes, because testing the lock itself would make it look busy to anyone who tried it just then.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tenure._db.connection import StoreConnection
from tenure._features.locks.base import HeldLock, Locker, discarding_on_error, this_process
from tenure._features.locks.names import LockEntry, LockKey
from tenure._model.ids import new_ids
from tenure._util.units import SECOND

if TYPE_CHECKING:
    from tenure._db.database import Database
    from tenure._db.dialects.sqlite import SQLite

_POLL = 0.005
_WRITER_WAIT = 30


class FileLocker(Locker):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._folder = cast("SQLite", database.dialect).folder
        self._open: set[int] = set()

    def acquire(self, key: LockKey, timeout: float | None) -> HeldLock | None:
        self._folder.mkdir(exist_ok=True)
        if self.time_to_sweep():
            self.listing()
        path = self._folder / f"lock-{key}"
        with contextlib.ExitStack() as files:
            note = files.enter_context(self._locked(self._folder / f"note-{new_ids(1)[0]}", None))
            assert note is not None
            if timeout != 0:
                self._write(note, key, "waiting")
            descriptor = files.enter_context(self._locked(path, timeout))
            if descriptor is None:
                return None
            self._write(note, key, "held")
            return _File(self, key, path, descriptor, files.pop_all())

    def listing(self) -> list[LockEntry]:
        """Also clears away the notes of dead processes."""
        entries = []
        for path in self._folder.glob("note-*"):
            with contextlib.suppress(FileNotFoundError, PermissionError), path.open("rb") as note:
                if _take(note.fileno(), fcntl.LOCK_SH):
                    path.unlink()
                elif lines := note.read().split(b"\n")[:-1]:
                    name, state, process, since, key = json.loads(lines[-1])
                    age = max(self.database.clock.wall() - since, 0) / SECOND
                    entries.append(LockEntry(name, state, process, age, key))
        return entries

    def descriptors(self) -> list[int | None]:
        return list(self._open)

    def _write(self, note: int, key: LockKey, state: str) -> None:
        line = [key.name, state, this_process(), self.database.clock.wall(), str(key)]
        os.write(note, json.dumps(line).encode() + b"\n")

    @contextlib.contextmanager
    def _locked(self, path: Path, timeout: float | None) -> Iterator[int | None]:
        """Locks a file, and removes it afterwards, so that names made from data leave no files."""
        give_up = None if timeout is None else time.monotonic() + timeout
        pid = os.getpid()
        while True:
            # A lock's file may belong to another account, and reading is enough to lock it.
            access = os.O_RDWR if path.name.startswith("note-") else os.O_RDONLY
            descriptor = os.open(path, access | os.O_CREAT, 0o666)
            self._open.add(descriptor)
            try:
                if not _wait(descriptor, give_up):
                    yield None
                    return
                # The holder before us removed the file that we were waiting on.
                if not _is_at(descriptor, path):
                    continue
                try:
                    yield descriptor
                finally:
                    if os.getpid() == pid and _is_at(descriptor, path):
                        with contextlib.suppress(OSError):
                            path.unlink()
                return
            finally:
                self._open.discard(descriptor)
                os.close(descriptor)


class _File(HeldLock):
    def __init__(
        self, locker: Locker, key: LockKey, path: Path, descriptor: int, files: contextlib.ExitStack
    ) -> None:
        super().__init__(locker, key, None)
        self._path = path
        self._descriptor = descriptor
        self._files = files

    def is_held(self) -> bool:
        return _is_at(self._descriptor, self._path)

    def descriptors(self) -> list[int]:
        return [self._descriptor]

    def begin(self) -> StoreConnection:
        db = self.db or self.locker.connect()
        with discarding_on_error(db) if self.db is None else contextlib.nullcontext():
            db.dialect.begin(db, None, _WRITER_WAIT)
        return db

    def release(self) -> None:
        with self._files:
            super().release()


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait(descriptor: int, give_up: float | None) -> bool:
    if give_up is None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return True
    while not _take(descriptor, fcntl.LOCK_EX):
        if (left := give_up - time.monotonic()) <= 0:
            return False
        time.sleep(min(left, _POLL))
    return True


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
