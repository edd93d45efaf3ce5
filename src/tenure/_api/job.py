"""A declared job, and starting its runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from tenure._api.run import Run, already_running, snapshot_of
from tenure._api.schedule import Schedule
from tenure._db.errors import Outage
from tenure._features.hooks import calling
from tenure._features.hooks.hooks import Hook
from tenure._model import labels
from tenure._model.attempts import current_attempt
from tenure._model.hidden_runs import ON_FINISH
from tenure._model.ids import time_of
from tenure._model.job_options import checked_if_running, checked_priority
from tenure._model.start_request import Permissions, StartRequest
from tenure._model.states import FOLLOWING, HELD, IfRunning, Status
from tenure._runs import tracing
from tenure._runs.runtime import Runtime
from tenure._runs.starting.requests import Call, Limit, StartOptions
from tenure._runs.starting.starter import JobHandle, Starter
from tenure._util.text import KEY_LIMIT, checked
from tenure._util.units import Duration, instant, invalid, micros, seconds, showable_stamp, stamp
from tenure.errors import Busy, InvalidArguments

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
    from sqlalchemy.orm import Session

    from tenure._runs.rows import RunRow


# The snapshots that a start returns.


def snapshots_of_new(blank: Run[Any], request: StartRequest, now: int) -> list[Run[Any]]:
    """Made without a read: in a caller's transaction, no other connection could see the rows."""
    common = vars(blank) | {"created_at": instant(now), "due_at": instant(request.due_at(now))}
    common["tags"] = labels.tags_of(request.shared.get("tags"))
    runs = []
    for item in request.items:
        fields = common.copy()
        fields["id"], fields["key"], fields["counts"] = item["id"], item.get("key"), {}
        if "tags" in item:
            fields["tags"] = labels.tags_of(item["tags"])
        run: Run[Any] = object.__new__(Run)
        object.__setattr__(run, "__dict__", fields)
        runs.append(run)
    return runs


def snapshot_of_purged(blank: Run[Any], run_id: str) -> Run[Any]:
    """For a replay of the start of a run of which nothing is left but its id."""
    run: Run[Any] = object.__new__(Run)
    created_at = instant(time_of(run_id))
    vars(run).update(vars(blank), id=run_id, counts={}, created_at=created_at, due_at=created_at)
    return run


def snapshots_of_rows(runtime: Runtime, rows: Sequence[RunRow]) -> list[Run[Any]]:
    """For the answer to a start, which has been accepted whatever becomes of the read here."""
    from tenure._runs.reading import reads

    records = [reads.Record(row) for row in rows]
    if any(row.status in (*HELD, Status.WAITING) for row in rows):
        # It adds a holder's health, and the run for which one in line waits.
        with contextlib.suppress(Outage, Busy):
            records = runtime.database.read(reads.records, rows)
    return [snapshot_of(runtime, record) for record in records]


P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound=Hook)


