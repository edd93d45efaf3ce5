"""Telling listening workers that there are new runs, once the commit that made them is over.

PostgreSQL commits the transactions that notify one at a time, over the whole cluster, and each
keeps its turn until it is durable. So no transaction that writes may notify. A thread does it
afterwards, in a statement that writes nothing and so waits for no disk and no standby.

A wake-up only saves time. If one is lost, a worker finds the run in its next survey.
"""

from __future__ import annotations

import atexit
import json
import os
import threading
import weakref
from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from tenure._db.connection import Wakeup, built_once, text_param
from tenure._db.dialects.base import Connections, Dialect, Link
from tenure._model.values.stored_json import compact
from tenure._util.clock import monotonic
from tenure._util.logs import warn_sparingly
from tenure._util.python_insides import main_thread_has_ended
from tenure.errors import TenureError

_GAP = 0.004
"""Seconds between two notifications. The wake-ups that come meanwhile are sent together."""
_BUSY_GAP = 0.025
"""The gap grows to this during a stream of starts, since frequent notifications would slow it."""
_LONGEST_GAP = 0.25
"""The most seconds between two checks of whether a caller's transaction has ended."""
_GIVE_UP = 30.0
"""Seconds for which a caller's transaction is watched, after Tenure's last work in it."""
_THREAD_NAME = "tenure-announcer"


class _Uncommitted(NamedTuple):
    since: float
    wakeups: set[Wakeup]


class Announcer:
    """Sends one database's wake-ups. Its thread lives only while there are some to send."""

    def __init__(self, database: Connections) -> None:
        self._database = database
        self.reset()
        _announcers.add(self)

    def reset(self) -> None:
        self._sender = os.urandom(6).hex()
        self._lock = threading.Lock()
        self._committed: set[Wakeup] = set()
        self._uncommitted: dict[str, _Uncommitted] = {}
        """By the id of a caller's transaction. Only the server can tell when that has ended."""
        self._thread: threading.Thread | None = None
        self._interrupt = threading.Event()
        self._in_long_gap = self._finishing = False
        self._calls = 0
        """How often `announce` was called since the thread's last round."""

    def announce(self, wakeups: Collection[Wakeup], transaction: str | None = None) -> None:
        """Returns at once. If a `transaction` is named, the wake-ups wait for its end."""
        with self._lock:
            self._calls += 1
            if transaction is None:
                self._committed.update(wakeups)
            else:
                earlier = self._uncommitted.get(transaction)
                together = {*wakeups, *(earlier.wakeups if earlier else ())}
                self._uncommitted[transaction] = _Uncommitted(monotonic(), together)
            if self._thread is not None:
                if self._in_long_gap:
                    self._interrupt.set()
                return
            # Not a daemon, so that a script whose last line is a start still announces it.
            thread = threading.Thread(target=self._run, name=_THREAD_NAME, daemon=False)
            self._thread, self._finishing = thread, False
        if _exiting():  # In an exit handler, Python no longer waits for threads.
            return self._run()
        try:
            thread.start()
        except RuntimeError as error:
            self._thread = None  # The next call tries again.
            warn_sparingly("Workers will find new runs only by polling: %s", error)

    def heard(self, payloads: Iterable[str]) -> list[Wakeup]:
        """The wake-ups in these notifications, without those that this object has sent."""
        found = []
        for text in payloads:
            try:
                job, queue, due, sender = json.loads(text)
            except (ValueError, TypeError):
                continue  # Another program uses the same channel.
            if sender != self._sender:
                found.append((str(job), str(queue), bool(due)))
        return found

    def finish(self) -> None:
        """Sends what is left, without waiting for any caller's transaction."""
        with self._lock:
            thread, self._finishing = self._thread, True
            self._interrupt.set()
        if thread is not None and thread.is_alive():
            thread.join()

    def _run(self) -> None:
        gap = 0.0
        while True:
            with self._lock:
                self._interrupt.clear()
                self._in_long_gap = False
                if not (self._committed or self._uncommitted):
                    self._thread = None
                    return
                # A stream is at least one call for each `_GAP`. A caller that waits for each run
                # makes only one call however long the gap is, so its gap shrinks again.
                is_stream, self._calls = 0 < gap <= self._calls * _GAP, 0
                gap = min(2 * gap, _BUSY_GAP) if is_stream else _GAP
                if last := self._finishing or _exiting():
                    self._stop_watching(list(self._uncommitted))
            try:
                self._database.inspect(self._send)
            except Exception as error:
                cause = error if isinstance(error, TenureError) else type(error).__name__
                warn_sparingly("Workers will find some new runs only by polling. %s", cause)
                with self._lock:
                    self._committed, self._uncommitted = set(), {}
            if last:  # Threads that go on starting runs must not hold up the end.
                self._thread = None
                return
            self._interrupt.wait(self._lengthened(gap))

    def _lengthened(self, gap: float) -> float:
        """A transaction that has been open for long is looked at less often."""
        with self._lock:
            if self._committed or not self._uncommitted:
                return gap
            age = monotonic() - max(each.since for each in self._uncommitted.values())
            self._in_long_gap = age / 8 > gap
            return min(max(age / 8, gap), _LONGEST_GAP)

    def _send(self, db: Link) -> None:
        with self._lock:
            watched = {id: each.since for id, each in self._uncommitted.items()}
        ended = db.dialect.ended_transactions(db, watched) if watched else set()
        ended.update(id for id, since in watched.items() if monotonic() - since > _GIVE_UP)
        with self._lock:
            self._stop_watching(ended)
            wakeups, self._committed = self._committed, set()
        if wakeups:
            payloads = (compact((*wakeup, self._sender)) for wakeup in wakeups)
            db.rows(_notify(db.dialect), payloads="\n".join(payloads))

    def _stop_watching(self, transactions: Iterable[str]) -> None:
        """Releases their wake-ups. After a rollback, those cost a worker one empty claim."""
        for id in transactions:
            if each := self._uncommitted.pop(id, None):
                self._committed |= each.wakeups


def _exiting() -> bool:
    """Whether only announcers keep the process alive. A program may outlive its main thread."""
    return main_thread_has_ended() and not any(
        each.is_alive() and not each.daemon and each.name != _THREAD_NAME
        for each in threading.enumerate()
        if each is not threading.main_thread()
    )


@built_once
def _notify(dialect: Dialect) -> sa.Executable:
    lines = sa.func.string_to_array(text_param("payloads"), sa.func.chr(sa.text("10")))
    return sa.select(sa.func.pg_notify(sa.text(f"'{dialect.channel}'"), sa.func.unnest(lines)))


_announcers: weakref.WeakSet[Announcer] = weakref.WeakSet()


def _after_fork() -> None:
    for announcer in _announcers:
        announcer.reset()


os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def _finish_all() -> None:
    """A runner calls its exit handlers, but waits for no thread."""
    for announcer in list(_announcers):
        announcer.finish()
