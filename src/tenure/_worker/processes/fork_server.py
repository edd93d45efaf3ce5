"""The supervisor's side of the fork server, which `fork_loop` implements."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import traceback
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

import psutil

from tenure._util import processes
from tenure._worker.processes import fork_loop
from tenure._worker.processes.fork_loop import RECORD

_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[2]);"
    "from tenure._worker.processes.fork_loop import main; main(int(sys.argv[1]))"
)
_MYSQL = ("pymysql", "sqlalchemy.dialects.mysql", "tenure._db.dialects.mysql")
_MODULES_BY_SCHEME = {
    "postgres": ("psycopg", "sqlalchemy.dialects.postgresql", "tenure._db.dialects.postgres"),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
}
"""The driver comes first."""


class RunnerEvent(NamedTuple):
    kind: bytes
    token: int
    value: int
    """A pid for `STARTED`, an errno for `FORK_FAILED`, or an exit code for `EXITED`."""


class ForkServer:
    """It knows each runner by a token."""

    def __init__(self, *, fork: bool = False) -> None:
        """With `fork`, it shares this process's libraries, which saves memory and time.

        That is safe only while this process has one thread, and has not imported the app.
        """
        self.control, theirs = _socket_pair()
        with theirs:
            self._process = self._fork(theirs) if fork else self._execute(theirs)

    def _fork(self, theirs: socket.socket) -> psutil.Process:
        # Which driver the app needs is known for sure only once it is imported, which is too late.
        fork_loop.preload(*_modules_for(os.environ.get("TENURE_DATABASE_URL", "")))
        sys.stdout.flush()
        if pid := os.fork():
            return psutil.Process(pid)
        try:
            self.control.close()
            os.setsid()
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), 0)
            fork_loop.main(theirs.detach())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _execute(self, theirs: socket.socket) -> psutil.Process:
        return psutil.Popen(
            [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno()), json.dumps(sys.path)],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )

    def set_up(self, target: str, modules: Sequence[str], quiet: bool) -> ForkServer:
        """Names the app and more modules to preload. `quiet` sends jobs' output to stderr."""
        # If the fork server itself is killed, what its runners had started becomes ours.
        processes.adopt_orphans()
        self._not_ours = set(psutil.Process().children())
        setup = json.dumps({"target": target, "modules": modules, "quiet": quiet}).encode()
        self._send(RECORD.pack(fork_loop.SET_UP, 0, len(setup)) + setup)
        return self

    def spawn(self, token: int, shared: bool) -> tuple[socket.socket, int]:
        """Returns the runner's socket, and the pipe that gets its stacks when it dies."""
        with contextlib.ExitStack() as always, contextlib.ExitStack() as on_error:
            ours, theirs = _socket_pair()
            on_error.enter_context(ours)
            always.enter_context(theirs)
            reader, writer = os.pipe()
            always.callback(os.close, writer)
            on_error.pop_all()
            for descriptor in (reader, writer):
                os.set_blocking(descriptor, False)
            record = RECORD.pack(fork_loop.SHARED if shared else fork_loop.ISOLATED, token, 0)
            with contextlib.suppress(OSError):  # `receive` reports a dead fork server
                socket.send_fds(self.control, [record], [theirs.fileno(), writer])
        ours.setblocking(False)
        return ours, reader

    def kill(self, token: int, *, with_stacks: bool = False) -> None:
        self._send(RECORD.pack(fork_loop.KILL, token, with_stacks))

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a dead fork server
            self.control.sendall(data)

    def receive(self) -> RunnerEvent:
        """Raises `EOFError` if the fork server died."""
        try:
            data = self.control.recv(RECORD.size, socket.MSG_WAITALL)
        except OSError:
            data = b""
        if len(data) < RECORD.size:
            raise EOFError
        return RunnerEvent(*RECORD.unpack(data))

    def end_orphans(self) -> None:
        """Kills what a dead fork server's runners had started. Call `close` first."""
        while orphans := set(psutil.Process().children()) - self._not_ours:
            for orphan in orphans:
                processes.end_tree(orphan.pid)
                self._not_ours.add(orphan)
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(orphan.pid, os.WNOHANG)

    def close(self) -> None:
        # A process that the app forked at its import has a copy, so closing alone says nothing.
        with contextlib.suppress(OSError):
            self.control.shutdown(socket.SHUT_RDWR)
        self.control.close()
        try:
            self._process.wait(5)
        except psutil.TimeoutExpired:
            processes.end_tree(self._process.pid)
            self._process.wait()


def _modules_for(url: str) -> Sequence[str]:
    for scheme, modules in _MODULES_BY_SCHEME.items():
        if url.startswith(scheme) and find_spec(modules[0]):
            return modules
    return ()


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    """Both block, whatever the app gave to `socket.setdefaulttimeout`."""
    pair = socket.socketpair()
    for end in pair:
        end.settimeout(None)
    return pair
