"""The children of a resumed rerun: taking them over, and starting the unfinished ones again."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tenure._attempt.attempt import Attempt
from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import children as child_rows
from tenure._db.schema import records as record_rows
from tenure._db.schema import runs
from tenure._features.actions import reruns
from tenure._features.children import children
from tenure._features.children.child_starts import ChildStarter, require_held
from tenure._model.attempts import AttemptId
from tenure._model.start_request import StartRequest
from tenure._model.states import Status
from tenure._runs import rows as run_rows
from tenure._runs.parts import PURGED, Resumes
from tenure._runs.reading import reads
from tenure._runs.records import ENDED_THE_RUN, undone
from tenure._runs.rows import RunRow
from tenure._runs.starting import requests
from tenure._util.logs import log

_RESUME_CHUNK = 500


def inherit(db: StoreConnection, resumes: Resumes) -> None:
    for old, new in resumes:
        if old.children:
            _hand_over_children(db, old, new)


def _hand_over_children(db: StoreConnection, old: RunRow, new: str) -> None:
    """Gives the children to the new run, and marks those that must be started again.

    The new run starts them as it begins, since starting calls the application's hooks, and may
    be more work than one transaction should do.
    """
    names = sa.select(record_rows.c.name_hash).where(record_rows.c.run_id == old.id, ENDED_THE_RUN)
    fatal = [name_hash for (name_hash,) in db.rows(names)]
    of_old, state = child_rows.c.parent == old.id, child_rows.c.state
    again: list[sa.ColumnElement[bool]] = [child_rows.c.name_hash.in_(fatal)]
    again.append((state == Status.CANCELLED) & (child_rows.c.cancel_level >= children.BY_END))
    if old.deadline_at is not None:
        # A child with its parent's deadline runs out of time before the parent can cancel it.
        # The parent's own reason may be another, if an ancestor's cancel reached it first.
        deadline = sa.select(runs.c.deadline_at).where(
            runs.c.id == child_rows.c.run_id, runs.c.reason == "deadline"
        )
        again.append((state == Status.TIMED_OUT) & (deadline.scalar_subquery() == old.deadline_at))
    marking = sa.update(child_rows).where(of_old, state.in_(children.UNSUCCESSFUL), sa.or_(*again))
    db.change(marking.values(state=children.RESUME, cancel_level=0))
    own_state = sa.select(state).where(child_rows.c.run_id == runs.c.id).scalar_subquery()
    root = db.value(sa.select(runs.c.root).where(runs.c.id == new)) or new
    kept = sa.update(runs).where(runs.c.parent == old.id, own_state != children.RESUME)
    db.change(kept.values(parent=new, root=root))
    _set_root_below_children(db, new, root)
    db.change(sa.update(child_rows).where(of_old).values(parent=new))
    db.change(sa.update(runs).where(runs.c.id == new).values(children=old.children))


def _set_root_below_children(db: StoreConnection, run_id: str, root: str) -> None:
    below = runs.c.parent.is_not(None), db.dialect.among(runs.c.parent, "ids")
    with_children = sa.select(runs.c.id).where(*below, runs.c.children.is_not(None))
    level = [run_id]
    while level := [row.id for row in db.rows(with_children, ids=db.dialect.pack(level))]:
        db.change(sa.update(runs).where(*below).values(root=root), ids=db.dialect.pack(level))


class Unstarted(NamedTuple):
    id: str
    name_hash: str
    row: RunRow | None
    args: str | None
    """`None` if it cannot be resumed: it has been purged, or was resumed by other means."""
    meta: str | None
    record: str | None
    """The value of the parent's record that names this child, unless it is one of a map."""
    undone: bool
    """Whether the child has undone some of its work. If so, it starts afresh."""


class Restart(NamedTuple):
    old: Unstarted
    request: StartRequest | None = None
    record: str | None = None
    """The parent's record as it must be from now on."""


def restart_unfinished(attempt: Attempt, starter: ChildStarter) -> None:
    """Starts again those children that a resumed rerun has taken over unfinished."""
    while found := attempt.read(_unstarted, attempt.run_id, _RESUME_CHUNK):
        attempt.check()
        planned = [_plan(attempt, starter, old) for old in found]
        work = functools.partial(_restart, attempt.id, planned)
        starter.write_fenced(work, "the restart of resumed children")


def _plan(attempt: Attempt, starter: ChildStarter, old: Unstarted) -> Restart:
    if old.args is None or old.row is None:
        return Restart(old)
    registry = attempt.runtime.registry
    request = requests.for_rerun(registry, old.row, old.args, old.meta, resume=not old.undone)
    request.shared |= {"parent": attempt.run_id, "root": starter.require_room(0).root}
    if request.column("key"):
        # The job cannot catch a refusal here, so the child waits for a busy key.
        request.if_running = request.shared["if_running"] = "queue"
    record = old.record and old.record.replace(old.id, request.items[0]["id"])
    return Restart(old, request, record)


