"""A job, whether it is declared here or known only by its name, and starting its runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from tenure._api import on_use
from tenure._api.run import Run
from tenure._api.schedule import Schedule, schedule_of
from tenure._model import start_options
from tenure._model.hidden_runs import ON_FINISH
from tenure._model.job_options import Declaration
from tenure._model.start_options import StartOptions
from tenure._model.states import IfRunning
from tenure._runs.runtime import Runtime
from tenure._runs.starting.starter import JobHandle, Starter
from tenure._util.units import Duration
from tenure.errors import InvalidArguments

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound=Callable[["Run[Any]"], object])


class Job(JobHandle, Generic[P, R]):
    """What `@app.job` makes of a function."""

    def __init__(self, starter: Starter) -> None:
        self._runtime = starter.runtime
        self._starter = starter
        self.__doc__ = starter.doc

    @property
    def name(self) -> str:
        """The name under which its runs are stored."""
        return self._starter.name

    def __repr__(self) -> str:
        return f"<Job {self.name}>"

    def on_finish(self, hook: H, /) -> H:
        """`App.on_finish`, for this job's runs alone."""
        self._runtime.registry.hooks.add(ON_FINISH, hook, self._starter.declaration.names)
        return hook

    def using(
        self,
        *,
        owner: str | None = None,
        key: str | None = None,
        if_running: IfRunning | None = None,
        debounce: Duration | None = None,
        queue: str | None = None,
        priority: int | None = None,
        delay: Duration | None = None,
        at: datetime | None = None,
        budget: Duration | None = None,
        deadline: datetime | Duration | None = None,
        start_by: datetime | Duration | None = None,
        meta: Mapping[str, Any] | None = None,
        tags: str | Iterable[str] | None = None,
        request_id: str | None = None,
        connection: Connection | Session | AsyncConnection | AsyncSession | None = None,
    ) -> Job[P, R]:
        """This job with other options for its starts. The job itself is unchanged.

        owner: whom the run belongs to. Over HTTP, they may read and cancel it.
        key, if_running, debounce, queue, priority, budget: replace those of the job.
        delay, at: the run begins no sooner than this.
        deadline, start_by: an instant or a duration by which it must have ended, or begun.
        meta: a dict that the job reads as `ctx.meta`. It is as private as the arguments.
        tags: public names by which `App.runs` finds the run.
        request_id: the same job, owner and id again returns the first run.
        connection: a SQLAlchemy connection or session, with whose transaction the run commits.
        """
        given, starter = locals(), self._starter
        options = start_options.updated(lambda: starter.declaration, starter.options, given)
        return Job(starter.with_options(options))

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Records a run, and returns once that is committed."""
        runs: list[Run[R]] = self._starter.start([(args, kwargs)], self._connection)
        return runs[0]

    def start_many(self, arguments: Iterable[Mapping[str, Any]], /) -> list[Run[R]]:
        """Records one run for each dict of keyword arguments: all of them, or none."""
        return self._starter.start([((), kwargs) for kwargs in arguments], self._connection)

    async def astart(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """`start`, under asyncio."""
        runs: list[Run[R]] = await self._starter.astart([(args, kwargs)], self._connection)
        return runs[0]

    async def astart_many(self, arguments: Iterable[Mapping[str, Any]], /) -> list[Run[R]]:
        """`start_many`, under asyncio."""
        return await self._starter.astart([((), kwargs) for kwargs in arguments], self._connection)

    def send(self, value: Any, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Sends a message to the run that has the key of these arguments, and returns that run.

        If there is none, it is started with these arguments, in the same commit.
        """
        run: Run[R] = on_use.sending.to_key(self._starter, value, (args, kwargs), self._connection)
        return run

    async def asend(self, value: Any, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """`send`, under asyncio."""
        run: Run[R] = await on_use.sending.lending(
            self._runtime,
            self._connection,
            lambda lent: on_use.sending.to_key(self._starter, value, (args, kwargs), lent),
        )
        return run

    def schedule(
        self, id: str, *, cron: str, timezone: str = "UTC", args: Mapping[str, Any] | None = None
    ) -> Schedule:
        """Creates or replaces the stored schedule of this id, with the options from `using`."""
        row = on_use.editing.save(
            self._starter, id, cron, timezone, args, connection=self._connection
        )
        return schedule_of(self._runtime, row)

    async def aschedule(
        self, id: str, *, cron: str, timezone: str = "UTC", args: Mapping[str, Any] | None = None
    ) -> Schedule:
        """`schedule`, under asyncio."""
        row = await self._runtime.lending(
            self._connection,
            lambda lent: on_use.editing.save(
                self._starter, id, cron, timezone, args, connection=lent
            ),
        )
        return schedule_of(self._runtime, row)

    @property
    def _connection(self) -> object:
        return self._starter.options.get("connection")


_WHY_CODE_IS_NEEDED = {
    "key": "its `key` is a function, or is made from a value that only its code can convert. "
    "Give the key with `using(key=…)`, or import the job",
    "partition": "its `partition` is a function, or is made from a value that only its code can "
    "convert. Import the job",
    "on_start": "its app has an `on_start` hook, and this one has none. Add the hook here too",
}


class RemoteStarter(Starter):
    """A job that this process knows only by its name.

    It reads the published job at each start. So making one needs no I/O, and it follows deploys.
    """

    def __init__(self, runtime: Runtime, name: str, options: StartOptions) -> None:
        self.runtime = runtime
        self.options = options
        self._name = name
        self._latest: Starter | None = None

    @property
    def name(self) -> str:
        return self._name

    @property
    def declaration(self) -> Declaration:  # type: ignore[override]
        return self._published()[0]

    @property
    def doc(self) -> str | None:
        return None

    @property
    def shared(self) -> dict[str, Any]:
        return self._current().shared

    def with_options(self, options: StartOptions) -> Starter:
        return RemoteStarter(self.runtime, self._name, options)

    def request(self, *args: Any, **kwargs: Any) -> Any:
        return self._current().request(*args, **kwargs)

    def start(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self._current().start(*args, **kwargs)

    def _published(self) -> tuple[Declaration, list[str]]:
        from tenure._features import remote

        return remote.find(self.runtime, self._name)

    def _current(self) -> Starter:
        """A starter for the job as it is published now. Raises if a start needs the job's code."""
        job, needs_code = self._published()
        supplied = {"key": "key" in self.options, "on_start": self.runtime.registry.on_start}
        for option in needs_code:
            if not supplied.get(option):
                raise InvalidArguments(
                    f"Job {job.name} cannot be started by name: {_WHY_CODE_IS_NEEDED[option]}."
                )
        latest = self._latest
        if latest is None or latest.declaration is not job:
            latest = self._latest = Starter(self.runtime, job, self.options)
        return latest
