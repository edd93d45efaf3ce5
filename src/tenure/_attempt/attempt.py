"""One attempt at a run, with the state that all the methods of the job's context share.

A feature adds state and behaviour to an attempt by subclassing `Extension`.
"""

from __future__ import annotations

import contextlib
import contextvars
import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cached_property
from types import CoroutineType, MappingProxyType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, cast

from tenure._attempt.order import Order
from tenure._attempt.stages import Stages
from tenure._attempt.stops import LOST, Stage, Stopping
from tenure._db.errors import Damaged, MissingKey, Outage
from tenure._model.attempts import Claim, attempt_lock, current_attempt
from tenure._model.job_options import Declaration
from tenure._model.labels import meta_of
from tenure._model.messages import AttemptMessage, LogLines
from tenure._model.outcome import MISSING_KEY_DELAY, AttemptOutcome
from tenure._model.values.codec import Unreadable
from tenure._runs.runtime import Runtime
from tenure._util.logs import warn_sparingly
from tenure._util.text import masked, secrets_in
from tenure.errors import Busy, Misuse

if TYPE_CHECKING:
    from tenure._attempt.transactions.adapters import TransactionAdapter
    from tenure._db.connection import StoreConnection
    from tenure._db.database import Database


current: ContextVar[Attempt | None] = current_attempt
"""The attempt that the calling thread or task belongs to."""
current_transaction: ContextVar[object] = ContextVar("tenure_transaction", default=None)
"""The transaction that the caller entered last, or that its task was created in."""
inside: ContextVar[str | None] = ContextVar("tenure_inside", default=None)
"""Set while a user's function runs in which waits are forbidden. It is a phrase like "a step"."""
MAP_SOURCE = "the arguments of a map"


class Observer:
    """Lets a sandbox or `tenure check` watch an attempt. In a worker, these methods do nothing."""

    dry_run = False
    """If true, the attempt writes no record, rolls its transactions back, and skips its sleeps."""

    def reached(self, point: str) -> None:
        """Called just before and just after each commit and each effect."""

    def before_check(self) -> None:
        """Called at each safe point, before the attempt looks for a stop."""

    def before_query(self) -> None:
        """Called before the attempt reads or writes its own records."""

    def caught_up(self) -> None:
        """Called when a replay has been given its latest record, or has found it unfinished."""

    def began(self, kind: str, name: str) -> None:
        """Called when the job goes ahead with a name that has no record."""

    def replayed(self, name: str, function: Callable[..., Any], value: object) -> None:
        """Called with a recorded value that stands in for a call of this function."""

    def before_outside(self, what: str) -> None:
        """Called before the job uses a member of its context that leaves no record."""

    def before_transaction(self, label: str, has_record: bool) -> None:
        """Called before a transaction opens. `has_record` is true for a batch or a `once`."""

    def call_function(self, kind: str, name: str, call: Callable[[], Any]) -> Any:
        """Calls the function of a step, a `once` or an effect."""
        return call()

    def call_effect(self, key: str, call: Callable[[], Any]) -> Any:
        """Calls the function of an effect, or its `verify`."""
        return call()

    def raised(self, error: BaseException) -> None:
        """Called with the exception that the job, or one of its deferred functions, raised."""


P = ParamSpec("P")
T = TypeVar("T")

QUIET_WAIT = 5.0
"""Seconds for which a wait for a lock or a connection is routine, and is not logged."""


class Host(Protocol):
    """A runner or a sandbox. It calls the `tick` of each of its attempts several times a second."""

    lease_until: float
    """Until this time on the monotonic clock, no other worker may take this worker's runs."""
    is_shared: bool
    """Whether many attempts share the process, so that keeping a slot costs little."""

    def send(self, message: AttemptMessage) -> None: ...


class Gate:
    """Blocks one caller until another calls `open`. A stop does not interrupt the wait."""

    blocks_thread = True

    def __init__(self) -> None:
        self._closed = threading.Lock()
        self._closed.acquire()

    def wait(self) -> None:
        self._closed.acquire()

    def open(self) -> None:
        self._closed.release()


