"""Starting a run's children, each exactly once, in fenced commits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tenure._attempt.attempt import Attempt
from tenure._attempt.journal.journal import Journal
from tenure._attempt.stops import LOST
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Duplicate
from tenure._db.schema import children as child_rows
from tenure._db.schema import runs
from tenure._features.children import children
from tenure._model import start_options
from tenure._model.attempts import AttemptId
from tenure._model.replay import Kind, Place, State
from tenure._model.start_options import StartOptions
from tenure._model.start_request import StartRequest
from tenure._model.waits import CHILDREN_LIMIT, LEVELS_LIMIT
from tenure._runs import fence, records
from tenure._runs.starting import starts
from tenure._runs.starting.requests import Call, Origin
from tenure._runs.starting.starter import JobHandle, Starter, already_running, starter_of
from tenure._util.units import invalid
from tenure.errors import Misuse


class FenceFailed(Exception):
    """Rolls back the transaction of an attempt that no longer holds its run."""


class Family(NamedTuple):
    """What a run hands down to its children, and what limits them."""

    root: str
    level: int
    """1 for a run that has no parent."""
    keys: frozenset[str]
    """The keys of the run and of its ancestors."""
    children: int
    options: StartOptions
    tags: str | None


class ParentRecord(NamedTuple):
    """The record that a parent keeps under the name of a child or a map."""

    name: str
    kind: Kind
    value: str
    state: State = "open"
    place: Place = Place()


class ChildStarter:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._family: Family | None = None
        self._started = 0
        self.unsaved: ParentRecord | None = None
        """A record that only saves later attempts a query, so it is written with the next start."""

    def require_job(self, given: object) -> Starter:
        if not isinstance(given, JobHandle):
            raise invalid("A child's job", given, "a job, as @app.job makes it")
        job = starter_of(given)
        if job.runtime is not self._attempt.runtime:
            raise Misuse(f"The job {job.name} belongs to another app, so it cannot be a child.")
        if refused := job.options.keys() & {"connection", "request_id"}:
            raise Misuse(
                f"A child takes no {min(refused)}: its name alone has it started exactly once."
            )
        return job

    def require_room(self, more: int) -> Family:
        """Raises if `more` children would make the tree too deep, or the family too large."""
        attempt = self._attempt
        if self._family is None:
            family = attempt.read(_read_family, attempt.run_id)
            self._family = self._family or family
        if self._family.level >= LEVELS_LIMIT:
            raise Misuse(f"A tree of runs may be at most {LEVELS_LIMIT} levels deep.")
        if self._family.children + self._started + more > CHILDREN_LIMIT:
            raise Misuse(f"A run may have at most {CHILDREN_LIMIT:,} children.")
        return self._family

    def request(self, job: Starter, calls: list[Call]) -> StartRequest:
        family, claim = self.require_room(len(calls)), self._attempt.claim
        request = job.request(
            calls, "child", Origin(claim.meta, family.tags, claim.context), family.options
        )
        request.shared |= {"parent": claim.id, "root": family.root}
        for key in family.keys.intersection(request.column("key")):
            raise Misuse(
                f"The key {key!r:.200} is held by this run or an ancestor, which ends only after "
                "its children. Give the child another key."
            )
        return request

    def commit(
        self,
        request: StartRequest,
        record: ParentRecord,
        label: str,
        first: int = 0,
        items: Sequence[str] = (),
    ) -> None:
        """Starts all or none. A busy key may raise `AlreadyRunning`, and a backlog `QueueFull`.

        A map gives the position of the `first` child, and the digests of the `items`.
        """
        attempt = self._attempt
        Journal.of(attempt).before_new(record.kind, record.name)
        saved = [record] if self.unsaved is None else [self.unsaved, record]
        self.unsaved = None
        saved = [*map(self._placed, saved)]
        work = functools.partial(insert, attempt.id, request, first, items, saved)
        try:
            self.write_fenced(work, label)
        except starts.KeyHeld as held:
            raise attempt.blocking(already_running, attempt.runtime, held) from None
        self._started += len(request.items)

    def _placed(self, record: ParentRecord) -> ParentRecord:
        journal = Journal.of(self._attempt)
        place = journal.place(record.name, record.kind)
        return record._replace(name=journal.stored_name(record.name), place=place)

    def write_fenced(self, work: Callable[[StoreConnection, bool], None], label: str) -> None:
        """Commits `work`, whose second argument says whether an earlier try may have committed."""
        attempt, database, tries = self._attempt, self._attempt.database, 0

        def write() -> None:
            nonlocal tries
            with attempt.using_query_options():
                while True:
                    tries += 1
                    with contextlib.suppress(Duplicate):  # The next try sees who took the key.
                        return database.write(work, tries > 1)

        with attempt.in_order():
            attempt.lock_transactions()
            try:
                attempt.observer.reached(f"before {label}")
                attempt.persist(write)
            except FenceFailed:
                raise attempt.abort(LOST) from None
            finally:
                attempt.transaction_lock.release()
        attempt.observer.reached(f"after {label}")


def _read_family(db: StoreConnection, run_id: str) -> Family:
    chain = [db.row(_family_member(db.dialect), run=run_id)]
    while chain[-1].parent and (parent := db.row(_family_member(db.dialect), run=chain[-1].parent)):
        chain.append(parent)
    run, keys = chain[0], frozenset(row.key for row in chain if row.key is not None)
    handed_down = (start_options.for_child(run), run.tags)
    return Family(chain[-1].id, len(chain), keys, run.children or 0, *handed_down)


@built_once
def _family_member(dialect: Dialect) -> sa.Executable:
    names = ("id", "parent", "key", "children", "tags", *start_options.CHILD_COLUMNS)
    return sa.select(*(runs.c[name] for name in names)).where(runs.c.id == text_param("run"))


def insert(
    holder: AttemptId,
    request: StartRequest,
    first: int,
    items: Sequence[str],
    saved: Sequence[ParentRecord],
    db: StoreConnection,
    again: bool,
) -> None:
    """Inserts children from the position `first` on. The last record in `saved` names them."""
    ids = request.column("id")
    if again:
        # Locking the run waits for an earlier commit whose reply was lost.
        require_held(db, holder)
        if db.row(_child_row(db.dialect), run=ids[0]) is not None:
            return
    starts.record(db, request)
    children.add(db, holder[0], saved[-1].name, ids, first, items)
    # The fence comes last, so that the parent's row is locked only for a moment.
    for name, kind, value, state, place in saved:
        if not records.save(db, holder, name, kind, state, value, place):
            raise FenceFailed
    db.change(_count_children(db.dialect), run=holder[0], more=len(ids))


@built_once
def _child_row(dialect: Dialect) -> sa.Executable:
    return sa.select(child_rows.c.run_id).where(child_rows.c.run_id == text_param("run"))


@built_once
def _count_children(dialect: Dialect) -> sa.Executable:
    count = sa.func.coalesce(runs.c.children, sa.literal_column("0")) + number_param("more")
    return sa.update(runs).where(runs.c.id == text_param("run")).values(children=count)


def require_held(db: StoreConnection, holder: AttemptId) -> None:
    if not fence.check(db, holder):
        raise FenceFailed
