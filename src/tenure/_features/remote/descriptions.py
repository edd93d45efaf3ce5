"""What a worker says about each of its jobs, and the stand-in that another process makes of that.

The stand-in is an ordinary `Declaration`, of a function that has the job's parameters and no body.
So a start by name takes the same path as any other start.
"""

from __future__ import annotations

import datetime
import decimal
import inspect
import pathlib
import re
import types
import typing
import uuid
from typing import Annotated, Any, Literal, cast

from tenure._model.job_options import Declaration, JobOptions, placeholders
from tenure._model.reports import Keep
from tenure._model.values import codec
from tenure._runs.registry import Registry
from tenure._util.units import seconds

_SIMPLE: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Any, str, int, float, bool, bytes, types.NoneType, decimal.Decimal, uuid.UUID),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, pathlib.Path),
    )
}
"""Any process converts a value of these types exactly as the worker would."""
_JSON_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "null": types.NoneType,
    "array": list | tuple | set | frozenset,
    "object": dict,
}
_COPIED = ("queue", "priority", "if_running", "debounce", "budget", "on_interrupt", "max_pending")
_KEEPS = ("status", "result", "diagnostics")
_MOST_NESTED = 8


def describe(registry: Registry, job: Declaration) -> dict[str, Any]:
    """Plain JSON. It holds a parameter's default only if the key is made from it."""
    templates = {name: getattr(job, name) for name in ("key", "partition") if getattr(job, name)}
    fields = {name: None if callable(t) else placeholders(t) for name, t in templates.items()}
    in_templates = {field for each in fields.values() for field in each or ()}
    parameters = {
        name: _describe_parameter(job, name, with_default=name in in_templates)
        for name in job.arguments.parameters
    }
    needs_code = [
        name
        for name, used in fields.items()
        if used is None or not all(parameters.get(field, {}).get("exact") for field in used)
    ]
    return {
        "options": {
            "name": job.name,
            "aliases": job.names[1:],
            **{name: getattr(job, name) for name in _COPIED},
            **{name: text for name, text in templates.items() if name not in needs_code},
        },
        "keep": {name: seconds(getattr(job.keep, name), name) for name in _KEEPS},
        "hooks": registry.hooks.bits_of(job.name),
        "needs_code": needs_code + ["on_start"] * bool(registry.on_start),
        "parameters": list(parameters.items()),
    }


def _describe_parameter(job: Declaration, name: str, *, with_default: bool) -> dict[str, Any]:
    arguments = job.arguments
    default = arguments.default_of(name)
    found: dict[str, Any] = {
        "kind": arguments.parameters[name].kind.name,
        "required": default is inspect.Parameter.empty,
    }
    try:
        found |= _describe_type(arguments.annotation_of(name))
        if with_default and not found["required"]:
            found["default"] = codec.dump(default)
    except Exception:  # An application's annotation may raise anything, and must not stop a worker.
        found.pop("exact", None)  # The worker checks such a parameter when the run begins.
    return found


def _describe_type(annotation: Any) -> dict[str, Any]:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal and all(type(each) in (str, int) for each in members):
        return {"exact": True, "choices": members}
    members = members if origin in (typing.Union, types.UnionType) else (annotation,)
    names = [getattr(each, "__name__", "") for each in members]
    if [_SIMPLE.get(name) for name in names] == list(members):
        return {"exact": True, "types": names}
    # Only now, so that a worker whose jobs take simple values need not load pydantic.
    from pydantic import TypeAdapter

    schema = TypeAdapter(annotation).json_schema()
    return {"schema": _inlined(schema, schema.pop("$defs", {}), _MOST_NESTED)}


def _inlined(schema: Any, definitions: dict[str, Any], depth: int) -> Any:
    """Replaces each reference by its definition. Past `depth` references, anything is allowed."""
    if isinstance(schema, list):
        return [_inlined(each, definitions, depth) for each in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {name: _inlined(value, definitions, depth) for name, value in schema.items()}
    if not isinstance(reference := rest.get("$ref"), str):
        return rest
    del rest["$ref"]
    name = re.sub(".*/", "", reference)
    # A class that contains itself is written out once.
    others: dict[str, Any] = definitions | {name: {}}
    return (_inlined(definitions.get(name, {}), others, depth - 1) if depth else {}) | rest


def stand_in(description: dict[str, Any]) -> Declaration:
    def function() -> None:
        """A job whose code is in another process."""

    parameters = [_parameter(name, each) for name, each in description["parameters"]]
    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    vars(function)["__signature__"] = inspect.Signature([context, *parameters])
    options = description["options"] | {"keep": Keep(**description["keep"])}
    job = Declaration(function, cast(JobOptions, options))
    job.published_hooks = description["hooks"]
    return job


def _parameter(name: str, described: dict[str, Any]) -> inspect.Parameter:
    from pydantic import AfterValidator, WithJsonSchema

    annotation: Any = Any
    if "choices" in described:
        annotation = Literal[tuple(described["choices"])]
    elif "types" in described:
        annotation = typing.Union[tuple(_SIMPLE[each] for each in described["types"])]  # noqa: UP007
    elif schema := described.get("schema"):
        check = AfterValidator(lambda value: _of_top_level_type(value, schema))
        annotation = Annotated[Any, check, WithJsonSchema(schema)]
    default = codec.load(described["default"]) if "default" in described else None
    return inspect.Parameter(
        name,
        getattr(inspect.Parameter, described["kind"]),
        default=inspect.Parameter.empty if described["required"] else default,
        annotation=annotation,
    )


def _of_top_level_type(value: object, schema: dict[str, Any]) -> object:
    """Refuses a JSON value of the wrong type. The worker checks what is inside, and all others."""
    members = schema.get("anyOf") or schema.get("oneOf") or [schema]
    allowed = [member.get("type") for member in members]
    given = next((name for name, kind in _JSON_TYPES.items() if _is_a(value, kind)), None)
    if given is None or None in allowed or given in allowed:
        return value
    if given == "integer" and "number" in allowed:
        return value
    raise ValueError(f"expected {' or '.join(allowed)}, not {given}")


def _is_a(value: object, kinds: Any) -> bool:
    return type(value) in (typing.get_args(kinds) or (kinds,))
