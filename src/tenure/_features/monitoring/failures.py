"""The runs that failed or timed out and have not been rerun, in groups that failed in one way.

A row is added as its run ends, and goes when the run is rerun or purged. Each read is a few index
probes for each group, and counting stops at a cap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import diagnostics, failures, runs
from tenure._model.states import Status
from tenure._runs import rows
from tenure._runs.ending.transitions import Move
from tenure._runs.reading import reads
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._util.text import checked
from tenure._util.units import instant, invalid, stamp

COUNT_CAP = 1_000
MOST_VARIANTS = 20
"""With more texts than this, as when each names an order, a job's `Failure`s form one group."""

_RAISED = ("error", "failure")


class GroupKey(NamedTuple):
    job: str
    kind: str
    """The exception's type if the job's own code raised it, or else a reason such as `budget`."""
    variant: str | None = None
    """The digest of a `Failure`'s text. Without it, the group is all failures of that kind."""


@dataclass(frozen=True)
class Group:
    key: GroupKey
    count: int
    """It stops at `COUNT_CAP`."""
    first_at: datetime
    latest: Any
    """The `Run` that failed last."""
    cause: str | None
    """What that run raised, with credentials masked."""


def record(db: StoreConnection, ended: Sequence[RunRow], now: int) -> Sequence[Move]:
    failing = (Status.FAILED, Status.TIMED_OUT)
    failed = [run for run in ended if run.status in failing and run.kind == "job"]
    keys = _keys_of(db, failed)
    new = [{"run_id": run.id, "at": now} | keys[run.id]._asdict() for run in failed]
    bulk.insert(db, failures, new)
    return ()


def forget(db: StoreConnection, ids: Sequence[str]) -> None:
    if ids:
        db.change(_forget(db.dialect), ids=db.dialect.pack(ids))


def key_of(db: StoreConnection, run_id: str) -> GroupKey | None:
    """The group that a run is in, or would be in had it failed for good and not been rerun."""
    stored = sa.select(*(failures.c[name] for name in GroupKey._fields))
    if row := db.row(stored.where(failures.c.run_id == run_id)):
        return GroupKey(*row)
    return _keys_of(db, rows.read_many(db, [run_id])).get(run_id)


def _keys_of(db: StoreConnection, failed: Sequence[RunRow]) -> dict[str, GroupKey]:
    raised = [run.id for run in failed if run.reason in _RAISED]
    found = db.rows(_error_types(db.dialect), ids=db.dialect.pack(raised)) if raised else ()
    types = {run_id: error_type for run_id, error_type in found}  # noqa: C416
    return {
        run.id: GroupKey(
            run.job,
            types.get(run.id) or run.reason or "error",
            db.dialect.digest(run.message or "") if run.reason == "failure" else None,
        )
        for run in failed
    }


