"""`ctx.emit`: collecting an attempt's items, writing them soon, and withdrawing what is done again.

An item waits in memory, first in a draft and then in a numbered chunk. A thread writes the chunks
while the job goes on, and the job itself writes the rest before each of its records. The two may
write a chunk twice, which is harmless, so neither has to wait for the other.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from typing import NamedTuple

from tenure._attempt.attempt import Attempt, Extension, current
from tenure._attempt.journal.journal import Journal
from tenure._attempt.stops import LOST
from tenure._db.connection import StoreConnection
from tenure._db.errors import Outage
from tenure._features.output import chunks
from tenure._features.output.chunks import LOOSE, ROW_BYTES, WITHDRAWAL, Chunk
from tenure._model.values import codec, stored_json
from tenure._util.logs import warn_sparingly
from tenure._util.python_insides import running_loop
from tenure.errors import Busy, Misuse, Stop

ITEM_LIMIT = 1_000_000
_CHUNK_BYTES = 32_000
_UNWRITTEN_BYTES = 500_000
"""With more than this in memory, `emit` waits for the database."""
_WITHDRAWN_AT_ONCE = 10_000
_IDLE_TURNS = 20
"""The thread ends after this many pauses with nothing to write. The next item starts another."""


class _Origin(NamedTuple):
    work: str
    step: str | None
    reached: int


class Emitter(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._journal = Journal.of(attempt)
        self._lock = threading.RLock()
        self._begun = attempt.claim.output_settled is not None
        self._loaded = not self._begun
        self._last_seq = self._end_byte = self._written_byte = 0
        self._reached_before = -1
        self._works: dict[str, int] = {}
        """The steps and batches that have items and may be done again. See `chunks.Earlier`."""
        self._origin = _Origin(LOOSE, None, 0)
        self._draft: list[str] = []
        self._draft_bytes = 0
        self._unwritten: list[Chunk] = []
        self._committing: list[Chunk] = []
        self._allowance = _UNWRITTEN_BYTES
        self._writing = threading.Lock()
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()
        attempt.close_at_end(self._close)

    def emit(self, value: object) -> None:
        try:
            text = codec.dump(value, ITEM_LIMIT)
        except stored_json.Unstorable as error:
            raise Misuse(f"The value given to ctx.emit {error}.") from None
        if self._attempt.observer.dry_run:
            return
        self._load()
        work = self._journal.work_here()
        if work.skipped if work else self._said_before():
            return
        with self._lock:
            if self._closed.is_set():
                raise Misuse(f"The attempt of run {self._attempt.run_id} is over, and cannot emit.")
            key, step = (work.key, work.name) if work else (LOOSE, None)
            origin = _Origin(key, step, self._journal.given_up_to)
            if origin != self._origin or self._draft_bytes + len(text) > _CHUNK_BYTES:
                self._end_draft()
                self._origin = origin
                self._works.setdefault(key, self._last_seq)
            self._draft.append(text)
            self._draft_bytes += len(text) + 1
            self._start_thread()
        if self._end_byte + self._draft_bytes - self._written_byte > self._allowance:
            self._make_room()

    def _said_before(self) -> bool:
        """For an item outside any step or batch: whether an earlier attempt has stored it."""
        order, attempt = self._journal.order, self._attempt
        if attempt.claim.ending:
            return True  # A replay that only looks for the undos does nothing new.
        if order.caught_up:
            return False
        on_own_task = current.get() is attempt
        if attempt.job.is_async:
            on_own_task = running_loop() is not None and attempt.on_own_task()
        # Another task's record may have been committed before this task emitted at all.
        return on_own_task or order.reached <= self._reached_before

    def _end_draft(self) -> None:
        if self._draft:
            self._add_chunk(self._origin, self._draft)
            self._draft, self._draft_bytes = [], 0

    def _add_chunk(self, origin: _Origin, items: Sequence[str]) -> int:
        """Returns the number of its last item."""
        content, first = "\n".join(items), self._last_seq + 1
        self._last_seq += len(items)
        self._end_byte += len(content) + len(origin.step or "") + ROW_BYTES
        self._unwritten.append(Chunk(first, self._last_seq, self._end_byte, *origin, content))
        return self._last_seq

    # Work that is done again

    def _load(self) -> None:
        if not self._loaded:
            attempt = self._attempt
            self._journal.replay.load()
            found = attempt.read(chunks.earlier, attempt.run_id, attempt.claim.output_settled or 0)
            self._last_seq, self._end_byte, self._reached_before, self._works = found
            self._written_byte, self._loaded = self._end_byte, True
            if not attempt.claim.ending:
                # The job is about to pass again through all that came after its latest record.
                latest = self._journal.replay.latest
                self._withdraw(LOOSE, latest.position if latest else 0)

    def before_job(self) -> None:
        if not self._attempt.observer.dry_run:
            self._load()

    def before_work(self, key: str) -> None:
        self._withdraw(key, 0)

    def after_work(self, key: str) -> None:
        self._works.pop(key, None)

    def _withdraw(self, work: str, reached: int) -> None:
        """Withdraws the items that this work emitted before, since it is about to be done again.

        The withdrawal is stored before the items are marked, so a crash can only repeat it.
        """
        if (after := self._works.get(work)) is None:
            return
        attempt = self._attempt
        self.before_record()
        while spans := attempt.read(chunks.withdrawable, attempt.run_id, work, after, reached):
            spans = _first_few(spans)
            with self._lock:
                self._end_draft()
                by = self._add_chunk(_Origin(WITHDRAWAL, None, 0), [stored_json.compact(spans)])
            self.before_record()
            after = spans[-1][1]
            attempt.write(chunks.withdraw, True, attempt.id, work, reached, spans[0][0], after, by)

    # Writing

    def before_record(self) -> None:
        if some := self._to_write():
            self._attempt.write(self._save, True, some)
            self._written(some)

    def in_commit(self, db: StoreConnection) -> bool:
        self._committing = self._to_write()
        return not self._committing or self._save(db, self._committing)

    def after_commit(self) -> None:
        self._written(self._committing)

    def before_end(self, error: Exception | None) -> None:
        self.before_record()

    def _close(self) -> None:
        """Writes what a stopped job, a cleanup or a middleware has emitted."""
        with self._lock:
            self._closed.set()
            thread = self._thread
        if thread is not None:
            self._attempt.blocking(thread.join)
        with contextlib.suppress(Stop):  # The attempt has lost the run, and must write nothing.
            self.before_record()

    def _to_write(self) -> list[Chunk]:
        with self._lock:
            self._end_draft()
            return self._unwritten[:]

    def _save(self, db: StoreConnection, some: list[Chunk]) -> bool:
        hold = self._attempt.id
        if held := (self._begun or chunks.begin(db, hold)) and chunks.save(db, hold, some):
            chunks.trim(db, self._attempt.run_id, some[-1].end_byte)
        return held

    def _written(self, some: list[Chunk]) -> None:
        if some:
            with self._lock:
                self._written_byte = max(self._written_byte, some[-1].end_byte)
                self._unwritten = [c for c in self._unwritten if c.end_byte > self._written_byte]
                self._begun, self._allowance = True, _UNWRITTEN_BYTES

    def _try_to_write(self) -> Outage | Busy | None:
        """Raises no `Stop`, so any thread may call it. Returns the error if the write failed."""
        attempt, database = self._attempt, self._attempt.database
        with self._writing, attempt.using_query_options(take_lock=database.dialect.one_writer):
            try:
                if (some := self._to_write()) and not database.write_one(self._save, some):
                    attempt.request_stop("lost")
                else:
                    self._written(some)
            except (Outage, Busy) as error:
                if isinstance(error, Outage):
                    warn_sparingly("A job is waiting to write its output. %s", error)
                return error
        return None

    def _make_room(self) -> None:
        """Slows the job to the database's pace, unless the job's own lock may block the write."""
        attempt = self._attempt
        may_hold_lock = attempt.open_transaction is not None or running_loop() is not None
        while attempt.can_write:
            error = self._try_to_write()
            attempt.raise_if_due(soft=False)
            if error is None:
                return
            if isinstance(error, Busy) and may_hold_lock:
                break
            self._closed.wait(0.1)
        self._allowance += _UNWRITTEN_BYTES

    def _start_thread(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._keep_writing, name="tenure-output", daemon=True
            )
            self._thread.start()

    def _keep_writing(self) -> None:
        attempt, idle = self._attempt, 0
        while not self._closed.wait(attempt.runtime.clock.intervals.output_write):
            with self._lock:
                idle = 0 if self._draft or self._unwritten else idle + 1
                if idle == _IDLE_TURNS:
                    self._thread = None
                    return
            if attempt.stop_request == "lost" or attempt.first_stop is LOST:
                return
            try:
                self._try_to_write()
            except Exception as error:
                # The job's next record writes the same chunks, and raises the error if it lasts.
                warn_sparingly("A job's output could not be written (%s).", type(error).__name__)


def _first_few(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """As many of these ranges as one withdrawal should list."""
    count = 0
    for at, (first, last) in enumerate(spans):
        count += last - first + 1
        if at and count > _WITHDRAWN_AT_ONCE:
            return spans[:at]
    return spans
