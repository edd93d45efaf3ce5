"""What the front ends read about runs, beyond the methods of `Run`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import IO, Any, NamedTuple

from tenure._api.app import App
from tenure._api.run import Run
from tenure._features.files import files
from tenure._features.files.storage import files_of
from tenure._features.keys import lines
from tenure._model.reports import Effect
from tenure._model.states import Health, Status
from tenure._runs import history
from tenure._runs.reading import reads
from tenure._runs.runtime import runtime_of
from tenure._util.text import digest
from tenure._util.units import instant
from tenure.errors import NotFound

_IDS_PER_QUERY = 1_000


class Recovery(NamedTuple):
    at: datetime
    by: str | None
    attempt: int
    action: str


class EndedStage(NamedTuple):
    name: str
    attempt: int
    began_at: datetime
    ended_at: datetime


def get_many(app: App, ids: Sequence[str]) -> dict[str, Run[Any]]:
    """By id. A run that does not exist is left out."""
    found = {}
    for first in range(0, len(ids), _IDS_PER_QUERY):
        for record in runtime_of(app).database.read(
            reads.many, ids[first : first + _IDS_PER_QUERY]
        ):
            run = runtime_of(app).make_run(record)
            found[run.id] = run
    return found


def key_holder(run: Run[Any]) -> str | None:
    """For a run in line, the id of the run that has its key."""
    if run.status != Status.WAITING or run.key is None:
        return None
    key = digest(run.key)
    holder = runtime_of(run).database.read(lines.holder_ids, [key]).get(key)
    return None if holder == run.id else holder


def not_found(run_id: str) -> NotFound:
    """The error of `app.get`, for a run whose existence must not be revealed."""
    return reads.no_such_run(run_id)


def file_sizes(run: Run[Any]) -> dict[str, int]:
    """The run's files by name. Raises `NoResult` once they have expired."""
    found = runtime_of(run).database.read(files.visible, run.id)
    return {name: file.size for name, file in found.items()}


def open_file(run: Run[Any], name: str) -> tuple[IO[bytes], int] | None:
    """The file and its size, from one read, since a running job may write the file again."""
    runtime = runtime_of(run)
    found = runtime.database.read(files.visible, run.id).get(name)
    return None if found is None else (files_of(runtime).open(found), found.size)


def recoveries(run: Run[Any]) -> list[Recovery]:
    return [
        Recovery(instant(event.at), event.actor, event.attempt, event.detail)
        for event in runtime_of(run).database.read(history.details, run.id)
        if event.kind == "recovered" and event.detail
    ]


def ended_stages(run: Run[Any]) -> list[EndedStage]:
    return [
        EndedStage(row.name, row.attempt, instant(row.began_at), instant(row.ended_at))
        for row in runtime_of(run).database.read(reads.stages_of, run.id)
    ]


def effects_in_doubt(run: Run[Any]) -> list[Effect]:
    # Under a live holder, an effect that is unsettled is merely under way.
    if run.status != Status.NEEDS_REVIEW and run.health != Health.LOST:
        return []
    return [effect for effect in run.effects() if effect.state == "in_doubt"]
