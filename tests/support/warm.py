"""`Popen` and `run` for Python processes, without the second that each spends on imports.

The process is forked from a template that has imported Tenure and its libraries. It is the
caller's own child, with its own folder, environment, streams, signals and exit status.

A new interpreter is started instead:

- in a test that is marked `fresh`, because it is about start-up or what is imported when;
- with --every-database, in the crash tests, and in each test's case on SQLite or on no database;
- for a command, option or variable that only a new interpreter would heed;
- outside Linux, and outside pytest unless `allow` is called.
"""

import atexit
import contextlib
import ctypes
import inspect
import json
import os
import socket
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

import pytest

_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "COVERAGE_")
_NEED_EXEC = ("executable", "preexec_fn", "pass_fds", "shell", "gid", "gids", "uid")
_PR_SET_CHILD_SUBREAPER = 36

_first_environment = dict(os.environ)
_one_at_a_time = threading.Lock()
_allowed = False


class Popen(subprocess.Popen):
    """`preload` names more modules for the template. Each such tuple has a template of its own."""

    def __init__(self, command, *, preload=(), **options):
        self._preload = preload
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        execute = super()._execute_child
        given = inspect.signature(execute).bind(*arguments).arguments
        command = [os.fspath(word) for word in given["args"]]
        env = dict(os.environ if given["env"] is None else given["env"])
        if not _can_fork(command, env) or any(given[option] for option in _NEED_EXEC):
            return execute(*arguments)
        request = {
            "command": command,
            "cwd": os.path.abspath(given["cwd"] or "."),
            "env": {name: os.fspath(value) for name, value in env.items()},
            "new_session": given["start_new_session"],
        }
        theirs = (given["p2cread"], given["c2pwrite"], given["errwrite"])
        streams = [number if end == -1 else end for number, end in enumerate(theirs)]
        with _one_at_a_time, _adopting():
            link = _template(self._preload)
            socket.send_fds(link, [json.dumps(request).encode()], streams)
            answer = link.recv(32)
        assert answer.isdigit(), "The template process could not fork, or has ended."
        self.pid, self._child_created = int(answer), True
        ends = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        self._close_pipe_fds(*(given[end] for end in ends))


def run(command, *, input=None, capture_output=False, timeout=None, check=False, **options):
    """Like `subprocess.run`."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    if capture_output:
        options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Popen(command, **options) as process:
        try:
            output = process.communicate(input, timeout)
        finally:
            process.kill()
    done = subprocess.CompletedProcess(command, process.returncode, *output)
    if check:
        done.check_returncode()
    return done


def allow():
    global _allowed
    _allowed = sys.platform == "linux"


def pytest_configure(config):
    config.addinivalue_line("markers", "fresh: each Python process is a new interpreter")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    global _allowed
    _allowed = sys.platform == "linux" and not _wants_fresh(item)
    try:
        return (yield)
    finally:
        _allowed = False


def _wants_fresh(item):
    if item.get_closest_marker("fresh"):
        return True
    if not item.config.getoption("--every-database"):
        return False
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.path.parent.name == "crash" or parameters.get("database_kind", "sqlite") == "sqlite"


def _can_fork(command, env):
    if not _allowed or len(command) < 2 or command[0] != sys.executable:
        return False
    first = command[2] if command[1] == "-u" else command[1]
    plain = first in ("-m", "-c") or not first.startswith("-")
    return plain and _read_at_start(env) == _read_at_start(_first_environment)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


@contextlib.contextmanager
def _adopting():
    """Meanwhile, a descendant whose parent exits becomes this process's child."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@cache
def _template(preload):
    """The socket of a template process, which ends when this process does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.settimeout(None)
    script = Path(__file__).with_name("warm_template.py")
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", script, str(theirs.fileno()), *preload],
            env=_first_environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(process.kill)
    return ours
