"""Stale transactions that could not be ended. Their row locks hold up whoever comes next."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import failed_evictions as failed
from tenure._util.logs import warn_sparingly


def record(db: StoreConnection, lock_names: Collection[str], cause: str) -> None:
    warn_sparingly("A stale worker's connection could not be ended, and keeps its locks. %s", cause)
    known = [name for (name,) in db.rows(sa.select(failed.c.lock_name))]
    if known and (gone := set(known) - db.dialect.held(db, known)):
        forget(db, gone)
    now = db.now()
    rows = [{"lock_name": name, "at": now, "cause": cause} for name in sorted(lock_names)]
    db.each(db.dialect.upsert(failed, lambda new: {"cause": new.cause}), rows)


def forget(db: StoreConnection, lock_names: Collection[str]) -> None:
    db.change(sa.delete(failed).where(failed.c.lock_name.in_(list(lock_names))))


def still_open(db: StoreConnection) -> Sequence[Any]:
    """The `lock_name`, `at` and `cause` of each, oldest first."""
    rows = db.rows(sa.select(failed).order_by(failed.c.at, failed.c.lock_name))
    held = db.dialect.held(db, [row.lock_name for row in rows]) if rows else ()
    return [row for row in rows if row.lock_name in held]
