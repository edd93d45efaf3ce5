"""Writing a run's history, and the details of it that code relies on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.schema import events
from tenure._model.states import Status
from tenure._runs.rows import RunRow


def row(
    run: RunRow,
    at: int,
    kind: str,
    status: Status,
    by: str | None,
    note: str | None,
    detail: str | None = None,
) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "attempt": run.attempt,
        "at": at,
        "kind": kind,
        "status": status,
        "actor": by,
        "note": note,
        "detail": detail,
    }


def add(db: StoreConnection, rows: list[dict[str, Any]]) -> None:
    bulk.insert(db, events, rows)


def details(db: StoreConnection, run_id: str) -> Sequence[Any]:
    """The `at`, `kind`, `actor`, `attempt` and `detail` of each stored event, oldest first."""
    query = sa.select(*events.c["at", "kind", "actor", "attempt", "detail"])
    return db.rows(query.where(events.c.run_id == run_id).order_by(events.c.seq))
