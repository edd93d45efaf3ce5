"""`map`: a child for each dict of arguments, started in resumable chunks and waited for as one."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import time
from array import array
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from tenure._attempt.attempt import MAP_SOURCE, Attempt, inside
from tenure._attempt.stops import Stage
from tenure._db import payloads
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children as child_rows
from tenure._db.schema import results, runs
from tenure._features.children import children
from tenure._features.children.calls import Children, renamed_if_unknown
from tenure._features.children.child_starts import ParentRecord
from tenure._features.children.endings import MapWait, RoomWait
from tenure._features.waits.waiter import IfUncaught
from tenure._features.waits.waits import Wait
from tenure._model.outcome import AttemptOutcome
from tenure._model.states import Status
from tenure._model.values.fingerprints import item_digest, json_digest
from tenure._model.values.stored_json import compact
from tenure._model.waits import CHILDREN_LIMIT
from tenure._runs.reading import reads
from tenure._runs.rows import Record
from tenure._runs.starting.starter import JobHandle, Starter
from tenure._util.batching import batched
from tenure._util.text import NAME_LIMIT, cleaned, digest
from tenure._util.units import invalid, micros, whole
from tenure.errors import AlreadyRunning, InvalidArguments, NotFound, QueueFull

R = TypeVar("R")
"""The `Run` of a map's children."""

CHUNK = 500
_DIGESTS_AT_ONCE = 2_000
_LONGEST_STALL = 60
"""The most seconds between two looks for room in a full backlog."""
_SOURCE_CHANGED = AttemptOutcome(
    "review",
    "source_changed",
    "A map has more children to start, and its source has lost an item whose child has begun. "
    "Restore the source and resume, or end this run and start another.",
)
_CHECK_EVERY = 500
_SMALL_RESULT = 4_000
"""A result up to this size is read together with its page of a map."""


class Item(NamedTuple):
    arguments: Mapping[str, Any]
    digest: str


class MapItems:
    """One pass through a source. A child's *position* is its number in the order of starting.

    Each replay reads the source again, and may get its items in another order, as a set gives them
    in another process. So each child is stored with the digest of its item, and is found by that.
    """

    def __init__(
        self,
        source: Iterable[Mapping[str, Any]],
        digest_of: Callable[[Mapping[str, Any]], str],
        check: Callable[[], None],
    ) -> None:
        self.positions = array("I")
        """For each item that has been read, the position that its child has or will have."""
        self._items = (_item(arguments, digest_of) for arguments in source)
        self._check = check
        self._unstarted: deque[Item] = deque()
        """Items that have no child yet, and were read while `match` looked for the others."""

    def match(self, started: int, digests: Iterator[str | None], *, allow_new: bool) -> bool:
        """Reads the source until each started child has its item. False if a child has none.

        `digests` are the children's, by position. Without `allow_new`, any further item is a
        mismatch too. While the source keeps its order, no items or digests are held in memory.
        """
        passed_over: dict[str | None, list[int]] = {}
        unread, unmatched = enumerate(digests), started
        while unmatched:
            if len(self.positions) % _CHECK_EVERY == 0:
                self._check()
            if (item := self._next(may_fail=allow_new)) is None:
                return False
            while item.digest not in passed_over and (child := next(unread, None)):
                passed_over.setdefault(child[1], []).append(child[0])
            if positions := passed_over.get(item.digest):
                self.positions.append(positions.pop(0))
                unmatched -= 1
                if not positions:
                    del passed_over[item.digest]
            elif allow_new and started + len(self._unstarted) < CHILDREN_LIMIT:
                self.positions.append(started + len(self._unstarted))
                self._unstarted.append(item)
            else:
                return False
        return allow_new or self._next(may_fail=False) is None

    def _next(self, *, may_fail: bool) -> Item | None:
        try:
            return next(self._items, None)
        except Exception:
            if may_fail:
                raise
            return None  # The map needs no more items. Its children may have removed the source.

    def take(self, size: int) -> list[Item]:
        """The next items that have no child. They must be started in this order."""
        items = [self._unstarted.popleft() for _ in range(min(size, len(self._unstarted)))]
        more = list(islice(self._items, size - len(items)))
        self.positions.extend(range(len(self.positions), len(self.positions) + len(more)))
        return items + more


def _item(arguments: object, digest_of: Callable[[Mapping[str, Any]], str]) -> Item:
    if not isinstance(arguments, Mapping):
        raise invalid("Each of a map's arguments", type(arguments), "a dict of keywords")
    copy = dict(arguments)  # A generator may yield one dict again and again, changed each time.
    return Item(copy, digest_of(copy))


