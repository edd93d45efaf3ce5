"""One connection as the store uses it, whether it is Tenure's own, a job's or a caller's."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from sqlalchemy import Connection, Executable, bindparam
from sqlalchemy.exc import DBAPIError

from tenure._store.connection.compiled import Compiled, Outcome, Params
from tenure._store.connection.watchdog import watchdog
from tenure._store.schema import NUMBER, TEXT

if TYPE_CHECKING:
    from sqlalchemy import BindParameter

    from tenure._store.dialects.base import Dialect
    from tenure._store.metrics import Sample

P = ParamSpec("P")
T = TypeVar("T")

OWN_SQL = "tenure_own_sql"
"""An execution option by which a listener tells the store's literal SQL from a job's."""
_LITERAL = {"no_parameters": True, OWN_SQL: True}


def built_once(
    build: Callable[Concatenate[Dialect, P], T],
) -> Callable[Concatenate[Dialect, P], T]:
    """Caches a statement per dialect and variant: building one costs more than running it."""

    @functools.wraps(build)
    def cached(dialect: Dialect, /, *variant: P.args, **_: P.kwargs) -> T:
        key = (build, variant)
        if key not in dialect.statements:
            statement = dialect.statements[key] = build(dialect, *variant, **_)
            dialect.compiled[id(statement)] = {}
        return cast(T, dialect.statements[key])

    return cached


def text_param(name: str) -> BindParameter[str]:
    return bindparam(name, type_=TEXT)


def number_param(name: str) -> BindParameter[int]:
    return bindparam(name, type_=NUMBER)


class StoreConnection:
    """A connection that is not SQLAlchemy's overrides `driver` and `_execute`."""

    def __init__(
        self, connection: Connection, dialect: Dialect, statement_timeout: float | None = None
    ) -> None:
        self.connection = connection
        self.dialect = dialect
        self.statement_timeout = statement_timeout
        """Seconds that one statement may go unanswered before the connection is given up."""
        self.metrics: list[Sample] = []
        """What to count if this transaction commits."""
        self.wakeups: set[tuple[str, str, bool]] = set()
        """What to tell a worker in this same process then."""

    @property
    def driver(self) -> Any:
        return self.connection.connection.driver_connection

    def rows(self, statement: Executable, /, **params: Any) -> Sequence[Any]:
        return self._run(statement, params)[0]

    def row(self, statement: Executable, /, **params: Any) -> Any:
        rows = self._run(statement, params)[0]
        return rows[0] if rows else None

    def value(self, statement: Executable, /, **params: Any) -> Any:
        rows = self._run(statement, params)[0]
        return rows[0][0] if rows else None

    def change(self, statement: Executable, /, **params: Any) -> int:
        """Runs a write, and returns how many rows it matched."""
        return self._run(statement, params)[1]

    def each(self, statement: Executable, params: list[dict[str, Any]]) -> None:
        if params:
            self._run(statement, params if len(params) > 1 else params[0])

    def sql(self, text: str) -> Sequence[Any]:
        """Runs literal SQL, which must hold no user's text."""
        return self._run(text, {})[0]

    def now(self) -> int:
        return self.dialect.read_clock(self)

    def close(self) -> None:
        self.connection.close()

    def _run(self, statement: Executable | str, params: Params) -> Outcome:
        descriptor = self.dialect.socket(self.driver) if self.statement_timeout else None
        if descriptor is None or self.statement_timeout is None:
            return self._execute(statement, params)
        watchdog.watch(descriptor, self.statement_timeout)
        try:
            return self._execute(statement, params)
        finally:
            watchdog.release(descriptor)

    def _execute(self, statement: Executable | str, params: Params) -> Outcome:
        if isinstance(statement, str):
            result = self.connection.exec_driver_sql(statement, execution_options=_LITERAL)
        else:
            result = self.connection.execute(
                statement, params, execution_options=self.dialect.qualifying
            )
        return (result.all(), 0) if result.returns_rows else ((), result.rowcount)


class DirectConnection(StoreConnection):
    """Runs text, and what is `built_once`, straight on the driver. Not for callers' connections."""

    def _execute(self, statement: Executable | str, params: Params) -> Outcome:
        connection = self.connection
        variants = self.dialect.compiled.get(id(statement))
        known = variants is not None or isinstance(statement, str)
        if not known or connection.invalidated or connection.dialect.is_async:
            return super()._execute(statement, params)
        compiled = None
        if variants is not None:
            names = tuple(params[0] if isinstance(params, list) else params)
            if (compiled := variants.get(names)) is None:
                schema = self.dialect.home.schema
                compiled = variants[names] = Compiled(statement, connection.dialect, names, schema)
        pooled = connection.connection
        try:
            # A cursor that is kept need not look up its converters again.
            if (cursor := pooled.info.get("cursor")) is None:
                cursor = pooled.info["cursor"] = pooled.cursor()
            if compiled is not None:
                return compiled.run(cursor, params)
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else (), 0
        except connection.dialect.loaded_dbapi.Error as error:
            if broke := connection.dialect.is_disconnect(error, pooled, None):
                connection.invalidate(error)
            base = connection.dialect.loaded_dbapi.Error
            raise DBAPIError.instance(
                None, None, error, base, connection_invalidated=broke
            ) from None
        except BaseException:
            # On Python 3.11, SQLite keeps a closed connection's locks while a cursor is left open.
            with contextlib.suppress(Exception):
                pooled.info.pop("cursor").close()
            connection.invalidate()  # it may have been cut off half way through a reply
            raise
