"""Letting the records of many runs share one commit.

The first job with a record to write becomes the leader, and writes at once. Jobs that come
meanwhile queue up, and the first of them leads the next commit. So a job that is alone waits for
nobody, and there is no thread to hand over to.

A shared commit waits for no run's lock, and repeats nothing. A record that it did not write, for
whatever reason, is then written by its own attempt, which deals with outages and with a lost run.
"""

from __future__ import annotations

import os
import threading
from weakref import WeakKeyDictionary

from tenure._attempt.attempt import Attempt, Gate
from tenure._runs import records
from tenure._runs.records import NewRecord
from tenure._util.logs import log

_MOST_RECORDS = 500
_LONGEST_VALUE = 4_000
"""Together these keep a statement to a few megabytes."""


def save(attempt: Attempt, record: NewRecord, must_persist: bool) -> None:
    """Returns once the record is durable. Raises a stop if the attempt has lost its run."""
    if attempt.observer.dry_run:
        return
    if records.can_save_many(attempt.database.dialect) and len(record.value or "") < _LONGEST_VALUE:
        peers = attempt.peers()
        queue = _queues.get(peers) or _queues.setdefault(peers, _Queue())
        if queue.save(attempt, record):
            return
    attempt.write(records.save, must_persist, *record)


class _Entry:
    saved = False
    gate: Gate | None = None
    """Opened when the commit is over, or when it is this entry's turn to lead."""

    def __init__(self, record: NewRecord) -> None:
        self.record = record
        self.thread = threading.get_ident()


class _Queue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leader: _Entry | None = None
        self._waiting: list[_Entry] = []

    def save(self, attempt: Attempt, record: NewRecord) -> bool:
        attempt.observer.before_query()
        entry = _Entry(record)
        batch: list[_Entry] = []
        saved: list[bool] = []
        try:
            with self._lock:
                if self._leader is None:
                    self._leader = entry
                else:
                    entry.gate = attempt.new_gate()
                    if entry.gate.blocks_thread and entry.thread == self._leader.thread:
                        return False  # A signal's handler or a greenlet would wait for itself.
                    self._waiting.append(entry)
            if entry.gate is not None:
                entry.gate.wait()
            if self._leader is not entry:
                return entry.saved
            with self._lock:
                batch = self._waiting[:_MOST_RECORDS]
                del self._waiting[:_MOST_RECORDS]
            saved = attempt.blocking(_write, attempt, [record, *(each.record for each in batch)])
            return bool(saved) and saved[0]
        finally:
            # Even if a signal's handler has raised, the other jobs must not be left waiting.
            if not entry.saved:
                self._leave(entry, batch, saved)

    def _leave(self, entry: _Entry, batch: list[_Entry], saved: list[bool]) -> None:
        with self._lock:
            if self._leader is not entry:
                if entry in self._waiting:
                    self._waiting.remove(entry)
                return
            if not saved:  # In an outage, nobody should wait for one more try.
                batch, self._waiting = batch + self._waiting, []
            following = self._leader = self._waiting.pop(0) if self._waiting else None
        for each, written in zip(batch, saved[1:], strict=False):
            each.saved = written
        for each in batch if following is None else (*batch, following):
            assert each.gate is not None
            each.gate.open()


def _write(leader: Attempt, batch: list[NewRecord]) -> list[bool]:
    """Returns whether each record was written, or an empty list if the commit failed."""
    database = leader.database
    try:
        if not database.dialect.one_writer:
            return database.write_one(records.save_many, batch)
        with leader.using_query_options():
            return database.write(records.save_many, batch)
    except Exception as error:
        log.debug("A shared commit failed (%s), so each job writes alone.", type(error).__name__)
        return []


_queues: WeakKeyDictionary[object, _Queue] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_queues.clear)
