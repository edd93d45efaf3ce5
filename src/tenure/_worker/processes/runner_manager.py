"""Starting a worker's runner processes, reading their messages, and ending them.

A runner is killed when one of its attempts ignores a stop for its grace, or uses too much memory.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import selectors
import signal
import socket
from collections.abc import Callable, Iterable
from typing import cast

from tenure._db.dialects.base import readable
from tenure._model.messages import Exit, RunnerMessage, StartFailed
from tenure._model.outcome import AttemptOutcome
from tenure._util import processes
from tenure._util.clock import Clock
from tenure._util.logs import log
from tenure._worker import stacks
from tenure._worker.active_attempt import BYSTANDER, ActiveAttempt, describe_exit
from tenure._worker.processes.channel import Channel
from tenure._worker.processes.fork_server import FORK_FAILED, STARTED, ForkServer
from tenure._worker.processes.pools import Pool, RunnerProcess

_SPAWN_AGAIN_AFTER = 2.0
_STACK_BEFORE_KILL = 3.0
"""An attempt is asked for its stack during these last seconds before its kill."""
EXIT_WITHIN = 3.0
"""Seconds for a runner's `atexit` handlers. Error trackers take up to two to send their reports."""


class RunnerManager:
    """A part of `ActiveAttempts`, whose lock must be held for all but `wait` and `wake`.

    Only the main thread adds and removes runners.
    """

    def __init__(
        self,
        fork_server: Callable[[], ForkServer],
        clock: Clock,
        on_message: Callable[[RunnerProcess, RunnerMessage, float], None],
        on_exit: Callable[[RunnerProcess, int | None, str, float], None],
    ) -> None:
        self._runners: dict[int, RunnerProcess] = {}
        """By token."""
        self._make_fork_server = fork_server
        self._now = clock.monotonic
        self._on_message = on_message
        self._on_exit = on_exit
        self._tokens = itertools.count(1)
        self._selector = selectors.DefaultSelector()
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._selector.register(
            self._wakeup_reader, selectors.EVENT_READ, lambda: self._wakeup_reader.recv(4096)
        )
        self._open_fork_server()

    def all(self) -> Iterable[RunnerProcess]:
        return self._runners.values()

    def wake(self) -> None:
        """Ends `wait`, from any thread."""
        with contextlib.suppress(OSError):  # a wakeup is pending already, or the worker has ended
            self._wakeup_writer.send(b".")

    def wait(self, longest: float) -> list[Callable[[], object]]:
        """Waits for input, and returns the functions that read it."""
        for runner in self.all():
            if runner.channel.backlog:
                runner.channel.flush()
                longest = 0.002
        return [key.data for key, _ in self._selector.select(longest)]

    def resize(self, pool: Pool, now: float) -> None:
        """Starts the runners that the pool lacks, and ends those that hang or are not needed."""
        if stalled := pool.stalled(now):
            pool.fault = "A runner hangs while importing the app."
            log.error("%s Replacing it.", pool.fault)
            pool.stalls += 1
            for runner in stalled:
                self.kill(runner)
        try:
            for _ in range(pool.runners_needed(now)):
                self._spawn(pool, now)
        except OSError as error:
            _try_later(pool, f"A runner could not be started: {error.strerror}.", now)
        for runner in pool.surplus(now):
            self.retire(runner, now)

    def retire(self, runner: RunnerProcess, now: float) -> None:
        """An idle runner is asked to exit, and any other is killed."""
        if runner.attempts or not runner.ready:
            self.kill(runner)
        elif not runner.closing:
            self.await_exit(runner, now)
            runner.channel.send(Exit())

    def await_exit(self, runner: RunnerProcess, now: float) -> None:
        runner.closing, runner.kill_at = True, now + EXIT_WITHIN

    def kill(self, runner: RunnerProcess, outcome: AttemptOutcome = BYSTANDER) -> None:
        """Kills the runner. `outcome` is for each attempt that had no reason of its own to stop."""
        if not runner.killed:
            now = self._now()
            for attempt in runner.attempts.values():
                attempt.before_kill(outcome, now)
            runner.closing = runner.killed = True
            runner.kill_at = now
            at_work = not all(attempt.returned for attempt in runner.attempts.values())
            self._fork_server.kill(runner.token, with_stacks=at_work)

    def close(self) -> None:
        self._fork_server.close()
        for runner in self.all():
            runner.channel.link.close()
            os.close(runner.stack_pipe)
        for ours in (self._selector, self._wakeup_reader, self._wakeup_writer):
            ours.close()

    def _spawn(self, pool: Pool, now: float) -> None:
        if self._fork_server.control.fileno() < 0:
            self._open_fork_server()
        token = next(self._tokens)
        link, stack_pipe = self._fork_server.spawn(token, pool.shared)
        runner = self._runners[token] = RunnerProcess(token, pool, Channel(link), now, stack_pipe)
        pool.runners.append(runner)
        read = functools.partial(self._read, runner)
        self._selector.register(link, selectors.EVENT_READ, read)

    def _read(self, runner: RunnerProcess) -> bool:
        """Returns whether there may be more to read."""
        if runner.token not in self._runners:
            return False
        try:
            messages = cast("list[RunnerMessage]", runner.channel.receive())
        except EOFError:
            self._stop_reading(runner)
            if not runner.closing:
                # It is dying, or has closed its end. Either way the fork server confirms its death.
                runner.closing = True
                self._fork_server.kill(runner.token)
            return False
        now = self._now()
        for message in messages:
            self._on_message(runner, message, now)
        return True

    def _stop_reading(self, runner: RunnerProcess) -> None:
        if runner.channel.link.fileno() in self._selector.get_map():
            self._selector.unregister(runner.channel.link)

    def _open_fork_server(self) -> None:
        self._fork_server = self._make_fork_server()
        self._selector.register(
            self._fork_server.control, selectors.EVENT_READ, self._read_fork_server
        )

    def _read_fork_server(self) -> None:
        try:
            event = self._fork_server.receive()
        except EOFError:
            self._lose_fork_server()
            return
        runner = self._runners[event.token]
        if event.kind == STARTED:
            runner.pid = event.value
        elif event.kind == FORK_FAILED:
            runner.killed = True
            self._remove(runner, None)
            fault = f"A runner could not be started: {os.strerror(event.value)}."
            _try_later(runner.pool, fault, self._now())
        else:
            self._remove(runner, event.value)

    def _lose_fork_server(self) -> None:
        """Removes all the runners of a dead fork server. The next `_spawn` starts a new server."""
        log.warning("The process that starts runners died, and they with it.")
        self._selector.unregister(self._fork_server.control)
        self._fork_server.close()
        for runner in self.all():
            if runner.pid is not None:
                processes.end_tree(runner.pid)
        self._fork_server.end_orphans()
        for runner in list(self.all()):
            runner.killed = True
            self._remove(runner, None)

    def _remove(self, runner: RunnerProcess, exit_code: int | None) -> None:
        """Called once the runner and its descendants are gone. Only then may its runs be ended."""
        link, now = runner.channel.link, self._now()
        runner.closing = True
        while readable(link.fileno()) and self._read(runner):
            pass  # what it sent before it died still counts
        dump = ""
        with contextlib.suppress(BlockingIOError):  # it wrote nothing
            dump = os.read(runner.stack_pipe, 1 << 20).decode(errors="replace")
        os.close(runner.stack_pipe)
        self._on_exit(runner, exit_code, dump, now)
        self._stop_reading(runner)
        link.close()
        del self._runners[runner.token]
        runner.pool.runners.remove(runner)
        if not runner.ready and not runner.killed:
            died = StartFailed(f"it {describe_exit(exit_code)}", stacks.from_dump(dump))
            cause, trace = runner.start_failure or died
            _try_later(runner.pool, f"A runner could not import the app: {cause}", now, trace)
            runner.pool.fault_is_permanent = exit_code != -signal.SIGKILL


