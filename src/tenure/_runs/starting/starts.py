"""Accepting a request: one active run per key, and one run per request id.

`record` has the steps: take the limits' locks, answer a repeated request with its earlier runs,
look at the keys, require room, and insert. `accept` runs them in a transaction of Tenure's own, and
finds out what happened if the reply to its commit is lost. `accept_in` does the same work in a
caller's transaction, where it may lock nothing and cannot trust the snapshot.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from tenure._db import callers
from tenure._db.connection import StoreConnection
from tenure._db.database import Database, QueryOptions
from tenure._db.errors import CommitInDoubt, Duplicate, Outage
from tenure._model.start_request import StartRequest
from tenure._runs import rows
from tenure._runs.rows import RunRow
from tenure._runs.starting import inserts, request_ids
from tenure._util.logs import warn_sparingly
from tenure.errors import (
    Busy,
    DatabaseUnavailable,
    NotAccepted,
    QueueFull,
    Unconfirmed,
)

Accepted = int | Sequence[RunRow]
"""The time at which the runs were created, or the run that answers each of the request's items."""

_Found = tuple[list[RunRow], dict[str, RunRow]]
"""The runs that answered the same request before, and the runs that hold its keys, by key hash."""


class StartLimit(NamedTuple):
    """A limit on how many runs may be recorded."""

    lock: Callable[[StoreConnection, StartRequest], None]
    """Called first in the start's transaction."""
    require_room: Callable[[StoreConnection, StartRequest, int], None]
    """Raises `QueueFull`. The number is how many of the request's runs are not inserted yet."""


LIMITS: list[StartLimit] = []

_QUERY_OPTIONS = QueryOptions(statement_timeout=7.0)
_SHORT_LOCK_WAIT = QueryOptions(statement_timeout=7.0, lock_wait=1)
_TRIES = 20


class KeyHeld(Exception):
    """A start was turned away because of the run that has its key, or is next to have it."""

    def __init__(self, key: str, holder: RunRow | None) -> None:
        self.key = key
        self.holder = holder
        """That run's row, if it can be seen."""


class Keys(NamedTuple):
    """What a start does about busy keys. All but `busy` return the run that answers each item."""

    busy: Callable[[StoreConnection, Collection[str]], dict[str, RunRow]]
    join: Callable[[StoreConnection, StartRequest, dict[str, RunRow]], list[str]]
    line_up: Callable[[StoreConnection, StartRequest], list[str]]
    line_up_without_locks: Callable[[StoreConnection, StartRequest], list[str]]


keys: Keys = NotImplemented
"""Set by `_api/features.py`."""


def record(db: StoreConnection, request: StartRequest, *, lock: bool = True) -> Accepted:
    """Raises the driver's error if another transaction takes a key after the check.

    Without `lock`, a start that follows or queues locks no run, and leaves its line to a worker.
    """
    for limit in LIMITS:
        limit.lock(db, request)
    earlier, busy = _check(db, request)
    if earlier:
        return earlier
    if request.if_running == "refuse":
        _require_backlog_room(db, request, len(request.items))
        return _insert_all(db, request)
    if lock and request.if_running != "join":
        request.answers = keys.line_up(db, request)
    else:
        request.answers = _insert_without_locks(db, request, busy)
    request_ids.remember(db, request, request.answers)
    # Counted afterwards, since a run that replaces another adds nothing to the backlog.
    if not set(request.column("id")).isdisjoint(request.answers):
        _require_backlog_room(db, request, 0)
    return _rows(db, request.answers, busy)


def insert_for_free_key(db: StoreConnection, request: StartRequest, *, lock: bool) -> None:
    """For a caller that has looked at the key itself. Raises the driver's error if it is taken."""
    for limit in LIMITS if lock else ():
        limit.lock(db, request)
    _require_backlog_room(db, request, len(request.items))
    inserts.insert(db, request)


# In a transaction of Tenure's own


def accept(database: Database, request: StartRequest) -> Accepted:
    """Records the request in a transaction of Tenure's own."""
    with database.using_options(_QUERY_OPTIONS):
        try:
            return _commit(database, request)
        except CommitInDoubt:
            return _confirm(database, request)
        except DatabaseUnavailable as error:
            raise NotAccepted(f"The run was not recorded. {error}") from None


def _commit(database: Database, request: StartRequest) -> Accepted:
    can_clash = not {"key", "request_key"}.isdisjoint(request.items[0])
    if not can_clash:
        if request.max_pending is None and inserts.is_one_statement(database.dialect, request):
            return database.write_one(inserts.insert, request)
        return database.write(record, request)
    if request.if_running in ("refuse", "join") or request.may is not None:
        return _until_no_clash(database, request, lock=True)
    try:
        with database.using_options(_SHORT_LOCK_WAIT):
            return _until_no_clash(database, request, lock=True)
    except Busy:
        # A holder that is frozen in its own commit keeps its row locked, and must not block starts.
        job = request.shared["job"]
        warn_sparingly("A start of %s could not lock its key's line. A worker will settle it.", job)
    return _until_no_clash(database, request, lock=False)


