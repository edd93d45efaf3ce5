"""Sending a message: to a run, or to whichever run has a key, which is started if there is none.

In a transaction of Tenure's own, the run's lock keeps it from ending between the look and the
commit. A caller's transaction locks no run. It lists the run to be revisited, and if the run has
ended by then, `forwarding.py` passes the message on.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk, callers
from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.errors import CommitInDoubt, Duplicate
from tenure._db.schema import messages, requests
from tenure._features.children.plain_starts import PlainStarts
from tenure._features.keys import lines
from tenure._features.messages import inbox
from tenure._features.waits import revisits
from tenure._model.attempts import current_attempt
from tenure._model.start_request import StartRequest
from tenure._model.states import FINAL, Status
from tenure._model.values import codec, stored_json
from tenure._model.waits import MESSAGE_SIZE_LIMIT, UNREAD_LIMIT
from tenure._runs import history, rows
from tenure._runs.ending import transitions
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._runs.starting import starts
from tenure._runs.starting.requests import Call, checked_call
from tenure._runs.starting.starter import Starter, already_running, stored_runs
from tenure._util.text import digest
from tenure.errors import Busy, InvalidArguments, InvalidTransition, QueueFull, Unconfirmed

_TRIES = 20


class _Message(NamedTuple):
    """A message that has not been accepted yet."""

    text: str
    digest: str
    by: str | None
    request_key: str | None


def _new_message(
    value: object, by: str | None, request_id: str | None, *scope: str | None
) -> _Message:
    try:
        text = codec.dump(value, MESSAGE_SIZE_LIMIT)
    except stored_json.Unstorable as error:
        raise InvalidArguments(f"The message {error}.") from None
    request_key = None if request_id is None else digest("message", *scope, request_id)
    return _Message(text, codec.digest(value), by, request_key)


class _MustStart(Exception):
    """No run has the key. Building a start calls the app's hooks, so no transaction may be open."""


class _EndedMeanwhile(Exception):
    """Takes a message back out of a caller's transaction, so that it can be sent afresh."""


class _ToRun:
    """The run that a message is for."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id

    def find(self, db: StoreConnection) -> RunRow | None:
        return next(iter(rows.read_many(db, [self.run_id])), None)

    def start(self, db: StoreConnection, *, lock: bool) -> RunRow:
        """Called if `find` found no run."""
        raise rows.no_such_run(self.run_id)

    def can_take(self, run: RunRow) -> bool:
        """Raises if the run cannot take the message. False means that `find` must look again."""
        if run.status in FINAL or run.ending:
            state = "is ending" if run.ending else f"has ended: it is {run.status}"
            raise InvalidTransition(f"Run {run.id} takes no more messages. It {state}.")
        return True


class _ToKey:
    """Whichever run has the key that a message is for. Its methods mirror those of `_ToRun`."""

    def __init__(self, job: Starter, key: str) -> None:
        self._job, self._key_hash = job, digest(key)
        self.request: StartRequest | None = None

    def find(self, db: StoreConnection) -> RunRow | None:
        return lines.busy(db, [self._key_hash]).get(self._key_hash)

    def start(self, db: StoreConnection, *, lock: bool) -> RunRow:
        if self.request is None:
            raise _MustStart
        starts.insert_for_free_key(db, self.request, lock=lock)
        return rows.read_many(db, self.request.column("id"))[0]

    def can_take(self, run: RunRow) -> bool:
        if run.status in FINAL:
            return False
        may = self._job.options.get("may")
        if run.job not in self._job.declaration.names or not (
            may is None or all(may(action, run.id, run.owner) for action in ("read", "send"))
        ):
            raise starts.KeyHeld(run.key or "", run)
        return True


_Target = _ToRun | _ToKey


def to_run(
    runtime: Runtime,
    run_id: str,
    value: object,
    by: str | None,
    request_id: str | None,
    connection: object,
) -> Any:
    """Returns the `Run`, or `None` if a replay finds it purged."""
    message = _new_message(value, by, request_id, run_id)

    def send() -> Any:
        return stored_runs(runtime, [_send(runtime, connection, message, _ToRun(run_id))])[0]

    return _remembered(
        runtime, connection, [run_id], (message.digest, request_id), send, lambda _: None
    )


def to_key(job: Starter, value: object, call: Call, connection: object) -> Any:
    """Returns the `Run` that took the message."""
    runtime, declaration, options = job.runtime, job.declaration, job.options
    values, args = checked_call(declaration, call)
    if (key := options.get("key")) is None:
        if declaration.key is None:
            raise InvalidArguments(
                f"`send` finds its run by key, and job {job.name} has none. Give the job a `key`, "
                "or start a run and call `run.send`."
            )
        key = declaration.render("key", declaration.key, values, args)
    owner, request_id = options.get("owner"), options.get("request_id")
    message, target = _new_message(value, owner, request_id, key, owner), _ToKey(job, key)

    def send() -> Any:
        try:
            try:
                run = _send(runtime, connection, message, target)
            except _MustStart:
                target.request = _start_request(job, args)
                run = _send(runtime, connection, message, target)
        except starts.KeyHeld as held:
            raise already_running(runtime, held) from None
        return stored_runs(runtime, [run])[0]

    identity = (message.digest, request_id, key, owner)
    return _remembered(runtime, connection, declaration.names, identity, send, job.purged_run)


async def lending(runtime: Runtime, connection: object, send: Callable[[Any], Any]) -> Any:
    """For an async caller. In a job, no other task's wait ends the attempt meanwhile."""
    attempt = current_attempt.get()
    with contextlib.nullcontext() if attempt is None else PlainStarts.of(attempt).under_way():
        return await runtime.lending(connection, send)


