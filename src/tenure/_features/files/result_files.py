"""A result file, which becomes visible only when its holder closes it whole.

A replay opens the file again, but skips the batches and steps that are recorded, so the new file
would lack what they wrote. If an earlier attempt closed the file, that version is kept in place of
the new one. If none did, the run fails.
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import sys
import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any

from tenure._attempt.attempt import Attempt, Extension, inside
from tenure._features.files import files
from tenure._features.files.storage import files_of, in_database, remove_content, require_room
from tenure._model.ids import new_ids
from tenure._model.outcome import AttemptOutcome
from tenure._runs import records
from tenure._util.text import checked

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from tenure._attempt.async_attempt import AsyncAttempt
    from tenure._attempt.journal.journal import Journal


class JobFile(io.BufferedIOBase):
    """A file as `ctx.file` or `batch.file` gives it to a job."""

    name: str

    def writable(self) -> bool:
        return True

    def finish(self, *, whole: bool) -> None:
        """Closes the file. `whole` is false if an error ends its block."""
        super().close()

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError(f"The file {self.name!r} is closed.")

    def __del__(self) -> None:
        """Does not close the file.

        Closing would publish a file that the job has abandoned. It would also make a wrapper that
        is collected at the same time skip its flush.
        """


class OpenFiles(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self.files: dict[str, ResultFile] = {}
        """By id."""


def remove_replaced_versions(attempt: Attempt, name: str) -> None:
    """Removes old versions of a file, which would pile up in a run that keeps restarting."""
    if attempt.claim.lineage is None:
        return
    versions = attempt.read(files.versions, attempt.run_id, name)
    closed = [row for row in versions if row.closed_at and row.loop_hash is None]
    latest = max(closed, key=lambda row: (row.closed_at, row.id), default=None)
    # The run that this one resumes still shows the versions that it closed itself.
    needed = {
        row.location  # The rows of several loops share one.
        for row in closed
        if row is latest or row.first_step is not None or row.closed_at <= attempt.claim.created_at
    }
    for row in closed:
        if row.location not in needed:
            with contextlib.suppress(OSError):  # Its row stays, so it is tried again.
                attempt.persist(partial(remove_content, attempt.runtime, row))
                attempt.persist(partial(attempt.database.write_one, files.forget, row.id))


class ResultFile(JobFile):
    id: str

    def __init__(self, attempt: Attempt, journal: Journal, name: str) -> None:
        attempt.refuse_in_transaction("Opening a file")
        attempt.observer.before_outside("ctx.file")
        attempt.raise_if_due(soft=False)
        self.name = checked(name, "A file's name")
        self._attempt = attempt
        self._journal = journal
        self._store = files_of(attempt.runtime)
        self._handling = sys.exception()
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._steps_around = set(journal.under_way)
        self._first_step: str | None = None
        """The first step or effect in which the file was written."""
        self._first_step_saved = False
        self._skipped_loops: list[str] = []
        replaying = attempt.claim.attempt > 1 or attempt.claim.lineage is not None
        open_here = set(OpenFiles.of(attempt).files)
        self._earlier = attempt.read(files.versions, attempt.run_id, name) if replaying else ()
        self._recorded_steps = self._steps_that_wrote_earlier()
        (self.id,) = new_ids(1)
        self._location = self._store.locate(attempt.run_id, self.id)
        row = {"id": self.id, "name": self.name, "location": self._location}
        attempt.write(files.add, False, attempt.id, row)
        self._file = attempt.blocking(self._store.write, self._location, attempt)
        OpenFiles.of(attempt).files[self.id] = self
        # The fence has just passed, so no later holder made any of these rows.
        for earlier in self._earlier:
            unfinished = earlier.closed_at is None and earlier.parts_id is None
            if unfinished and earlier.id not in open_here and in_database(earlier.location):
                self._remove(earlier.id, earlier.location, keep_row=earlier.first_step is not None)
        remove_replaced_versions(attempt, name)

    def write(self, data: ReadableBuffer, /) -> int:
        with self._lock:
            self._require_open()
            try:
                require_room(self.name, self._location, self.tell() + memoryview(data).nbytes)
                self._note_first_step()
                return self._file.write(data)
            except BaseException as error:
                self._failure = error
                raise

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        with self._lock:
            return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        # A wrapper, such as a text file or a zip, also closes us while an exception unwinds it.
        self.finish(whole=sys.exception() in (None, self._handling))

    def finish(self, *, whole: bool) -> None:
        if self.closed:
            return
        super().finish(whole=whole)
        attempt = self._attempt
        del OpenFiles.of(attempt).files[self.id]
        try:
            if not whole or attempt.over:
                return
            if self._failure is not None:
                raise self._failure  # A wrapper closes us even if its last flush has failed.
            attempt.refuse_in_transaction("Closing a file")
            self._save_first_step()
            if self._earlier_version_stays():
                self._locked(self._file.close)
                self._remove(self.id, self._location)
            else:
                size = self._locked(lambda: self._store.close(self._file, self._location))
                attempt.write(files.close, False, attempt.id, self.id, size)
        finally:
            if not self._file.closed:
                self._locked(self._file.close)

    def _locked(self, function: Callable[[], Any]) -> Any:
        def call() -> Any:
            with self._lock:
                return function()

        return self._attempt.blocking(call)

    # Replays

    def _remove(self, file_id: str, location: str, *, keep_row: bool = False) -> None:
        """Removes an unused copy, since otherwise each attempt would leave one until the purge."""
        attempt = self._attempt
        attempt.persist(lambda: self._store.remove(location, None))
        if not keep_row:
            attempt.persist(lambda: attempt.database.write_one(files.forget, file_id))

    def loop_skips(self, loop: str) -> None:
        """Called when a loop passes over committed batches while this file is open."""
        self._skipped_loops.append(loop)
        self._require_closed_after_loops()

    def _require_closed_after_loops(self) -> None:
        # A wrapper may have held back what those batches wrote, so we must assume that they wrote.
        attempt = self._attempt
        if not attempt.read(files.closed_since, attempt.run_id, self.name, self._skipped_loops):
            raise self._half_written(f"the loop {self._skipped_loops[-1]!r:.200}")

    def _earlier_version_stays(self) -> bool:
        """Whether to keep an earlier attempt's file, because this one may lack skipped work."""
        if self._skipped_loops:
            self._require_closed_after_loops()  # again, since a loop may have gone on
            return True
        closed = [row for row in self._earlier if row.closed_at is not None]
        if skipped := sorted(filter(self._journal.holds, self._recorded_steps)):
            if not any(row.first_step in skipped for row in closed):
                raise self._half_written(f"the step {skipped[0]!r:.200}")
            return True
        # If the replay has not caught up, an earlier attempt got past here and wrote it all.
        journal, in_a_step = self._journal, bool(self._steps_around and inside.get())
        return bool(closed) and not in_a_step and not journal.caught_up and journal.only_repeating

    def _half_written(self, work: str) -> BaseException:
        message = (
            f"The file {self.name!r} was open across {work} when an earlier attempt ended. What "
            "was written there is lost, and that work is not done again. Write the file with "
            "batch.file(name), which commits with each batch, or open it after that work."
        )
        return self._attempt.abort(AttemptOutcome("failed", "misuse", message))

    def _steps_that_wrote_earlier(self) -> list[str]:
        """The recorded steps that wrote to this file, and that this attempt has yet to reach."""
        attempt = self._attempt
        names = {row.first_step for row in self._earlier if row.first_step is not None}
        ahead = (name for name in names if not self._journal.holds(name))
        found = ((name, attempt.read(records.find, attempt.run_id, name)) for name in ahead)
        return [name for name, record in found if record is not None and record.state == "done"]

    def _note_first_step(self) -> None:
        if self._first_step is None and self._journal.under_way and inside.get():
            self._first_step = min(self._journal.under_way - self._steps_around, default=None)
        self._save_first_step()

    def _save_first_step(self) -> None:
        attempt = self._attempt
        if self._first_step is not None and not self._first_step_saved and attempt.can_write:
            attempt.write(files.change, False, attempt.id, self.id, first_step=self._first_step)
            self._first_step_saved = True


class AsyncFile:
    """Either kind of file, for an async job. It is opened when it is first awaited."""

    _file: JobFile

    def __init__(self, attempt: AsyncAttempt, name: str, open_file: Callable[[], JobFile]) -> None:
        self.name = name
        self._attempt = attempt
        self._open_file = open_file
        self._opening = asyncio.Lock()

    async def write(self, data: bytes, /) -> int:
        await self  # opens it, if need be
        return await self._attempt.spawn(self._attempt.blocking, self._file.write, data)

    async def tell(self) -> int:
        await self
        return self._file.tell()

    async def close(self) -> None:
        await self
        await self.__aexit__(None)

    def __await__(self) -> Generator[Any, None, AsyncFile]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncFile:
        async with self._opening:
            if "_file" not in vars(self):
                self._file = await self._attempt.spawn(self._open_file)
        return self

    async def __aexit__(self, problem: object, *_: object) -> None:
        await self._attempt.spawn(lambda: self._file.finish(whole=problem is None))
