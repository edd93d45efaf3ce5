"""Workers: their rows, their beats, and whether each is alive."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import failed_evictions as failed
from tenure._db.schema import runs, workers
from tenure._model.attempts import SERVICES, is_lost, presence_lock, service_lock
from tenure._runs.rows import IS_HELD
from tenure._util.logs import warn_sparingly
from tenure._util.text import cleaned
from tenure._util.units import SECOND

if TYPE_CHECKING:
    from tenure._db.database import Database


@dataclass(frozen=True)
class WorkerStatus:
    id: str
    beat_at: int
    lost: bool
    row: Any
    """Its `host`, `pid`, `lease`, `registered_at` and `draining`."""
    fault: str | None
    """Why it cannot work, as of its last beat."""
    silent_but_connected: bool
    """The worker is lost but holds its presence lock, so it is frozen or cannot write its beats."""

    @cached_property
    def jobs(self) -> dict[str, dict[str, Any]]:
        """What the worker publishes about each of its jobs, by name and by alias."""
        return dict(json.loads(self.row.jobs))

    @cached_property
    def queues(self) -> list[str]:
        """Empty if it serves them all."""
        return list(json.loads(self.row.queues))

    def serves(self, job: str, queue: str | None = None) -> bool:
        working = not (self.lost or self.fault or self.row.draining)
        return working and job in self.jobs and (queue in (None, *self.queues) or not self.queues)


def beat(database: Database, worker: str, fault: str | None) -> bool:
    """Records that the worker lives, and any `fault`. Returns whether the worker has a row."""
    if database.dialect.beat_outside(presence_lock(worker), fault):
        return bool(database.read(lambda db: db.value(_known(db.dialect), worker=worker)))
    values = {"worker": worker, "new_fault": fault}
    return bool(database.write_one(lambda db: db.change(_beat(db.dialect), **values)))


def register(db: StoreConnection, identity: dict[str, Any]) -> None:
    now = db.now()
    statement = db.dialect.upsert(workers, lambda new: {"draining": new.draining})
    db.change(statement, **identity, registered_at=now, beat_at=now, node=db.dialect.home.node)
    if db.dialect.locks_end_with_connection:
        # The worker may have been taken for lost earlier, but the locks it holds now are not stale.
        _forget_failed_evictions(
            db, [presence_lock(identity["id"]), *service_locks(identity["id"])]
        )


def remove(db: StoreConnection, worker: str) -> None:
    db.change(sa.delete(workers).where(workers.c.id == worker))


def statuses(db: StoreConnection, *, healthy_for: float = math.inf) -> list[WorkerStatus]:
    """Every worker with a row. `healthy_for` is the time since the caller last met an outage."""
    rows = db.rows(_all(db.dialect))
    beats, faults = {}, {}
    for row in rows:
        outside = db.dialect.last_beat_outside(presence_lock(row.id))
        beats[row.id], faults[row.id] = outside or (row.beat_at, None)
    silence = {row.id: (row.now - beats[row.id]) / SECOND for row in rows}
    absent_after = db.dialect.clock.intervals.absent_after
    suspects = [row.id for row in rows if silence[row.id] > min(absent_after, row.lease / SECOND)]
    present: Collection[str] = ()
    if suspects:
        present = db.dialect.held(db, [presence_lock(worker) for worker in suspects])
        healthy_for = min(healthy_for, db.dialect.uptime(db))
    found = []
    for row in rows:
        connected = presence_lock(row.id) in present
        lost = row.id in suspects and is_lost(
            silent=silence[row.id],
            present=connected,
            lease=row.lease / SECOND,
            healthy_for=healthy_for,
            absent_after=absent_after,
        )
        fault = faults[row.id] or row.fault
        found.append(WorkerStatus(row.id, beats[row.id], lost, row, fault, lost and connected))
    return found


def live(db: StoreConnection) -> list[WorkerStatus]:
    return [worker for worker in statuses(db) if not worker.lost]


def split_cluster(seen: Sequence[WorkerStatus]) -> str | None:
    """The problem, if live workers are connected to several nodes of a Galera cluster."""
    nodes = sorted({each.row.node for each in seen if each.row.node and not each.lost})
    if len(nodes) < 2:
        return None
    return (
        f"Workers are on different nodes of the Galera cluster ({', '.join(nodes)}). Nodes share "
        "no locks, so `concurrency`, `rate` and app.lock do not hold between them."
    )


def holdings(db: StoreConnection, worker: str) -> Sequence[Any]:
    """The `id`, `attempt`, `job` and `cancel` of each run that the database says it holds."""
    return db.rows(_holdings(db.dialect), worker=worker)


def holders(db: StoreConnection) -> set[str]:
    return {worker for (worker,) in db.rows(sa.select(runs.c.worker).where(IS_HELD).distinct())}


def evict(db: StoreConnection, lock_names: Collection[str]) -> None:
    """Ends the transactions that carry these locks, and waits a little for them to be gone.

    The fence alone keeps a stale holder from committing, so failing here (another database user
    may not end our connections) only leaves its row locks in place for longer.
    """
    give_up = time.monotonic() + 2
    cause = "The server was asked to end it, and has not yet."
    try:
        db.dialect.evict(db, lock_names)
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        cause, give_up = cleaned(str(error.orig).partition("\n")[0], 300), 0.0
    while db.dialect.locks_end_with_connection and (left := db.dialect.held(db, lock_names)):
        if time.monotonic() > give_up:
            return _note_failed_evictions(db, left, cause)
        time.sleep(0.01)


def _note_failed_evictions(db: StoreConnection, lock_names: Collection[str], cause: str) -> None:
    warn_sparingly("A stale worker's connection could not be ended, and keeps its locks. %s", cause)
    known = [name for (name,) in db.rows(sa.select(failed.c.lock_name))]
    if known and (gone := set(known) - db.dialect.held(db, known)):
        _forget_failed_evictions(db, gone)
    now = db.now()
    rows = [{"lock_name": name, "at": now, "cause": cause} for name in sorted(lock_names)]
    db.each(db.dialect.upsert(failed, lambda new: {"cause": new.cause}), rows)


def _forget_failed_evictions(db: StoreConnection, lock_names: Collection[str]) -> None:
    db.change(sa.delete(failed).where(failed.c.lock_name.in_(list(lock_names))))


def failed_evictions(db: StoreConnection) -> Sequence[Any]:
    """Stale transactions that could not be ended and are still open, oldest first.

    Each row has `lock_name`, `at` and `cause`. Their row locks hold up the run's next holder.
    """
    rows = db.rows(sa.select(failed).order_by(failed.c.at, failed.c.lock_name))
    held = db.dialect.held(db, [row.lock_name for row in rows]) if rows else ()
    return [row for row in rows if row.lock_name in held]


def evict_holder(
    db: StoreConnection, attempts: Collection[str], supervisor: Collection[str]
) -> None:
    """Evicts runners first. On SQLite, that spares a supervisor which only waited for a runner."""
    for lock_names in filter(None, (attempts, supervisor)):
        evict(db, lock_names)


def service_locks(worker: str) -> list[str]:
    return [service_lock(worker, service) for service in SERVICES]


def dismiss(db: StoreConnection, seen: WorkerStatus) -> None:
    """Removes a lost worker, unless it has beaten since."""
    db.change(_dismiss(db.dialect), worker=seen.id, beat=seen.row.beat_at)
    db.dialect.forget([presence_lock(seen.id)])


@built_once
def _known(dialect: Dialect) -> sa.Executable:
    return sa.select(workers.c.id).where(workers.c.id == text_param("worker"))


@built_once
def _beat(dialect: Dialect) -> sa.Executable:
    beating = sa.update(workers).where(workers.c.id == text_param("worker"))
    node = dialect.node if dialect.home.node else None
    return beating.values(beat_at=dialect.now, node=node, fault=text_param("new_fault"))


@built_once
def _all(dialect: Dialect) -> sa.Executable:
    return sa.select(workers, dialect.now.label("now")).order_by(workers.c.id)


@built_once
def _holdings(dialect: Dialect) -> sa.Executable:
    # A cancel does not stop the undos that it has led to.
    cancel = sa.case((runs.c.ending.is_(None), runs.c.cancel), else_=sa.literal_column("0"))
    query = sa.select(runs.c.id, runs.c.attempt, runs.c.job, cancel.label("cancel"))
    return query.where(IS_HELD, runs.c.worker == text_param("worker"))


@built_once
def _dismiss(dialect: Dialect) -> sa.Executable:
    unchanged = workers.c.beat_at == number_param("beat")
    return sa.delete(workers).where(workers.c.id == text_param("worker"), unchanged)


def hosts_of(db: StoreConnection, run_ids: Sequence[str]) -> dict[str, str]:
    """By run, the host of the worker that has it."""
    query = sa.select(runs.c.id, workers.c.host).join(workers, workers.c.id == runs.c.worker)
    query = query.where(db.dialect.among(runs.c.id, "ids"))
    return {row.id: row.host for row in db.rows(query, ids=db.dialect.pack(run_ids))}
