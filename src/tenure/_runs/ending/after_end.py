"""What must commit together with the end of a run. Add such work here, and nowhere else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._features.hooks import hook_runs
from tenure._features.keys import lines
from tenure._features.monitoring import failures
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow


class Step(NamedTuple):
    needed: sa.ColumnElement[bool]
    """True, and never NULL, of the row of a running run whose success would call for this step.

    `transitions.complete` passes over such a run, so that it ends in a transaction.
    """
    run: Callable[[StoreConnection, Sequence[RunRow], int], Iterable[Move]]
    """Is given the time, and every run of a batch that has ended or now needs review.

    The runs are locked, and have their new values. It picks those that concern it, sends nothing
    if there are none, and otherwise a fixed number of statements. It returns the moves of other
    runs that follow, which go through these steps in turn.
    """


STEPS = (
    Step(sa.false(), failures.record),
    Step(hook_runs.HAS_ON_FINISH, hook_runs.queue_on_finish),
    Step(lines.HAS_LINE, lines.after_end),
)
