"""Printing a run's output."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tenure._api import on_use
from tenure._api.run import Run
from tenure._cli.common import Json, RunId, get_app, print_result, say, warn
from tenure._model.reports import OutputItem
from tenure._model.values import codec
from tenure._runs.runtime import runtime_of
from tenure.errors import NoResult

if TYPE_CHECKING:
    from tenure._features.output.reading import Reader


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


def echo(run: Run[Any]) -> Callable[[], None]:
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
