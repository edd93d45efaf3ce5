"""Taking pending runs. Claiming a run is starting it.

A claim serves any number of lanes, and makes no more round trips for that. Lanes with limits are
left to a `Limiter`, which chooses their runs and takes them through the functions here.
"""

from __future__ import annotations

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Protocol

import sqlalchemy as sa

from tenure._db.cipher import key_id_of
from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.database import Database
from tenure._db.dialects.base import Dialect
from tenure._db.dialects.batch_sql import MOST_ROWS, Probe
from tenure._db.errors import Damaged, MissingKey
from tenure._db.payloads import column_of
from tenure._db.schema import TEXT, pauses, runs
from tenure._model.attempts import AttemptRecord, Claim
from tenure._model.outcome import MISSING_KEY_DELAY, AttemptOutcome
from tenure._runs.claiming import lanes
from tenure._runs.claiming.lanes import Lane
from tenure._runs.ending import attempt_ends
from tenure._runs.rows import VISIBLE

_LANE = operator.itemgetter(0)
_IN_ORDER = operator.itemgetter(1, 2, 3)
_OFFERED = (*lanes.ORDER, runs.c.partition_key)
"""What a `Limiter` must know of a run in order to choose it."""

_PAYLOADS = {
    name: of for name in Claim._fields if name in runs.c and (of := column_of(runs.c[name]))
}
_PAYLOAD_FIELDS = [(Claim._fields.index(name), of) for name, of in _PAYLOADS.items()]

Shares = Mapping[Lane, int]
"""How many runs to take from each lane, best lane first."""


class Limiter(Protocol):
    """Decides for one worker which runs may begin, in the lanes whose `limits` are set."""

    room_at: float
    """On the monotonic clock: when a rate or a pause that held runs back may next allow a run."""

    def caps(self, db: StoreConnection, lanes: Sequence[Lane], slots: int) -> dict[int, int]:
        """By lane, the most runs that could begin now. It locks nothing, so it is an estimate."""

    def take(self, shares: Shares) -> tuple[Sequence[Any], Collection[int]]:
        """Claims what the limits allow of these shares, through `take_chosen`.

        Returns the rows, and the lanes that fell short of their share but may have more runs.
        """


new_limiter: Callable[[Database, str], Limiter] | None = None
"""Takes the database and the worker's id. It is set in `_api/features.py`."""


class Claimer:
    """One worker's claims. Only one thread may use it."""

    def __init__(self, database: Database, worker: str) -> None:
        self._database = database
        self._worker = worker
        assert new_limiter is not None
        self._limiter = new_limiter(database, worker)
        self._spreads: dict[int, lanes.Spread] = {}
        """For each set of lanes, by its lowest number, the last claim that filled its slots."""

    def room_is_due(self) -> bool:
        """Whether lanes that a limit held back should be tried again. True only once."""
        if due := self._database.clock.monotonic() >= self._limiter.room_at:
            self._limiter.room_at = math.inf
        return due

    @property
    def room_at(self) -> float:
        return self._limiter.room_at

    def fill(self, live: dict[int, Lane], slots: int) -> Iterator[list[Claim]]:
        """Claims the next runs by priority and age, and gives each batch as soon as it is ours.

        A lane that has no more to give now is removed from `live`.
        """
        slots = min(slots, MOST_ROWS - 1)
        while slots and live and self._database.keyring.may_claim():
            shares, all_there_is = self._shares(live, slots)
            drained = set(live) if all_there_is else set()
            for group in _groups(shares):
                rows, unfinished = self._take(group)
                taken = Counter(map(_LANE, rows))
                for lane, share in group.items():
                    if rows and lane.number in unfinished:
                        drained.discard(lane.number)
                    elif taken[lane.number] < share:
                        drained.add(lane.number)
                if rows:
                    # RETURNING keeps no order.
                    claims = [tuple.__new__(Claim, row[3:]) for row in sorted(rows, key=_IN_ORDER)]
                    if claims := self._opened(claims):
                        slots -= len(claims)
                        yield claims
            for number in drained:
                del live[number]

    def _opened(self, claims: list[Claim]) -> list[Claim]:
        """Decrypts the claims' payloads, and gives back each run for which that fails."""
        cipher = self._database.dialect.cipher
        if cipher is None and not any(key_id_of(claim.args or "") for claim in claims):
            return claims
        cipher, opened, refused = cipher or self._database.keyring, [], []
        for claim in claims:
            try:
                fields: list[Any] = list(claim)
                for index, column in _PAYLOAD_FIELDS:
                    if fields[index]:
                        fields[index] = cipher.open(column, fields[index])
                opened.append(tuple.__new__(Claim, fields))
            except MissingKey:
                # With no message, since this process may have no key to seal one with.
                outcome = AttemptOutcome("released", "missing_key", delay=MISSING_KEY_DELAY)
                refused.append(AttemptRecord(*claim[:3], outcome, 0.0))
            except Damaged as error:
                outcome = AttemptOutcome("review", "unreadable_value", str(error))
                refused.append(AttemptRecord(*claim[:3], outcome, 0.0))
        if refused:
            attempt_ends.commit(self._database, refused)
        return opened

    def _shares(self, live: dict[int, Lane], slots: int) -> tuple[Shares, bool]:
        """How to share the slots among the lanes, and whether that takes all their due runs."""
        if len(live) == 1:
            return dict.fromkeys(live.values(), slots), False
        caps = dict.fromkeys(live, slots + 1)
        if limited := [lane for lane in live.values() if lane.limits and lane.only is None]:
            # Read without a lock, so that a lane at its limit costs no transaction.
            caps |= self._database.read(self._limiter.caps, limited, slots)
            for number in [number for number, cap in caps.items() if cap <= 0]:
                del live[number], caps[number]
        group = min(caps, default=0)
        last = self._spreads.pop(group, None)
        counts, all_there_is = self._database.read(lanes.shares, caps, slots, last)
        if counts.total() == slots:
            self._spreads[group] = lanes.Spread(slots, len(counts), max(counts.values()))
        return {live[number]: count for number, count in counts.items()}, all_there_is

    def _take(self, shares: Shares) -> tuple[Sequence[Any], Collection[int]]:
        database, first = self._database, next(iter(shares))
        if first.limits is not None:
            return self._limiter.take(shares)
        if first.only is not None:
            return database.write(_take_permitted, self._worker, shares), ()
        write = database.write_one if database.dialect.update_returning else database.write
        return write(_take_next, self._worker, shares), ()


