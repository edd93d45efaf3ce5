"""Commands that read runs."""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Iterator
from json import dumps, loads
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from tenure._api.run import Run, result_json
from tenure._api.run_json import as_json
from tenure._cli import following
from tenure._cli.common import (
    Json,
    RunId,
    get_app,
    print_columns,
    print_json,
    print_result,
    print_table,
    say,
    warn,
    with_filters,
)
from tenure._model.reports import RunRecord
from tenure._runs.reading.filters import FilterOptions
from tenure._util.text import cleaned, masked, secrets_in
from tenure.errors import InvalidArguments, NoResult

if TYPE_CHECKING:
    from tenure._features.children.trees import Branch


def register(cli: typer.Typer) -> None:
    for command in (runs, show, watch, result):
        cli.command()(command)


@with_filters
def runs(
    ctx: typer.Context,
    filters: FilterOptions,
    limit: Annotated[int, typer.Option(metavar="N", help="At most this many.")] = 100,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    found = get_app(ctx).runs(**cast(Any, filters), limit=limit)
    if json:
        print_json(found)
    elif found:
        print_table(
            {
                "ID": run.id,
                "JOB": run.job,
                "STATUS": following.state(run),
                "PROGRESS": following.progress(run),
                "OWNER": run.owner,
                "CREATED": run.created_at,
            }
            for run in found
        )
    else:
        warn("No runs.")


def show(
    ctx: typer.Context,
    id: RunId,
    diagnostics: Annotated[
        bool, typer.Option("--diagnostics", help="Add each attempt's trace and log.")
    ] = False,
    records: Annotated[
        bool, typer.Option("--records", help="Add each step, effect, child and wait, in order.")
    ] = False,
    json: Json = False,
) -> None:
    """Show a run, its descendants, its history, and why it is not moving."""
    from tenure._api.run_reads import effects_in_doubt, unread_count, why_waiting
    from tenure._features.children.trees import tree

    run = get_app(ctx).get(id)
    why, history, doubts = why_waiting(run, detailed=True), run.history(), effects_in_doubt(run)
    family, unread = tree(run), unread_count(run)
    if json:
        extra = {"why": why, "history": history, "in_doubt": doubts} | _tree_json(family)
        extra["unread_messages"] = unread
        if diagnostics:
            extra["diagnostics"] = run.diagnostics()
        if records:
            extra["records"] = list(_all_records(run))
        print_json(as_json(run) | extra)
        return
    fields: list[tuple[str, object]] = [
        ("id", run.id),
        ("job", run.job),
        ("queue", run.queue),
        ("status", following.state(run)),
        ("message", run.message),
        ("ending", run.ending),
        ("why", why),
        *(("in doubt", f"{effect.name} (key {effect.key})") for effect in doubts),
        ("key", run.key),
        ("owner", run.owner),
        ("attempt", run.attempt),
        ("stage", run.stage),
        ("progress", following.progress(run)),
        ("counts", following.counts(run)),
        ("unread messages", f"{unread:,}" if unread else None),
        ("parent", run.parent),
        ("children", _child_counts(family)),
        ("rerun of", run.rerun_of),
        ("rerun as", run.rerun_as),
        ("due", run.due_at if run.status == "pending" else None),
        ("heartbeat", run.heartbeat_at),
    ]
    print_columns(field for field in fields if field[1] is not None)
    say()
    if family.children:
        for line in (_tree_label(family), *_tree_lines(family), ""):
            say(line)
    print_table(
        {"AT": e.at, "EVENT": e.kind, "STATUS": e.status, "BY": e.by, "NOTE": e.note}
        for e in history
    )
    if records:
        say()
        _print_records(run)
    if diagnostics:
        _print_diagnostics(run)


def _all_records(run: Run[Any]) -> Iterator[RunRecord]:
    page = run.records()
    while page:
        yield from page
        page = run.records(after=page[-1], limit=1_000)


def _masked_json(value: Any) -> str:
    return masked(dumps(value, ensure_ascii=False), secrets_in(value))


def _print_records(run: Run[Any]) -> None:
    def outcome(record: RunRecord) -> str | None:
        if record.value is None:
            return record.error or record.child
        return record.error or cleaned(_masked_json(record.value), 200)

    rows = [(r.at, r.kind, r.name, r.state, outcome(r)) for r in _all_records(run)]
    if rows:
        print_columns([("AT", "KIND", "NAME", "STATE", "VALUE OR ERROR"), *rows])
    else:
        say("The run has no records.")


def _print_diagnostics(run: Run[Any]) -> None:
    with contextlib.suppress(NoResult):
        arguments = _masked_json(run.args())
        say()
        say(f"Arguments: {arguments}")
    attempts = run.diagnostics()
    for found in attempts:
        for title, text in (("log", found.log), ("trace", found.trace)):
            if text:
                say()
                say(f"Attempt {found.attempt}, {title}:")
                # Indented, so that no line of the job's can pass for one of ours.
                for line in text.rstrip("\n").split("\n"):
                    say(f"    {line}")
    if not attempts:
        say("No attempt has left a trace or a log, or they have expired.")


def watch(ctx: typer.Context, id: RunId, json: Json = False) -> None:
    """Follow a run until it ends or needs review."""
    following.conclude(following.follow(get_app(ctx).get(id)), as_data=json)


def result(
    ctx: typer.Context,
    id: RunId,
    file: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write this file of the run to stdout.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a completed run's result."""
    if file is not None and json:
        raise InvalidArguments("Give --file or --json, not both.")
    if file is not None and sys.stdout.isatty():
        raise InvalidArguments("A file's bytes could steer the terminal. Redirect them: > FILE")
    run = get_app(ctx).get(id)
    if file is not None:
        with run.open(file) as source:
            shutil.copyfileobj(source, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    elif json:
        print_json(loads(result_json(run)))
    else:
        print_result(result_json(run), indent=2)


# A run's tree of descendants


def _child_counts(branch: Branch) -> str | None:
    return ", ".join(f"{count:,} {status}" for status, count in branch.counts.items()) or None


def _tree_lines(branch: Branch, margin: str = "") -> Iterator[str]:
    """The lines below the branch's own."""
    hidden = sum(branch.counts.values()) - len(branch.children)
    for place, child in enumerate(branch.children, 1):
        last = place == len(branch.children) and hidden <= 0
        yield f"{margin}{'`-' if last else '|-'} {_tree_label(child)}"
        yield from _tree_lines(child, margin + ("   " if last else "|  "))
    if hidden > 0:
        yield f"{margin}`- {hidden:,} more: tenure runs --parent {branch.run.id}"


def _tree_label(branch: Branch) -> str:
    return f"{branch.run.id}  {branch.run.job}  {following.describe(branch.run)}"


def _tree_json(branch: Branch) -> dict[str, Any]:
    children = [as_json(child.run) | _tree_json(child) for child in branch.children]
    return {"child_counts": branch.counts, "children": children}
