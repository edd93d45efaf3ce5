"""The options of `Job.using`, as one table: how each is checked, stored and passed on.

A new option that a run stores needs a keyword in `Job.using`, a line in `StartOptions` and in
`OPTIONS` here, and a column in `RunRow`. Starts, reruns, children and schedules follow the table.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, TypedDict, cast

from tenure._model import labels
from tenure._model.job_options import Declaration, checked_if_running, checked_priority
from tenure._model.start_request import Permissions
from tenure._model.states import FOLLOWING, IfRunning
from tenure._util.text import KEY_LIMIT, checked
from tenure._util.units import Duration, invalid, micros, seconds, showable_stamp, stamp
from tenure.errors import InvalidArguments

TimeLimit = tuple[Literal["at", "in"], int]
"""An instant, or a duration from the run's creation."""


class StartOptions(TypedDict, total=False):
    """What `Job.using` was given, checked. Times and durations are microseconds."""

    owner: str
    key: str
    if_running: IfRunning
    debounce: int
    queue: str
    priority: int
    delay: int
    at: int
    budget: int
    deadline: TimeLimit
    start_by: TimeLimit
    meta: dict[str, Any]
    tags: list[str]
    request_id: str
    connection: object
    may: Permissions
    """Set by the web layer, for a caller who may not read or cancel every run of a busy key."""


class Option(NamedTuple):
    check: Callable[[Any, str], Any]
    """Takes the user's value and the option's name. Returns the value for `StartOptions`."""
    column: str | None = None
    """The column of `runs` that holds it. Without one, `starting/requests.py` applies it."""
    default: Callable[[Declaration], Any] = lambda job: None
    """What the job declares for it."""
    to_column: Callable[[Any], Any] = lambda value: value
    from_column: Callable[[Any], Any] = lambda value: value
    copied_by_rerun: bool = False
    inherited_by_child: bool = False
    """Unless the child's own `using` gives it."""
    kept_by_schedule: bool = True


def _long_text(value: str, name: str) -> str:
    return checked(value, name, KEY_LIMIT)


def _duration(value: Duration, name: str) -> int:
    return micros(seconds(value, name))


def _positive_duration(value: Duration, name: str) -> int:
    return micros(seconds(value, name, positive=True))


def _time_limit(value: datetime | Duration, name: str) -> TimeLimit:
    if isinstance(value, datetime):
        return "at", stamp(value, name)
    if not isinstance(value, int | float | timedelta):
        expected = "a datetime with a time zone, a number of seconds or a timedelta"
        raise invalid(name, value, expected)
    return "in", _positive_duration(value, name)


def _instant_of(limit: TimeLimit) -> int | None:
    """`None` for a duration, which has no instant until the run is created. See `durations`."""
    return limit[1] if limit[0] == "at" else None


OPTIONS: dict[str, Option] = {
    "owner": Option(checked, "owner", copied_by_rerun=True, inherited_by_child=True),
    "queue": Option(checked, "queue", default=lambda job: job.queue, copied_by_rerun=True),
    "priority": Option(
        lambda value, _: checked_priority(value),
        "rank",
        default=lambda job: job.priority,
        to_column=operator.neg,
        from_column=operator.neg,
        copied_by_rerun=True,
    ),
    "budget": Option(
        _positive_duration,
        "budget",
        default=lambda job: None if job.budget is None else micros(job.budget),
        copied_by_rerun=True,
    ),
    "deadline": Option(
        _time_limit,
        "deadline_at",
        to_column=_instant_of,
        from_column=lambda instant: ("at", instant),
        inherited_by_child=True,
    ),
    "start_by": Option(_time_limit, "start_by", to_column=_instant_of),
    # These can differ between the runs of one start, or decide how the runs are recorded. A rerun
    # keeps the key and `if_running`. A rerun and a child both begin with the meta and the tags.
    "key": Option(_long_text),
    "if_running": Option(lambda value, _: checked_if_running(value, debounced=False)),
    "debounce": Option(_duration),
    "meta": Option(lambda value, _: labels.checked_meta(value)),
    "tags": Option(lambda value, _: labels.checked_tags(value)),
    "delay": Option(_duration, kept_by_schedule=False),
    "at": Option(showable_stamp, kept_by_schedule=False),
    "request_id": Option(_long_text, kept_by_schedule=False),
    "connection": Option(lambda value, _: value, kept_by_schedule=False),
}

_STORED = [(name, option.column, option) for name, option in OPTIONS.items() if option.column]
_TIME_LIMITS = [(name, column) for name, column, option in _STORED if option.check is _time_limit]

RERUN_COLUMNS = tuple(column for _, column, option in _STORED if option.copied_by_rerun)
CHILD_COLUMNS = tuple(column for _, column, option in _STORED if option.inherited_by_child)


def updated(
    job: Callable[[], Declaration], options: StartOptions, given: Mapping[str, Any]
) -> StartOptions:
    """`options`, overridden by the arguments of `using` in `given` that are not `None`."""
    new = {
        name: option.check(given[name], name)
        for name, option in OPTIONS.items()
        if given[name] is not None
    }
    timed = "delay" in new or "at" in new
    if "delay" in new and "at" in new:
        raise InvalidArguments("Give `delay` or `at`, not both.")
    if new.get("debounce") and timed:
        raise InvalidArguments("Give `debounce`, or else `delay` or `at`: each says when to begin.")
    merged = {**options, **new}
    if timed or new.get("debounce"):
        for name in {"delay", "at"} - new.keys():
            merged.pop(name, None)
    if new.get("debounce"):
        checked_if_running(new.get("if_running"), debounced=True)
        if (merged.get("if_running") or job().if_running) not in FOLLOWING:
            merged["if_running"] = "follow"
    return cast(StartOptions, merged)


def columns(job: Declaration, options: StartOptions) -> dict[str, Any]:
    """The value of each stored option's column."""
    found = {}
    for name, column, option in _STORED:
        value = options.get(name, option.default(job))
        found[column] = None if value is None else option.to_column(value)
    return found


def durations(options: Mapping[str, Any]) -> dict[str, int]:
    """By column, the time limits that count from the run's creation."""
    given = [(column, options[name]) for name, column in _TIME_LIMITS if name in options]
    return {column: value for column, (kind, value) in given if kind == "in"}


def for_child(parent: object) -> StartOptions:
    """What a child inherits from `parent`, a row with the `CHILD_COLUMNS`."""
    inherited = {
        name: option.from_column(value)
        for name, column, option in _STORED
        if option.inherited_by_child and (value := getattr(parent, column)) is not None
    }
    return cast(StartOptions, inherited)


def for_schedule(options: StartOptions) -> dict[str, Any]:
    """What a schedule keeps for its ticks. Refuses an option that could suit only one run."""
    kept: dict[str, Any] = {name: value for name, value in options.items() if name in OPTIONS}
    kept.pop("connection", None)  # It is for saving the schedule.
    for name, value in kept.items():
        is_instant = OPTIONS[name].check is _time_limit and value[0] == "at"
        if is_instant or not OPTIONS[name].kept_by_schedule:
            way_out = "Give a duration." if is_instant else "Leave it out of `using`."
            raise InvalidArguments(f"`{name}` suits one run, and not a schedule. {way_out}")
    return kept
