"""File objects over content that is stored in sections. Each holds one section in memory."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

from tenure._db.payloads import Cipher
from tenure.errors import NotFound

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

CHUNK = 256 * 1024
"""As base64, a chunk still fits a MySQL `max_allowed_packet` of 1 MB."""

_CONTENT = "tenure_files.content"
"""What a cipher is given as the column of a file outside the database."""

Section = tuple[int, int, IO[bytes]]
"""Where a section of a file starts, its size, and its bytes."""


class _Positioned(io.RawIOBase):
    _position = 0
    size = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        if (position := origins[whence] + offset) < 0:
            raise OSError("Cannot seek to before the start of a file.")
        self._position = position
        return position


class ChunkWriter(_Positioned):
    """Can seek, as `zipfile` and `wave` do to complete a header. `close` saves nothing."""

    def __init__(
        self, save: Callable[[int, bytes, bool], object], load: Callable[[int], bytes]
    ) -> None:
        """`save(start, data, is_new)` stores the chunk at `start`, and `load(start)` reads it."""
        self._save = save
        self._load = load
        self._start = 0
        self._chunk = bytearray()
        self._unsaved = False
        self._new = True

    def writable(self) -> bool:
        return True

    def write(self, data: ReadableBuffer, /) -> int:
        view = memoryview(data).cast("B")
        while view and (gap := self._position - self.size) > 0:
            self._put(self.size, memoryview(bytes(min(gap, CHUNK))))
        self._put(self._position, view)
        self._position += len(view)
        return len(view)

    def save(self) -> None:
        """Saves the chunk that is in memory. Call this before `close`, or that chunk is lost."""
        if self._unsaved:
            self._save(self._start, bytes(self._chunk), self._new)
            self._unsaved = self._new = False

    def _put(self, position: int, data: memoryview) -> None:
        while data:
            offset = position % CHUNK
            if (start := position - offset) != self._start:
                self.save()
                new = start >= self.size
                self._chunk = bytearray(b"" if new else self._load(start))
                self._start, self._new = start, new
            fitting, data = data[: CHUNK - offset], data[CHUNK - offset :]
            self._chunk[offset : offset + len(fitting)] = fitting
            self._unsaved = True
            position += len(fitting)
            self.size = max(self.size, position)


class SealedWriter(ChunkWriter):
    """Writes a file outside the database as sealed chunks, all but the last of one size."""

    def __init__(
        self, cipher: Cipher, target: IO[bytes], read: Callable[[int, int], bytes]
    ) -> None:
        """`read(start, end)` reads back what `target` has flushed."""
        self._target = target
        stride = _sealed_chunk_size(cipher)

        def save(start: int, data: bytes, new: bool) -> None:
            if (position := start // CHUNK * stride) != target.tell():
                target.seek(position)
            target.write(cipher.seal(_CONTENT, data))

        def load(start: int) -> bytes:
            target.flush()
            position = start // CHUNK * stride
            return cipher.open(_CONTENT, read(position, position + stride))

        super().__init__(save, load)

    def seekable(self) -> bool:
        return self._target.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        # `zipfile` tries a seek to learn whether it can. `tell` also calls this, and must work.
        if not self.seekable() and (offset, whence) != (0, io.SEEK_CUR):
            raise io.UnsupportedOperation("This file store cannot seek while it writes.")
        return super().seek(offset, whence)

    def flush(self) -> None:
        self._target.flush()

    def fileno(self) -> int:
        return self._target.fileno()

    def close(self) -> None:
        with self._target:
            super().close()


class _JoinedReader(_Positioned):
    def __init__(
        self, size: int, section_around: Callable[[int], Section | None], source: IO[bytes] | None
    ) -> None:
        self._source = source or io.BytesIO()
        self.size = size
        self._section_around = section_around
        self._section: Section = (0, 0, io.BytesIO())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        view, position = memoryview(buffer).cast("B"), self._position
        if position >= self.size or not view:
            return 0
        if not self._holds(position) and (section := self._section_around(position)):
            self._section[2].close()
            self._section = section
        start, size, source = self._section
        data = b""
        if self._holds(position):
            source.seek(position - start)
            data = source.read(min(len(view), start + size - position))
        if not data:
            # Returning nothing would pass for the end, and the reader would keep half a file.
            raise NotFound(f"The file is missing from byte {position:,}. It may have been purged.")
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._section[2].close()
        self._source.close()
        super().close()

    def _holds(self, position: int) -> bool:
        start, size, _ = self._section
        return start <= position < start + size


def joined(
    size: int, section_around: Callable[[int], Section | None], source: IO[bytes] | None = None
) -> IO[bytes]:
    """A file to read that is made of sections. Closing it also closes `source`."""
    buffered = io.BufferedReader(_JoinedReader(size, section_around, source), CHUNK)
    buffered.peek()  # so that a missing file is reported before a download has begun
    return buffered


def unsealed(cipher: Cipher, source: IO[bytes], size: int) -> IO[bytes]:
    """Reads what a `SealedWriter` wrote. `size` is the file's size before sealing."""
    if source.seek(0, io.SEEK_END) == size:  # It was written before there was a cipher.
        source.seek(0)
        return source
    stride = _sealed_chunk_size(cipher)

    def chunk_around(position: int) -> Section:
        source.seek(position // CHUNK * stride)
        data = cipher.open(_CONTENT, source.read(stride))
        return position - position % CHUNK, len(data), io.BytesIO(data)

    return joined(size, chunk_around, source)


def sealed_with(cipher: Cipher, source: IO[bytes], size: int, head: bytes) -> bool:
    """Whether each chunk of a file, of `size` bytes before sealing, begins with `head`."""
    if (stored := source.seek(0, io.SEEK_END)) == size:
        return size == 0
    for position in range(0, stored, _sealed_chunk_size(cipher)):
        source.seek(position)
        if source.read(len(head)) != head:
            return False
    return True


def _sealed_chunk_size(cipher: Cipher) -> int:
    return CHUNK + len(cipher.seal(_CONTENT, b""))
