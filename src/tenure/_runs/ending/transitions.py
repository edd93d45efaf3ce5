"""The one way in which runs end or are put back, with all that must commit together with that.

`apply` moves a batch of locked runs. `complete` and `complete_with_steps` are the same move, for
runs whose rows show that there is nothing to decide. All take their columns from `_columns_of` and
their further work from `AFTER_END`. None makes more round trips for a larger batch.
`benchmarks/ends.py` shows what the two shortcuts save.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import results, runs
from tenure._model.outcome import Decision, Facts, stops_children
from tenure._model.start_request import readiness
from tenure._model.states import AT_REST, FINAL, HELD, TRANSITIONS, Status
from tenure._runs import fence, history, records, rows
from tenure._runs.rows import RunRow
from tenure._util.units import SECOND, micros
from tenure.errors import InvalidTransition

_UNATTENDED = ("deadline", "not_started", "deadlock")
"""The reasons for which a run can fail with no attempt under way and no person's decision."""
COMPLETED = Decision(Status.COMPLETED, "completed")

_CLEARED = {"ready": 0, "wake_at": None, "slow_at": None, "eta_low": None, "eta_high": None}


class Move(NamedTuple):
    """A change of status that has been decided, and is not written yet."""

    run: RunRow
    """As it was read under its lock."""
    decision: Decision
    by: str | None = None
    note: str | None = None
    """For the history, in place of the decision's message."""
    columns: Mapping[str, Any] = MappingProxyType({})
    """What else to change in the row."""


# Where features take part


class AfterEnd(NamedTuple):
    """Work that must commit together with the end of a run."""

    needed: sa.ColumnElement[bool]
    """True, and never NULL, of the row of a running run whose success would call for this work.

    `complete` passes over such a run, so that it ends in a transaction.
    """
    run: Callable[[StoreConnection, Sequence[RunRow], int], Iterable[Move]]
    """Is given every run of a batch that has ended or now needs review, and the time.

    The runs are locked, and have their new values. The function picks those that concern it. It
    sends nothing if there are none, and otherwise a fixed number of statements. It returns the
    moves of other runs that follow, and those runs may end in turn.
    """


AFTER_END: list[AfterEnd] = []


class Revisits(Protocol):
    """The runs that one transaction must look at because of its moves, such as a child's parent."""

    blocked: bool
    """Whether a run had to be left to a worker because someone had it locked."""

    def add(self, run_id: str, changed: Iterable[str] = ()) -> None:
        """`changed` has the ids of the run's children whose state has changed."""

    def before(self, db: StoreConnection, moves: Sequence[Move]) -> Sequence[Move]:
        """Is given each batch of moves before it is applied, and may amend them."""

    def after(self, db: StoreConnection, moves: Sequence[Move]) -> None:
        """Is given each batch of moves once it has been applied."""

    def next_moves(self, db: StoreConnection, now: int) -> list[Move]:
        """Looks at runs until one must move. Returns no moves only once the list is empty."""


new_revisits: Callable[[bool], Revisits] = NotImplemented
"""Set by `_api/features.py`. A worker's timer and tasks pass true, since they need no notification
of the runs that they leave for later."""

FactsByRun = dict[str, dict[str, Any]]
"""For some runs, by id, some of the fields of `Facts`."""

FACT_READERS: list[Callable[[StoreConnection, Sequence[RunRow]], FactsByRun]] = []
"""Each is given locked runs, and sends a query only if one of them concerns it."""


# Moving runs


def facts_of(db: StoreConnection, locked: Sequence[RunRow]) -> dict[str, Facts]:
    """What `decide` needs to know of locked runs, by each run's id."""
    if not locked:
        return {}
    known: FactsByRun = {run.id: {} for run in locked}
    for read in FACT_READERS:
        for run_id, fields in read(db, locked).items():
            known[run_id] |= fields
    # A reader may have learned this in its own query, which saves a round trip.
    unknown = [run_id for run_id, fields in known.items() if "in_doubt" not in fields]
    for run_id, state, undo_role in records.outstanding(db, unknown):
        if state == "in_doubt":
            known[run_id]["in_doubt"] = True
        if undo_role == "has_undo":
            known[run_id]["owes_undos"] = True
    for run in locked:
        if not run.attempt:  # A resumed rerun takes over the undos only once it has begun.
            known[run.id]["owes_undos"] = False
    return {
        run.id: Facts(
            on_interrupt=run.on_interrupt,
            cancel_asked=bool(run.cancel),
            deaths=run.deaths,
            undoing=run.undoing,
            hook=run.kind != "job",
            **known[run.id],
        )
        for run in locked
    }


