"""The kinds of wait, and the table of what each waiting run waits for.

A run's row in that table is written only under the run's own row lock.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import waits
from tenure._model.outcome import WOKEN, AttemptOutcome, Decision, is_late
from tenure._model.start_request import readiness
from tenure._model.states import Status
from tenure._model.values.stored_json import compact
from tenure._runs import records, rows
from tenure._runs.ending import transitions
from tenure._runs.ending.transitions import FactsByRun, Move
from tenure._runs.rows import RunRow
from tenure._util.text import cleaned
from tenure._util.units import instant
from tenure.errors import InvalidTransition


@dataclass(frozen=True)
class Wait:
    """One thing that a job asked for and did not find. Any one of a run's waits wakes the run.

    Each kind of wait is a subclass, listed in `KINDS`. Its fields are stored as JSON, by name.
    """

    kind: ClassVar[str]
    """The stored name of the kind, of at most 16 characters."""

    name: str = ""
    until: int | None = None
    """The time at which the run is woken, if nothing has woken it sooner."""
    note: str | None = field(default=None, kw_only=True)
    """The job's own text for the run's message. It is a payload, so it has its own column."""

    @property
    def signal_names(self) -> Sequence[str]:
        """The signals that would end the wait."""
        return ()

    @property
    def takes_messages(self) -> bool:
        return False

    def describe(self) -> str:
        """Completes the sentence "Waiting …", for the run's message."""
        raise NotImplementedError

    @classmethod
    def satisfied(
        cls, db: StoreConnection, asked: Sequence[tuple[str, Self]], ended: Collection[str]
    ) -> Iterable[str]:
        """The ids of the runs whose wait is over. `asked` pairs each locked run's id with a wait.

        It is called when a run begins to wait, and whenever the run is revisited. So whoever
        brings what a run waits for must have the run revisited. The children in `ended` have just
        ended, which can save a query.
        """
        return ()

    def needs_end_of(self, child: str) -> bool:
        """Whether the wait cannot be satisfied until this child has ended."""
        return False

    @classmethod
    def cut_short(cls, db: StoreConnection, run_id: str, asked: Sequence[Self]) -> bool:
        """For `run.wake()`: records that these waits are over, or returns false if they are not."""
        return False

    @property
    def quoted_name(self) -> str:
        return repr(cleaned(self.name, 100))

    @property
    def until_when(self) -> str:
        return "" if self.until is None else f"until {instant(self.until):%Y-%m-%d %H:%M:%S} UTC"


KINDS: list[type[Wait]] = []


@dataclass(frozen=True)
class TimeWait(Wait):
    kind = "time"

    def describe(self) -> str:
        return f"{self.until_when} ({self.quoted_name})"

    @classmethod
    def cut_short(cls, db: StoreConnection, run_id: str, asked: Sequence[Self]) -> bool:
        records.cut_short(db, run_id, [wait.name for wait in asked])
        return True


def as_outcome(asked: Sequence[Wait]) -> AttemptOutcome:
    """The end of an attempt that stops in order to wait for any one of these."""
    parts = [wait.describe() for wait in asked[:3]]
    if len(asked) > 3:
        parts.append(f"for {len(asked) - 3:,} more")
    note = cleaned(" ".join(dict.fromkeys(wait.note for wait in asked if wait.note))) or None
    message = note or cleaned(f"Waiting {', or '.join(parts)}.")
    stored = [{"kind": wait.kind, **vars(wait)} for wait in asked]
    for fields in stored:
        del fields["note"]
    return AttemptOutcome("waiting", message=message, waits=compact(stored), note=note)


def load(stored: str | None, note: str | None = None) -> tuple[Wait, ...]:
    kinds = {each.kind: each for each in KINDS}
    every = json.loads(stored or "[]")
    return tuple(kinds[fields.pop("kind")](**fields, note=note) for fields in every)


class Parked(NamedTuple):
    """A row of the table. A run that waits in line for its key has none."""

    waits: tuple[Wait, ...] = ()
    outcome: Decision | None = None
    """The end that is already chosen, and that the run takes once its children have ended."""


def read(db: StoreConnection, ids: Sequence[str]) -> dict[str, Parked]:
    found = db.rows(_read(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    return {row.run_id: Parked(load(row.waits, row.note), _chosen_end(row)) for row in found}


def _chosen_end(row: Any) -> Decision | None:
    if row.end_status is None:
        return None
    return Decision(Status(row.end_status), row.end_event, row.end_reason, row.end_message)


@built_once
def _read(dialect: Dialect) -> sa.Executable:
    return sa.select(waits).where(dialect.among(waits.c.run_id, "ids"))


def store(db: StoreConnection, moves: Sequence[Move]) -> None:
    """Updates the table for the runs that these moves take into or out of `waiting`.

    A run that calls its undos has a row too, which holds the end that it takes after them.
    """
    parked = [run.id for run, *_ in moves if run.waiting not in (None, "line") or run.ending]
    bulk.delete(db, waits, parked)
    parking = [(run, to) for run, to, *_ in moves if to.status == Status.WAITING or to.outcome]
    bulk.insert(db, waits, [_row(run, decision) for run, decision in parking])


def _row(run: RunRow, decision: Decision) -> dict[str, Any]:
    end = decision.outcome
    return {
        "run_id": run.id,
        "waits": decision.waits,
        "note": decision.note,
        "end_status": end and end.status,
        "end_event": end and end.event,
        "end_reason": end and end.reason,
        "end_message": end and end.message,
    }


def facts(db: StoreConnection, locked: Sequence[RunRow]) -> FactsByRun:
    ending = read(db, [run.id for run in locked if run.waiting == "end" or run.ending])
    return {run_id: {"outcome": parked.outcome} for run_id, parked in ending.items()}


def satisfied(
    db: StoreConnection, parked: Mapping[str, Parked], ended: Collection[str], now: int
) -> set[str]:
    """The ids of the runs that have a wait which is over."""
    found: set[str] = set()
    by_kind: dict[type[Wait], list[tuple[str, Wait]]] = defaultdict(list)
    for run_id, each in parked.items():
        for wait in each.waits:
            if is_late(wait.until, now):
                found.add(run_id)
            else:
                by_kind[type(wait)].append((run_id, wait))
    return found.union(*(kind.satisfied(db, asked, ended) for kind, asked in by_kind.items()))


def wake(db: StoreConnection, run_id: str, by: str | None) -> bool:
    """Has a delayed or waiting run go on now. Returns false if the run was due already."""
    run, now = rows.lock(db, run_id), db.now()
    if run.status == Status.PENDING:
        if run.ready:
            return False
        rows.change(db, run, **readiness(now, min(run.due_at, now), run.expires_at))
        db.wakeups.update([(run.job, run.queue, True)])
        transitions.log(db, run, "woken", by=by)
        return True
    by_kind: dict[type[Wait], list[Wait]] = defaultdict(list)
    for wait in read(db, [run_id]).get(run_id, Parked()).waits:
        by_kind[type(wait)].append(wait)
    cut = [kind for kind, asked in by_kind.items() if kind.cut_short(db, run_id, asked)]
    if not cut:
        state = f"is {run.status}. {run.message or ''}".strip()
        raise InvalidTransition(f"Only a wait for a time can be cut short. Run {run_id} {state}")
    transitions.apply(db, [Move(run, WOKEN, by)], now)
    return True
