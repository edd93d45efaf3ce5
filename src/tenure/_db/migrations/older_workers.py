"""Whether a worker of an older format is still alive."""

from __future__ import annotations

import time

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import WrongSchema
from tenure._model.attempts import presence_lock
from tenure._model.liveness import is_lost
from tenure._util.units import SECOND

_COLUMNS = ("id", "host", "pid", "lease", "beat_at")
_WORKERS = sa.Table("tenure_workers", sa.MetaData(), *(sa.Column(name) for name in _COLUMNS))
"""Has only the columns that every older format has."""


def require_none(db: StoreConnection) -> None:
    give_up = time.monotonic() + db.dialect.clock.intervals.absent_after + 0.5
    while alive := _alive(db):
        # A worker that was killed just now has lost its lock, and will soon count as dead.
        if any(alive.values()) or time.monotonic() > give_up:
            raise WrongSchema(
                "Tenure's tables cannot be upgraded while workers of an older version are alive: "
                f"{'; '.join(alive)}. Stop them, and migrate again."
            )
        time.sleep(0.1)


def require_none_in_sql(db: StoreConnection) -> str:
    """For a printed script, on a server: a statement that fails if a worker has beaten lately."""
    return (
        "-- This fails with 'more than one row' if a worker has beaten within its lease.\n"
        f"SELECT (SELECT 1 UNION ALL SELECT 1 FROM {_WORKERS.name}\n"
        f"WHERE beat_at + lease > {db.dialect.now}) AS stop_the_workers_first"
    )


def _alive(db: StoreConnection) -> dict[str, bool]:
    """Describes each live worker, and says whether it holds its presence lock."""
    dialect = db.dialect
    rows = db.rows(sa.select(_WORKERS, dialect.now.label("now")).order_by(_WORKERS.c.id))
    if not rows:
        return {}
    held, uptime = dialect.held(db, [presence_lock(row.id) for row in rows]), dialect.uptime(db)
    alive = {}
    for row in rows:
        name = f"{row.id} (pid {row.pid} on {row.host})"
        silent, lease = (row.now - row.beat_at) / SECOND, row.lease / SECOND
        if presence_lock(row.id) in held:
            # Even a frozen worker counts, since it may wake. But a server can take hours to notice
            # that a connection's machine has gone.
            if dialect.has_server and silent > lease:
                name += f", which is silent (if it is gone, delete its row from {_WORKERS.name})"
            alive[name] = True
        elif dialect.has_server and not is_lost(
            silent=silent,
            present=False,
            lease=lease,
            calm=uptime,
            absent_after=dialect.clock.intervals.absent_after,
        ):
            alive[name] = False
    return alive
