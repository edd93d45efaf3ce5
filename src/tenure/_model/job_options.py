"""What `@app.job` says about a job, checked once, when it is declared."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import re
import string
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypedDict, get_args

from tenure._model.cron import CronExpression
from tenure._model.hidden_runs import HIDDEN_PREFIX, Kind, is_hidden
from tenure._model.limits import Limit, own_limits
from tenure._model.limits import Template as Template
from tenure._model.reports import Keep
from tenure._model.retry import Backoff, RetryOn, checked_retry_on
from tenure._model.states import FOLLOWING, IfRunning, OnInterrupt
from tenure._model.values.arguments import Arguments, Results, signature_of
from tenure._util import units
from tenure._util.text import KEY_LIMIT, checked, digest
from tenure._util.units import Duration, invalid, seconds, whole
from tenure.errors import InvalidArguments


def is_async(function: Callable[..., Any]) -> bool | None:
    """Whether the job is async, or `None` if only calling it can tell.

    A plain decorator around an `async def` may pass the coroutine on, or run it on an event loop of
    its own. An annotation on the job's context settles the question in advance.
    """
    if _makes_coroutine(function):
        return True
    inner = inspect.unwrap(function, stop=_makes_coroutine)
    if not _makes_coroutine(inner):
        return False
    annotations = [each.annotation for each in signature_of(inner).parameters.values()]
    # By name, since a module may import the class for type checking only.
    name = str(getattr(annotations[0], "__name__", annotations[0])) if annotations else ""
    return {"AsyncContext": True, "Context": False}.get(name.rpartition(".")[2])


def _makes_coroutine(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


PRIORITY_LIMIT = 1_000_000_000


class JobOptions(TypedDict, total=False):
    name: str
    aliases: Iterable[str]
    renamed: Mapping[str, str]
    queue: str
    priority: int
    key: Template | None
    if_running: IfRunning
    debounce: Duration | None
    budget: Duration | None
    grace: Duration
    retries: int
    backoff: Backoff
    retry_on: RetryOn | None
    on_interrupt: OnInterrupt
    concurrency: int | None
    partition: Template | None
    rate: str | None
    limits: Iterable[Limit]
    memory: int | str | None
    max_pending: int | None
    keep: Keep
    cron: str | None
    timezone: str
    isolate: bool


class Declaration:
    def __init__(
        self, function: Callable[..., Any], options: JobOptions, kind: Kind = "job"
    ) -> None:
        if unknown := options.keys() - JobOptions.__annotations__.keys():
            raise TypeError(f"A job has no option {min(unknown)!r}.")
        self.function = function
        self.kind = kind
        self.name = checked(options.get("name") or function.__name__, "A job's name")
        aliases = options.get("aliases", ())
        aliases = [aliases] if isinstance(aliases, str) else aliases
        self.names = (self.name, *(checked(alias, "An alias") for alias in aliases))
        self.renamed = _checked_renames(options.get("renamed", {}))
        self.source = _source_digest(function)
        self.arguments = Arguments(function, self.name)
        self.results = Results(function)
        known_async = is_async(function)
        self.is_async = known_async is not False
        self.may_run_own_loop = known_async is None
        self.queue = checked(options.get("queue", "default"), "queue")
        self.priority = checked_priority(options.get("priority", 0))
        self.key = options.get("key")
        self.debounce = _unless_none(options.get("debounce"), seconds, "debounce")
        self.if_running = checked_if_running(options.get("if_running"), bool(self.debounce))
        self.partition = options.get("partition")
        self.budget = _unless_none(options.get("budget"), seconds, "budget", positive=True)
        self.grace = seconds(options.get("grace", 10), "grace")
        self.retries = whole(options.get("retries", 0), "retries", 0)
        self.backoff = options.get("backoff", 1)
        self.retry_on = _unless_none(options.get("retry_on"), checked_retry_on)
        if self.retry_on is not None and "retries" not in options:
            raise self._error("has `retry_on`, which needs `retries`")
        self.on_interrupt = options.get("on_interrupt", "review")
        self.limits = self._limits(options)
        self.memory = _unless_none(options.get("memory"), units.size, "memory")
        self.max_pending = _unless_none(options.get("max_pending"), whole, "max_pending", 1)
        self.keep = options.get("keep", Keep())
        self.isolate = options.get("isolate", True)
        self.schedule = _unless_none(options.get("cron"), self._schedule, options)
        self.published_hooks: int | None = None
        """For a job that is started by name, the hooks that its workers' app declares."""
        self._check()

    def _limits(self, options: JobOptions) -> tuple[Limit, ...]:
        """The job's own limits, and then those that it names. Their `per` becomes its partition."""
        given = options.get("limits", ())
        named = list(given) if isinstance(given, Iterable) else [given]
        if not all(isinstance(limit, Limit) for limit in named):
            raise invalid("limits", given, "a list of what `app.limit` returned")
        own = own_limits(self.name, options.get("rate"), options.get("concurrency"), self.partition)
        for limit in named:
            if limit.per is None:
                continue
            if self.partition not in (None, limit.per):
                raise self._error(
                    f"has the partition {self.partition!r}, and its limit {limit.name!r} counts "
                    f"per {limit.per!r}. A job's `partition` and each `per` must be one template"
                )
            if not callable(limit.per):
                self._check_template("per", limit.per)
            self.partition = limit.per
        return (*own, *dict.fromkeys(named))

    def _schedule(self, cron: str, options: JobOptions) -> CronExpression:
        if "on_interrupt" not in options:
            raise self._error("has `cron`, so it must say what happens `on_interrupt`")
        for name, parameter in self.arguments.parameters.items():
            spread = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is parameter.empty and not spread:
                raise self._error(f"has `cron`, so its parameter `{name}` needs a default")
        try:
            return CronExpression(cron, options.get("timezone", "UTC"))
        except ValueError as error:
            raise InvalidArguments(f"Job {self.name}: {error}") from None

    def _check(self) -> None:
        if any(is_hidden(name) for name in self.names):
            raise self._error(f"has a name that starts with {HIDDEN_PREFIX!r}, which is reserved")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise self._error("is a generator, so calling it would do nothing")
        if self.on_interrupt not in get_args(OnInterrupt):
            raise invalid("on_interrupt", self.on_interrupt, '"resume", "review" or "fail"')
        if not isinstance(self.keep, Keep):
            raise invalid("keep", self.keep, "a tenure.Keep")
        if not callable(self.backoff):
            seconds(self.backoff, "backoff")
        if self.schedule is not None and self.if_running != "refuse" and self.key is None:
            raise self._error("has `cron` and `if_running` or `debounce`, which need a `key`")
        if self.memory is not None and not self.isolate:
            raise self._error("has `memory`, which can be measured only with isolate=True")
        for option, template in (("key", self.key), ("partition", self.partition)):
            if template is not None and not callable(template):
                self._check_template(option, checked(template, option, KEY_LIMIT))

    def _check_template(self, option: str, template: str) -> None:
        try:
            fields = placeholders(template)
        except ValueError as error:
            raise self._error(f"has a `{option}` that is not a template: {error}") from None
        for field in fields:
            if re.split(r"[.\[]", field)[0] not in self.arguments.parameters:
                raise self._error(f"has no parameter for {{{field}}} in its `{option}`")

    def render(self, option: str, template: Template, values: dict[str, Any], stored: str) -> str:
        """The key or the partition of a run with these arguments."""
        values = self.arguments.with_defaults(values)
        if "\t" in stored and not callable(template):
            # Format an argument that has no annotation from its plain JSON, so that the key equals
            # those that are already stored. The tab means that some argument has a type note.
            with contextlib.suppress(LookupError, AttributeError, TypeError, ValueError):
                text = template.format_map(values | self.arguments.untyped(stored))
                return checked(text, f"The {option}", KEY_LIMIT)
        try:
            if callable(template):
                text = template(**_arguments_for(template, values))
            else:
                text = template.format_map(values)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise self._error(
                f"cannot make its `{option}` of these arguments: {error!r}"
            ) from error
        return checked(text, f"The {option}", KEY_LIMIT)

    def _error(self, problem: str) -> InvalidArguments:
        return InvalidArguments(f"Job {self.name} {problem}.")


