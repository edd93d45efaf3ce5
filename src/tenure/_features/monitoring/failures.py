"""The runs that failed or timed out and have not been rerun, by job and by kind of error.

A row is added as its run ends, and goes when the run is rerun or purged. Each read is a few index
probes for each group, and counting stops at a cap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import diagnostics, failures
from tenure._model.hidden_runs import is_hidden
from tenure._model.states import Status
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow
from tenure._util.text import NAME_LIMIT

CAP = 1_000
STATUSES = (Status.FAILED, Status.TIMED_OUT)

_RAISED = ("error", "failure")
_INDEX = "tenure_failures_group"
_OF_GROUP = (
    failures.c.job == text_param("of_job"),
    failures.c.kind == text_param("of_kind"),
    failures.c.at >= number_param("since"),
)


class Summary(NamedTuple):
    job: str
    kind: str
    runs: int
    first_at: int
    latest_id: str


def record(db: StoreConnection, ended: Sequence[RunRow], now: int) -> Sequence[Move]:
    failed = [run for run in ended if run.status in STATUSES and not is_hidden(run.job)]
    found = causes(db, [(run.id, run.attempt) for run in failed if run.reason in _RAISED])
    rows = [
        {
            "run_id": run.id,
            "job": run.job,
            "kind": kind_of(run.reason, found.get(run.id)),
            "at": now,
        }
        for run in failed
    ]
    bulk.insert(db, failures, rows)
    return ()


def kind_of(reason: str | None, cause: str | None) -> str:
    """The exception's type if the job's own code raised it, and otherwise the run's reason."""
    kind = cause.partition(":")[0][:NAME_LIMIT] if cause and reason in _RAISED else reason
    return kind or "error"


def forget(db: StoreConnection, ids: Sequence[str]) -> None:
    if ids:
        db.change(_forget(db.dialect), ids=db.dialect.pack(ids))


def causes(db: StoreConnection, attempts: Sequence[tuple[str, int]]) -> dict[str, str]:
    """By run, what each of these attempts raised."""
    if not attempts:
        return {}
    wanted = set(attempts)
    rows = db.rows(_causes(db.dialect), ids=db.dialect.pack([run_id for run_id, _ in attempts]))
    return {run_id: cause for run_id, attempt, cause in rows if (run_id, attempt) in wanted}


def summaries(db: StoreConnection, since: int) -> list[Summary]:
    found = (summary(db, job, kind, since) for job, kind in _groups(db))
    return [each for each in found if each]


def summary(db: StoreConnection, job: str, kind: str, since: int) -> Summary | None:
    count, first_at, latest_id = db.row(_summary(db.dialect), of_job=job, of_kind=kind, since=since)
    return Summary(job, kind, count, first_at, latest_id) if count else None


def members(
    db: StoreConnection, job: str, kind: str, since: int, before: tuple[int, str], limit: int
) -> list[tuple[int, str]]:
    """The times and ids of a group's runs, latest first, that sort before this time and id."""
    at, run_id = before
    earlier = (failures.c.at <= at, (failures.c.at < at) | (failures.c.run_id < run_id))
    query = _latest_first(db.dialect, failures.c.at, failures.c.run_id).where(*earlier).limit(limit)
    return [(at, id) for at, id in db.rows(query, of_job=job, of_kind=kind, since=since)]


def members_after(
    db: StoreConnection, job: str, kind: str, after: tuple[int, str], until: int, limit: int
) -> list[tuple[int, str]]:
    """Like `members`, earliest first: from past this time and id, and before the time `until`."""
    at, run_id = after
    later = (failures.c.at > at) | (failures.c.run_id > run_id), failures.c.at < until
    query = sa.select(failures.c.at, failures.c.run_id).where(*_OF_GROUP, *later)
    query = _indexed(db.dialect, query.order_by(failures.c.at, failures.c.run_id)).limit(limit)
    return [(at, id) for at, id in db.rows(query, of_job=job, of_kind=kind, since=at)]


def _groups(db: StoreConnection) -> Iterator[tuple[str, str]]:
    job = ""
    while job := db.value(_next_job(db.dialect), after=job):
        kind = ""
        while kind := db.value(_next_kind(db.dialect), of_job=job, after=kind):
            yield job, kind


def _indexed(dialect: Dialect, query: Any) -> Any:
    return dialect.by_index(query, failures, _INDEX)


def _latest_first(dialect: Dialect, *columns: Any) -> Any:
    query = sa.select(*columns).where(*_OF_GROUP)
    return _indexed(dialect, query.order_by(failures.c.at.desc(), failures.c.run_id.desc()))


@built_once
def _next_job(dialect: Dialect) -> Any:
    query = sa.select(failures.c.job).where(failures.c.job > text_param("after"))
    return _indexed(dialect, query.order_by(failures.c.job).limit(1))


@built_once
def _next_kind(dialect: Dialect) -> Any:
    query = sa.select(failures.c.kind).where(_OF_GROUP[0], failures.c.kind > text_param("after"))
    return _indexed(dialect, query.order_by(failures.c.kind).limit(1))


@built_once
def _summary(dialect: Dialect) -> sa.Executable:
    times = _indexed(dialect, sa.select(failures.c.at).where(*_OF_GROUP).order_by(failures.c.at))
    return sa.select(
        sa.select(sa.func.count()).select_from(times.limit(CAP).subquery()).scalar_subquery(),
        times.limit(1).scalar_subquery(),
        _latest_first(dialect, failures.c.run_id).limit(1).scalar_subquery(),
    )


@built_once
def _causes(dialect: Dialect) -> sa.Executable:
    return sa.select(diagnostics.c.run_id, diagnostics.c.attempt, diagnostics.c.cause).where(
        dialect.among(diagnostics.c.run_id, "ids"), diagnostics.c.cause.is_not(None)
    )


@built_once
def _forget(dialect: Dialect) -> sa.Executable:
    return sa.delete(failures).where(dialect.among(failures.c.run_id, "ids"))
