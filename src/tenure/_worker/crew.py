"""The attempts that one worker holds, and their limits. Nothing here waits on the database.

The supervisor's threads share this state under one lock.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from tenure._declaration import Declaration
from tenure._messages import Claim, Finish, Hold, Report, Span
from tenure._model import CANCEL_FORCED, HOOK_PREFIX
from tenure._outcome import Ending
from tenure._worker.channel import Message
from tenure._worker.held import SHUT_DOWN, Held
from tenure._worker.logs import log
from tenure._worker.nursery import Nursery
from tenure._worker.pools import Member, Pool
from tenure._worker.roster import Roster

RELEASED = Ending("released", None, "Put back before it began.")

_WATCH_EVERY = 0.05
_WEIGH_EVERY = 0.1
_COMPLETED = Ending("completed")
_SPANS_KEPT = 10_000


class Crew:
    def __init__(
        self, jobs: dict[str, Declaration], pools: list[Pool], nursery: Callable[[], Nursery]
    ) -> None:
        self.jobs = jobs
        self.pools = pools
        self.lock = threading.Lock()
        self.changed = threading.Event()
        """Set when there is something to record, or room to claim for."""
        self.held: dict[Hold, Held] = {}
        self.owed: set[Hold] = set()
        """Claimed, and not yet recorded as ended."""
        self.finished: list[Finish] = []
        self.spans: list[Span] = []
        self.lease_until = 0.0
        self.draining = False
        self._watched = self._weighed = 0.0
        limits = [job.memory for job in jobs.values() if job.memory is not None]
        self._leftover_limit = min(limits) // 4 if limits else None
        """How much earlier runs may leave in a runner before it is replaced."""
        self._roster = Roster(nursery, self.lock, self._handle, self._lose)

    # For the other threads

    def assign(self, pool: Pool, claims: Sequence[Claim]) -> None:
        now = time.monotonic()
        with self.lock:
            self.owed.update([claim[:2] for claim in claims])
            for member in () if self.draining else pool.members:
                mine, claims = claims[: member.room], claims[member.room :]
                if mine:
                    member.channel.send(("run", list(map(tuple, mine)), now, self.lease_until))
                for claim in mine:
                    held = Held(claim, self.jobs[claim.job], member, now)
                    self.held[claim[:2]] = member.held[claim[:2]] = held
            # Their runner died, or the drain began, while they were being claimed.
            self.finished += [Finish(*claim[:3], RELEASED, 0.0) for claim in claims]
            attention = pool.missing(now) > 0 or any(m.channel.backlog for m in pool.members)
        if attention:
            self._roster.wake()

    def reconcile(self, before: set[Hold], rows: Sequence[Any], lease_until: float) -> None:
        """`rows` is what the database says we hold, read after we knew that we held `before`."""
        now = time.monotonic()
        with self.lock:
            for hold in before.difference((row.id, row.attempt) for row in rows):
                if (held := self.held.get(hold)) and held.asked != "lost":
                    log.warning("Run %s was taken from this worker.", hold[0])
                    held.ask("lost", now)
            for row in rows:
                if row.cancel and (held := self.held.get((row.id, row.attempt))):
                    held.ask("force" if row.cancel == CANCEL_FORCED else "cancel", now)
        self.renew(lease_until)

    def renew(self, lease_until: float) -> None:
        with self.lock:
            expired = self.lease_until < time.monotonic()
            self.lease_until = lease_until
            for member in self._roster.members.values():
                if member.held:
                    member.channel.send(("lease", lease_until))
        if expired:
            self.changed.set()

    # The main thread

    def step(self) -> None:
        """Waits briefly for the runners, and does what is due."""
        self._roster.listen(_WATCH_EVERY)
        now = time.monotonic()
        if now - self._weighed >= _WEIGH_EVERY:
            self._weighed = now
            self._weigh()
        with self.lock:
            if now - self._watched >= _WATCH_EVERY:
                self._watched = now
                self._watch(now)
            for pool in () if self.draining else self.pools:
                self._roster.staff(pool, now)

    def drain(self) -> None:
        with self.lock:
            self.draining = True
            self._ask_to_yield(list(self.held.values()))

    def kill_all(self) -> None:
        now = time.monotonic()
        with self.lock:
            for held in self.held.values():
                held.settle(SHUT_DOWN, now)
                self._roster.kill(held.member)

    def close(self) -> None:
        """Lets idle runners exit by themselves, so that their `atexit` handlers run."""
        with self.lock:
            self.draining = True
            for member in self._roster.members.values():
                self._roster.dismiss(member, time.monotonic())
        give_up = time.monotonic() + 3
        while (
            any(member.pid for member in self._roster.members.values())
            and time.monotonic() < give_up
        ):
            self.step()
        self._roster.close()

    def _ask_to_yield(self, attempts: Sequence[Held]) -> None:
        for held in attempts:
            if held.job.on_interrupt == "resume":
                held.ask("yield", time.monotonic())

    def _watch(self, now: float) -> None:
        for held in self.held.values():
            if held.member.kill_at == math.inf and (cause := held.overdue(now)):
                self._condemn(held, cause, now)
        for member in self._roster.members.values():
            if member.kill_at < math.inf and not member.killed:
                innocent = any(not held.overdue(now) for held in member.held.values())
                if now >= member.kill_at or (member.held and not innocent):
                    self._roster.kill(member)

    def _condemn(self, culprit: Held, cause: Ending, now: float) -> None:
        """The other runs of a shared runner get one grace first."""
        log.warning("Run %s must be killed: %s", culprit.claim.id, cause.reason or cause.kind)
        culprit.verdict = culprit.verdict or cause
        member = culprit.member
        others = [held for held in member.held.values() if held is not culprit]
        member.closing = True
        member.kill_at = now + max((held.job.grace for held in others), default=0)
        self._ask_to_yield(others)

    def _weigh(self) -> None:
        for member in list(self._roster.members.values()):
            if member.pool.shared or member.killed:
                continue
            for held in list(member.held.values()):
                limit = held.job.memory
                if limit is not None and member.weight() > limit:
                    message = f"The run used more than its {limit / 1e6:,.0f} MB of memory."
                    with self.lock:
                        held.verdict = held.verdict or Ending("failed", "memory", message)
                        self._roster.kill(member)

    def _handle(self, member: Member, message: Message, now: float) -> None:
        kind = message[0]
        if kind == "ready":
            member.ready = True
            member.note_leftover()
            self.changed.set()
        elif (held := member.held.get(message[1])) is None:
            return
        elif kind == "done":
            ending = Ending("completed", result=message[2]) if message[2] else _COMPLETED
            self._end(held, held.finish(ending, now, simple=True), now)
        elif kind == "ended":
            _, _, fields, report, text, retire = message
            held.report = Report._make(report) if report else held.report
            held.add_log(text)
            if retire:
                held.returned(Ending._make(fields))
                self._roster.kill(member)
            else:
                self._end(held, held.finish(Ending._make(fields), now), now)
        elif kind == "report":
            held.report, held.stage_deadline = Report._make(message[2]), message[3]
        elif kind == "log":
            held.add_log(message[2])
        elif kind == "cleaning":
            held.cleaning(Ending._make(message[2]), now)
        elif len(self.spans) < _SPANS_KEPT and not held.claim.job.startswith(HOOK_PREFIX):
            self.spans.append(Span(message[1], held.claim.job, *message[2:]))

    def _end(self, held: Held, finish: Finish, now: float) -> None:
        hold, member = finish[:2], held.member
        del self.held[hold], member.held[hold]
        member.idle_since = now
        if self._leftover_limit is not None and not (member.pool.shared or member.closing):
            member.note_leftover()
            if member.leftover > self._leftover_limit:
                self._roster.dismiss(member, now)
        self.finished.append(finish)
        if not self.changed.is_set():
            self.changed.set()

    def _lose(self, member: Member, code: int | None, now: float) -> None:
        for held in list(member.held.values()):
            self._end(held, held.finish(held.died(code, now), now), now)
