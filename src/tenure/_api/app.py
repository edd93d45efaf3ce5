"""The application: its database, its jobs and its hooks."""

from __future__ import annotations

import inspect
import os
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from tenure._api import on_use
from tenure._api.job import Job, RemoteStarter
from tenure._api.run import Run, newest_runs, read_run, snapshot_of
from tenure._api.schedule import Schedule, schedule_of
from tenure._model.hidden_runs import ON_FINISH, ON_PURGE
from tenure._model.job_options import Declaration, JobOptions, checked_defaults
from tenure._model.limits import Limit, Template, checked_limit
from tenure._model.start_request import StartHook
from tenure._runs.registry import Middleware, MiddlewareFunction
from tenure._runs.runtime import Handle, Runtime
from tenure._runs.starting.starter import Starter
from tenure._util.text import checked
from tenure._util.units import Duration, invalid, seconds, whole

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine
    from sqlalchemy.orm import Session

    from tenure._api.hosted_worker import HostedWorker, WorkerOptions
    from tenure._api.selection import Selection
    from tenure._features.locks.lock import Lock, LockName
    from tenure._features.monitoring.overview import Stats
    from tenure._features.resources import Resource
    from tenure._runs.reading.filters import FilterOptions

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M", bound=MiddlewareFunction)
H = TypeVar("H", bound=Callable[["Run[Any]"], object])
S = TypeVar("S", bound=StartHook)


def _attach_features() -> None:
    # Not at the top, since the features import SQLAlchemy.
    from tenure._api import features  # noqa: F401


class _JobDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]], /
    ) -> Job[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, P], R], /) -> Job[P, R]: ...


class _ResourceDecorator(Protocol):
    def __call__(
        self, function: Callable[[], Iterator[R] | AsyncIterator[R]], /
    ) -> Resource[R]: ...


