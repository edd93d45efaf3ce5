"""What a resumed rerun takes over from the run before it: records, files, signals and children."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import checkpoints, children, files, runs, signals
from tenure._features.children.children import RESUME, TOLD_BY_END, UNSUCCESSFUL
from tenure._model.states import Status
from tenure._runs import rows
from tenure._runs.rows import RunRow

_FATAL = checkpoints.c.state == "fatal"


def hand_over(db: StoreConnection, pairs: Sequence[tuple[RunRow, str]]) -> None:
    """Each pair is a locked run and its resumed rerun. Only parents cost statements of their own.

    The new run skips the steps that wrote the old one's files, so these become its own. The old run
    still shows them. The new one ends later, so they are purged after both are done.
    """
    rows.change_each(db, {old.id: {"resumed_by": new} for old, new in pairs})
    dialect = db.dialect
    olds, news = dialect.pack([old.id for old, _ in pairs]), dialect.pack([new for _, new in pairs])

    def heir(table: sa.Table) -> Any:
        return sa.select(runs.c.resumed_by).where(runs.c.id == table.c.run_id).scalar_subquery()

    def copy(table: sa.Table, *where: Any, **changed: Any) -> None:
        changed["run_id"] = heir(table)
        source = sa.select(*(changed.get(column.name, column) for column in table.c))
        source = source.where(dialect.among(table.c.run_id, "ids"), *where)
        db.change(sa.insert(table).from_select(table.c.keys(), source), ids=olds)

    moving = sa.update(files).where(dialect.among(files.c.run_id, "ids"))
    db.change(moving.values(run_id=heir(files)), ids=olds)
    # A wait whose timeout ended the run begins afresh.
    timed_out = sa.select(checkpoints.c.run_id).where(
        checkpoints.c.run_id == signals.c.run_id,
        checkpoints.c.name_hash == signals.c.name_hash,
        _FATAL,
    )
    copy(signals, timed_out.scalar_subquery().is_(None))
    copy(checkpoints, ~(_FATAL & (checkpoints.c.kind == "signal")), attempt=sa.literal(0))
    reopening = sa.update(checkpoints).where(dialect.among(checkpoints.c.run_id, "ids"), _FATAL)
    db.change(reopening.values(state="open"), ids=news)
    for old, new in pairs:
        if old.children:
            _hand_over_children(db, old, new)


def _hand_over_children(db: StoreConnection, old: RunRow, new: str) -> None:
    """The children that must go on are only marked.

    The new run starts them again as it begins, since that calls the application's hooks, and may
    be more work than one transaction should do.
    """
    names = sa.select(checkpoints.c.name_hash).where(checkpoints.c.run_id == old.id, _FATAL)
    fatal = [name_hash for (name_hash,) in db.rows(names)]
    of_old, state = children.c.parent == old.id, children.c.state
    again: list[sa.ColumnElement[bool]] = [children.c.name_hash.in_(fatal)]
    again.append((state == Status.CANCELLED) & (children.c.told >= TOLD_BY_END))
    if old.deadline_at is not None:
        # A child with its parent's deadline runs out of time before the parent can cancel it.
        # The parent's own reason may be another, if an ancestor's cancel reached it first.
        deadline = sa.select(runs.c.deadline_at).where(
            runs.c.id == children.c.run_id, runs.c.reason == "deadline"
        )
        again.append((state == Status.TIMED_OUT) & (deadline.scalar_subquery() == old.deadline_at))
    marking = sa.update(children).where(of_old, state.in_(UNSUCCESSFUL), sa.or_(*again))
    db.change(marking.values(state=RESUME, told=0))
    own_state = sa.select(state).where(children.c.run_id == runs.c.id).scalar_subquery()
    root = db.value(sa.select(runs.c.root).where(runs.c.id == new)) or new
    kept = sa.update(runs).where(runs.c.parent == old.id, own_state != RESUME)
    db.change(kept.values(parent=new, root=root))
    _set_root_below_children(db, new, root)
    db.change(sa.update(children).where(of_old).values(parent=new))
    db.change(sa.update(runs).where(runs.c.id == new).values(children=old.children))


def _set_root_below_children(db: StoreConnection, run_id: str, root: str) -> None:
    below = runs.c.parent.is_not(None), db.dialect.among(runs.c.parent, "ids")
    with_children = sa.select(runs.c.id).where(*below, runs.c.children.is_not(None))
    level = [run_id]
    while level := [row.id for row in db.rows(with_children, ids=db.dialect.pack(level))]:
        db.change(sa.update(runs).where(*below).values(root=root), ids=db.dialect.pack(level))
