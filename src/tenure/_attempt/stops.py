"""When an attempt must stop, and how its job finds out.

A job may work on several tasks or threads, each in stages of its own. So which stop is due can
depend on the caller.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from tenure._model.attempts import Claim, StopRequest, time_limit
from tenure._model.outcome import AttemptOutcome, timed_out
from tenure._model.pace import Pace
from tenure._util.logs import warn_sparingly
from tenure._util.units import micros
from tenure.errors import Misuse, Stop

_INTERRUPT_EVERY = 0.25


class Interrupt:
    """Breaks off a wait, such as a statement, a request or a subprocess, from another thread."""

    def __init__(self, end: Callable[[], None], soft: bool) -> None:
        self.soft = soft
        self.caller_context = contextvars.copy_context()
        """The waiting code's context variables, which decide the stops that apply to it."""
        self._end = end
        self._busy = threading.Lock()
        self._retired = False
        self._next = 0.0

    def fire(self) -> None:
        """Call this repeatedly, since a server ignores a cancel that comes between statements."""
        if time.monotonic() >= self._next and not self._busy.locked():
            self._next = time.monotonic() + _INTERRUPT_EVERY
            threading.Thread(target=self._run, name="tenure-interrupt", daemon=True).start()

    def _run(self) -> None:
        # If this fails, the kill after the grace still ends the wait.
        try:
            with self._busy:
                if not self._retired:
                    self._end()
        except Exception as error:
            warn_sparingly("Breaking off a job's wait failed (%s).", type(error).__name__)

    def retire(self, wait: bool) -> bool:
        """Prevents further calls of `end`. Returns false if one is under way, and not waited for.

        A call that came late could interrupt the connection's next user.
        """
        self._retired = True
        if not self._busy.acquire(blocking=wait):
            return False
        self._busy.release()
        return True


class Stage:
    """One named phase of a job, with its time limit and its progress."""

    def __init__(self, name: str | None, began: float, deadline: float) -> None:
        self.name = name
        self.began = began
        self.deadline = deadline
        self.budget_ends = deadline
        """The same as `deadline`, unless a replay has ended the stage sooner."""
        self.timed_out = False
        self.done = 0
        self.total: int | None = None
        self.pace: Pace | None = None
        self.paced = 0
        """The value of `done` that `pace` last measured."""

    def expire(self, now: float) -> None:
        """Has the stage time out at its next safe point."""
        self.deadline = min(self.deadline, now)


LOST = AttemptOutcome("interrupted", "worker_lost", "The holder lost the run.")
CONNECTION_LOST = AttemptOutcome(
    "interrupted", "connection_lost", "The database connection broke in a transaction."
)
CANCELLED = AttemptOutcome("cancelled")
YIELDED = AttemptOutcome(
    "yielded", None, "Put aside for another worker, to go on from its checkpoint."
)


class AttemptStopped(Stop):
    """Ends the attempt."""

    def __init__(self, outcome: AttemptOutcome) -> None:
        super().__init__(outcome.message or outcome.kind)
        self.outcome = outcome


