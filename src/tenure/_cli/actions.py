"""Commands that decide something about a run, or about all the runs that filters choose."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import asdict
from json import loads
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from tenure._api.run import Run
from tenure._api.run_json import format_before
from tenure._cli.common import (
    FAILED,
    By,
    Json,
    RunId,
    get_app,
    person,
    print_json,
    say,
    warn,
    with_filters,
)
from tenure._features.monitoring.wording import counted
from tenure._model.states import Action
from tenure._runs.reading.filters import FilterOptions
from tenure._util.units import invalid
from tenure.errors import InvalidArguments, InvalidTransition

if TYPE_CHECKING:
    from tenure._api.selection import BulkResult, Selection


OptionalId = Annotated[
    str | None, typer.Argument(metavar="ID", help="A run's id. Or give filters, for many runs.")
]
Yes = Annotated[bool, typer.Option("--yes", help="With filters: do not ask first.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the run's history.")]


def register(cli: typer.Typer) -> None:
    for command in (cancel, recover, resolve, rerun, wake, erase, signal, send):
        cli.command()(command)


@with_filters
def cancel(
    ctx: typer.Context,
    filters: FilterOptions,
    id: OptionalId = None,
    force: Annotated[bool, typer.Option("--force", help="Kill it after its grace.")] = False,
    by: By = None,
    note: Note = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Ask a run to stop. What it has committed stays."""
    _require_id_or_filters(id, filters)
    options: dict[str, Any] = {"by": person(by), "note": note, "force": force}
    if id is None:
        return _in_bulk(ctx, filters, lambda runs: runs.cancel(**options), yes, json)
    run = get_app(ctx).get(id)
    if run.status == "needs_review":
        raise InvalidTransition(f"Run {id} needs review. End it with: tenure recover {id} cancel")
    return _report(run.cancel(**options), json)


@with_filters
def recover(
    ctx: typer.Context,
    filters: FilterOptions,
    id: OptionalId = None,
    action: Annotated[
        str | None, typer.Argument(metavar="ACTION", help="resume, fail or cancel.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Take it from a live holder.")] = False,
    by: By = None,
    note: Note = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Decide for a run that needs review or is lost."""
    if action is None:
        id, action = None, id  # With filters, the only argument is the action.
    if action not in get_args(Action):
        raise invalid("ACTION", action, "resume, fail or cancel")
    _require_id_or_filters(id, filters)
    options: dict[str, Any] = {"action": action, "by": person(by), "note": note, "force": force}
    if id is None:
        return _in_bulk(ctx, filters, lambda runs: runs.recover(**options), yes, json)
    return _report(get_app(ctx).get(id).recover(**options), json)


def resolve(
    ctx: typer.Context,
    id: RunId,
    effect: Annotated[str, typer.Argument(metavar="EFFECT", help="The effect's name.")],
    applied: Annotated[
        bool | None, typer.Option("--applied/--not-applied", help="Whether it happened.")
    ] = None,
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="What the applied effect gives the job.")
    ] = None,
    by: By = None,
    json: Json = False,
) -> None:
    """Say whether an effect in doubt happened."""
    if applied is None:
        raise InvalidArguments("Say whether the effect happened: --applied or --not-applied.")
    if result is not None and not applied:
        raise InvalidArguments("--result goes with --applied.")
    try:
        value = None if result is None else loads(result)
    except (ValueError, RecursionError):
        raise InvalidArguments("""--result must be JSON, such as '{"id": 7}'.""") from None
    run = get_app(ctx).get(id).resolve(effect, applied=applied, by=person(by), result=value)
    _report(run, json)
    if not json and run.status == "needs_review":
        say(f"Once no effect is in doubt, go on with: tenure recover {run.id} resume")


@with_filters
def rerun(
    ctx: typer.Context,
    filters: FilterOptions,
    id: OptionalId = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from its checkpoints.")] = False,
    by: By = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Start a new run like an ended one, and print its id."""
    _require_id_or_filters(id, filters)
    options: dict[str, Any] = {"by": person(by), "resume": resume}
    if id is None:
        return _in_bulk(ctx, filters, lambda runs: runs.rerun(**options), yes, json)
    run = get_app(ctx).get(id).rerun(**options)
    return print_json(run) if json else say(run.id)


@with_filters
def wake(
    ctx: typer.Context,
    filters: FilterOptions,
    id: OptionalId = None,
    by: By = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Make a delayed run due now, or end its wait for a time."""
    _require_id_or_filters(id, filters)
    if id is None:
        return _in_bulk(ctx, filters, lambda runs: runs.wake(by=person(by)), yes, json)
    return _report(get_app(ctx).get(id).wake(by=person(by)), json)


@with_filters
def erase(
    ctx: typer.Context,
    filters: FilterOptions,
    id: OptionalId = None,
    by: By = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Delete an ended run and its descendants for good."""
    _require_id_or_filters(id, filters)
    if id is None:
        advice = (
            "Some runs were not erased: they or their parents are active, or a hook failed. "
            "`tenure runs` with the same filters lists them. Cancel them, and erase again."
        )
        return _in_bulk(ctx, filters, lambda runs: runs.erase(by=person(by)), yes, json, advice)
    get_app(ctx).get(id).erase(by=person(by))
    return print_json({"done": 1, "skipped": 0}) if json else say(f"Run {id} is erased.")


def signal(
    ctx: typer.Context,
    id: RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name that the job waits for.")],
    value: Annotated[str, typer.Argument(metavar="[VALUE]", help="JSON, or else text.")] = "true",
    by: By = None,
    json: Json = False,
) -> None:
    """Send a run the signal that it waits for, or will."""
    _report(get_app(ctx).get(id).signal(name, _json_or_text(value), by=person(by)), json)


def send(
    ctx: typer.Context,
    id: RunId,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="JSON, or else text.")],
    by: By = None,
    json: Json = False,
) -> None:
    """Send a run a message, which it receives after those that it has."""
    _report(get_app(ctx).get(id).send(_json_or_text(value), by=person(by)), json)


