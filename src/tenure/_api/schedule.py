"""A snapshot of a schedule, and what a caller can do with it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tenure._api.run import Run
from tenure._model.cron import CronExpression
from tenure._runs.runtime import Handle, Runtime
from tenure._runs.starting.starter import Starter, declaration_of, starter_of
from tenure._util.units import instant
from tenure.errors import InvalidArguments, NotFound

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

    from tenure._api.job import Job
    from tenure._features.schedules.declared import State
    from tenure._features.schedules.stored import Stored
    from tenure._runs.starting.requests import Call


@dataclass(frozen=True, kw_only=True, repr=False)
class Schedule(Handle):
    """A schedule as it was when it was read. One that is declared in code has its job's name."""

    id: str
    job: str
    cron: str
    timezone: str
    owner: str | None
    paused: bool
    next_tick: datetime | None
    """`None` while it is paused."""
    last_run: str | None
    """The id of the run that its latest tick made."""

    if TYPE_CHECKING:
        # Not fields, so that comparing, copying or printing a schedule never reaches them.
        _runtime: Runtime = field(init=False)
        _job: Job[..., Any] | None = field(init=False)
        """`None` if this app does not declare it."""
        _row: State | Stored = field(init=False)
        _from_code: bool = field(init=False)

    def __repr__(self) -> str:
        return f"<Schedule {self.id} {self.job} {self.cron!r}>"

    def pause(self, *, connection: Connection | Session | None = None) -> Schedule:
        """Stops its ticks. Those that it misses are not made up."""
        return self._set_paused(True, None, connection)

    def unpause(self, *, connection: Connection | Session | None = None) -> Schedule:
        return self._set_paused(False, None, connection)

    def start(self, *, connection: Connection | Session | None = None) -> Run[Any]:
        """Starts a run now, with the schedule's arguments and options. It moves no tick."""
        job, call = self._job_and_call(connection)
        run: Run[Any] = starter_of(job).start([call], connection)[0]
        return run

    def delete(self, *, connection: Connection | Session | None = None) -> None:
        from tenure._features.schedules import stored

        if self._from_code:
            raise declared_in_code(self.id, "deleted")
        self._runtime.write_in(connection, lambda db: stored.delete(db, self.id))

    async def apause(self, *, connection: AsyncConnection | AsyncSession | None = None) -> Schedule:
        return await self._runtime.lending(connection, lambda lent: self.pause(connection=lent))

    async def aunpause(
        self, *, connection: AsyncConnection | AsyncSession | None = None
    ) -> Schedule:
        return await self._runtime.lending(connection, lambda lent: self.unpause(connection=lent))

    async def astart(self, *, connection: AsyncConnection | AsyncSession | None = None) -> Run[Any]:
        return await self._runtime.lending(connection, lambda lent: self.start(connection=lent))

    async def adelete(self, *, connection: AsyncConnection | AsyncSession | None = None) -> None:
        await self._runtime.lending(connection, lambda lent: self.delete(connection=lent))

    def _set_paused(self, paused: bool, by: str | None, connection: object = None) -> Schedule:
        from tenure._features.schedules import declared, stored

        runtime, job = self._runtime, self._job
        if not self._from_code:
            row = runtime.write_in(
                connection, lambda db: stored.set_paused(db, self.id, paused, by)
            )
            return of_stored(runtime, job, row)
        names = declaration_of(job).names if job else (self.id,)
        cron = CronExpression(self.cron, self.timezone)
        state = runtime.write_in(
            connection, lambda db: declared.set_paused(db, names, cron, paused, by)
        )
        return of_code(runtime, job, self.id, state)

    def _job_and_call(self, connection: object = None) -> tuple[Job[..., Any], Call]:
        """The job with the schedule's options, and its arguments, as they are stored now."""
        from tenure._features.schedules import stored

        if self._job is None:
            raise NotFound(
                f"This app has no job {self.job!r}, which the schedule {self.id!r} runs."
            )
        if self._from_code:
            return type(self._job)(Starter(self._runtime, declaration_of(self._job), {})), ((), {})
        row = self._runtime.read_in(connection, lambda db: stored.find(db, self.id))
        if row is None:
            raise stored.no_such_schedule(self.id)
        if row.job not in declaration_of(self._job).names:
            raise NotFound(f"The schedule {self.id!r} now runs {row.job}. Read it again.")
        return type(self._job)(
            Starter(self._runtime, declaration_of(self._job), json.loads(row.options))
        ), row.args


def declared_in_code(id: str, done: str) -> InvalidArguments:
    return InvalidArguments(
        f"The schedule {id!r} is declared in code, so it cannot be {done}. Pause it, or change "
        "the job's `cron`."
    )


def of_stored(runtime: Runtime, job: Job[..., Any] | None, row: Stored) -> Schedule:
    return _snapshot(runtime, job, row, row.id, row.job, row.owner, row.next_tick, from_code=False)


def of_code(runtime: Runtime, job: Job[..., Any] | None, name: str, state: State) -> Schedule:
    next_tick = None if state.paused else state.next_tick
    return _snapshot(runtime, job, state, name, name, None, next_tick, from_code=True)


def _snapshot(
    runtime: Runtime,
    job: Job[..., Any] | None,
    row: State | Stored,
    id: str,
    job_name: str,
    owner: str | None,
    next_tick: int | None,
    *,
    from_code: bool,
) -> Schedule:
    schedule = Schedule(
        id=id,
        job=job.name if job else job_name,
        cron=row.expression,
        timezone=row.timezone,
        owner=owner,
        paused=next_tick is None,
        next_tick=None if next_tick is None else instant(next_tick),
        last_run=row.last_run,
    )
    vars(schedule).update(_runtime=runtime, _job=job, _row=row, _from_code=from_code)
    return schedule
