"""Telling listening workers, at the commit, that a job has new pending runs."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._model.values.stored_json import compact

Wakeup = tuple[str, str, bool]
"""A job, a queue, and whether the runs are due already."""


@functools.lru_cache(maxsize=1024)
def payload(wakeup: Wakeup) -> str:
    return compact(wakeup)


def parse(text: str) -> Wakeup | None:
    try:
        job, queue, ready = json.loads(text)
    except (ValueError, TypeError):
        return None  # Another program uses the same channel.
    return str(job), str(queue), bool(ready)


def send(db: StoreConnection, wakeups: Iterable[Wakeup]) -> None:
    """One statement for all of them, and none on a database that cannot notify."""
    distinct = set(wakeups)
    db.wakeups |= distinct
    if distinct and (statement := _send(db.dialect)) is not None:
        db.rows(statement, payloads="\n".join(map(payload, distinct)))


@built_once
def _send(dialect: Dialect) -> sa.Executable | None:
    each = sa.func.unnest(
        sa.func.string_to_array(text_param("payloads"), sa.func.chr(sa.text("10")))
    )
    notification = dialect.notification(each)
    return None if notification is None else sa.select(notification)
