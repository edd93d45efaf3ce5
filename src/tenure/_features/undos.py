"""Noting that an effect or a `once` has an undo, and the attempt that calls the undos.

An undo is a function, which cannot be stored. So the attempt replays the job until the job has
named each undo that is owed. It calls them right there, while the clients that the job has opened
are still open, and then stops the job. `_model/outcome.py` decides when such an attempt is due.
"""

from __future__ import annotations

import contextlib
import functools
import secrets
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from tenure._attempt.attempt import Attempt, Extension, inside
from tenure._attempt.fenced import fenced
from tenure._attempt.journal.journal import Journal
from tenure._attempt.journal.steps import Outside, Steps
from tenure._attempt.outcomes import backoff_delay, trace_of
from tenure._db.connection import StoreConnection
from tenure._features.waits.waiter import enclosing
from tenure._model.outcome import IN_DOUBT, UNDONE, AttemptOutcome
from tenure._model.replay import STRIDE, UNDO_PREFIX, Kind, Place, Record, State
from tenure._model.values import codec, stored_errors, stored_json
from tenure._runs import records
from tenure._util.clock import monotonic
from tenure._util.python_insides import running_loop
from tenure._util.text import KEY_LIMIT, checked
from tenure._util.units import invalid
from tenure.errors import Misuse, NotApplied

TRIES = 5
"""How often an undo that is safe to repeat is tried before a person must look at it."""

_AN_UNDO = "an undo"
_THREAD_PATIENCE = 5.0
"""Seconds for which a thread that can go no further waits for the others to reach the undos."""

Undo = Callable[[Any, Any], object]


class Call(NamedTuple):
    """What the job passed to `effect` or `once`, beside the function."""

    undo: Undo | None
    verify: Outside | None = None
    idempotent: bool = False


