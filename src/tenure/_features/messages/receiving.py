"""`receive` and `first`: waiting for the next message, or for whichever of several things is first.

`receive` is a race that only a message can win. Each candidate has the time at which it came, and
the earliest wins, unless that is after the timeout. The winner is recorded in one commit with what
winning means: a message is deleted, and the losing children are cancelled.
"""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from tenure._attempt.attempt import Attempt, Extension
from tenure._db.connection import StoreConnection
from tenure._features.children import children
from tenure._features.children.calls import Children, Run
from tenure._features.messages import inbox
from tenure._features.waits import signals
from tenure._features.waits.waiter import IfUncaught, checked_note
from tenure._features.waits.waits import Wait
from tenure._model import replay
from tenure._model.attempts import AttemptId
from tenure._model.outcome import is_late
from tenure._model.replay import Kind, State
from tenure._model.states import CANCEL_ASKED, FINAL
from tenure._model.values.stored_json import compact
from tenure._model.waits import RACE_LIMIT
from tenure._runs import records, rows
from tenure._runs.ending import cancels, transitions
from tenure._util.text import KEY_LIMIT, checked, cleaned, digest
from tenure._util.units import Duration, invalid, micros, seconds
from tenure.errors import Misuse, WaitTimeout


@dataclass(frozen=True)
class FirstWait(Wait):
    kind = "first"

    signals: Sequence[str] = ()
    signals_seen: int = 0
    """How many signals the run had. Any new one wakes it, as in `SignalWait`."""
    children: Sequence[str] = ()
    message: bool = False

    @property
    def signal_names(self) -> Sequence[str]:
        return self.signals

    @property
    def takes_messages(self) -> bool:
        return self.message

    def describe(self) -> str:
        parts = [f"the signal {cleaned(name, 100)!r}" for name in self.signals[:3]]
        parts += ["another signal"] * (len(self.signals) > 3)
        parts += ["the end of a child"] * bool(self.children) + ["a message"] * self.message
        return f"for {' or '.join(parts)} {self.until_when}".rstrip()

    @classmethod
    def satisfied(
        cls, db: StoreConnection, asked: Sequence[tuple[str, Self]], ended: Collection[str]
    ) -> Iterable[str]:
        sent = signals.counts(db, [run_id for run_id, wait in asked if wait.signals])
        unread = inbox.with_unread(db, [run_id for run_id, wait in asked if wait.message])
        unended = children.unended_among(db, [id for _, wait in asked for id in wait.children])
        return [
            run_id
            for run_id, wait in asked
            if (wait.signals and sent.get(run_id, 0) > wait.signals_seen)
            or (wait.message and run_id in unread)
            or not unended.issuperset(wait.children)
        ]


class _Candidate(NamedTuple):
    at: int
    value: str | None = None
    signal: str | None = None
    sent_as: str | None = None
    """The name that the signal's sender used, which may be an older one."""
    child: str | None = None
    message: Any = None


