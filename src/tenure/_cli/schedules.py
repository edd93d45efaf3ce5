"""Commands for schedules."""

from __future__ import annotations

from typing import Annotated

import typer

from tenure._api.schedule import Schedule, details, schedule_of, set_paused
from tenure._api.schedule import start as start_now
from tenure._cli.common import (
    By,
    JobName,
    Json,
    Pairs,
    add_group,
    get_app,
    get_job,
    parse_arguments,
    person,
    print_json,
    print_table,
    require_target,
    say,
    warn,
)
from tenure._runs.starting.starter import starter_of
from tenure._util.text import checked

ScheduleId = Annotated[str, typer.Argument(metavar="ID", help="A schedule's id.")]


def register(cli: typer.Typer) -> None:
    cli.command()(schedules)
    about = "Set, pause, unpause, start or delete a schedule."
    add_group(
        cli, "schedule", about, set=save, pause=pause, unpause=unpause, start=start, delete=delete
    )


def schedules(
    ctx: typer.Context,
    job: Annotated[str | None, typer.Option(help="Only this job's schedules.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's schedules.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="At most this many.")] = 100,
    after: Annotated[str | None, typer.Option(metavar="ID", help="For the next page.")] = None,
    json: Json = False,
) -> None:
    """List schedules by id, those in code included."""
    found = [
        details(s) for s in get_app(ctx).schedules(job=job, owner=owner, limit=limit, after=after)
    ]
    if json:
        print_json(found)
    elif not found:
        warn("No schedules.")
    else:
        print_table(
            {
                "ID": schedule.id,
                "JOB": schedule.job,
                "CRON": schedule.cron,
                "TIME ZONE": schedule.timezone,
                "OWNER": schedule.owner,
                "NEXT TICK": schedule.next_tick or "paused",
                "LAST RUN": schedule.last_run,
                "SKIPPED": schedule.skipped,
                "CHANGED BY": schedule.changed_by,
            }
            for schedule in found
        )


def save(
    ctx: typer.Context,
    id: ScheduleId,
    job: JobName,
    cron: Annotated[str, typer.Option(metavar="EXPRESSION", help="Such as '0 3 * * *'.")],
    pairs: Pairs = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="An IANA name.")] = "UTC",
    owner: Annotated[str | None, typer.Option(help="The owner of it and of its runs.")] = None,
    key: Annotated[str | None, typer.Option(help="Its runs' key.")] = None,
    queue: Annotated[str | None, typer.Option(help="Its runs' queue.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag for its runs. Repeatable.")] = None,
    by: By = None,
    json: Json = False,
) -> None:
    """Create or replace a schedule."""
    from tenure._features.schedules import editing

    chosen = get_job(ctx, job).using(owner=owner, key=key, queue=queue, tags=tag or None)
    starter, args = starter_of(chosen), parse_arguments(chosen, pairs)
    row = editing.save(starter, id, cron, timezone, args, by=_by(by))
    _report(schedule_of(starter.runtime, row), json)


def pause(ctx: typer.Context, id: ScheduleId, by: By = None, json: Json = False) -> None:
    """Stop a schedule's ticks. Those that it misses are not made up."""
    _report(set_paused(get_app(ctx).get_schedule(id), True, _by(by)), json)


def unpause(ctx: typer.Context, id: ScheduleId, by: By = None, json: Json = False) -> None:
    """Let a paused schedule go on from its next tick."""
    _report(set_paused(get_app(ctx).get_schedule(id), False, _by(by)), json)


def start(ctx: typer.Context, id: ScheduleId, by: By = None, json: Json = False) -> None:
    """Start a schedule's run now, and print its id."""
    require_target(ctx)
    name = _by(by)
    run = start_now(get_app(ctx).get_schedule(id), name)
    return print_json(run) if json else say(run.id)


def delete(ctx: typer.Context, id: ScheduleId, by: By = None) -> None:
    """Delete a stored schedule. Its runs stay."""
    name = _by(by)
    get_app(ctx).get_schedule(id).delete()
    say(f"Schedule {id} was deleted by {name}.")


def _by(by: str | None) -> str:
    return checked(person(by), "--by")


def _report(schedule: Schedule, json: bool) -> None:
    if json:
        print_json(details(schedule))
    elif schedule.next_tick is None:
        say(f"Schedule {schedule.id} is paused.")
    else:
        say(f"Schedule {schedule.id} next ticks at {schedule.next_tick:%Y-%m-%d %H:%M:%S}Z.")
