"""The pools: one that jobs and users share, one for Tenure's own statements, and one for locks.

They are apart so that a job that fills its pool cannot stall a heartbeat, and so that Tenure's
session settings never reach a user's query. Each event loop of async jobs has one more.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DisconnectionError

from tenure._db import guards
from tenure._db.dialects.base import CONNECT_WAIT, Connections, Dialect, readable
from tenure._db.pool import Pool
from tenure._db.watchdog import watchdog
from tenure._util.greenlets import await_only
from tenure._util.logs import warn_sparingly
from tenure.errors import DatabaseUnavailable, InvalidArguments

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine


E = TypeVar("E")

_PING_AFTER = 2.0

_engines: weakref.WeakKeyDictionary[sa.Engine, Dialect] = weakref.WeakKeyDictionary()


def shared_engine(dialect: Dialect, given: sa.Engine | None) -> sa.Engine:
    if given is not None:
        if given.driver not in dialect.drivers or given.dialect.is_async:
            raise InvalidArguments(
                f"Tenure needs a synchronous engine that uses {' or '.join(dialect.drivers)}, "
                f"not {given.driver}. Pass the database's URL instead."
            )
        _engines[given] = dialect
        return given
    engine = _create(dialect, own=False, max_overflow=15, **_read_committed(dialect))
    guards.prepare(engine)
    return engine


def own_engine(dialect: Dialect, given: sa.Engine | None) -> sa.Engine:
    return _create(
        dialect,
        own=True,
        isolation_level="AUTOCOMMIT",
        skip_autocommit_rollback=True,
        pool_reset_on_return=None,
        pool_size=2,
        max_overflow=8,
        **_creator_like(given, dialect),
    )


def lock_engine(dialect: Dialect, given: sa.Engine | None) -> sa.Engine:
    """The pool has no limit. If waiters could use it up, a lock's holder could never finish."""
    options = _read_committed(dialect) | _creator_like(given, dialect)
    return _create(dialect, own=False, pool_size=2, max_overflow=-1, **options)


def async_engine(dialect: Dialect, shared: sa.Engine, database: Connections) -> AsyncEngine:
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = _build(
        create_async_engine,
        dialect.async_url(),
        extra="async",
        max_overflow=15,
        pool_timeout=0.25,  # the transaction checks for a stop, and then tries again
        **_read_committed(dialect),
        connect_args=dialect.async_arguments(dialect.connect_arguments()),
    )
    _refuse_unknown_options(engine.sync_engine, dialect)
    guards.prepare(engine.sync_engine)
    _connect_async_like(engine.sync_engine, shared, dialect, database)

    @sa.event.listens_for(engine.sync_engine, "connect")
    def prepare(adapted: Any, _: object) -> None:
        dialect.prepare_async(adapted.driver_connection)

    @sa.event.listens_for(engine.sync_engine, "invalidate")
    def note_cancellation(adapted: Any, record: Any, cause: BaseException | None) -> None:
        if isinstance(cause, asyncio.CancelledError):
            record.info.get("on_cancel", bool)()

    return engine


def _read_committed(dialect: Dialect) -> dict[str, Any]:
    return {"isolation_level": "READ COMMITTED"} if dialect.has_isolation_levels else {}


def _creator_like(given: sa.Engine | None, dialect: Dialect) -> dict[str, Any]:
    """Connects as the caller's engine does (its tokens, its TLS), without draining its pool."""
    if given is None:
        return {}
    source = given.pool.recreate()

    def connect() -> Any:
        connection = source.connect()
        driver = connection.dbapi_connection
        connection.detach()
        dialect.adopt(driver)
        return driver

    return {"creator": connect}


def _build(factory: Callable[..., E], url: sa.URL, *, extra: str, **options: Any) -> E:
    try:
        return factory(url, pool_use_lifo=True, hide_parameters=True, **options)
    except ImportError as error:
        raise DatabaseUnavailable(
            f"The database driver is missing ({error.name}). "
            f"Install Tenure with its `{extra}` extra."
        ) from None


def _create(dialect: Dialect, *, own: bool, **options: Any) -> sa.Engine:
    options |= dialect.engine_options(own=own) | {"connect_args": dialect.connect_arguments()}
    engine = _build(sa.create_engine, dialect.url, extra=dialect.extra, poolclass=Pool, **options)
    _refuse_unknown_options(engine, dialect)
    dialect.prepare_engine(engine)
    sa.event.listen(engine, "connect", lambda driver, _: dialect.prepare(driver, own=own))
    _replace_dead_connections(engine, dialect)
    _engines[engine] = dialect
    return engine


def _refuse_unknown_options(engine: sa.Engine, dialect: Dialect) -> None:
    if accepted := dialect.accepted_arguments(engine):
        _, arguments = engine.dialect.create_connect_args(engine.url)
        if unknown := arguments.keys() - accepted:
            raise InvalidArguments(
                f"The database URL has the option {min(unknown)!r}, which the driver "
                f"{engine.driver} does not take."
            )


def _replace_dead_connections(engine: sa.Engine, dialect: Dialect) -> None:
    """Like `pool_pre_ping`, but bounded, and with no round trip for a connection in steady use."""

    @sa.event.listens_for(engine, "checkout")
    def check(driver: Any, record: Any, _: Any) -> None:
        now, new = time.monotonic(), "used" not in record.info
        used, record.info["used"] = record.info.get("used", now), now
        descriptor = dialect.socket(driver)
        if descriptor is None or (now - used < _PING_AFTER and not readable(descriptor)):
            return
        watchdog.watch(descriptor, CONNECT_WAIT)
        try:
            engine.dialect.do_ping(driver)
        except engine.dialect.loaded_dbapi.Error as error:
            if new:
                # This is a failure to connect. A pool that is asked to replace two connections in
                # a row raises an error of its own, which Tenure would not recognise as an outage.
                raise
            raise DisconnectionError from error
        finally:
            watchdog.release(descriptor)


def _before_fork() -> None:
    for engine, dialect in list(_engines.items()):
        if not dialect.fork_safe:
            engine.dispose()


def _after_fork() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


_FOR_ONE_DRIVER = ("context", "client_flag", "autocommit")
"""Connect arguments that are not copied to the async driver. SQLAlchemy makes the first two for one
driver alone, and `autocommit` would break a job's transaction."""

_capturing = contextvars.ContextVar("capturing", default=False)


class _Captured(Exception):
    """Stops a connect just before it reaches the driver, and carries its arguments."""


def _connect_async_like(
    engine: sa.Engine, model: sa.Engine, dialect: Dialect, database: Connections
) -> None:
    """Makes the async `engine` connect with the credentials, TLS and listeners of `model`."""
    if not sa.event.contains(model, "do_connect", _capture):
        sa.event.listen(model, "do_connect", _capture)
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


def _capture(dialect: object, record: object, args: object, arguments: dict[str, Any]) -> None:
    if _capturing.get():
        raise _Captured(dict(arguments))


def _arguments(model: sa.Engine) -> dict[str, Any]:
    """What the engine would pass to its driver, once its `do_connect` listeners have run."""
    pool, token = model.pool.recreate(), _capturing.set(True)
    try:
        pool.connect().invalidate()
    except _Captured as captured:
        return {key: value for key, value in captured.args[0].items() if key not in _FOR_ONE_DRIVER}
    finally:
        _capturing.reset(token)
    problem = "The Engine connects through a function of its own, which async jobs cannot use."
    if not model.url.database:
        raise InvalidArguments(f"{problem} Give it a URL that works, or make the job a `def`.")
    warn_sparingly(f"{problem} They connect by its URL alone.")
    return {}
