"""Treats Django's connections around an attempt as Django does around a request."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import Error, connections, reset_queries

from tenure._model.attempts import current_attempt
from tenure._util.logs import warn_sparingly

if TYPE_CHECKING:
    from tenure._api.context import BaseContext


def fresh_connections(ctx: BaseContext) -> Iterator[None]:
    with _on_a_thread_of_its_own() if current_attempt.get().job.is_async else _on_this_thread():
        yield


@contextlib.contextmanager
def _on_this_thread() -> Iterator[None]:
    spared = _before()
    try:
        yield
    finally:
        _after(spared)


@contextlib.contextmanager
def _on_a_thread_of_its_own() -> Iterator[None]:
    """Gives an async run its own ORM thread, or all runs would share one thread and connection."""
    from tenure._util.awaiting import shield
    from tenure._util.greenlets import await_only

    thread: Any = ThreadSensitiveContext()  # Not every release of asgiref annotates its methods.
    await_only(thread.__aenter__())
    try:
        await_only(shield(sync_to_async(_before)()))
        yield
    finally:
        await_only(shield(sync_to_async(_close_all)()))
        with contextlib.suppress(asyncio.CancelledError):  # the job that it was for has ended
            await_only(thread.__aexit__(None, None, None))


def _before() -> list[Any]:
    """Closes the connections that are broken or too old.

    It spares those that are in a transaction already, as in a `TestCase`, and returns them.
    """
    spared = [each for each in connections.all(initialized_only=True) if each.in_atomic_block]
    _after(spared)
    for connection in connections.all():
        if connection.vendor == "sqlite":
            # An unfinished iterator() pins a snapshot, from which SQLite never lets us write.
            connection.features.can_use_chunked_reads = False
        # Always test the connection: the runner may have been idle for hours.
        elif connection not in spared and connection.connection and not connection.is_usable():
            discard(connection)
        # Django tests a pool's idle connections only with CONN_HEALTH_CHECKS.
        if (pool := getattr(connection, "pool", None)) and not pool.closed:
            pool.check()
    return spared


def _after(spared: list[Any]) -> None:
    if not spared:
        reset_queries()
    for connection in connections.all(initialized_only=True):
        if connection not in spared:
            try:
                connection.close_if_unusable_or_obsolete()
            except Error as error:
                warn_sparingly("Closing a Django connection failed (%s).", type(error).__name__)
        _adopt_threads(connection)


def _close_all() -> None:
    connections.close_all()
    for connection in connections.all(initialized_only=True):
        _adopt_threads(connection)


def _adopt_threads(connection: Any) -> None:
    """Names a pool's threads as Tenure's, or the runner would be replaced for leftover threads."""
    if pool := getattr(connection, "pool", None):
        for thread in threading.enumerate():
            if thread.name.startswith(f"{pool.name}-"):
                thread.name = f"tenure-{thread.name}"


def discard(connection: Any) -> None:
    """Closes for good, also where Django would hand the connection back to a pool."""
    if connection.vendor == "postgresql" and connection.connection is not None:
        connection.connection.close()
    with contextlib.suppress(Error):
        connection.close()