class StageStop(Stop):
    """Unwinds one stage, which turns it into `StageTimeout`."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(f"Stage {stage.name!r} used up its budget.")
        self.stage = stage


T = TypeVar("T")

_cleaning: ContextVar[Stopping | None] = ContextVar("tenure_cleaning", default=None)
_postponing: ContextVar[Stopping | None] = ContextVar("tenure_postponing", default=None)


def excusing(claim: Claim, seconds: float) -> Claim:
    """The claim with `seconds` taken off its spent time, so that they cost none of its budget."""
    return claim._replace(spent=(claim.spent or 0) - micros(seconds))


class Stopping:
    """The part of an attempt that decides when its job must stop."""

    # Class attributes, so that creating an attempt need not set each of them.
    stop_request: StopRequest | None = None
    first_stop: AttemptOutcome | None = None
    """The first stop that the job was given. It decides the outcome, whatever the job does next."""
    over = False
    paused_at: float | None = None
    """When the budgets were paused, if they are paused now, as while a resource opens."""
    excused = 0.0
    """The seconds for which the budgets were paused earlier."""
    _postponements = 0
    _fatal: AttemptOutcome | None = None
    _cleanup_ends: float | None = None
    _interrupts: tuple[Interrupt, ...] = ()
    _wake: threading.Event | None = None

    def __init__(self, claim: Claim, began: float, now: Callable[[], float]) -> None:
        self.id = (claim.id, claim.attempt)
        self.run_id = claim.id
        self.began = began
        self.now = now
        self.claim = claim
        self.deadline, self.limit = time_limit(claim, began)
        self._lock = threading.RLock()

    def request_stop(self, request: StopRequest) -> None:
        """Passes on what the supervisor asks for. Called from another thread."""
        with self._lock:
            self.stop_request = request
            if self._wake is not None:
                self._wake.set()

    def due_stop(self, *, soft: bool = True) -> Stop | None:
        """The stop that applies to the caller now. A yield or an unforced cancel is `soft`."""
        request, now = self.stop_request, self.now()
        if request == "lost" or self._fatal is LOST:
            return AttemptStopped(LOST)
        if self._cleanup_ends is not None and _cleaning.get() is self:
            if now >= self._cleanup_ends:
                return AttemptStopped(timed_out(self.limit))
        elif self._fatal is not None:
            return AttemptStopped(self._fatal)
        elif now >= self.deadline:
            return AttemptStopped(timed_out(self.limit))
        elif request and (request == "force" or (soft and not self._postponements)):
            return AttemptStopped(YIELDED if request == "yield" else CANCELLED)
        for stage in self.stages_here():
            if (self.paused_at or now) >= stage.deadline:
                return StageStop(stage)
        return None

    def pause_budgets(self) -> None:
        """Stops the budgets' clocks. The run's deadline is a fixed time, so it still applies."""
        self.paused_at = self.now()
        if self.paused_at < self.deadline:
            self.deadline, self.limit = time_limit(self.claim._replace(budget=None), self.began)

    def resume_budgets(self) -> float:
        """Returns the seconds for which the budgets were paused."""
        now = self.now()
        seconds = now - (self.paused_at or now)
        self.excused += seconds
        self.deadline, self.limit = time_limit(excusing(self.claim, self.excused), self.began)
        self.paused_at = None
        return seconds

    def raise_if_due(self, *, soft: bool = True) -> None:
        if self.over:
            raise Misuse(f"This context belongs to an attempt of run {self.run_id} that is over.")
        if (stop := self.due_stop(soft=soft)) is not None:
            raise self.deliver(stop)

    def deliver(self, stop: Stop) -> Stop:
        """Notes that the job is about to be given `stop`, and returns it for raising."""
        if isinstance(stop, AttemptStopped) and self.first_stop is None:
            self.first_stop = stop.outcome
        return stop

    def abort(self, outcome: AttemptOutcome) -> Stop:
        """Returns a stop for the caller to raise. Every later safe point raises it again."""
        self._fatal = LOST if outcome is LOST else self._fatal or outcome
        return self.deliver(AttemptStopped(outcome))

    @property
    def remaining(self) -> float:
        cleanup = self._cleanup_ends if _cleaning.get() is self else None
        stage = min((stage.deadline for stage in self.stages_here()), default=math.inf)
        return max(0.0, min(cleanup or self.deadline, stage) - self.now())

    @property
    def cleaning(self) -> bool:
        return self._cleanup_ends is not None

    def begin_cleanup(self, grace: float) -> None:
        """Lets the caller use the context again until `grace` ends. Other threads stay stopped."""
        self._cleanup_ends = self._cleanup_ends or min(self.deadline, self.now()) + grace
        _cleaning.set(self)

    @contextlib.contextmanager
    def postponing_soft_stops(self) -> Iterator[None]:
        """A yield or an unforced cancel is not delivered until the block has ended."""
        with self._lock:
            self._postponements += 1
        token = _postponing.set(self)
        try:
            yield
        finally:
            _postponing.reset(token)
            with self._lock:
                self._postponements -= 1

    def let_postponed_stop_through(self) -> None:
        """If a stop is requested, waits for other tasks' effects to end, and raises the stop.

        Otherwise, effects that overlap could postpone the stop for ever.
        """
        while self.stop_request and self._postponements and _postponing.get() is not self:
            self.pause(0.01)
            self.raise_if_due()

    def let_effects_finish(self, within: float) -> None:
        """Waits for other tasks' effects, which a stop would leave in doubt."""
        give_up = self.now() + within
        while self._postponements and _postponing.get() is not self and self.now() < give_up:
            self.pause(0.01)
            self.raise_if_due(soft=False)

    @contextlib.contextmanager
    def interruptible(self, end: Callable[[], None], *, soft: bool = False) -> Iterator[Interrupt]:
        """While a stop is due, another thread calls `end` to break off what the block waits for."""
        interrupt = Interrupt(end, soft)
        with self._lock:
            self._interrupts += (interrupt,)
        try:
            yield interrupt
        finally:
            with self._lock:
                self._interrupts = tuple(i for i in self._interrupts if i is not interrupt)
            if not interrupt.retire(wait=False):
                self.blocking(interrupt.retire, True)

    def tick(self) -> None:
        for interrupt in self._interrupts:
            if interrupt.caller_context.run(self.due_stop, soft=interrupt.soft) is not None:
                interrupt.fire()

    # Overridden by subclasses

    def stages_here(self) -> Sequence[Stage]:
        """The stages whose budgets bind the caller, outermost first."""
        return ()

    def blocking(self, function: Callable[..., T], /, *args: Any) -> T:
        """Calls a function that may wait for I/O. Nothing breaks it off."""
        return function(*args)

    def pause(self, duration: float) -> None:
        """Sleeps, but wakes early when a stop is requested."""
        with self._lock:
            wake = self._wake = self._wake or threading.Event()
        wake.wait(duration)
        wake.clear()

    def stop_behind(self, error: BaseException | None) -> Stop | None:
        """The stop that `error` stands for."""
        if isinstance(error, BaseExceptionGroup):
            return next(filter(None, map(self.stop_behind, error.exceptions)), None)
        return error if isinstance(error, Stop) else None
