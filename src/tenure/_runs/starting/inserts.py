"""Inserting pending runs, and waking the workers that could take them."""

from __future__ import annotations

import os
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.payloads import keyed
from tenure._db.schema import runs
from tenure._model.start_request import StartRequest, readiness
from tenure._model.waits import earliest
from tenure._runs import tags

_IN_LINE = {"status": "waiting", "waiting": "line", "ready": 0}
_CHUNK_ROWS = 5_000
_CHUNK_BYTES = 4_000_000


def is_one_statement(dialect: Dialect, request: StartRequest) -> bool:
    plain = dialect.writable_ctes and not tags.any_in(request)
    return plain and _due_now(request) and len(_chunks(request)) == 1


def insert(db: StoreConnection, request: StartRequest, *, in_line: bool = False) -> int:
    """Returns the time of creation. Runs `in_line` are inserted as waiting for their key."""
    dialect = db.dialect
    shared = {name: value for name, value in request.shared.items() if value is not None}
    if (cipher := dialect.cipher) is not None:
        for row in (shared, *request.items):
            if "partition_key" in row:
                row["partition_key"] = keyed(cipher, row["partition_key"])
    now = 0
    chunks = _chunks(request)
    if in_line or len(chunks) > 1 or not (dialect.writable_ctes and _due_now(request)):
        now = db.now()
        limits = request.limits(now)
        due_at, expires_at = request.due_at(now), earliest(limits.values())
        timing = readiness(now, due_at, expires_at)
        if in_line:
            timing |= _IN_LINE | {"wake_at": expires_at}
        shared |= {"created_at": now, **limits, **timing}
    own = tuple(request.items[0])
    db.wakeups.add((shared["job"], shared["queue"], bool(shared.get("ready", 1))))
    for chunk in chunks:
        if not dialect.writable_ctes:
            db.each(_insert(dialect, (*shared, *own), ()), [shared | item for item in chunk])
            continue
        if len(chunk) == 1:
            statement, values = _insert(dialect, (*shared, *own), ()), chunk[0]
        else:
            statement, values = _insert(dialect, tuple(shared), own), _joined(db, chunk)
        params = {f"new_{name}": value for name, value in (shared | values).items()}
        clock = db.value(statement, **params)
        now = now or clock
    if tags.any_in(request):
        tags.insert(db, request)
    return now


def _joined(db: StoreConnection, items: list[dict[str, Any]]) -> dict[str, str]:
    """Each column as one string, which costs both sides far less than an array or JSON."""
    items = db.seal_rows(runs, items)
    # Only a key can hold a line break.
    separator = f"<{os.urandom(16).hex()}>" if "key" in items[0] else "\n"
    columns = {name: separator.join([item[name] for item in items]) for name in items[0]}
    return columns | {"separator": separator}


def _due_now(request: StartRequest) -> bool:
    return not request.delay and request.at is None and not request.has_limits


def _chunks(request: StartRequest) -> list[list[dict[str, Any]]]:
    items = request.items
    if len(items) == 1:
        return [items]
    large = request.column("args") + request.column("meta")
    if len(items) <= _CHUNK_ROWS and sum(map(len, large)) <= _CHUNK_BYTES:
        return [items]
    chunks, start, size = [], 0, 0
    for index, item in enumerate(items):
        if index - start == _CHUNK_ROWS or size > _CHUNK_BYTES:
            chunks.append(items[start:index])
            start, size = index, 0
        size += len(item["args"]) + len(item.get("meta", ""))
    return [*chunks, items[start:]]


@built_once
def _insert(dialect: Dialect, bound: tuple[str, ...], listed: tuple[str, ...]) -> sa.Executable:
    """`bound` columns are parameters; each `listed` one is a parameter with every row's value."""
    prefix = "new_" if dialect.writable_ctes else ""
    values: dict[str, Any] = {
        name: sa.bindparam(prefix + name, type_=runs.c[name].type) for name in bound
    }
    if not dialect.writable_ctes:
        # Nothing but parameters, so that MySQL's driver can join the rows into one statement.
        return sa.insert(runs).values({"status": sa.bindparam("status", "pending")} | values)
    values.setdefault("status", sa.literal_column("'pending'"))
    if "created_at" not in bound:
        values |= {"created_at": dialect.now, "due_at": dialect.now}
        values["ready"] = sa.literal_column("1")
    if listed:
        for name in listed:
            parts = sa.func.string_to_array(text_param(f"new_{name}"), text_param("new_separator"))
            values[name] = sa.func.unnest(parts)
        added = sa.insert(runs).from_select(list(values), sa.select(*values.values()))
    else:
        added = sa.insert(runs).values(values)
    return sa.select(dialect.now).add_cte(added.cte())
