"""Where result files are kept: in the database, or in any file system that fsspec knows.

Every byte of a result file goes in through `Files.write`, and comes out through `Files.open`.
"""

from __future__ import annotations

import contextlib
import io
import os
import shutil
from collections.abc import Callable
from functools import partial
from typing import IO, TYPE_CHECKING, Any, cast

from tenure._db.database import Database
from tenure._db.payloads import Cipher
from tenure._features.files import files
from tenure._features.files.streams import (
    CHUNK,
    ChunkWriter,
    SealedWriter,
    Section,
    joined,
    sealed_with,
    unsealed,
)
from tenure._runs.runtime import Runtime
from tenure._util.text import digest
from tenure.errors import Misuse, NotFound

if TYPE_CHECKING:
    from tenure._attempt.attempt import Attempt

DATABASE_LIMIT = 1_000_000_000
"""The most bytes in one file that is stored in the database."""


_DRAFT = ".rekey"
"""The suffix of the copy that `rekey` writes to replace a file. If killed, it leaves the copy."""


def in_database(location: str) -> bool:
    return location.startswith(files.IN_DATABASE)


def require_room(name: str, location: str, size: int) -> None:
    if size > DATABASE_LIMIT and in_database(location):
        raise Misuse(
            f"The file {name!r} would be larger than 1 GB, the limit for a file in the database. "
            "For larger files, name a folder or an object store with App(files=…)."
        )


def piece_of(location: str, piece: str) -> str:
    """The location of one piece of a file that is written in parts."""
    return f"{location}/{piece}"


def files_of(runtime: Runtime) -> Files:
    database = runtime.database
    path = getattr(database.dialect, "path", None)
    # SQLite has one writer, whom a large file would keep from all other work.
    default = f"{path}-files" if path else None
    return Files(
        database, runtime.files_root or default, runtime.folder, database.keyring.for_files
    )


def remove_content(runtime: Runtime, file: Any) -> None:
    """Removes a file's bytes, given its row."""
    files_of(runtime).remove(file.location, file.parts_id)


class Files:
    """A file's location is made of ids alone, so a user's file name never becomes a path."""

    def __init__(
        self,
        database: Database,
        root: str | None,
        folder: str,
        cipher: Callable[[], Cipher | None] = lambda: None,
    ) -> None:
        """With no `root`, new files go to the database. A relative one starts from `folder`."""
        self._database = database
        self._cipher = cipher
        path = (root or "").removeprefix("file://")
        local = "://" not in path and not path.startswith("~")
        self._root = os.path.join(folder, path) if root and local else root

    def locate(self, run_id: str, file_id: str) -> str:
        """A URL without credentials, which any process can store and find again."""
        if self._root is None:
            return f"{files.IN_DATABASE}{file_id}"
        system, path = _file_system(self._root)
        # A digest, since the file may pass to a resumed run and outlive the erasure of this one.
        return str(system.unstrip_protocol(f"{path.rstrip('/')}/{digest(run_id)[:8]}-{file_id}"))

    def write(self, location: str, holder: Attempt) -> IO[bytes]:
        """Begins a file or a piece. Finish it with `close`, or give it up with its own `close`."""
        if not in_database(location):
            return self._write_outside(location)
        writer = ChunkWriter(
            save=lambda *chunk: holder.write(files.save_chunk, False, holder.id, location, *chunk),
            load=lambda start: holder.read(files.chunk_around, location, start)[1],
        )
        return cast(IO[bytes], writer)

    def reseal(self, location: str, size: int, head: bytes) -> bool:
        """Rewrites content outside the database, unless all its chunks begin with `head`."""
        cipher = self._cipher()
        assert cipher is not None
        system = self._system(location)
        with system.open(location, "rb") as stored:
            if sealed_with(cipher, stored, size, head):
                return False
        draft = location + _DRAFT
        try:
            with self._read(location, size) as source, self._write_outside(draft) as target:
                shutil.copyfileobj(source, target, CHUNK)
                self.close(target, draft)
            system.invalidate_cache(location)
            system.info(location)  # A file that was purged meanwhile must not come back.
            system.mv(draft, location)
        except Exception:
            with contextlib.suppress(FileNotFoundError):
                system.rm_file(draft)
            raise
        return True

    def _write_outside(self, location: str) -> IO[bytes]:
        system, cipher = self._system(location), self._cipher()
        try:
            target = system.open(location, "wb")
        except FileNotFoundError:
            # Only after a failure, since on an object store `makedirs` would create the bucket.
            system.makedirs(location.rpartition("/")[0], exist_ok=True)
            target = system.open(location, "wb")
        if cipher is not None:
            target = SealedWriter(cipher, target, partial(system.cat_file, location))
        return cast(IO[bytes], target)

    def close(self, file: Any, location: str) -> int:
        """Makes the file last through a power cut, and returns its size."""
        with file:
            if isinstance(file, ChunkWriter):
                file.save()
            if location.startswith("file://"):
                file.flush()
                os.fsync(file.fileno())
        if isinstance(file, ChunkWriter):
            return file.size
        return int(self._system(location).size(location))

    def open(self, file: Any) -> IO[bytes]:
        """Reads a closed file, given its row."""
        if file.parts_id is None:
            return self._read(file.location, file.size)
        return joined(file.size, partial(self._part_around, file))

    def remove(self, location: str, parts_id: str | None) -> None:
        """Removes a file's content, in short transactions that lock no run."""
        if in_database(location):
            while self._database.write(files.remove_some_chunks, location):
                pass
        else:
            with contextlib.suppress(FileNotFoundError):
                self._remove_outside(location, in_parts=parts_id is not None)
        while parts_id and self._database.write(files.remove_some_parts, parts_id):
            pass

    def _remove_outside(self, location: str, *, in_parts: bool) -> None:
        system = self._system(location)
        if not in_parts:
            with contextlib.suppress(FileNotFoundError):
                system.rm_file(location + _DRAFT)
            system.rm_file(location)
            return
        # Listed from the store, since a batch that never committed leaves a piece with no row.
        system.invalidate_cache(location)
        for piece in system.find(f"{location}/"):
            system.rm_file(piece)
        if location.startswith("file://"):
            system.rmdir(location)

    def _read(self, location: str, size: int) -> IO[bytes]:
        if in_database(location):
            return joined(size, partial(self._chunk_around, location))
        cipher = self._cipher()
        try:
            source: IO[bytes] = self._system(location).open(location, "rb")
        except FileNotFoundError:
            raise NotFound(
                "The file is not where the worker wrote it. On several machines, "
                "App(files=…) must name storage that they all reach."
            ) from None
        return source if cipher is None else unsealed(cipher, source, size)

    def _chunk_around(self, location: str, position: int) -> Section:
        start, data = self._database.read(files.chunk_around, location, position)
        return start, len(data), io.BytesIO(data)

    def _part_around(self, file: Any, position: int) -> Section | None:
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

    # Not cached here: a file system fails after a fork, and fsspec caches one for each process.
    return cast(tuple[Any, str], fsspec.url_to_fs(url))
