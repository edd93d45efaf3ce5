"""The settings that all code in a process shares, and putting them back after a run.

Modules and their globals are not among them: keeping those is why a runner is reused.
"""

from __future__ import annotations

import contextlib
import ctypes
import decimal
import faulthandler
import functools
import gc
import itertools
import locale
import logging
import os
import random
import resource
import signal
import socket
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tenure._util.python_insides import wrap_imports

_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
_STREAMS = (0, 1, 2)
_C_ENVIRONMENT: Any = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")


class _Setting(NamedTuple):
    """A group of values, each under a key."""

    name: str
    read: Callable[[], dict[Any, Any]]
    write: Callable[[Any, Any], object]
    """Takes a key, and its value or `None`. Raises if the value cannot be set."""


class ProcessState:
    """A snapshot of this process's settings. Create it, and restore it, on the main thread."""

    def __init__(self) -> None:
        self._settings = _settings()
        self._saved = self._read()
        self._folder = _open_folder()
        self._streams = {number: os.dup(number) for number in _STREAMS}
        self._idle_timers = [timer for timer in _TIMERS if not any(signal.getitimer(timer))]
        self._decimals = decimal.getcontext().copy()
        self._blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self._umask = _umask()
        self._wakeup = signal.set_wakeup_fd(-1)  # It can be read only by setting it.
        signal.set_wakeup_fd(self._wakeup)
        wrap_imports(self._keeping_changes)

    def stop_timers(self) -> None:
        for timer in self._idle_timers:
            signal.setitimer(timer, 0)
        faulthandler.cancel_dump_traceback_later()

    def restore(self) -> str | None:
        """Returns the name of what could not be put back, if anything."""
        name = "folder or standard streams"
        try:
            os.fchdir(self._folder)
            os.umask(self._umask)
            for number, copy in self._streams.items():
                os.dup2(copy, number)
            decimal.setcontext(self._decimals.copy())
            random.seed(os.urandom(16))
            for setting, saved in zip(self._settings, self._saved, strict=True):
                name = setting.name
                for key in _differing(saved, setting.read()):
                    setting.write(key, saved.get(key))
            name = "blocked signals"
            signal.set_wakeup_fd(self._wakeup)
            if signal.sigpending() - self._blocked:
                return name  # Unblocking would deliver them.
            signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)
        except Exception:
            return name
        return None

    def _read(self) -> list[dict[Any, Any]]:
        return [setting.read() for setting in self._settings]

    @contextlib.contextmanager
    def keeping_a_resource(self) -> Iterator[None]:
        """Wraps the opening of a resource, on any thread. Later runs need what it set."""
        folder, umask = os.stat("."), _umask()
        with self._keeping_changes():
            yield
        if not os.path.samestat(folder, os.stat(".")):
            os.close(self._folder)
            self._folder = _open_folder()
        if umask != _umask():
            self._umask = _umask()

    @contextlib.contextmanager
    def _keeping_changes(self) -> Iterator[None]:
        """Keeps what an import sets, such as variables from `.env`, since it will not run again."""
        before = self._try_to_read()
        try:
            yield
        finally:
            # Even a failed import may have imported other modules.
            for saved, old, new in zip(self._saved, before, self._try_to_read(), strict=False):
                for key in _differing(old, new):
                    saved[key] = _with_import(saved.get(key), old.get(key), new.get(key))

    def _try_to_read(self) -> list[dict[Any, Any]]:
        try:
            return self._read()
        except Exception:  # The run has broken something, which `restore` will report.
            return []


def _open_folder() -> int:
    return os.open(".", getattr(os, "O_PATH", os.O_RDONLY))


def _umask() -> int:
    """The umask, which can be read only by setting it."""
    os.umask(mask := os.umask(0o077))
    return mask


def _differing(one: dict[Any, Any], other: dict[Any, Any]) -> list[Any]:
    return [] if one == other else [key for key in one | other if one.get(key) != other.get(key)]


def _with_import(saved: Any, before: Any, after: Any) -> Any:
    """The value to keep when an import changed `before` to `after`, without the run's changes."""
    if before == saved:
        return after
    if not isinstance(saved, list):
        return saved
    kept = [item for item in after if item in saved or item not in before]
    return kept + [item for item in saved if item not in before and item not in kept]


