"""The errors that a job catches, which a replay must raise again.

When a function raises, nobody knows yet whether the job will go on. So the error is kept in memory,
and is written with the job's next commit or before its next wait. If it leaves the job after all,
it is deleted, and the next attempt calls the function again.
"""

from __future__ import annotations

import secrets
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from tenure._attempt.attempt import Attempt
from tenure._db.connection import StoreConnection
from tenure._model.replay import Kind, Place, Record, State
from tenure._model.values import stored_errors
from tenure._runs import records
from tenure._util.python_insides import asyncio_may_copy
from tenure.errors import Later, NotApplied

_MOST_UNWRITTEN = 100
"""A job that catches more errors than this with no commit has plainly gone on."""

_FEW = 100
"""Up to this many errors are cheap to keep, and to check at every `sweep`."""

T = TypeVar("T")


class Try(NamedTuple):
    """One call that raised."""

    hash: str
    name: str
    asked: int
    """How many names the attempt had asked for by then."""


class _Mark(NamedTuple):
    """Where the job met an error. If the error later leaves the job, this says what to delete."""

    asked: int
    tries: tuple[Try, ...] = ()
    """The calls that raised the error. There are several if it passed through nested steps."""


class Unwritten(NamedTuple):
    hash: str
    name: str
    kind: Kind
    text: str
    place: Place
    state: State = "raised"


class _TimeoutStandIn(TimeoutError):
    """asyncio does not copy a subclass. This one goes by its base's name in traces and records."""

    __module__, __qualname__ = "builtins", "TimeoutError"


def keep_recognisable(error: BaseException) -> None:
    """Raises a stand-in if asyncio might copy the error on its way out of this thread.

    The copy would not be known when it left the job, so every retry would replay the error. The
    stand-in is known by its cause.
    """
    if asyncio_may_copy(error):
        raise _TimeoutStandIn(*error.args) from error


