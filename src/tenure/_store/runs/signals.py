"""The signals of a run. The first row of a name wins, and is never changed.

A wait that times out inserts a row with no value. So the primary key decides between a signal
and a timeout, even while the sender's transaction is still open.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._store.connection.store_connection import StoreConnection, built_once, text_param
from tenure._store.dialects.base import Dialect
from tenure._store.schema import signals
from tenure._util.text import digest

_OF_RUN = signals.c.run_id == text_param("run")


def find(db: StoreConnection, run_id: str, name: str) -> Any:
    """The row, whose `value` is JSON text, or `None` if the wait timed out."""
    return db.row(_find(db.dialect), run=run_id, hash=digest(name))


def sent(db: StoreConnection, wanted: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these pairs of a run's id and a name that have a row."""
    if not wanted:
        return set()
    hashed = {(run_id, digest(name)): (run_id, name) for run_id, name in wanted}
    ids, hashes = (db.dialect.pack(list(set(column))) for column in zip(*hashed, strict=True))
    found = map(tuple, db.rows(_sent(db.dialect), ids=ids, hashes=hashes))
    return {hashed[pair] for pair in found if pair in hashed}


def count(db: StoreConnection, run_id: str) -> int:
    query = sa.select(sa.func.count()).where(_OF_RUN, signals.c.value.is_not(None))
    return int(db.value(query, run=run_id))


def insert(db: StoreConnection, run_id: str, name: str, value: str) -> None:
    """Raises the driver's error if the name has a row."""
    db.change(sa.insert(signals), run_id=run_id, name_hash=digest(name), value=value)


def close(db: StoreConnection, run_id: str, name: str) -> None:
    """Records a timeout, unless a signal has come. It waits for one that is being committed."""
    statement = db.dialect.upsert(signals, lambda new: {"name_hash": new.name_hash})
    db.change(statement, run_id=run_id, name_hash=digest(name), value=None)


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(signals.c.value).where(_OF_RUN, signals.c.name_hash == text_param("hash"))


@built_once
def _sent(dialect: Dialect) -> sa.Executable:
    return sa.select(signals.c.run_id, signals.c.name_hash).where(
        dialect.among(signals.c.run_id, "ids"), dialect.among(signals.c.name_hash, "hashes")
    )