@dataclasses.dataclass
class _Progress:
    """The value of a map's record."""

    job: str
    started: int = 0
    place: str | None = None
    """Set only if the map began under format 0002, which stored no digests of items."""
    exhausted: bool = False
    failed: str | None = None
    """The child that the map's error names, once more have failed than the map tolerates."""
    refusal: tuple[str | None, str] | None = None
    """The holder of a busy key, and the error's text."""
    stalls: int = 0
    """How many times in a row the map has found no room under the job's `max_pending`."""

    def dump(self) -> str:
        return compact(vars(self))


class MapCounts(NamedTuple):
    """The children of one map."""

    unended: int = 0
    completed: int = 0
    unsuccessful: int = 0

    @property
    def ended(self) -> int:
        return self.completed + self.unsuccessful


class Mapper:
    """One call of `ctx.map`."""

    def __init__(self, parent: Children, name: str, job: JobHandle, tolerate: int | None) -> None:
        self._children = parent
        self._waiter = parent.waiter
        self._attempt = parent.waiter.attempt
        self._name = name
        self._job = parent.starter.require_job(job)
        self._tolerate = None if tolerate is None else whole(tolerate, "tolerate", 0, 2**31 - 2)
        self._progress = _Progress(self._job.name)
        self._counts = MapCounts()
        self._next_count = 0.0
        self._items: MapItems | None = None

    def run(self, arguments: Iterable[Mapping[str, Any]]) -> MappedRuns[Any]:
        if isinstance(arguments, str | Mapping) or not isinstance(arguments, Iterable):
            raise invalid("A map's arguments", arguments, "an iterable of dicts")
        name = self._name
        with self._waiter.calling("map"), self._waiter.journal.using(name, "map") as record:
            name = self._name = self._waiter.journal.stored_name(name)
            if record is not None:
                self._progress = _Progress(**json.loads(record.value))
                if self._children.is_another_job(self._progress.job, self._job):
                    self._children.note_kept(f"The map {name!r:.200} now names another job")
            if record is None or record.state == "open":
                self._work(arguments)
            if (error := self._error()) is None:
                return MappedRuns(self._attempt, name, self._job, self._order(arguments))
        raise error

    def _order(self, arguments: Iterable[Mapping[str, Any]]) -> Sequence[int]:
        """The positions of the children, in the order in which the source has their items now."""
        if self._items is not None:
            return self._items.positions
        with _reading_the_source():
            if (items := self._matched(arguments, allow_new=False)) is not None:
                return items.positions
        self._children.note_kept(f"The source of the map {self._name!r:.200} has changed")
        return range(self._progress.started)

    def _matched(
        self, arguments: Iterable[Mapping[str, Any]], *, allow_new: bool
    ) -> MapItems | None:
        items = MapItems(arguments, self._digest_of, self._attempt.check)
        matched = items.match(self._progress.started, self._digests(), allow_new=allow_new)
        return items if matched else None

    def _digest_of(self, item: Mapping[str, Any]) -> str:
        if self._progress.place is None:
            return item_digest(item)
        # Format 0002 stored no digests of items, so the children's arguments are compared instead.
        return json_digest(self._job.declaration.arguments.check((), item)[0])

    def _digests(self) -> Iterator[str | None]:
        """The digests of the started children's items, by position. `None` matches no item."""
        started, load = self._progress.started, self._job.declaration.arguments.load
        for first in range(0, started, _DIGESTS_AT_ONCE):
            positions = range(first, min(first + _DIGESTS_AT_ONCE, started))
            found = self._attempt.read(_read_items, self._attempt.run_id, self._name, positions)
            for position in positions:
                stored, args = found.get(position, (None, None))
                if args is not None:
                    with contextlib.suppress(InvalidArguments):
                        stored = json_digest(load(args))
                yield stored

    def _work(self, arguments: Iterable[Mapping[str, Any]]) -> None:
        progress, journal = self._progress, self._waiter.journal
        progress.failed = progress.refusal = None
        total = len(arguments) if isinstance(arguments, Sized) else None
        if total is not None and total > progress.started and not progress.exhausted:
            self._children.starter.require_room(total - progress.started)
        stages = self._attempt.require_stages()
        with stages.stage(cleaned(self._name, NAME_LIMIT), total=total) as stage:
            try:
                self._start_the_rest(arguments, stage)
            except AlreadyRunning as error:
                progress.refusal = (error.run.id if error.run else None, str(error))
                journal.save(self._name, "map", "refused", progress.dump())
                return
            if progress.exhausted:
                stages.progress(0, progress.started, stage)
            wait = MapWait(self._name, tolerate=self._tolerate)
            self._waiter.until(lambda: wait if self._count(stage).unended else None)
        if (missing := progress.started - self._counts.ended) > 0:
            raise NotFound(
                f"{missing:,} of the {progress.started:,} children of the map {self._name!r:.200} "
                "have been purged, so nobody knows whether they did their work."
            )
        if self._past_tolerance:
            run_id = self._attempt.run_id
            progress.failed = self._attempt.read(_first_failed, run_id, self._name)
        self._attempt.observer.reached(f"before the record of the end of map {self._name!r}")
        journal.save(self._name, "map", "done", progress.dump())

    def _start_the_rest(self, arguments: Iterable[Mapping[str, Any]], stage: Stage) -> None:
        progress, starter = self._progress, self._children.starter
        while not progress.exhausted:
            self._attempt.check()
            if progress.started and time.monotonic() >= self._next_count:
                self._count(stage)
            if self._past_tolerance:
                return
            size = self._chunk_size()
            with _reading_the_source():
                self._items = self._items or self._matched(arguments, allow_new=True)
                if self._items is None:
                    raise self._attempt.abort(_SOURCE_CHANGED)
                items = self._items.take(size)
            after = dataclasses.replace(
                progress,
                started=progress.started + len(items),
                exhausted=len(items) < size,
                stalls=0,
            )
            if items:
                request = starter.request(self._job, [((), item.arguments) for item in items])
                label = f"the chunk of map {self._name!r} that ends at child {after.started}"
                record = ParentRecord(self._name, "map", after.dump())
                digests = [item.digest for item in items]
                commit = partial(starter.commit, request, record, label, progress.started, digests)
                self._waiter.until(partial(self._try_to_start, commit, stage))
                if self._past_tolerance:
                    return
            else:
                self._waiter.journal.save(self._name, "map", "open", after.dump())
            vars(progress).update(vars(after))

    def _chunk_size(self) -> int:
        """How many children to start next: as many as the backlog has room for.

        It is at least 1, because the map must read an item to learn whether any are left.
        """
        job = self._job.declaration
        if job.max_pending is None:
            return CHUNK
        backlog = self._attempt.read(
            reads.backlog, job.names, job.max_pending, self._attempt.run_id
        )
        return max(1, min(CHUNK, job.max_pending - backlog))

    def _try_to_start(self, commit: Callable[[], None], stage: Stage) -> Wait | None:
        """Starts a chunk. If the backlog is full and the map must go on, returns the wait."""
        try:
            commit()
        except QueueFull:
            unended = self._count(stage).unended
        else:
            return None
        if self._past_tolerance:
            return None
        # A claim makes room but wakes nobody, so the map looks again after a pause.
        progress = self._progress
        pause = min(2 ** min(progress.stalls, _LONGEST_STALL), _LONGEST_STALL)
        progress.stalls += 1
        self._waiter.journal.save(self._name, "map", "open", progress.dump())
        until = self._waiter.now() + micros(pause)
        return (
            MapWait(self._name, until, self._tolerate) if unended else RoomWait(self._name, until)
        )

    def _count(self, stage: Stage) -> MapCounts:
        began = time.monotonic()
        self._counts = self._attempt.read(_read_counts, self._attempt.run_id, self._name)
        # Counting takes longer as the map grows, and must stay a small share of starting it.
        self._next_count = began + max(0.5, 50 * (time.monotonic() - began))
        self._attempt.require_stages().progress(self._counts.ended, None, stage)
        return self._counts

    @property
    def _past_tolerance(self) -> bool:
        return self._tolerate is not None and self._counts.unsuccessful > self._tolerate

    def _error(self) -> Exception | None:
        progress, name = self._progress, self._name
        if progress.refusal is not None:
            error: Exception = self._children.refusal(*progress.refusal)
            return self._waiter.blamed(error, IfUncaught(name, "map", "open", progress.dump()))
        if progress.failed is None:
            return None
        run = self._children.snapshot(progress.failed)
        error = self._children.failure(f"A child of its map {name!r:.200}", run)
        return self._waiter.blamed(error, IfUncaught(name, "map", "fatal", progress.dump()))