class App(Handle):
    """An application's jobs, and the database that holds their runs. Creating one does no I/O.

    database: a URL or a SQLAlchemy `Engine`. By default `$TENURE_DATABASE_URL`, then `tenure.db`.
    lease: how long a frozen or cut-off worker keeps its runs.
    files: a folder or an fsspec URL for result files. With a server, the default is the database.
    schema: the PostgreSQL schema for Tenure's tables.
    defaults: options of `App.job`, for every job that does not give its own.
    encryption_keys: keys from `tenure key create`. The first encrypts users' data, and all decrypt.
    """

    _runtime_class = Runtime

    def __init__(
        self,
        database: str | URL | Engine | None = None,
        *,
        lease: Duration = 30,
        files: str | os.PathLike[str] | None = None,
        schema: str | None = None,
        defaults: JobOptions | None = None,
        encryption_keys: Sequence[str] | None = None,
    ) -> None:
        self._runtime = self._runtime_class(
            database or os.environ.get("TENURE_DATABASE_URL") or None,
            seconds(lease, "lease", positive=True),
            None if files is None else os.fspath(files),
            schema,
            encryption_keys=encryption_keys,
            make_run=snapshot_of,
            get_run=read_run,
            attach_features=_attach_features,
        )
        self._defaults = checked_defaults(defaults)
        self._jobs: dict[str, Job[..., Any]] = {}

    @property
    def engine(self) -> Engine:
        """The SQLAlchemy engine of the app's database."""
        return self._runtime.database.engine

    @property
    def jobs(self) -> Mapping[str, Job[..., Any]]:
        """The declared jobs, by name."""
        return MappingProxyType(self._jobs)

    @overload
    def job(
        self,
        function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
        /,
        **options: Unpack[JobOptions],
    ) -> Job[P, R]: ...
    @overload
    def job(
        self, function: Callable[Concatenate[Any, P], R], /, **options: Unpack[JobOptions]
    ) -> Job[P, R]: ...
    @overload
    def job(self, /, **options: Unpack[JobOptions]) -> _JobDecorator: ...
    def job(self, function: Any = None, /, **options: Unpack[JobOptions]) -> Any:
        """Declares a function, whose first parameter is the context, as a job.

        name, aliases: the stored name (by default the function's), and former names.
        queue, priority: where its runs wait. A higher priority goes first.
        key: a template such as `"shop:{shop}"`, or a function. One active run holds each key.
        if_running: for a busy key, `"refuse"`, `"join"`, `"follow"`, `"replace"` or `"queue"`.
        debounce: how long after the last start of a key its run begins.
        budget, grace: running time over all attempts, and then the time to stop before the kill.
        retries, backoff, retry_on: attempts after an exception, the first delay, and for which.
        on_interrupt: when its worker dies, `"review"` (the default), `"resume"` or `"fail"`.
        renamed: old names of steps, effects, loops, children and signals, with their new names.
        concurrency, rate: runs at once, and starts such as `"100/minute"`, over all workers.
        limits: limits from `App.limit`, which it shares with other jobs.
        partition: a template. Each value has its own `concurrency`, and the values take turns.
        max_pending: the backlog past which a start raises `QueueFull`.
        memory: such as `"512MB"`. A run that uses more is killed.
        keep: how long an ended run's status, result and diagnostics are kept.
        cron, timezone: a schedule on which workers start it.
        isolate: `False` shares a process with other runs, which is faster but cannot kill one.
        """
        if function is None:
            return lambda function: self.job(function, **options)
        if not callable(function):
            raise invalid("A job", function, "a function (its options are keywords)")
        declaration = Declaration(function, self._defaults | options)
        self._runtime.registry.add(declaration)
        job = self._jobs[declaration.name] = Job(Starter(self._runtime, declaration, {}))
        return job

    def remote(self, name: str, /) -> Job[..., Any]:
        """The job of this name, for a process that starts it without importing its code.

        Its starts use the options and checks that a worker has published. Making it does no I/O:
        a start raises `NotFound` if no worker has ever published the job.
        """
        if declared := self._runtime.registry.declared.get(checked(name, "A job's name")):
            return self._jobs[declared.name]
        return Job(RemoteStarter(self._runtime, name, {}))

    def limit(
        self,
        name: str,
        *,
        rate: str | None = None,
        concurrency: int | None = None,
        per: Template | None = None,
    ) -> Limit:
        """Declares a limit that holds over all workers, and all jobs that have it in `limits`.

        `rate`, such as `"600/minute"`, bounds the starts in any window of that length, and
        `concurrency` the runs at once. With `per`, a template of the jobs' arguments such as
        `"{account}"`, each value has that allowance to itself.
        """
        return self._runtime.registry.add_limit(checked_limit(name, rate, concurrency, per))

    def around_attempt(self, function: M, /) -> M:
        """Wraps each attempt in `function(ctx)`, a generator that yields once, for the job."""
        self._runtime.registry.middleware.append(Middleware(function))
        return function

    @overload
    def resource(
        self, function: Callable[[], Iterator[R] | AsyncIterator[R]], /, *, timeout: Duration = 300
    ) -> Resource[R]: ...
    @overload
    def resource(self, /, *, timeout: Duration = 300) -> _ResourceDecorator: ...
    def resource(self, function: Any = None, /, *, timeout: Duration = 300) -> Any:
        """Declares a generator that opens something slow, yields it once, and then closes it.

        `get()` or `await aget()` on the result gives what it yields. Each runner opens it at its
        first use, on no run's budget, and closes it at its exit. If it has not yielded within
        `timeout`, the runs that wait for it end `timed_out`.
        """
        from tenure._features.resources import Resource

        limit = seconds(timeout, "timeout", positive=True)
        if function is None:
            return lambda function: Resource(function, limit)
        return Resource(function, limit)

    def on_start(self, hook: S, /) -> S:
        """Calls `hook(start)` before each run of a job is recorded. It refuses by raising."""
        if not callable(hook) or inspect.iscoroutinefunction(hook):
            raise invalid("An on_start hook", hook, "a plain function, which `astart` calls too")
        self._runtime.registry.on_start.append(hook)
        return hook

    def on_finish(self, hook: H, /) -> H:
        """Calls `hook(run)` at least once for each run that ends or needs review."""
        self._runtime.registry.hooks.add(ON_FINISH, hook)
        return hook

    def on_purge(self, hook: H, /) -> H:
        """Calls `hook(run)` at least once before a run's result is purged."""
        self._runtime.registry.hooks.add(ON_PURGE, hook)
        return hook

    def get(self, id: str) -> Run[Any]:
        """The run of this id, as it is now. Raises `NotFound` if there is none."""
        return read_run(self._runtime, str(id))

    async def aget(self, id: str) -> Run[Any]:
        """`get`, under asyncio."""
        return await self._runtime.on_thread(self.get, id)

    def runs(
        self,
        *,
        job: str | Job[..., Any] | None = None,
        status: str | Iterable[str] | None = None,
        owner: str | None = None,
        key: str | None = None,
        limit: int = 100,
        before: Run[Any] | str | datetime | None = None,
        tags: str | Iterable[str] | None = None,
        queue: str | None = None,
        reason: str | None = None,
        parent: Run[Any] | str | None = None,
        since: datetime | None = None,
        was_rerun: bool | None = None,
    ) -> list[Run[Any]]:
        """Newest first. For the next page, pass the last run (or its id) as `before`."""
        options: FilterOptions = {"job": job, "status": status, "owner": owner, "key": key}
        options |= {"before": before, "tags": tags, "queue": queue, "reason": reason}
        options |= {"parent": parent, "since": since, "was_rerun": was_rerun}
        return newest_runs(self._runtime, options, limit)

    def select(self, **filters: Unpack[FilterOptions]) -> Selection:
        """The existing runs that pass these filters (those of `runs`), to count or to act on."""
        from tenure._api.selection import Selection

        chosen = on_use.filters.parse_filters(self._runtime.registry, filters)
        return Selection(self._runtime, chosen)

    def schedules(
        self,
        *,
        job: str | Job[..., Any] | None = None,
        owner: str | None = None,
        limit: int = 100,
        after: Schedule | str | None = None,
    ) -> list[Schedule]:
        """Stored and declared schedules, by id. For the next page, pass the last as `after`."""
        last = after.id if isinstance(after, Schedule) else after
        chosen = (
            on_use.filters.job_names(self._runtime.registry, job),
            None if owner is None else checked(owner, "owner"),
            "" if last is None else checked(last, "after"),
            whole(limit, "limit", 0),
        )
        runtime = self._runtime
        rows = runtime.read_in(None, lambda db: on_use.editing.page(db, runtime.registry, *chosen))
        return [schedule_of(runtime, row) for row in rows]

    def get_schedule(self, id: str) -> Schedule:
        """The schedule of this id. Raises `NotFound` if there is none."""
        runtime, id = self._runtime, checked(id, "A schedule's id")
        # Under Django, a view must find what it has just saved in its own transaction.
        row = runtime.read_in(None, lambda db: on_use.editing.get(db, runtime.registry, id))
        return schedule_of(runtime, row)

    async def aget_schedule(self, id: str) -> Schedule:
        """`get_schedule`, under asyncio."""
        return await self._runtime.on_thread(self.get_schedule, id)

    def stats(self) -> dict[str, Stats]:
        """For each job, its backlog, its active runs and the workers that take it."""
        return on_use.overview.job_stats(self)

    def pause(self, queue: str) -> None:
        """Stops runs of this queue from beginning. Those that are running go on."""
        self._runtime.database.write(on_use.lanes.pause, checked(queue, "queue"))

    def unpause(self, queue: str) -> None:
        """Lets runs of this queue begin again."""
        self._runtime.database.write(on_use.lanes.unpause, checked(queue, "queue"))

    def lock(self, name: LockName, *, timeout: Duration | None = 0) -> Lock:
        """A lock for a `with` block. Raises `Busy` after `timeout`; with `None`, it waits on."""
        return on_use.lock.Lock(self._runtime, name, timeout)

    def lock_transaction(
        self, connection: Connection | Session, name: LockName, *, timeout: Duration | None = 0
    ) -> None:
        """On PostgreSQL, takes the lock until the caller's own transaction ends."""
        on_use.lock.lock_transaction(self._runtime, connection, name, timeout)

    def worker(self, **options: Unpack[WorkerOptions]) -> HostedWorker:
        """A worker for the length of a `with` or `async with` block, such as a server's lifespan.

        It takes the options of `tenure worker`, and runs as a child of this process, with which it
        dies. Leaving the block drains it. No signal handler is installed here.
        """
        from tenure._api.hosted_worker import HostedWorker

        return HostedWorker(self, options)

    def purge(self) -> int:
        """Removes all that has expired, as workers do bit by bit. Returns a count of runs."""
        while on_use.counters.forget_values(self._runtime.database):
            pass
        return sum(iter(lambda: on_use.purging.purge_batch(self._runtime, call_hooks=True), 0))

    def migrate(self) -> None:
        """Creates or upgrades Tenure's tables. Safe from several processes at once."""
        self._runtime.database.migrate()

    def close(self) -> None:
        """Closes idle connections. The app opens new ones if it is used again."""
        self._runtime.close()