def facts(db: StoreConnection, run: RunRow) -> Facts:
    return facts_of(db, [run])[run.id]


def move(
    db: StoreConnection,
    run: RunRow,
    decision: Decision,
    *,
    by: str | None = None,
    note: str | None = None,
    **columns: Any,
) -> None:
    """`apply`, for one run."""
    apply(db, [Move(run, decision, by, note, columns)], db.now())


def apply(
    db: StoreConnection, moves: Sequence[Move], now: int, revisits: Revisits | None = None
) -> None:
    """Moves locked runs, and then any others that their moves, or `revisits`, call for."""
    revisits, given = revisits or new_revisits(False), moves
    # Runs are revisited only when no move is outstanding, so that their rows are up to date.
    while moves := moves or revisits.next_moves(db, now):
        if moves is not given and any(move.decision.status in FINAL for move in moves):
            # These were locked after `now` was read, so a child may have ended later than that.
            now = db.now()
        moves = revisits.before(db, moves)
        changes = {move.run.id: _changes(move, now) for move in moves}
        rows.change_each(db, changes)
        history.add(db, [event for move in moves for event in _events(move, now)])
        revisits.after(db, moves)
        moved = [move.run._replace(**changes[move.run.id]) for move in moves]
        expected = [run for run in moved if run.ready or run.wake_at is not None]
        db.wakeups.update([(run.job, run.queue, bool(run.ready)) for run in expected])
        ended = [run for run in moved if run.status in AT_REST]
        db.metrics += [
            (run.job, "run", label(run.status, run.reason), (run.spent or 0) / SECOND)
            for run in ended
            if run.kind == "job"
        ]
        db.after_commit += [
            functools.partial(_log_end, run)
            for move, run in zip(moves, moved, strict=True)
            if move.run.status not in HELD and run.status in AT_REST and run.reason in _UNATTENDED
        ]
        moves = _after_end(db, ended, now)


def _log_end(run: RunRow) -> None:
    """Logs the end of a run that had no attempt under way, and so no runner to log it."""
    # Error trackers group by the template, so it holds the job and the reason, but not the run.
    what = f"{run.job} ({run.reason})".replace("%", "%%")
    labels = {"tenure_run_id": run.id, "tenure_job": run.job, "tenure_attempt": run.attempt}
    logger = logging.getLogger("tenure.job")
    record = logger.makeRecord(
        logger.name,
        logging.ERROR,
        __file__,
        0,
        f"Run %s ended while it waited: {what}.",
        (run.id,),
        None,
    )
    vars(record).update(labels)
    if logger.isEnabledFor(logging.ERROR):
        logger.handle(record)


def revisit(db: StoreConnection, run_ids: Sequence[str]) -> None:
    """Looks at these runs now, or has a worker do so if they are locked by someone else."""
    revisits = new_revisits(False)
    for run_id in run_ids:
        revisits.add(run_id)
    apply(db, [], db.now(), revisits)


def complete(db: StoreConnection, ids: Sequence[str]) -> set[str]:
    """Completes those of these runs that their first attempt holds and that need nothing more.

    Returns their ids. It writes with one statement, so it needs no transaction.
    """
    params = {"ids": db.dialect.pack(ids), "number": 1}
    if db.dialect.update_returning:
        return {run_id for (run_id,) in db.rows(_complete(db.dialect), **params)}
    if (count := db.change(_complete(db.dialect), **params)) in (0, len(ids)):
        return set(ids) if count else set()
    return {run_id for (run_id,) in db.rows(_just_completed(db.dialect), **params)}


def complete_with_steps(db: StoreConnection, ids: Sequence[str]) -> set[str]:
    """Like `complete`, in a transaction, for runs whose ends call for work in `AFTER_END`.

    Where an UPDATE cannot return its rows, this completes nothing and leaves the runs to `apply`.
    """
    if not ids or not db.dialect.update_returning:
        return set()
    statement = _complete_with_steps(db.dialect)
    ended = rows.fetch(db, statement, ids=db.dialect.pack(ids), number=1)
    if ended and (now := ended[0].finished_at):
        apply(db, _after_end(db, ended, now), now)
    return {run.id for run in ended}


