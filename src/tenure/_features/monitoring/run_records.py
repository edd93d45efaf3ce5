"""A run's records as an operator reads them: a page at a time, in the order in which they happened.

A page is read along the index of `ordinal`, so its cost does not grow with the run's records.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db import payloads
from tenure._db.connection import StoreConnection
from tenure._db.schema import records as table
from tenure._db.schema import runs
from tenure._model.replay import AWAITED, UNDO_PREFIX
from tenure._model.reports import RunRecord
from tenure._model.values import codec
from tenure._runs import records
from tenure._runs.reading import reads
from tenure._util.text import cleaned, digest, masked
from tenure._util.units import instant, invalid

TOO_LONG: Any = object()
"""Stands for a record's `value` that is longer than the `longest` that the caller asked for."""

_INDEX = "tenure_records_order"
_CURSOR = re.compile(r"(-?[0-9]{1,19})\.([0-9a-f]{32})")


def page(
    db: StoreConnection,
    run_id: str,
    limit: int,
    cursor: str | None = None,
    backwards: bool = False,
    longest: int | None = None,
) -> list[RunRecord]:
    """The records after `cursor`, oldest first; or those before it, newest first.

    Raises `NoResult` once they have expired.
    """
    edge = None if cursor is None else _parsed(cursor)
    found: list[Any] = []
    for which, position in (
        (table.c.ordinal.is_not(None), table.c.ordinal),
        (table.c.ordinal.is_(None), records.POSITION_BY_TIME),
    ):
        query = _select(run_id, position, longest).where(which)
        order = [position, table.c.name_hash]
        if edge is not None:
            at, hash = sa.literal(edge[0], sa.BigInteger), edge[1]
            # `<=` and `>=` come first, since an index can use them but not the OR.
            earlier = (position <= at) & ((position < at) | (table.c.name_hash < hash))
            later = (position >= at) & ((position > at) | (table.c.name_hash > hash))
            query = query.where(earlier if backwards else later)
        query = query.order_by(*(map(sa.desc, order) if backwards else order)).limit(limit)
        found += db.rows(db.dialect.by_index(query, table, _INDEX))
    found.sort(key=lambda row: (row.place, row.name_hash), reverse=backwards)
    return _described(db, run_id, found[:limit])


def in_doubt(db: StoreConnection, run_id: str, limit: int) -> list[RunRecord]:
    """The effects of which nobody knows whether they happened."""
    return _first(db, run_id, table.c.state == "in_doubt", limit, 0)


def disputed(db: StoreConnection, run_id: str, limit: int, longest: int) -> list[RunRecord]:
    """What a run did earlier, and had not asked for again when it strayed."""
    return _first(db, run_id, table.c.standing == "disputed", limit, longest)


def undos(db: StoreConnection, run_id: str, limit: int) -> list[tuple[RunRecord, RunRecord | None]]:
    """The newest calls that have an undo, each with its undo's record, once that has one."""
    query = _select(run_id, table.c.ordinal, 0).where(records.HAS_AN_UNDO)
    query = query.order_by(table.c.ordinal.desc()).limit(limit)
    if not (calls := _described(db, run_id, db.rows(query))):
        return []
    names = [UNDO_PREFIX + call.name for call in calls]
    found = _first(db, run_id, table.c.name_hash.in_([*map(digest, names)]), limit, 0)
    by_name = {undo.name: undo for undo in found}
    return [(call, by_name.get(name)) for call, name in zip(calls, names, strict=True)]


def _first(
    db: StoreConnection, run_id: str, which: sa.ColumnElement[bool], limit: int, longest: int
) -> list[RunRecord]:
    position = sa.func.coalesce(table.c.ordinal, records.POSITION_BY_TIME)
    query = _select(run_id, position, longest).where(which).order_by(position).limit(limit)
    return _described(db, run_id, db.rows(query))


def _parsed(cursor: str) -> tuple[int, str]:
    found = _CURSOR.fullmatch(cursor) if isinstance(cursor, str) else None
    if found is None or abs(int(found[1])) >= 2**63:
        raise invalid("after", cursor, "a record, or a record's `cursor`")
    return int(found[1]), found[2]


