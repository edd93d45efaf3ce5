"""Files that a loop writes in parts, each of which commits with its batch.

A batch's bytes go to the file store as *pieces*, under new ids, before it commits. Its transaction
then lists them. So the bytes of a batch that never commits, or of a stale holder, are never read,
and can overwrite nothing.
"""

from __future__ import annotations

import contextlib
import io
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from tenure._attempt.attempt import Attempt, Extension, inside
from tenure._db.connection import StoreConnection
from tenure._features.files import files
from tenure._features.files.result_files import JobFile, OpenFiles, remove_replaced_versions
from tenure._features.files.storage import files_of, piece_of, require_room
from tenure._model.ids import new_ids
from tenure._model.outcome import AttemptOutcome
from tenure._util.text import checked, digest
from tenure.errors import Misuse

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


@dataclass
class _File:
    name: str
    parts_id: str
    location: str
    committed: int
    """Bytes, over all attempts."""
    recorded_for: set[str] = field(default_factory=set)
    """The loops for which the file is known to have a row in `files`."""

    def row(self, loop: str) -> dict[str, str]:
        return {
            "id": digest(self.parts_id, loop),
            "name": self.name,
            "location": self.location,
            "parts_id": self.parts_id,
            "loop_hash": digest(loop),
        }


class LoopFiles(Extension):
    """What one attempt knows of the files of all its loops."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._files: dict[str, _File] = {}
        self.unpublished: set[str] = set()
        """The loops that may have parts which are not visible yet."""
        self.open_pieces: set[IO[bytes]] = set()
        attempt.close_at_end(self._discard_open_pieces)

    def for_batch(self, loop: str) -> BatchFiles:
        return BatchFiles(self._attempt, loop)

    def loop_skips(self, loop: str, *, ended: bool) -> None:
        """Called when a loop passes over the batches that were committed earlier."""
        attempt = self._attempt
        for file in [*OpenFiles.of(attempt).files.values()]:
            file.loop_skips(loop)
        if not ended:
            self.unpublished.add(loop)
        elif attempt.claim.lineage is not None:
            _require_complete(attempt.read(files.of_loop, attempt.run_id, loop))

    def file(self, name: str) -> _File:
        attempt = self._attempt
        if name not in self._files:
            earlier = attempt.read(files.versions, attempt.run_id, name)
            _require_complete(earlier)
            if row := next((row for row in earlier if row.loop_hash), None):
                size = attempt.read(files.size_of_parts, row.parts_id)
                file = _File(name, row.parts_id, row.location, size)
            else:
                parts_id = digest(attempt.run_id, attempt.claim.lineage or "", name)
                location = files_of(attempt.runtime).locate(attempt.run_id, parts_id)
                file = _File(name, parts_id, location, 0)
            self._files.setdefault(name, file)
        return self._files[name]

    def publish(self, loop: str) -> None:
        """Makes the files of a loop that has ended visible."""
        attempt = self._attempt
        if loop in self.unpublished:
            rows = attempt.read(files.of_loop, attempt.run_id, loop)
            _require_complete(rows)
            for row in rows:
                attempt.write(files.close_parts, False, attempt.id, row)
                remove_replaced_versions(attempt, row.name)
            self.unpublished.discard(loop)

    def before_end(self, error: Exception | None) -> None:
        """When the job returns or restarts, the loops that it left early have ended too."""
        for loop in sorted(self.unpublished) if error is None else ():
            self.publish(loop)

    def _discard_open_pieces(self) -> None:
        while self.open_pieces:
            self._attempt.blocking(self.open_pieces.pop().close)


class BatchFiles:
    """The parts that one batch has written."""

    def __init__(self, attempt: Attempt, loop: str) -> None:
        self._attempt = attempt
        self._loop = loop
        self._opened_inside = inside.get()
        self._parts: dict[str, _Part] = {}
        self._ended = self._committed = False

    def open(self, name: str) -> BatchFile:
        attempt, name = self._attempt, checked(name, "A file's name")
        attempt.raise_if_due(soft=False)
        if name not in self._parts:
            known = LoopFiles.of(attempt)
            known.unpublished.add(self._loop)
            file = known.file(name)
            self._record(file)
            self._parts.setdefault(name, _Part(attempt, file, known.open_pieces))
        return BatchFile(self, self._parts[name])

    def _record(self, file: _File) -> None:
        """Adds the file's row before any bytes, so a purge finds them even if no batch commits."""
        attempt = self._attempt
        if self._loop not in file.recorded_for and attempt.can_write:
            attempt.write(files.add, False, attempt.id, file.row(self._loop))
            file.recorded_for.add(self._loop)

    def require_writable(self, file: _File) -> None:
        attempt = self._attempt
        if self._committed and not attempt.over:
            # Raising is not enough: a wrapper may flush as it is collected, which hides the error.
            # So also fail the run, and mark the file as incomplete.
            error, row_id = _incomplete(file.name), file.row(self._loop)["id"]
            attempt.abort(AttemptOutcome("failed", "misuse", str(error)))
            change = partial(attempt.database.write_one, files.change, attempt.id, row_id)
            attempt.close_at_end(
                lambda: attempt.blocking(partial(change, incomplete=1, closed_at=None))
            )
            raise error
        if self._ended or attempt.over:
            raise Misuse(f"The batch that opened the file {file.name!r} has ended.")
        if (enclosing := inside.get()) != self._opened_inside:
            raise Misuse(
                f"The file {file.name!r} cannot be written inside {enclosing}, which is skipped if "
                "the batch is done again. Return the data from there, and write it afterwards."
            )

    @contextlib.contextmanager
    def around_transaction(self) -> Iterator[None]:
        """If the transaction does not commit, the bytes written during it are dropped too."""
        self.store()
        before = {name: len(part.pieces) for name, part in self._parts.items()}
        try:
            yield
        except BaseException as error:
            for name, part in () if self._committed else self._parts.items():
                self._attempt.blocking(part.roll_back, before.get(name, 0))
                if isinstance(error, Exception):
                    self._record(part.file)
            raise

    def store(self) -> None:
        for part in list(self._parts.values()):
            self._attempt.blocking(part.finish_piece)

    def save(self, db: StoreConnection) -> None:
        """Lists the stored pieces, in the batch's transaction and behind its fence."""
        for part in self._parts.values():
            part.require_stored()
            files.add(db, self._attempt.id, part.file.row(self._loop))
            files.add_parts(db, part.file.parts_id, part.pieces)

    def committed(self) -> None:
        self._committed = True
        for part in self._parts.values():
            part.file.committed += part.size
            part.file.recorded_for.add(self._loop)
            part.pieces = []

    def end(self) -> None:
        self._ended = True