class Job(JobHandle, Generic[P, R]):
    """What `@app.job` makes of a function."""

    def __init__(self, starter: Starter) -> None:
        self._runtime = starter.runtime
        self._starter = starter
        self.__doc__ = starter.declaration.function.__doc__

    @property
    def name(self) -> str:
        return self._starter.declaration.name

    def __repr__(self) -> str:
        return f"<Job {self.name}>"

    def on_finish(self, hook: H, /) -> H:
        """`App.on_finish`, for this job's runs alone."""
        calling.add(self._runtime, ON_FINISH, hook, self._starter.declaration.names)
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
        """This job with other options for its starts. The job itself is unchanged."""
        if delay is not None and at is not None:
            raise InvalidArguments("Give `delay` or `at`, not both.")
        if debounce and (delay is not None or at is not None):
            raise InvalidArguments(
                "Give `debounce`, or else `delay` or `at`: each says when to begin."
            )
        options = self._starter.options.copy()
        if debounce is not None:
            options["debounce"] = micros(seconds(debounce, "debounce"))
            if options["debounce"]:
                options.pop("delay", None)
                options.pop("at", None)
                if options.get("if_running", self._starter.declaration.if_running) not in FOLLOWING:
                    options["if_running"] = "follow"
        if if_running is not None:
            options["if_running"] = checked_if_running(if_running, bool(debounce))
        if owner is not None:
            options["owner"] = checked(owner, "owner")
        if queue is not None:
            options["queue"] = checked(queue, "queue")
        if key is not None:
            options["key"] = checked(key, "key", KEY_LIMIT)
        if request_id is not None:
            options["request_id"] = checked(request_id, "request_id", KEY_LIMIT)
        if priority is not None:
            options["priority"] = checked_priority(priority)
        if delay is not None:
            options |= {"delay": micros(seconds(delay, "delay")), "at": None}
        if at is not None:
            options["at"] = showable_stamp(at, "at")
        if budget is not None:
            options["budget"] = micros(seconds(budget, "budget", positive=True))
        if deadline is not None:
            options["deadline"] = _limit(deadline, "deadline")
        if start_by is not None:
            options["start_by"] = _limit(start_by, "start_by")
        if meta is not None:
            options["meta"] = labels.checked_meta(meta)
        if tags is not None:
            options["tags"] = labels.checked_tags(tags)
        if connection is not None:
            options["connection"] = connection
        return self._with_options(options)

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Records a run, and returns once that is committed."""
        return self._start([(args, kwargs)], self._starter.options.get("connection"))[0]

    def start_many(self, arguments: Iterable[Mapping[str, Any]], /) -> list[Run[R]]:
        """Records one run for each dict of keyword arguments: all of them, or none."""
        return self._start(
            [((), kwargs) for kwargs in arguments], self._starter.options.get("connection")
        )

    async def astart(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        return (await self._astart([(args, kwargs)]))[0]

    async def astart_many(self, arguments: Iterable[Mapping[str, Any]], /) -> list[Run[R]]:
        return await self._astart([((), kwargs) for kwargs in arguments])

    def schedule(
        self, id: str, *, cron: str, timezone: str = "UTC", args: Mapping[str, Any] | None = None
    ) -> Schedule:
        """Creates or replaces the stored schedule of this id, with the options from `using`."""
        from tenure._features.schedules import saving

        return saving.save(self, id, cron, timezone, args, self._starter.options.get("connection"))

    async def aschedule(
        self, id: str, *, cron: str, timezone: str = "UTC", args: Mapping[str, Any] | None = None
    ) -> Schedule:
        from tenure._features.schedules import saving

        return await self._runtime.lending(
            self._starter.options.get("connection"),
            lambda lent: saving.save(self, id, cron, timezone, args, lent),
        )

    def _with_options(self, options: StartOptions) -> Job[P, R]:
        return Job(Starter(self._runtime, self._starter.declaration, options))

    async def _astart(self, calls: list[Call]) -> list[Run[R]]:
        connection = self._starter.options.get("connection")
        attempt = current_attempt.get()
        with contextlib.nullcontext() if attempt is None else attempt.plain_starts.under_way():
            return await self._runtime.lending(connection, lambda lent: self._start(calls, lent))

    def _start(self, calls: list[Call], connection: object) -> list[Run[R]]:
        if not calls:
            return []
        # A start in a caller's transaction may yet be rolled back, so it is not remembered.
        if (attempt := current_attempt.get()) is None or self._runtime.borrow(connection):
            return self._traced(calls, connection)
        runs: list[Run[R]] = attempt.plain_starts.start(
            self, calls, lambda checked: self._traced(checked, None)
        )
        return runs

    def _traced(self, calls: list[Call], connection: object) -> list[Run[R]]:
        if not tracing.is_on():
            return self._record(calls, connection)
        queue = self._starter.shared["queue"]
        return tracing.sending(
            self.name, queue, len(calls), lambda: self._record(calls, connection)
        )

    def _record(self, calls: list[Call], connection: object) -> list[Run[R]]:
        from tenure._runs.starting import starts

        request = self._starter.request(calls, "start")
        runtime = self._runtime
        try:
            if (borrowed := runtime.borrow(connection)) is None:
                accepted = starts.accept(runtime.database, request)
            else:
                accepted = starts.accept_in(runtime.database, borrowed, request)
        except starts.KeyHeld as held:
            raise already_running(runtime, held) from None
        if isinstance(accepted, int):
            return snapshots_of_new(self._blank, request, accepted)
        return snapshots_of_rows(runtime, accepted)

    def _limited_to(self, may: Permissions) -> Job[P, R]:
        """For a caller who may not read or cancel every run that a busy key would lead to."""
        return Job(
            Starter(self._runtime, self._starter.declaration, self._starter.options | {"may": may})
        )

    @cached_property
    def _blank(self) -> Run[Any]:
        """What the snapshots of this job's new runs have in common."""
        from tenure._runs.rows import Record, from_dict

        row = from_dict(self._starter.shared | {"status": "pending", "attempt": 0})
        return snapshot_of(self._runtime, Record(row))


def _limit(value: datetime | Duration, name: str) -> Limit:
    if isinstance(value, datetime):
        return "at", stamp(value, name)
    if not isinstance(value, int | float | timedelta):
        raise invalid(
            name, value, "a datetime with a time zone, a number of seconds or a timedelta"
        )
    return "in", micros(seconds(value, name, positive=True))