def _select(run_id: str, position: Any, longest: int | None) -> sa.Select[Any]:
    value = table.c.value if longest is None else payloads.if_short(table.c.value, longest)
    return sa.select(
        *table.c["name", "name_hash", "kind", "state", "attempt", "at"],
        position.label("place"),
        value.label("value"),
        sa.case((table.c.value.is_(None), 0), else_=1).label("has_value"),
    ).where(table.c.run_id == run_id)


def _described(db: StoreConnection, run_id: str, rows: Sequence[Any]) -> list[RunRecord]:
    lineage = reads.kept(db, run_id, "result", runs.c.lineage).lineage
    contents = [_content(row) for row in rows]
    # A child's record is not updated as the child goes on, so read the status from its own row.
    ids = [content["child"] for content in contents if content.get("child")]
    query = sa.select(runs.c.id, runs.c.status).where(db.dialect.among(runs.c.id, "ids"))
    statuses = {r.id: r.status for r in db.rows(query, ids=db.dialect.pack(ids))} if ids else {}
    return [
        RunRecord(
            name=_name(row),
            kind=row.kind,
            state=statuses.get(content.get("child")) or _state(row),
            value=content.get("value"),
            error=content.get("error"),
            child=content.get("child"),
            key=records.effect_key(run_id, lineage, row.name) if row.kind == "effect" else None,
            attempt=row.attempt,
            at=instant(row.at),
            cursor=f"{row.place}.{row.name_hash}",
        )
        for row, content in zip(rows, contents, strict=True)
    ]


def _name(row: Any) -> str:
    """The record's name, without the prefix and the number that Tenure adds to some kinds."""
    name: str = row.name
    if row.kind == "stage":
        return name.partition(":stage:")[2].rpartition(":")[0]
    if row.kind == "patch":
        return name.removeprefix("tenure:patch:")
    return "" if row.kind in ("join", "start") else name


def _state(row: Any) -> str:
    if row.state == "fatal":
        return "timed_out" if row.kind in AWAITED else "failed"
    return "applied" if (row.kind, row.state) == ("effect", "done") else str(row.state)


def _content(row: Any) -> dict[str, Any]:
    """Those of `value`, `error` and `child` that the record has. Each kind stores its own shape."""
    if row.value is None:
        return {"value": TOO_LONG} if row.has_value else {}
    if row.state == "raised":
        error = json.loads(row.value)
        text = f"{error['classes'][0][1]}: {error['text']}".removesuffix(": ")
        return {"error": cleaned(masked(text))}
    stored = json.loads(codec.plain_json(row.value))
    if row.kind == "child":
        return _child(stored, row.state)
    if row.kind == "map":
        refusal = stored.get("refusal") or (None, None)
        return {"value": {"job": stored["job"], "children": stored["started"]}, "error": refusal[1]}
    if row.kind == "loop":
        return {"value": {"done": stored["done"]}}
    if row.kind == "start":
        refusal = stored.get("busy") or stored.get("full") or stored.get("ended")
        return {"error": refusal} if refusal else {"value": {"runs": stored["runs"]}}
    if row.kind in (*AWAITED, "time") and row.state == "open":
        return {"value": {"until": instant(stored).isoformat()} if stored else None}
    if row.kind == "first":
        value = json.loads(codec.plain_json(stored.get("value", "null")))
        won = {"signal": stored.get("signal"), "child": stored.get("child"), "value": value}
        return {"value": won}
    return {"value": stored}


def _child(stored: Any, state: str) -> dict[str, Any]:
    if isinstance(stored, list):  # as format 0002 recorded it
        refusal = stored[2] if state == "refused" else None
        return {"error": refusal} if refusal else {"child": stored[0]}
    if "refusal" in stored:
        return {"error": stored["refusal"]}
    result = json.loads(codec.plain_json(stored.get("result", "null")))
    return {"child": stored["run"], "value": result}
