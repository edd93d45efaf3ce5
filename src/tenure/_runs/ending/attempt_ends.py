"""Recording how attempts ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import Sample, StoreConnection, built_once
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.schema import diagnostics, results, stages
from tenure._model.attempts import AttemptRecord, Span
from tenure._model.hidden_runs import is_hidden
from tenure._model.outcome import Facts, decide
from tenure._model.states import HELD, Status
from tenure._runs import fence
from tenure._runs import records as run_records
from tenure._runs import rows as run_rows
from tenure._runs.ending import restarts, transitions
from tenure._runs.ending.transitions import Move, facts_of
from tenure._runs.rows import RunRow
from tenure._util.units import micros

Recorded = list[tuple[AttemptRecord, Status]]
"""The records that passed the fence, each with its run's new status."""


def commit(database: Database, records: Sequence[AttemptRecord]) -> Recorded:
    """Like `record`, but opens a transaction only if there is more to write than statuses."""
    ids = _to_complete(records)
    if len(ids) < len(records) or any(each.outcome.result for each in records):
        return database.write(record, records)
    recorded, rest = _split(records, database.write_one(transitions.complete, ids))
    database.metrics.extend(_samples(recorded))
    return recorded + database.write(_record_with_steps, rest) if rest else recorded


def record(db: StoreConnection, records: Sequence[AttemptRecord]) -> Recorded:
    ids = _to_complete(records)
    recorded, rest = _split(records, transitions.complete(db, ids) if ids else set())
    db.metrics += _samples(recorded)
    recorded += _record_with_steps(db, rest)
    _save_results(db, recorded)
    return recorded


def locked_elsewhere(db: StoreConnection, run_ids: Sequence[str]) -> set[str]:
    """Those of these runs whose rows a transaction has locked just now."""
    free = {run.id for run in run_rows.lock_many(db, run_ids, wait=False)}
    return run_rows.existing(db, [run_id for run_id in run_ids if run_id not in free])


def is_bare_success(record: AttemptRecord) -> bool:
    """Whether a first attempt completed, and has nothing to store but its result."""
    outcome = record.outcome
    more = record.report or record.log or outcome.trace
    return outcome.kind == "completed" and record.attempt == 1 and not more


def _to_complete(records: Sequence[AttemptRecord]) -> list[str]:
    return [each.id for each in records if is_bare_success(each) and not each.is_child]


def _split(
    records: Sequence[AttemptRecord], done: set[str]
) -> tuple[Recorded, list[AttemptRecord]]:
    """Splits the records into those whose runs are in `done`, and the rest."""
    status = Status.COMPLETED
    completed = [(each, status) for each in records if each.id in done]
    left = [each for each in records if each.id not in done] if len(done) < len(records) else []
    return completed, left


def _samples(completed: Recorded) -> list[Sample]:
    label = transitions.label(Status.COMPLETED, None)
    visible = {job for job in {each.job for each, _ in completed} if not is_hidden(job)}
    return [(each.job, "run", label, each.seconds) for each, _ in completed if each.job in visible]


def _record_with_steps(db: StoreConnection, records: Sequence[AttemptRecord]) -> Recorded:
    recorded, rest = _split(records, transitions.complete_with_steps(db, _to_complete(records)))
    db.metrics += _samples(recorded)
    return recorded + _lock_and_move(db, rest)


def _lock_and_move(db: StoreConnection, records: Sequence[AttemptRecord]) -> Recorded:
    locked = run_rows.lock_many(db, [each.id for each in records])
    by_attempt = {each[:2]: each for each in records}
    held = [run for run in locked if run.status in HELD and (run.id, run.attempt) in by_attempt]
    if not held:
        return []
    facts = facts_of(db, held)
    advanced = run_records.advanced(db, [run.id for run in held if run.deaths])
    pairs = [(run, restarts.checked(db, by_attempt[run.id, run.attempt])) for run in held]
    moves = [_decide(run, each, facts[run.id], each[:2] in advanced) for run, each in pairs]
    # First, since a run that fails is grouped by the error type that is stored here.
    _save_diagnostics(db, [each for _, each in pairs])
    now = db.now()
    for at, (_, each) in enumerate(pairs):
        if moves[at].decision.event == "restarted":
            moves[at] = restarts.apply(db, moves[at], each.outcome.arguments, now)
    transitions.apply(db, moves, now)
    return [(each, move.decision.status) for (_, each), move in zip(pairs, moves, strict=True)]


def _decide(run: RunRow, record: AttemptRecord, facts: Facts, advanced: bool) -> Move:
    outcome = record.outcome
    if outcome.kind == "timed_out" and facts.hook:
        outcome = outcome._replace(kind="interrupted")  # A hook that hung is owed another try.
    died = outcome.kind == "interrupted"
    if died and advanced:
        facts = replace(facts, deaths=0)
    decision = decide(outcome, facts)
    # A killed runner's last batch may have committed a later report than the one it last sent.
    report = record.report if record.report and record.report.number >= (run.report or 0) else None
    columns = fence.report_columns(report) if report else {}
    columns["spent"] = record.spent if record.spent is not None else run.spent
    columns["failures"] = run.failures + (outcome.kind == "error")
    if outcome.kind != "released":
        columns["deaths"] = facts.deaths + 1 if died else 0
    by = run.cancel_by if decision.status == Status.CANCELLED else run.worker
    return Move(run, decision, by, columns=columns)


def _save_results(db: StoreConnection, recorded: Recorded) -> None:
    values = []
    for each, status in recorded:
        # A run that returned and waits for its children completes later, without a record.
        if each.outcome.result and status in (Status.COMPLETED, Status.WAITING):
            db.require_room(each.outcome.result)
            values.append({"run_id": each.id, "value": each.outcome.result})
    bulk.insert(db, results, values)


def _save_diagnostics(db: StoreConnection, records: Sequence[AttemptRecord]) -> None:
    with_log: list[dict[str, Any]] = []
    without: list[dict[str, Any]] = []
    for each in records:
        outcome = each.outcome
        row = {"run_id": each.id, "attempt": each.attempt, "trace": outcome.trace}
        row |= {"cause": outcome.cause, "error_type": outcome.error_type}
        if each.log:
            with_log.append(row | {"log": each.log})
        elif outcome.trace:
            without.append(row)  # What a lost worker had stored of its log stays.
    store_diagnostics(db, with_log)
    store_diagnostics(db, without)


def store_diagnostics(db: StoreConnection, rows: Sequence[dict[str, Any]]) -> None:
    """Every row must name the same columns. An existing row keeps its other columns."""
    if rows:
        changing = tuple(name for name in rows[0] if name not in ("run_id", "attempt"))
        empty = {"trace": "", "log": "", "cause": None, "error_type": None}
        db.each(_store_diagnostics(db.dialect, changing), [empty | row for row in rows])


@built_once
def _store_diagnostics(dialect: Dialect, changing: tuple[str, ...]) -> sa.Executable:
    return dialect.upsert(diagnostics, lambda new: {name: new[name] for name in changing})


def record_stages(db: StoreConnection, spans: Sequence[Span], *, now: float) -> None:
    """`now` is on the monotonic clock, as the spans' times are."""
    clock = db.now()
    rows = [
        {
            "run_id": run_id,
            "attempt": attempt,
            "name": name,
            "began_at": clock + micros(began - now),
            "ended_at": clock + micros(ended - now),
        }
        for (run_id, attempt), _, name, began, ended in spans
    ]
    bulk.insert(db, stages, rows)
    db.metrics += [(job, "stage", name, ended - began) for _, job, name, began, ended in spans]
