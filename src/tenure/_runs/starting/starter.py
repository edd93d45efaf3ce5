"""A job with the options of its starts: what a `Job` is, for the layers below the API.

`Starter.start` is the whole of a start. It builds a request (`requests.py`), has the database
accept it (`starts.py`, which inserts through `inserts.py`), and answers with a `Run` for each call.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from tenure._db.errors import Outage
from tenure._model import labels
from tenure._model.attempts import current_attempt
from tenure._model.ids import time_of
from tenure._model.job_options import Declaration
from tenure._model.start_options import StartOptions
from tenure._model.start_request import Cause, StartRequest
from tenure._model.states import FINAL, HELD, Status
from tenure._runs import tracing
from tenure._runs.runtime import Handle, Runtime
from tenure._runs.starting import requests
from tenure._runs.starting.requests import Call, Origin
from tenure._util.units import instant
from tenure.errors import AlreadyRunning, Busy, NotFound

if TYPE_CHECKING:
    from tenure._runs.rows import RunRow
    from tenure._runs.starting.starts import KeyHeld


class RememberedStarts(Protocol):
    """The starts that one attempt has made, which its replay must not repeat."""

    def under_way(self) -> contextlib.AbstractContextManager[None]: ...

    def start(
        self, starter: Starter, calls: list[Call], start: Callable[[list[Call]], list[Any]], /
    ) -> list[Any]: ...


class Starter:
    remembered_starts: ClassVar[Callable[[Any], RememberedStarts]]
    """Takes the calling attempt. `_api/features.py` sets it."""

    def __init__(self, runtime: Runtime, declaration: Declaration, options: StartOptions) -> None:
        self.runtime = runtime
        self.declaration = declaration
        self.options = options

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def doc(self) -> str | None:
        return self.declaration.function.__doc__

    @cached_property
    def shared(self) -> dict[str, Any]:
        """The columns that all its runs have in common."""
        return requests.shared_columns(self.declaration, self.options)

    def using(self, options: StartOptions) -> Starter:
        """This job with these options too, which have been checked already."""
        return self.with_options(self.options | options)

    def with_options(self, options: StartOptions) -> Starter:
        """This job with these options alone."""
        return Starter(self.runtime, self.declaration, options)

    def request(
        self,
        calls: list[Call],
        cause: Cause,
        origin: Origin | None = None,
        defaults: StartOptions | None = None,
    ) -> StartRequest:
        """Does no I/O of its own. `defaults` hold where `using` has not said otherwise."""
        job, options, shared = self.declaration, self.options, self.shared
        if defaults:
            options = defaults | options
            shared = requests.shared_columns(job, options)
        return requests.for_calls(self.runtime.registry, cause, job, shared, options, calls, origin)

    def start(self, calls: list[Call], connection: object = None) -> list[Any]:
        """Records one run for each call, or none at all, and returns each one's `Run`."""
        if not calls:
            return []
        # An attempt remembers its starts, so that a replay does not repeat them. But a start in a
        # caller's transaction may yet be rolled back.
        if (attempt := current_attempt.get()) is None or self.runtime.borrow(connection):
            return self._traced(calls, connection)
        runs: list[Any] = self._starts_of(attempt).start(
            self, calls, lambda checked: self._traced(checked, None)
        )
        return runs

    async def astart(self, calls: list[Call], connection: object = None) -> list[Any]:
        attempt = current_attempt.get()
        with contextlib.nullcontext() if attempt is None else self._starts_of(attempt).under_way():
            return await self.runtime.lending(connection, lambda lent: self.start(calls, lent))

    def _starts_of(self, attempt: object) -> RememberedStarts:
        _ = self.runtime.database  # Features attach when the database is first opened.
        return Starter.remembered_starts(attempt)

    def purged_run(self, run_id: str) -> Any:
        """A `Run` as its start returned it, for a run of which nothing is left but its id."""
        created_at = instant(time_of(run_id))
        fields = {"id": run_id, "counts": {}, "created_at": created_at, "due_at": created_at}
        return _with_fields(self._blank_run, vars(self._blank_run) | fields)

    def _traced(self, calls: list[Call], connection: object) -> list[Any]:
        if not tracing.is_on():
            return self._record(calls, connection)
        queue = self.shared["queue"]
        return tracing.sending(
            self.name, queue, len(calls), lambda: self._record(calls, connection)
        )

    def _record(self, calls: list[Call], connection: object) -> list[Any]:
        from tenure._runs.starting import starts

        request, runtime = self.request(calls, "start"), self.runtime
        try:
            if (borrowed := runtime.borrow(connection)) is None:
                accepted = starts.accept(runtime.database, request)
            else:
                accepted = starts.accept_in(runtime.database, borrowed, request)
        except starts.KeyHeld as held:
            raise already_running(runtime, held) from None
        if isinstance(accepted, int):
            return self._new_runs(request, accepted)
        return stored_runs(runtime, accepted)

    def _new_runs(self, request: StartRequest, now: int) -> list[Any]:
        """Made without a read: in a caller's transaction, no other connection sees the rows."""
        blank = self._blank_run
        common = vars(blank) | {"created_at": instant(now), "due_at": instant(request.due_at(now))}
        common["tags"] = labels.tags_of(request.shared.get("tags"))
        runs = []
        for item in request.items:
            fields = common.copy()
            fields["id"], fields["key"], fields["counts"] = item["id"], item.get("key"), {}
            if "tags" in item:
                fields["tags"] = labels.tags_of(item["tags"])
            runs.append(_with_fields(blank, fields))
        return runs

    @cached_property
    def _blank_run(self) -> Any:
        """What the `Run`s of this job's new runs have in common."""
        from tenure._runs.rows import Record, from_dict

        row = from_dict(self.shared | {"status": "pending", "attempt": 0})
        return self.runtime.make_run(Record(row))


def stored_runs(runtime: Runtime, rows: Sequence[RunRow]) -> list[Any]:
    from tenure._runs.reading import reads

    records = [reads.Record(row) for row in rows]
    if any(row.status in (*HELD, Status.WAITING) for row in rows):
        # The read adds a holder's health, and the run that one in line waits for. The start
        # has been accepted, so it must not fail if the read does.
        with contextlib.suppress(Outage, Busy):
            records = runtime.database.read(reads.records, rows)
    return [runtime.make_run(record) for record in records]


def already_running(runtime: Runtime, held: KeyHeld) -> AlreadyRunning:
    """The error for a start that was refused because its key is busy."""
    from tenure._runs.rows import Record

    if held.holder is None:
        return AlreadyRunning(f"Another run has the key {held.key!r:.200}.")
    run = runtime.make_run(Record(held.holder))
    if run.started_at is not None:
        # Only a fresh read tells its health. It may have ended since, and been purged.
        with contextlib.suppress(NotFound, Outage, Busy):
            fresh = runtime.get_run(run.id)
            run = run if fresh.status in FINAL else fresh
    message = f"Run {run.id} has the key {held.key!r:.200}, and is {run.status}."
    return AlreadyRunning(message, run)


def _with_fields(run: object, fields: dict[str, Any]) -> Any:
    """Another object of the run's class. `dataclasses.replace` is too slow for `start_many`."""
    other = object.__new__(type(run))
    object.__setattr__(other, "__dict__", fields)
    return other


class JobHandle(Handle):
    """A user's `Job`, for the layers that may not import that class."""

    _starter: Starter


def starter_of(job: JobHandle) -> Starter:
    return job._starter  # noqa: SLF001


def declaration_of(job: JobHandle) -> Declaration:
    return starter_of(job).declaration
