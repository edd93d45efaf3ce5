"""Users' locks, each on the database's own kind of lock."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from tenure._db.database import Database
    from tenure._features.locks.base import Locker


def locker(database: Database) -> Locker:
    database.require_writable("takes a lock")
    cache = database.dialect.statements
    if locker not in cache:
        cache.setdefault(locker, _kind(database.dialect.url.get_backend_name())(database))
    return cast("Locker", cache[locker])


def _kind(backend: str) -> type[Locker]:
    if backend == "postgresql":
        from tenure._features.locks.postgres import AdvisoryLocker

        return AdvisoryLocker
    if backend == "mysql":
        from tenure._features.locks.mysql import NamedLocker

        return NamedLocker
    from tenure._features.locks.sqlite import FileLocker

    return FileLocker