def _try_later(pool: Pool, fault: str, now: float, trace: str = "") -> None:
    """A fault is logged when it is new, and not at every try."""
    if fault != pool.fault:
        for line in trace.splitlines():
            log.warning("%s", line)
        log.error("%s", fault)
    pool.fault, pool.fault_is_permanent = fault, False
    pool.spawn_after = now + _SPAWN_AGAIN_AFTER


def runners_to_kill(runners: Iterable[RunnerProcess], now: float) -> list[RunnerProcess]:
    """Schedules a kill for each runner with an overdue attempt, and returns those that are due."""
    due = []
    for runner in runners:
        if runner.killed:
            continue
        attempts = runner.attempts.values()
        for attempt in attempts:
            soon = now + min(_STACK_BEFORE_KILL, attempt.job.grace + 0.25)
            if attempt.returned or not attempt.overdue(soon):
                continue
            attempt.ask_for_stack(now)
            if runner.kill_at == math.inf and (cause := attempt.overdue(now)):
                _schedule_kill(runner, attempt, cause, now)
        if now >= runner.kill_at or (
            runner.kill_at < math.inf
            and attempts
            and all(not attempt.returned and attempt.overdue(now) for attempt in attempts)
        ):
            due.append(runner)
    return due


def _schedule_kill(
    runner: RunnerProcess, overdue: ActiveAttempt, cause: AttemptOutcome, now: float
) -> None:
    """The other runs of a shared runner first get one grace in which to end or yield."""
    log.warning("Run %s must be killed: %s", overdue.claim.id, cause.reason or cause.kind)
    overdue.known_outcome = overdue.known_outcome or cause
    others = [attempt for attempt in runner.attempts.values() if attempt is not overdue]
    runner.closing = True
    runner.kill_at = now + max((attempt.job.grace for attempt in others), default=0)
    for attempt in others:
        attempt.request_yield(now)


def over_memory(
    runners: Iterable[RunnerProcess],
) -> list[tuple[RunnerProcess, ActiveAttempt, AttemptOutcome]]:
    """Measuring a tree of processes is slow, so call this without the lock."""
    found = []
    for runner in runners:
        if runner.pool.shared or runner.killed:
            continue
        for attempt in list(runner.attempts.values()):
            limit = attempt.job.memory
            if limit is not None and not attempt.returned and runner.memory_used() > limit:
                message = f"The run used more than its {limit / 1e6:,.0f} MB of memory."
                found.append((runner, attempt, AttemptOutcome("failed", "memory", message)))
    return found
