"""Proving a job safe to interrupt, by cutting it at every commit and around every effect."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tenure._app import App
from tenure._run import Run

if TYPE_CHECKING:
    from tenure._testing.sandbox import Sandbox


def prove(
    sandbox: Sandbox,
    begin: Callable[[], Run[Any]],
    check: Callable[[Run[Any]], object],
    reset: Callable[[], object] | None,
) -> list[str]:
    __tracebackhide__ = True
    with _restorable(sandbox.app) as restore:

        def trial(cut: int | None) -> tuple[Run[Any], list[str]]:
            restore()
            if reset is not None:
                reset()
            return _run(sandbox, begin, cut)

        whole, points = trial(None)
        _judge(whole, check, "Without any cut")
        for index in range(len(points)):
            run, passed = trial(index)
            where = f"Cut {index + 1} of {len(points)}, {points[index]}"
            if len(passed) <= index:
                raise AssertionError(
                    f"{where}: the job did not get that far this time. "
                    "`reset` must put back all that a run changes."
                )
            _judge(run, check, where)
    return points


def _run(
    sandbox: Sandbox, begin: Callable[[], Run[Any]], cut: int | None
) -> tuple[Run[Any], list[str]]:
    worker, passed = sandbox._worker, []
    truth: dict[str, Any] = {}

    def cut_at(point: str) -> bool:
        passed.append(point)
        if len(passed) - 1 != cut:
            return False
        applied = point.startswith("after the call")
        truth.update(applied=applied, result=worker.returned if applied else None)
        return True

    worker.cut_at = cut_at
    try:
        run = begin()
        doubts = [effect for effect in run.effects() if effect.state == "in_doubt"]
        if truth and len(doubts) == 1 and run.status == "needs_review":
            # Review is the safe outcome here. We stand in for the person who finds out the truth.
            run.resolve(doubts[0].name, by="test", **truth)
            run = sandbox._finish(run.recover("resume", by="test"))
    finally:
        worker.cut_at = lambda point: False
    return run, passed


def _judge(run: Run[Any], check: Callable[[Run[Any]], object], where: str) -> None:
    __tracebackhide__ = True
    if run.status != "completed":
        traces = "".join(each.trace for each in run.diagnostics()[-1:])
        raise AssertionError(f"{where}: the run is {run.status}. {run.message}\n{traces}")
    try:
        verdict = check(run)
    except Exception as error:
        raise AssertionError(f"{where}: the check failed. {error}") from error
    if verdict is False:
        raise AssertionError(f"{where}: the check returned False.")


@contextlib.contextmanager
def _restorable(app: App) -> Iterator[Callable[[], None]]:
    if own := getattr(app._database, "restorable", None):  # a framework's test transaction
        with own() as restore:
            yield restore
        return
    path = getattr(app._database.dialect, "path", None)
    if path is None:
        yield lambda: None
        return
    with (
        contextlib.closing(sqlite3.connect(path)) as live,
        contextlib.closing(sqlite3.connect(":memory:")) as copy,
    ):
        live.backup(copy)
        yield lambda: copy.backup(live)
