"""The `tenure` command."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from tenure._cli import (
    actions,
    admin,
    common,
    following,
    health,
    locks,
    reporting,
    schedules,
    working,
)
from tenure.errors import AlreadyRunning, TenureError


def main(argv: Sequence[str] | None = None, *, name: str = "tenure") -> None:
    """Returns if the command succeeded, and otherwise raises `SystemExit` with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli = _build()
    _leave_out_options(cli, sys.argv[1:] if argv is None else argv)
    try:
        typer.main.get_command(cli).main(
            args=argv, prog_name=name, obj=common.Target(own_process=argv is None)
        )
    except TenureError as error:
        common.warn(f"Error: {error}")
        if isinstance(error, AlreadyRunning) and error.run is not None:
            common.warn(f"See how it stands: {name} show {error.run.id}")
        raise SystemExit(common.exit_status(error)) from None
    except SystemExit as ended:
        if ended.code:
            raise


def _build() -> typer.Typer:
    cli = typer.Typer(
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    cli.callback()(_options)
    for commands in (working, reporting, following, actions, schedules, locks, health, admin):
        commands.register(cli)
    return cli


def _leave_out_options(cli: typer.Typer, words: Sequence[str]) -> None:
    """Drops the options of the commands that `words` do not name, since building them is slow."""
    for command in cli.registered_commands:
        if command.callback and (name := command.name or command.callback.__name__) not in words:
            command.name, command.help = name, command.callback.__doc__
            command.callback = lambda: None
    for group in cli.registered_groups:
        if group.typer_instance:
            _leave_out_options(group.typer_instance, words)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        common.say(f"tenure {version('tenure')}")
        raise typer.Exit


def _options(
    ctx: typer.Context,
    app: Annotated[
        str | None,
        typer.Option(
            "--app",
            "-A",
            envvar="TENURE_APP",
            metavar="APP",
            help="Your app, as module:app or file.py. Commands that only read or steer "
            "need just TENURE_DATABASE_URL.",
        ),
    ] = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Long background jobs on the SQL database that you already have."""
    ctx.ensure_object(common.Target).name = app or None
