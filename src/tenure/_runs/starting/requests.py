"""Building the request that records runs. Each run of a user's job passes through `build`."""

from __future__ import annotations

import contextlib
import copy
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from tenure._model import labels, start_options
from tenure._model.ids import lineage_of, new_ids
from tenure._model.start_options import StartOptions
from tenure._model.start_request import (
    Cause,
    Start,
    StartRequest,
    key_columns,
    lane_of,
    retention,
)
from tenure._model.states import FOLLOWING
from tenure._model.values import codec
from tenure._model.values.stored_json import compact
from tenure._runs import tracing
from tenure._runs.registry import Registry
from tenure._util.text import digest
from tenure._util.units import micros
from tenure.errors import AlreadyRunning, InvalidArguments

if TYPE_CHECKING:
    from tenure._model.job_options import Declaration
    from tenure._runs.rows import RunRow


Call = tuple[tuple[Any, ...], Mapping[str, Any]] | str
"""The positional and keyword arguments of one run, or the JSON that a schedule has stored."""

_SETTINGS = (
    *("job", "lane", "on_interrupt", "hooks", *start_options.RERUN_COLUMNS),
    *("keep_status", "keep_result", "keep_diagnostics", "keep_shortest"),
)
"""The columns that say where and how a run is worked. A rerun copies them."""


class Origin(NamedTuple):
    """The stored columns of the run from which a child or a rerun inherits."""

    meta: str | None
    tags: str | None
    context: str | None = None


def build(
    registry: Registry,
    job: Declaration | None,
    cause: Cause,
    shared: dict[str, Any],
    items: list[dict[str, Any]],
    options: StartOptions,
    origin: Origin | None = None,
) -> StartRequest:
    """The request for runs with these columns: `shared` by all, and each one's own in `items`."""
    for item, run_id in zip(items, new_ids(len(items)), strict=True):
        item["id"] = run_id
    if registry.on_start or origin or "meta" in options or "tags" in options:
        _add_meta_and_tags(registry, job, cause, shared, items, options, origin)
    request = StartRequest(shared, items, options.get("delay", 0), options.get("at"))
    request.durations = start_options.durations(options)
    if job and cause != "rerun":  # an operator's rerun is never turned away for the backlog
        request.max_pending, request.names = job.max_pending, job.names
    _choose_if_running(request, job, cause, options)
    if job and (request_id := options.get("request_id")) is not None:
        _add_request_keys(request, job, request_id)
    return request


def for_calls(
    registry: Registry,
    cause: Cause,
    job: Declaration,
    shared: dict[str, Any],
    options: StartOptions,
    calls: Sequence[Call],
    origin: Origin | None = None,
) -> StartRequest:
    """One run for each call. `shared` comes from `shared_columns`, and is left unchanged."""
    key = options.get("key")
    items = []
    for call in calls:
        values, text = checked_call(job, call)
        item = {"args": text}
        if key is not None:
            item |= key_columns(key)
        elif job.key is not None:
            item |= key_columns(job.render("key", job.key, values, text))
        if job.partition is not None:
            item["partition_key"] = digest(job.render("partition", job.partition, values, text))
        items.append(item)
    trace = tracing.carried() or (origin.context if origin else None)
    hooks = registry.hooks.bits_of(job.name) if job.published_hooks is None else job.published_hooks
    shared = shared | {"hooks": hooks, "context": trace}
    return build(registry, job, cause, shared, items, options, origin)


def checked_call(job: Declaration, call: Call) -> tuple[dict[str, Any], str]:
    """The values as the job will get them, and their stored text, which is not converted again."""
    return (job.arguments.load(call), call) if isinstance(call, str) else job.arguments.check(*call)


def for_rerun(
    registry: Registry, old: RunRow, args: str, meta: str | None, *, resume: bool
) -> StartRequest:
    """A run like the row `old`. It needs no declaration: an operator may not have the code."""
    shared = {name: getattr(old, name) for name in (*_SETTINGS, "kind", "partition_key")}
    shared["rerun_of"] = old.id
    if resume:
        shared |= {"lineage": lineage_of(old.id, old.lineage), "counts": old.counts}
    item = {"args": args, **(key_columns(old.key) if old.key else {})}
    options: StartOptions = {}
    if old.if_running is not None:
        options["if_running"] = old.if_running
    job = registry.declared.get(old.job)
    return build(registry, job, "rerun", shared, [item], options, Origin(meta, old.tags))


def shared_columns(job: Declaration, options: StartOptions) -> dict[str, Any]:
    """The columns that are the same for every start of the job with these options."""
    columns = start_options.columns(job, options)
    return {
        "job": job.name,
        "lane": lane_of(job.name, columns["queue"]),
        "on_interrupt": job.on_interrupt,
        **retention(job.keep),
        **columns,
    }