def _unstarted(db: StoreConnection, parent: str, most: int) -> list[Unstarted]:
    record = sa.select(record_rows.c.value).where(
        record_rows.c.run_id == child_rows.c.parent,
        record_rows.c.name_hash == child_rows.c.name_hash,
        record_rows.c.kind == "child",
    )
    query = sa.select(child_rows.c.run_id, child_rows.c.name_hash, record.scalar_subquery())
    query = query.where(child_rows.c.parent == parent, child_rows.c.state == children.RESUME)
    query = query.order_by(child_rows.c.name_hash, child_rows.c.position).limit(most)
    if not (found := db.rows(db.dialect.by_index(query, child_rows, children.BY_STATE))):
        return []
    ids = [row.run_id for row in found]
    rows = {run.id: run for run in run_rows.read_many(db, ids)}
    given = sa.select(runs.c.id, runs.c.args, runs.c.meta)
    given = given.where(db.dialect.among(runs.c.id, "ids"), runs.c.resumed_by.is_(None))
    inputs = {row.id: (row.args, row.meta) for row in db.rows(given, ids=db.dialect.pack(ids))}
    afresh = undone(db, ids)
    return [
        Unstarted(id, name_hash, rows.get(id), *inputs.get(id, (None, None)), value, id in afresh)
        for id, name_hash, value in found
    ]


def _restart(
    holder: AttemptId, planned: Sequence[Restart], db: StoreConnection, again: bool
) -> None:
    """Each new run takes the old one's place. A child without a request keeps its outcome."""
    parent = holder[0]
    require_held(db, holder)
    if again and not children.unended_among(db, [planned[0].old.id]):
        return
    locked = {run.id: run for run in run_rows.lock_many(db, [each.old.id for each in planned])}
    reruns_by_hand = _reruns_by_hand(db, list(locked))
    pairs, values = [], []
    for old, request, record in planned:
        if (rerun := reruns_by_hand.get(old.id)) is not None:
            _adopt(db, parent, old, rerun)
            continue
        run = locked.get(old.id)
        if request is None or run is None or run.resumed_by or run.purged & PURGED["result"]:
            log.warning("Child %s of run %s has expired, so it keeps its outcome.", old.id, parent)
            children.change(db, [old.id], state=run.status if run else Status.FAILED)
            continue
        pairs.append((run, request))
        if record is not None:
            values.append({"run": parent, "hash": old.name_hash, "value": record})
    if pairs:
        afresh = {each.old.id for each in planned if each.old.undone}
        if resumed := [pair for pair in pairs if pair[0].id not in afresh]:
            reruns.insert(db, resumed, None, True)
        if fresh := [pair for pair in pairs if pair[0].id in afresh]:
            reruns.insert(db, fresh, None, False)
            heirs = {run.id: {"resumed_by": request.items[0]["id"]} for run, request in fresh}
            run_rows.change_each(db, heirs)
        children.replace_by_reruns(db, [run.id for run, _ in pairs])
        db.each(_change_record(db.dialect), values)


def _reruns_by_hand(db: StoreConnection, ids: Sequence[str]) -> dict[str, RunRow]:
    """For each of these locked children that someone has rerun, the last of its reruns, locked."""
    last: dict[str, RunRow] = {}
    child_of = {id: id for id in ids}
    while found := reads.latest_reruns(db, list(child_of)):
        child_of = {rerun: child_of[origin] for origin, rerun in found.items()}
        last |= {child_of[run.id]: run for run in run_rows.lock_many(db, list(child_of))}
    return {
        child: run
        for child, run in last.items()
        if run.parent is None and not run.purged & PURGED["result"]
    }


def _adopt(db: StoreConnection, parent: str, old: Unstarted, rerun: RunRow) -> None:
    """Puts a child's rerun in its place, so that the child's work is not done a second time.

    If the rerun did not complete either, it is marked to be resumed in its turn.
    """
    root = db.value(sa.select(runs.c.root).where(runs.c.id == parent)) or parent
    run_rows.change_each(db, {rerun.id: {"parent": parent, "root": root}})
    if rerun.children:
        _set_root_below_children(db, parent, root)
    again = rerun.status in children.UNSUCCESSFUL
    state = children.RESUME if again else children.LIVE
    replacing = sa.update(child_rows).where(child_rows.c.run_id == old.id)
    db.change(replacing.values(run_id=rerun.id, state=state, joined=None))
    children.catch_up(db, [parent], [rerun.id])
    if old.record is not None:
        value = old.record.replace(old.id, rerun.id)
        db.change(_change_record(db.dialect), run=parent, hash=old.name_hash, value=value)


@built_once
def _change_record(dialect: Dialect) -> sa.Executable:
    return sa.update(record_rows).where(
        record_rows.c.run_id == text_param("run"), record_rows.c.name_hash == text_param("hash")
    )
