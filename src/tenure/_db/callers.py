"""Working in a caller's own transaction, on a sync or an async connection."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from inspect import iscoroutinefunction
from typing import Any

from sqlalchemy import Connection, Executable

from tenure._db.connection import Outcome, Params, StoreConnection
from tenure._db.database import Database
from tenure._db.dialects.base import RollbackFailed
from tenure.errors import InvalidArguments


def borrow(database: Database, connection: Any) -> StoreConnection:
    """The caller's connection or session, in the form that Tenure's queries take."""
    if isinstance(connection, StoreConnection):
        return connection
    if hasattr(connection, "get_bind") and not iscoroutinefunction(connection.connection):
        connection = connection.connection()
    if not isinstance(connection, Connection):
        raise InvalidArguments(
            "connection must be a SQLAlchemy Connection or Session; an async one needs astart."
        )
    return StoreConnection(connection, database.dialect)


@contextlib.contextmanager
def joining(database: Database, db: StoreConnection) -> Iterator[None]:
    """Wraps Tenure's statements in a caller's transaction, and rolls them back if the block fails.

    After `Busy` or `Duplicate` the transaction is still usable. Any other error stays the driver's
    own: a deadlock has ended the caller's transaction, and they must know.
    """
    try:
        with db.dialect.borrowed(db):
            yield
    except RollbackFailed as failed:
        # The transaction is gone. An error such as `Busy` or `Duplicate` would let the caller, or
        # Tenure itself, go on using it, so the rollback's error is raised in its place.
        if database.fault(failed.of_block) in (None, "lock", "duplicate"):
            raise failed.of_rollback from None
        raise failed.of_block from None
    except Exception as error:
        if database.fault(error) in ("lock", "duplicate"):
            raise database.translate(error) from None
        raise
    database.wake_workers(db)


async def lend(database: Database, connection: Any) -> Any:
    """A stand-in for an async connection, to use on another thread. A sync one stays as it is."""
    if hasattr(connection, "get_bind") and iscoroutinefunction(connection.connection):
        connection = await connection.connection()
    if not hasattr(connection, "run_sync"):
        return connection

    def lent(inner: Connection) -> StoreConnection:
        return _Lent(connection, StoreConnection(inner, database.dialect))

    return await connection.run_sync(lent)


class _Lent(StoreConnection):
    def __init__(self, owner: Any, db: StoreConnection) -> None:
        super().__init__(db.connection, db.dialect)
        self._owner = owner
        self._loop = asyncio.get_running_loop()

    def _execute(self, statement: Executable | str, params: Params) -> Outcome:
        execute = super()._execute
        work = self._owner.run_sync(lambda _: execute(statement, params))
        outcome: Outcome = asyncio.run_coroutine_threadsafe(work, self._loop).result()
        return outcome
