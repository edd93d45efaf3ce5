"""Reading output, a page at a time. Any number of readers share the same few statements."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, number_param, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Outage, WrongSchema
from tenure._db.schema import output, runs
from tenure._features.output.chunks import AFTER, OF_RUN, WITHDRAWAL
from tenure._model.reports import OutputItem
from tenure._model.states import AT_REST
from tenure._model.values import codec
from tenure._model.waits import CHILD_NEEDS_REVIEW
from tenure._runs.parts import PURGED
from tenure._runs.reading import reads
from tenure._runs.runtime import Runtime
from tenure.errors import Busy, NoResult

_PAGE_CHUNKS = 200
_PAGE_BYTES = 250_000


class Head(NamedTuple):
    """How a run and its output stood at one instant."""

    status: str
    at_rest: bool
    """Whether it has ended, or it or a descendant needs review."""
    last_seq: int
    end_byte: int


def heads(db: StoreConnection, run_ids: Collection[str]) -> dict[str, Head]:
    """Leaves out a run that is gone, or whose output is."""
    found = db.rows(_heads(db.dialect), ids=db.dialect.pack(list(run_ids)))
    return {
        id: Head(status, status in AT_REST or reason == CHILD_NEEDS_REVIEW, seq or 0, byte or 0)
        for id, status, reason, purged, seq, byte in found
        if not purged & PURGED["result"]
    }


def head(db: StoreConnection, run_id: str, overdue: bool = False) -> Head:
    """Raises `NoResult` once the output has expired."""
    found = heads(db, [run_id])
    reads.kept(db, run_id, "result", overdue=overdue)
    return found[run_id]


@built_once
def _heads(dialect: Dialect) -> sa.Executable:
    def of_last(column: sa.Column[int]) -> sa.Label[int]:
        query = sa.select(column).where(output.c.run_id == runs.c.id)
        query = query.order_by(output.c.last_seq.desc()).limit(sa.literal_column("1"))
        return query.scalar_subquery().label(column.name)

    state = (runs.c.id, runs.c.status, runs.c.reason, runs.c.purged)
    query = sa.select(*state, of_last(output.c.last_seq), of_last(output.c.end_byte))
    return query.where(dialect.among(runs.c.id, "ids"))


def between(db: StoreConnection, spans: Mapping[str, tuple[int, int]]) -> dict[str, list[Any]]:
    """For each run, its chunks that end after the first number and no later than the second."""
    bounds = [(run_id, *span) for run_id, span in spans.items()]
    found: dict[str, list[Any]] = defaultdict(list)
    while bounds:
        count = next(size for size in (1, 8, 64, 512) if size >= min(len(bounds), 512))
        some, bounds = (bounds + [("", 0, 0)] * count)[:count], bounds[count:]
        params = {
            f"{name}_{at}": value
            for at, span in enumerate(some)
            for name, value in zip(("run", "after", "upto"), span, strict=True)
        }
        for row in sorted(db.rows(_between(db.dialect, count), **params), key=lambda r: r.last_seq):
            found[row.run_id].append(row)
    return found


@built_once
def _between(dialect: Dialect, count: int) -> sa.Executable:
    spans = (
        (output.c.run_id == text_param(f"run_{at}"))
        & (output.c.last_seq > number_param(f"after_{at}"))
        & (output.c.last_seq <= number_param(f"upto_{at}"))
        for at in range(count)
    )
    return sa.select(output).where(sa.or_(*spans))


def page(db: StoreConnection, run_id: str, after: int, upto: int) -> list[Any]:
    """The next chunks, up to a bounded size. Empty if none is left up to `upto`."""
    if after >= upto:
        return []
    sizes = db.rows(_sizes(db.dialect), run=run_id, after=after, upto=upto)
    ends = [seq for seq, end_byte in sizes if end_byte <= sizes[0].end_byte + _PAGE_BYTES]
    return between(db, {run_id: (after, ends[-1])})[run_id] if ends else []


@built_once
def _sizes(dialect: Dialect) -> sa.Executable:
    seq = output.c.last_seq
    query = sa.select(seq, output.c.end_byte).where(OF_RUN, AFTER, seq <= number_param("upto"))
    return query.order_by(seq).limit(_PAGE_CHUNKS)


def newest(db: StoreConnection, run_id: str, size: int) -> tuple[list[OutputItem], bool]:
    """The last items, up to about this many bytes, and whether there are earlier ones.

    Their values are plain JSON.
    """
    sizes = db.rows(_newest_sizes(db.dialect), run=run_id)
    if not sizes:
        return [], False
    reads.kept(db, run_id, "result")
    last = sizes[0]
    shown = [chunk for chunk in sizes if chunk.end_byte > last.end_byte - size][:_PAGE_CHUNKS]
    after = shown[-1].first_seq - 1
    chunks = between(db, {run_id: (after, last.last_seq)})[run_id]
    items = items_in(chunks, after, codec.plain_json, last.last_seq)
    return [item for item in items if not item.missed], len(shown) < len(sizes)


@built_once
def _newest_sizes(dialect: Dialect) -> sa.Executable:
    query = sa.select(output.c.first_seq, output.c.last_seq, output.c.end_byte)
    query = query.where(OF_RUN, output.c.withdrawn_by.is_(None), output.c.work != WITHDRAWAL)
    return query.order_by(output.c.last_seq.desc()).limit(_PAGE_CHUNKS + 1)


def items_in(
    chunks: Sequence[Any], after: int, load: Callable[[str], Any], as_of: int | None = None
) -> Iterator[OutputItem]:
    """The items after this number, less those that are withdrawn.

    With `as_of`, it gives the items as they stood at that number, and shows no withdrawals.
    """
    for chunk in chunks:
        if chunk.last_seq <= after:
            continue
        if chunk.first_seq > after + 1:
            yield OutputItem(chunk.first_seq - 1, missed=chunk.first_seq - 1 - after)
        if chunk.work == WITHDRAWAL:
            if as_of is None:
                spans = (range(first, last + 1) for first, last in json.loads(chunk.content))
                yield OutputItem(chunk.last_seq, withdraws=tuple(n for s in spans for n in s))
        elif chunk.withdrawn_by is None or (as_of is not None and chunk.withdrawn_by > as_of):
            for seq, text in enumerate(chunk.content.split("\n"), chunk.first_seq):
                if seq > after:
                    yield OutputItem(seq, load(text), chunk.step)
        after = chunk.last_seq


def item_json(item: OutputItem) -> str:
    """As the command line and HTTP give an item that was loaded by `codec.plain_json`."""
    rest = json.dumps({"step": item.step, "withdraws": item.withdraws, "missed": item.missed})
    return f'{{"seq": {item.seq}, "value": {item.value or "null"}, {rest[1:]}'


class Reader:
    """One pass through a run's output. The caller sleeps between reads, in its own way."""

    def __init__(
        self,
        runtime: Runtime,
        run_id: str,
        after: int = 0,
        *,
        follow: bool = False,
        overdue: bool = False,
        load: Callable[[str], Any] = codec.load,
    ) -> None:
        self.run_id = run_id
        self.after = after
        self.end_byte = 0
        """The size of the output up to `after`."""
        self.head: Head | None = None
        self.hindered = False
        """Whether the last read met an outage."""
        self._runtime = runtime
        self._follow = follow
        self._hides_withdrawals = not (follow or after)
        self._overdue = overdue
        self._load = load

    @property
    def behind(self) -> bool:
        """Whether more items are known to be there already."""
        return self.head is not None and self.after < self.head.last_seq

    @property
    def ended(self) -> bool:
        return self.head is not None and self.head.at_rest and not self.behind

    @property
    def done(self) -> bool:
        return self.ended if self._follow else self.head is not None and not self.behind

    @property
    def pause(self) -> float:
        """Seconds to sleep before the next `read`."""
        at_once = self.done or (self.behind and not self.hindered)
        return 0.0 if at_once else self._runtime.clock.intervals.output_read

    def read(self) -> list[OutputItem]:
        """The next page. A follower waits through an outage, and meanwhile gets empty pages."""
        try:
            return self.take(*self._runtime.database.read(self._next_page))
        except (Outage, Busy) as error:
            if isinstance(error, WrongSchema) or not self._follow:
                raise
            self.hindered = True
            return []

    def _next_page(self, db: StoreConnection) -> tuple[Head, list[Any]]:
        known = self.head
        if known is not None and not self.behind:
            known = heads(db, [self.run_id]).get(self.run_id)
        known = known or head(db, self.run_id, self._overdue)
        chunks = page(db, self.run_id, self.after, known.last_seq)
        if not chunks and self.after < known.last_seq:
            head(db, self.run_id, self._overdue)  # Raises if a purge is why they are gone.
        return known, chunks

    def take(self, head: Head, chunks: Sequence[Any]) -> list[OutputItem]:
        """Moves past these chunks, and returns their items."""
        as_of = head.last_seq if self._hides_withdrawals else None
        try:
            items = list(items_in(chunks, self.after, self._load, as_of))
        except codec.Unreadable as error:
            raise NoResult(f"An item in the output of run {self.run_id} {error}.") from error
        if not chunks and self.after < head.last_seq:
            # The chunks were just deleted, to make room for newer ones.
            items = [OutputItem(head.last_seq, missed=head.last_seq - self.after)]
        last = chunks[-1] if chunks else head
        self.after, self.end_byte = max(self.after, last.last_seq), last.end_byte
        self.head, self.hindered = head, False
        return items


News = tuple[Head | None, list[Any] | None]
"""What to pass to a reader's `take`. If either is `None`, the reader must `read` for itself."""


def news(db: StoreConnection, readers: Sequence[Reader]) -> dict[Reader, News]:
    """What is new for each reader. Two statements serve all that are less than a page behind."""
    found = heads(db, {reader.run_id for reader in readers})
    updates: dict[Reader, News] = {}
    spans: dict[str, tuple[int, int]] = {}
    near = []
    for reader in readers:
        head = found.get(reader.run_id)
        if head is None or reader.hindered or head.end_byte > reader.end_byte + _PAGE_BYTES:
            updates[reader] = None, None
        elif head.last_seq > reader.after:
            after, _ = spans.get(reader.run_id, (reader.after, 0))
            spans[reader.run_id] = min(after, reader.after), head.last_seq
            near.append(reader)
        elif head.at_rest:
            updates[reader] = head, []
    chunks = between(db, spans)
    return updates | {
        reader: (found[reader.run_id], chunks[reader.run_id] or None) for reader in near
    }
