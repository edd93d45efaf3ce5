"""Ids for runs, files and locks."""

import os
import threading
import time

from tenure._util.text import digest

ID_PATTERN = "[0-9a-f]{26}"
BEFORE_ALL_IDS = "0" * 26

_id_lock = threading.Lock()
_last_id_time = 0


def new_ids(count: int) -> list[str]:
    """Ids that sort by creation, so that inserts append to the index and lists sort by it."""
    global _last_id_time
    with _id_lock:
        first = max(time.time_ns() // 1000, _last_id_time + 1)
        _last_id_time = first + count
    tail = os.urandom(6).hex()
    return [f"{moment:014x}{tail}" for moment in range(first, first + count)]


def time_of(id: str) -> int:
    """When the id was made, in microseconds."""
    return int(id[:14], 16)


def first_id_at(moment: int) -> str:
    """Sorts before the ids that are made from this microsecond on, and after all earlier ones."""
    return f"{min(max(moment, 0), 16**14 - 1):014x}"


def lineage_of(run_id: str, stored: str | None) -> str:
    """What a run's effect keys are made from.

    It is a digest, since a run that resumes this one stores it, and this one may be erased.
    """
    return stored or digest(run_id)


def _renew_id_lock() -> None:
    global _id_lock
    _id_lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_id_lock)
