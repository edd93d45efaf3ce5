"""A decided change of status, and the lists through which features take part in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._model.outcome import Decision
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