@contextlib.contextmanager
def _reading_the_source() -> Iterator[None]:
    token = inside.set(MAP_SOURCE)
    try:
        yield
    finally:
        inside.reset(token)


class MappedRuns(Generic[R]):
    """A map's ended children, in the order of its arguments. Each pass reads a page at a time."""

    def __init__(self, attempt: Attempt, name: str, job: Starter, positions: Sequence[int]) -> None:
        self._attempt = attempt
        self._name = name
        self._job = job
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<{len(self):,} runs of the map {self._name!r}>"

    def __iter__(self) -> Iterator[R]:
        for positions in batched(self._positions, CHUNK):
            yield from self._page(positions)

    async def __aiter__(self) -> AsyncIterator[R]:
        for positions in batched(self._positions, CHUNK):
            for run in await self._attempt.runtime.on_thread(self._page, positions):
                yield run

    def _page(self, positions: Sequence[int]) -> list[R]:
        attempt = self._attempt
        page = attempt.read(_read_page, attempt.run_id, self._name, positions)
        found = (attempt.runtime.make_run(record, result=result) for record, result in page)
        return [renamed_if_unknown(attempt, run, self._job.name) for run in found]


# Reading a map's children

_NAMED = (child_rows.c.parent == text_param("of"), child_rows.c.name_hash == text_param("hash"))


