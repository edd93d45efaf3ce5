"""Queueing the hidden runs that deliver hooks, in the transaction that gives them cause."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._db import bulk
from tenure._db.connection import StoreConnection
from tenure._db.schema import runs
from tenure._model.hidden_runs import ON_FINISH, hook_job, hook_kind
from tenure._model.ids import new_ids
from tenure._model.start_request import placement, readiness
from tenure._model.states import Status
from tenure._model.values.stored_json import compact
from tenure._runs.ending.moves import Move
from tenure._runs.rows import RunRow
from tenure._util.units import SECOND

HAS_ON_FINISH = runs.c.hooks.bitwise_and(sa.literal_column(str(ON_FINISH))) != sa.literal_column(
    "0"
)

# A snapshot shows none of these, and every write of the hook's run would carry them along.
_NOT_SHOWN = """
    kind lane rank ready on_interrupt budget hooks key_hash partition_key request_key request_args
    failures deaths worker attempt_began_at spent cancel report
    keep_status keep_result keep_diagnostics keep_shortest purge_at purged
"""
_SHOWN = [name for name in RunRow._fields if name not in _NOT_SHOWN.split()]
_shown_of = operator.attrgetter(*_SHOWN)

_SETTINGS = {"on_interrupt": "resume", "status": Status.PENDING}
_DAY = 86400 * SECOND
_FAILURE_REPORTED_FOR = 7 * _DAY


def queue_on_finish(db: StoreConnection, ended: Sequence[RunRow], now: int) -> Sequence[Move]:
    queue(db, ON_FINISH, [run for run in ended if run.hooks & ON_FINISH], now)
    return ()


def queue(
    db: StoreConnection,
    hook: int,
    subjects: Sequence[RunRow],
    now: int,
    called: Mapping[str, list[str]] | None = None,
) -> None:
    """Queues the hook for each of these runs, with the run as it stands now.

    `called` names, by run, the functions that have had their call already.
    """
    if not subjects:
        return
    shared = _SETTINGS | readiness(now, now, None) | {"created_at": now, "kind": hook_kind(hook)}
    lanes = {
        (job, queue): placement(hook_job(hook, job), queue, 0)
        for job, queue in {(run.job, run.queue) for run in subjects}
    }
    rows = [
        lanes[run.job, run.queue]
        | _keeps(hook, run, now)
        | {"id": hook_id, "args": compact({"record": _record(run, called)})}
        for run, hook_id in zip(subjects, new_ids(len(subjects)), strict=True)
    ]
    bulk.insert(db, runs, rows, **shared)
    db.wakeups.update([(hook_job(hook, job), queue, True) for job, queue in lanes])


def _keeps(hook: int, subject: RunRow, now: int) -> dict[str, int]:
    """A hook's run holds a copy of its subject's status, and so is kept no longer than that is.

    One that succeeds goes after `keep_shortest`. One that fails stays, so that it can be rerun.
    """
    left = max(0, (subject.finished_at or now) + subject.keep_status - now)
    # While an on_purge hook fails, its subject is kept, and it is queued again each day.
    keep = left if hook == ON_FINISH else _DAY
    diagnostics = min(keep, subject.keep_diagnostics) if hook == ON_FINISH else keep
    return {
        "keep_status": keep,
        "keep_result": keep,
        "keep_diagnostics": diagnostics,
        "keep_shortest": min(left, diagnostics, _DAY),
    }


def with_final_keeps(run: RunRow) -> RunRow:
    """For a purge: a hidden run with the keeps that its outcome calls for. Others are unchanged."""
    if run.kind == "job":
        return run
    if run.status != Status.FAILED:
        least = run.keep_shortest
        return run._replace(keep_status=least, keep_result=least, keep_diagnostics=least)
    if run.kind == "on_purge":
        return run
    # Its bare row holds nothing of the subject's, and lets `doctor` report it after a weekend.
    return run._replace(keep_status=max(run.keep_status, _FAILURE_REPORTED_FOR))


def _record(run: RunRow, called: Mapping[str, list[str]] | None) -> dict[str, Any]:
    record = {
        name: value for name, value in zip(_SHOWN, _shown_of(run), strict=True) if value is not None
    }
    return record | {"called": called[run.id]} if called and run.id in called else record


def drop_pending(db: StoreConnection, hook: int, job: str) -> None:
    """For a hook that no longer exists. A run that has begun has a history, and is left."""
    unbegun = (runs.c.status == Status.PENDING, runs.c.attempt == 0)
    db.change(sa.delete(runs).where(runs.c.job == hook_job(hook, job), *unbegun))
