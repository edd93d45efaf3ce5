"""Where result files are kept: in the database, or in any file system that fsspec knows.

Every byte of a result file goes in through `Files.write`, and comes out through `Files.open`.
"""

from __future__ import annotations

import contextlib
import io
import os
from functools import partial
from typing import IO, TYPE_CHECKING, Any, cast

from tenure._features.files import chunks, files
from tenure._features.files.streams import ChunkWriter, JoinedReader, reader
from tenure._runs.runtime import Runtime
from tenure.errors import NotFound

if TYPE_CHECKING:
    from tenure._attempt.attempt import Attempt
    from tenure._db.database import Database
    from tenure._features.files.chunks import Content

DATABASE_LIMIT = 1_000_000_000
"""The most bytes in one file that is stored in the database."""

_IN_DATABASE = "database://"


def in_database(location: str) -> bool:
    return location.startswith(_IN_DATABASE)


def piece_of(location: str, piece: str) -> str:
    """The location of one piece of a file that is written in parts."""
    return f"{location}/{piece}"


def files_of(runtime: Runtime) -> Files:
    database = runtime.database
    path = getattr(database.dialect, "path", None)
    # SQLite has one writer, whom a large file would keep from all other work.
    default = f"{path}-files" if path else None
    return Files(database, runtime.files_root or default, runtime.folder)


def remove_content(runtime: Runtime, file: Any) -> None:
    """`file` is a row from `of_runs`."""
    files_of(runtime).remove(file.location, file.parts_id)


class Files:
    """A file's location is made of ids alone, so that no name of a user's becomes a path."""

    def __init__(self, database: Database, root: str | None, folder: str) -> None:
        """With no `root`, new files go to the database. A relative one starts from `folder`."""
        self._database = database
        path = (root or "").removeprefix("file://")
        local = "://" not in path and not path.startswith("~")
        self._root = os.path.join(folder, path) if root and local else root

    def locate(self, run_id: str, file_id: str) -> str:
        """A URL without credentials, which any process can store and find again."""
        if self._root is None:
            return f"{_IN_DATABASE}{file_id}"
        system, path = _file_system(self._root)
        return str(system.unstrip_protocol(f"{path.rstrip('/')}/{run_id}-{file_id}"))

    def write(self, location: str, holder: Attempt) -> IO[bytes]:
        """Begins a file or a piece. Finish it with `close`, or give it up with its own `close`."""
        if in_database(location):
            return cast(IO[bytes], self._write_chunks(_content(location), holder))
        system = self._system(location)
        try:
            return cast(IO[bytes], system.open(location, "wb"))
        except FileNotFoundError:
            # Only now: on an object store, which has no folders, this would create the bucket.
            system.makedirs(location.rpartition("/")[0], exist_ok=True)
        return cast(IO[bytes], system.open(location, "wb"))

    def close(self, file: IO[bytes], location: str) -> int:
        """Makes the file last through a power cut, and returns its size."""
        if isinstance(file, ChunkWriter):
            return file.finish()
        with file:
            if location.startswith("file://"):
                file.flush()
                os.fsync(file.fileno())
        return int(self._system(location).size(location))

    def open(self, file: Any) -> IO[bytes]:
        """Reads a closed file, given its row."""
        if file.parts_id is None:
            return self._read(file.location, file.size)
        return reader(JoinedReader(file.size, partial(self._part_around, file)))

    def remove(self, location: str, parts_id: str | None) -> None:
        """Removes a file's content, in short transactions that lock no run."""
        if in_database(location):
            while self._database.write(chunks.remove_some, _content(location).file_id):
                pass
        else:
            with contextlib.suppress(FileNotFoundError):
                self._remove_outside(location, in_parts=parts_id is not None)
        while parts_id and self._database.write(files.remove_some_parts, parts_id):
            pass

    def _remove_outside(self, location: str, *, in_parts: bool) -> None:
        system = self._system(location)
        if not in_parts:
            system.rm_file(location)
            return
        # Listed from the store, since a batch that never committed leaves a piece with no row.
        system.invalidate_cache(location)
        for piece in system.find(f"{location}/"):
            system.rm_file(piece)
        if location.startswith("file://"):
            system.rmdir(location)

    def _write_chunks(self, content: Content, holder: Attempt) -> ChunkWriter:
        def save(start: int, data: bytes, new: bool) -> None:
            work = chunks.add if new else chunks.replace
            holder.write(work, False, holder.id, content, start, data)

        def load(start: int) -> bytes:
            return holder.read(chunks.around, content, start)[1]

        return ChunkWriter(save, load)

    def _read(self, location: str, size: int) -> IO[bytes]:
        if in_database(location):
            return reader(JoinedReader(size, partial(self._chunk_around, _content(location))))
        try:
            return cast(IO[bytes], self._system(location).open(location, "rb"))
        except FileNotFoundError:
            raise NotFound(
                "The file is not where the worker wrote it. On several machines, "
                "App(files=…) must name storage that they all reach."
            ) from None

    def _chunk_around(self, content: Content, position: int) -> tuple[int, int, IO[bytes]]:
        start, data = self._database.read(chunks.around, content, position)
        return start, len(data), io.BytesIO(data)

    def _part_around(self, file: Any, position: int) -> tuple[int, int, IO[bytes]] | None:
        if (part := self._database.read(files.part_around, file.parts_id, position)) is None:
            return None
        return part.start, part.size, self._read(piece_of(file.location, part.piece), part.size)

    def _system(self, location: str) -> Any:
        """The app's own file system, with its credentials, if the location is of that kind."""
        if self._root is not None:
            system = _file_system(self._root)[0]
            if location.partition("://")[0] == system.unstrip_protocol("x").partition("://")[0]:
                return system
        return _file_system(location)[0]


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    # Not kept: a file system refuses to work after a fork, and fsspec keeps one per process.
    return cast(tuple[Any, str], fsspec.url_to_fs(url))


def _content(location: str) -> Content:
    from tenure._features.files.chunks import Content

    file_id, _, piece = location.removeprefix(_IN_DATABASE).partition("/")
    return Content(file_id, piece)
