"""A child's row and result are kept at least as long as its parent's result."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children, runs
from tenure._util.units import SECOND

_LOOK_AGAIN = 60 * SECOND
"""The least for which the children of a run that has not ended are kept."""


def needed_until(db: StoreConnection, ids: Collection[str], now: int) -> dict[str, int]:
    """For each of these children, a time before which no ancestor's result expires.

    A run that resumed an ancestor counts too, since it has yet to start some children again.
    """
    rows: dict[str, Any] = {}
    wanted = set(ids)
    while wanted:
        found = {row.id: row for row in db.rows(_keeps(db.dialect), ids=db.dialect.pack([*wanted]))}
        rows |= dict.fromkeys(wanted) | found
        wanted = {id for row in found.values() for id in _above(row)} - rows.keys()

    def until(child: str) -> int:
        latest, seen, left = 0, set(), _above(rows[child]) if rows[child] else []
        while left:
            if (row := rows.get(left.pop())) is None or row.id in seen:
                continue
            seen.add(row.id)
            left += _above(row)
            if row.finished_at is None:
                latest = max(latest, now + max(row.keep_result, _LOOK_AGAIN))
            else:
                latest = max(latest, row.finished_at + row.keep_result)
        return latest

    return {child: until(child) for child in ids}


def _above(row: Any) -> list[str]:
    # `taken_over_by` still leads to the resumed run once the old parent has been purged.
    return [id for id in (row.parent, row.resumed_by, row.taken_over_by) if id]


@built_once
def _keeps(dialect: Dialect) -> sa.Executable:
    names = ("id", "parent", "resumed_by", "finished_at", "keep_result")
    parent = sa.select(children.c.parent).where(children.c.run_id == runs.c.id).scalar_subquery()
    query = sa.select(*(runs.c[name] for name in names), parent.label("taken_over_by"))
    return query.where(dialect.among(runs.c.id, "ids"))
