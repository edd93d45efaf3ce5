"""How every contestant's jobs are counted and timed: each notes its number in shared memory.

A note makes no system call and keeps the GIL, so it favours no way of running jobs.
"""

import mmap
import os
import time
from functools import cached_property
from pathlib import Path

from benchmarks.processes import wait_for


class Marks:
    def __init__(self, folder: str | Path) -> None:
        self._path = Path(folder, "marks")

    @classmethod
    def create(cls, folder: str | Path, size: int) -> "Marks":
        marks = cls(folder)
        marks._path.write_bytes(bytes(9 * size))
        return marks

    @cached_property
    def _memory(self) -> memoryview:
        with self._path.open("r+b") as file:
            return memoryview(mmap.mmap(file.fileno(), 0))

    @cached_property
    def times(self) -> memoryview:
        return self._memory[: len(self._memory) // 9 * 8].cast("d")

    @cached_property
    def counts(self) -> memoryview:
        return self._memory[len(self._memory) // 9 * 8 :]

    def note(self, number: int) -> None:
        self.times[number] = time.monotonic()
        self.counts[number] += 1

    def wait(self, start: int = 0, stop: int | None = None) -> None:
        """Until each of these has run."""
        wait_for(lambda: 0 not in self.counts[start:stop].tobytes(), "every job to run")

    def check(self, start: int = 0, stop: int | None = None) -> None:
        counts = self.counts[start:stop].tobytes()
        if counts.count(1) != len(counts):
            never, once = counts.count(0), counts.count(1)
            raise RuntimeError(f"{never} jobs never ran, and {len(counts) - never - once} reran.")

    def clear(self, start: int, stop: int) -> None:
        self.counts[start:stop] = bytes(stop - start)


marks = Marks(os.environ.get("BENCH_FOLDER", "."))
"""Those of the trial that this process belongs to."""