def _groups(shares: Shares) -> list[Shares]:
    """Splits the lanes into those that one statement, or one transaction, can take from."""
    groups: dict[tuple[int, bool, bool], dict[Lane, int]] = defaultdict(dict)
    for lane, share in shares.items():
        groups[lane.hooks, lane.limits is None, lane.only is None][lane] = share
    return list(groups.values())


def _take_next(db: StoreConnection, worker: str, shares: Shares) -> Sequence[Any]:
    dialect, (lane, most) = db.dialect, next(iter(shares.items()))
    if len(shares) > 1 and not dialect.update_returning:
        ids = [run.id for locked in lock_next(db, shares).values() for run in locked]
        return take_chosen(db, worker, lane.hooks, ids)
    values = {"by": worker, "new_hooks": lane.hooks}
    if len(shares) > 1:
        return db.rows(_start_in_lanes(dialect), probes=_probes(dialect, shares), **values)
    where = {"in_lane": lane.number, "in_queue": lane.queue if lane.pausable else "", "most": most}
    if dialect.update_returning:
        return db.rows(_start_in_lane(dialect), **values, **where)
    return _start_locked(db, worker, lane.hooks, db.rows(_lock_in_lane(dialect), **where))


def _take_permitted(db: StoreConnection, worker: str, shares: Shares) -> Sequence[Any]:
    ids = [run.id for lane, share in shares.items() for run in permitted(db, lane)[:share]]
    return take_chosen(db, worker, next(iter(shares)).hooks, ids)


def permitted(db: StoreConnection, lane: Lane) -> Sequence[Any]:
    """For a lane with `only`: that run if it is ready, or else its ready descendants."""
    run = db.row(_read_by_id(db.dialect), only=lane.only)
    if run and run.ready and run.lane == lane.number:
        return [run]
    if run and run.children and lane.descendants:
        return db.rows(_descendants(db.dialect), only=lane.only, in_lane=lane.number)
    return ()


def lock_next(db: StoreConnection, shares: Shares) -> dict[Lane, list[Any]]:
    """Locks the first runs of each lane, skipping those that another claim has locked."""
    if not shares:
        return {}
    found: list[list[Any]] = [[] for _ in shares]
    rows = db.rows(_lock_in_lanes(db.dialect), probes=_probes(db.dialect, shares))
    for row in sorted(rows, key=_IN_ORDER):
        found[row.probe].append(row)
    return dict(zip(shares, found, strict=True))


