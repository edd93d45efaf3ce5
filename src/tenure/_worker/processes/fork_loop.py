"""The process that forks runners, kills them, and confirms that their whole tree is gone.

It runs no job and has one thread, so it can always act: when the supervisor dies, it kills every
runner, even one that holds the GIL. It preloads libraries but not the app, so that no connection
or thread of the app's ever crosses a fork.
"""

from __future__ import annotations

import atexit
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
import time
import traceback
from collections.abc import Iterator
from typing import NoReturn

import psutil

from tenure._util import processes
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
    "tenure._attempt.transactions.engine_adapter",
    "tenure._attempt.journal.journal",
    "tenure._attempt.batches",
    "tenure._db.database",
)


def preload(*more: str) -> None:
    for module in (*_PRELOAD, *more):
        importlib.import_module(module)
    gc.freeze()  # or the collector would make each forked process copy these pages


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
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._supervisor = os.getppid()
        self._target = ""
        self._tokens: dict[int, int] = {}
        """Of the runners, by pid."""
        self._dying: dict[int, list[psutil.Process]] = {}
        self._exit_codes: dict[int, int] = {}
        self._kill_at: dict[int, float] = {}
        """By pid: the runners that are writing their stacks."""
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
        while children := processes.alive(psutil.Process().children()):
            if not [process for child in children for process in processes.kill_tree(child.pid)]:
                break
        list(self._reap())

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
        """The signal ends the runner. Its descendants are frozen until they can follow."""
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
                atexit._run_exitfuncs()
                runner.flush_output()
                code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
