"""The options that choose runs, which `runs` and the bulk actions share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tenure._api.run_json import parse_before, parse_time
from tenure._runs.reading.filters import FilterOptions


def _filters(
    job: Annotated[str | None, typer.Option(help="Only this job's runs.")] = None,
    status: Annotated[list[str] | None, typer.Option(help="Only this status. Repeatable.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's runs.")] = None,
    key: Annotated[str | None, typer.Option(help="Only runs with this key.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only with this tag. Repeatable.")] = None,
    queue: Annotated[str | None, typer.Option(help="Only this queue's runs.")] = None,
    reason: Annotated[str | None, typer.Option(help="Only this reason, such as error.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="ID", help="Only its children.")] = None,
    was_rerun: Annotated[
        bool | None, typer.Option("--was-rerun/--not-rerun", help="Whether it has been rerun.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Created at this ISO 8601 time or later.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="ID|TIME", help="Older than this run or time.")
    ] = None,
) -> FilterOptions:
    return {
        "job": job,
        "status": status or None,
        "owner": owner,
        "key": key,
        "tags": tag or None,
        "queue": queue,
        "reason": reason,
        "parent": parent,
        "was_rerun": was_rerun,
        "since": None if since is None else parse_time(since, "--since"),
        "before": None if before is None else parse_before(before, "--before"),
    }


_OPTIONS = inspect.signature(_filters, eval_str=True).parameters


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer one option for each filter in place of the command's parameter `filters`."""
    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "filters"]
    parameters += [option.replace(kind=option.KEYWORD_ONLY) for option in _OPTIONS.values()]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        filters = _filters(**{name: given.pop(name) for name in _OPTIONS})
        command(filters=filters, **given)

    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
