"""The fork server: the process that forks runners, kills them, and confirms that they are gone.

It runs no job and has one thread, so it can always act: when the supervisor dies, it kills every
runner, even one that holds the GIL. It preloads libraries but not the app, so that no connection
or thread of the app's ever crosses a fork.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import math
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple, NoReturn

import psutil

from tenure._util import processes
from tenure._util.python_insides import run_exit_handlers
from tenure._worker import stacks
from tenure._worker.processes import runner

RECORD = struct.Struct("!cqq")
"""A command or an event, a runner's token, and a value."""
SET_UP, ISOLATED, SHARED, KILL = b"U", b"I", b"S", b"K"
STARTED, FORK_FAILED, EXITED = b"B", b"F", b"E"

_STACKS_WITHIN = 0.5
_PRELOAD = (
    "pydantic.config",
    "pydantic.type_adapter",
    "tenure._attempt.transactions.adapters",
    "tenure._attempt.journal.journal",
    "tenure._attempt.batches",
    "tenure._db.database",
    "tenure._api.features",
)


def preload(*more: str) -> None:
    gc.disable()  # Importing makes little garbage, and the search for it is a tenth of the time.
    try:
        for module in (*_PRELOAD, *more):
            importlib.import_module(module)
        gc.freeze()  # or the collector would make each forked process copy these pages
    finally:
        gc.enable()


def main(descriptor: int) -> NoReturn:
    # A service manager may signal the whole group. Only the supervisor acts on that. A handler,
    # unlike SIG_IGN, is not passed on to a job's subprocesses.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    processes.adopt_orphans()
    _Server(_blocking_socket(descriptor)).serve()
    os._exit(0)


def _blocking_socket(descriptor: int) -> socket.socket:
    link = socket.socket(fileno=descriptor)
    link.set_inheritable(False)
    link.setblocking(True)
    return link


class _Server:
    """The loop that runs in the fork server's own process."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._supervisor = os.getppid()
        self._target = ""
        self._tokens: dict[int, int] = {}
        """Each runner's token, by its pid."""
        self._dying: dict[int, list[psutil.Process]] = {}
        self._exit_codes: dict[int, int] = {}
        self._kill_at: dict[int, float] = {}
        """When to kill each runner that is writing its stacks, by its pid."""
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        sources = [self._control, self._wakeup_reader]
        with contextlib.suppress(OSError):  # the supervisor is gone
            # A process that the app forked may keep the dead supervisor's socket open.
            while os.getppid() == self._supervisor:
                wait = 0.005 if self._exit_codes or self._kill_at else 0.5
                ready = select.select(sources, [], [], wait)[0]
                if self._wakeup_reader in ready:
                    self._wakeup_reader.recv(4096)
                if self._control in ready and not self._handle_command():
                    break
                for pid in [pid for pid, at in self._kill_at.items() if at <= time.monotonic()]:
                    self._kill(pid)
                self._report_exits()
        # The socket closes with this object, and a killed runner's SIGCHLD may come after that.
        signal.set_wakeup_fd(-1)
        # Repeat until no child is left, not even a dead one. A runner that dies just now makes its
        # orphans our children, and an earlier list lacks those.
        while children := psutil.Process().children():
            living = processes.alive(children)
            killed = [process for child in living for process in processes.kill_tree(child.pid)]
            list(self._reap())
            if not killed and processes.alive(living):
                break  # We may not signal these.
            time.sleep(0.002)

    def _handle_command(self) -> bool:
        record, descriptors, _, _ = socket.recv_fds(self._control, RECORD.size, 2)
        if not record:
            return False
        command, token, value = RECORD.unpack(record)
        if command == SET_UP:
            self._set_up(**json.loads(self._control.recv(value, socket.MSG_WAITALL)))
        elif command == KILL:
            for pid in [pid for pid, known in self._tokens.items() if known == token]:
                (self._ask_for_stacks if value else self._kill)(pid)
        else:
            self._fork(token, command == SHARED, *descriptors)
        return True

    def _set_up(self, target: str, modules: list[str], quiet: bool) -> None:
        self._target = target
        if quiet:
            os.dup2(2, 1)
        preload(*modules)

    def _ask_for_stacks(self, pid: int) -> None:
        """Has the runner write its stacks and die. Its descendants stay frozen until killed."""
        self._dying[self._tokens[pid]] = processes.send(processes.tree(pid)[1:], signal.SIGSTOP)
        os.kill(pid, stacks.DUMP_SIGNAL)
        self._kill_at[pid] = min(
            self._kill_at.get(pid, math.inf), time.monotonic() + _STACKS_WITHIN
        )

    def _kill(self, pid: int, *others: int) -> None:
        self._kill_at.pop(pid, None)
        dying = self._dying.setdefault(self._tokens[pid], [])
        for root in (pid, *others, *(process.pid for process in processes.alive(dying))):
            dying += processes.kill_tree(root)

    def _fork(self, token: int, shared: bool, link: int, stack_pipe: int) -> None:
        parent = os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            event = RECORD.pack(FORK_FAILED, token, error.errno or 0)
        else:
            if pid == 0:
                self._become_runner(link, stack_pipe, shared, parent)
            self._tokens[pid] = token
            event = RECORD.pack(STARTED, token, pid)
        os.close(link)
        os.close(stack_pipe)
        self._control.sendall(event)

    def _reap(self) -> Iterator[tuple[int, int]]:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                yield ended[0], os.waitstatus_to_exitcode(ended[1])

    def _report_exits(self) -> None:
        for pid, code in self._reap():
            if pid in self._tokens:
                # What the runner had started is now ours, or still in its process group.
                children = psutil.Process().children()
                self._kill(pid, *(child.pid for child in children if child.pid not in self._tokens))
                self._exit_codes[self._tokens.pop(pid)] = code
        for token in list(self._exit_codes):
            if not processes.alive(self._dying[token]):
                del self._dying[token]
                self._control.sendall(RECORD.pack(EXITED, token, self._exit_codes.pop(token)))

    def _become_runner(self, link: int, stack_pipe: int, shared: bool, parent: int) -> NoReturn:
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for ours in (self._control, self._wakeup_reader, self._wakeup_writer):
                ours.close()
            os.setsid()
            processes.die_with_parent()
            os.register_at_fork(
                after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL)
            )
            if os.getppid() == parent:
                stacks.dump_on_death(stack_pipe)
                runner.serve(_blocking_socket(link), self._target, shared)
                run_exit_handlers()
                runner.flush_output()
                code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)