def placeholders(template: str) -> list[str]:
    """The names in a template's braces, such as `shop` or `order.id`."""
    return [part[1] for part in string.Formatter().parse(template) if part[1] is not None]


def checked_defaults(defaults: JobOptions | None) -> JobOptions:
    """The options of `App(defaults=…)`. Their values are checked with each job."""
    if not isinstance(defaults, Mapping | None):
        raise invalid("defaults", defaults, 'a dict of job options, such as {"budget": 600}')
    for name in defaults or ():
        if name not in JobOptions.__annotations__:
            raise InvalidArguments(f"`defaults` has {name!r}, which is no option of a job.")
        if name in ("name", "aliases"):
            raise InvalidArguments(f"`defaults` has {name!r}, which can be only one job's.")
    return JobOptions(**defaults or {})


def checked_priority(priority: int) -> int:
    return whole(priority, "priority", -PRIORITY_LIMIT, PRIORITY_LIMIT)


def checked_if_running(value: IfRunning | None, debounced: bool) -> IfRunning:
    if value is None:
        return "follow" if debounced else "refuse"
    if value not in get_args(IfRunning):
        raise invalid("if_running", value, '"refuse", "join", "follow", "replace" or "queue"')
    if debounced and value not in FOLLOWING:
        raise invalid("With `debounce`, if_running", value, '"follow" or "replace"')
    return value


def _checked_renames(renames: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(renames, Mapping):
        raise invalid("renamed", renames, 'a dict from old names to new, as in {"charge": "pay"}')
    for name in (*renames, *renames.values()):
        checked(name, "A name in `renamed`", KEY_LIMIT)
    for old in renames:
        name = old
        for _ in renames:
            if (name := renames.get(name, name)) == old:
                raise InvalidArguments(f"`renamed` leads from {old!r:.200} back to the same name.")
    return dict(renames)


def _source_digest(function: Callable[..., Any]) -> str | None:
    """A digest of the function's module. It is taken now, since a deploy may replace the file."""
    try:
        code = inspect.unwrap(function).__code__
        file = _file_digest(code.co_filename, os.stat(code.co_filename).st_mtime_ns)
    except (AttributeError, OSError):
        return None
    return digest(file, str(code.co_firstlineno))


@cache
def _file_digest(path: str, changed_at: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()


def _unless_none(value: Any, parse: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return None if value is None else parse(value, *args, **kwargs)


def _arguments_for(function: Callable[..., str], values: dict[str, Any]) -> dict[str, Any]:
    """A key function may name only the arguments that it needs."""
    parameters = signature_of(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return values
    return {name: value for name, value in values.items() if name in parameters}
