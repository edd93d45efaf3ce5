"""Ending an attempt in order to wait, and the waits for a signal and for a time."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tenure._attempt.attempt import Attempt, inside
from tenure._attempt.journal.journal import Journal
from tenure._db.connection import StoreConnection
from tenure._features.waits import signals, waits
from tenure._features.waits.waits import TimeWait, Wait
from tenure._model import replay
from tenure._model.outcome import is_late
from tenure._model.replay import Kind, State
from tenure._model.values.stored_json import compact
from tenure._util.clock import monotonic
from tenure._util.text import digest
from tenure._util.units import Duration, invalid, micros, seconds, stamp
from tenure.errors import ChildFailed, Misuse, WaitTimeout

_SETTLE = 0.02
"""How long a job's other tasks get to make their next call, once none has a call under way."""
_SETTLE_TURNS = 8
"""Also count turns of the event loop: while it is blocked, time passes but no other task runs."""
_SETTLE_AT_MOST = 1.0
"""After this many seconds, those turns alone are enough."""

_on_block: ContextVar[Callable[[], None] | None] = ContextVar("tenure_on_block", default=None)
"""Called when the caller's join finds that it must wait."""


class IfUncaught(NamedTuple):
    """The record to write if the job does not catch a certain error."""

    name: str
    kind: Kind
    state: State
    value: str | None


def checked_note(note: str | None) -> str | None:
    if note is not None and not isinstance(note, str):
        raise invalid("note", note, "text")
    return note


def enclosing(attempt: Attempt) -> str | None:
    """Describes the block or function that the caller is in, if the job cannot stop there."""
    if attempt.in_transaction:
        return "a transaction"
    return inside.get() or ("a deferred function" if attempt.cleaning else None)


