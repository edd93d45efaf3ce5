"""Recognising a request that was sent before.

A run's row names the request that made it. A start that may be answered with an existing run also
writes a row in `requests`, whose primary key decides between two sendings that race.

The key includes the job's name. So a job with aliases looks for its key under each of its names,
and writes a row for each alias, which processes that still have the old name will find.
"""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import requests, runs
from tenure._model.start_request import StartRequest
from tenure._runs import rows as run_rows
from tenure._runs.rows import RunRow
from tenure.errors import InvalidArguments


def earlier(db: StoreConnection, request: StartRequest) -> list[RunRow]:
    """The runs that answered this request before, if it was sent before and they still exist."""
    if not (keys := request.column("request_key")):
        return []
    own_key = {other: key for key in keys for other in (key, *request.alias_keys.get(key, ()))}
    packed = db.dialect.pack(list(own_key))
    rows = db.rows(_sent(db.dialect), keys=packed)
    if not (sent := [(key, run_id, own or other) for key, run_id, own, other in rows]):
        return []
    found = {run.id: run for run in run_rows.read_many(db, [run_id for _, run_id, _ in sent])}
    answers = {own_key[key]: found[run_id] for key, run_id, _ in sent if run_id in found}
    ours = {request.shared["request_args"], request.untyped_args}
    same = {args for _, run_id, args in sent if run_id in found} <= ours
    if answers and not (same and len(answers) == len(keys)):
        first = next(iter(answers.values()))
        # If the request joined another owner's run, the error must not give away that run's id.
        used_for = f"run {first.id}" if first.owner == request.shared["owner"] else "a run"
        raise InvalidArguments(f"This request_id was used for {used_for} with other arguments.")
    return [answers[key] for key in keys] if answers else []


def remember(db: StoreConnection, request: StartRequest, answers: Sequence[str]) -> None:
    """Stores which runs answered the request, for the keys that the runs' own rows may lack."""
    rows = []
    for key, run_id in zip(request.column("request_key"), answers, strict=False):
        own = [] if request.if_running == "refuse" else [key]
        columns = {"request_args": request.shared["request_args"], "run_id": run_id}
        rows += [{"request_key": each} | columns for each in own + request.alias_keys.get(key, [])]
    bulk.insert_in_chunks(db, requests, rows)


@built_once
def _sent(dialect: Dialect) -> sa.Executable:
    # Each table's payload has a column of the result to itself, so that it is opened as its own.
    other = sa.type_coerce(sa.null(), requests.c.request_args.type).label("other")
    own = sa.select(runs.c.request_key, runs.c.id, runs.c.request_args, other).where(
        runs.c.request_key.is_not(None), dialect.among(runs.c.request_key, "keys")
    )
    answered = sa.select(
        requests.c.request_key, requests.c.run_id, sa.null(), requests.c.request_args
    )
    return sa.union_all(own, answered.where(dialect.among(requests.c.request_key, "keys")))