class Undos(Extension):
    """Notes the undo of each `once` and effect, and passes the call to `Steps`.

    The names that it keeps are the stored ones, which may be from before a rename.
    """

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._journal = Journal.of(attempt)
        self._steps = Steps.of(attempt)
        # The rest serves only an attempt that undoes.
        self._records: dict[str, Record] = {}
        self._errors: dict[str, list[Record]] = defaultdict(list)
        self._unreached: dict[str, None] = {}
        """The calls with an undo that is owed, and the effects in doubt, oldest first."""
        self._reached: dict[str, Call] = {}
        self._last_position = 0
        self._calling = False

    def once(self, name: str, function: Callable[[Any], object], undo: Undo | None) -> Any:
        self._declare(name, "once", Call(undo))
        return self._steps.once(name, function)

    def effect(
        self,
        name: str,
        function: Outside,
        verify: Outside | None,
        idempotent: bool,
        undo: Undo | None,
    ) -> Any:
        self._declare(name, "effect", Call(undo, verify, idempotent))
        return self._steps.effect(name, function, verify, idempotent)

    def _declare(self, name: str, kind: Kind, call: Call) -> None:
        attempt, journal = self._attempt, self._journal
        if call.undo is None and not journal.with_undo and not attempt.claim.ending:
            return
        attempt.refuse_in_transaction(f"The {kind} {name!r:.200}")
        checked(name, f"The name of a {kind}", KEY_LIMIT)
        if call.undo is not None:
            self._require_allowed(name, call.undo)
        journal.replay.load()
        stored = journal.replay.claim_name(name)
        (journal.with_undo.discard if call.undo is None else journal.with_undo.add)(stored)
        if stored in self._unreached:
            attempt.check()
            self._reach(stored, call)

    def _require_allowed(self, name: str, undo: Undo) -> None:
        attempt = self._attempt
        if not callable(undo):
            raise invalid("undo", undo, "a function")
        if attempt.job.on_interrupt != "resume":
            raise Misuse(
                f'The undo of {name!r:.200} needs on_interrupt="resume": to call it, Tenure '
                "replays the job from its first line."
            )
        if within := "a batch loop" if self._journal.in_batch else enclosing(attempt):
            raise Misuse(
                f"{name!r:.200} cannot have an undo inside {within}, which a replay does not pass "
                "through again. Move it before or after, or into a child."
            )

    # The replay

    def before_job(self) -> None:
        attempt = self._attempt
        if not attempt.claim.ending:
            return
        for record in attempt.read(records.load, attempt.run_id)[0]:
            self._last_position = record.position
            if record.state == "raised":
                self._errors[record.name].append(record)
            else:
                self._records[record.name] = record
        self._unreached = dict.fromkeys(filter(self._is_needed, self._records))
        if not self._unreached:
            raise attempt.abort(UNDONE)
        self._journal.before_new = self._go_no_further

    def _is_needed(self, name: str) -> bool:
        return self._is_owed(name) or self._is_in_doubt(name)

    def _is_owed(self, name: str) -> bool:
        record, undo = self._records[name], self._records.get(UNDO_PREFIX + name)
        undone = undo is not None and undo.state == "done"
        return record.undo_role == "has_undo" and record.state == "done" and not undone

    def _is_in_doubt(self, name: str) -> bool:
        record = self._records[name]
        return record.state == "in_doubt" and record.undo_role != "is_undo"

    def _reach(self, name: str, call: Call) -> None:
        record, errors = self._records[name], self._errors[name]
        if errors:
            # This try raised. Its undo is used only if no later try wrote the record.
            error = errors.pop(0)
            if errors or (record.position > error.position and record.standing != "aside"):
                return
        self._reached[name] = call
        del self._unreached[name]
        if not self._unreached:
            self._calling = True
            try:
                outcome = self._attempt.sheltered(self._call_all)
                raise self._attempt.abort(outcome)
            finally:
                self._calling = False

    def _go_no_further(self, kind: str, name: str) -> NoReturn:
        """The job is about to do something new, which an attempt that undoes never does."""
        attempt = self._attempt
        if inside.get() == _AN_UNDO:
            raise Misuse(
                f"The {kind} {name!r:.200} cannot be used inside an undo, which is itself "
                "recorded. Call its function directly."
            )
        # An async job's call is held back until its other tasks can go no further.
        self._journal.order.hold(is_wait=False)
        waits_for_others = (
            running_loop() is None if attempt.job.is_async else not attempt.on_own_task()
        )
        give_up = monotonic() + _THREAD_PATIENCE * waits_for_others
        while self._calling or monotonic() < give_up:
            attempt.pause(0.01)
            attempt.raise_if_due()
        raise self._stop_short(f"it came to the {kind} {name!r:.200}, which it had not done")

    def before_end(self, error: Exception | None) -> None:
        if self._attempt.claim.ending:
            while self._calling:  # on another of the job's tasks
                self._attempt.pause(0.01)
            raise self._stop_short(f"the job {'raised an error' if error else 'returned'}", error)

    def _stop_short(self, why: str, error: Exception | None = None) -> BaseException:
        attempt = self._attempt
        if attempt.first_stop is not None:
            return attempt.abort(attempt.first_stop)
        if any(map(self._is_in_doubt, [*self._reached, *self._unreached])):
            return attempt.abort(_UNSETTLED)
        name = next(iter(self._unreached), "")
        message = f"A replay did not reach the undo of {name!r:.200}: {why}."
        return attempt.abort(self._review(message, error))

    # Calling the undos

    def _call_all(self) -> AttemptOutcome:
        newest_first = sorted(self._reached, key=lambda name: -self._records[name].position)
        token = inside.set(_AN_UNDO)
        try:
            for name in filter(self._is_in_doubt, newest_first):
                if unsettled := self._verify(name):
                    return unsettled
            for name in filter(self._is_owed, newest_first):
                self._attempt.check()
                if failed := self._undo(name):
                    return failed
        finally:
            inside.reset(token)
        return UNDONE

    def _verify(self, name: str) -> AttemptOutcome | None:
        """Settles an effect in doubt. Its record keeps its place among the others."""
        record, verify = self._records[name], self._reached[name].verify
        if verify is None:
            return _UNSETTLED
        try:
            found = self._call_outside(name, verify)
        except NotApplied:
            record = record._replace(state="not_applied")
        except Exception as error:
            return _UNSETTLED._replace(trace=trace_of(self._attempt, error))
        else:
            record = record._replace(state="done", value=_stored(found), whole=True)
        place = Place(record.position, record.source, record.standing, 0, record.undo_role)
        self._save(name, "effect", record.state, record.value, place)
        self._records[name] = record
        return None

    def _undo(self, name: str) -> AttemptOutcome | None:
        """Returns how the attempt ends, unless the call is now undone."""
        attempt, record = self._attempt, self._records[name]
        undo, _, idempotent = self._reached[name]
        if undo is None:
            return self._review(f"The job no longer gives {name!r:.200} an undo.")
        if not record.whole:
            record = attempt.read(records.read, attempt.run_id, record.hash) or record
        result = self._journal.value(name, record.value or "null")
        own_name = UNDO_PREFIX + name
        earlier = self._records.get(own_name)
        in_doubt = earlier is not None and earlier.state == "in_doubt"
        unknown = f"The undo of {name!r:.200} may or may not have happened."
        if in_doubt and not idempotent:
            return self._review(unknown)
        try:
            with self._journal.working(own_name):
                if record.kind == "effect":
                    self._undo_effect(own_name, lambda key: undo(key, result), again=in_doubt)
                else:
                    self._undo_once(own_name, lambda db: undo(db, result))
        except Exception as error:
            if attempt.first_stop is not None:
                raise
            tries = len(self._errors[own_name]) + 1
            place = self._next_place()._replace(try_number=tries, undo_role=None)
            text = stored_errors.dump(error)
            self._save(own_name, record.kind, "raised", text, place, secrets.token_hex(16))
            if record.kind == "effect" and not idempotent and not isinstance(error, NotApplied):
                return self._review(unknown, error)
            return self._try_again(name, tries, error)
        return None

    def _undo_effect(self, name: str, function: Outside, *, again: bool) -> None:
        attempt, called = self._attempt, False
        with attempt.postponing_soft_stops():
            self._save(name, "effect", "in_doubt", None, self._next_place())
            try:
                attempt.check()  # Recording the intent may have waited long for the database.
                attempt.observer.reached(f"before the call of effect {name!r}")
                called = True
                result = self._call_outside(name, function)
            except BaseException as error:
                # If this was a repeat, the first call may still have been applied.
                if not again and (not called or isinstance(error, NotApplied)):
                    self._save(name, "effect", "not_applied", None, self._next_place())
                raise
            attempt.observer.reached(f"after the call of effect {name!r}, before its record")
            self._save(name, "effect", "done", _stored(result), self._next_place())
        attempt.observer.reached(f"after the record of effect {name!r}")

    def _undo_once(self, name: str, function: Callable[[Any], object]) -> None:
        attempt = self._attempt

        def seal(db: StoreConnection) -> bool:
            return records.save(db, attempt.id, name, "once", "done", text, self._next_place())

        with fenced(attempt, seal, label=f"once {name!r}") as connection:
            text = _stored(attempt.call(function, connection))

    def _try_again(self, name: str, tries: int, error: Exception) -> AttemptOutcome:
        """Asks for review after every `TRIES` failures, so a resumed run gets as many again."""
        if tries % TRIES == 0:
            return self._review(f"The undo of {name!r:.200} has failed {tries} times.", error)
        asked = error.retry_after if isinstance(error, NotApplied) else None
        delay = backoff_delay(self._attempt, tries % TRIES) if asked is None else asked
        message = f"The undo of {name!r:.200} failed, and will be tried again."
        trace = trace_of(self._attempt, error)
        return AttemptOutcome("error", "error", message, delay=delay, trace=trace)

    def _review(self, message: str, error: Exception | None = None) -> AttemptOutcome:
        trace = "" if error is None else trace_of(self._attempt, error)
        return AttemptOutcome("review", "undo_failed", message, trace=trace)

    def _call_outside(self, name: str, function: Outside) -> object:
        attempt = self._attempt
        key = records.effect_key(attempt.run_id, attempt.claim.lineage, name)
        return attempt.observer.call_effect(key, functools.partial(attempt.call, function, key))

    def _next_place(self) -> Place:
        """A position after every other record, since no replay asks for an undo's record."""
        self._last_position += STRIDE
        return Place(self._last_position, self._attempt.job.source, "aside", 0, "is_undo")

    def _save(
        self,
        name: str,
        kind: Kind,
        state: State,
        value: str | None,
        place: Place,
        hash: str | None = None,
    ) -> None:
        attempt = self._attempt
        attempt.before_record()
        attempt.write(records.save, True, attempt.id, name, kind, state, value, place, hash)


_UNSETTLED = AttemptOutcome("review", "effect_uncertain", IN_DOUBT)


def _stored(result: object) -> str:
    """The work is done, so a result that cannot be stored must not make it count as failed."""
    with contextlib.suppress(stored_json.Unstorable):
        return codec.dump(result)
    return "null"