class Waiter:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.journal = Journal.of(attempt)
        self._lock = threading.Lock()
        self._calls = 0
        """Starts and waits that are under way, and have not found that they must wait."""
        self._blocked: dict[object, Wait] = {}
        self._if_uncaught: WeakKeyDictionary[Exception, IfUncaught] = WeakKeyDictionary()
        self._may_race = False
        """Whether a task or thread other than the job's own has begun a start or a wait."""

    def require_allowed(self, what: str) -> None:
        if self.attempt.job.on_interrupt != "resume":
            raise Misuse(
                f'ctx.{what} needs on_interrupt="resume": a run that has waited is called again '
                "from its first line."
            )
        if within := enclosing(self.attempt):
            raise Misuse(
                f"ctx.{what} cannot be used inside {within}, which a wait would break off. "
                "Move it before or after."
            )

    @contextlib.contextmanager
    def calling(self, what: str) -> Iterator[None]:
        """Keeps another task's wait from ending the attempt during the block."""
        self.require_allowed(what)
        self.note_the_caller()
        with self._lock:
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1

    def note_the_caller(self) -> None:
        self._may_race = self._may_race or not self.attempt.on_own_task()

    @contextlib.contextmanager
    def joining(self, children: Sequence[str], *, has_own_record: bool) -> Iterator[None]:
        """Wraps a wait for children, and records its end if a replay needs that record.

        A replay needs it if the job's tasks race, or if the run waited and has no other record of
        that wait.
        """
        self.note_the_caller()
        journal, blocked = self.journal, False
        name = journal.numbered(f"join:{digest(*children)}")

        def block() -> None:
            nonlocal blocked
            if not blocked:
                blocked = True
                journal.block_on(name)

        def record_the_end() -> None:
            if blocked or self._may_race or journal.peek(name):
                with self.calling("join"), journal.using(name, "join") as record:
                    if record is None or record.state == "open":
                        journal.save(name, "join", "done")

        token = _on_block.set(None if has_own_record else block)
        try:
            yield
        except ChildFailed:
            record_the_end()
            raise
        finally:
            _on_block.reset(token)
        record_the_end()

    def now(self) -> int:
        """The time by the database's clock."""
        return self.attempt.read(StoreConnection.now)

    def until(self, look: Callable[[], Wait | None]) -> None:
        """Returns once `look` finds nothing to wait for, and otherwise ends the attempt."""
        while (wait := look()) is not None:
            if (block := _on_block.get()) is not None:
                block()
            ticket = object()
            with self._lock:
                self._blocked[ticket] = wait
                self._calls -= 1
            try:
                with self.journal.order.blocked():
                    self._stop_when_idle(ticket)
            finally:
                with self._lock:
                    del self._blocked[ticket]
                    self._calls += 1

    def _stop_when_idle(self, ticket: object) -> None:
        """Ends the attempt once the job's other tasks are idle.

        If they stay busy for long, it returns instead, so that the caller checks its wait again.
        """
        attempt, journal = self.attempt, self.journal
        began = active_at = monotonic()
        settle, asked = 0.0 if attempt.on_own_task() else _SETTLE, journal.names_asked
        idle_turns = 0
        while True:
            attempt.raise_if_due()
            now = monotonic()
            with self._lock:
                busy = self._calls or journal.under_way or attempt.transaction_lock.locked()
                busy = busy or journal.order.busy
                first, blocked = next(iter(self._blocked)) is ticket, len(self._blocked)
            if busy or asked != journal.names_asked:
                active_at, asked, idle_turns = now, journal.names_asked, 0
            idle_turns += 1
            overdue = now - began >= _SETTLE_AT_MOST
            settled = idle_turns > _SETTLE_TURNS and (overdue or now - active_at >= settle)
            if not busy and (settled or not settle):
                if journal.before_wait():
                    continue  # Other tasks had turns while it wrote.
                with self._lock:
                    every = list(self._blocked.values())
                attempt.observer.reached("before a wait")
                raise attempt.abort(waits.as_outcome(every))
            if busy and now - began >= _SETTLE_AT_MOST * (2 + blocked / 100):
                return
            if first:  # Only the first blocked task polls often.
                attempt.pause(0 if overdue and not busy else 0.002)
            else:
                attempt.pause(0.05 + blocked / 5000)

    def wait_for(
        self, name: str, timeout: Duration | None, annotation: Any, note: str | None
    ) -> Any:
        note = checked_note(note)
        limit = None if timeout is None else micros(seconds(timeout, "timeout"))
        self.require_allowed("wait_for")
        self.note_the_caller()
        if (record := self.journal.finished(name, "signal")) is not None:
            return self.journal.value(name, record.value, annotation)
        with self.calling("wait_for"), self.journal.using(name, "signal") as record:
            if record is None:
                until = None if limit is None else self.now() + limit
                self.save(name, "signal", "open", compact(until))
                value = self._receive(name, until, note)
            elif record.state == "open":
                value = self._receive(name, json.loads(record.value), note)
            else:
                value = record.value
        if value is None:
            error = WaitTimeout(f"The signal {name!r:.200} did not come in time.")
            raise self.blamed(error, IfUncaught(name, "signal", "fatal", None))
        return self.journal.value(name, value, annotation)

    def _receive(self, name: str, until: int | None, note: str | None) -> str | None:
        """The signal's stored value, or `None` for a timeout."""
        attempt = self.attempt
        value: str | None = None
        stored = self.journal.stored_name(name)
        # Senders may be deployed before or after the job, so the signal's former names count too.
        others = {name, *replay.former_names(name, attempt.job.renamed)} - {stored}

        def look() -> Wait | None:
            nonlocal value
            seen = attempt.read(signals.count, attempt.run_id)
            row = attempt.read(signals.find, attempt.run_id, stored)
            for other in sorted(others) if seen else ():
                sent = attempt.read(signals.find, attempt.run_id, other) if row is None else None
                if sent is not None and sent.value is not None:
                    row = sent
                    attempt.write(signals.note_received, False, attempt.id, digest(other))
            if row is None and until is not None and is_late(until, self.now()):
                attempt.write(signals.close, False, attempt.id, stored)
                row = attempt.read(signals.find, attempt.run_id, stored)
            if row is None:
                return signals.SignalWait(name, until, note=note, signals_seen=seen)
            value = row.value
            return None

        self.until(look)
        self.save(name, "signal", "timed_out" if value is None else "done", value)
        return value

    def wait_until(self, name: str, when: Duration | datetime, note: str | None) -> None:
        note = checked_note(note)
        at = stamp(when, "when") if isinstance(when, datetime) else None
        delay = 0 if isinstance(when, datetime) else micros(seconds(when, "when"))
        self.require_allowed("wait_until")
        self.note_the_caller()
        if self.journal.finished(name, "time") is not None:
            return
        with self.calling("wait_until"), self.journal.using(name, "time") as record:
            if record is not None and record.state == "done":
                return
            if record is None:
                until = self.now() + delay if at is None else at
                self.save(name, "time", "open", compact(until))
            else:
                until = json.loads(record.value)
            wait = TimeWait(self.journal.stored_name(name), until, note=note)
            self.until(lambda: None if is_late(until, self.now()) else wait)
            self.save(name, "time", "done", None)

    def save(self, name: str, kind: Kind, state: State, value: str | None) -> None:
        point = f"the record of the {'start' if state == 'open' else 'end'} of wait {name!r}"
        self.attempt.observer.reached(f"before {point}")
        self.journal.save(name, kind, state, value)
        self.attempt.observer.reached(f"after {point}")

    def blamed(self, error: Exception, record: IfUncaught) -> Exception:
        """Returns one of Tenure's errors, and saves `record` later if that error ends the job."""
        self._if_uncaught[error] = record
        return error

    def note_uncaught(
        self, error: BaseException, otherwise: Callable[[BaseException], IfUncaught | None]
    ) -> None:
        """Records which wait or child raised the job's error, so that it is not replayed for ever.

        `otherwise` is asked about each error that was not passed to `blamed`.
        """
        left, seen = [(error, False)], set()
        while left:
            each, caught = left.pop()
            if id(each) in seen:
                continue
            seen.add(id(each))
            if each.__cause__ is not None:
                left.append((each.__cause__, True))
            if isinstance(each, BaseExceptionGroup):
                left += [(member, caught) for member in each.exceptions]
            record = self._blame_for(each) or otherwise(each)
            # The cause of the job's own error ended the run too, but a retry must meet it again.
            if record is not None and (record.state == "fatal" or not caught):
                self.journal.save(*record)

    def _blame_for(self, error: BaseException) -> IfUncaught | None:
        # By identity, since a job's own error may be unhashable.
        return next((record for each, record in self._if_uncaught.items() if each is error), None)
