"""What people do to a run: cancel, recover and resolve. Each goes in the run's history."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from tenure._db.connection import StoreConnection
from tenure._db.database import Database, QueryOptions
from tenure._db.errors import Outage
from tenure._model.attempts import attempt_lock
from tenure._model.outcome import recovered
from tenure._model.replay import about_to_begin
from tenure._model.states import CANCEL_ASKED, CANCEL_FORCED, FINAL, HELD, Action, Health, Status
from tenure._runs import records, rows, workers
from tenure._runs.ending import cancels, transitions
from tenure._runs.reading import reads
from tenure._util.text import digest
from tenure.errors import Busy, InvalidTransition, NotFound


def cancel(db: StoreConnection, run_id: str, by: str | None, note: str | None, force: bool) -> None:
    run = rows.lock(db, run_id)
    if run.status == Status.NEEDS_REVIEW:
        raise InvalidTransition(f'Run {run_id} needs review. End it with recover("cancel").')
    if run.status in FINAL and run.status != Status.CANCELLED:
        raise InvalidTransition(f"Run {run_id} has already ended: it is {run.status}.")
    level, now = CANCEL_FORCED if force else CANCEL_ASKED, db.now()
    transitions.apply(db, cancels.request(db, [run], level, by, note, now), now)


def recover(
    database: Database,
    run_id: str,
    attempt: int,
    action: Action,
    by: str,
    note: str | None,
    force: bool,
) -> None:
    record = database.read(reads.get, run_id)
    _require_recoverable(record, attempt, force)
    if record.row.status in HELD:
        if action == "resume":
            database.read(_require_no_doubt, run_id)
        lost = record.health == Health.LOST
        lock_names = [attempt_lock(run_id, attempt)]
        # A live worker would record the cut transaction as an interruption, and so decide first.
        if not lost and _recover_at_once(database, record, action, by, note):
            with contextlib.suppress(Busy, Outage):
                database.read(workers.evict, lock_names)
            return
        database.read(
            workers.evict_holder,
            lock_names,
            workers.service_locks(record.row.worker or "") if lost else [],
        )
    database.write(_recover, record, action, by, note)


def _recover_at_once(
    database: Database, record: reads.Record, action: Action, by: str, note: str | None
) -> bool:
    """Returns false if the run is locked, as it may be by its holder's own transaction."""
    try:
        with database.using_options(QueryOptions(lock_wait=1)):
            database.write(_recover, record, action, by, note)
    except Busy:
        return False
    return True


def _require_recoverable(record: reads.Record, attempt: int, force: bool) -> None:
    run_id, status = record.row.id, record.row.status
    if record.row.attempt != attempt:
        raise InvalidTransition(
            f"Run {run_id} has moved on to attempt {record.row.attempt}. Look at it again first."
        )
    if status in HELD and record.health != Health.LOST and not force:
        raise InvalidTransition(
            f"Run {run_id} has a live holder. Cancel it, or use force to take it away."
        )
    if status not in (*HELD, Status.NEEDS_REVIEW):
        raise InvalidTransition(f"Run {run_id} is {status}: it neither needs review nor is lost.")


def _require_no_doubt(db: StoreConnection, run_id: str) -> None:
    if names := records.doubts(db, run_id):
        raise InvalidTransition(f"Run {run_id} has an effect in doubt. Resolve {names[0]!r} first.")


def _recover(
    db: StoreConnection, seen: reads.Record, action: Action, by: str, note: str | None
) -> None:
    run = rows.lock(db, seen.row.id)
    _require_recoverable(reads.Record(run, Health.LOST), seen.row.attempt, True)
    facts = transitions.facts(db, run)
    if action == "resume":
        _require_no_doubt(db, run.id)
        # A resume accepts a difference in the replay only if the run's message showed it.
        if about_to_begin(run.message or ""):
            records.accept_difference(db, run.id)
    elif seen.row.status == Status.NEEDS_REVIEW or run.status == Status.NEEDS_REVIEW:
        # The person could see the effect in doubt, and has decided to end the run anyway.
        facts = replace(facts, in_doubt=False)
    decision = replace(recovered(action, facts, run.reason), event="recovered", detail=action)
    transitions.move(db, run, decision, by=by, note=note or action, deaths=0)


def resolve(db: StoreConnection, run_id: str, name: str, result: str | None, by: str) -> bool:
    """Returns False if the effect is not in doubt. An answer that differs goes in the history."""
    run = rows.lock(db, run_id)
    if run.status in HELD and reads.records(db, [run])[0].health != Health.LOST:
        raise InvalidTransition(f"Run {run_id} is still running, and may yet settle the effect.")
    if run.resumed_by:
        raise InvalidTransition(f"Run {run.resumed_by} took over this run's effects.")
    note = f"{name}: {'not applied' if result is None else 'applied'}"
    if records.settle(db, run_id, name, result):
        transitions.log(db, run, "resolved", by=by, note=note)
        return True
    found = records.read(db, run_id, digest(name))
    if found is None or found.kind != "effect":
        raise NotFound(f"Run {run_id} has no effect {name!r}.")
    if (found.value if found.state == "done" else None) != result:
        other = ", with another result" if found.state == "done" and result else ""
        transitions.log(db, run, "disputed", by=by, note=note + other)
    return False
