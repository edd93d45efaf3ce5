"""Lets async jobs connect as `def` jobs do: with the same credentials, TLS and listeners."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.util.concurrency import await_only

from tenure._db.dialects.base import Connections, Dialect
from tenure._util.logs import warn_sparingly
from tenure.errors import InvalidArguments

_FOR_ONE_DRIVER = ("context", "client_flag", "autocommit")
"""SQLAlchemy makes the first two for one driver alone, and a job's transaction needs its commit."""

_asking = contextvars.ContextVar("asking", default=False)


class _Answer(Exception):
    """Carries the arguments out of a connect, which it thereby prevents."""


def connect_like(
    engine: sa.Engine, model: sa.Engine, dialect: Dialect, database: Connections
) -> None:
    """Makes the async `engine` connect as the synchronous `model` does."""
    if not sa.event.contains(model, "do_connect", _answer):
        sa.event.listen(model, "do_connect", _answer)
    accepted = dialect.accepted_arguments(engine)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, record: object, args: object, ours: dict[str, Any]) -> None:
        # At each connect, since a listener may hand out short-lived passwords.
        theirs = _arguments(model)
        if not dialect.async_driver_negotiates_tls:
            tls = {name: theirs.pop(name) for name in list(theirs) if name.startswith("ssl")}
            # This asks the server, which must not hold up the event loop.
            ours["ssl"] = await_only(asyncio.to_thread(dialect.async_tls, database, theirs | tls))
        for name in sorted(theirs.keys() - accepted) if accepted else ():
            warn_sparingly("Async jobs connect without the argument %r.", name)
            del theirs[name]
        ours.update(dialect.async_arguments(theirs))

    # SQLAlchemy gives these listeners an async connection in the form of a synchronous one.
    listeners: Any = model.pool.dispatch.connect
    for listener in listeners:
        if not getattr(listener, "__module__", "").startswith(("sqlalchemy.", "tenure._")):
            sa.event.listen(engine, "connect", functools.partial(_call, listener))


def _call(listener: Callable[[Any, Any], None], connection: Any, record: Any) -> None:
    try:
        listener(connection, record)
    except (AttributeError, TypeError) as error:
        raise InvalidArguments(
            f"The Engine's `connect` listener {getattr(listener, '__name__', listener)} failed on "
            f"an async job's connection: {error}. Such a connection has `run_async`, through "
            "which the listener can reach the async driver."
        ) from error


def _answer(dialect: object, record: object, args: object, arguments: dict[str, Any]) -> None:
    if _asking.get():
        raise _Answer(dict(arguments))


def _arguments(model: sa.Engine) -> dict[str, Any]:
    """What the engine would pass to its driver, once its `do_connect` listeners have run."""
    pool, token = model.pool.recreate(), _asking.set(True)
    try:
        pool.connect().invalidate()
    except _Answer as answer:
        return {key: value for key, value in answer.args[0].items() if key not in _FOR_ONE_DRIVER}
    finally:
        _asking.reset(token)
    problem = "The Engine connects through a function of its own, which async jobs cannot use."
    if not model.url.database:
        raise InvalidArguments(f"{problem} Give it a URL that works, or make the job a `def`.")
    warn_sparingly(f"{problem} They connect by its URL alone.")
    return {}
