"""Defers a session's `after_commit` listeners until its job's transaction has really committed.

On a job's connection, a session's `commit()` only flushes, and the rows may yet be rolled back. But
these listeners often tell the outside world. This holds for `ctx.session()`, and for a
`Session(bind=db)` that the job makes by itself.
"""

from __future__ import annotations

import weakref
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import InstanceState, Session, SessionTransaction

from tenure._db import guards


class Deferred:
    """Takes the place of one session's collection of listeners, since none can cancel the event."""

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
