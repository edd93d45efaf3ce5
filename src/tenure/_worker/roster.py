"""A worker's runner processes: starting, hearing, killing and burying them, on the main thread."""

from __future__ import annotations

import itertools
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable

from tenure import _processes
from tenure._store.dialects.base import readable
from tenure._worker.channel import Channel, Message
from tenure._worker.held import BYSTANDER
from tenure._worker.logs import log
from tenure._worker.nursery import BORN, UNBORN, Nursery
from tenure._worker.pools import Member, Pool

_SPAWN_AGAIN_AFTER = 2.0


class Roster:
    """`listen` takes the lock, and calls back under it. The other methods need it held."""

    def __init__(
        self,
        nursery: Callable[[], Nursery],
        lock: threading.Lock,
        heard: Callable[[Member, Message, float], None],
        gone: Callable[[Member, int | None, float], None],
    ) -> None:
        self.members: dict[int, Member] = {}
        self._make_nursery = nursery
        self._lock = lock
        self._heard = heard
        self._gone = gone
        self._tokens = itertools.count(1)
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ, lambda: self._bell.recv(4096))
        self._open_nursery()

    def wake(self) -> None:
        """Ends `listen`, from any thread."""
        try:
            self._ringer.send(b".")
        except OSError:
            return  # it is ringing already, or the worker has ended

    def listen(self, longest: float) -> None:
        unsent = [member for member in self.members.values() if member.channel.backlog]
        for key, _ in self._selector.select(0.002 if unsent else longest):
            with self._lock:
                key.data()
        for member in unsent:
            member.channel.flush()

    def staff(self, pool: Pool, now: float) -> None:
        if stalled := pool.stalled(now):
            log.error("A runner hangs while importing the app. Replacing it.")
            pool.stalls += 1
            for member in stalled:
                self.kill(member)
        try:
            for _ in range(pool.missing(now)):
                self._spawn(pool, now)
        except OSError as error:
            _try_later(pool, f"A runner could not be started: {error.strerror}.", now)
        for member in pool.surplus(now):
            self.dismiss(member, now)

    def dismiss(self, member: Member, now: float) -> None:
        if member.held or not member.ready:
            self.kill(member)
        elif not member.closing:
            member.closing, member.kill_at = True, now + 2
            member.channel.send(("leave",))

    def kill(self, member: Member) -> None:
        if not member.killed:
            now = time.monotonic()
            for held in member.held.values():
                held.settle(BYSTANDER, now)
            member.closing = member.killed = True
            member.kill_at = now
            self._nursery.kill(member.token)

    def close(self) -> None:
        self._nursery.close()
        for member in self.members.values():
            member.channel.link.close()
        for ours in (self._selector, self._bell, self._ringer):
            ours.close()

    def _spawn(self, pool: Pool, now: float) -> None:
        if self._nursery.control.fileno() < 0:
            self._open_nursery()
        token = next(self._tokens)
        member = Member(token, pool, Channel(self._nursery.spawn(token, pool.shared)), now)
        self.members[token] = member
        pool.members.append(member)
        hear = lambda: self._hear(member)  # noqa: E731
        self._selector.register(member.channel.link, selectors.EVENT_READ, hear)

    def _hear(self, member: Member) -> bool:
        """Returns whether there may be more to read."""
        if member.token not in self.members:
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
                self._heard(member, each, now)
        return True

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
            for member in self.members.values():
                if member.pid is not None:
                    _processes.end_tree(member.pid)
            self._nursery.end_orphans()
            for member in list(self.members.values()):
                member.killed = True
                self._bury(member, None)
            return  # the next runner brings a new one
        if news == BORN:
            self.members[token].pid = value
        elif news == UNBORN:
            self._bury(self.members[token], None, f"could not be started: {os.strerror(value)}")
        else:
            self._bury(self.members[token], value)

    def _bury(
        self, member: Member, code: int | None, failure: str = "could not import the app"
    ) -> None:
        """The runner and all that it started are gone. Only now may its runs' ends be recorded."""
        link, now = member.channel.link, time.monotonic()
        member.closing = True
        while readable(link.fileno()) and self._hear(member):
            pass  # its last words
        self._gone(member, code, now)
        if link.fileno() in self._selector.get_map():
            self._selector.unregister(link)
        link.close()
        del self.members[member.token]
        member.pool.members.remove(member)
        if not member.ready and not member.killed:
            _try_later(member.pool, f"A runner {failure}.", now)


def _try_later(pool: Pool, trouble: str, now: float) -> None:
    log.error("%s Trying again.", trouble)
    pool.spawn_after = now + _SPAWN_AGAIN_AFTER
