"""The signals of a run: storing them, waiting for them and sending them.

The first row of a name wins, and is never changed. A wait that times out inserts a row with no
value. So the primary key decides between a signal and a timeout, even while the sender's
transaction is open.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sa

from tenure._db import callers, payloads
from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Duplicate
from tenure._db.schema import records as record_rows
from tenure._db.schema import runs, signals
from tenure._features.waits import revisits
from tenure._features.waits.waits import Wait
from tenure._model import outcome
from tenure._model.attempts import AttemptId
from tenure._model.states import FINAL, Status
from tenure._model.values import codec
from tenure._model.waits import SIGNALS_LIMIT
from tenure._runs import fence, history, records, rows
from tenure._runs.ending import transitions
from tenure._runs.parts import Resumes
from tenure._runs.rows import RunRow
from tenure._util.text import digest
from tenure.errors import InvalidArguments, InvalidTransition, NotFound

_OF_RUN = signals.c.run_id == text_param("run")
_ONE = _OF_RUN, signals.c.name_hash == text_param("hash")


@dataclass(frozen=True)
class SignalWait(Wait):
    kind = "signal"

    signals_seen: int = 0
    """How many signals the run had. Any new one wakes it, as the wait may have been renamed."""

    @property
    def signal_names(self) -> Sequence[str]:
        return (self.name,)

    def describe(self) -> str:
        return f"for the signal {self.quoted_name} {self.until_when}".rstrip()

    @classmethod
    def satisfied(
        cls, db: StoreConnection, asked: Sequence[tuple[str, Self]], ended: Collection[str]
    ) -> Iterable[str]:
        sent = counts(db, [run_id for run_id, _ in asked])
        return [run_id for run_id, wait in asked if sent.get(run_id, 0) > wait.signals_seen]


def find(db: StoreConnection, run_id: str, name: str) -> Any:
    """The signal's row, if any. Its `value` is JSON text, or `None` if the wait timed out."""
    return db.row(_find(db.dialect), run=run_id, hash=digest(name))


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(signals.c.value).where(*_ONE)


def sent(db: StoreConnection, run_id: str, names: Sequence[str]) -> dict[str, Any]:
    """By name, in the order of `names`, the `value` and `at` of those that have been sent."""
    hashes = {name: digest(name) for name in names}
    query = sa.select(signals.c.name_hash, signals.c.value, signals.c.at)
    query = query.where(_OF_RUN, db.dialect.among(signals.c.name_hash, "hashes"))
    found = db.rows(query, run=run_id, hashes=db.dialect.pack(list(hashes.values())))
    by_hash = {row.name_hash: row for row in found if row.value is not None}
    return {name: by_hash[hash] for name, hash in hashes.items() if hash in by_hash}


def note_received(db: StoreConnection, hold: AttemptId, name_hash: str) -> bool:
    """Marks a signal as received by a wait of another name, whose record would not show that."""
    noting = sa.update(signals).where(*_ONE, fence.still_held()).values(received=1)
    return db.change(noting, **fence.params(hold), hash=name_hash) > 0


def forget_received(db: StoreConnection, run: RunRow) -> None:
    """At a restart: deletes the timeouts and the signals that were received, and keeps the rest."""
    # One by one, since a sender's open transaction may hold another of the run's rows.
    found = db.rows(_used_up(db.dialect), run=run.id)
    db.each(sa.delete(signals).where(*_ONE), [{"run": run.id, "hash": hash} for (hash,) in found])


@built_once
def _used_up(dialect: Dialect) -> sa.Executable:
    given = sa.select(record_rows.c.run_id).where(
        record_rows.c.run_id == signals.c.run_id,
        record_rows.c.name_hash == signals.c.name_hash,
        record_rows.c.kind == "signal",
        record_rows.c.state == "done",
    )
    received = signals.c.received.is_not(None) | given.scalar_subquery().is_not(None)
    return sa.select(signals.c.name_hash).where(_OF_RUN, signals.c.value.is_(None) | received)


def plain_values(
    db: StoreConnection, run_id: str, names: Sequence[str], longest: int
) -> dict[str, str]:
    """By name, as plain JSON, the values of these signals. Those that are longer are left out."""
    by_hash = {digest(name): name for name in names}
    query = sa.select(signals.c.name_hash, payloads.if_short(signals.c.value, longest))
    query = query.where(_OF_RUN, db.dialect.among(signals.c.name_hash, "hashes"))
    found = db.rows(query, run=run_id, hashes=db.dialect.pack(list(by_hash)))
    return {by_hash[hash]: codec.plain_json(value) for hash, value in found if value}


def counts(db: StoreConnection, run_ids: Sequence[str]) -> dict[str, int]:
    """How many signals each of these runs has been sent, if any."""
    found = db.rows(_counts(db.dialect), ids=db.dialect.pack(list(set(run_ids)))) if run_ids else ()
    return {row[0]: row[1] for row in found}


@built_once
def _counts(dialect: Dialect) -> sa.Executable:
    sent = dialect.among(signals.c.run_id, "ids"), signals.c.value.is_not(None)
    return sa.select(signals.c.run_id, sa.func.count()).where(*sent).group_by(signals.c.run_id)