class Extension:
    """A feature's state for one attempt, and the moments at which the attempt calls the feature.

    An extension is created on first use, so an attempt pays only for the features that it uses.
    In an async job, its methods wait through `attempt.blocking`, `read` and `write`, never `await`.
    """

    def __init__(self, attempt: Attempt) -> None:
        """Must not wait or query, because `of` holds the attempt's lock meanwhile."""
        self._attempt = attempt

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        """The attempt's one instance. All of the job's threads and tasks get the same."""
        return cls.find(attempt) or attempt.extend(cls)

    @classmethod
    def find(cls, attempt: Attempt) -> Self | None:
        """`None` if the attempt has not used this extension."""
        return cast("Self | None", attempt.extensions.get(cls))

    @property
    def only_repeating(self) -> bool:
        """Whether the attempt has so far only replayed old records. The journal answers this."""
        return False

    def before_job(self) -> None:
        """Called inside the middleware, just before the job's function."""

    def before_work(self, key: str) -> None:
        """Called before a step, an effect, a `once` or a batch is really done, and not replayed.

        Each try at the same work has the same `key`, in every attempt.
        """

    def after_work(self, key: str) -> None:
        """Called once that work is recorded, and so will not be done again."""

    def before_record(self) -> None:
        """Called before a record is written outside a transaction, and before the run waits.

        A replay will skip the work up to here, so store what that work has left in memory.
        """

    def in_commit(self, db: StoreConnection) -> bool:
        """Like `before_record`, but just before a job's transaction commits. Write through `db`.

        Returns false if a fenced write found that the attempt has lost the run.
        """
        return True

    def after_commit(self) -> None:
        """Called once what `in_commit` wrote has been committed."""

    def before_end(self, error: Exception | None) -> None:
        """Called when the job's function has returned, or has raised `error`.

        It is not called after a stop. Use `attempt.close_at_end` for what must always happen.
        """


E = TypeVar("E", bound=Extension)


