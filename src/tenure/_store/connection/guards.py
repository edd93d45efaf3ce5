"""Passes the events of a job's connection to what guards its transaction.

Adding a listener costs about as much as a statement, so Tenure's own engines get theirs once.
A caller's engine is left as it is: each of its connections gets them when a job takes it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Protocol

import sqlalchemy as sa


class Guard(Protocol):
    after_commit: list[Callable[[], None]]

    def before_statement(self, sql: str, context: Any) -> None: ...
    def after_statement(self) -> None: ...
    def before_savepoint(self, connection: sa.Connection) -> None: ...
    def before_commit(self) -> None: ...


_guards: dict[sa.Connection, Guard] = {}
_prepared: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


def prepare(engine: sa.Engine) -> None:
    """For a new engine. Listeners cannot safely be added while another thread is calling them."""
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
