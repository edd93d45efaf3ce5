"""Huey on SQLite, in WAL mode.

By default Huey leaves `synchronous` to the SQLite build, as Tenure does; that is usually FULL, and
`fsync=True` makes sure. Huey deletes a job as it takes it, so it has no end to record.
"""

import sys

from huey import SqliteHuey

from benchmarks import timing
from benchmarks.marks import marks

huey = SqliteHuey(filename="huey.db", fsync=True, results=False)
# One thread: each dequeue locks the whole database, so more workers only wait for each other.
WORKER = [sys.executable, "-m", "huey.bin.huey_consumer", f"{__name__}.huey"]
WORKER += ["--workers=1", "--no-periodic", "--quiet"]


@huey.task()
def empty(number: int) -> None:
    marks.note(number)


def drain(size: int) -> float:
    filler = SqliteHuey(filename="huey.db", fsync=False)  # Filling the queue is not timed.
    for number in range(size):
        filler.storage.enqueue(huey.serialize_task(empty.s(number)))
    filler.storage.close()
    return timing.drain(size, WORKER, lambda: not huey.pending_count())
