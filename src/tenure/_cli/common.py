"""What commands share: the app, common options, safe output and exit statuses.

A command raises Tenure's errors and `main` reports them. Whatever may hold a user's text is
printed through this module.
"""

from __future__ import annotations

import contextlib
import functools
import getpass
import inspect
import json
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import typer

from tenure import errors
from tenure._api import loading
from tenure._api.app import App
from tenure._api.job import Job
from tenure._api.loading import load_app
from tenure._api.run_json import as_json, parse_before, parse_time
from tenure._runs.reading.filters import FilterOptions
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.starter import declaration_of
from tenure._util.text import masked

FAILED, USAGE, UNAVAILABLE, BUSY = 1, 2, 69, 75

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id.")]
JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")]
Pairs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME=VALUE]...", help="Text where the parameter takes that, and otherwise JSON."
    ),
]
By = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", help="Who decides. Defaults to your login name."),
]

# Controls, line and paragraph breaks, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


@dataclass
class Target:
    name: str | None = None
    """What `-A` gave."""
    app: App | None = None
    own_process: bool = False
    """Whether this process is the `tenure` program itself, and not, say, `manage.py`."""


def get_app(ctx: typer.Context) -> App:
    """The app that `-A` names, or else one with no jobs on `$TENURE_DATABASE_URL`."""
    target: Target = ctx.obj
    if target.app is None:
        target.app = App() if target.name is None else _load(target.name)
        runtime_of(target.app).uses_published_jobs = target.name is None
        ctx.call_on_close(target.app.close)
    return target.app


def require_target(ctx: typer.Context) -> str:
    """What `-A` gave, for a command that needs the jobs themselves."""
    target: Target = ctx.obj
    if target.name is None:
        command = ctx.command_path.removeprefix(ctx.find_root().command_path).strip()
        raise errors.InvalidArguments(
            f"This command needs your app: tenure -A app.py {command}, or set TENURE_APP."
        )
    return target.name


def get_job(ctx: typer.Context, name: str) -> Job[..., Any]:
    """The app's job of that name or, without `-A`, one that a worker has published."""
    app = get_app(ctx)
    if (job := loading.find(app, name)) is None:
        known = ", ".join(sorted(each.name for each in loading.all_jobs(app))) or "none"
        if ctx.obj.name is None:
            raise errors.NotFound(
                f"No worker has published a job {name!r:.200}. The published jobs: {known}. "
                "To use your app's own: tenure -A app.py, or set TENURE_APP."
            )
        raise errors.NotFound(f"There is no job {name!r:.200}. This app has: {known}.")
    return job


def parse_arguments(job: Job[..., Any], pairs: list[str] | None) -> dict[str, Any]:
    texts: dict[str, str] = {}
    for place, pair in enumerate(pairs or (), 1):
        name, equals, text = pair.partition("=")
        if not equals or not name:
            takes = ", ".join(declaration_of(job).arguments.parameters) or "no arguments"
            raise errors.InvalidArguments(
                f"Argument {place} is not NAME=VALUE. {job.name} takes {takes}."
            )
        if name in texts:
            raise errors.InvalidArguments(f"The argument {name!r:.200} is given twice.")
        texts[name] = text
    return loading.arguments_from_text(job, texts)


def _load(name: str) -> App:
    try:
        # What the app prints as it is imported must not end up in an id or in JSON.
        with contextlib.redirect_stdout(sys.stderr):
            return load_app(name)
    except errors.TenureError:
        raise
    except Exception as error:
        # The fault is in the user's code, so show the trace without Tenure's own frames.
        trace = traceback.TracebackException.from_exception(error)
        while trace.stack and _is_loader(trace.stack[0].filename):
            del trace.stack[0]
        for line in masked("".join(trace.format())).splitlines():
            warn(line)
        raise errors.InvalidArguments(f"{name} could not be imported.") from None


def _is_loader(filename: str) -> bool:
    return filename.startswith(os.path.dirname(errors.__file__) + os.sep) or "importlib" in filename


def person(by: str | None) -> str:
    if by is not None:
        return by
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def add_group(cli: typer.Typer, name: str, help: str, **commands: Callable[..., None]) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command_name, command in commands.items():
        group.command(command_name)(command)
    cli.add_typer(group, name=name, help=help)


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Within the block, each of these signals calls `handler` with its number."""
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def exit_status(error: errors.TenureError) -> int:
    if isinstance(error, errors.AlreadyRunning | errors.Busy | errors.QueueFull):
        return BUSY
    if isinstance(error, errors.DatabaseUnavailable | errors.NotAccepted | errors.Unconfirmed):
        return UNAVAILABLE
    if isinstance(error, errors.InvalidArguments | errors.NotFound | errors.InvalidTransition):
        return USAGE
    return FAILED


def safe(value: object) -> str:
    """One line in which nothing can steer a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def say(text: object = "") -> None:
    print(safe(text), flush=True)


def warn(text: object) -> None:
    print(safe(text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    """One line of ASCII. Runs, events and times may be anywhere in `value`."""
    print(json.dumps(value, default=as_json), flush=True)


def print_result(
    stored: str, *, indent: int | None = None, write: Callable[[str], None] = say
) -> None:
    """Prints JSON for a person: accents stay, and only unsafe characters are escaped."""
    for line in json.dumps(json.loads(stored), indent=indent, ensure_ascii=False).split("\n"):
        write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    """Each row maps the headers to its cells."""
    if listed := list(rows):
        print_columns([listed[0].keys(), *(row.values() for row in listed)])


def print_columns(rows: Iterable[Iterable[object]]) -> None:
    """Aligned columns that are never wrapped or cut, so that they can be copied and piped."""
    from rich.cells import cell_len

    lines = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, strict=True)
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    return "-" if value is None else safe(value)


# The options that choose runs, which `runs` and the bulk actions share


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