def label(status: Status, reason: str | None) -> str:
    """The label under which the metrics count an ended run."""
    return f"{status}:{reason or ''}"


def log(
    db: StoreConnection, run: RunRow, kind: str, *, by: str | None = None, note: str | None = None
) -> None:
    """Adds an event to the run's history, without changing its status."""
    history.add(db, [history.row(run, db.now(), kind, run.status, by, note)])


def _after_end(db: StoreConnection, ended: Sequence[RunRow], now: int) -> list[Move]:
    return [move for step in AFTER_END for move in step.run(db, ended, now)]


def _columns_of(decision: Decision, now: Any, keep_shortest: Any) -> dict[str, Any]:
    """`now` and `keep_shortest` are numbers, or SQL expressions."""
    columns: dict[str, Any] = {
        "status": decision.status,
        "reason": decision.reason,
        "message": decision.message,
        **_CLEARED,
    }
    if decision.status in FINAL:
        columns |= {"finished_at": now, "purge_at": now + keep_shortest, "active_key": None}
    return columns


def _changes(move: Move, now: int) -> dict[str, Any]:
    run, decision, status = move.run, move.decision, move.decision.status
    if status not in TRANSITIONS.get(run.status, ()):
        raise InvalidTransition(f"Run {run.id} is {run.status}, and cannot become {status}.")
    columns = {**move.columns, **_columns_of(decision, now, run.keep_shortest)}
    ending = decision.outcome.status if stops_children(decision.outcome) else None
    if ending != run.ending:
        columns["ending"] = ending
    if status == Status.WAITING:
        columns |= {"waiting": decision.marker, "wake_at": decision.wake_at(run.deadline_at)}
    elif run.waiting is not None:
        columns["waiting"] = None
    if status == Status.PENDING:
        # A run that was only put aside keeps its turn in the queue.
        due_at = now + micros(decision.delay) if decision.delay else min(run.due_at, now)
        if run.waiting == "line":
            due_at = max(due_at, run.due_at)  # Getting the key does not cut its delay short.
        columns |= readiness(now, due_at, None if ending else run.expires_at)
    if run.status in HELD and status != Status.COMPLETED:
        columns["attempt_began_at"] = None
    return columns


def _events(move: Move, now: int) -> list[dict[str, Any]]:
    run, decision = move.run, move.decision
    if decision.status == Status.COMPLETED:
        return []  # `reads.history` reads the last attempt's start and this end from the row.
    note = move.note or decision.message
    if decision.event == "undoing" and decision.outcome and not move.note:
        note = f"It will be {decision.outcome.status} ({decision.outcome.reason})."
    event = history.row(run, now, decision.event, decision.status, move.by, note, decision.detail)
    if run.status not in HELD:
        return [event]
    # The row is about to forget this attempt's start, so the history takes it over.
    return [
        history.row(run, run.attempt_began_at or now, "started", Status.RUNNING, run.worker, None),
        event,
    ]


def _completing(dialect: Dialect, *exceptions: sa.ColumnElement[bool]) -> sa.Update:
    in_a_tree = runs.c.parent.is_not(None) | runs.c.children.is_not(None)
    needs_more = sa.or_(*exceptions, in_a_tree, records.HAS_DOUBT)
    return (
        dialect.by_index(sa.update(runs), runs, "PRIMARY")
        .where(fence.holds(dialect.among(runs.c.id, "ids")), ~needs_more)
        .values(_columns_of(COMPLETED, dialect.now, runs.c.keep_shortest))
    )


@built_once
def _complete(dialect: Dialect) -> sa.Executable:
    statement = _completing(dialect, *(step.needed for step in AFTER_END))
    return statement.returning(runs.c.id) if dialect.update_returning else statement


@built_once
def _complete_with_steps(dialect: Dialect) -> sa.Executable:
    return _completing(dialect).returning(*rows.COLUMNS)


@built_once
def _just_completed(dialect: Dialect) -> sa.Executable:
    # A run that has its result was completed by an earlier commit, whose reply was lost.
    result = sa.select(results.c.run_id).where(results.c.run_id == runs.c.id).scalar_subquery()
    query = sa.select(runs.c.id).where(
        dialect.among(runs.c.id, "ids"),
        runs.c.attempt == sa.bindparam("number"),
        runs.c.status == Status.COMPLETED,
        result.is_(None),
    )
    return dialect.by_index(query, runs, "PRIMARY")
