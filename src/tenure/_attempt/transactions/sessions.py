"""A fenced transaction as an ORM session, which can neither commit early nor lose writes."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import InstanceState, Session, SessionTransaction

from tenure._db import guards
from tenure.errors import Misuse


class Deferred:
    """Holds back a session's `after_commit` listeners until the job's transaction has committed.

    On a job's connection, `session.commit()` only flushes, and the rows may yet be rolled back. But
    these listeners often tell the outside world. No listener can cancel the event, so this object
    replaces the session's collection of listeners.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._listeners = session.dispatch.after_commit.for_modify(session.dispatch)
        self._values = weakref.WeakKeyDictionary[InstanceState[Any], dict[str, Any]]()
        self.last_committed: SessionTransaction | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._listeners, name)  # so that listeners can still be added

    def __call__(self, session: Session) -> None:
        if not session.in_nested_transaction():
            self.last_committed = session.get_transaction()
        if (guard := guards.of(session.bind)) is None:
            self._listeners(session)
        elif self._listeners:
            if self._call not in guard.after_commit:
                guard.after_commit.append(self._call)
            if not session.in_nested_transaction():
                self._note_values()

    def _note_values(self) -> None:
        """`commit()` is about to expire the objects, which listeners expect to be able to read."""
        for state in self._session.identity_map.all_states():
            if not state.expired:
                self._values[state] = {
                    name: value for name, value in state.dict.items() if name in state.attrs
                }

    def _call(self) -> None:
        for state, values in list(self._values.items()):
            for name, value in values.items():
                state.dict.setdefault(name, value)
        self._values.clear()
        self._listeners(self._session)


def of(session: Session) -> Deferred:
    found: object = session.dispatch.after_commit
    if not isinstance(found, Deferred):
        found = session.dispatch.after_commit = Deferred(session)  # type: ignore[attr-defined]
    return found


@sa.event.listens_for(Session, "before_commit")
def _defer(session: Session) -> None:
    if guards.of(getattr(session, "bind", None)) is not None:
        of(session)


_OPTIONS = {
    # The session's `commit` only flushes, and its `rollback` ends the whole transaction.
    "join_transaction_mode": "rollback_only",
    # After its block, the session refuses new objects instead of dropping them.
    "close_resets_only": False,
}


@contextlib.contextmanager
def in_session(transaction: AbstractContextManager[Any], maker: Any) -> Iterator[Any]:
    """Yields a `Session`, or an `AsyncSession` if the transaction gives an `AsyncConnection`."""
    with contextlib.ExitStack() as stack, transaction as connection:
        given = _new_session(getattr(maker, "session_factory", maker), connection)
        session: Session = getattr(given, "sync_session", given)
        session_guard = _SessionGuard(session, getattr(connection, "sync_connection", connection))
        if hasattr(maker, "registry"):
            stack.enter_context(_as_current(maker.registry, given))
        try:
            yield given
            session_guard.require_nothing_dropped()
            session.dispatch.before_commit(session)
            session.flush()
            session.dispatch.after_commit(session)  # `Deferred` holds it back
        finally:
            session_guard.close()


def _new_session(maker: Any, connection: Any) -> Any:
    kind: type = Session
    if not isinstance(connection, sa.Connection):
        from sqlalchemy.ext.asyncio import AsyncSession

        kind = AsyncSession
    made = getattr(maker, "class_", maker)
    if maker is not None and not (isinstance(made, type) and issubclass(made, kind)):
        wanted = "a sessionmaker" if kind is Session else "an async_sessionmaker"
        raise Misuse(f"In this job, session() takes {wanted}, not {maker!r:.200}.")
    return (maker or kind)(bind=connection, **_OPTIONS)


@contextlib.contextmanager
def _as_current(registry: Any, session: object) -> Iterator[None]:
    """Code that writes through a `scoped_session`, as Flask's `db.session` is, gets this one."""
    before = registry() if registry.has() else None
    registry.set(session)
    try:
        yield
    finally:
        if before is None:
            registry.clear()
        else:
            registry.set(before)


class _SessionGuard:
    """Keeps a session on the fenced connection, and notices when it discards changes."""

    def __init__(self, session: Session, connection: sa.Connection) -> None:
        self._session = session
        self._connection = connection
        self._listeners = of(session)
        self._dropped_by: str | None = None
        self._expunge_all = session.expunge_all
        # SQLAlchemy has no event for either method. `get_bind` must be replaced because it ignores
        # `bind` in a session with `binds`, and in Flask-SQLAlchemy.
        session.get_bind = lambda *_, **__: connection  # type: ignore[method-assign]
        session.expunge_all = self._on_expunge_all  # type: ignore[method-assign]
        sa.event.listen(session, "after_begin", self._on_begin)
        sa.event.listen(session, "after_transaction_end", self._on_end)

    def require_nothing_dropped(self) -> None:
        if self._dropped_by is not None:
            raise Misuse(
                f"The session's changes were discarded by {self._dropped_by}, so nothing was "
                "committed. Leave the session to its block, and undo a part with begin_nested()."
            )

    def close(self) -> None:
        """Ignores errors, which would hide the block's own. The fence finds any real harm."""
        with contextlib.suppress(sa.exc.SQLAlchemyError):
            self._session.close()

    def _on_begin(self, session: Session, _: object, connection: sa.Connection) -> None:
        if connection is not self._connection:
            raise Misuse("This session works only on its job's transaction. Give it no other bind.")

    def _on_end(self, session: Session, transaction: SessionTransaction) -> None:
        if transaction.parent is None and transaction is not self._listeners.last_committed:
            self._dropped_by = "rollback() or close()"

    def _on_expunge_all(self) -> None:
        if self._session.new or self._session.dirty or self._session.deleted:
            self._dropped_by = "expunge_all() before a flush"
        self._expunge_all()


connections: weakref.WeakSet[sa.Connection] = weakref.WeakSet()
"""The connections of jobs' transactions in which a savepoint has been taken."""


@sa.event.listens_for(Session, "after_transaction_create")
def _join(session: Session, _: object) -> None:
    """Keeps the writes of a `Session(bind=db)` that a job makes by itself inside a savepoint.

    By default such a session takes a savepoint of its own, so closing it would undo its flushes.
    """
    by_default = session.join_transaction_mode == "conditional_savepoint"
    if by_default and getattr(session, "bind", None) in connections:
        session.join_transaction_mode = "rollback_only"
