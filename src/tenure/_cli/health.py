"""Commands that say how the jobs are doing, what is stuck, and whether a deploy is safe."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from tenure._cli.common import FAILED, Json, get_app, print_json, print_table, require_target, say
from tenure._features.monitoring.wording import counted, span
from tenure._runs.runtime import runtime_of
from tenure._util.text import checked
from tenure._util.units import seconds

if TYPE_CHECKING:
    from tenure._api.app import App
    from tenure._api.deploy_check import Report
    from tenure._features.monitoring.doctor import Finding

_SHOWN = 3
"""How many findings or ids of one kind are printed, so that a report fits a screen."""


def register(cli: typer.Typer) -> None:
    for command in (stats, limits, doctor, check):
        cli.command()(command)


def stats(ctx: typer.Context, json: Json = False) -> None:
    """Show each job's backlog, oldest wait, workers and schedule."""
    from tenure._features.monitoring import overview
    from tenure._features.schedules import editing

    app = get_app(ctx)
    jobs = app.stats()
    ticks = {row.job: row for row in runtime_of(app).database.read(editing.recorded_in_code)}
    jobs |= {job: overview.NO_RUNS for job in ticks if job not in jobs}
    if json:
        print_json({job: asdict(row) | {"schedule": ticks.get(job)} for job, row in jobs.items()})
        return
    if not jobs:
        say("No job has an active run or a live worker.")
        return
    print_table(
        {
            "JOB": job,
            "BACKLOG": row.backlog,
            "OLDEST WAIT": _wait(row.oldest_wait),
            "RUNNING": row.running,
            "NEEDS REVIEW": row.needs_review,
            "WORKERS": row.workers,
            "WAITING": row.waiting,
        }
        for job, row in jobs.items()
    )
    if ticks:
        say()
        print_table(
            {
                "JOB": row.job,
                "CRON": row.expression,
                "TIME ZONE": row.timezone,
                "LAST TICK": row.last_tick,
                "NEXT TICK": "paused" if row.paused else row.next_tick,
                "SKIPPED": row.skipped,
                "LAST SKIP": row.skip_reason,
            }
            for row in ticks.values()
        )


def limits(ctx: typer.Context, json: Json = False) -> None:
    """Show each limit's use, and how many runs it holds back."""
    from tenure._features.monitoring import limit_use

    found = limit_use.listing(runtime_of(get_app(ctx)))
    if json:
        print_json(found)
        return
    if not found:
        say("No live worker has a limit. To see those in your code, name your app with -A.")
        return
    print_table(
        {
            "LIMIT": limit.name if limit.shared else f"{limit.name} (its own)",
            "PER": limit.per,
            "RUNNING": limit.describe_concurrency(),
            "RATE": limit.describe_rate(),
            "FULL VALUES": limit.full_values,
            "HELD BACK": limit.describe_held_back(),
            "PAUSED UNTIL": limit.paused_until,
            "JOBS": ", ".join(limit.jobs) or None,
        }
        for limit in found
    )
    if any(limit.per for limit in found):
        say("A limit with PER shows its busiest value.")


def doctor(
    ctx: typer.Context,
    max_wait: Annotated[
        float, typer.Option(metavar="S", help="A longer wait, of a run or for a lock, is a fault.")
    ] = 300,
    max_hold: Annotated[
        float, typer.Option(metavar="S", help="A lock that is held for longer is a fault.")
    ] = 3600,
    forget_schedule: Annotated[
        str | None,
        typer.Option(metavar="JOB", help="First drop the schedule of a job that no longer exists."),
    ] = None,
    json: Json = False,
) -> None:
    """Say what is stuck, why, and what to type. Exits 1 on a fault."""
    from tenure._features.monitoring.doctor import examine
    from tenure._features.schedules import editing

    app = get_app(ctx)
    max_wait, max_hold = seconds(max_wait, "--max-wait"), seconds(max_hold, "--max-hold")
    if forget_schedule is not None:
        runtime_of(app).database.write(
            editing.forget, checked(forget_schedule, "--forget-schedule")
        )
    findings = examine(app, max_wait=max_wait, max_hold=max_hold)
    if json:
        print_json({"healthy": not findings, "findings": findings})
    else:
        _print_findings(findings)
        if not any(finding.kind in ("schema", "read_only") for finding in findings):
            say(_summary(app))
    if findings:
        raise typer.Exit(FAILED)


def _print_findings(findings: list[Finding]) -> None:
    from tenure._features.monitoring.doctor import MOST

    for kind, group in groupby(findings, lambda finding: finding.kind):
        alike = list(group)
        for finding in alike[:_SHOWN]:
            say(f"{kind}: {finding.problem}")
            say(f"    {finding.remedy}")
        if len(alike) > _SHOWN:
            more = f"{len(alike) - _SHOWN}{'+' if len(alike) == MOST else ''}"
            say(f"{kind}: and {more} more, which --json lists.")
    say("" if findings else "No faults found.")


def _summary(app: App) -> str:
    from tenure._features.monitoring import overview
    from tenure._features.monitoring.doctor import COUNT_CAP

    jobs = overview.job_stats(app, COUNT_CAP).values()
    pending = f"{sum(job.backlog for job in jobs):,}"
    if any(job.backlog == COUNT_CAP for job in jobs):
        pending += "+"
    wait = max((job.oldest_wait for job in jobs if job.oldest_wait is not None), default=None)
    return (
        f"Workers: {overview.count_live_workers(app)}. "
        f"Running: {sum(job.running for job in jobs):,}. Pending: {pending}. "
        f"Oldest wait: {_wait(wait) or 'none'}."
    )


def _wait(duration: float | None) -> str | None:
    return None if duration is None else span(duration)


_HEADINGS = {
    "diverged": "Would stray",
    "other_wait": "Would wait for another name",
    "arguments": "Arguments no longer fit",
    "records": "Records no longer fit",
    "job_gone": "Job is gone",
    "cannot_tell": "Cannot tell",
}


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
        _print_check(report)
    if not report.ok:
        raise typer.Exit(FAILED)


def _print_check(report: Report) -> None:
    for group in report.groups:
        say(f"{_HEADINGS[group.kind]}: {counted(len(group.runs), 'run')} of {group.job}")
        say(f"  {group.message}")
        say(f"  {' '.join(group.runs[:_SHOWN])}{' ...' * (len(group.runs) > _SHOWN)}")
        say()
    listed = sum(len(group.runs) for group in report.groups)
    unknown = sum(len(group.runs) for group in report.groups if group.kind == "cannot_tell")
    say(
        f"Checked {counted(report.checked, 'run')}: {report.checked - listed:,} sound, "
        f"{listed - unknown:,} at fault, {unknown:,} cannot tell."
    )
