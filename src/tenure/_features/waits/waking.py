"""What callers send to a run that waits or is delayed: a signal, or the word to go on now."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.errors import Duplicate
from tenure._db.schema import runs
from tenure._features.waits import signals, waits
from tenure._features.waits.revisits import Agenda
from tenure._model import outcome
from tenure._model.start_request import readiness
from tenure._model.states import FINAL, Status
from tenure._model.values import codec
from tenure._model.waits import SIGNALS_LIMIT
from tenure._runs import history, records, rows, wakeups
from tenure._runs.ending import transitions
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow
from tenure.errors import InvalidArguments, InvalidTransition, NotFound


def wake(db: StoreConnection, run_id: str, by: str | None) -> bool:
    """False if the run was due already."""
    run, now = rows.lock(db, run_id), db.now()
    if run.status == Status.PENDING:
        if run.ready:
            return False
        due_at = min(run.due_at, now)
        rows.change(db, run, **readiness(now, due_at, run.expires_at))
        wakeups.send(db, [(run.job, run.queue, True)])
        transitions.log(db, run, "woken", by=by)
        return True
    parked = waits.read(db, [run_id]).get(run_id, waits.Parked())
    names = [wait.name for wait in parked.waits if wait.kind == "time"]
    if run.status != Status.WAITING or not names:
        state = f"is {run.status}. {run.message or ''}".strip()
        raise InvalidTransition(f"Only a wait for a time can be cut short. Run {run_id} {state}")
    records.cut_short(db, run_id, names)
    transitions.apply(db, [Move(run, outcome.WOKEN, by)], now)
    return True


def signal(database: Database, run_id: str, name: str, value: str, by: str | None) -> None:
    """Stores the signal and wakes the run, in a transaction of Tenure's own."""
    try:
        database.write(_signal, run_id, name, value, by)
    except Duplicate:
        # Another signal or the timeout came first, just now. This time it is seen.
        database.write(_signal, run_id, name, value, by)


def _signal(db: StoreConnection, run_id: str, name: str, value: str, by: str | None) -> None:
    # The lock keeps the run from ending between the look and the commit.
    run = rows.lock(db, run_id)
    if _is_new(db, run, name, value):
        _store(db, run, name, value, by)
        if run.status == Status.WAITING:
            agenda = Agenda()
            agenda.add(run_id)
            transitions.apply(db, [], db.now(), agenda)


def signal_in(
    database: Database, db: StoreConnection, run_id: str, name: str, value: str, by: str | None
) -> None:
    """Stores the signal in the caller's transaction. It only inserts, and locks no run."""
    database.require_schema(db)

    # The caller's snapshot may be old, so a connection of our own looks first. But only the
    # caller's shows a run or a signal that this very transaction has written.
    def in_theirs() -> RunRow | None:
        with db.dialect.borrowed(db):
            return _unsent(db, run_id, name, value)

    looks: list[Callable[[], RunRow | None]] = [in_theirs]
    if not db.dialect.one_writer:
        looks.insert(0, lambda: database.read(_unsent, run_id, name, value))
    run = None
    for look in looks:
        with contextlib.suppress(NotFound):
            if (found := look()) is None:
                return
            run = run or found
    if run is None:
        raise rows.no_such_run(run_id)
    try:
        with db.dialect.borrowed(db):
            _store(db, run, name, value, by)
            waits.nudge(db, {run_id: ()})
            waits.call_a_worker(db)
    except Exception as error:
        fault = database.fault(error)
        if fault == "lock":
            raise database.translate(error) from None
        # A deadlock has ended the caller's transaction, and they must know.
        if fault != "duplicate" or looks[0]() is not None:
            raise


def _unsent(db: StoreConnection, run_id: str, name: str, value: str) -> RunRow | None:
    """The run, unless it has this very signal."""
    found = rows.fetch(db, sa.select(*rows.COLUMNS).where(runs.c.id == run_id))
    if not found:
        raise rows.no_such_run(run_id)
    return found[0] if _is_new(db, found[0], name, value) else None


def _is_new(db: StoreConnection, run: RunRow, name: str, value: str) -> bool:
    """False if the run has this very signal. Raises if it cannot take it."""
    found = signals.find(db, run.id, name)
    if found is not None and found.value is not None:
        if codec.same(found.value, value):
            return False
        raise InvalidTransition(
            f"Run {run.id} already has the signal {name!r:.200}, with another value."
        )
    record = records.find(db, run.id, name)
    waited = record is not None and record.kind == "signal" and record.state == "open"
    if found is not None or (waited and outcome.is_late(json.loads(record.value), db.now())):
        raise InvalidTransition(f"The wait of run {run.id} for {name!r:.200} has timed out.")
    if run.status in FINAL or run.waiting == "end":
        state = f"has ended: it is {run.status}" if run.status in FINAL else "is ending"
        raise InvalidTransition(f"Run {run.id} takes no more signals. It {state}.")
    if signals.count(db, run.id) >= SIGNALS_LIMIT:
        raise InvalidArguments(f"Run {run.id} is at the limit of {SIGNALS_LIMIT:,} signals.")
    return True


def _store(db: StoreConnection, run: RunRow, name: str, value: str, by: str | None) -> None:
    db.require_room(value)
    signals.insert(db, run.id, name, value)
    history.add(db, [history.row(run, db.now(), "signalled", run.status, by, name[:200])])
