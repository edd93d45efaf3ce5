"""The runners of one worker, and the attempts that they hold. Nothing here waits on the database.

The supervisor's threads share this state under one lock. Only the main thread starts, hears and
buries runners.
"""

from __future__ import annotations

import itertools
import math
import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from tenure import _processes
from tenure._declaration import Declaration
from tenure._messages import Claim, Finish, Hold, Report, Span
from tenure._model import CANCEL_FORCED, HOOK_PREFIX
from tenure._outcome import Ending
from tenure._store.dialects.base import readable
from tenure._worker.channel import Channel, Message
from tenure._worker.held import BYSTANDER, SHUT_DOWN, Held
from tenure._worker.logs import log
from tenure._worker.nursery import BORN, Nursery
from tenure._worker.pools import Member, Pool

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
        self._members: dict[int, Member] = {}
        self._tokens = itertools.count(1)
        self._watched = self._weighed = 0.0
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ, lambda: self._bell.recv(4096))
        self._make_nursery = nursery
        self._open_nursery()

    # For the other threads

    def wake(self) -> None:
        try:
            self._ringer.send(b".")
        except OSError:
            return  # it is ringing already, or the worker has ended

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
            self.wake()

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
            for member in self._members.values():
                if member.held:
                    member.channel.send(("lease", lease_until))
        if expired:
            self.changed.set()

    # The main thread

    def step(self) -> None:
        """Waits briefly for the runners, and does what is due."""
        unsent = [member for member in self._members.values() if member.channel.backlog]
        for key, _ in self._selector.select(0.002 if unsent else _WATCH_EVERY):
            with self.lock:
                key.data()
        for member in unsent:
            member.channel.flush()
        now = time.monotonic()
        if now - self._weighed >= _WEIGH_EVERY:
            self._weighed = now
            self._weigh()
        with self.lock:
            if now - self._watched >= _WATCH_EVERY:
                self._watched = now
                self._watch(now)
            self._staff(now)

    def drain(self) -> None:
        with self.lock:
            self.draining = True
            self._ask_to_yield(list(self.held.values()))

    def kill_all(self) -> None:
        now = time.monotonic()
        with self.lock:
            for held in self.held.values():
                held.verdict = held.verdict or held.overdue(now + held.job.grace) or SHUT_DOWN
                self._kill(held.member)

    def close(self) -> None:
        """Lets idle runners exit by themselves, so that their `atexit` handlers run."""
        with self.lock:
            self.draining = True
            for member in self._members.values():
                self._dismiss(member, time.monotonic())
        give_up = time.monotonic() + 3
        while any(member.pid for member in self._members.values()) and time.monotonic() < give_up:
            self.step()
        self._nursery.close()
        for member in self._members.values():
            member.channel.link.close()
        for ours in (self._selector, self._bell, self._ringer):
            ours.close()

    def _ask_to_yield(self, attempts: Sequence[Held]) -> None:
        for held in attempts:
            if held.job.on_interrupt == "resume":
                held.ask("yield", time.monotonic())

    def _watch(self, now: float) -> None:
        for held in self.held.values():
            if held.member.kill_at == math.inf and (cause := held.overdue(now)):
                self._condemn(held, cause, now)
        for member in self._members.values():
            if member.kill_at < math.inf and not member.killed:
                for held in member.held.values():
                    held.verdict = held.verdict or held.overdue(now)
                innocent = any(held.verdict is None for held in member.held.values())
                if now >= member.kill_at or (member.held and not innocent):
                    self._kill(member)

    def _condemn(self, culprit: Held, cause: Ending, now: float) -> None:
        """The other runs of a shared runner get one grace first."""
        log.warning("Run %s must be killed: %s", culprit.claim.id, cause.reason or cause.kind)
        culprit.verdict = culprit.verdict or cause
        member = culprit.member
        others = [held for held in member.held.values() if held is not culprit]
        member.closing = True
        member.kill_at = now + max((held.job.grace for held in others), default=0)
        self._ask_to_yield(others)

    def _kill(self, member: Member) -> None:
        if not member.killed:
            now = time.monotonic()
            for held in member.held.values():
                held.verdict = held.verdict or held.overdue(now + held.job.grace) or BYSTANDER
            member.closing = member.killed = True
            member.kill_at = now
            self._nursery.kill(member.token)

    def _weigh(self) -> None:
        for member in list(self._members.values()):
            if member.pool.shared or member.pid is None or member.killed:
                continue
            for held in list(member.held.values()):
                limit = held.job.memory
                if limit is not None and _processes.resident_bytes(member.pid) > limit:
                    message = f"The run used more than its {limit / 1e6:,.0f} MB of memory."
                    with self.lock:
                        held.verdict = held.verdict or Ending("failed", "memory", message)
                        self._kill(member)

    def _staff(self, now: float) -> None:
        for pool in () if self.draining else self.pools:
            for _ in range(pool.missing(now)):
                token = next(self._tokens)
                member = Member(token, pool, Channel(self._nursery.spawn(token, pool.shared)), now)
                self._members[token] = member
                pool.members.append(member)
                hear = lambda member=member: self._hear(member)  # noqa: E731
                self._selector.register(member.channel.link, selectors.EVENT_READ, hear)
            for member in pool.surplus(now):
                self._dismiss(member, now)

    def _dismiss(self, member: Member, now: float) -> None:
        if member.held or not member.ready:
            self._kill(member)
        elif not member.closing:
            member.closing, member.kill_at = True, now + 2
            member.channel.send(("leave",))

    def _hear(self, member: Member) -> bool:
        """Returns whether there may be more to read."""
        if member.token not in self._members:
            return False
        try:
            messages = member.channel.receive()
        except EOFError:
            if member.channel.link.fileno() in self._selector.get_map():
                self._selector.unregister(member.channel.link)
            if not member.closing:
                # It is dying, or has closed its end. Either way the nursery confirms its death.
                member.closing = True
                self._nursery.kill(member.token)
            return False
        now = time.monotonic()
        for message in messages:
            for each in message[1] if message[0] == "many" else (message,):
                self._handle(member, each, now)
        return True

    def _handle(self, member: Member, message: Message, now: float) -> None:
        kind = message[0]
        if kind == "ready":
            member.ready = True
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
                held.verdict = Ending._make(fields)
                self._kill(member)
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
        hold = finish[:2]
        del self.held[hold], held.member.held[hold]
        held.member.idle_since = now
        self.finished.append(finish)
        if not self.changed.is_set():
            self.changed.set()

    def _open_nursery(self) -> None:
        self._nursery = self._make_nursery()
        self._selector.register(self._nursery.control, selectors.EVENT_READ, self._hear_nursery)

    def _hear_nursery(self) -> None:
        try:
            news, token, value = self._nursery.news()
        except EOFError:
            log.warning("The process that starts runners died, and they with it.")
            self._selector.unregister(self._nursery.control)
            self._nursery.close()
            for member in self._members.values():
                if member.pid is not None:
                    _processes.end_tree(member.pid)
            self._nursery.end_orphans()
            for member in list(self._members.values()):
                member.killed = True
                self._bury(member, None)
            self._open_nursery()
            return
        if news == BORN:
            self._members[token].pid = value
        else:
            self._bury(self._members[token], value)

    def _bury(self, member: Member, code: int | None) -> None:
        """The runner and all that it started are gone. Only now may its runs' ends be recorded."""
        link, now = member.channel.link, time.monotonic()
        member.closing = True
        while readable(link.fileno()) and self._hear(member):
            pass  # its last words
        for held in list(member.held.values()):
            self._end(held, held.finish(held.died(code, now), now), now)
        if link.fileno() in self._selector.get_map():
            self._selector.unregister(link)
        link.close()
        del self._members[member.token]
        member.pool.members.remove(member)
        if not member.ready and not member.killed:
            log.error("A runner could not import the app. Trying again.")
            member.pool.spawn_after = now + 2
