"""One connection as the store uses it, whether it is Tenure's own, a job's or a caller's."""

from __future__ import annotations

import contextlib
import functools
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy import Connection, Executable, bindparam
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

from tenure._db.errors import Rejected
from tenure._db.payloads import Cipher, StatementPayloads, column_of
from tenure._db.schema import NUMBER, TEXT
from tenure._db.watchdog import watchdog

if TYPE_CHECKING:
    from sqlalchemy import BindParameter

    from tenure._db.dialects.base import Dialect


Params = dict[str, Any] | list[dict[str, Any]]
Outcome = tuple[Sequence[Any], int]
"""The rows that a statement returned, and how many a write matched."""
MetricKind = Literal["run", "stage", "backlog"]
Sample = tuple[str, MetricKind, str, float]
"""Job, kind, label and seconds. A run's label is `status:reason`; a stage's is its name."""
Wakeup = tuple[str, str, bool]
"""A job and a queue that have new runs, and whether those are due already."""


class Compiled:
    """A statement that is compiled once, and then run straight on a driver's cursor.

    The store's columns are plain text and integers, so no value needs SQLAlchemy's conversions,
    which cost more than a short statement does.
    """

    def __init__(
        self, statement: Any, dialect: sa.Dialect, names: Sequence[str], schema: str | None
    ) -> None:
        """`names` are the parameters that will be given. An insert or update sets those columns."""
        self._compiled: SQLCompiler = statement.compile(
            dialect=dialect,
            column_keys=list(names),
            schema_translate_map={None: schema} if schema else None,
            render_schema_translate=bool(schema),
        )
        binds = {name: bind for bind, name in self._compiled.bind_names.items()}
        unnamed = {name: bind for name, bind in binds.items() if name not in names}
        self._fixed = {name: bind.value for name, bind in unnamed.items() if not bind.callable}
        self._computed = [(name, bind.callable) for name, bind in unnamed.items() if bind.callable]
        self._expands = bool(
            self._compiled.post_compile_params or self._compiled.literal_execute_params
        )
        self._row: Any = None

    def run(self, cursor: Any, params: Params) -> Outcome:
        if isinstance(params, list):
            cursor.executemany(self._compiled.string, [self._bind(each)[1] for each in params])
            return (), cursor.rowcount
        cursor.execute(*self._bind(params))
        if self._row is None:
            if cursor.description is None:
                return (), cursor.rowcount
            self._row = namedtuple("Row", [column[0] for column in cursor.description], rename=True)  # type: ignore[misc]
        row, new = self._row, tuple.__new__
        return [new(row, values) for values in cursor.fetchall()], 0

    def _bind(self, params: dict[str, Any]) -> tuple[str, Any]:
        compiled = self._compiled
        values = self._fixed | params
        for name, compute in self._computed:
            values[name] = compute()
        if self._expands:
            state = compiled.construct_expanded_state(values)
            return (
                state.statement,
                state.positional_parameters if compiled.positional else state.parameters,
            )
        if compiled.positiontup is not None:
            return compiled.string, [values[name] for name in compiled.positiontup]
        return compiled.string, values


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


@built_once
def _clock(dialect: Dialect) -> Executable:
    return sa.select(dialect.now)


def text_param(name: str) -> BindParameter[str]:
    return bindparam(name, type_=TEXT)


def number_param(name: str) -> BindParameter[int]:
    return bindparam(name, type_=NUMBER)


def column_param(name: str, column: sa.ColumnElement[Any]) -> BindParameter[Any]:
    """A parameter that is written to `column`. Only such a parameter is sealed for a payload."""
    return bindparam(name, type_=column.type)


class StoreConnection:
    """Runs Tenure's statements, and seals and opens their payloads.

    To wrap a connection that is not SQLAlchemy's, override `driver`, `compiler` and `_execute`.
    """

    def __init__(
        self, connection: Connection, dialect: Dialect, statement_timeout: float | None = None
    ) -> None:
        self.connection = connection
        self.dialect = dialect
        self.statement_timeout = statement_timeout
        """Seconds that one statement may go unanswered before the connection is given up."""
        self.metrics: list[Sample] = []
        """What to count if this transaction commits."""
        self.after_commit: list[Callable[[], None]] = []
        """What to call after the commit, such as logging a change that a rollback would cancel."""
        self.wakeups: set[Wakeup] = set()
        """The new runs that workers are to hear of, once this transaction has committed."""
        self.transaction_id: str | None = None
        """The server's id of a caller's transaction. Wake-ups are held until it has ended."""

    @property
    def driver(self) -> Any:
        return self.connection.connection.driver_connection

    @property
    def compiler(self) -> sa.Dialect:
        return self.connection.dialect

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
        return self.dialect.local_time() or int(self.value(_clock(self.dialect)))

    def close(self) -> None:
        self.connection.close()

    def seal(self, column: sa.ColumnElement[Any], value: Any) -> Any:
        """Seals a value that is packed with others into one parameter, and so is not recognised."""
        return self._sealed(column_of(column), value)

    def seal_rows(self, table: sa.Table, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Like `seal`, for rows that all name the same columns."""
        for name in rows[0] if self.dialect.cipher is not None else ():
            if column := column_of(table.c[name]):
                rows = [{**row, name: self._sealed(column, row[name])} for row in rows]
        return rows

    def require_room(self, value: str | None) -> None:
        """Refuses a value that is too large. The server would hang up, as if it had an outage."""
        limit = self.dialect.statement_limit - 8000
        if value and 2 * len(value) > limit and len(value) + sum(map(value.count, "\\\"'")) > limit:
            raise Rejected(
                f"A value of {len(value):,} bytes is past the server's max_allowed_packet."
            )

    def _sealed(self, column: str | None, value: Any) -> Any:
        if column is None or value is None or (cipher := self.dialect.cipher) is None:
            return value
        if isinstance(stored := cipher.seal(column, value, self), str):
            self.require_room(stored)
        return stored

    def _run(self, statement: Executable | str, params: Params) -> Outcome:
        if (cipher := self.dialect.cipher) is None or isinstance(statement, str):
            return self._run_watched(statement, params)
        return self._run_sealed(cipher, statement, params)

    def _run_sealed(self, cipher: Cipher, statement: Executable, params: Params) -> Outcome:
        names = tuple(params[0] if isinstance(params, list) else params)
        known = self.dialect.payloads if id(statement) in self.dialect.compiled else {}
        if (payloads := known.get((id(statement), names))) is None:
            payloads = StatementPayloads(statement, self.compiler, names)
            known[id(statement), names] = payloads

        def seal(given: dict[str, Any]) -> dict[str, Any]:
            return given | {
                name: self._sealed(column, given.get(name, held))
                for name, column, held in payloads.parameters
            }

        if payloads.parameters:
            params = [*map(seal, params)] if isinstance(params, list) else seal(params)
        rows, count = self._run_watched(statement, params)
        return payloads.open(cipher, rows), count

    def _run_watched(self, statement: Executable | str, params: Params) -> Outcome:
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
        compiled: Compiled | None = None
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
