"""Resumable loops: each batch commits its rows, its position and its counts together."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Protocol, TypeVar, cast

from tenure._model.values import codec, stored_json
from tenure._model.values.stored_json import compact
from tenure._util.text import NAME_LIMIT, checked, cleaned
from tenure._util.units import whole
from tenure.errors import InvalidArguments, Misuse

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.orm import Session

    from tenure._attempt.attempt import Attempt
    from tenure._attempt.journal.journal import BatchNames, Journal
    from tenure._attempt.stops import Stage
    from tenure._attempt.transactions.adapters import TransactionAdapter
    from tenure._db.connection import StoreConnection


T = TypeVar("T")

COUNTS_LIMIT = 100
BIGGEST = 2**62


class BatchOutput(Protocol):
    """The parts of result files that one batch writes. They commit with the batch."""

    def open(self, name: str) -> object: ...
    def around_transaction(self) -> AbstractContextManager[None]: ...
    def store(self) -> None: ...
    def save(self, db: StoreConnection) -> None: ...
    def committed(self) -> None: ...
    def end(self) -> None: ...


class LoopOutput(Protocol):
    """The result files that an attempt's loops write."""

    def for_batch(self, loop: str) -> BatchOutput: ...
    def loop_skips(self, loop: str, *, ended: bool) -> None: ...
    def publish(self, loop: str) -> None: ...


class AttemptHandle:
    """The base of the objects that a job is given: its context, and a batch."""

    _attempt: Attempt


def attempt_of(handle: AttemptHandle) -> Attempt:
    return handle._attempt  # noqa: SLF001


def transaction_with(
    batch: Batch[Any], new_adapter: Callable[[], TransactionAdapter]
) -> AbstractContextManager[Any]:
    """`batch.transaction()` on another library's connection."""
    return batch._transaction(new_adapter)  # noqa: SLF001


class Batch(AttemptHandle, Generic[T]):
    """Some items of a loop. End it with `with batch.transaction()` or with `batch.done()`."""

    def __init__(
        self,
        attempt: Attempt,
        journal: Journal,
        loop: str,
        stage: Stage,
        items: list[T],
        end: int,
        position: Any,
        files: BatchOutput,
    ) -> None:
        self.items = items
        self._attempt = attempt
        self._journal = journal
        self._loop = loop
        self._stage = stage
        self._end = end
        self._checkpoint = codec.dump({"done": end, "place": position})
        self._counts: Counter[str] = Counter()
        self._names: BatchNames = journal.begin_batch(loop, end - len(items))
        self._open = True
        self._files = files

    def count(self, /, **amounts: int) -> None:
        """Adds to the run's counts, if and when this batch commits."""
        self._require_open()
        for name, amount in amounts.items():
            self._counts[checked(name, "A count's name")] += whole(amount, name, -BIGGEST, BIGGEST)
        if len(self._counts.keys() | self._attempt.counts.keys()) > COUNTS_LIMIT:
            raise Misuse(f"A run may have at most {COUNTS_LIMIT} different counts.")

    def transaction(self) -> AbstractContextManager[Connection]:
        """A fenced transaction that commits the batch's rows, position and counts together."""
        return self._transaction(None)

    def session(
        self, sessionmaker: Callable[..., Session] | None = None
    ) -> AbstractContextManager[Session]:
        """`transaction()` as an ORM session, which is flushed as the block ends."""
        from tenure._attempt.transactions.sessions import in_session

        return in_session(self.transaction(), sessionmaker)

    def file(self, name: str) -> BinaryIO:
        """A binary file to append this batch's part of a result file to.

        The part commits with the batch. `run.open(name)` sees the file once the loop has ended.
        """
        self._require_open()
        self._attempt.observer.before_outside("batch.file")
        return cast(BinaryIO, self._files.open(name))

    def done(self) -> None:
        """Commits the position and the counts of a batch that has no rows to write."""
        with self._transaction(None):
            pass

    @contextmanager
    def _transaction(self, new_adapter: Callable[[], TransactionAdapter] | None) -> Iterator[Any]:
        from tenure._attempt.fenced import fenced

        self._require_open()
        before = self._counts.copy()
        label = f"the batch of {self._loop!r} that ends at item {self._end}"
        try:
            with (
                self._files.around_transaction(),
                fenced(
                    self._attempt,
                    self._seal,
                    committed=self._committed,
                    label=label,
                    new_adapter=new_adapter,
                ) as connection,
            ):
                yield connection
                self._files.store()
        except BaseException:
            self._counts = before  # counts made in the block go back with its rows
            raise

    def _totals(self) -> dict[str, int]:
        counts = self._attempt.counts
        return counts | {name: counts.get(name, 0) + more for name, more in self._counts.items()}

    def _seal(self, db: StoreConnection) -> bool:
        from tenure._runs import fence, records

        # Check again, since another task may have left the batch's loop and begun it anew.
        self._require_open()
        attempt = self._attempt
        report = attempt.require_stages().report(self._stage, self._end)
        counts = compact(self._totals())
        if not fence.write_report(db, attempt.id, report, now=attempt.now(), counts=counts):
            return False
        self._files.save(db)
        if hashes := self._journal.to_seal(self._names):
            records.seal(db, attempt.run_id, hashes)
        place = self._journal.new_place(self._loop, "loop", "open")
        return records.save(db, attempt.id, self._loop, "loop", "open", self._checkpoint, place)

    def _committed(self) -> None:
        attempt = self._attempt
        self._open = False
        self._files.committed()
        attempt.counts = self._totals()
        self._journal.sealed(self._names)
        self._journal.end_batch(self._names)
        attempt.require_stages().committed(self._stage, self._end)

    def _leave(self) -> bool:
        """Called when the loop moves on. Returns whether the batch was left uncommitted."""
        unfinished, self._open = self._open, False
        self._files.end()
        self._names.current = False
        self._journal.end_batch(self._names)
        return unfinished

    def _require_open(self) -> None:
        if not self._open or self._attempt.over:
            raise Misuse("This batch has ended. Count and write inside its one transaction.")


