"""The table of unread messages. A row is deleted in the commit that records its receipt.

A sender may insert a row in a transaction of their own, which stays open for any length of time.
So every write here names its rows by `seq`, after a plain read: on InnoDB, a write to a range of
rows would wait for that transaction.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sa

from tenure._db import payloads
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.database import Database, split_on_error
from tenure._db.dialects.base import Dialect
from tenure._db.schema import messages, runs
from tenure._features.monitoring.diagnoses import Diagnosis, Fleet
from tenure._features.monitoring.wording import counted
from tenure._features.waits.waits import Wait
from tenure._model.attempts import AttemptId, Claim
from tenure._runs import fence, rows
from tenure._runs.parts import Resumes
from tenure._runs.reading import reads
from tenure._util.text import digest
from tenure.errors import Busy

_OF_RUN = messages.c.run_id == text_param("run")
# SQLite may give a deleted row's number to a new row, so the time is compared too.
_THIS_ONE = sa.and_(messages.c.seq == number_param("number"), messages.c.at == number_param("sent"))

_COMPLETED = runs.c.status == sa.literal_column("'completed'")
LEFT_OVER = sa.and_(
    runs.c.finished_at.is_not(None),
    runs.c.key_hash.is_not(None),
    sa.case((_COMPLETED, runs.c.receives), else_=messages.c.for_next_run).is_not(None),
)
"""True of a message and its run, if the message must go to the next run of the key."""


@dataclass(frozen=True)
class MessageWait(Wait):
    kind = "message"

    @property
    def takes_messages(self) -> bool:
        return True

    def describe(self) -> str:
        return f"for a message {self.until_when}".rstrip()

    @classmethod
    def satisfied(
        cls, db: StoreConnection, asked: Sequence[tuple[str, Self]], ended: Collection[str]
    ) -> Iterable[str]:
        return with_unread(db, [run_id for run_id, _ in asked])


def with_unread(db: StoreConnection, ids: Sequence[str]) -> set[str]:
    """Those of these runs that have an unread message."""
    found = db.rows(_with_unread(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {run_id for (run_id,) in found}


@built_once
def _with_unread(dialect: Dialect) -> sa.Executable:
    one = sa.select(messages.c.seq).where(messages.c.run_id == runs.c.id).order_by(messages.c.seq)
    has_one = one.limit(sa.literal_column("1")).scalar_subquery().is_not(None)
    return sa.select(runs.c.id).where(dialect.among(runs.c.id, "ids"), has_one)


def is_expected(db: StoreConnection, run_id: str) -> bool:
    """Whether the run has asked for messages, or has been sent some."""
    return any(run.receives for run in rows.read_many(db, [run_id])) or count(db, run_id) > 0


def count(db: StoreConnection, run_id: str) -> int:
    return int(db.value(_count(db.dialect), run=run_id))


@built_once
def _count(dialect: Dialect) -> sa.Executable:
    return sa.select(sa.func.count()).select_from(messages).where(_OF_RUN)


def unread(
    db: StoreConnection, run_id: str, most: int | None = None, longest: int | None = None
) -> Sequence[Any]:
    """The `value`, `actor` and `at` of each, oldest first. A value past `longest` is left out."""
    reads.kept(db, run_id, "result")
    value = messages.c.value if longest is None else payloads.if_short(messages.c.value, longest)
    query = sa.select(value.label("value"), messages.c.actor, messages.c.at).where(_OF_RUN)
    return db.rows(query.order_by(messages.c.seq).limit(most), run=run_id)


def oldest(db: StoreConnection, claim: Claim, names: Sequence[str]) -> Any:
    """The next message for this attempt, whose job has these `names`, or `None`.

    The message may still belong to an earlier run of the key, if no worker has passed it on yet.
    Taking it from that run keeps it ahead of the later messages that went straight to this run.
    """
    if claim.key is None:
        return db.row(_oldest_own(db.dialect), run=claim.id)
    query = _oldest_of_key(db.dialect, tuple(names))
    return db.row(query, run=claim.id, key=digest(claim.key), of=claim.owner or "")


def _first(dialect: Dialect, index: str, *where: Any) -> sa.Executable:
    query = sa.select(messages.c.seq, messages.c.at, messages.c.value).where(*where)
    query = query.order_by(messages.c.seq).limit(sa.literal_column("1"))
    return dialect.by_index(query, messages, f"tenure_messages_{index}")


@built_once
def _oldest_own(dialect: Dialect) -> sa.Executable:
    return _first(dialect, "run", _OF_RUN)


@built_once
def _oldest_of_key(dialect: Dialect, jobs: tuple[str, ...]) -> sa.Executable:
    passing_on = sa.select(runs.c.id).where(
        runs.c.id == messages.c.run_id,
        LEFT_OVER,
        sa.or_(*(runs.c.job == job for job in jobs)),
        sa.func.coalesce(runs.c.owner, sa.literal_column("''")) == text_param("of"),
    )
    ours = _OF_RUN | passing_on.scalar_subquery().is_not(None)
    return _first(dialect, "key", messages.c.key_hash == text_param("key"), ours)


def announce_sender(db: StoreConnection, run_id: str) -> None:
    """Lets `on_their_way` see the message that a caller's transaction is about to insert."""
    if not (db.dialect.one_writer or db.dialect.locks_meet_new_rows):
        db.dialect.begin_job(db, _senders_lock(run_id))


