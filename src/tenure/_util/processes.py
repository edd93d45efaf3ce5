"""Ending a process with everything that it started, and knowing that it has ended."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterable

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def die_with_parent() -> None:
    """On Linux, has the kernel kill this process when the thread that started it ends."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """On Linux, keeps descendants in this process's tree even if they daemonise."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def tree(pid: int, *, alone: bool = False) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root] if alone else [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> list[psutil.Process]:
    """Returns the processes that the signal reached."""
    reached = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
            reached.append(process)
    return reached


def signal_group(leader: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def kill_tree(pid: int) -> list[psutil.Process]:
    """Kills a process, its descendants and the group that it leads. Returns whom to wait for."""
    frozen: set[psutil.Process] = set()
    # Stopped first, so that none can start another between the listing and the kill.
    while new := send(set(tree(pid)) - frozen, signal.SIGSTOP):
        frozen.update(new)
    signal_group(pid, signal.SIGKILL)
    send(frozen, signal.SIGKILL)
    return [*frozen, *_kill_group(pid)]


def _kill_group(leader: int) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid and os.getpgid(pid) == leader:
                members.append(psutil.Process(pid))
    return send(members, signal.SIGKILL)


def alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def end_tree(pid: int, *, notice: float = 0.0) -> None:
    """Returns once the whole tree is gone. With `notice`, it first gets SIGTERM and that long."""
    warned = send(tree(pid), signal.SIGTERM) if notice else []
    give_up = time.monotonic() + notice
    while alive(warned) and time.monotonic() < give_up:
        time.sleep(0.01)
    # A child whose parent has exited is no longer in the tree, so take it from the earlier list.
    roots = {pid, *(process.pid for process in alive(warned))}
    dying = [process for root in roots for process in kill_tree(root)]
    while dying := alive(dying):
        time.sleep(0.005)


def resident_bytes(pid: int, *, alone: bool = False, without: Iterable[int] = ()) -> int:
    """The memory of a process and its descendants.

    `alone` skips the descendants, since finding them means reading every process on the machine.
    The processes in `without`, and their descendants, are left out.
    """
    total = 0
    for process in set(tree(pid, alone=alone)).difference(*map(tree, without)):
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total
