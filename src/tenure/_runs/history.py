"""Writing a run's history."""

from __future__ import annotations

from typing import Any

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.schema import events
from tenure._model.states import Status
from tenure._runs.rows import RunRow


def row(
    run: RunRow, at: int, kind: str, status: Status, by: str | None, note: str | None
) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "attempt": run.attempt,
        "at": at,
        "kind": kind,
        "status": status,
        "actor": by,
        "note": note,
    }


def add(db: StoreConnection, rows: list[dict[str, Any]]) -> None:
    bulk.insert(db, events, rows)