class Attempt(Stopping):
    """An attempt of a synchronous job. `AsyncAttempt` overrides the ways in which it waits."""

    observer = Observer()
    """Set by a sandbox."""
    adapter_factory: Callable[[], TransactionAdapter] | None = None
    """Set by a framework whose own connection must carry the attempt's transactions."""

    outcome: AttemptOutcome | None = None
    error: BaseException | None = None
    """The exception behind `outcome`. Middleware may replace both until the attempt is over."""
    variables_at_error: contextvars.Context | None = None
    """The context variables when the first error came, before any middleware had reset them."""
    stages: Stages | None = None
    open_transaction: object = None
    extensions: Mapping[type[Extension], Extension] = MappingProxyType({})
    """In order of first use. It is replaced, never changed, so any thread may loop over it."""
    _transaction_lock: threading.Lock | None = None
    _secrets: tuple[object, list[str]] | None = None
    _resources: contextlib.ExitStack | None = None

    def __init__(
        self, runtime: Runtime, job: Declaration, claim: Claim, began: float, host: Host
    ) -> None:
        self.runtime = runtime
        super().__init__(claim, began, self.runtime.clock.monotonic)
        self.job = job
        self.host = host
        self.deferred: list[Callable[[], object]] = []
        self.log: list[str] = []
        self.arguments: dict[str, Any] = {}

    @property
    def database(self) -> Database:
        return self.runtime.database

    def check(self) -> None:
        """A safe point. Outside a transaction, it waits while the worker's lease has lapsed."""
        self.observer.before_check()
        self.raise_if_due()
        while self.now() > self.host.lease_until and not self.in_transaction:
            self.pause(0.05)
            self.raise_if_due()

    def tick(self) -> None:
        super().tick()
        if self.stages is not None:
            self.stages.tick()
        if self.log:
            self.host.send(LogLines(self.id, self.take_log()))

    def take_log(self) -> str:
        with self._lock:
            lines = self.log[:]
            del self.log[: len(lines)]
        return "".join(lines)

    def mask_secrets(self, text: str) -> str:
        """Masks credentials, the database's password, and secrets in the arguments and meta."""
        # Cached, because the arguments may be large and this is called for each line of the log.
        if self._secrets is None or self._secrets[0] is not self.arguments:
            found = [*self.database.secrets, *secrets_in(self.arguments)]
            with contextlib.suppress(Unreadable):
                found += secrets_in(meta_of(self.claim.meta))
            self._secrets = self.arguments, list(dict.fromkeys(found))
        return masked(text, self._secrets[1])

    def extend(self, kind: type[E]) -> E:
        with self._lock:
            if kind not in self.extensions:
                # The constructor may add other extensions, so read `extensions` only after it.
                added = kind(self)
                self.extensions = {**self.extensions, kind: added}
        return cast(E, self.extensions[kind])

    def require_stages(self) -> Stages:
        if self.stages is None:
            with self._lock:
                self.stages = self.stages or Stages(self, self.host.send, self._only_repeating)
        return self.stages

    def _only_repeating(self) -> bool:
        return any(each.only_repeating for each in self.extensions.values())

    def stages_here(self) -> Sequence[Stage]:
        return () if self.stages is None else self.stages.open

    def begin_cleanup(self, grace: float) -> None:
        super().begin_cleanup(grace)
        if self.stages is not None:
            self.stages.close_all()

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(json.loads(self.claim.counts or "{}"))

    def before_record(self) -> None:
        # In reverse, so that the journal comes last: it writes caught errors, which are records
        # too.
        for extension in reversed([*self.extensions.values()]):
            extension.before_record()

    def close_at_end(self, close: Callable[[], object]) -> None:
        """Has `close` called after the job's own deferred functions."""
        with self._lock:
            self._resources = self._resources or contextlib.ExitStack()
            self._resources.callback(close)

    def close(self) -> None:
        if self._resources is not None:
            try:
                self._resources.close()
            except Exception as error:
                warn_sparingly("Closing a job's client failed (%s).", type(error).__name__)
        if self.stages is not None:
            self.stages.close_all()

    @property
    def transaction_lock(self) -> threading.Lock:
        """Held by the one transaction that an attempt has open at a time."""
        if self._transaction_lock is None:
            with self._lock:
                self._transaction_lock = self._transaction_lock or threading.Lock()
        return self._transaction_lock

    @property
    def lock_name(self) -> str:
        return attempt_lock(*self.id)

    @property
    def in_transaction(self) -> bool:
        return (
            self.open_transaction is not None and current_transaction.get() is self.open_transaction
        )

    def lock_transactions(self) -> None:
        """Acquires `transaction_lock`. Raises a stop that falls due during the wait."""
        while not self.transaction_lock.acquire(blocking=False):
            self.pause(0.002)
            self.check()

    def refuse_in_transaction(self, what: str) -> None:
        if self.in_transaction:
            raise Misuse(
                f"{what} cannot be used inside a transaction, whose rollback would not undo it. "
                "Move it before or after the block."
            )

    def using_query_options(self, *, take_lock: bool = True) -> AbstractContextManager[None]:
        """In the block, this thread's statements wait only briefly for other transactions.

        With `take_lock`, its transactions hold the lock that is named after this attempt. If this
        process freezes, another worker finds their connections by that lock, and ends them.
        """
        from tenure._db.database import QueryOptions

        lock_name = self.lock_name if take_lock else None
        return self.database.using_options(QueryOptions(lock_name, lock_wait=0.5))

    def persist(self, call: Callable[[], T], *, must_persist: bool = False) -> T:
        """Repeats a database call through outages and lock waits, until the attempt must stop.

        With `must_persist`, it gives up only when the worker has lost the run.
        """
        self.observer.before_query()
        # On a server, these calls are single statements, so a frozen holder cannot leave a
        # transaction open. On SQLite, it could keep the write lock.
        take_lock = self.database.dialect.one_writer

        def with_options() -> T:
            with self.using_query_options(take_lock=take_lock):
                return call()

        complain_at = time.monotonic() + QUIET_WAIT
        while True:
            try:
                return self.blocking(with_options)
            except (MissingKey, Damaged) as error:
                raise self.abort(self.undecryptable(error)) from None
            except (Outage, Busy) as error:
                if isinstance(error, Outage) or time.monotonic() > complain_at:
                    warn_sparingly("A job is waiting to read or write its records. %s", error)
                if not must_persist or self.stop_request == "lost":
                    self.raise_if_due(soft=not must_persist)
            self.blocking(time.sleep, 0.1)

    def undecryptable(self, error: MissingKey | Damaged) -> AttemptOutcome:
        """The outcome when a stored value cannot be decrypted.

        If only the key is missing, a run that can resume is left for a worker that has the key. Any
        other run needs review.
        """
        if isinstance(error, MissingKey) and self.job.on_interrupt == "resume":
            return AttemptOutcome("later", None, str(error), delay=MISSING_KEY_DELAY)
        return AttemptOutcome("review", "unreadable_value", str(error))

    def read(
        self, work: Callable[Concatenate[StoreConnection, P], T], /, *args: P.args, **kw: P.kwargs
    ) -> T:
        return self.persist(lambda: self.database.read(work, *args, **kw))

    @property
    def can_write(self) -> bool:
        """False where `write` would wait for the caller's own transaction, as on SQLite."""
        return not (self.in_transaction and self.database.dialect.one_writer)

    def write(
        self,
        work: Callable[Concatenate[StoreConnection, P], bool],
        must_persist: bool,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Runs one fenced statement, which must be safe to repeat.

        `work` returns false if the attempt has lost the run, and then a stop is raised.
        """
        if self.observer.dry_run:
            return
        database = self.database
        if not self.persist(
            lambda: database.write_one(work, *args, **kwargs), must_persist=must_persist
        ):
            raise self.abort(LOST)

    def write_together(
        self,
        work: Callable[Concatenate[StoreConnection, P], bool],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Like `write`, for several statements in one transaction."""
        if self.observer.dry_run:
            return

        def write() -> bool:
            with self.using_query_options():
                return self.database.write(work, *args, **kwargs)

        with self.in_order():
            # Only one connection at a time can hold the attempt's lock.
            while not self.transaction_lock.acquire(blocking=False):
                self.pause(0.002)
                self.raise_if_due(soft=False)
            try:
                if not self.persist(write, must_persist=True):
                    raise self.abort(LOST)
            finally:
                self.transaction_lock.release()

    def new_adapter(self) -> TransactionAdapter:
        return (self.adapter_factory or self._engine_adapter)()

    # Overridden for async jobs

    def _engine_adapter(self) -> TransactionAdapter:
        from tenure._attempt.transactions.adapters import EngineAdapter

        return EngineAdapter(self.database, self.lock_name, self.check)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function of the user's."""
        result = function(*args, **kwargs)
        if type(result) is CoroutineType:
            result.close()
            raise Misuse(
                f"{result.__qualname__} is async, and a synchronous job cannot await it, so it "
                "did not run. Write the job, and each decorator around it, with `async def`."
            )
        return result

    def new_order(self) -> Order:
        return Order()

    def peers(self) -> object:
        """A key for the callers that can share a commit, and so must open each other's gates."""
        return self.database

    def new_gate(self) -> Gate:
        return Gate()

    def on_own_task(self) -> bool:
        """False on a task or a thread that the job has started."""
        return current.get() is self

    def in_order(self) -> AbstractContextManager[object]:
        """Admits the job's tasks one at a time. They wait without polling, so many can wait."""
        return contextlib.nullcontext()

    def uninterrupted(self, function: Callable[[], T]) -> T:
        """Calls a function that uses a transaction's connection. No cancellation breaks it off."""
        return function()

    def sheltered(self, function: Callable[[], T]) -> T:
        """Calls a function that a stop may cancel, but none of the job's own tasks or timeouts."""
        return function()

    def wait_for_unfinished_work(self, outcome: AttemptOutcome) -> None:
        """Waits for work that a stop could not break off."""

    def has_unfinished_work(self) -> bool:
        """Whether work that the job began, other than a thread or a process, is still going on."""
        return False