class Receiver(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._children = Children.of(attempt)
        self._waiter = self._children.waiter
        self._journal = self._waiter.journal
        self._inbox_lock = threading.Lock()
        self._has_asked = False
        self.has_received = False
        """Whether this attempt has taken a message from the inbox."""

    def receive(
        self, name: str, timeout: Duration | None, annotation: Any, note: str | None
    ) -> Any:
        race = FirstWait(name, message=True, note=checked_note(note))
        if (text := self._wait("message", race, timeout, False)) is None:
            error = WaitTimeout(f"No message came in time for {name!r:.200}.")
            raise self._waiter.blamed(error, IfUncaught(name, "message", "fatal", None))
        return self._journal.value(name, text, annotation)

    def first(
        self,
        name: str,
        names: Iterable[str],
        runs: Sequence[Run],
        message: bool,
        timeout: Duration | None,
        cancel_rest: bool,
        note: str | None,
    ) -> tuple[str | None, Run, Any]:
        """The fields of a `First`."""
        if isinstance(names, str):
            raise invalid("signals", names, "a list of names")
        names = [checked(each, "The name of a signal", KEY_LIMIT) for each in names]
        ids = [run.id for run in runs]
        if not (names or ids or message):
            raise Misuse("ctx.first needs `signals`, `children` or `message=True` to wait for.")
        if len(names) + len(ids) > RACE_LIMIT:
            raise Misuse(f"ctx.first waits for at most {RACE_LIMIT:,} signals and children.")
        self._waiter.require_allowed("first")
        self._children.require_joinable(ids)
        race = FirstWait(
            name, signals=names, children=ids, message=bool(message), note=checked_note(note)
        )
        if (text := self._wait("first", race, timeout, cancel_rest)) is None:
            error = WaitTimeout(f"Nothing that {name!r:.200} waited for came in time.")
            raise self._waiter.blamed(error, IfUncaught(name, "first", "fatal", None))
        won = json.loads(text)
        if "child" in won:
            return None, self._ended_child(won, runs), None
        signal = won.get("signal")
        if signal is not None and signal not in names:
            signal = replay.renamed(signal, self._attempt.job.renamed)
        return signal, None, self._journal.value(name, won["value"])

    def _ended_child(self, won: dict[str, str], runs: Sequence[Run]) -> Run:
        """The winner, matched by id or by name, since a resumed rerun may have started it again."""
        for run in runs:
            if run.id == won["child"] or self._children.name_of(run.id) == won["name"]:
                return self._children.join([run])[0]
        return self._children.snapshot(won["child"])

    def _wait(
        self, kind: Kind, race: FirstWait, timeout: Duration | None, cancel_rest: bool
    ) -> str | None:
        """The value of the wait's record, or `None` for a timeout."""
        waiter, name, method = self._waiter, race.name, "first" if kind == "first" else "receive"
        limit = None if timeout is None else micros(seconds(timeout, "timeout"))
        waiter.require_allowed(method)
        waiter.note_the_caller()
        if (record := self._journal.finished(name, kind)) is not None:
            return str(record.value)
        with waiter.calling(method), self._journal.using(name, kind) as record:
            if record is not None and record.state != "open":
                value: str | None = record.value
                return value
            if record is not None:
                race = replace(race, until=json.loads(record.value))
            elif limit is not None:
                race = replace(race, until=waiter.now() + limit)
            return self._race(kind, race, cancel_rest, is_open=record is not None)

    def _race(self, kind: Kind, race: FirstWait, cancel_rest: bool, *, is_open: bool) -> str | None:
        attempt, values = self._attempt, []
        if race.message and not (is_open or self._has_asked):
            attempt.write(inbox.note_receiver, False, attempt.id)
        self._has_asked |= race.message

        def look() -> Wait | None:
            nonlocal is_open
            with self._turn():
                winner, is_over, seen = attempt.read(self._look, race)
                if is_over:
                    values.append(self._record(kind, race, winner, cancel_rest))
                    return None
            if not is_open:
                self._waiter.save(race.name, kind, "open", compact(race.until))
                is_open = True
            if kind == "message":
                return inbox.MessageWait(race.name, race.until, note=race.note)
            return replace(race, signals_seen=seen)

        self._waiter.until(look)
        return values[0]

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Lets one task look at a time, so that two tasks cannot take the same message."""
        while not self._inbox_lock.acquire(blocking=False):
            self._attempt.pause(0.002)
            self._attempt.raise_if_due()
        try:
            yield
        finally:
            self._inbox_lock.release()

    def _look(self, db: StoreConnection, race: FirstWait) -> tuple[_Candidate | None, bool, int]:
        """The winner, whether the wait is over, and how many signals the run had."""
        attempt, found = self._attempt, []
        # The clock is read first, so the queries below see everything that came before the timeout.
        is_over = race.until is not None and is_late(race.until, db.now())
        seen = signals.count(db, attempt.run_id) if race.signals else 0
        if seen:
            renames = attempt.job.renamed
            names = {old: new for new in race.signals for old in replay.former_names(new, renames)}
            names |= {name: name for name in race.signals}
            for sent_as, row in signals.sent(db, attempt.run_id, list(names)).items():
                found.append(_Candidate(row.at or 0, row.value, names[sent_as], sent_as))
        for run in rows.read_many(db, race.children):
            if run.finished_at is not None:
                found.append(_Candidate(run.finished_at, child=run.id))
        if race.message and (row := inbox.oldest(db, attempt.claim, attempt.job.names)):
            found.append(_Candidate(row.at, row.value, message=row))
        winner = min(found, key=lambda each: each.at, default=None)
        if winner is not None and race.until is not None and winner.at > race.until:
            return None, True, seen
        return winner, is_over or winner is not None, seen

    def _record(
        self, kind: Kind, race: FirstWait, winner: _Candidate | None, cancel_rest: bool
    ) -> str | None:
        attempt, journal = self._attempt, self._journal
        state: State = "timed_out" if winner is None else "done"
        value = None if winner is None else winner.value
        if winner is not None and kind == "first":
            fields = {"signal": winner.signal, "child": winner.child, "value": winner.value}
            fields["name"] = winner.child and self._children.name_of(winner.child)
            value = compact({name: each for name, each in fields.items() if each is not None})
        losers = [id for id in race.children if cancel_rest and not (winner and winner.child == id)]
        stored = journal.stored_name(race.name)

        def write(db: StoreConnection) -> bool:
            if not records.save(db, attempt.id, stored, kind, state, value, place):
                return False
            if winner is not None:
                _use(db, attempt.id, winner)
            _cancel(db, attempt.run_id, losers)
            return True

        point = f"the record of the end of wait {race.name!r}"
        attempt.observer.reached(f"before {point}")
        place = journal.place(race.name, kind, state)
        attempt.write_together(write)
        self.has_received |= winner is not None and winner.message is not None
        attempt.observer.reached(f"after {point}")
        return value


def _use(db: StoreConnection, hold: AttemptId, winner: _Candidate) -> None:
    if winner.message is not None:
        inbox.remove(db, [winner.message])
    elif winner.sent_as is not None:
        signals.note_received(db, hold, digest(winner.sent_as))


def _cancel(db: StoreConnection, parent: str, ids: Sequence[str]) -> None:
    """Cancels children that lost a race. The parent's row is locked."""
    if ids:
        live = [run for run in rows.lock_many(db, ids) if run.status not in FINAL]
        children.change(db, ids, joined=1)
        children.change(db, [run.id for run in live], cancel_level=children.BY_MAP)
        why, now = f"Its parent no longer waits for it: run {parent}.", db.now()
        transitions.apply(db, cancels.request(db, live, CANCEL_ASKED, None, why, now), now)
