"""Steps and effects: doing each once, and knowing on a later attempt what was done."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from tenure._core.outcome import IN_DOUBT, AttemptOutcome
from tenure._execution.attempt import Attempt
from tenure._execution.context_vars import current, inside
from tenure._execution.transactions import fenced
from tenure._store.runs import checkpoints
from tenure._store.runs.checkpoints import Kind, State
from tenure._util import codec, stored_json
from tenure._util.text import KEY_LIMIT, checked
from tenure.errors import InvalidArguments, Misuse, NotApplied

_batches_here: ContextVar[tuple[list[str], ...]] = ContextVar("tenure_batches", default=())
_PLACES = {"step": "a step", "effect": "an effect or its verify"}


class Journal:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._used: set[str] = set()
        """Names under way or finished in this attempt, until a batch's commit seals them."""
        self._all_in_memory = attempt.claim.attempt == 1 and attempt.claim.lineage is None
        self._loaded: dict[str, Any] | None = {} if self._all_in_memory else None
        """Records from earlier attempts, read in bulk. Each is handed out once."""
        self._loading = threading.Lock()
        self._open_batches: list[list[str]] = []
        """The names finished in each batch that is not committed yet, outermost first."""
        self.under_way: set[str] = set()
        """The steps and effects that have begun and not ended."""
        self.names_asked = 0

    @property
    def names_held(self) -> int:
        return len(self._used)

    def holds(self, name: str) -> bool:
        """Whether this attempt has used the name, and no batch has sealed it since."""
        return name in self._used

    def unused_values(self, kind: Kind) -> list[str]:
        records = list((self._loaded or {}).values())
        return [record.value for record in records if record.kind == kind and record.value]

    @contextlib.contextmanager
    def using(self, name: str, kind: Kind) -> Iterator[Any]:
        """Reserves the name, and yields its record from earlier, if there is one."""
        attempt = self._attempt
        attempt.refuse_in_transaction(f"The {kind} {name!r:.200}")
        checked(name, f"The name of a {kind}", KEY_LIMIT)
        attempt.check()
        self._reserve(name)
        token = None
        if kind in _PLACES:
            self.under_way.add(name)
            token = inside.set(_PLACES[kind])
        try:
            yield self._earlier(name, kind)
        except BaseException:
            self._used.discard(name)
            self._all_in_memory = False
            raise
        finally:
            if token is not None:
                self.under_way.discard(name)
                inside.reset(token)
        self._add_to_batch(name)

    def finished(self, name: str, kind: Kind) -> Any:
        """A quicker `using` for a name that is known to be done. Otherwise it does nothing."""
        record = self._loaded.get(name) if self._loaded and isinstance(name, str) else None
        if record is None or record.state != "done" or record.kind != kind or record.sealed:
            return None
        self._attempt.raise_if_due()
        self._reserve(name)
        self._earlier(name, kind)
        if self._open_batches:
            self._add_to_batch(name)
        return record

    def _reserve(self, name: str) -> None:
        self.names_asked += 1
        if name in self._used:
            raise _reused(name)
        self._used.add(name)

    def _add_to_batch(self, name: str) -> None:
        attempt = self._attempt
        # A plain thread inherits no context variables, so it counts as inside every open batch.
        around = _batches_here.get() if current.get() is attempt else self._open_batches
        if open_around := [names for names in around if names in self._open_batches]:
            open_around[-1].append(name)

    def begin_batch(self, names: list[str]) -> None:
        self._open_batches.append(names)
        _batches_here.set((*(n for n in _batches_here.get() if n in self._open_batches), names))

    def end_batch(self, names: list[str]) -> None:
        with contextlib.suppress(ValueError):
            self._open_batches.remove(names)

    def _earlier(self, name: str, kind: Kind) -> Any:
        attempt = self._attempt
        record = (self._load() if self._loaded is None else self._loaded).pop(name, None)
        if record is None and not self._all_in_memory:
            database = attempt.database
            record = attempt.persist(lambda: database.read(checkpoints.find, attempt.run_id, name))
        if record is not None and record.sealed:
            raise _reused(name)
        if record is not None and record.kind != kind:
            raise Misuse(f"The name {name!r:.200} belongs to a {record.kind} of this run.")
        return record

    def _load(self) -> dict[str, Any]:
        """One query in place of one for each name, since every wake-up asks for them all again."""
        attempt = self._attempt
        while not self._loading.acquire(blocking=False):
            attempt.pause(0.005)
        try:
            if self._loaded is None:
                database = attempt.database
                self._loaded, self._all_in_memory = attempt.persist(
                    lambda: database.read(checkpoints.load, attempt.run_id)
                )
            return self._loaded
        finally:
            self._loading.release()

    def sealed(self, names: list[str]) -> None:
        """Forgets names that the database now remembers, so that memory holds only one batch's."""
        if names:
            self._all_in_memory = False
            self._used.difference_update(names)

    def step(self, name: str, function: Callable[[], object]) -> Any:
        with self.using(name, "step") as record:
            if record is not None:
                return self.value(name, record.value)
            text = _stored(self._attempt.call(function), name)
            self._attempt.observer.reached(f"before the record of step {name!r}")
            self.save(name, "step", "done", text)
            self._attempt.observer.reached(f"after the record of step {name!r}")
            return self.value(name, text)

    def once(self, name: str, function: Callable[[Any], object]) -> Any:
        attempt = self._attempt
        with self.using(name, "step") as record:
            if record is not None:
                return self.value(name, record.value)
            with fenced(
                attempt,
                lambda db: checkpoints.save(db, attempt.id, name, "step", "done", text),
                label=f"once {name!r}",
            ) as connection:
                text = _stored(attempt.call(function, connection), name)
            return self.value(name, text)

    def effect(
        self,
        name: str,
        function: Callable[[str], object],
        verify: Callable[[str], object] | None,
        idempotent: bool,
    ) -> Any:
        attempt = self._attempt
        attempt.let_postponed_stop_through()
        with self.using(name, "effect") as record:
            if record is not None and record.state == "done":
                return self.value(name, record.value)
            key = checkpoints.effect_key(attempt.claim.lineage or attempt.run_id, name)
            in_doubt = record is not None and record.state == "in_doubt"
            if in_doubt and verify is not None:
                try:
                    found = self._call_outside(verify, key)
                except NotApplied:
                    self.save(name, "effect", "not_applied")
                    in_doubt = False
                    attempt.check()
                else:
                    return self._applied(name, found)
            if in_doubt and not idempotent:
                attempt.let_effects_finish(attempt.job.grace)
                raise attempt.abort(AttemptOutcome("review", "effect_uncertain", IN_DOUBT))
            with attempt.postponing_soft_stops():
                return self._applied(name, self._apply(name, function, key, in_doubt))

    def _apply(self, name: str, function: Callable[[str], object], key: str, again: bool) -> object:
        attempt = self._attempt
        self.save(name, "effect", "in_doubt", must_persist=False)
        called = False
        try:
            # Recording the intent may have waited long for the database.
            attempt.check()
            attempt.observer.reached(f"before the call of effect {name!r}")
            called = True
            return self._call_outside(function, key)
        except BaseException as error:
            # If this was a repeat, the first call may still have been applied.
            if not again and (not called or isinstance(error, NotApplied)):
                self.save(name, "effect", "not_applied")
            raise

    def _call_outside(self, function: Callable[[str], object], key: str) -> object:
        return self._attempt.observer.call_effect(key, lambda: self._attempt.call(function, key))

    def _applied(self, name: str, result: object) -> Any:
        self._attempt.observer.reached(f"after the call of effect {name!r}, before its record")
        try:
            text = _stored(result, name)
        except Misuse:
            self.save(name, "effect", "done", "null")  # the effect happened all the same
            raise
        self.save(name, "effect", "done", text)
        self._attempt.observer.reached(f"after the record of effect {name!r}")
        return self.value(name, text)

    def value(self, name: str, stored: str, annotation: Any = Any) -> Any:
        """What a record holds. One that does not fit `annotation` raises `InvalidArguments`."""
        try:
            return codec.load(stored, annotation)
        except codec.Misfit as error:
            raise InvalidArguments(f"The value of {name!r:.200} {error}.") from None
        except codec.Unreadable as error:
            raise self.unreadable(name, error) from None

    def unreadable(self, name: str, error: codec.Unreadable) -> BaseException:
        """Stops the run for review, since only a person can bring the value's class back."""
        message = f"The value of {name!r:.200} {error}."
        return self._attempt.abort(AttemptOutcome("review", "unreadable_value", message))

    def save(
        self,
        name: str,
        kind: Kind,
        state: State,
        value: str | None = None,
        must_persist: bool = True,
    ) -> None:
        attempt = self._attempt
        attempt.write(checkpoints.save, must_persist, attempt.id, name, kind, state, value)


def _reused(name: str) -> Misuse:
    return Misuse(
        f"This run has already used the name {name!r:.200}. "
        'Make each name from the data, as in f"email:{order.id}".'
    )


def _stored(result: object, name: str) -> str:
    try:
        return codec.dump(result)
    except stored_json.Unstorable as error:
        raise Misuse(f"The result of {name!r:.200} {error}.") from None
