"""Keeping several writes together on a caller's connection, in a transaction or in autocommit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tenure._store.connection.store_connection import StoreConnection


@contextlib.contextmanager
def all_or_none(db: StoreConnection, begin: str) -> Iterator[None]:
    db.sql(begin)
    with undone_by(db, "ROLLBACK"):
        yield
        db.sql("COMMIT")


@contextlib.contextmanager
def savepoint(db: StoreConnection) -> Iterator[None]:
    """In an open transaction, which an error in the block leaves as it was before the block."""
    release = "RELEASE SAVEPOINT tenure_start"
    db.sql("SAVEPOINT tenure_start")
    with undone_by(db, "ROLLBACK TO SAVEPOINT tenure_start", release):
        yield
    db.sql(release)


@contextlib.contextmanager
def undone_by(db: StoreConnection, *statements: str) -> Iterator[None]:
    try:
        yield
    except BaseException:
        # If this fails, the transaction is gone already, and the first error tells the caller why.
        with contextlib.suppress(Exception):
            for statement in statements:
                db.sql(statement)
        raise
