"""A runner: the process that calls jobs. It reports to the supervisor, which records the ends."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import gc
import io
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from tenure._api.app import App
from tenure._api.executor import Executor
from tenure._api.loading import load_app
from tenure._attempt import error_reports
from tenure._attempt.attempt import Attempt
from tenure._features import resources
from tenure._model import messages
from tenure._model.attempts import AttemptId, Claim
from tenure._model.hidden_runs import HOOK_KINDS
from tenure._model.messages import Completed, Ended, RunnerMessage, Success
from tenure._model.outcome import AttemptOutcome
from tenure._runs.runtime import runtime_of
from tenure._util.logs import log, warn_sparingly
from tenure._util.processes import adopt_orphans, resident_bytes
from tenure._util.text import cleaned, masked
from tenure._worker import logs, stacks
from tenure._worker.processes.channel import Channel
from tenure._worker.processes.leftovers import Leftover, Leftovers, OrphanReaper
from tenure._worker.processes.process_state import ProcessState

T = TypeVar("T")

_TICK = 0.05
_LOG_WITHIN = 1.0
_STOPPED = ("cancelled", "timed_out", "yielded", "interrupted", "review", "waiting", "restarted")
_UNKNOWN_JOB = AttemptOutcome(
    "later", None, "The worker's code no longer has this job.", delay=10.0
)


class Threads:
    """Threads for shared runs. A run that blocks gets its own, and quick runs share one.

    While work is queued, exactly one more thread is being started or woken for it.
    """

    def __init__(self, work: Callable[[Attempt], None]) -> None:
        self._work = work
        self._queue: deque[Attempt] = deque()
        self._lock = threading.Lock()
        self._idle: list[threading.Lock] = []
        self._starting = False

    def submit(self, attempts: list[Attempt]) -> None:
        self._queue.extend(attempts)
        self.add_thread()

    def add_thread(self) -> None:
        with self._lock:
            if self._starting or not self._queue:
                return
            self._starting = True
            if self._idle:
                self._idle.pop().release()
                return
        try:
            threading.Thread(target=self._run, name="tenure-shared", daemon=True).start()
        except RuntimeError:
            self._starting = False  # the next call tries again
            warn_sparingly("No more threads can be started, so shared runs wait for one.")

    def _run(self) -> None:
        wakeup = threading.Lock()
        wakeup.acquire()
        while True:
            self._starting = False
            with _fatal_on_error():
                self._drain()
            with self._lock:
                self._idle.append(wakeup)
            # Work that was queued since `_drain` returned has asked for a thread of its own.
            wakeup.acquire()

    def _drain(self) -> None:
        while True:
            try:
                attempt = self._queue.popleft()
            except IndexError:
                return
            if not self._starting and self._queue:
                self.add_thread()
            self._work(attempt)


def serve(link: socket.socket, target: str, shared: bool) -> None:
    channel = Channel(link)
    try:
        _write_whole_lines()
        app = load_app(target)
        logs.configure()
        logs.capture()
        runner = (Shared if shared else Isolated)(app, channel)
        runner.warm_up()
    except BaseException as error:
        cause = masked(cleaned(traceback.format_exception_only(error)[-1].strip(), 500))
        trace = masked("".join(traceback.format_exception(error)))
        channel.send(messages.StartFailed(cause, cleaned(trace, 20_000)))
        return
    runner.serve()


class Runner:
    is_shared = False

    def __init__(self, app: App, channel: Channel) -> None:
        self.channel = channel
        self.lease_until = 0.0
        self.jobs = runtime_of(app).workable()
        self.attempts: dict[AttemptId, Attempt] = {}
        self.executor = Executor(app, self)
        self.exiting = False
        self._log_writer = logs.BackgroundWriter(error_reports.JOB_LOGGER)

    def send(self, message: RunnerMessage) -> None:
        self.channel.send(message)

    def warm_up(self) -> None:
        """Does now what the first run would otherwise wait for. That run reports any error."""
        for job in self.jobs.values():
            with contextlib.suppress(Exception):
                job.arguments.load("{}")
            if job.is_async:
                with contextlib.suppress(Exception):
                    self.executor.event_loop.warm_up()
        # The app's objects live as long as the runner, so the collector need not scan them.
        gc.freeze()
        threading.Thread(target=self._tick_for_ever, name="tenure-ticker", daemon=True).start()

    def serve(self) -> None:
        self.send(messages.Ready())
        while not self.exiting:
            # If the app has let gevent patch `select`, its greenlets run during this wait.
            select.select([self.channel.link], [], [])
            if attempts := self.listen():
                self.begin(attempts)
        resources.close_all()
        self._log_writer.close(_LOG_WITHIN)

    def listen(self) -> list[Attempt]:
        try:
            received = self.channel.receive()
        except EOFError:
            _die()  # the supervisor is gone
        begun = []
        for message in received:
            if isinstance(message, messages.Assign):
                self.lease_until = message.lease_until
                begun += [a for c in message.claims if (a := self._attempt(c, message.began))]
            elif isinstance(message, messages.RenewLease):
                self.lease_until = message.until
            elif isinstance(message, messages.RequestStop):
                if attempt := self.attempts.get(message.attempt):
                    attempt.request_stop(message.request)
            elif isinstance(message, messages.RequestStack):
                if attempt := self.attempts.get(message.attempt):
                    self.send(messages.Stack(attempt.id, self._stack_of(attempt)))
            elif isinstance(message, messages.Exit):
                self.exiting = True
        return begun

    def _attempt(self, claim: Claim, began: float) -> Attempt | None:
        job = self.jobs.get(claim.job)
        if job is None:
            warn_sparingly("The code on disk no longer has the job %s.", claim.job)
            self.send(Ended(claim[:2], _UNKNOWN_JOB))
            return None
        try:
            attempt = self.executor.new_attempt(job, claim, began)
        except Exception as error:
            cause = masked(cleaned(f"{type(error).__name__}: {error}"))
            message = "The worker cannot run async jobs."
            outcome = AttemptOutcome("failed", "misuse", message, trace=cause)
            error_reports.log_end(*claim[:3], outcome, again=False, error=error)
            self.send(Ended(claim[:2], outcome))
            return None
        self.attempts[attempt.id] = attempt
        return attempt

    def begin(self, attempts: list[Attempt]) -> None:
        raise NotImplementedError

    def thread_of(self, attempt: Attempt) -> int | None:
        raise NotImplementedError

    def _stack_of(self, attempt: Attempt) -> str:
        if task := getattr(attempt, "task", None):
            return stacks.of_coroutine(task.get_coro())
        return stacks.of_thread(self.thread_of(attempt))

    def tick(self) -> None:
        for attempt in list(self.attempts.values()):
            attempt.tick()

    def _tick_for_ever(self) -> None:
        while True:
            time.sleep(_TICK)
            try:
                self.tick()
            except Exception as error:
                warn_sparingly("A runner's ticker failed: %s", masked(repr(error)))


class Isolated(Runner):
    """One run at a time, on the main thread. Meanwhile the ticker listens to the supervisor."""

    def __init__(self, app: App, channel: Channel) -> None:
        super().__init__(app, channel)
        adopt_orphans()
        self._listening = threading.Lock()
        self._busy = False
        self._thread_id = threading.get_ident()
        self._leftovers = Leftovers()
        self._reaper = OrphanReaper(runs_jobs=True)
        self._counting = threading.Lock()
        self._opening = self._resources_size = self._size_before = 0

    def warm_up(self) -> None:
        super().warm_up()
        self._clean_state = ProcessState()
        resources.around_opening = self._keeping_a_resource

    @contextlib.contextmanager
    def _keeping_a_resource(self) -> Iterator[None]:
        """What a resource sets, starts and allocates as it opens belongs to no run."""
        self._count_openings(+1)
        try:
            with (
                self._clean_state.keeping_a_resource(),
                self._leftovers.allowing_new_threads(),
                self._leftovers.allowing_new_children(),
            ):
                yield
            with self._counting:
                size = resident_bytes(os.getpid(), alone=True)
                self._resources_size += max(0, size - self._size_before)
                self._size_before = size  # for a resource that is opening around this one
        finally:
            self._count_openings(-1)

    def _count_openings(self, change: int) -> None:
        with self._counting:
            if not self._opening:
                self._size_before = resident_bytes(os.getpid(), alone=True)
            self._opening += change
            pids = tuple(child.pid for child in self._leftovers.own_children)
            self.send(messages.ResourceMemory(self._opening > 0, self._resources_size, pids))

    def begin(self, attempts: list[Attempt]) -> None:
        (attempt,) = attempts
        pid = os.getpid()
        self._busy, error_reports.sole_attempt = True, attempt
        outcome = contextvars.copy_context().run(self.executor.execute, attempt)
        if os.getpid() != pid:
            os._exit(0)  # the job forked, and this is its child
        self._clean_state.stop_timers()
        with self._listening:
            self._busy, error_reports.sole_attempt = False, None
            del self.attempts[attempt.id]
        flush_output()
        stopped = outcome.kind in _STOPPED
        left = self._leftovers.find(stopped=stopped)
        if left is None and self._opening:
            left = Leftover("a resource half open", stopped)
        if left is None and attempt.has_unfinished_work():
            left = Leftover("a task running", stopped)
        # Restore only if nothing is left running: a job's thread would find its folder changed.
        if left is None and (changed := self._clean_state.restore()):
            left = Leftover(f"its process's {changed} changed for good", False)
        if left is None or not left.ignored_stop:
            self._log_failure(attempt, outcome)
        if left is None and _is_plain_success(attempt, outcome):
            self.send(Completed(((attempt.id, outcome.result),)))
        elif left is None:
            self.send(_ended(attempt, outcome))
        else:
            self.exiting = not left.ignored_stop
            ended = _ended(attempt, outcome)
            self.send(ended._replace(left_behind=left.description, exiting=self.exiting))

    def _log_failure(self, attempt: Attempt, outcome: AttemptOutcome) -> None:
        if error_reports.is_failure(outcome):
            with self._leftovers.allowing_new_threads():
                error_reports.log_failure(attempt, outcome)
                self._log_writer.flush(_LOG_WITHIN)  # the next run may crash this process

    def thread_of(self, attempt: Attempt) -> int:
        return self._thread_id

    def tick(self) -> None:
        with self._listening:
            if self._busy:
                self.listen()
        super().tick()
        self._reaper.reap()


class Shared(Runner):
    """Many runs at a time, on threads or on one event loop."""

    is_shared = True

    def __init__(self, app: App, channel: Channel) -> None:
        super().__init__(app, channel)
        self._threads = Threads(self._work)
        self._on_thread: dict[int, AttemptId] = {}
        self._outbox: deque[RunnerMessage] = deque()
        self._successes: deque[Success] = deque()
        self._outbox_filled = threading.Event()
        threading.Thread(target=self._send_for_ever, name="tenure-sender", daemon=True).start()

    def begin(self, attempts: list[Attempt]) -> None:
        self._threads.submit([attempt for attempt in attempts if not attempt.job.is_async])
        if waiting := [attempt for attempt in attempts if attempt.job.is_async]:
            self.executor.event_loop.submit(waiting, self._end, _fatal_on_error)

    def thread_of(self, attempt: Attempt) -> int | None:
        return {id: thread for thread, id in self._on_thread.copy().items()}.get(attempt.id)

    def tick(self) -> None:
        self._threads.add_thread()
        super().tick()

    def _work(self, attempt: Attempt) -> None:
        self._on_thread[threading.get_ident()] = attempt.id
        self._end(attempt, contextvars.Context().run(self.executor.execute, attempt))

    def _end(self, attempt: Attempt, outcome: AttemptOutcome) -> None:
        del self.attempts[attempt.id]
        if _is_plain_success(attempt, outcome):
            self._successes.append((attempt.id, outcome.result))
        else:
            if outcome.kind != "completed":
                error_reports.log_failure(attempt, outcome)
            self._outbox.append(_ended(attempt, outcome))
        if not self._outbox_filled.is_set():
            self._outbox_filled.set()

    def _send_for_ever(self) -> None:
        """Sends the ends. All that have piled up since the last send go in one message."""
        while self._outbox_filled.wait():
            self._outbox_filled.clear()
            with _fatal_on_error():
                flush_output()
                batch = _take_all(self._outbox)
                if successes := _take_all(self._successes):
                    batch.append(Completed(tuple(successes)))
                if batch:
                    self.channel.send(*batch)


def _take_all(queue: deque[T]) -> list[T]:
    return [queue.popleft() for _ in range(len(queue))]


def _is_plain_success(attempt: Attempt, outcome: AttemptOutcome) -> bool:
    # A hook has a stage only to limit its time, and nobody reads its progress.
    has_progress = attempt.stages and attempt.claim.kind not in HOOK_KINDS
    return outcome.kind == "completed" and not (has_progress or outcome.trace or attempt.log)


def _ended(attempt: Attempt, outcome: AttemptOutcome) -> Ended:
    report = attempt.stages.report() if attempt.stages else None
    return Ended(attempt.id, outcome, report, attempt.take_log())


def _write_whole_lines() -> None:
    """Into a pipe or a file, output would otherwise wait in a buffer, and be lost at a kill."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    if sys.platform == "linux":  # and likewise for what extension modules print
        libc = ctypes.CDLL(None)
        libc.setlinebuf(ctypes.c_void_p.in_dll(libc, "stdout"))


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a job may have replaced it with anything
            stream.flush()


@contextlib.contextmanager
def _fatal_on_error() -> Iterator[None]:
    """A runner that cannot report its runs must die, so that the supervisor takes them back."""
    try:
        yield
    except BaseException:
        log.exception("A runner failed.")
        _die()


def _die() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    os._exit(1)
