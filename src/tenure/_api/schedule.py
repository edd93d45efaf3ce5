"""A snapshot of a schedule, and what a caller can do with it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tenure._api import on_use
from tenure._api.run import Run
from tenure._runs.runtime import Handle, Runtime, runtime_of
from tenure._util.units import instant

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

    from tenure._features.schedules.table import ScheduleRow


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
    """The id of its latest run, made by a tick or by `start`."""

    if TYPE_CHECKING:
        # Not fields, so that comparing, copying or printing a schedule never reaches them.
        _runtime: Runtime = field(init=False)
        _row: ScheduleRow = field(init=False)

    def __repr__(self) -> str:
        return f"<Schedule {self.id} {self.job} {self.cron!r}>"

    def pause(self, *, connection: Connection | Session | None = None) -> Schedule:
        """Stops its ticks. Those that it misses are not made up."""
        return set_paused(self, True, None, connection)

    def unpause(self, *, connection: Connection | Session | None = None) -> Schedule:
        """Lets it go on from its next tick."""
        return set_paused(self, False, None, connection)

    def start(self, *, connection: Connection | Session | None = None) -> Run[Any]:
        """Starts a run now, with the schedule's arguments and options. It moves no tick."""
        return start(self, None, connection)

    def delete(self, *, connection: Connection | Session | None = None) -> None:
        """Deletes a stored schedule. Its runs stay."""
        from tenure._features.schedules import table

        if self._row.in_code:
            raise on_use.editing.declared_in_code(self.id, "deleted")
        self._runtime.write_in(connection, lambda db: table.delete(db, self.id))

    async def apause(self, *, connection: AsyncConnection | AsyncSession | None = None) -> Schedule:
        """`pause`, under asyncio."""
        return await self._runtime.lending(connection, lambda lent: self.pause(connection=lent))

    async def aunpause(
        self, *, connection: AsyncConnection | AsyncSession | None = None
    ) -> Schedule:
        """`unpause`, under asyncio."""
        return await self._runtime.lending(connection, lambda lent: self.unpause(connection=lent))

    async def astart(self, *, connection: AsyncConnection | AsyncSession | None = None) -> Run[Any]:
        """`start`, under asyncio."""
        return await self._runtime.lending(connection, lambda lent: self.start(connection=lent))

    async def adelete(self, *, connection: AsyncConnection | AsyncSession | None = None) -> None:
        """`delete`, under asyncio."""
        await self._runtime.lending(connection, lambda lent: self.delete(connection=lent))


def schedule_of(runtime: Runtime, row: ScheduleRow) -> Schedule:
    job = runtime.registry.declared.get(row.job)
    schedule = Schedule(
        id=row.id,
        job=job.name if job else row.job,
        cron=row.expression,
        timezone=row.timezone,
        owner=row.owner,
        paused=row.paused,
        next_tick=None if row.next_tick is None else instant(row.next_tick),
        last_run=row.last_run,
    )
    vars(schedule).update(_runtime=runtime, _row=row)
    return schedule


def row_of(schedule: Schedule) -> ScheduleRow:
    return schedule._row  # noqa: SLF001


# The command line and the web call these directly, to record who acted.


def set_paused(
    schedule: Schedule, paused: bool, by: str | None, connection: object = None
) -> Schedule:
    runtime, seen = runtime_of(schedule), row_of(schedule)
    row = runtime.write_in(
        connection, lambda db: on_use.editing.set_paused(db, runtime.registry, seen, paused, by)
    )
    return schedule_of(runtime, row)


def start(schedule: Schedule, by: str | None, connection: object = None) -> Run[Any]:
    runtime, seen = runtime_of(schedule), row_of(schedule)
    starter, call = on_use.editing.what_to_start(runtime, seen, connection)
    run: Run[Any] = starter.start([call], connection)[0]
    on_use.editing.note_start(runtime, seen, run.id, by, connection)
    return run


@dataclass(frozen=True)
class ScheduleDetails:
    """The fields of a `Schedule`, and its record, as the command line and the API give them."""

    id: str
    job: str
    cron: str
    timezone: str
    owner: str | None
    paused: bool
    next_tick: datetime | None
    last_run: str | None
    in_code: bool
    last_tick: datetime | None
    skipped: int
    skip_reason: str | None
    changed_by: str | None


def details(schedule: Schedule) -> ScheduleDetails:
    row = row_of(schedule)
    return ScheduleDetails(
        **{each.name: getattr(schedule, each.name) for each in fields(schedule)},
        in_code=row.in_code,
        last_tick=None if row.last_tick is None else instant(row.last_tick),
        skipped=row.skipped,
        skip_reason=row.skip_reason,
        changed_by=row.changed_by,
    )
