"""The threads and processes that a job leaves behind in an isolated runner."""

from __future__ import annotations

import contextlib
import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from tenure._util.python_insides import is_idle_in_pool

_MANY_ZOMBIES = 10
_REAP_EVERY = 0.5


class Leftover(NamedTuple):
    description: str
    """It completes the sentence "The run left …"."""
    ignored_stop: bool
    """It was working for a run that had to stop, so it gets no time for an orderly exit."""


class Leftovers:
    """Created once the app is imported: what runs by then belongs to the app."""

    def __init__(self) -> None:
        self._own_threads = set(threading.enumerate())
        self._earlier_threads: set[threading.Thread] = set()
        self._had_children = _has_children()
        self.own_children: set[psutil.Process] = set()
        """The subprocesses that resources have started."""

    def find(self, *, stopped: bool) -> Leftover | None:
        """Finds what must not last into the next run. `stopped` is true if the last had to stop.

        Libraries start daemon threads and pools on first use, and keep them. After a normal end
        those may stay.
        """
        found = None
        earlier = self._earlier_threads
        self._earlier_threads = set(threading.enumerate()) - self._own_threads
        for thread in self._earlier_threads:
            if thread.name.startswith("tenure-") or is_idle_in_pool(thread):
                continue
            if stopped or not thread.daemon:
                # A daemon thread from an earlier run may be working for this run, but may also be
                # sending error reports. So it gets an orderly exit.
                doubtful = thread.daemon and thread in earlier
                found = Leftover(f"the thread {thread.name!r} running", stopped and not doubtful)
                if found.ignored_stop:
                    return found
        if not self._had_children and _has_children() and _children() - self.own_children:
            return Leftover("a subprocess running", stopped)
        return found

    @contextlib.contextmanager
    def allowing_new_threads(self) -> Iterator[None]:
        """Threads that begin during the block are the app's own, such as a log handler's."""
        before = set(threading.enumerate())
        yield
        self._own_threads |= set(threading.enumerate()) - before

    @contextlib.contextmanager
    def allowing_new_children(self) -> Iterator[None]:
        """Subprocesses that begin during the block are the app's own, unless the block raises."""
        before = _children()
        yield
        self.own_children |= _children() - before


def _children() -> set[psutil.Process]:
    return set(psutil.Process().children())


def _has_children() -> bool:
    if not hasattr(os, "waitid"):
        return bool(_children())
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class OrphanReaper:
    """Collects the orphans that this process has adopted, once they have ended.

    The kernel does not tell them from the app's own children, whose exit status must be left for
    the app to read.
    """

    def __init__(self, *, runs_jobs: bool) -> None:
        """A supervisor runs no jobs, so nearly all its zombies are orphans, and it reaps sooner."""
        self._left_for_app = {p.pid for p in _children()} if _has_children() else set()
        self._seen: set[int] = set()
        self._has_forked = False
        self._search_from = _MANY_ZOMBIES if runs_jobs else 1
        self._next_at = 0.0
        if runs_jobs:
            os.register_at_fork(before=lambda: setattr(self, "_has_forked", True))
        elif len(self._left_for_app) > 1:
            # Besides the fork server, there may be children of a container's entry script.
            self._left_for_app &= _pids_of_process_objects()

    def reap(self) -> None:
        """Does nothing if the last call was less than `_REAP_EVERY` seconds ago."""
        if time.monotonic() < self._next_at:
            return
        self._next_at = time.monotonic() + _REAP_EVERY
        zombies = _zombies() - self._left_for_app
        # A process that we started is in our session, or leads its own. Any other is an orphan.
        orphans = {pid for pid in zombies if _session(pid) not in (pid, os.getsid(0))}
        lasting, self._seen = (zombies - orphans) & self._seen, zombies
        # The child of a bare `os.fork` has no `Popen` object, so it would pass for an orphan.
        if len(lasting) >= self._search_from and not self._has_forked:
            self._left_for_app |= lasting & _pids_of_process_objects()
            orphans |= lasting - self._left_for_app
        for pid in orphans:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


def _zombies() -> set[int]:
    found: set[int] = set()
    with contextlib.suppress(ChildProcessError):
        # Only Linux has orphans to adopt. The peek is far cheaper than a list of children.
        if sys.platform == "linux" and os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for child in _children():
                with contextlib.suppress(psutil.Error):
                    if child.status() == psutil.STATUS_ZOMBIE:
                        found.add(child.pid)
    return found


def _session(pid: int) -> int:
    try:
        return os.getsid(pid)
    except ProcessLookupError:
        return pid


def _pids_of_process_objects() -> set[int]:
    """`multiprocessing` and its relatives also call their class `Popen`."""
    return {
        getattr(each, "pid", 0)
        for each in gc.get_objects()
        if type(each).__name__ == "Popen" or issubclass(type(each), subprocess.Popen)
    }