def _until_no_clash(database: Database, request: StartRequest, *, lock: bool) -> Accepted:
    for _ in range(_TRIES):
        with contextlib.suppress(Duplicate):  # the next try sees the row that was in the way
            return database.write(record, request, lock=lock)
    raise Busy("The key keeps being taken and freed. Try again.")


def _confirm(database: Database, request: StartRequest) -> Accepted:
    """After a lost reply, sends the request again. The ids are the same, so no run is doubled."""
    ids = request.column("id")
    answers = request.answers or ids
    ours = set(ids)
    new = [run_id for run_id in answers if run_id in ours]

    def committed(db: StoreConnection) -> list[RunRow]:
        return _rows(db, answers) if rows.existing(db, new[:1]) else []

    give_up = time.monotonic() + database.clock.intervals.reconnect
    while time.monotonic() < give_up:
        try:
            try:
                return database.read(committed) or _commit(database, request)
            except (KeyHeld, QueueFull, Duplicate):
                # The first commit may have landed only just now.
                if found := database.read(committed):
                    return found
                raise
        except (Outage, Busy):
            time.sleep(0.1)
    raise Unconfirmed(
        f"The connection broke during the commit. The run exists if {answers[0]} can be found.",
        answers[0],
    )


# In a caller's transaction


def accept_in(database: Database, db: StoreConnection, request: StartRequest) -> Accepted:
    """Records the request in the caller's transaction, which any refusal leaves usable."""
    try:
        with database.using_options(_QUERY_OPTIONS):
            database.require_schema(db)
            return _record_in(database, db, request)
    except DatabaseUnavailable as error:
        raise NotAccepted(f"The run was not recorded. {error}") from None


def _record_in(database: Database, db: StoreConnection, request: StartRequest) -> Accepted:
    # The caller's snapshot may be old, so a connection of our own does the reading.
    read: Callable[..., Any] = (
        (lambda work, *args: work(db, *args)) if db.dialect.one_writer else database.read
    )
    for clashes in range(_TRIES if request.if_running == "join" else 2):
        # Checking first matters on InnoDB, where a refused insert keeps a lock on the key.
        earlier, busy = read(_check, request)
        if clashes and not earlier:
            # What was in the way may be a run that only the caller's transaction can see.
            earlier, in_transaction = _check_in(database, db, request)
            # If our own connection sees that run too, it has ended, and the snapshot is stale.
            stale = read(rows.existing, [run.id for run in in_transaction.values()])
            busy = {key: run for key, run in in_transaction.items() if run.id not in stale} | busy
        if earlier:
            return list(earlier)
        adding = len(request.items)
        if request.if_running == "join":
            adding = len(set(request.column("key_hash")) - busy.keys())
        # After a `Duplicate`, the next try sees the row that was in the way.
        with contextlib.suppress(Duplicate), callers.joining(database, db):
            if adding:  # only this connection sees the caller's earlier starts
                _require_backlog_room(db, request, adding)
            if request.if_running == "refuse":
                return _insert_all(db, request)
            answers = _insert_without_locks(db, request, busy)
            request_ids.remember(db, request, answers)
            return _rows(db, answers, busy)
    if found := read(_check, request)[0] or _check_in(database, db, request)[0]:
        return list(found)
    if request.if_running == "refuse":
        raise KeyHeld(request.items[0].get("key", ""), None)
    raise Busy("The key keeps being taken and freed. Try again.")


def _check_in(database: Database, db: StoreConnection, request: StartRequest) -> _Found:
    with callers.joining(database, db):
        return _check(db, request)


# The steps


def _insert_all(db: StoreConnection, request: StartRequest) -> int:
    created_at = inserts.insert(db, request)
    if request.alias_keys:
        request_ids.remember(db, request, request.column("id"))
    return created_at


def _insert_without_locks(
    db: StoreConnection, request: StartRequest, busy: dict[str, RunRow]
) -> list[str]:
    if request.if_running == "join":
        return keys.join(db, request, busy)
    return keys.line_up_without_locks(db, request)


def _check(db: StoreConnection, request: StartRequest) -> _Found:
    """The runs of an earlier, identical request, or else those that this one can join.

    Raises `KeyHeld` if it must be refused.
    """
    earlier = request_ids.earlier(db, request)
    if earlier or request.if_running not in ("refuse", "join"):
        return earlier, {}
    busy = keys.busy(db, set(request.column("key_hash")))
    if busy and request.if_running == "refuse":
        # The holder may be this very request, committed since the query above.
        if earlier := request_ids.earlier(db, request):
            return earlier, {}
        holder = min(busy.values(), key=lambda run: run.id)
        raise KeyHeld(holder.key or "", holder)
    return [], busy


def _require_backlog_room(db: StoreConnection, request: StartRequest, adding: int) -> None:
    for limit in LIMITS:
        limit.require_room(db, request, adding)


def _rows(
    db: StoreConnection, ids: Sequence[str], known: dict[str, RunRow] | None = None
) -> list[RunRow]:
    """In the order of `ids`. The `known` ones may be newer than this transaction's snapshot."""
    found = {run.id: run for run in (known or {}).values()}
    found |= {run.id: run for run in rows.read_many(db, list(set(ids) - found.keys()))}
    return [found[run_id] for run_id in ids if run_id in found]
