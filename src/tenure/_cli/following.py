"""Following a run's progress and output until it has ended or needs review."""

from __future__ import annotations

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tenure._api import on_use
from tenure._api.run import Run, at_rest, result_json
from tenure._api.run_json import as_json
from tenure._cli.common import (
    FAILED,
    Json,
    RunId,
    get_app,
    print_json,
    print_result,
    safe,
    say,
    warn,
)
from tenure._db.errors import Outage
from tenure._features.monitoring.wording import span
from tenure._model.reports import OutputItem
from tenure._model.values import codec
from tenure._runs.runtime import runtime_of
from tenure.errors import Busy, NoResult

if TYPE_CHECKING:
    from tenure._features.output.reading import Reader

Show = Callable[[Run[Any], str | None], None]

_EXPLAIN_EVERY = 2.0
_LINE_EVERY = 5.0


def follow(
    run: Run[Any], pause: Callable[[float], object] = time.sleep, *, own_worker: bool = False
) -> Run[Any]:
    """Shows the run's progress on stderr until it ends or needs review, and returns it.

    `pause` waits between reads. If it returns true, the next read is the last.
    """
    from tenure._api.run_reads import why_waiting
    from tenure._features.monitoring.overview import is_wrong_schema

    why, explained, last = None, time.monotonic(), False
    print_output = _output_printer(run)
    with _bar() if sys.stderr.isatty() else _lines() as show:
        while not at_rest(run) and not last:
            show(run, why)
            print_output()
            last = bool(pause(0.2))
            try:
                before, run = run, run.refresh()
                if (run.status, run.health) != (before.status, before.health):
                    why, explained = None, time.monotonic()
                elif time.monotonic() - explained > _EXPLAIN_EVERY:
                    why = why_waiting(run, own_worker=own_worker, detailed=True)
                    why = f"{run.message} {why}" if run.status == "waiting" else why
                    explained = time.monotonic()
            except (Outage, Busy) as error:
                if is_wrong_schema(error):
                    raise
                why = f"Still trying. {error}"
    print_output()
    return run


def conclude(run: Run[Any], *, as_data: bool) -> None:
    """Prints how the run stands, with its result, and fails unless it completed."""
    from tenure._api.run_reads import why_waiting

    result = None
    with contextlib.suppress(NoResult):
        result = result_json(run) if run.status == "completed" else None
    if as_data:
        print_json(as_json(run) | {"result": json.loads(result or "null")})
    else:
        warn(f"Run {run.id}: {describe(run)}")
        if run.message:
            warn(run.message)
        if run.status == "needs_review" and (why := why_waiting(run)):
            warn(why)
        elif _has_trace(run):
            warn(f"For the trace: tenure show {run.id} --diagnostics")
        if result is not None and result != "null":
            print_result(result)
    if run.status != "completed":
        raise typer.Exit(FAILED)


def _has_trace(run: Run[Any]) -> bool:
    # A job that raised `Failure` has explained itself in the message.
    unexplained = run.status in ("failed", "timed_out") and run.reason != "failure"
    return unexplained and any(found.trace for found in run.diagnostics())


def describe(run: Run[Any]) -> str:
    parts: list[str | None] = [state(run)]
    if run.status != "completed":
        parts += [run.stage and f"stage {run.stage}", progress(run)]
    return ", ".join(filter(None, [*parts, counts(run)]))


def state(run: Run[Any]) -> str:
    detail = run.health if run.health in ("slow", "lost") else run.reason
    return f"{run.status} ({detail})" if detail not in (None, run.status) else str(run.status)


def progress(run: Run[Any]) -> str | None:
    done, total, eta = run.progress.done, run.progress.total, run.progress.eta
    if not done and not total:
        return None
    text = f"{done:,} done" if total is None else f"{done:,} of {total:,}"
    if eta is not None:
        text += f", {' to '.join(dict.fromkeys(map(span, eta)))} left"
    return text


def counts(run: Run[Any]) -> str | None:
    return ", ".join(f"{name} {count:,}" for name, count in run.counts.items()) or None


@contextlib.contextmanager
def _bar() -> Iterator[Show]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    def show(run: Run[Any], why: str | None) -> None:
        bar = ProgressBar(run.progress.total or None, run.progress.done, width=40)
        lines = [Text(safe(line)) for line in (f"{run.job}: {describe(run)}", why) if line]
        live.update(Group(*lines, bar), refresh=True)

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show


@contextlib.contextmanager
def _lines() -> Iterator[Show]:
    """For a log: a line at each change of state or stage, and now and then for progress."""
    shown: tuple[object, ...] = ()
    shown_at = 0.0
    last_line = ""

    def show(run: Run[Any], why: str | None) -> None:
        nonlocal shown, shown_at, last_line
        line = f"Run {run.id}: {describe(run)}" + (f". {why}" if why else "")
        now = (state(run), run.stage, why is None)
        if line != last_line and (now != shown or time.monotonic() - shown_at > _LINE_EVERY):
            warn(line)
            shown, shown_at, last_line = now, time.monotonic(), line

    yield show


# Output


def register(cli: typer.Typer) -> None:
    cli.command()(output)


def output(
    ctx: typer.Context,
    id: RunId,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on until the run ends or needs review.")
    ] = False,
    json: Json = False,
) -> None:
    """Print what a run has emitted, an item on each line."""
    reader = _reader(get_app(ctx).get(id), follow)
    printer = _Printer(say)
    while not reader.done:
        if json:
            for item in reader.read():
                say(on_use.output.item_json(item))
        else:
            printer.print(reader.read())
        time.sleep(reader.pause)


def _output_printer(run: Run[Any]) -> Callable[[], None]:
    """Returns a function that prints the run's new items on stderr, beside its progress."""
    reader = _reader(run, follow=True)
    # Indented, so that no line of the job's can pass for one of ours.
    printer = _Printer(lambda line: warn(f"    {line}"))

    def print_new() -> None:
        with contextlib.suppress(NoResult):
            printer.print(reader.read())
            while reader.behind and not reader.hindered:
                printer.print(reader.read())

    return print_new


def _reader(run: Run[Any], follow: bool) -> Reader:
    return on_use.output.Reader(runtime_of(run), run.id, follow=follow, load=codec.plain_json)


class _Printer:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._printed_up_to = 0

    def print(self, items: Iterable[OutputItem]) -> None:
        for item in items:
            if item.missed:
                warn(f"{item.missed:,} items are missing here: a run keeps its newest 50 MB.")
            elif item.withdraws:
                if count := sum(seq <= self._printed_up_to for seq in item.withdraws):
                    warn(f"Work is being done again. It withdraws {count:,} of the items above.")
            else:
                self._printed_up_to = item.seq
                if isinstance(value := json.loads(item.value), str):
                    for line in value.splitlines() or [""]:
                        self._write(line.expandtabs())
                else:
                    print_result(item.value, write=self._write)