def _read_counts(db: StoreConnection, parent: str, name: str) -> MapCounts:
    # The unended come first: if there are none, the other two counts are final.
    groups = (children.UNENDED, (Status.COMPLETED,), children.UNSUCCESSFUL)
    return MapCounts(*(children.count(db, parent, name, states) for states in groups))


def _first_failed(db: StoreConnection, parent: str, name: str) -> str:
    """The first child of the map that did not complete, other than one that the map cancelled."""
    query = sa.select(child_rows.c.run_id).where(
        *_NAMED, child_rows.c.state.in_(children.UNSUCCESSFUL)
    )
    by_the_map = sa.and_(child_rows.c.cancel_level > 0, child_rows.c.state == Status.CANCELLED)
    query = query.order_by(sa.case((by_the_map, 1), else_=0), child_rows.c.position).limit(1)
    return str(db.value(query, of=parent, hash=digest(name)))


def _read_items(
    db: StoreConnection, parent: str, name: str, positions: range
) -> dict[int, tuple[str | None, str | None]]:
    """By position: the digest of the child's item, and its arguments if it has no digest."""
    rows = db.rows(
        _items(db.dialect), of=parent, hash=digest(name), low=positions.start, high=positions.stop
    )
    return {position: (item, args) for position, item, args in rows}


@built_once
def _items(dialect: Dialect) -> sa.Executable:
    args = sa.select(runs.c.args).where(runs.c.id == child_rows.c.run_id).scalar_subquery()
    if_needed = sa.case((child_rows.c.item.is_(None), args))
    return _at_positions(dialect, child_rows.c.position, child_rows.c.item, if_needed)


def _read_page(
    db: StoreConnection, parent: str, name: str, positions: Sequence[int]
) -> list[tuple[Record, str | None]]:
    """The map's children at these positions, each with its result if that is small."""
    low, high = min(positions), max(positions) + 1
    query: Any = _page(db.dialect)
    if high - low > len(positions):
        query = query.where(child_rows.c.position.in_(list(positions)))
    rows = {
        row.position: row
        for row in db.rows(query, of=parent, hash=digest(name), low=low, high=high)
    }
    found = {each.row.id: each for each in reads.many(db, [row.run_id for row in rows.values()])}
    if len(found) < len(positions):
        raise NotFound(f"Children of the map {name!r:.200} have been purged.")
    return [
        (found[run_id], ("null" if is_none else small) if state == Status.COMPLETED else None)
        for run_id, state, small, is_none, _ in (rows[position] for position in positions)
    ]


@built_once
def _page(dialect: Dialect) -> sa.Executable:
    of_child = results.c.run_id == child_rows.c.run_id
    small = sa.select(payloads.if_short(results.c.value, _SMALL_RESULT)).where(of_child)
    # A result of `None` has no row.
    is_none = sa.select(results.c.run_id).where(of_child).scalar_subquery().is_(None)
    columns = child_rows.c.run_id, child_rows.c.state, small.scalar_subquery(), is_none
    return _at_positions(dialect, *columns, child_rows.c.position)


def _at_positions(dialect: Dialect, *columns: Any) -> sa.Executable:
    query = sa.select(*columns).where(
        *_NAMED,
        child_rows.c.position >= number_param("low"),
        child_rows.c.position < number_param("high"),
    )
    return dialect.by_index(
        query.order_by(child_rows.c.position), child_rows, "tenure_children_position"
    )
