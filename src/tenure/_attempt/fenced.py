"""A job's transactions, which commit only while its attempt holds the run and has time left."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

from tenure._attempt.attempt import QUIET_WAIT, Attempt, current_transaction
from tenure._attempt.stops import CONNECTION_LOST, LOST
from tenure._attempt.transactions.adapters import ALREADY_ENDED, TransactionAdapter
from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.errors import Outage
from tenure._runs import fence
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy, DatabaseUnavailable, Misuse, TenureError

_REFUSALS_LIMIT = 10
"""How often in a row an async driver may fail to connect while the synchronous one can."""

Seal = Callable[[StoreConnection], bool]
"""Writes a transaction's checkpoint. Returns False if the attempt no longer holds the run."""


@contextlib.contextmanager
def fenced(
    attempt: Attempt,
    seal: Seal | None = None,
    *,
    committed: Callable[[], None] = lambda: None,
    label: str = "a transaction",
    new_adapter: Callable[[], TransactionAdapter] | None = None,
) -> Iterator[Any]:
    if attempt.in_transaction:
        raise Misuse("Transactions cannot be nested. Use the open connection, or its savepoints.")
    attempt.check()
    attempt.observer.before_transaction(label, seal is not None)
    attempt.lock_transactions()
    try:
        adapter, connection = _open(attempt, new_adapter or attempt.new_adapter)
        attempt.open_transaction = object()
        current_transaction.set(attempt.open_transaction)
        try:
            with _explaining_errors(attempt, adapter):
                with attempt.interruptible(adapter.interrupt):
                    yield connection
                attempt.raise_if_due(soft=False)
                if attempt.observer.dry_run:
                    return  # Closing the adapter rolls back.
                attempt.uninterrupted(lambda: _commit(attempt, adapter, seal, label))
                committed()
        finally:
            attempt.open_transaction = None
            attempt.uninterrupted(adapter.close)
    finally:
        attempt.transaction_lock.release()
    attempt.observer.reached(f"after the commit of {label}")
    for listener in adapter.after_commit:
        listener()


def _open(
    attempt: Attempt, new_adapter: Callable[[], TransactionAdapter]
) -> tuple[TransactionAdapter, Any]:
    """Opens a transaction. Retrying through an outage is safe, since nothing is written yet."""
    complain_at, refusals = time.monotonic() + QUIET_WAIT, 0
    while True:
        adapter = new_adapter()
        try:
            if not attempt.database.dialect.located:
                attempt.blocking(attempt.database.locate_tables)
            return adapter, attempt.uninterrupted(adapter.open)
        except BaseException as error:
            attempt.uninterrupted(adapter.close)
            if not isinstance(error, Busy | Outage):
                raise
            if isinstance(error, Outage) or time.monotonic() > complain_at:
                warn_sparingly("A job is waiting to begin a transaction. %s", error)
            if isinstance(error, Outage) and attempt.job.is_async:
                refusals = refusals + 1 if attempt.blocking(_reachable, attempt.database) else 0
                if refusals == _REFUSALS_LIMIT:
                    raise DatabaseUnavailable(
                        "The async driver cannot connect, though the synchronous one can. Check "
                        f"that the database's URL and options suit both. {error}"
                    ) from None
            attempt.pause(0.005 if isinstance(error, Busy) else 0.2)
        attempt.check()


def _reachable(database: Database) -> bool:
    """Tries a new connection, since a pooled one would not meet a full server or a new password."""
    try:
        db = database.dedicated()
        with contextlib.closing(db.connection), database.translating():
            db.sql("SELECT 1")
    except TenureError:
        return False
    return True


def _commit(attempt: Attempt, adapter: TransactionAdapter, seal: Seal | None, label: str) -> None:
    if not adapter.intact():
        raise Misuse(ALREADY_ENDED)
    extensions = attempt.extensions.values()
    if not all(each.in_commit(adapter.db) for each in extensions):
        raise attempt.abort(LOST)
    if not (fence.check(adapter.db, attempt.id) if seal is None else seal(adapter.db)):
        raise attempt.abort(LOST)
    attempt.observer.reached(f"before the commit of {label}")
    adapter.commit()
    for extension in extensions:
        extension.after_commit()


@contextlib.contextmanager
def _explaining_errors(attempt: Attempt, adapter: TransactionAdapter) -> Iterator[None]:
    """Turns an error that a stop or a lost connection caused into that stop."""
    try:
        yield
    except Exception as error:
        stop = attempt.due_stop(soft=False)
        # A server that is shutting down, or has been demoted, says so on a connection that works.
        going_away = attempt.database.fault(error) == "disconnect" and attempt.uninterrupted(
            functools.partial(adapter.caused, error)
        )
        if going_away:
            attempt.uninterrupted(adapter.abandon)
        if going_away or adapter.broken():
            # The commit may or may not have arrived. Only a new attempt, which reads the records
            # again, can tell.
            if stop is not None:
                attempt.deliver(stop)
            raise attempt.abort(CONNECTION_LOST) from error
        if stop is not None:
            raise attempt.deliver(stop) from error
        raise