_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[2]);"
    "from tenure._worker.processes.fork_server import main; main(int(sys.argv[1]))"
)
_MYSQL = ("pymysql", "sqlalchemy.dialects.mysql", "tenure._db.dialects.mysql")
_MODULES_BY_SCHEME = {
    "postgres": ("psycopg", "sqlalchemy.dialects.postgresql", "tenure._db.dialects.postgres"),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
}
"""The modules to preload for each kind of database URL. The first of each is the driver."""


class RunnerEvent(NamedTuple):
    kind: bytes
    token: int
    value: int
    """A pid for `STARTED`, an errno for `FORK_FAILED`, or an exit code for `EXITED`."""


class ForkServer:
    """The supervisor's handle on the fork server. Both know each runner by a token."""

    def __init__(self, *, fork: bool = False) -> None:
        """With `fork`, it shares this process's libraries, which saves memory and time.

        That is safe only while this process has one thread, and has not imported the app.
        """
        self.control, theirs = _socket_pair()
        with theirs:
            self._process = self._fork(theirs) if fork else self._execute(theirs)

    def _fork(self, theirs: socket.socket) -> psutil.Process:
        # Which driver the app needs is known for sure only once it is imported, which is too late.
        preload(*_modules_for(os.environ.get("TENURE_DATABASE_URL", "")))
        sys.stdout.flush()
        if pid := os.fork():
            return psutil.Process(pid)
        try:
            self.control.close()
            os.setsid()
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), 0)
            main(theirs.detach())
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
        self._send(RECORD.pack(SET_UP, 0, len(setup)) + setup)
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
            record = RECORD.pack(SHARED if shared else ISOLATED, token, 0)
            with contextlib.suppress(OSError):  # `receive` reports a dead fork server
                socket.send_fds(self.control, [record], [theirs.fileno(), writer])
        ours.setblocking(False)
        return ours, reader

    def kill(self, token: int, *, with_stacks: bool = False) -> None:
        self._send(RECORD.pack(KILL, token, with_stacks))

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
        # Shut down first. A process that the app forked during its import has a copy of the socket,
        # so the fork server would not notice a mere close.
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
    """A pair of blocking sockets, whatever the app gave to `socket.setdefaulttimeout`."""
    pair = socket.socketpair()
    for end in pair:
        end.settimeout(None)
    return pair
