"""One holder's time with a run: its limits, its stops, and its line to the supervisor."""

from __future__ import annotations

import contextlib
import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

from tenure._context.interrupts import Interrupt
from tenure._context.stages import Stages
from tenure._context.stops import CANCELLED, LOST, YIELDED, Halt, StageStop
from tenure._messages import Ask, Claim, attempt_mark, time_limit
from tenure._outcome import Ending, timed_out
from tenure.errors import Busy, DatabaseUnavailable, Misuse, Stop

if TYPE_CHECKING:
    from tenure._app import App
    from tenure._context.aio.event_loop import EventLoop
    from tenure._context.journal import Journal
    from tenure._context.transactions import Link
    from tenure._declaration import Declaration
    from tenure._store.db import Db

P = ParamSpec("P")
T = TypeVar("T")

current: ContextVar[Attempt | None] = ContextVar("tenure_attempt", default=None)
in_transaction: ContextVar[Attempt | None] = ContextVar("tenure_transaction", default=None)


class Host(Protocol):
    """What executes attempts. It calls each one's `tick` several times a second."""

    lease_until: float
    """On the monotonic clock: until when nobody else may take this worker's runs."""

    @property
    def event_loop(self) -> EventLoop: ...

    def send(self, message: tuple[Any, ...]) -> None: ...


