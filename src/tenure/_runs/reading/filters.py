"""Which runs a list or a selection is about: the filters as callers give them, and as checked."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol, TypedDict, cast

from tenure._model.ids import ID_PATTERN
from tenure._model.labels import checked_tags
from tenure._model.states import REASONS, Status
from tenure._runs.registry import Registry
from tenure._util.text import KEY_LIMIT, checked
from tenure._util.units import invalid, stamp


class _Named(Protocol):
    """A job."""

    @property
    def name(self) -> str: ...


class _Identified(Protocol):
    """A run."""

    @property
    def id(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A run must pass all of them. Times are microseconds."""

    jobs: tuple[str, ...] | None = None
    """A job's name and aliases."""
    statuses: tuple[Status, ...] | None = None
    owner: str | None = None
    key: str | None = None
    tags: tuple[str, ...] = ()
    queue: str | None = None
    reason: str | None = None
    parent: str | None = None
    was_rerun: bool | None = None
    since: int | None = None
    before_time: int | None = None
    before_id: str | None = None
    done_since: int | None = None
    """Not a filter. With `before_id`, it is when the bulk action that continues there began."""


class FilterOptions(TypedDict, total=False):
    job: str | _Named | None
    status: str | Iterable[str] | None
    owner: str | None
    key: str | None
    tags: str | Iterable[str] | None
    queue: str | None
    reason: str | None
    parent: _Identified | str | None
    since: datetime | None
    was_rerun: bool | None
    before: _Identified | str | datetime | None


def parse_filters(registry: Registry, options: FilterOptions) -> Filters:
    if unknown := options.keys() - FilterOptions.__annotations__.keys():
        # Ignoring a mistyped filter would widen a bulk action.
        raise TypeError(f"Runs have no filter {min(unknown)!r}.")
    since, before, was_rerun = options.get("since"), options.get("before"), options.get("was_rerun")
    if not isinstance(was_rerun, bool | None):
        raise invalid("was_rerun", was_rerun, "True or False")
    key = options.get("key")
    return replace(
        _before(before),
        jobs=job_names(registry, options.get("job")),
        statuses=_statuses(options.get("status")),
        owner=_text(options.get("owner"), "owner"),
        key=None if key is None else checked(key, "key", KEY_LIMIT),
        tags=tuple(checked_tags(_one_or_many(options.get("tags"), "tags"))),
        queue=_text(options.get("queue"), "queue"),
        reason=checked_reason(options.get("reason")),
        parent=_run_id(options.get("parent"), "parent"),
        was_rerun=was_rerun,
        since=None if since is None else stamp(since, "since"),
    )


def job_names(registry: Registry, job: str | _Named | None) -> tuple[str, ...] | None:
    """The names under which the job may be stored."""
    if job is None:
        return None
    name = checked(cast(str, getattr(job, "name", job)), "job")
    return registry.declared[name].names if name in registry.declared else (name,)


def checked_reason(reason: str | None) -> str | None:
    if reason is not None and reason not in REASONS:
        raise invalid("reason", reason, f"one of {', '.join(REASONS)}")
    return reason


def _before(before: _Identified | str | datetime | None) -> Filters:
    if isinstance(before, datetime):
        return Filters(before_time=stamp(before, "before"))
    if (text := _run_id(before, "before")) is None:
        return Filters()
    # Compared with ids, text such as "yesterday" would let every run pass.
    if not (found := re.fullmatch(rf"({ID_PATTERN})(?:\.([0-9]{{1,18}}))?", text)):
        raise invalid("before", text, "a run's id or a time")
    return Filters(before_id=found[1], done_since=int(found[2]) if found[2] else None)


def position_after(run_id: str, done_since: int) -> str:
    """A value of `before` that continues after a run, and keeps the time when the action began."""
    return f"{run_id}.{done_since}"


def _statuses(status: str | Iterable[str] | None) -> tuple[Status, ...] | None:
    if status is None:
        return None
    try:
        return tuple(Status(name) for name in _one_or_many(status, "status"))
    except ValueError:
        raise invalid("status", status, f"one of {', '.join(Status)}") from None


def _one_or_many(value: str | Iterable[str] | None, name: str) -> Iterable[str]:
    if value is None:
        return ()
    if not isinstance(value, Iterable):
        raise invalid(name, value, "a string or a list of strings")
    return [value] if isinstance(value, str) else value


def _text(value: str | None, name: str) -> str | None:
    return None if value is None else checked(value, name)


def _run_id(run: _Identified | str | None, name: str) -> str | None:
    return _text(cast(str | None, getattr(run, "id", run)), name)
