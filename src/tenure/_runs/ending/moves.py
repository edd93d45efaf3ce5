"""A decided change of status, the facts that it is decided by, and where features take part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._model.outcome import Decision, Facts
from tenure._runs import records
from tenure._runs.rows import RunRow


class Move(NamedTuple):
    run: RunRow
    """As it was read under its lock."""
    decision: Decision
    by: str | None = None
    note: str | None = None
    """For the history, in place of the decision's message."""
    columns: Mapping[str, Any] = MappingProxyType({})
    """What else to change in the row."""


class AfterEnd(NamedTuple):
    """Work that must commit together with the end of a run."""

    needed: sa.ColumnElement[bool]
    """True, and never NULL, of the row of a running run whose success would call for this work.

    `transitions.complete` passes over such a run, so that it ends in a transaction.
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


FactsByRun = dict[str, dict[str, Any]]
"""For some runs, by id, some of the fields of `Facts`."""

FACT_READERS: list[Callable[[StoreConnection, Sequence[RunRow]], FactsByRun]] = []
"""Each is given locked runs, and sends a query only if one of them concerns it."""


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
