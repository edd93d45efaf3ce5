"""What the front ends show of a run's children, and of what it waits for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tenure._api.run import Run, snapshot_of
from tenure._features.children import tree_reads
from tenure._features.waits import waits
from tenure._model.states import Status
from tenure._model.waits import Wait
from tenure._runs.reading import reads
from tenure._runs.runtime import runtime_of

_CHILDREN_SHOWN = 10
_RUNS_SHOWN = 60


@dataclass(frozen=True)
class Branch:
    run: Run[Any]
    counts: dict[Status, int]
    """All of its children, by status."""
    children: list[Branch]
    """Some of them. Those in trouble are chosen first."""


def tree(run: Run[Any]) -> Branch:
    """A bounded part of the run's descendants, filled level by level."""
    database = runtime_of(run).database
    root = Branch(run, child_counts(run), [])
    room, queue = _RUNS_SHOWN, [root]
    for branch in queue:
        if not branch.counts or not room:
            continue
        rows = database.read(tree_reads.notable, branch.run.id, min(room, _CHILDREN_SHOWN))
        room -= len(rows)
        for record in database.read(reads.records, rows):
            child = snapshot_of(runtime_of(run), record)
            branch.children.append(
                Branch(child, child_counts(child) if record.row.children else {}, [])
            )
        queue += branch.children
    return root


def child_counts(run: Run[Any]) -> dict[Status, int]:
    """Statuses that no child has are left out."""
    return runtime_of(run).database.read(tree_reads.counts, run.id)


def waited_signals(run: Run[Any]) -> list[str]:
    """The names of the signals that would wake the run."""
    return [wait.name for wait in _waits(run) if wait.kind == "signal"]


def waits_for_a_time(run: Run[Any]) -> bool:
    """Whether `wake` would end a `wait_until`."""
    return any(wait.kind == "time" for wait in _waits(run))


def _waits(run: Run[Any]) -> tuple[Wait, ...]:
    if run.status != Status.WAITING:
        return ()
    return runtime_of(run).database.read(waits.read, [run.id]).get(run.id, waits.Parked()).waits
