"""A caller's async connection, lent to the store, which runs on another thread."""

from __future__ import annotations

import asyncio
from inspect import iscoroutinefunction
from typing import Any

from sqlalchemy import Connection, Executable

from tenure._db.connection import Outcome, Params, StoreConnection
from tenure._db.database import Database


async def lend(database: Database, connection: Any) -> Any:
    """Returns a synchronous connection or session as it is."""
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
        work = self._owner.run_sync(lambda _: StoreConnection._execute(self, statement, params))
        outcome: Outcome = asyncio.run_coroutine_threadsafe(work, self._loop).result()
        return outcome
