"""The table of published jobs. Each worker writes its jobs there when it starts.

During a deploy, workers disagree about a job. A start then follows the newest version that a live
worker has, and with no worker alive, the version that was published last.
"""

from __future__ import annotations

import json
import math
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.schema import published_jobs
from tenure._features.remote import descriptions
from tenure._model.job_options import Declaration
from tenure._runs import workers
from tenure._runs.runtime import Runtime
from tenure._util.text import digest
from tenure._util.units import SECOND
from tenure.errors import NotFound

_FRESH_FOR = 1.0
"""Seconds for which a process reuses a description that it has read."""

_UNTIL_FIRST_BEAT = 30 * SECOND
"""A worker publishes before its first beat, so for this long its rows are not taken for stale."""

_columns = published_jobs.c
_read: WeakKeyDictionary[Database, dict[str, tuple[float, str, Any]]] = WeakKeyDictionary()
"""For each name: when its description was read, a digest of that, and what `find` made of it."""


def publish(runtime: Runtime, worker: str) -> None:
    runtime.database.require_schema(writing=True)  # A first key makes the digests' secret here.
    rows = []
    for name, job in runtime.registry.declared.items():
        text = json.dumps(descriptions.describe(runtime.registry, job), default=str)
        version = runtime.database.dialect.digest(text)
        row = {"name": name, "job": job.name, "queue": job.queue, "version": version}
        rows.append(row | {"description": text})
    if rows:
        runtime.database.write(_publish, worker, rows)


def _publish(db: StoreConnection, worker: str, rows: list[dict[str, Any]]) -> None:
    query = sa.select(_columns.name, _columns.worker, _columns.version, _columns.version_since)
    earlier, now = db.rows(query.add_columns(_columns.published_at)), db.now()
    starting = {row.worker for row in earlier if row.published_at > now - _UNTIL_FIRST_BEAT}
    live = ({each.id for each in workers.live(db)} | starting) - {worker}
    # A worker that restarts with old code must not make that code the newest.
    since = {(row.name, row.version): row.version_since for row in earlier}
    names = {row["name"] for row in rows}
    stale = [row for row in earlier if row.name in names and row.worker not in live]
    one = _columns.name == sa.bindparam("of_job"), _columns.worker == sa.bindparam("of_worker")
    keys = sorted((row.name, row.worker) for row in stale)
    db.each(sa.delete(published_jobs).where(*one), [{"of_job": n, "of_worker": w} for n, w in keys])
    new = [row | {"version_since": since.get((row["name"], row["version"]), now)} for row in rows]
    bulk.insert(db, published_jobs, new, worker=worker, published_at=now)


def _description(db: StoreConnection, name: str) -> str | None:
    rows = db.rows(sa.select(published_jobs).where(_columns.name == name))
    disagree = len({row.version for row in rows}) > 1
    live = {each.id for each in workers.live(db)} if disagree else set()
    if of_live := [row for row in rows if row.worker in live]:
        return str(max(of_live, key=lambda row: row.version_since).description)
    return max(rows, key=lambda row: row.published_at).description if rows else None


def queues(db: StoreConnection) -> dict[str, str]:
    """The queue of each job that a worker has ever published, by its name and its aliases."""
    query = sa.select(_columns.name, _columns.queue).order_by(_columns.published_at)
    return {name: queue for name, queue in db.rows(query)}  # noqa: C416


def names(db: StoreConnection) -> list[str]:
    return sorted(job for (job,) in db.rows(sa.select(_columns.job).distinct()))


def find(runtime: Runtime, name: str) -> tuple[Declaration, list[str]]:
    """The job's stand-in, and the options that a start cannot apply without the job's code."""
    database = runtime.database
    now, cache = database.clock.monotonic(), _read.setdefault(database, {})
    read_at, version, found = cache.get(name, (-math.inf, "", None))
    if now - read_at > _FRESH_FOR:
        if (text := database.read(_description, name)) is None:
            known = ", ".join(database.read(names)) or "none"
            raise NotFound(
                f"No worker has published a job {name!r:.200}. Start a worker that has it. "
                f"The published jobs: {known:.1000}."
            )
        if version != digest(text):
            description = json.loads(text)
            found = descriptions.stand_in(description), description["needs_code"]
        cache[name] = now, digest(text), found
    stand_in, needs_code = found
    return stand_in, needs_code
