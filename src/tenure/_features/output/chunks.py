"""Storing a run's output. A chunk is one row: consecutive items that belong to the same work.

Only the holder numbers the items, and it always writes from its oldest unwritten chunk. So a reader
never sees a gap that is filled later.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tenure._db.connection import (
    StoreConnection,
    built_once,
    column_param,
    number_param,
    text_param,
)
from tenure._db.dialects.base import Dialect
from tenure._db.schema import output, runs
from tenure._model.attempts import AttemptId
from tenure._runs import fence, rows
from tenure._runs.parts import Resumes

KEPT_BYTES = 50_000_000
ROW_BYTES = 200
"""Added to each chunk's size, so that `KEPT_BYTES` also bounds the number of tiny chunks."""
_STATEMENT_ROWS = 32
_STATEMENT_BYTES = 1_000_000

LOOSE = "loose"
"""The `work` of items that were emitted outside any step, effect, `once` or batch."""
WITHDRAWAL = "withdrawal"
"""The `work` of a chunk whose one item lists the numbers of earlier items, as ranges."""

OF_RUN = output.c.run_id == text_param("run")
AFTER = output.c.last_seq > number_param("after")
_LIVE = output.c.withdrawn_by.is_(None)


class Chunk(NamedTuple):
    """The columns are described in `schema.py`."""

    first_seq: int
    last_seq: int
    end_byte: int
    work: str
    step: str | None
    reached: int
    content: str


class Earlier(NamedTuple):
    """What an attempt must know of the output that earlier attempts wrote."""

    last_seq: int
    end_byte: int
    reached: int
    """How far through the run's records the job was when it last emitted."""
    works: dict[str, int]
    """For each work whose items could still be withdrawn, a number that they all come after."""


def earlier(db: StoreConnection, run_id: str, settled: int) -> Earlier:
    newest = sa.select(output.c.last_seq, output.c.end_byte).where(OF_RUN)
    last = db.row(newest.order_by(output.c.last_seq.desc()).limit(1), run=run_id) or (0, 0)
    works = sa.select(output.c.work, sa.func.min(output.c.first_seq), sa.func.max(output.c.reached))
    works = works.where(OF_RUN, AFTER, _LIVE).group_by(output.c.work)
    found = db.rows(works, run=run_id, after=settled)
    reached = max((row[2] for row in found), default=-1)
    return Earlier(last[0], last[1], reached, {work: first - 1 for work, first, _ in found})


def begin(db: StoreConnection, hold: AttemptId) -> bool:
    """Notes in the run's row that it has output. Attempts of other runs then skip the query."""
    noted = sa.update(runs).where(fence.holds()).values(output_settled=0)
    return db.change(noted, **fence.params(hold)) > 0


def save(db: StoreConnection, hold: AttemptId, chunks: Sequence[Chunk]) -> bool:
    """Returns False if the run is no longer held. It is safe to repeat.

    It uses single statements, so that a holder that freezes leaves no transaction open.
    """
    while chunks:
        count = _STATEMENT_ROWS
        while count > len(chunks) or (count > 1 and _size(chunks[:count]) > _STATEMENT_BYTES):
            count //= 2  # Powers of two, so that there are few statements to compile.
        db.require_room(chunks[0].content)
        values = {
            f"{name}_{at}": value
            for at, chunk in enumerate(chunks[:count])
            for name, value in zip(Chunk._fields, chunk, strict=True)
        }
        # On Galera, the lock that the statement takes means nothing to the other nodes.
        if db.dialect.home.node and not fence.check(db, hold):
            return False
        if not db.change(_save(db.dialect, count), **fence.params(hold), **values):
            return False
        chunks = chunks[count:]
    return True


def _size(chunks: Sequence[Chunk]) -> int:
    return sum(len(chunk.content) for chunk in chunks)


@built_once
def _save(dialect: Dialect, count: int) -> sa.Executable:
    def row(at: int) -> sa.Select[Any]:
        given = (column_param(f"{name}_{at}", output.c[name]).label(name) for name in Chunk._fields)
        return sa.select(text_param("run").label("run_id"), *given)

    given = sa.union_all(*map(row, range(count))).subquery("given")
    source = sa.select(given).where(fence.still_held())
    return dialect.upsert(output, lambda new: {"work": new["work"]}, source)


def trim(db: StoreConnection, run_id: str, end_byte: int) -> None:
    """Deletes the chunks that lie wholly before the newest `KEPT_BYTES`."""
    if end_byte > KEPT_BYTES:
        kept = sa.select(output.c.last_seq).where(OF_RUN, output.c.end_byte > end_byte - KEPT_BYTES)
        oldest = db.value(kept.order_by(output.c.last_seq).limit(1), run=run_id)
        db.change(sa.delete(output).where(OF_RUN, output.c.last_seq < (oldest or 0)), run=run_id)


# Withdrawing


def withdrawable(
    db: StoreConnection, run_id: str, work: str, after: int, reached: int
) -> list[tuple[int, int]]:
    """The first and last numbers of this work's oldest chunks, from position `reached` on."""
    query = sa.select(output.c.first_seq, output.c.last_seq).where(_of_work(work, reached), AFTER)
    found = db.rows(query.order_by(output.c.last_seq).limit(1_000), run=run_id, after=after)
    return [(first, last) for first, last in found]


def withdraw(
    db: StoreConnection, hold: AttemptId, work: str, reached: int, first: int, last: int, by: int
) -> bool:
    """Marks this work's chunks from `first` to `last`. `by` is the number of the withdrawal."""
    chosen = _of_work(work, reached), output.c.last_seq.between(first, last), fence.still_held()
    marking = sa.update(output).where(*chosen).values(withdrawn_by=by)
    return db.change(marking, **fence.params(hold)) > 0 or fence.check(db, hold)


def _of_work(work: str, reached: int) -> sa.ColumnElement[bool]:
    return sa.and_(OF_RUN, _LIVE, output.c.work == work, output.c.reached >= reached)


def settle(db: StoreConnection, run_id: str) -> None:
    """At a restart, makes the output so far final. The caller has locked the run."""
    last = sa.select(sa.func.max(output.c.last_seq)).where(output.c.run_id == run_id)
    db.change(sa.update(runs).where(runs.c.id == run_id).values(output_settled=db.value(last)))


def inherit(db: StoreConnection, resumes: Resumes) -> None:
    """A resumed rerun skips the recorded work, so it takes over that work's output."""
    if resumes := [(old, new) for old, new in resumes if old.output_settled is not None]:
        rows.copy_to_heirs(db, output, [old.id for old, _ in resumes])
        rows.change_each(db, {new: {"output_settled": old.output_settled} for old, new in resumes})
