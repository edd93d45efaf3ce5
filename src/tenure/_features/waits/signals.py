"""The signals of a run. The first row of a name wins, and is never changed.

A wait that times out inserts a row with no value. So the primary key decides between a signal
and a timeout, even while the sender's transaction is still open.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import checkpoints, signals
from tenure._runs import records, rows
from tenure._runs.parts import Resumes
from tenure._util.text import digest

_OF_RUN = signals.c.run_id == text_param("run")


def find(db: StoreConnection, run_id: str, name: str) -> Any:
    """The row, whose `value` is JSON text, or `None` if the wait timed out."""
    return db.row(_find(db.dialect), run=run_id, hash=digest(name))


def counts(db: StoreConnection, run_ids: Sequence[str]) -> dict[str, int]:
    """How many signals each of these runs has been sent, if any."""
    found = db.rows(_counts(db.dialect), ids=db.dialect.pack(list(set(run_ids)))) if run_ids else ()
    return {row[0]: row[1] for row in found}


def count(db: StoreConnection, run_id: str) -> int:
    return counts(db, [run_id]).get(run_id, 0)


def insert(db: StoreConnection, run_id: str, name: str, value: str) -> None:
    """Raises the driver's error if the name has a row."""
    db.change(sa.insert(signals), run_id=run_id, name_hash=digest(name), value=value)


def close(db: StoreConnection, run_id: str, name: str) -> None:
    """Records a timeout, unless a signal has come. It waits for one that is being committed."""
    statement = db.dialect.upsert(signals, lambda new: {"name_hash": new.name_hash})
    db.change(statement, run_id=run_id, name_hash=digest(name), value=None)


def inherit(db: StoreConnection, resumes: Resumes) -> None:
    """A resumed rerun gets each signal, but waits afresh if a timeout ended the old run."""
    timed_out = sa.select(checkpoints.c.run_id).where(
        checkpoints.c.run_id == signals.c.run_id,
        checkpoints.c.name_hash == signals.c.name_hash,
        records.ENDED_THE_RUN,
    )
    old_ids = [old.id for old, _ in resumes]
    rows.copy_to_heirs(db, signals, old_ids, timed_out.scalar_subquery().is_(None))


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(signals.c.value).where(_OF_RUN, signals.c.name_hash == text_param("hash"))


@built_once
def _counts(dialect: Dialect) -> sa.Executable:
    sent = dialect.among(signals.c.run_id, "ids"), signals.c.value.is_not(None)
    return sa.select(signals.c.run_id, sa.func.count()).where(*sent).group_by(signals.c.run_id)
