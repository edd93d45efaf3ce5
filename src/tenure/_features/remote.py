"""Starting a job by its name, from a process that has not imported its code.

Each worker publishes a description of its jobs when it starts. Another process makes a stand-in of
that: an ordinary `Declaration`, of a function that has the job's parameters and no body. So a start
by name takes the same path as any other start.

During a deploy, workers disagree about a job. A start then follows the newest version that a live
worker has, and with no worker alive, the version that was published last.
"""

from __future__ import annotations

import datetime
import decimal
import inspect
import json
import math
import pathlib
import re
import types
import typing
import uuid
from typing import Annotated, Any, Literal, cast
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.schema import published_jobs
from tenure._model.job_options import Declaration, JobOptions, placeholders
from tenure._model.reports import Keep
from tenure._model.values import codec
from tenure._runs import workers
from tenure._runs.registry import Registry
from tenure._runs.runtime import Runtime
from tenure._util.text import digest
from tenure._util.units import SECOND, seconds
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
        text = json.dumps(describe(runtime.registry, job), default=str)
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
            found = _stand_in(description), description["needs_code"]
        cache[name] = now, digest(text), found
    return cast(tuple[Declaration, list[str]], found)


# Describing a job

_SIMPLE: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Any, str, int, float, bool, bytes, types.NoneType, decimal.Decimal, uuid.UUID),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, pathlib.Path),
    )
}
"""Any process converts a value of these types exactly as the worker would."""
_JSON_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "null": types.NoneType,
    "array": list | tuple | set | frozenset,
    "object": dict,
}
_COPIED = ("queue", "priority", "if_running", "debounce", "budget", "on_interrupt", "max_pending")
_KEEPS = ("status", "result", "diagnostics")
_MOST_NESTED = 8


def describe(registry: Registry, job: Declaration) -> dict[str, Any]:
    """Plain JSON. It holds a parameter's default only if the key is made from it."""
    templates = {name: getattr(job, name) for name in ("key", "partition") if getattr(job, name)}
    fields = {name: None if callable(t) else placeholders(t) for name, t in templates.items()}
    in_templates = {field for each in fields.values() for field in each or ()}
    parameters = {
        name: _describe_parameter(job, name, with_default=name in in_templates)
        for name in job.arguments.parameters
    }
    needs_code = [
        name
        for name, used in fields.items()
        if used is None or not all(parameters.get(field, {}).get("exact") for field in used)
    ]
    return {
        "options": {
            "name": job.name,
            "aliases": job.names[1:],
            **{name: getattr(job, name) for name in _COPIED},
            **{name: text for name, text in templates.items() if name not in needs_code},
        },
        "keep": {name: seconds(getattr(job.keep, name), name) for name in _KEEPS},
        "hooks": registry.hooks.bits_of(job.name),
        "needs_code": needs_code + ["on_start"] * bool(registry.on_start),
        "parameters": list(parameters.items()),
    }


def _describe_parameter(job: Declaration, name: str, *, with_default: bool) -> dict[str, Any]:
    arguments = job.arguments
    default = arguments.default_of(name)
    found: dict[str, Any] = {
        "kind": arguments.parameters[name].kind.name,
        "required": default is inspect.Parameter.empty,
    }
    try:
        found |= _describe_type(arguments.annotation_of(name))
        if with_default and not found["required"]:
            found["default"] = codec.dump(default)
    except Exception:  # An application's annotation may raise anything, and must not stop a worker.
        found.pop("exact", None)  # The worker checks such a parameter when the run begins.
    return found


def _describe_type(annotation: Any) -> dict[str, Any]:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal and all(type(each) in (str, int) for each in members):
        return {"exact": True, "choices": members}
    members = members if origin in (typing.Union, types.UnionType) else (annotation,)
    names = [getattr(each, "__name__", "") for each in members]
    if [_SIMPLE.get(name) for name in names] == list(members):
        return {"exact": True, "types": names}
    # Only now, so that a worker whose jobs take simple values need not load pydantic.
    from pydantic import TypeAdapter

    schema = TypeAdapter(annotation).json_schema()
    return {"schema": _inlined(schema, schema.pop("$defs", {}), _MOST_NESTED)}


def _inlined(schema: Any, definitions: dict[str, Any], depth: int) -> Any:
    """Replaces each reference by its definition. Past `depth` references, anything is allowed."""
    if isinstance(schema, list):
        return [_inlined(each, definitions, depth) for each in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {name: _inlined(value, definitions, depth) for name, value in schema.items()}
    if not isinstance(reference := rest.get("$ref"), str):
        return rest
    del rest["$ref"]
    name = re.sub(".*/", "", reference)
    # A class that contains itself is written out once.
    others: dict[str, Any] = definitions | {name: {}}
    return (_inlined(definitions.get(name, {}), others, depth - 1) if depth else {}) | rest


# Making a stand-in from a description


def _stand_in(description: dict[str, Any]) -> Declaration:
    def function() -> None:
        """A job whose code is in another process."""

    parameters = [_parameter(name, each) for name, each in description["parameters"]]
    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    vars(function)["__signature__"] = inspect.Signature([context, *parameters])
    options = description["options"] | {"keep": Keep(**description["keep"])}
    job = Declaration(function, cast(JobOptions, options))
    job.published_hooks = description["hooks"]
    return job


def _parameter(name: str, described: dict[str, Any]) -> inspect.Parameter:
    from pydantic import AfterValidator, WithJsonSchema

    annotation: Any = Any
    if "choices" in described:
        annotation = Literal[tuple(described["choices"])]
    elif "types" in described:
        annotation = typing.Union[tuple(_SIMPLE[each] for each in described["types"])]  # noqa: UP007
    elif schema := described.get("schema"):
        check = AfterValidator(lambda value: _of_top_level_type(value, schema))
        annotation = Annotated[Any, check, WithJsonSchema(schema)]
    default = codec.load(described["default"]) if "default" in described else None
    return inspect.Parameter(
        name,
        getattr(inspect.Parameter, described["kind"]),
        default=inspect.Parameter.empty if described["required"] else default,
        annotation=annotation,
    )


def _of_top_level_type(value: object, schema: dict[str, Any]) -> object:
    """Refuses a JSON value of the wrong type. The worker checks what is inside, and all others."""
    members = schema.get("anyOf") or schema.get("oneOf") or [schema]
    allowed = [member.get("type") for member in members]
    given = next((name for name, kind in _JSON_TYPES.items() if _is_a(value, kind)), None)
    if given is None or None in allowed or given in allowed:
        return value
    if given == "integer" and "number" in allowed:
        return value
    raise ValueError(f"expected {' or '.join(allowed)}, not {given}")


def _is_a(value: object, kinds: Any) -> bool:
    return type(value) in (typing.get_args(kinds) or (kinds,))
