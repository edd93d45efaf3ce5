"""Commands for the database and its queues."""

from __future__ import annotations

from typing import Annotated

import typer

from tenure._cli.common import Json, get_app, print_json, say
from tenure._runs.runtime import runtime_of

Queue = Annotated[str, typer.Argument(metavar="QUEUE")]


def register(cli: typer.Typer) -> None:
    for command in (pause, unpause, migrate, purge):
        cli.command()(command)


def pause(ctx: typer.Context, queue: Queue) -> None:
    """Stop a queue's runs from beginning."""
    get_app(ctx).pause(queue)
    say(f"Queue {queue} is paused. Runs that have begun go on.")


def unpause(ctx: typer.Context, queue: Queue) -> None:
    """Let a paused queue's runs begin."""
    get_app(ctx).unpause(queue)
    say(f"Queue {queue} is not paused.")


def migrate(
    ctx: typer.Context,
    sql: Annotated[bool, typer.Option("--sql", help="Print the statements, and run none.")] = False,
) -> None:
    """Create or upgrade Tenure's tables."""
    if sql:
        typer.echo(runtime_of(get_app(ctx)).database.migration_script(), nl=False)
        return
    get_app(ctx).migrate()
    say("Tenure's tables are up to date.")


def purge(ctx: typer.Context, json: Json = False) -> None:
    """Remove what has expired, as workers do bit by bit."""
    count = get_app(ctx).purge()
    if json:
        print_json({"purged": count})
    else:
        say(f"Purged what had expired of {count:,} run{'s' * (count != 1)}.")
