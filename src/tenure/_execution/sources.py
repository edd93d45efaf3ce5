"""Where a loop's batches come from, and how it finds its position again."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Protocol

from tenure._core.outcome import AttemptOutcome
from tenure._execution.attempt import Attempt
from tenure._execution.fingerprints import fingerprint
from tenure._util import codec, stored_json
from tenure.errors import Misuse

_CHANGED = AttemptOutcome(
    "review",
    "source_changed",
    "The source is not what it was when the committed part was read from it. Restore it and "
    "resume, or end this run and start another.",
)


class Source(Protocol):
    def resume(self, done: int, position: Any) -> None: ...

    def take(self, size: int) -> tuple[list[Any], Any]:
        """The next items, and the position to store once they are committed."""


class Positional:
    """An iterable. It is read again from its start, and must begin with the same items."""

    def __init__(self, attempt: Attempt, items: Iterable[Any]) -> None:
        self._attempt = attempt
        self._items = iter(items)
        self._hash = hashlib.sha256()

    def resume(self, done: int, position: Any) -> None:
        while done > 0 and (skipped := self.take(min(done, 500))[0]):
            done -= len(skipped)
            self._attempt.check()
        if done or self._hash.hexdigest() != position:
            raise self._attempt.abort(_CHANGED)

    def take(self, size: int) -> tuple[list[Any], Any]:
        if items := list(islice(self._items, size)):
            self._hash.update(fingerprint(items))  # before the job can change them
        return items, self._hash.hexdigest()


class Cursored:
    """A function that is asked for the items after the last committed one."""

    def __init__(
        self, attempt: Attempt, fetch: Callable[..., Iterable[Any]], cursor: Callable[[Any], object]
    ) -> None:
        self._attempt = attempt
        self._fetch = fetch
        self._cursor = cursor
        self._after: Any = None

    def resume(self, done: int, position: Any) -> None:
        self._after = position

    def take(self, size: int) -> tuple[list[Any], Any]:
        if items := list(self._attempt.call(self._fetch, self._after, size)):
            try:
                after = codec.load(codec.dump(self._cursor(items[-1]), stored_json.ARGUMENTS_LIMIT))
            except stored_json.Unstorable as error:
                raise Misuse(f"The cursor {error}.") from None
            if after == self._after:
                raise Misuse("The cursor did not move: the source must return only later items.")
            self._after = after
        return items, self._after