def count(db: StoreConnection, run_id: str) -> int:
    return counts(db, [run_id]).get(run_id, 0)


def close(db: StoreConnection, hold: AttemptId, name: str) -> bool:
    """Records a timeout, unless a signal has come. It waits for one that is being committed.

    The write is fenced, since a run that has restarted may be waiting for the same name afresh.
    """
    source = sa.select(runs.c.id.label("run_id"), text_param("hash").label("name_hash"))
    held = source.where(fence.holds()).with_for_update()
    statement = db.dialect.upsert(signals, lambda _: {"name_hash": signals.c.name_hash}, held)
    return db.change(statement, **fence.params(hold), hash=digest(name)) > 0


def inherit(db: StoreConnection, resumes: Resumes) -> None:
    """A resumed rerun gets each signal, but waits afresh if a timeout ended the old run."""
    timed_out = sa.select(record_rows.c.run_id).where(
        record_rows.c.run_id == signals.c.run_id,
        record_rows.c.name_hash == signals.c.name_hash,
        records.ENDED_THE_RUN,
    )
    old_ids = [old.id for old, _ in resumes]
    rows.copy_to_heirs(db, signals, old_ids, timed_out.scalar_subquery().is_(None))


def send(database: Database, run_id: str, name: str, value: str, by: str | None) -> None:
    """Stores the signal and wakes the run, in a transaction of Tenure's own."""
    try:
        database.write(_send, run_id, name, value, by)
    except Duplicate:
        # Another signal or the timeout came first, just now. The second try sees it.
        database.write(_send, run_id, name, value, by)


def _send(db: StoreConnection, run_id: str, name: str, value: str, by: str | None) -> None:
    # The lock keeps the run from ending between the look and the commit.
    run = rows.lock(db, run_id)
    if _is_new(db, run, name, value):
        _store(db, run, name, value, by)
        if run.status == Status.WAITING:
            transitions.revisit(db, [run_id])


def send_in(
    database: Database, db: StoreConnection, run_id: str, name: str, value: str, by: str | None
) -> None:
    """Stores the signal in the caller's transaction. It only inserts, and locks no run."""
    database.require_schema(db)

    # The caller's snapshot may be old, so a connection of our own looks first. But only the
    # caller's shows a run or a signal that this very transaction has written.
    def in_callers() -> RunRow | None:
        with callers.joining(database, db):
            return _unsent(db, run_id, name, value)

    looks: list[Callable[[], RunRow | None]] = [in_callers]
    if not db.dialect.one_writer:
        looks.insert(0, lambda: database.read(_unsent, run_id, name, value))
    run = None
    for look in looks:
        with contextlib.suppress(NotFound):
            if (found := look()) is None:
                return
            run = run or found
    if run is None:
        raise rows.no_such_run(run_id)
    try:
        with callers.joining(database, db):
            _store(db, run, name, value, by)
            revisits.leave(db, {run_id: ()})
    except Duplicate:
        # Another signal or the timeout came first, just now. Only this same signal is no error.
        if looks[0]() is not None:
            raise InvalidTransition(f"Run {run_id} already has the signal {name!r:.200}.") from None


def _unsent(db: StoreConnection, run_id: str, name: str, value: str) -> RunRow | None:
    """The run, unless it has this very signal."""
    found = rows.fetch(db, sa.select(*rows.COLUMNS).where(runs.c.id == run_id))
    if not found:
        raise rows.no_such_run(run_id)
    return found[0] if _is_new(db, found[0], name, value) else None


def _is_new(db: StoreConnection, run: RunRow, name: str, value: str) -> bool:
    """False if the run has this very signal. Raises if it cannot take it."""
    found = find(db, run.id, name)
    if found is not None and found.value is not None:
        if codec.same(found.value, value):
            return False
        raise InvalidTransition(
            f"Run {run.id} already has the signal {name!r:.200}, with another value."
        )
    record = records.find(db, run.id, name)
    waited = record is not None and record.kind == "signal" and record.state == "open"
    if found is not None or (waited and outcome.is_late(json.loads(record.value), db.now())):
        raise InvalidTransition(f"The wait of run {run.id} for {name!r:.200} has timed out.")
    if run.status in FINAL or run.waiting == "end" or run.undoing:
        state = f"has ended: it is {run.status}" if run.status in FINAL else "is ending"
        raise InvalidTransition(f"Run {run.id} takes no more signals. It {state}.")
    if count(db, run.id) >= SIGNALS_LIMIT:
        raise InvalidArguments(f"Run {run.id} is at the limit of {SIGNALS_LIMIT:,} signals.")
    return True


def _store(db: StoreConnection, run: RunRow, name: str, value: str, by: str | None) -> None:
    db.require_room(value)
    now = db.now()
    # Raises the driver's error if the name has a row.
    db.change(sa.insert(signals), run_id=run.id, name_hash=digest(name), value=value, at=now)
    history.add(db, [history.row(run, now, "signalled", run.status, by, name[:200])])
