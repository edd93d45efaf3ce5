"""The command that asks, before a deploy, whether the new code suits the runs under way."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tenure._cli.common import FAILED, Json, get_app, print_json, require_target, say

if TYPE_CHECKING:
    from tenure._api.deploy_check import Report

_SHOWN = 3
"""Ids of one group. `--json` has them all."""
_HEADINGS = {
    "diverged": "Would stray",
    "other_wait": "Would wait for another name",
    "arguments": "Arguments no longer fit",
    "records": "Records no longer fit",
    "job_gone": "Job is gone",
    "cannot_tell": "Cannot tell",
}


def register(cli: typer.Typer) -> None:
    cli.command()(check)


def check(
    ctx: typer.Context,
    job: Annotated[str | None, typer.Option("--job", metavar="JOB", help="Only this job.")] = None,
    json: Json = False,
) -> None:
    """Before a deploy, replay the active runs with this code, and change nothing."""
    from tenure._api import deploy_check

    require_target(ctx)
    app = get_app(ctx)
    with contextlib.redirect_stdout(sys.stderr):  # for what the jobs print
        report = deploy_check.check(app, job)
    if json:
        print_json({"ok": report.ok, **asdict(report)})
    else:
        _print(report)
    if not report.ok:
        raise typer.Exit(FAILED)


def _print(report: Report) -> None:
    for group in report.groups:
        say(f"{_HEADINGS[group.kind]}: {_runs(len(group.runs))} of {group.job}")
        say(f"  {group.message}")
        say(f"  {' '.join(group.runs[:_SHOWN])}{' ...' * (len(group.runs) > _SHOWN)}")
        say()
    listed = sum(len(group.runs) for group in report.groups)
    unknown = sum(len(group.runs) for group in report.groups if group.kind == "cannot_tell")
    say(
        f"Checked {_runs(report.checked)}: {report.checked - listed:,} sound, "
        f"{listed - unknown:,} at fault, {unknown:,} cannot tell."
    )


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"
