"""Proving a job safe to interrupt: it is replayed at every wait, and cut at every commit."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from tenure._api.run import Run
from tenure._db.database import Database
from tenure._features.children import children
from tenure._runs.runtime import runtime_of
from tenure._testing.inline import InlineWorker
from tenure._testing.paths import PathProof
from tenure._util.awaiting import outside_a_loop


def prove(
    database: Database,
    worker: InlineWorker,
    begin: Callable[[], Run[Any]],
    finish: Callable[[Run[Any]], Run[Any]],
    check: Callable[[Run[Any]], object],
    reset: Callable[[], object] | None,
) -> list[str]:
    __tracebackhide__ = True
    with database.restorable() as restore:

        def trial(cut: int | None) -> tuple[Run[Any], list[str]]:
            restore()
            if reset is not None:
                _awaited(reset())
            return _run(worker, begin, finish, cut)

        whole, points = trial(None)
        _assert_passed(whole, check, "Without any cut")
        if "before a wait" in points:
            worker.path_proof = PathProof()
            try:
                replayed, _ = trial(None)
            finally:
                worker.path_proof = None
            _assert_passed(replayed, check, "With a replay at every wait")
        for index in range(len(points)):
            run, passed = trial(index)
            where = f"Cut {index + 1} of {len(points)}, {points[index]}"
            if len(passed) <= index:
                raise AssertionError(
                    f"{where}: the job did not get that far this time. "
                    "`reset` must put back all that a run changes."
                )
            _assert_passed(run, check, where)
    return points


def _run(
    worker: InlineWorker,
    begin: Callable[[], Run[Any]],
    finish: Callable[[Run[Any]], Run[Any]],
    cut: int | None,
) -> tuple[Run[Any], list[str]]:
    passed = []

    def cut_at(point: str) -> bool:
        passed.append(point)
        return len(passed) - 1 == cut

    worker.cut_at = cut_at
    try:
        run = finish(begin())
        if cut is not None and (doubtful := _in_doubt(run)):
            # Review is the safe outcome here. We stand in for the person who finds out the truth.
            for effect in (each for each in doubtful.effects() if each.state == "in_doubt"):
                applied, result = effect.key in worker.applied, worker.applied.get(effect.key)
                doubtful.resolve(effect.name, applied=applied, by="test", result=result)
            doubtful.recover("resume", by="test")
            run = finish(run)
    finally:
        worker.cut_at = lambda point: False
    return run, passed


def _in_doubt(run: Run[Any]) -> Run[Any] | None:
    """The run, or a descendant, that needs review for an effect."""
    if below := runtime_of(run).database.read(children.in_review_below, run.id):
        run = runtime_of(run).get_run(below)
    return run if run.reason == "effect_uncertain" else None


def _assert_passed(run: Run[Any], check: Callable[[Run[Any]], object], where: str) -> None:
    __tracebackhide__ = True
    if run.status != "completed":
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