def _require_id_or_filters(id: str | None, filters: FilterOptions) -> None:
    filtered = any(value is not None for value in filters.values())
    if id is None and not filtered:
        raise InvalidArguments("Give a run's id, or at least one filter such as --job or --status.")
    if id is not None and filtered:
        raise InvalidArguments("Give a run's id or filters, not both.")


def _in_bulk(
    ctx: typer.Context,
    filters: FilterOptions,
    action: Callable[[Selection], BulkResult],
    yes: bool,
    json: bool,
    if_skipped: str | None = None,
) -> None:
    """Does the action to the runs that the filters choose, after asking.

    With `if_skipped`, the command prints that text and fails if any run was skipped.
    """
    selection = get_app(ctx).select(**filters)
    count, before = selection.count(), format_before(selection.before)
    # Printed first, since a command that is killed has no later chance.
    warn(
        f"Selected {counted(count, 'run')}. If this is cut short, repeat it with --before {before}"
    )
    if count and not yes:
        _confirm(f"{str(ctx.info_name).capitalize()} {'it' if count == 1 else 'them'}?")
    result = action(selection)
    if json:
        print_json(asdict(result) | {"before": before})
    else:
        say(f"Done: {result.done:,}. Skipped: {result.skipped:,}.")
    if result.skipped and if_skipped:
        warn(if_skipped)
        raise typer.Exit(FAILED)


def _confirm(question: str) -> None:
    # On stderr, so that stdout holds nothing but the result.
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        warn("Nothing was done. To go ahead without being asked, add --yes.")
        raise typer.Exit(FAILED)


def _json_or_text(value: str) -> Any:
    try:
        return loads(value)
    except (ValueError, RecursionError):
        # Sent as text, these would count as a yes, and what is sent cannot be taken back.
        if value.lower() in ("false", "null", "none") or value.lstrip()[:1] in ("{", "[", '"'):
            raise InvalidArguments(
                """VALUE looks like JSON and is not. Write false, null or '{"ok": true}'."""
            ) from None
        return value


def _report(run: Run[Any], json: bool) -> None:
    return print_json(run) if json else say(f"Run {run.id}: {run.status}")
