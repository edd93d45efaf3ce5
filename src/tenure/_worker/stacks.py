"""Where a run was when its runner was killed or crashed.

A runner describes an attempt's stack when it is asked. One that holds the GIL or has crashed
cannot, so `faulthandler` also writes every thread's stack to a pipe as the process dies.
"""

from __future__ import annotations

import faulthandler
import inspect
import os
import re
import signal
import threading
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from tenure import errors
from tenure._util.python_insides import thread_frames
from tenure._util.text import cleaned, masked

DUMP_SIGNAL: int = getattr(signal, "SIGRTMAX", signal.SIGUSR2)
"""Ends a runner, after it has written its stacks."""

_TENURE = os.path.dirname(errors.__file__) + os.sep
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_LIMIT = 16_000

Stack = list[traceback.FrameSummary]
"""The outermost call comes first."""


def dump_on_death(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    faulthandler.enable(descriptor)
    # Chained to the default action, so the job never goes on after an interrupted system call.
    faulthandler.register(DUMP_SIGNAL, descriptor, chain=True)


def of_thread(thread_id: int | None) -> str:
    frame = thread_frames().get(thread_id or 0)
    return "" if frame is None else _describe([traceback.extract_stack(frame)])


def of_coroutine(coroutine: Any) -> str:
    """Follows what it awaits. If it is running, and so blocks its loop, follows that thread."""
    if coroutine.cr_running:
        for thread_id, top in thread_frames().items():
            if any(frame is coroutine.cr_frame for frame, _ in traceback.walk_stack(top)):
                return of_thread(thread_id)
    frames: list[tuple[FrameType, int]] = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = coroutine.cr_await
    return _describe([traceback.StackSummary.extract(frames)])


def from_dump(dump: str, only_in: Callable[..., Any] | None = None, besides: str = "") -> str:
    """Formats the threads of a `faulthandler` dump, after `besides`, a stack that is known.

    With `only_in`, it keeps only the threads that have a frame in that function's file.
    """
    stacks = [
        [traceback.FrameSummary(file, int(line), name) for file, line, name in reversed(frames)]
        for frames in map(_FRAME.findall, dump.split("\n\n"))
    ]
    if only_in is not None:
        code = getattr(inspect.unwrap(only_in), "__code__", None)
        file = code and code.co_filename
        stacks = [stack for stack in stacks if any(frame.filename == file for frame in stack)]
    return _describe(stacks, besides)


def _describe(stacks: Iterable[Stack], besides: str = "") -> str:
    texts = ("".join(traceback.format_list(_from_users_code(stack))) for stack in stacks)
    headed = (masked(f"Stack (most recent call last):\n{text}") for text in texts if text)
    return cleaned("".join(dict.fromkeys([besides, *headed])), _LIMIT)


def _from_users_code(stack: Stack) -> Stack:
    """Drops the calls that led to the application's code, and so all of Tenure's idle threads."""
    library = (_TENURE, os.path.dirname(threading.__file__) + os.sep, "<")
    # A runner's stack begins with that of the command which it was forked from.
    served = [n for n, frame in enumerate(stack) if frame.filename.startswith(f"{_TENURE}_worker")]
    for index in range(served[-1] if served else 0, len(stack)):
        file = stack[index].filename
        if not file.startswith(library) or ("-packages" in file and not file.startswith(_TENURE)):
            return stack[index:]
    return []
