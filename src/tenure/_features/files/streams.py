"""File objects over content that is stored in sections. Each holds one section in memory."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

from tenure.errors import NotFound

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

CHUNK = 256 * 1024
"""As base64, a chunk still fits a MySQL `max_allowed_packet` of 1 MB."""

Section = tuple[int, int, IO[bytes]]
"""Where a section of a file starts, its size, and its bytes."""


class _Positioned(io.RawIOBase):
    _position = 0
    _size = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        if (position := origins[whence] + offset) < 0:
            raise OSError("Cannot seek to before the start of a file.")
        self._position = position
        return position


class ChunkWriter(_Positioned):
    """Can seek, as `zipfile` and `wave` do to complete a header. `close` gives the file up."""

    def __init__(
        self, save: Callable[[int, bytes, bool], None], load: Callable[[int], bytes]
    ) -> None:
        """Both take the position of a chunk's start. `save` is also told whether it is new."""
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
        while view and (gap := self._position - self._size) > 0:
            self._put(self._size, memoryview(bytes(min(gap, CHUNK))))
        self._put(self._position, view)
        self._position += len(view)
        return len(view)

    def finish(self) -> int:
        """Saves the last chunk, and returns the file's size."""
        self._save_chunk()
        self.close()
        return self._size

    def _put(self, position: int, data: memoryview) -> None:
        while data:
            offset = position % CHUNK
            if (start := position - offset) != self._start:
                self._save_chunk()
                new = start >= self._size
                self._chunk = bytearray(b"" if new else self._load(start))
                self._start, self._new = start, new
            fitting, data = data[: CHUNK - offset], data[CHUNK - offset :]
            self._chunk[offset : offset + len(fitting)] = fitting
            self._unsaved = True
            position += len(fitting)
            self._size = max(self._size, position)

    def _save_chunk(self) -> None:
        if self._unsaved:
            self._save(self._start, bytes(self._chunk), self._new)
            self._unsaved = self._new = False


class JoinedReader(_Positioned):
    def __init__(self, size: int, section_around: Callable[[int], Section | None]) -> None:
        self._size = size
        self._section_around = section_around
        self._section: Section = (0, 0, io.BytesIO())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        view, position = memoryview(buffer).cast("B"), self._position
        if position >= self._size or not view:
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
        super().close()

    def _holds(self, position: int) -> bool:
        start, size, _ = self._section
        return start <= position < start + size


def reader(raw: JoinedReader) -> IO[bytes]:
    """Reads ahead, so that a missing file is reported before a download has begun."""
    buffered = io.BufferedReader(raw, CHUNK)
    buffered.peek()
    return buffered