def take_chosen(db: StoreConnection, worker: str, hooks: int, ids: list[str]) -> Sequence[Any]:
    """Claims those of these runs that are still ready, and not in a paused queue."""
    rows = db.rows(_lock_by_id(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return _start_locked(db, worker, hooks, rows)


def _start_locked(
    db: StoreConnection, worker: str, hooks: int, rows: Sequence[Any]
) -> Sequence[Any]:
    if rows:
        ids = db.dialect.pack([row.id for row in rows])
        db.change(_start_by_id(db.dialect), ids=ids, by=worker, new_hooks=hooks)
    return rows


def _probes(dialect: Dialect, shares: Shares) -> object:
    return dialect.probes.pack([Probe(share, lane.number) for lane, share in shares.items()])


def _claimed(dialect: Dialect, attempt: sa.ColumnElement[int]) -> list[Any]:
    """The run's lane, what orders it there, and then the fields of a `Claim`."""
    computed: dict[str, Any] = {
        "attempt": attempt,
        "until_deadline": runs.c.deadline_at - dialect.now,
        "attempt_began_at": dialect.now,
        "started_at": sa.func.coalesce(runs.c.started_at, dialect.now),
    }
    # Opened later, so that one run's payload cannot fail the whole claim.
    computed |= {name: sa.type_coerce(runs.c[name], TEXT) for name in _PAYLOADS}
    fields = (computed[f].label(f) if f in computed else runs.c[f] for f in Claim._fields)
    return [runs.c.lane, runs.c.rank, runs.c.due_at, *fields]


def _start(dialect: Dialect) -> sa.Update:
    cleared = dict.fromkeys(("wake_at", "report", "reason", "message"), sa.null())
    return sa.update(runs).values(
        status=sa.literal_column("'running'"),
        ready=sa.literal_column("0"),
        attempt=runs.c.attempt + sa.literal_column("1"),
        worker=text_param("by"),
        hooks=number_param("new_hooks"),
        attempt_began_at=dialect.now,
        started_at=sa.func.coalesce(runs.c.started_at, dialect.now),
        **cleared,
    )


def _in_time(dialect: Dialect) -> sa.ColumnElement[bool]:
    """A run that has missed its `start_by` is about to be timed out, and must not begin."""
    begun = runs.c.started_at.is_not(None)
    return runs.c.start_by.is_(None) | begun | (runs.c.start_by > dialect.now)


def _unpaused() -> sa.ColumnElement[bool]:
    """Use this only on runs that are already chosen: a search would read a whole paused lane."""
    pause = sa.select(pauses.c.at).where(pauses.c.queue == runs.c.queue).scalar_subquery()
    return pause.is_(None) | ~VISIBLE


def _next_in_lane(dialect: Dialect, *columns: Any) -> sa.Select[Any]:
    query = lanes.first_in_lane(dialect, number_param("in_lane"), *columns)
    query = query.where(
        ~sa.exists().where(pauses.c.queue == text_param("in_queue")), _in_time(dialect)
    )
    return query.limit(lanes.MOST).with_for_update(skip_locked=True)


def _next_in_lanes(dialect: Dialect, *columns: Any) -> Any:
    def scan(lane: Any, rank: Any, key: Any) -> Any:
        query = lanes.first_in_lane(dialect, lane, *columns)
        return query.with_for_update(skip_locked=True)

    return dialect.probes.results(scan)


def _address(dialect: Dialect) -> Any:
    return sa.literal_column(f"{runs.name}.{dialect.row_address}")


@built_once
def _start_in_lane(dialect: Dialect) -> sa.Executable:
    address = _address(dialect)
    picked = dialect.picked(address, _next_in_lane(dialect, address).correlate(None))
    return _start(dialect).where(picked).returning(*_claimed(dialect, runs.c.attempt))


@built_once
def _start_in_lanes(dialect: Dialect) -> sa.Executable:
    address = _address(dialect)
    found = _next_in_lanes(dialect, address.label("id"))
    picked = dialect.picked(address, sa.select(found.c.id).correlate(None))
    return (
        _start(dialect)
        .where(picked, _unpaused(), _in_time(dialect))
        .returning(*_claimed(dialect, runs.c.attempt))
    )


@built_once
def _start_by_id(dialect: Dialect) -> sa.Executable:
    # Given many ids, MariaDB would otherwise scan a table that is only a few times as long.
    statement = _start(dialect).where(dialect.among(runs.c.id, "ids"))
    return dialect.by_index(statement, runs, "PRIMARY")


@built_once
def _lock_in_lane(dialect: Dialect) -> sa.Executable:
    return _next_in_lane(dialect, *_claimed(dialect, runs.c.attempt + 1))


@built_once
def _lock_in_lanes(dialect: Dialect) -> sa.Executable:
    return sa.select(_next_in_lanes(dialect, *_OFFERED))


@built_once
def _lock_by_id(dialect: Dialect) -> sa.Executable:
    # Wrapped in CASE, `ready` cannot make the planner prefer its index to the primary key.
    still_ready = sa.case((lanes.READY, sa.literal_column("1"))) == sa.literal_column("1")
    query = sa.select(*_claimed(dialect, runs.c.attempt + 1))
    query = query.where(
        dialect.among(runs.c.id, "ids"), still_ready, _unpaused(), _in_time(dialect)
    )
    query = query.with_for_update(skip_locked=True)
    return dialect.by_index(query, runs, "PRIMARY")


@built_once
def _read_by_id(dialect: Dialect) -> sa.Executable:
    columns = (*_OFFERED, runs.c.lane, runs.c.ready, runs.c.children)
    return sa.select(*columns).where(runs.c.id == text_param("only"))


@built_once
def _descendants(dialect: Dialect) -> sa.Executable:
    query = lanes.first_in_lane(dialect, number_param("in_lane"), *_OFFERED)
    return query.where(runs.c.root == text_param("only")).limit(MOST_ROWS)