class _Part:
    """One batch's bytes for one file. An async job calls its methods on a thread."""

    def __init__(self, attempt: Attempt, file: _File, open_pieces: set[IO[bytes]]) -> None:
        self.file = file
        self.pieces: list[tuple[str, int]] = []
        """The id and the size of each piece that is stored whole."""
        self._attempt = attempt
        self._store = files_of(attempt.runtime)
        self._open_pieces = open_pieces
        self._piece: tuple[str, IO[bytes]] | None = None
        self._written = 0
        self._failure: BaseException | None = None
        self._lock = threading.RLock()

    @property
    def size(self) -> int:
        return sum(size for _, size in self.pieces) + self._written

    def write(self, data: memoryview) -> None:
        attempt, file = self._attempt, self.file
        with self._writing():
            require_room(file.name, file.location, file.committed + self.size + data.nbytes)
            if self._piece is None:
                (piece,) = new_ids(1)
                self._piece = piece, self._store.write(piece_of(file.location, piece), attempt)
                self._open_pieces.add(self._piece[1])
            self._piece[1].write(data)
            self._written += data.nbytes

    def finish_piece(self) -> None:
        with self._writing():
            if self._piece is not None:
                piece, target = self._piece
                size = self._store.close(target, piece_of(self.file.location, piece))
                self._open_pieces.discard(target)
                self.pieces.append((piece, size))
                self._piece, self._written = None, 0

    def require_stored(self) -> None:
        if self._piece is not None:
            raise Misuse(f"The file {self.file.name!r} was written while its batch was committing.")

    def roll_back(self, pieces: int) -> None:
        with self._lock:
            if self._piece is not None:
                self._open_pieces.discard(self._piece[1])
                with contextlib.suppress(Exception):  # its bytes are not wanted
                    self._piece[1].close()
            del self.pieces[pieces:]
            self._piece, self._written, self._failure = None, 0, None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Once a write has failed, all later ones fail too: a part with a gap must not commit."""
        with self._lock:
            if self._failure is not None:
                raise self._failure
            try:
                yield
            except BaseException as error:
                self._failure = error
                raise


class BatchFile(JobFile):
    """Appends to one batch's part. It need not be closed, and closing it commits nothing."""

    def __init__(self, batch: BatchFiles, part: _Part) -> None:
        self.name = part.file.name
        self._batch = batch
        self._part = part

    def write(self, data: ReadableBuffer, /) -> int:
        self._require_open()
        if (view := memoryview(data)).nbytes:
            self._batch.require_writable(self._part.file)
            self._part.write(view)
        return view.nbytes

    def seekable(self) -> bool:
        # A text wrapper calls `tell` only on a seekable file. It then writes a byte order mark
        # only at the start of the whole file, and not in every batch.
        return True

    def tell(self) -> int:
        """The position in the whole file. At 0, a job knows that it must write its header."""
        return self._part.file.committed + self._part.size

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if offset != (self.tell() if whence == io.SEEK_SET else 0):
            raise io.UnsupportedOperation(f"A batch can only append to the file {self.name!r}.")
        return self.tell()


def _require_complete(rows: Sequence[Any]) -> None:
    for row in rows:
        if row.incomplete:
            raise _incomplete(row.name)


def _incomplete(name: str) -> Misuse:
    return Misuse(
        f"The file {name!r} lacks bytes that were written after their batch had committed. "
        "Flush or close a wrapper around batch.file before the commit, "
        "and run the job from its start."
    )
