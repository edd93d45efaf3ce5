"""Giving an async job its results one at a time, so that its races always end the same way.

New results wait their turn too: two records may be committed in one order and be acknowledged in
the other, and the job must see the order that a replay will.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from tenure._attempt.attempt import Attempt, current
from tenure._attempt.order import Order
from tenure._util.clock import monotonic
from tenure._util.greenlets import await_only, in_greenlet
from tenure._util.python_insides import awaits_other_tasks, running_loop

PATIENCE = 5.0
"""Seconds for which a replay waits for a task that is busy elsewhere to ask for its record."""

_TURNS = 12
"""How many turns of the event loop pass between two results.

A result takes up to three turns to pass through each level of `gather`, `wait` or `as_completed`.
"""
_CHECK_EVERY = 0.02

Turn = asyncio.Future[None]


class AsyncOrder(Order):
    def __init__(self, attempt: Attempt, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._attempt = attempt
        self._loop = loop
        self._recorded: OrderedDict[int, None] = OrderedDict()
        """The expected positions that have been neither given nor passed over."""
        self._asked: dict[int, Turn] = {}
        self._new: OrderedDict[int, Turn | None] = OrderedDict()
        """The positions of new results. Each gets a `Turn` once its record is committed."""
        self._held: dict[Turn, bool] = {}
        """The calls that have no record, and whether each is a wait."""
        self._holding = True
        self._waiting = 0
        self._blocked: set[object] = set()
        self._given_up_on: set[object] = set()
        """Tasks for which the replay has waited `PATIENCE` in vain. It does not wait again."""
        self._last_task: object = None
        self._turns_left = 0
        self._timer: asyncio.Handle | None = None
        self._progress_at = 0.0
        self._seemed_stuck = False

    def expect(self, positions: Sequence[int], top: int) -> None:
        super().expect(positions, top)
        self._recorded = OrderedDict.fromkeys(positions)

    def give(self, position: int) -> None:
        try:
            if position in self._recorded and not self._goes_at_once(position, self._recorded):
                self._wait(self._asked.setdefault(position, self._loop.create_future()))
        finally:
            # A task that was cancelled meanwhile will not ask again, so nobody waits for it.
            self._asked.pop(position, None)
            self._recorded.pop(position, None)
            super().give(position)
            self._wake()

    def hold(self, *, is_wait: bool) -> None:
        if self._recorded and self._holding and in_greenlet():
            turn = self._loop.create_future()
            self._held[turn] = is_wait
            try:
                self._wait(turn)
            finally:
                self._held.pop(turn, None)

    def new_position(self, *, of_result: bool = False) -> int:
        position = super().new_position()
        if of_result and in_greenlet():
            self._new[position] = None
        return position

    def hand_over(self, position: int) -> None:
        try:
            if position in self._new and not self._goes_at_once(position, self._new):
                turn = self._new[position] = self._loop.create_future()
                self._wait(turn)
        finally:
            self.abandon(position)

    def abandon(self, position: int) -> None:
        self._new.pop(position, None)
        self._wake()

    @contextlib.contextmanager
    def blocked(self) -> Iterator[None]:
        task = asyncio.current_task(self._loop)
        self._blocked.add(task)
        try:
            yield
        finally:
            self._blocked.discard(task)

    @property
    def busy(self) -> bool:
        return self._waiting > 0

    def _goes_at_once(self, position: int, queue: OrderedDict[int, Any]) -> bool:
        """A task that asks for one thing after another need not wait for itself."""
        if not in_greenlet():
            return True  # A thread, or a plain `with`, cannot wait for the event loop.
        task = asyncio.current_task()
        if next(iter(queue)) != position or self._last_task not in (None, task):
            return False
        self._last_task, self._turns_left = task, _TURNS
        return True

    def _wait(self, turn: Turn) -> None:
        if not self._waiting:
            self._progress_at = monotonic()
        self._waiting += 1
        self._wake()
        try:
            with self.blocked():
                await_only(turn)
        finally:
            self._waiting -= 1
        self._last_task = asyncio.current_task()

    def _wake(self) -> None:
        """Has `_release` called soon. Without this, it is called now and then while tasks wait."""
        if not self._waiting or running_loop() is not self._loop:
            return
        self._seemed_stuck = False
        if isinstance(self._timer, asyncio.TimerHandle):
            self._timer.cancel()
        elif self._timer is not None:
            return
        self._turns_left = _TURNS
        self._timer = self._loop.call_soon(self._tick)

    def _tick(self) -> None:
        if self._turns_left:
            self._turns_left -= 1
        elif not self._waiting:
            self._timer = None
            return
        elif self._release():
            self._turns_left = _TURNS
        else:
            self._timer = self._loop.call_later(_CHECK_EVERY, self._tick)
            return
        self._timer = self._loop.call_soon(self._tick)

    def _release(self) -> bool:
        """Lets the next task go on. Returns false if only time can change anything."""
        recorded = self._asked.get(next(iter(self._recorded), -1))
        if turn := recorded or next(iter(self._new.values()), None):
            return self._let_go([turn])
        if self._held and not (self._recorded and self._holding):
            return self._let_go(list(self._held))
        if not self._asked and not self._held:
            return False
        if working := self._working_tasks():
            if monotonic() - self._progress_at < PATIENCE and not self._attempt.over:
                return False
            self._given_up_on.update(working)
            self._holding = self._holding and bool(self._asked)
        elif not self._seemed_stuck:
            # A task that has just ended may not have woken the one that awaits it yet.
            self._seemed_stuck = True
            return True
        if self._asked:
            while next(iter(self._recorded)) not in self._asked:
                self._recorded.popitem(last=False)
            return self._release()
        # Release the calls that are not waits first. A newly added step may lead the job to its
        # other records, whereas a wait may be one that lost a race.
        others = [turn for turn, is_wait in self._held.items() if not is_wait]
        return self._let_go(others or list(self._held))

    def _let_go(self, turns: list[Turn]) -> bool:
        self._progress_at, self._seemed_stuck = monotonic(), False
        for turn in turns:
            if not turn.done():
                turn.set_result(None)
        return True

    def _working_tasks(self) -> list[asyncio.Task[Any]]:
        """The job's tasks that may yet ask for a record without any help from Tenure."""
        return [
            task
            for task in asyncio.all_tasks(self._loop) - self._blocked - self._given_up_on
            if self._is_the_jobs(task) and not awaits_other_tasks(task)
        ]

    def _is_the_jobs(self, task: asyncio.Task[Any]) -> bool:
        if sys.version_info < (3, 12):
            return True  # 3.11 hides a task's context, so other runs' tasks count too.
        return task.get_context().get(current) is self._attempt
