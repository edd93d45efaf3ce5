"""Steps and effects: doing each once, and knowing on a later attempt what was done."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tenure._attempt.attempt import Attempt, Extension
from tenure._attempt.fenced import fenced
from tenure._attempt.journal.journal import Journal
from tenure._db.connection import StoreConnection
from tenure._model.outcome import IN_DOUBT, AttemptOutcome
from tenure._model.values import codec, stored_json
from tenure._runs import records
from tenure._util.logs import warn_sparingly
from tenure.errors import Misuse, NotApplied

Outside = Callable[[str], object]
"""An effect's function or its `verify`. It is given the effect's key."""


class Steps(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._journal = Journal.of(attempt)
        self._unverified: dict[str, Outside] = {}
        """The `verify` of each effect that did not return, by its stored name."""

    def step(self, name: str, function: Callable[[], object]) -> Any:
        attempt, journal = self._attempt, self._journal
        with journal.using(name, "step") as record:
            if record is not None:
                return self._replayed(name, function, record.value)
            with journal.working(name):
                call = functools.partial(attempt.call, function)
                text = _stored(attempt.observer.call_function("step", name, call), name)
                attempt.observer.reached(f"before the record of step {name!r}")
                journal.save(name, "step", "done", text)
            attempt.observer.reached(f"after the record of step {name!r}")
            return journal.value(name, text)

    def once(self, name: str, function: Callable[[Any], object]) -> Any:
        attempt, journal = self._attempt, self._journal

        def seal(db: StoreConnection) -> bool:
            stored = journal.stored_name(name)
            place = journal.new_place(stored, "once", "done")
            return records.save(db, attempt.id, stored, "once", "done", text, place)

        with journal.using(name, "once") as record:
            if record is not None:
                return self._replayed(name, function, record.value)
            with journal.working(name), fenced(attempt, seal, label=f"once {name!r}") as connection:
                result = attempt.observer.call_function(
                    "once", name, lambda: attempt.call(function, connection)
                )
                text = _stored(result, name)
            return journal.value(name, text)

    def effect(self, name: str, function: Outside, verify: Outside | None, idempotent: bool) -> Any:
        self._attempt.let_postponed_stop_through()
        try:
            with self._journal.using(name, "effect") as record:
                if record is not None and record.state == "done":
                    return self._replayed(name, function, record.value)
                in_doubt = record is not None and record.state == "in_doubt"
                return self._perform(name, function, verify, idempotent, in_doubt)
        except BaseException:
            if verify is not None and isinstance(name, str):
                self._unverified[self._journal.stored_name(name)] = verify
            raise

    def _replayed(self, name: str, function: Callable[..., object], stored: str) -> Any:
        value = self._journal.value(name, stored)
        self._attempt.observer.replayed(name, function, value)
        return value

    def _perform(
        self, name: str, function: Outside, verify: Outside | None, idempotent: bool, in_doubt: bool
    ) -> Any:
        attempt = self._attempt
        if in_doubt and verify is not None:
            try:
                found = self._call_outside(verify, name)
            except NotApplied:
                self._journal.save(name, "effect", "not_applied")
                in_doubt = False
                attempt.check()
            else:
                return self._applied(name, found)
        if in_doubt and not idempotent:
            attempt.let_effects_finish(attempt.job.grace)
            raise attempt.abort(AttemptOutcome("review", "effect_uncertain", IN_DOUBT))
        with self._journal.working(name), attempt.postponing_soft_stops():
            return self._applied(name, self._apply(name, function, in_doubt))

    def _apply(self, name: str, function: Outside, again: bool) -> object:
        attempt = self._attempt
        self._journal.save(name, "effect", "in_doubt", must_persist=False)
        called = False
        try:
            # Recording the intent may have waited long for the database.
            attempt.check()
            attempt.observer.reached(f"before the call of effect {name!r}")
            called = True
            return self._call_outside(function, name)
        except BaseException as error:
            # After a repeated call the effect stays in doubt, since the first may have been
            # applied.
            if not again and (not called or isinstance(error, NotApplied)):
                self._journal.save(name, "effect", "not_applied")
            raise

    def _call_outside(self, function: Outside, name: str) -> object:
        attempt = self._attempt
        key = records.effect_key(
            attempt.run_id, attempt.claim.lineage, self._journal.stored_name(name)
        )
        call = functools.partial(attempt.call, function, key)
        observer = attempt.observer
        return observer.call_function("effect", name, lambda: observer.call_effect(key, call))

    def _applied(self, name: str, result: object) -> Any:
        self._attempt.observer.reached(f"after the call of effect {name!r}, before its record")
        try:
            text = _stored(result, name)
        except Misuse:
            self._journal.save(name, "effect", "done", "null")  # the effect happened all the same
            raise
        self._journal.save(name, "effect", "done", text)
        self._attempt.observer.reached(f"after the record of effect {name!r}")
        return self._journal.value(name, text)

    def verify_caught(self, *, returned: bool) -> None:
        """Calls `verify` for the effects that are in doubt because the job caught their errors.

        If any effect stays in doubt, the run needs review before it ends.
        """
        attempt, caught = self._attempt, self._journal.caught
        # A run that is about to fail can call its undos only once nothing is in doubt.
        last = bool(self._journal.with_undo) and attempt.claim.failures >= attempt.job.retries
        wanted = {name for name in self._unverified if returned or last or caught.hashes(name)}
        if not wanted or attempt.first_stop is not None:
            return
        doubts = attempt.read(records.doubts, attempt.run_id)
        for name in filter(wanted.__contains__, doubts):
            attempt.raise_if_due(soft=False)
            try:
                self._applied(name, self._call_outside(self._unverified[name], name))
            except NotApplied:
                self._journal.save(name, "effect", "not_applied")
            except Exception as error:
                problem = type(error).__name__
                warn_sparingly("An effect's verify in run %s failed (%s).", attempt.run_id, problem)


def _stored(result: object, name: str) -> str:
    try:
        return codec.dump(result)
    except stored_json.Unstorable as error:
        raise Misuse(f"The result of {name!r:.200} {error}.") from None
