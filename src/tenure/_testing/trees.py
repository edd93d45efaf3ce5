"""Working one run and its descendants to a standstill, with a clock that skips each delay."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from tenure._api.run import Run
from tenure._db.connection import StoreConnection
from tenure._features.children import trees
from tenure._features.waits import waits
from tenure._features.waits.waits import Wait
from tenure._model.states import AT_REST, Status
from tenure._model.waits import earliest
from tenure._runs.rows import RunRow
from tenure._runs.runtime import runtime_of
from tenure._testing.clock import MovableClock
from tenure._testing.inline import InlineWorker
from tenure._util.units import SECOND

R = TypeVar("R")


def finish(
    worker: InlineWorker,
    clock: MovableClock,
    run: Run[R],
    signals: Mapping[str, Any] | None = None,
    messages: list[Any] | None = None,
) -> Run[R]:
    """Returns once the run has ended, or needs a person, a sender or another tree to go on.

    With `signals`, each is sent when it is waited for, and the clock skips to other timeouts.
    Each of `messages` is taken off that list and sent when a message is waited for.
    """
    database = runtime_of(run).database
    while True:
        worker.catch_up()
        if (run := run.refresh()).status in AT_REST:
            return run
        active = database.read(trees.active, run.id)
        # A child that was started by name stays pending: its code is not here.
        known = [row for row in active if row.job in runtime_of(run).registry.declared]
        if ready := [row for row in known if row.status == Status.PENDING and row.ready]:
            worked = [worker.work_on(row) for row in ready]
            if not any(worked) and active == database.read(trees.active, run.id):
                raise AssertionError(f"Run {ready[0].id} cannot begin: its queue is paused.")
            continue
        parked = database.read(waits.read, [row.id for row in active])
        asked = {run_id: each.waits for run_id, each in parked.items()}
        if _send(run, asked, signals or {}, messages or []):
            continue
        due = earliest(
            _goes_on_at(row, asked.get(row.id, ()), signals is not None) for row in known
        )
        if due is not None:
            clock.skip(max(0, due - database.read(StoreConnection.now) + 1) / SECOND)
        elif not worker.sweep():
            return run


def _send(
    root: Run[Any],
    asked: Mapping[str, tuple[Wait, ...]],
    signals: Mapping[str, Any],
    messages: list[Any],
) -> bool:
    for run_id, every in asked.items():
        for wait in every:
            if wait.takes_messages and messages:
                runtime_of(root).get_run(run_id).send(messages.pop(0), by="test")
                return True
            for name in filter(signals.__contains__, wait.signal_names):
                runtime_of(root).get_run(run_id).signal(name, signals[name], by="test")
                return True
    return False


def _goes_on_at(row: RunRow, asked: tuple[Wait, ...], timeouts: bool) -> int | None:
    if row.status == Status.PENDING:
        return row.due_at
    if not timeouts and any(wait.signal_names or wait.takes_messages for wait in asked):
        return None  # The test may be about to send it.
    # Only other trees can make room.
    return earliest(wait.until for wait in asked if wait.kind != "room")
