"""Passing on a run's left-over messages: those that it had not read when it completed, and those
that were sent to its key while it was stopping.

Usually that happens in the commit that ends the run: its key has just come free, so a new run can
take it at once. If others are in line for the key, or a message commits after the end, the run is
listed in `revisits`, and a worker passes the messages on.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.database import QueryOptions
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Duplicate
from tenure._db.schema import revisits as listed
from tenure._db.schema import runs
from tenure._features.keys import settling
from tenure._features.messages import inbox
from tenure._features.waits import revisits
from tenure._model.start_request import StartRequest
from tenure._runs import history, rows
from tenure._runs.ending import transitions
from tenure._runs.ending.transitions import Move
from tenure._runs.registry import Registry
from tenure._runs.rows import RunRow
from tenure._runs.runtime import Runtime
from tenure._runs.starting import inserts, requests, starts
from tenure._util.logs import log, warn_sparingly
from tenure.errors import Busy

RECEIVES = runs.c.receives.is_not(None)

_PAGE = 500
_SKIP_FOR = 3.0


def after_end(db: StoreConnection, ended: Sequence[RunRow], now: int) -> Sequence[Move]:
    receivers = {run.id: run for run in ended if run.may_pass_messages_on}
    for run_id, left in sorted(_left_over(db, list(receivers)).items()):
        run = receivers[run_id]
        if not run.has_line and (request := _successor(db, run)):
            inserts.insert(db, request)
            _hand_over(db, run, left, request.items[0]["id"])
        else:
            revisits.leave_messages(db, [run_id])
    return ()


def _left_over(db: StoreConnection, ids: Sequence[str]) -> dict[str, list[Any]]:
    by_run = defaultdict(list)
    for message in inbox.listed(db, ids, left_over=True):
        by_run[message.run_id].append(message)
    return by_run


def _successor(db: StoreConnection, run: RunRow) -> StartRequest | None:
    """A run like this one, with its latest arguments, unless those have been purged."""
    stored = db.row(sa.select(runs.c.args, runs.c.meta).where(runs.c.id == run.id))
    if stored.args is None:
        return None
    # A supervisor calls no `on_start` hook and loads no value, so the meta is copied as it is.
    request = requests.for_rerun(Registry(), run, stored.args, None, resume=False)
    request.shared |= {"rerun_of": None, "meta": stored.meta}
    return request


def _hand_over(
    db: StoreConnection, run: RunRow, left: Sequence[Any], heir: str, *, stopping: bool = False
) -> None:
    inbox.move(db, left, {run.id: heir}, stopping=stopping)
    note = f"Its unread messages went to run {heir}."
    history.add(db, [history.row(run, db.now(), "messages_passed", run.status, None, note)])


def passing_on(runtime: Runtime, expired: Sequence[RunRow]) -> list[RunRow]:
    return [run for run in expired if run.may_pass_messages_on]


def not_passed_on_yet(runtime: Runtime, due: Sequence[RunRow], _: bool) -> list[RunRow]:
    """A purge leaves these runs for later, since passing a message on needs its run's arguments."""
    ids = [run.id for run in due]
    # In this order, so that a message which commits in between is seen by the second look.
    owed = inbox.on_their_way(runtime.database, ids)
    owed.update(runtime.database.read(_left_over, ids))
    return [run for run in due if run.id in owed]


class Forwarder:
    """A worker's task: passes on the messages of the runs that are listed in `revisits`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._skip_until: dict[str, float] = {}
        """Runs whose forwarding met a lock, each with the time until which it is skipped."""

    def attend(self) -> float:
        """Returns the seconds until it should go on."""
        entries = defaultdict(list)
        for seq, run_id in self._runtime.database.read(lambda db: db.rows(_page(db.dialect))):
            entries[run_id].append(seq)
        now = time.monotonic()
        self._skip_until = {
            run_id: until for run_id, until in self._skip_until.items() if until > now
        }
        done = [self._try(id, seqs) for id, seqs in entries.items() if id not in self._skip_until]
        return 0.0 if any(done) else revisits.WHEN_LOCKED if entries else math.inf

    def _try(self, run_id: str, seqs: list[int]) -> bool:
        database = self._runtime.database
        one_writer = database.dialect.one_writer
        options = database.query_options if one_writer else QueryOptions(lock_wait=1)
        try:
            with database.using_options(options):
                database.write(self._forward, run_id, seqs)
        except Duplicate:
            return False  # A start took the key just now. The next try finds its run.
        except Busy:
            # A caller's open transaction may have taken the key, and must not hold up other runs.
            warn_sparingly("Unread messages have to wait for a transaction that is still open.")
            self._skip_until[run_id] = time.monotonic() + _SKIP_FOR
            return False
        return True

    def _forward(self, db: StoreConnection, run_id: str, seqs: list[int]) -> None:
        """The entries in `seqs` committed with or after their messages, so it misses no message."""
        run = next(iter(rows.lock_many(db, [run_id])), None)
        revisits.remove(db, seqs)
        unread = inbox.listed(db, [run_id], left_over=run is not None)
        if not unread or (run is not None and self._pass_on(db, run)):
            return
        log.warning("A message was committed after run %s had been purged, and expired.", run_id)
        inbox.remove(db, unread)

    def _pass_on(self, db: StoreConnection, run: RunRow) -> bool:
        key, declared = run.key_hash or "", self._runtime.registry.declared.get(run.job)
        holder = settling.lock_holders(db, [key]).get(key)
        if not (left := inbox.listed(db, [run.id], left_over=True)):
            return True  # A later run of the key has just taken them: see `inbox.oldest`.
        names = declared.names if declared else (run.job,)
        if holder is not None and holder.job in names and holder.owner == run.owner:
            _hand_over(db, run, left, holder.id, stopping=holder.stopping)
            transitions.revisit(db, [holder.id])
            return True
        if (request := _successor(db, run)) is None:
            return False
        if holder is None:
            inserts.insert(db, request)
        else:
            request.if_running = request.shared["if_running"] = "queue"
            starts.record(db, request)
        _hand_over(db, run, left, request.items[0]["id"])
        return True


@built_once
def _page(dialect: Dialect) -> sa.Executable:
    query = sa.select(listed.c.seq, listed.c.run_id).where(listed.c.has_messages.is_not(None))
    return query.order_by(listed.c.seq).limit(_PAGE)