def _start_request(job: Starter, args: str) -> StartRequest:
    """The request for a run to take the message.

    It has no request id, which belongs to the message. It refuses a busy key whatever the job's
    `if_running` says, since the message then goes to the key's holder.
    """
    options = job.options.copy()
    options.pop("request_id", None)
    request = Starter(job.runtime, job.declaration, options).request([args], "start")
    request.if_running = "refuse"
    return request


def _remembered(
    runtime: Runtime,
    connection: object,
    targets: Sequence[str],
    identity: tuple[str | None, ...],
    send: Callable[[], Any],
    purged: Callable[[str], Any],
) -> Any:
    """Keeps a replay from sending again, except in a caller's transaction, which may roll back."""
    if (attempt := current_attempt.get()) is None or runtime.borrow(connection):
        return send()
    return PlainStarts.of(attempt).send(targets, digest("send", *identity), send, purged)


def _send(runtime: Runtime, connection: object, message: _Message, target: _Target) -> RunRow:
    database, borrowed = runtime.database, runtime.borrow(connection)
    if borrowed is not None:
        database.require_schema(borrowed)
    for _ in range(_TRIES):
        # After a `Duplicate`, the next try sees the run or the request that was in the way.
        with contextlib.suppress(Duplicate, _EndedMeanwhile):
            if borrowed is not None:
                run = _in_callers(database, borrowed, message, target)
            else:
                run = _in_own(database, message, target)
            if run is not None:
                return run
    raise Busy("The key keeps being taken and freed. Try again.")


def _in_own(database: Database, message: _Message, target: _Target) -> RunRow | None:
    answers: list[str] = [""]

    def write(db: StoreConnection) -> RunRow | None:
        if (run := target.find(db)) is not None:
            run = next(iter(rows.lock_many(db, [run.id])), None)
        # After the lock, so that a repeat sees the first sending even if the run has just ended.
        if earlier := _earlier(db, message):
            return earlier
        if run is None:
            run = target.start(db, lock=True)
        elif not target.can_take(run):
            return None
        _store(db, run, message, target)
        if run.status == Status.WAITING:
            transitions.revisit(db, [run.id])
            (run,) = rows.read_many(db, [run.id])
        answers[0] = run.id
        return run

    try:
        return database.write(write)
    except CommitInDoubt:
        if message.request_key is not None:
            return None
        raise Unconfirmed(
            f"The connection broke during the commit, so run {answers[0]} may or may not have the "
            "message. With a `request_id`, a message is safe to send again.",
            answers[0],
        ) from None


def _in_callers(
    database: Database, db: StoreConnection, message: _Message, target: _Target
) -> RunRow | None:
    # The caller's snapshot may be old, so a connection of our own looks first. But only the
    # caller's shows a run or a request that this very transaction has written.
    earlier = run = None
    if not db.dialect.one_writer:
        run, earlier = database.read(lambda ours: (target.find(ours), _earlier(ours, message)))
    if earlier is not None:
        return earlier
    seen_by_others = run is not None
    with callers.joining(database, db):
        if earlier := _earlier(db, message):
            return earlier
        if run is None and (run := target.find(db)) and not db.dialect.one_writer:
            # If others can see this run too, it has just been started, or else has ended.
            committed = database.read(rows.read_many, [run.id])
            run, seen_by_others = next(iter(committed), run), bool(committed)
            run = None if run.status in FINAL else run
        if run is None:
            run, seen_by_others = target.start(db, lock=False), False
        elif not target.can_take(run):
            return None
        inbox.announce_sender(db, run.id)
        _store(db, run, message, target)
        if seen_by_others:
            # A purge looks for open senders only after the run's end, so it cannot miss one that
            # finds the run still active here.
            latest = database.read(rows.read_many, [run.id])
            if not latest or latest[0].status in FINAL:
                raise _EndedMeanwhile
        revisits.leave(db, {run.id: ()})
        return run


def _earlier(db: StoreConnection, message: _Message) -> RunRow | None:
    """The run that took this same request before."""
    found = message.request_key and db.row(_request(db.dialect), key=message.request_key)
    if not found:
        return None
    if found.request_args != message.digest:
        raise InvalidArguments("This request_id was used for a message with another value.")
    return next(iter(rows.read_many(db, [found.run_id])), None)


@built_once
def _request(dialect: Dialect) -> sa.Executable:
    return sa.select(requests).where(requests.c.request_key == text_param("key"))


def _store(db: StoreConnection, run: RunRow, message: _Message, target: _Target) -> None:
    if inbox.count(db, run.id) >= UNREAD_LIMIT:
        raise QueueFull(f"Run {run.id} is at the limit of {UNREAD_LIMIT:,} unread messages.")
    db.require_room(message.text)
    now = db.now()
    if message.request_key is not None:
        request = {
            "request_key": message.request_key,
            "request_args": message.digest,
            "sent_at": now,
        }
        bulk.insert(db, requests, [request], run_id=run.id)
    row = {"key_hash": run.key_hash, "value": message.text, "actor": message.by, "at": now}
    row["for_next_run"] = 1 if run.stopping and isinstance(target, _ToKey) else None
    bulk.insert(db, messages, [row], run_id=run.id)
    history.add(db, [history.row(run, now, "message_sent", run.status, message.by, None)])