class Attempt:
    """The methods under "Seams" are all that differs for an async job or a test."""

    # Defaults, so that a job which uses none of this pays for none of it.
    asked: Ask | None = None
    first_halt: Ending | None = None
    """The first stop that the job was given. Whatever it does next, that is how it ends."""
    ending: Ending | None = None
    over = False
    shields = 0
    _fatal: Ending | None = None
    _cleaning = False
    _interrupts: tuple[Interrupt, ...] = ()

    def __init__(self, app: App, job: Declaration, claim: Claim, began: float, host: Host) -> None:
        self.app = app
        self.job = job
        self.claim = claim
        self.hold = (claim.id, claim.attempt)
        self.began = began
        self.host = host
        self.now = app._clock.monotonic
        self.deadline, self.limit = time_limit(claim, began)
        self._lock = threading.Lock()
        self._wake: threading.Event | None = None
        self.stages: Stages | None = None
        self.deferred: list[Callable[[], object]] = []
        self.log: list[str] = []
        self.values: dict[str, Any] = {}
        """The job's arguments."""

    # Stops

    def ask(self, what: Ask) -> None:
        """Called from another thread."""
        with self._lock:
            self.asked = what
            if self._wake is not None:
                self._wake.set()

    def due(self, *, soft: bool = True) -> Stop | None:
        """The stop that applies now. A yield or an unforced cancel is `soft`."""
        asked = self.asked
        if asked == "lost" or self._fatal is not None:
            return Halt(self._fatal or LOST)
        now = self.now()
        if now >= self.deadline:
            return Halt(timed_out(self.limit))
        if asked and not self._cleaning and (asked == "force" or (soft and not self.shields)):
            return Halt(YIELDED if asked == "yield" else CANCELLED)
        if self.stages is not None and now >= self.stages.deadline:
            stage = self.stages.expired(now)
            return StageStop(stage) if stage else None
        return None

    def raise_if_due(self, *, soft: bool = True) -> None:
        if self.over:
            raise Misuse(f"This context belongs to an attempt of run {self.hold[0]} that is over.")
        if (stop := self.due(soft=soft)) is not None:
            raise self.giving(stop)

    def check(self) -> None:
        """A safe point. Outside a transaction, it waits while the worker's lease has lapsed."""
        self.raise_if_due()
        while self.unsure():
            self.pause(0.05)
            self.raise_if_due()

    def unsure(self) -> bool:
        return self.now() > self.host.lease_until and in_transaction.get() is not self

    def giving(self, stop: Stop) -> Stop:
        if isinstance(stop, Halt) and self.first_halt is None:
            self.first_halt = stop.ending
        return stop

    def halt(self, ending: Ending) -> Stop:
        """A stop that the attempt found by itself. Every later safe point raises it again."""
        self._fatal = self._fatal or ending
        return self.giving(Halt(ending))

    @property
    def remaining(self) -> float:
        stage = math.inf if self.stages is None else self.stages.deadline
        return max(0.0, min(self.deadline, stage) - self.now())

    def begin_cleanup(self) -> None:
        """Cleanup may use the context again, for what is left of one grace."""
        self.deadline = min(self.deadline, self.now()) + self.job.grace
        self._cleaning = True
        if self._fatal != LOST:
            self._fatal = None
        if self.stages is not None:
            self.stages.close_all()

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
            if self.due(soft=interrupt.soft) is not None:
                interrupt.fire()
        if self.stages is not None:
            self.stages.tick()
        if self.log:
            self.host.send(("log", self.hold, self.take_log()))

    def take_log(self) -> str:
        with self._lock:
            lines = self.log[:]
            del self.log[: len(lines)]
        return "".join(lines)

    # What the parts of a context share

    def require_stages(self) -> Stages:
        if self.stages is None:
            with self._lock:
                self.stages = self.stages or Stages(self)
        return self.stages

    @cached_property
    def journal(self) -> Journal:
        from tenure._context.journal import Journal

        return Journal(self)

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(json.loads(self.claim.counts or "{}"))

    @cached_property
    def turn(self) -> threading.Lock:
        """Held by the one transaction that an attempt has open at a time."""
        with self._lock:
            return vars(self).setdefault("turn", threading.Lock())  # type: ignore[no-any-return]

    @cached_property
    def resources(self) -> contextlib.ExitStack:
        """Closed after the job's own cleanup."""
        return contextlib.ExitStack()

    @property
    def simple(self) -> bool:
        """A first attempt that left nothing to record or to check but its result."""
        fresh = self.claim.attempt == 1 and self.claim.lineage is None
        return fresh and self.stages is None and "journal" not in vars(self)

    @property
    def mark(self) -> str:
        return attempt_mark(*self.hold)

    def refuse_in_transaction(self, what: str) -> None:
        if in_transaction.get() is self:
            raise Misuse(
                f"{what} cannot be used inside a transaction, whose rollback would not undo it. "
                "Move it before or after the block."
            )

    def persist(self, call: Callable[[], T], *, precious: bool = False) -> T:
        """Calls the store until it answers. A `precious` record is not given up for a stop."""
        from tenure._store.database import Manner, Rejected

        database = self.app._database
        # On a server these are single statements, which a frozen holder cannot leave open.
        manner = Manner(self.mark if database.dialect.one_writer else None, lock_wait=0.5)

        def in_manner() -> T:
            with database.acting(manner):
                return call()

        while True:
            try:
                return self.blocking(in_manner)
            except Rejected:
                raise
            except (DatabaseUnavailable, Busy):
                if not precious or self.asked == "lost":
                    self.raise_if_due(soft=not precious)
            self.blocking(time.sleep, 0.1)

    def write(
        self,
        work: Callable[Concatenate[Db, P], bool],
        precious: bool,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """One fenced statement that may safely be repeated."""
        database = self.app._database
        if not self.persist(lambda: database.write_one(work, *args, **kwargs), precious=precious):
            raise self.halt(LOST)

    # Seams

    def execute(self) -> Ending:
        """Runs the attempt to its end, on this thread."""
        from tenure._context.execution import execute

        return execute(self)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function of the user's."""
        return function(*args, **kwargs)

    def blocking(self, function: Callable[..., T], /, *args: Any) -> T:
        """Calls a function that may wait for I/O. Nothing breaks it off."""
        return function(*args)

    def pause(self, duration: float) -> None:
        """Sleeps, but wakes early when the attempt is asked for something."""
        with self._lock:
            wake = self._wake = self._wake or threading.Event()
        wake.wait(duration)
        wake.clear()

    def uncut(self, function: Callable[[], T]) -> T:
        """Calls a function that uses the link, and that nothing may break off half way."""
        return function()

    def stop_behind(self, error: BaseException | None) -> Stop | None:
        """The stop that `error` stands for."""
        if isinstance(error, BaseExceptionGroup):
            return next(filter(None, map(self.stop_behind, error.exceptions)), None)
        return error if isinstance(error, Stop) else None

    def link(self) -> Link:
        from tenure._context.links import EngineLink

        return EngineLink(self)

    def context(self) -> Any:
        from tenure._context.context import Context

        return Context(self)

    def left_work(self) -> bool:
        """Whether work that the job began, other than a thread or a process, is still going on."""
        return False

    def probe(self, point: str) -> None:
        """Called on both sides of each commit and each effect."""