def causes(db: StoreConnection, ids: Sequence[str]) -> dict[str, str]:
    """By run, what its last attempt raised, for as long as its diagnostics are kept."""
    found = db.rows(_causes(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {run_id: cause for run_id, cause in found if cause is not None}


def groups(runtime: Runtime, since: datetime | None) -> list[Group]:
    """The group with the latest failure comes first."""
    first = _stamp(since)
    found = _described(runtime, runtime.database.read(lambda db: [*_keys(db, first)]), first)
    return sorted(found, key=lambda each: (each.latest.finished_at, each.key.kind), reverse=True)


def group(runtime: Runtime, key: GroupKey, since: datetime | None) -> Group | None:
    return next(iter(_described(runtime, [key], _stamp(since))), None)


def members(
    runtime: Runtime,
    key: GroupKey,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    cursor: str | None = None,
    *,
    earliest_first: bool = False,
) -> tuple[list[Any], str | None]:
    """A group's runs, latest first, and the `cursor` that gives the next ones, if any."""
    first, end = _stamp(since), 2**63 - 1 if until is None else stamp(until, "until") + 1
    past_at, past_id = (first if earliest_first else end, "") if cursor is None else _parsed(cursor)
    at, run_id = failures.c.at, failures.c.run_id
    query = _of_group(runtime.database.dialect, key.variant is not None, at, run_id)
    if earliest_first:
        later = (at > past_at) | (run_id > past_id)
        query, first = query.where(later, at < end).order_by(at, run_id), past_at
    else:
        earlier = (at < past_at) | (run_id < past_id)
        query = query.where(at <= past_at, earlier).order_by(at.desc(), run_id.desc())
    page = runtime.database.read(lambda db: db.rows(query.limit(limit + 1), **_params(key, first)))
    ids = [row.run_id for row in page[:limit]]
    found = _runs(runtime, ids)
    following = "{}.{}".format(*page[limit - 1]) if len(page) > limit else None
    return [found[id] for id in ids if id in found], following


def _parsed(cursor: str) -> tuple[int, str]:
    at, _, run_id = cursor.partition(".")
    if not (at.isdecimal() and len(at) <= 18 and run_id.isalnum()):
        raise invalid("before", cursor, "what the previous page gave")
    return int(at), run_id


def _stamp(since: datetime | None) -> int:
    return 0 if since is None else stamp(since, "since")


def _runs(runtime: Runtime, ids: Sequence[str]) -> dict[str, Any]:
    found = runtime.database.read(reads.many, ids) if ids else ()
    return {record.row.id: runtime.make_run(record) for record in found}


def _described(runtime: Runtime, keys: Sequence[GroupKey], since: int) -> list[Group]:
    def summary(db: StoreConnection, key: GroupKey) -> Any:
        return key, *db.row(_summary(db.dialect, key.variant is not None), **_params(key, since))

    summaries = runtime.database.read(lambda db: [summary(db, key) for key in keys])
    latest = _runs(runtime, [run_id for *_, run_id in summaries if run_id])
    raised = runtime.database.read(causes, list(latest))
    return [
        Group(key, count, instant(first_at), latest[run_id], raised.get(run_id))
        for key, count, first_at, run_id in summaries
        if run_id in latest
    ]


def _keys(db: StoreConnection, since: int) -> Iterator[GroupKey]:
    for job in _values(db, "job"):
        for kind in _values(db, "kind", of_job=job):
            found = _values(db, "variant", of_job=job, of_kind=kind, since=since)
            variants = list(islice(found, MOST_VARIANTS + 1))
            if 0 < len(variants) <= MOST_VARIANTS:
                yield from (GroupKey(job, kind, variant) for variant in variants)
            else:
                yield GroupKey(job, kind)


def _values(db: StoreConnection, column: str, **params: Any) -> Iterator[str]:
    """The distinct values of a column, with one probe of an index for each."""
    value = ""
    while value := db.value(_next_value(db.dialect, column), after=value, **params):
        yield value


def _params(key: GroupKey, since: int) -> dict[str, Any]:
    given = {name: part for name, part in key._asdict().items() if part is not None}
    return {f"of_{name}": checked(part, name) for name, part in given.items()} | {"since": since}


def _indexed(dialect: Dialect, query: Any, by_variant: bool) -> Any:
    index = "tenure_failures_variant" if by_variant else "tenure_failures_group"
    return dialect.by_index(query, failures, index)


def _of_group(dialect: Dialect, by_variant: bool, *columns: Any) -> Any:
    names = GroupKey._fields if by_variant else ("job", "kind")
    same = (failures.c[name] == text_param(f"of_{name}") for name in names)
    query = sa.select(*columns).where(*same, failures.c.at >= number_param("since"))
    return _indexed(dialect, query, by_variant)


@built_once
def _next_value(dialect: Dialect, name: str) -> Any:
    column, before = failures.c[name], GroupKey._fields[: GroupKey._fields.index(name)]
    same = (failures.c[each] == text_param(f"of_{each}") for each in before)
    query = sa.select(column).where(*same, column > text_param("after"))
    if name == "variant":
        query = query.where(failures.c.at >= number_param("since"))
    return _indexed(dialect, query.order_by(column).limit(1), name == "variant")


@built_once
def _summary(dialect: Dialect, by_variant: bool) -> sa.Executable:
    """The count, the first time, and the id of the latest run."""
    at, run_id = failures.c.at, failures.c.run_id
    times = _of_group(dialect, by_variant, at).order_by(at)
    latest = _of_group(dialect, by_variant, run_id).order_by(at.desc(), run_id.desc())
    count = sa.select(sa.func.count()).select_from(times.limit(COUNT_CAP).subquery())
    return sa.select(*(each.scalar_subquery() for each in (count, times.limit(1), latest.limit(1))))


def _of_last_attempts(dialect: Dialect, column: sa.Column[str]) -> sa.Select[Any]:
    # The attempts that call a run's undos come after the one that raised, and name no cause.
    raised = [sa.literal_column(f"'{reason}'", sa.String) for reason in _RAISED]
    last = (diagnostics.c.attempt == runs.c.attempt) | runs.c.reason.in_(raised)
    found = sa.select(column).where(diagnostics.c.run_id == runs.c.id, last, column.is_not(None))
    value = (
        found.order_by(diagnostics.c.attempt.desc()).limit(sa.literal_column("1")).scalar_subquery()
    )
    return sa.select(runs.c.id, value).where(dialect.among(runs.c.id, "ids"))


@built_once
def _error_types(dialect: Dialect) -> sa.Executable:
    return _of_last_attempts(dialect, diagnostics.c.error_type)


@built_once
def _causes(dialect: Dialect) -> sa.Executable:
    ended = runs.c.finished_at
    kept = ended.is_(None) | (ended + runs.c.keep_diagnostics > dialect.now)
    return _of_last_attempts(dialect, diagnostics.c.cause).where(kept)


@built_once
def _forget(dialect: Dialect) -> sa.Executable:
    return sa.delete(failures).where(dialect.among(failures.c.run_id, "ids"))
