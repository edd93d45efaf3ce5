"""Proving a job safe to interrupt: it is replayed at every wait, and cut at every commit."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from tenure._api.run import Run
from tenure._attempt.stops import YIELDED
from tenure._db.connection import StoreConnection
from tenure._db.database import Database
from tenure._db.schema import records
from tenure._features.children import children, trees
from tenure._model.outcome import AttemptOutcome
from tenure._model.states import FINAL, Status
from tenure._runs.runtime import runtime_of
from tenure._testing.cutter import PathProof
from tenure._testing.inline import InlineWorker
from tenure._util.awaiting import outside_a_loop

Check = Callable[[Run[Any]], object]
Trial = Callable[[Sequence[int], AttemptOutcome], tuple[Run[Any], list[str]]]

_FAILED = AttemptOutcome("failed", "failure", "Failed by assert_interruptible.")


def prove(
    database: Database,
    worker: InlineWorker,
    begin: Callable[[], Run[Any]],
    finish: Callable[[Run[Any]], Run[Any]],
    check: Check,
    check_undone: Check | None,
    reset: Callable[[], object] | None,
) -> list[str]:
    __tracebackhide__ = True
    last: Run[Any] | None = None
    with database.restorable() as restore:

        def trial(
            cuts: Sequence[int], outcome: AttemptOutcome = YIELDED
        ) -> tuple[Run[Any], list[str]]:
            nonlocal last
            if last is not None and last.status == Status.WAITING:
                # A server's database is not put back, so a conversation would keep its key.
                finish(last.cancel(by="test"))
            restore()
            if reset is not None:
                _awaited(reset())
            last, passed = _run(worker, begin, finish, cuts, outcome)
            return last, passed

        whole, points = trial([])
        _assert_passed(whole, check, "Without any cut")
        has_undos = check_undone is not None or database.read(_has_undos)
        if "before a wait" in points:
            worker.path_proof = PathProof()
            try:
                replayed, _ = trial([])
            finally:
                worker.path_proof = None
            _assert_passed(replayed, check, "With a replay at every wait")
        for index in range(len(points)):
            run, passed = trial([index])
            where = f"Cut {index + 1} of {len(points)}, {points[index]}"
            if len(passed) <= index:
                raise AssertionError(
                    f"{where}: the job did not get that far this time. "
                    "`reset` must put back all that a run changes."
                )
            _assert_passed(run, check, where)
        if has_undos:
            _prove_undos(trial, points, check_undone)
    return points


def _prove_undos(trial: Trial, points: list[str], check: Check | None) -> None:
    """Fails the job at each point. At the last, where it owes the most, also cuts each undo."""
    __tracebackhide__ = True
    for index, point in enumerate(points):
        where = f"Failure {index + 1} of {len(points)}, {point}"
        run, passed = trial([index], _FAILED)
        _assert_undone(run, check, where)
    for later in range(index + 1, len(passed)):
        run, _ = trial([index, later], _FAILED)
        _assert_undone(run, check, f"{where}, and a cut {passed[later]}")


def _run(
    worker: InlineWorker,
    begin: Callable[[], Run[Any]],
    finish: Callable[[Run[Any]], Run[Any]],
    cuts: Sequence[int],
    outcome: AttemptOutcome,
) -> tuple[Run[Any], list[str]]:
    """The attempt that meets the first of the `cuts` ends with `outcome`."""
    passed: list[str] = []

    def cut_at(point: str) -> bool:
        worker.after_cut = outcome if len(passed) in cuts[:1] else YIELDED
        passed.append(point)
        return len(passed) - 1 in cuts

    worker.cut_at = cut_at
    try:
        run = finish(begin())
        for _ in cuts:
            if (doubtful := _in_doubt(run)) is None:
                break
            # Review is the safe outcome here. We stand in for the person who finds out the truth.
            for effect in (each for each in doubtful.effects() if each.state == "in_doubt"):
                applied, result = effect.key in worker.applied, worker.applied.get(effect.key)
                doubtful.resolve(effect.name, applied=applied, by="test", result=result)
            fail = outcome is _FAILED and doubtful.ending is None
            doubtful.recover("fail" if fail else "resume", by="test")
            run = finish(run)
    finally:
        worker.cut_at = lambda point: False
    return run, passed


def _in_doubt(run: Run[Any]) -> Run[Any] | None:
    """The run, or a descendant, that needs review for an effect."""
    if below := runtime_of(run).database.read(children.in_review_below, run.id):
        run = runtime_of(run).get_run(below)
    if run.reason == "undo_failed":
        # If the last attempt left the effect in doubt, the undo itself raised, and no cut did it.
        doubts = (each for each in run.effects() if each.state == "in_doubt")
        return run if any(each.attempt < run.attempt for each in doubts) else None
    return run if run.reason == "effect_uncertain" else None


def _has_undos(db: StoreConnection) -> bool:
    return bool(db.value(sa.select(sa.exists().where(records.c.undo_role.is_not(None)))))


def _assert_undone(run: Run[Any], check: Check | None, where: str) -> None:
    """A run ends only after its undos. It may complete, if it tolerates its child's failure."""
    __tracebackhide__ = True
    if run.status != "completed":
        _assert_passed(run, check or (lambda run: True), where, FINAL)


def _assert_passed(
    run: Run[Any], check: Check, where: str, expected: Sequence[str] = ("completed",)
) -> None:
    __tracebackhide__ = True
    if run.status not in expected and not trees.waits_for_a_message(run):
        traces = "".join(each.trace for each in run.diagnostics()[-1:])
        raise AssertionError(f"{where}: the run is {run.status}. {run.message}\n{traces}")
    try:
        verdict = _awaited(check(run))
    except Exception as error:
        raise AssertionError(f"{where}: the check failed. {error}") from error
    if verdict is False:
        raise AssertionError(f"{where}: the check returned False.")


def _awaited(outcome: object) -> object:
    if inspect.iscoroutine(outcome):
        return outside_a_loop(lambda: asyncio.run(outcome))
    return outcome