class _BuiltInErrorRef:
    """Acts like a weak reference to a built-in exception, which allows no real one."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def references(self) -> int:
        return sys.getrefcount(self._error)

    def __call__(self) -> BaseException | None:
        return self._error if self.references() > _UNUSED_REFERENCES else None


_UNUSED_REFERENCES = _BuiltInErrorRef(Exception()).references()


class _WeakErrorMap(Generic[T]):
    """A value for each error that the job still has.

    The error itself is left untouched, since other runs may be raising the same object. Nor is it
    kept alive, since its traceback holds the variables of the function that failed.
    """

    def __init__(self, is_obsolete: Callable[[T], bool] = lambda _: False) -> None:
        self._is_obsolete = is_obsolete
        self._entries: dict[int, tuple[Callable[[], BaseException | None], T]] = {}
        self._next_sweep = 0

    def get(self, error: BaseException) -> T | None:
        entry = self._entries.get(id(error))
        return entry[1] if entry and entry[0]() is error else None

    def set(self, error: BaseException, value: T) -> None:
        self.sweep()
        try:
            self._entries[id(error)] = weakref.ref(error), value
        except TypeError:
            self._entries[id(error)] = _BuiltInErrorRef(error), value

    def sweep(self) -> None:
        if not self._entries or _FEW < len(self._entries) < self._next_sweep:
            return
        for age, (key, entry) in enumerate(reversed(self._entries.copy().items())):
            error, value = entry
            # A built-in error in a reference cycle always looks used, and must not pile up.
            obsolete = (
                age > _FEW and isinstance(error, _BuiltInErrorRef) and self._is_obsolete(value)
            )
            if (obsolete or error() is None) and self._entries.get(key) is entry:
                self._entries.pop(key, None)
        self._next_sweep = 2 * len(self._entries)


class Caught:
    def __init__(self, attempt: Attempt, asked: Callable[[], int]) -> None:
        self._attempt = attempt
        self._asked = asked
        self._unwritten: dict[str, Unwritten] = {}
        self._tries: dict[str, list[Try]] = {}
        """The errors that this attempt has met, by name, until a batch's commit seals them."""
        self._marks = _WeakErrorMap(is_obsolete=self._is_sealed)
        self._rebuilt: _WeakErrorMap[bool] = _WeakErrorMap()

    def note(self, name: str, kind: Kind, error: Exception, place: Place, since: int) -> None:
        """Notes an error for writing later. `since` is `names_asked` as the failed call began."""
        hash = secrets.token_hex(16)
        place = place._replace(try_number=len(self._tries.get(name, ())) + 1)
        self._unwritten[hash] = Unwritten(hash, name, kind, stored_errors.dump(error), place)
        self.mark(error, name, hash, since)

    def rebuild(self, record: Record) -> BaseException:
        error = stored_errors.load(record.value or "")
        for each in stored_errors.within(error):
            self._rebuilt.set(each, True)
        self.mark(error, record.name, record.hash, self._asked())
        return error

    def mark(self, error: BaseException, name: str, hash: str, since: int) -> None:
        each = Try(hash, name, self._asked())
        self._tries.setdefault(name, []).append(each)
        # One error object may be raised by many calls, as a mock's is. Keep only the tries that
        # were nested in this call.
        earlier = self._marks.get(error)
        inner = [one for one in earlier.tries if one.asked > since] if earlier else []
        self._marks.set(error, _Mark(each.asked, (*inner, each)))

    def handling(self, error: BaseException | None) -> None:
        """Marks the error that the job is handling while it asks for a name, whatever raised it."""
        if isinstance(error, Exception) and self._marks.get(error) is None:
            self._marks.set(error, _Mark(self._asked()))
        else:
            self._marks.sweep()

    def hashes(self, name: str) -> list[str]:
        return [each.hash for each in self._tries.get(name, ())]

    def seal(self, name: str) -> None:
        self._tries.pop(name, None)

    def _is_sealed(self, mark: _Mark) -> bool:
        return bool(mark.tries) and not any(each.name in self._tries for each in mark.tries)

    # Writing

    def add(self, record: Unwritten) -> None:
        """Adds a record that is no error, but likewise need be written only if the job goes on."""
        self._unwritten[record.hash] = record
        self.write_if_many()

    def unwritten(self) -> list[Unwritten]:
        return list(self._unwritten.values())

    def save(self, db: StoreConnection, errors: Sequence[Unwritten]) -> bool:
        """Returns false if the attempt has lost the run. Call `written` after the commit."""
        hold = self._attempt.id
        return all(
            records.save(db, hold, name, kind, state, text, place, hash)
            for hash, name, kind, text, place, state in errors
        )

    def written(self, errors: Sequence[Unwritten]) -> None:
        for error in errors:
            self._unwritten.pop(error.hash, None)

    def write(self) -> None:
        for error in self.unwritten():
            self._attempt.write(self.save, True, [error])
            self.written([error])

    def write_if_many(self) -> None:
        if len(self._unwritten) > _MOST_UNWRITTEN:
            self._attempt.before_record()

    # An error leaves the job

    def handled_since(self, error: BaseException) -> int | None:
        """How many names the job had asked for when it began to handle this error, if it did."""
        return min((mark.asked for mark in self._marks_leaving(error)), default=None)

    def _marks_leaving(self, error: BaseException) -> list[_Mark]:
        return [
            mark
            for each, only_handled in _leaving(error)
            if (mark := self._marks.get(each)) and (mark.tries or not only_handled)
        ]

    def forget(self, error: BaseException) -> list[str]:
        """Deletes what must not be replayed, now that `error` has left the job.

        Returns the hashes of the errors that were recorded while the job was handling it.
        """
        marks, since = self._marks_leaving(error), self.handled_since(error)
        doomed = []
        for left in (each for mark in marks for each in mark.tries):
            tries = self._tries.get(left.name, [])
            # Delete the later tries too, or a replay would be given them in this one's stead.
            if left in tries:
                doomed += [each.hash for each in tries[tries.index(left) :]]
                del tries[tries.index(left) :]
        # Delete even those that count as unwritten: the reply to their commit may have been lost.
        if doomed:
            self._attempt.write_together(records.delete, self._attempt.id, doomed)
        for name, tries in self._tries.items():
            self._tries[name] = [each for each in tries if each.hash not in self._unwritten]
        self._unwritten.clear()
        every = (each for tries in self._tries.values() for each in tries)
        return [each.hash for each in every if since is not None and each.asked > since]

    def missing_attribute(self, error: BaseException) -> str | None:
        """A message, if the job failed by reading an attribute that a rebuilt error has lost."""
        for each, _ in _leaving(error):
            owner = each.obj if isinstance(each, AttributeError) else None
            if isinstance(owner, BaseException) and self._rebuilt.get(owner):
                return (
                    f"The job read `{getattr(each, 'name', '')}` of a recorded "
                    f"{type(owner).__name__}, but a replay gives back only an error's plain data. "
                    "Catch the error inside the step's function and return what the job needs of "
                    "it, or use `getattr` with a default. Then resume the run."
                )
        return None


def _leaving(error: BaseException) -> Iterator[tuple[BaseException, bool]]:
    """The errors that leave the job with this one, and whether each was only being handled."""
    left, seen = [(error, False)], set()
    while left:
        each, only_handled = left.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        yield each, only_handled
        puts_back = isinstance(each, Later) or (
            isinstance(each, NotApplied) and each.retry_after is not None
        )
        if each.__context__ is not None and (puts_back or only_handled):
            left.append((each.__context__, True))
        if each.__cause__ is not None:
            left.append((each.__cause__, only_handled))
        if isinstance(each, BaseExceptionGroup):
            left += [(member, only_handled) for member in each.exceptions]
