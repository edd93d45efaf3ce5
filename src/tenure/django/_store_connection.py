"""The store's statements, on the connection that Django has open."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from sqlalchemy import Dialect, Executable, Insert

from tenure._db.connection import Compiled, Outcome, Params, StoreConnection

if TYPE_CHECKING:
    from tenure.django._database import ProjectDatabase


class DjangoConnection(StoreConnection):
    """SQLAlchemy only compiles. An engine that was lent the connection would roll it back."""

    def __init__(self, wrapper: Any, database: ProjectDatabase) -> None:
        super().__init__(None, database.dialect)  # type: ignore[arg-type]
        wrapper.validate_no_broken_transaction()
        wrapper.ensure_connection()
        self._wrapper = wrapper
        self._driver = wrapper.connection
        self._database = database

    @property
    def driver(self) -> Any:
        return self._driver

    @property
    def compiler(self) -> Dialect:
        return self._database.compiler

    def _execute(self, statement: Executable | str, params: Params) -> Outcome:
        try:
            with (
                self._wrapper.wrap_database_errors,
                contextlib.closing(self._cursor()) as cursor,
            ):
                if not isinstance(statement, str):
                    return self._compiled(statement, params).run(cursor, params)
                cursor.execute(statement)
                return cursor.fetchall() if cursor.description else (), 0
        except Exception as error:
            undone = not self.dialect.error_aborts_transaction
            if undone and self._database.fault(error) == "deadlock":
                # InnoDB has begun anew, and would commit the rest of the block without its start.
                self._wrapper.needs_rollback = self._wrapper.in_atomic_block
            raise

    def _cursor(self) -> Any:
        if self._wrapper.vendor == "postgresql":
            # Django's own writes values into the text, where the lowest bigint cannot be cast.
            return self._wrapper.Database.Cursor(self._driver)
        return self._driver.cursor()

    def _compiled(self, statement: Executable, params: Params) -> Compiled:
        names = tuple(params[0] if isinstance(params, list) else params)
        variants = self.dialect.compiled.get(id(statement), {})
        if names not in variants:
            if isinstance(statement, Insert):
                statement = statement.inline()  # or SQLAlchemy expects to fetch a serial id first
            schema = self.dialect.home.schema
            variants[names] = Compiled(statement, self.compiler, names, schema)
        return variants[names]
