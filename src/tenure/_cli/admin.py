"""Commands that look after an installation: its database, its queues, its panel and tokens."""

from __future__ import annotations

import base64
import os
import socket
from dataclasses import asdict
from typing import Annotated

import typer

from tenure._cli.common import FAILED, Json, add_group, get_app, print_json, say, warn
from tenure._features.monitoring.wording import counted
from tenure._runs.runtime import runtime_of
from tenure._util.text import checked
from tenure.errors import InvalidArguments

Queue = Annotated[str, typer.Argument(metavar="QUEUE")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose token it is.")]


def register(cli: typer.Typer) -> None:
    for command in (pause, unpause, migrate, purge, rekey, serve):
        cli.command()(command)
    about_tokens = "Make or revoke a token for the API and the panel."
    add_group(cli, "token", about_tokens, create=create_token, revoke=revoke_tokens)
    add_group(cli, "key", "Make an encryption key.", create=create_key)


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
        say(f"Purged what had expired of {counted(count, 'run')}.")


def create_key() -> None:
    """Print a new key for TENURE_ENCRYPTION_KEYS. Tenure keeps no copy."""
    say(base64.urlsafe_b64encode(os.urandom(32)).decode())


def rekey(ctx: typer.Context, json: Json = False) -> None:
    """Encrypt with the first key all that is plain or under another."""
    from tenure._features.privacy import rekeying

    outcome = rekeying.rekey(runtime_of(get_app(ctx)))
    if json:
        print_json(asdict(outcome))
    else:
        say(f"Rewrote {counted(outcome.values, 'value')} and {counted(outcome.files, 'file')}.")
    if outcome.left:
        for problem in outcome.problems:
            warn(problem)
        warn(f"{outcome.left:,} could not be rewritten. Keep the older keys, and repeat this.")
        raise typer.Exit(FAILED)
    if not json:
        say(
            f"Everything is under the key {outcome.key}. The app no longer needs any other key, "
            "but backups that were made under one still do."
        )


def serve(
    ctx: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    expose: Annotated[
        list[str] | None, typer.Option(metavar="JOB", help="A job that any token may start.")
    ] = None,
) -> None:
    """Serve the HTTP API and the panel. This works no runs."""
    try:
        import uvicorn

        from tenure.web import create_app

        web = create_app(get_app(ctx), expose=expose or ())
    except ImportError:
        raise InvalidArguments("Serving needs Tenure's `web` extra. Install it.") from None
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InvalidArguments(f"Cannot listen on {shown}:{port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    warn(f"Serving at http://{shown}:{listener.getsockname()[1]}/")
    warn("To sign in, make a token: tenure token create NAME --operator")
    # An event stream never ends by itself, so a shutdown cannot wait for it.
    config = uvicorn.Config(web, timeout_graceful_shutdown=3, access_log=False)
    uvicorn.Server(config).run([listener])


def create_token(
    ctx: typer.Context,
    name: Name,
    operator: Annotated[bool, typer.Option("--operator", help="It may do everything.")] = False,
) -> None:
    """Print a new token. Only its hash is stored, so it cannot be shown again."""
    from tenure._web.auth import tokens

    say(tokens.create(get_app(ctx), checked(name, "NAME"), operator=operator))


def revoke_tokens(ctx: typer.Context, name: Name) -> None:
    """Revoke every token of that name."""
    from tenure._web.auth import tokens

    count = tokens.revoke(get_app(ctx), checked(name, "NAME"))
    say(f"Revoked {counted(count, 'token')} of {name}.")