def _settings() -> list[_Setting]:
    """In the order in which they are restored."""
    limits = {getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}
    streams = [stream for stream in (sys.stdout, sys.stderr) if hasattr(stream, "reconfigure")]
    root = logging.getLogger()
    settings = [
        _single("user, groups or root folder", _identity, _refuse),
        _Setting("signal handlers", _each(signal.getsignal, signal.valid_signals()), signal.signal),
        _Setting("resource limits", _each(resource.getrlimit, limits), resource.setrlimit),
        _single(
            "priority",
            functools.partial(os.getpriority, os.PRIO_PROCESS, 0),
            functools.partial(os.setpriority, os.PRIO_PROCESS, 0),
        ),
        _attributes(sys, "stdin", "stdout", "stderr", "excepthook", "unraisablehook"),
        _attributes(os, "environ"),
        _attributes(threading, "excepthook"),
        _attributes(tempfile, "tempdir"),
        _attributes(warnings, "showwarning"),
        # After `sys.stdout`: a wrapper that a run put there closes the stream when it is dropped.
        _Setting("standard streams", _each(_stream_options, streams), _set_stream_options),
        _Setting("environment", _environment, _set_variable),
        _single("locale", _locale, functools.partial(locale.setlocale, locale.LC_ALL)),
        _list(sys, "path"),
        _list(sys, "argv"),
        _list(root, "handlers"),
        _list(root, "filters"),
        _single("log level", lambda: root.level, root.setLevel),
        _single("log level", lambda: root.manager.disable, logging.disable),
        _single("warning filters", lambda: list(warnings.filters), _set_warning_filters),
        _single("socket timeout", socket.getdefaulttimeout, socket.setdefaulttimeout),
        _single("recursion limit", sys.getrecursionlimit, sys.setrecursionlimit),
        _single("switch interval", sys.getswitchinterval, sys.setswitchinterval),
        _single("digit limit", sys.get_int_max_str_digits, sys.set_int_max_str_digits),
        _single("garbage collector", gc.isenabled, lambda on: gc.enable() if on else gc.disable()),
        _single("garbage collector", gc.get_threshold, lambda each: gc.set_threshold(*each)),
    ]
    if sys.platform == "linux":
        settings.append(_Setting("CPUs", _each(os.sched_getaffinity, [0]), os.sched_setaffinity))
    return settings


def _single(name: str, read: Callable[[], Any], write: Callable[[Any], object]) -> _Setting:
    return _Setting(name, lambda: {name: read()}, lambda _, value: write(value))


def _each(read: Callable[[Any], Any], keys: Iterable[Any]) -> Callable[[], dict[Any, Any]]:
    keys = list(keys)
    return lambda: dict(zip(keys, map(read, keys), strict=True))


def _attributes(owner: object, *names: str) -> _Setting:
    read = _each(functools.partial(getattr, owner), names)
    return _Setting(", ".join(names), read, functools.partial(setattr, owner))


def _list(owner: object, name: str) -> _Setting:
    def write(items: list[Any]) -> None:
        getattr(owner, name)[:] = items

    return _single(name, lambda: list(getattr(owner, name)), write)


def _identity() -> tuple[object, ...]:
    root = os.stat("/")
    ids = (os.getuid(), os.geteuid(), os.getgid(), os.getegid(), os.getgroups())
    return (*ids, root.st_dev, root.st_ino)


def _refuse(_: object) -> None:
    raise PermissionError


def _locale() -> str:
    return locale.setlocale(locale.LC_ALL)


def _stream_options(stream: Any) -> tuple[bool, str, str, bool]:
    return stream.closed, stream.encoding, stream.errors, stream.line_buffering


def _set_stream_options(stream: Any, options: tuple[bool, str, str, bool]) -> None:
    """Raises if the stream has been closed."""
    _, encoding, errors, line_buffering = options
    stream.reconfigure(encoding=encoding, errors=errors, line_buffering=line_buffering)


def _environment() -> dict[bytes, bytes]:
    """The C library's environment, which subprocesses inherit. `os.environ` misses `putenv`."""
    entries = itertools.takewhile(bool, _C_ENVIRONMENT) if _C_ENVIRONMENT else ()
    return dict(entry.partition(b"=")[::2] for entry in entries)


def _set_variable(name: bytes, value: bytes | None) -> None:
    if value is None:
        os.environb.pop(name, None)
        os.unsetenv(name)
    else:
        os.environb[name] = value
    if name == b"TZ":
        time.tzset()


def _set_warning_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()  # This also makes Python forget what the run's filters decided.
    warnings.filters.extend(filters)  # type: ignore[attr-defined]