def loop(
    attempt: Attempt,
    journal: Journal,
    output: LoopOutput,
    name: str,
    source: Any,
    size: int,
    total: int | None,
    cursor: Callable[[Any], object] | None,
) -> Generator[Batch[Any], None, None]:
    whole(size, "size", 1)
    if callable(source) and cursor is not None:
        reader: Source = Cursored(attempt, source, cursor)
    elif cursor is None and hasattr(source, "__iter__"):
        reader = Positional(attempt, source)
    else:
        raise InvalidArguments("A source is an iterable, or a function together with a `cursor`.")
    if total is None and isinstance(source, Sized):
        total = len(source)
    total = None if total is None else whole(total, "total", 0, BIGGEST)
    return _batches(attempt, journal, output, name, reader, size, total)


def _batches(
    attempt: Attempt,
    journal: Journal,
    output: LoopOutput,
    name: str,
    source: Source,
    size: int,
    total: int | None,
) -> Generator[Batch[Any], None, None]:
    stages = attempt.require_stages()
    if not attempt.in_transaction:
        # Wait for any open transaction: a batch from an earlier try at this loop may be committing
        # just now.
        attempt.lock_transactions()
        attempt.transaction_lock.release()
    with journal.using(name, "loop") as record:
        given_name, name = name, journal.stored_name(name)
        saved: Any = journal.value(name, record.value) if record else {"done": 0, "place": None}
        done = saved["done"]
        with stages.stage(cleaned(given_name, NAME_LIMIT), done=done, total=total) as stage:
            if done:
                output.loop_skips(name, ended=record.state == "done")
            if record and record.state == "done":
                return
            if done:
                with journal.working(given_name, skipped=True):
                    source.resume(done, saved["place"])
            while True:
                with journal.working(given_name, done):
                    items, position = source.take(size)
                    if not items:
                        break
                    done += len(items)
                    files = output.for_batch(name)
                    batch = Batch(attempt, journal, name, stage, items, done, position, files)
                    try:
                        yield batch
                    finally:
                        unfinished = batch._leave()  # noqa: SLF001
                    if unfinished:
                        raise Misuse(
                            f"A batch of {name!r:.200} was not committed. "
                            "End each with `with batch.transaction()` or with `batch.done()`."
                        )
                attempt.check()
            output.publish(name)
            journal.save(name, "loop", "done", compact({"done": done, "place": None}), False)


_CHANGED = (
    "The source is not what it was when the committed part was read from it. Restore it and "
    "resume, or end this run and start another."
)


class Source(Protocol):
    """Where a loop's batches come from, and how the loop finds its position again."""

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
            from tenure._model.outcome import AttemptOutcome

            raise self._attempt.abort(AttemptOutcome("review", "source_changed", _CHANGED))

    def take(self, size: int) -> tuple[list[Any], Any]:
        from tenure._model.values.fingerprints import fingerprint  # It loads pydantic.

        if items := list(islice(self._items, size)):
            self._hash.update(fingerprint(items))  # before the job can change them
        return items, self._hash.hexdigest()


class Cursored:
    """A source that is a function, which is asked for the items after the last committed one."""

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
