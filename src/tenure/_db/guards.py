"""Passes the events of a job's connection to the guard of its transaction.

Adding a listener costs about as much as a statement, so Tenure's own engines get their listeners
once. A caller's engine is left unchanged: a connection of it gets them when a job takes it.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.dialects.base import Dialect
from tenure.errors import Misuse


class Guard(Protocol):
    after_commit: list[Callable[[], None]]

    def before_statement(self, sql: str, context: Any) -> None: ...
    def after_statement(self) -> None: ...
    def before_savepoint(self, connection: sa.Connection) -> None: ...
    def before_commit(self) -> None: ...


_guards: dict[sa.Connection, Guard] = {}
_prepared: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


def prepare(engine: sa.Engine) -> None:
    """Adds the listeners to a new engine. Later, another thread might be calling its listeners."""
    _listen(engine)
    _prepared.add(engine)


def attach(connection: sa.Connection, guard: Guard) -> None:
    if connection.engine not in _prepared:
        _listen(connection)
    _guards[connection] = guard


def of(bind: object) -> Guard | None:
    """`None` unless this is the connection of a job's open transaction."""
    return _guards.get(bind) if isinstance(bind, sa.Connection) else None


def detach(connection: sa.Connection) -> None:
    _guards.pop(connection, None)


def _listen(target: sa.Engine | sa.Connection) -> None:
    sa.event.listen(target, "before_cursor_execute", _before_statement)
    sa.event.listen(target, "after_cursor_execute", _after_statement)
    sa.event.listen(target, "savepoint", _before_savepoint)
    sa.event.listen(target, "commit", _before_commit)


def _before_statement(
    connection: sa.Connection, cursor: Any, sql: str, params: Any, context: Any, many: bool
) -> None:
    if guard := _guards.get(connection):
        guard.before_statement(sql, context)


def _after_statement(connection: sa.Connection, *_: object) -> None:
    if guard := _guards.get(connection):
        guard.after_statement()


def _before_savepoint(connection: sa.Connection, name: str) -> None:
    if guard := _guards.get(connection):
        guard.before_savepoint(connection)


def _before_commit(connection: sa.Connection) -> None:
    if guard := _guards.get(connection):
        guard.before_commit()


_START = r"(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
_ENDS = re.compile(
    rf"{_START}(commit|end|abort|begin|start\s+transaction|prepare\s+transaction"
    r"|rollback(?!\s+(?:\w+\s+)?to\b)|set\s+(?:session\s+|@@)?autocommit)\b",
    re.IGNORECASE | re.DOTALL,
)
_DDL = re.compile(
    rf"{_START}((?:create|drop)(?!\s+(?:or\s+replace\s+)?temporary\b)"
    r"|alter|truncate|rename|lock|unlock|grant|revoke|analyze|optimize|repair|flush)\b",
    re.IGNORECASE | re.DOTALL,
)


def refuse_if_it_commits(sql: str, dialect: Dialect) -> None:
    """Refuses SQL that would end a job's transaction without passing the fence."""
    if found := _ENDS.match(sql):
        raise Misuse(
            f"{found[1].upper()} would bypass the fence. "
            "The transaction commits when its block ends, and an exception rolls it back."
        )
    if dialect.ddl_commits and (found := _DDL.match(sql)):
        raise Misuse(
            f"{found[1].upper()} commits the transaction on MySQL and MariaDB, which would bypass "
            "the fence. Run DDL on app.engine."
        )


_SETS = re.compile(
    rf"(?:^|;){_START}(?:set|reset|use|attach|pragma(?=[^;]*=))\b\s*+"
    r"(?P<local>(?:local|constraints|transaction)\b)?"
    r"|\bset_config\s*\((?P<local_call>(?:[^()]|\([^()]*\))*?,\s*true\s*\))?",
    re.IGNORECASE | re.DOTALL,
)
_SEARCHED = 4000
"""Characters of each statement to search. A longer one is a bulk insert, and slow to search."""


class SessionSettings:
    """Notices the settings that a job changes in its transaction, so that they end with it."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._changed = False
        self.would_leak = False
        """Whether the connection must be closed, so that the next run inherits no setting."""

    def note(self, sql: str) -> None:
        for found in _SETS.finditer(sql, 0, _SEARCHED):
            self._changed = True
            if not (self._dialect.has_local_settings and (found["local"] or found["local_call"])):
                self.would_leak = True

    def restore(self, db: StoreConnection, *, closing: bool = True) -> None:
        """Resets the settings. Call this after the job's last statement, and before the fence."""
        if self._changed:
            self._dialect.restore_settings(db, session=self.would_leak and closing)