def on_their_way(database: Database, ids: Sequence[str]) -> set[str]:
    """Those of these runs for which a transaction that is still open may have a message."""
    dialect = database.dialect
    if dialect.one_writer or not ids:
        return set()
    if not dialect.locks_meet_new_rows:
        held = database.read(dialect.held, {*map(_senders_lock, ids)})
        return {run_id for run_id in ids if _senders_lock(run_id) in held}

    def try_locking(some: Sequence[str]) -> None:
        database.read(lambda db: db.rows(_lock_at_once(dialect), ids=dialect.pack(some)))

    met: list[str | None] = split_on_error(database, ids, try_locking, Busy, lambda id, _: id)
    return {run_id for run_id in met if run_id is not None}


def _senders_lock(run_id: str) -> str:
    """Runs share 256 locks, so that a transaction with many sends does not exhaust the server's."""
    return f"senders:{digest(run_id)[:2]}"


@built_once
def _lock_at_once(dialect: Dialect) -> sa.Executable:
    query = sa.select(messages.c.seq).where(dialect.among(messages.c.run_id, "ids"))
    return dialect.by_index(query.with_for_update(nowait=True), messages, "tenure_messages_run")


def note_receiver(db: StoreConnection, hold: AttemptId) -> bool:
    """Notes that the run has asked for messages. The write is fenced."""
    return db.change(_note_receiver(db.dialect), **fence.params(hold)) > 0


@built_once
def _note_receiver(dialect: Dialect) -> sa.Executable:
    return sa.update(runs).where(fence.holds()).values(receives=sa.literal_column("1"))


def remove(db: StoreConnection, found: Sequence[Any]) -> None:
    db.each(_remove(db.dialect), [{"number": each.seq, "sent": each.at} for each in found])


@built_once
def _remove(dialect: Dialect) -> sa.Executable:
    return sa.delete(messages).where(_THIS_ONE)


def listed(db: StoreConnection, ids: Sequence[str], *, left_over: bool) -> Sequence[Any]:
    """The `seq`, `at` and `run_id` of these runs' messages: all, or only those `LEFT_OVER`."""
    return db.rows(_listed(db.dialect, left_over), ids=db.dialect.pack(ids)) if ids else ()


@built_once
def _listed(dialect: Dialect, left_over: bool) -> sa.Executable:
    query = sa.select(messages.c.seq, messages.c.at, messages.c.run_id)
    if left_over:
        query = query.where(runs.c.id == messages.c.run_id, LEFT_OVER)
    return query.where(dialect.among(messages.c.run_id, "ids")).order_by(messages.c.seq)


def move(
    db: StoreConnection, found: Sequence[Any], heirs: dict[str, str], *, stopping: bool = False
) -> None:
    """Gives these messages of locked runs to each run's heir. They keep their order."""
    mark = {"for_next_run": 1 if stopping else None}
    moves = [{"number": seq, "sent": at, "run_id": heirs[old]} | mark for seq, at, old in found]
    db.each(_move(db.dialect), moves)


@built_once
def _move(dialect: Dialect) -> sa.Executable:
    return sa.update(messages).where(_THIS_ONE)


def give_to_reruns(db: StoreConnection, reruns: Resumes) -> None:
    heirs = {old.id: new for old, new in reruns}
    move(db, listed(db, list(heirs), left_over=False), heirs)


def inherit(db: StoreConnection, resumes: Resumes) -> None:
    """A resumed rerun counts as having asked for messages if the run that it resumes had asked."""
    rows.change_each(db, {new: {"receives": 1} for old, new in resumes if old.receives})


def diagnose_unread(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    """For `doctor`: the ended runs with messages that nobody will receive."""
    each = runs.c.id, runs.c.job, runs.c.status
    query = sa.select(*each, sa.func.count().label("unread")).group_by(*each)
    query = query.join_from(messages, runs, runs.c.id == messages.c.run_id)
    # Not by the status, whose index would have the database read every ended run.
    query = query.where(runs.c.finished_at.is_not(None), ~LEFT_OVER)
    # Without this, SQLite reads every run in the order of the ids.
    query = query.where(runs.c.id.in_(sa.select(messages.c.run_id).correlate(None)))
    for run in db.rows(query.order_by(runs.c.id).limit(most)):
        left = counted(run.unread, "unread message")
        yield Diagnosis(
            f"Run {run.id} of {run.job} is {run.status}, and has {left}.",
            f"tenure rerun {run.id}  # the new run takes them; else they expire with the result",
            run_id=run.id,
        )