def _add_meta_and_tags(
    registry: Registry,
    job: Declaration | None,
    cause: Cause,
    shared: dict[str, Any],
    items: list[dict[str, Any]],
    options: StartOptions,
    origin: Origin | None,
) -> None:
    """Takes the origin's meta and tags, adds those of `using`, and lets `on_start` change them."""
    origin = origin or Origin(None, None)
    meta = labels.meta_of(origin.meta) | options.get("meta", {})
    tags = {*labels.tags_of(origin.tags), *options.get("tags", ())}

    def columns(meta: Mapping[str, Any], tags: Iterable[str]) -> tuple[str | None, str | None]:
        names = labels.checked_tags(tags)
        return labels.stored_meta(labels.checked_meta(meta)), compact(names) if names else None

    if registry.on_start:
        name = job.name if job else shared["job"]
        found = []
        for item in items:
            args = MappingProxyType(_values(job, item["args"]))
            start = Start(
                item["id"], name, args, shared["owner"], cause, copy.deepcopy(meta), set(tags)
            )
            for hook in registry.on_start:
                hook(start)
            found.append(columns(start.meta, start.tags))
    else:
        found = [columns(meta, tags)]
    for column, empty, values in zip(
        ("meta", "tags"), ("{}", "[]"), zip(*found, strict=True), strict=True
    ):
        if len(set(values)) == 1:
            shared[column] = values[0]
        else:
            for item, value in zip(items, values, strict=True):
                item[column] = value or empty  # a run's own columns cannot be null


def _values(job: Declaration | None, args: str) -> dict[str, Any]:
    """The arguments for a hook. A rerun's may no longer fit its job, and then go as stored."""
    if job is not None:
        with contextlib.suppress(InvalidArguments):
            return job.arguments.with_defaults(job.arguments.load(args))
    return dict(json.loads(codec.plain_json(args)))


def _choose_if_running(
    request: StartRequest, job: Declaration | None, cause: Cause, options: StartOptions
) -> None:
    declared = job.if_running if job else "refuse"
    chosen = options.get("if_running", declared)
    keyed = "key" in request.items[0]
    if chosen == "refuse" or (cause == "rerun" and not keyed):
        if chosen != declared:
            request.shared["if_running"] = chosen  # or a rerun would use the job's own choice
        if keyed:
            _refuse_repeated_keys(request)
        return
    if not keyed:
        raise InvalidArguments(
            f"`if_running` and `debounce` need a key, and job {request.shared['job']} has none."
        )
    if cause in ("child", "rerun"):
        chosen = "queue"  # each must be a run of its own, and end no other
    request.if_running = request.shared["if_running"] = chosen
    request.may = options.get("may")
    if chosen not in FOLLOWING:
        return
    debounce = options.get("debounce", micros(job.debounce or 0) if job else 0)
    if debounce and "delay" not in options and request.at is None:
        request.delay, request.debounced = debounce, True
    # A tick is due at once, whatever its instant, so a follower that is waiting can stand for it.
    at = None if cause == "tick" else request.at
    timing = [
        request.delay,
        request.debounced,
        at,
        options.get("deadline"),
        options.get("start_by"),
    ]
    common = compact([request.shared[name] for name in _SETTINGS]), compact(timing)
    for item in request.items:
        args = item["args"]
        values = job.arguments.digest(args) if job and "\t" in args else _canonical(args)
        request.signatures[item["id"]] = digest(*common, values)


def _canonical(args: str) -> str:
    return json.dumps(json.loads(codec.plain_json(args)), sort_keys=True)


def _refuse_repeated_keys(request: StartRequest) -> None:
    if len(set(keys := request.column("key"))) < len(keys):
        twice = Counter(keys).most_common(1)[0][0]
        raise AlreadyRunning(f"Two of these runs have the key {twice!r:.200}; none was started.")


def _add_request_keys(request: StartRequest, job: Declaration, request_id: str) -> None:
    """Lets the store recognise the same request when it is sent again."""
    shared = request.shared
    sent = request.column("args")
    shared["request_args"] = digest(*map(job.arguments.digest, sent))
    request.untyped_args = digest(*map(_canonical, sent))
    aliases = {*request.names} - {shared["job"]}
    for index, item in enumerate(request.items):
        parts = shared["owner"], request_id, str(index)
        key = item["request_key"] = digest(shared["job"], *parts)
        if aliases:
            request.alias_keys[key] = [digest(alias, *parts) for alias in aliases]
