"""Runners as the supervisor sees them, in pools: isolated runs, shared runs and hooks."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from tenure._model.attempts import AttemptId
from tenure._model.messages import ResourceMemory, StartFailed
from tenure._util import processes
from tenure._worker.active_attempt import ActiveAttempt
from tenure._worker.processes.channel import Channel

_KEEP_IDLE_FOR = 60.0
_READY_WITHIN = 120.0
_NO_RESOURCES = ResourceMemory(False, 0, ())


@dataclass(eq=False)
class RunnerProcess:
    token: int
    pool: Pool
    channel: Channel
    idle_since: float
    stack_pipe: int
    """Where its stacks are written as it dies."""
    pid: int | None = None
    ready: bool = False
    closing: bool = False
    """It takes no more runs."""
    kill_at: float = math.inf
    killed: bool = False
    attempts: dict[AttemptId, ActiveAttempt] = field(default_factory=dict)
    runs: int = 0
    start_failure: StartFailed | None = None
    leftover: int = 0
    """The memory that earlier runs left in it, which does not count against the next one."""
    resources: ResourceMemory = _NO_RESOURCES
    _resident_when_new: int = 0

    @property
    def room(self) -> int:
        return (
            self.pool.slots_per_runner - len(self.attempts)
            if self.ready and not self.closing
            else 0
        )

    def measure_leftover(self) -> None:
        """Call this while the runner is idle. The first call sets the baseline."""
        if self.pid is not None:
            resident = processes.resident_bytes(self.pid, alone=True)
            self._resident_when_new = self._resident_when_new or resident
            self.leftover = max(0, resident - self._resident_when_new - self.resources.size)

    def memory_used(self) -> int:
        if self.pid is None or self.resources.opening:
            return 0
        resident = processes.resident_bytes(self.pid, without=self.resources.subprocesses)
        return resident - self.leftover - self.resources.size


@dataclass(eq=False)
class Pool:
    slots: int
    shared: bool
    hooks: Callable[[str], int]
    """Takes a job's name, and returns what a claim stores in the run's `hooks` column."""
    max_runs: int | None = None
    in_use: bool = False
    """Whether it keeps a runner warm. A runner costs memory, so most pools wait for a first run."""
    runners: list[RunnerProcess] = field(default_factory=list)
    fault: str | None = None
    """Why its last runner could not start, until one does."""
    fault_is_permanent: bool = False
    """Whether the app caused `fault`, and not a shortage that may pass."""
    backlog: bool = False
    """Runs are waiting for a slot."""
    claiming: bool = False
    spawn_after: float = 0.0
    stalls: int = 0
    """How often a runner hung in its import. Each doubles the wait, since the app may be slow."""

    @property
    def slots_per_runner(self) -> int:
        return self.slots if self.shared else 1

    @property
    def free_slots(self) -> int:
        """A run that is being killed keeps its slot until it is gone."""
        taken = sum(len(runner.attempts) for runner in self.runners)
        return min(self.slots - taken, sum(runner.room for runner in self.runners))

    def runners_needed(self, now: float) -> int:
        """How many runners to start: one is kept warm, and a backlog brings more."""
        return self._needed(now, self.backlog)

    def would_grow(self, now: float) -> bool:
        """Whether a backlog that is found now would start runners that are not needed otherwise."""
        return not self.free_slots and self._needed(now, True) > max(0, self.runners_needed(now))

    def _needed(self, now: float, backlog: bool) -> int:
        if now < self.spawn_after or not self.in_use:
            return 0
        staying = [runner for runner in self.runners if not runner.closing]
        if self.fault is not None:
            return int(all(runner.ready for runner in staying))  # one at a time, until one starts
        if self.shared:
            return 1 - len(staying)
        busy = sum(bool(runner.attempts) for runner in staying)
        spares = max(3, busy) if backlog else 1
        return min(self.slots, busy + spares) - len(staying)

    def stalled(self, now: float) -> list[RunnerProcess]:
        starting = [runner for runner in self.runners if not (runner.ready or runner.closing)]
        return [r for r in starting if now - r.idle_since > _READY_WITHIN * 2**self.stalls]

    def surplus(self, now: float) -> list[RunnerProcess]:
        if self.claiming or self.backlog:
            return []
        idle = [runner for runner in self.runners if runner.room and not runner.attempts]
        return [runner for runner in idle[1:] if now - runner.idle_since > _KEEP_IDLE_FOR]
