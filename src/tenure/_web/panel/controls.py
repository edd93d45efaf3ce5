"""The controls of a form for a job's arguments, chosen by the JSON schema of each annotation."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from tenure._api import loading
from tenure._api.job import Job
from tenure._util.text import masked
from tenure._web.panel import typed_text

Schema = Mapping[str, Any]
Kind = Literal[
    "text",
    "integer",
    "number",
    "decimal",
    "date",
    "date-time",
    "time",
    "duration",
    "uuid",
    "switch",
    "choice",
    "choices",
    "lines",
    "group",
    "json",
]

BLANK: Any = object()
"""No value: a field that was left alone, or one that has no default to show."""

_NAMES = "tenure:names"
"""In an enum's schema: the names of its members, by their values as JSON text."""
_LEVELS = 3
"""How deep fields nest. What lies deeper is typed as JSON, which also ends a recursive model."""
_SCALARS: dict[str, str] = {
    "text": "some text",
    "integer": "a whole number",
    "number": "a number",
    "decimal": "a number",
    "date": "a date, such as 2027-03-01",
    "date-time": "a date and a time, such as 2027-03-01 09:30",
    "time": "a time, such as 09:30",
    "duration": "a duration, such as 90 s, 1 h 30 min or 2 days",
    "uuid": "a UUID, such as 123e4567-e89b-12d3-a456-426614174000",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "more than {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "length at least {}",
    "maxLength": "length at most {}",
    "pattern": "matching {}",
    "minItems": "at least {}",
    "maxItems": "at most {}",
}


@dataclass(frozen=True, kw_only=True)
class Control:
    name: str
    """The form's field, such as `arg.address.city`."""
    label: str
    kind: Kind
    schema: Schema
    """The value's schema, without the alternative of `null`."""
    definitions: Schema
    required: bool
    nullable: bool
    default: Any
    """The default as a JSON value, or `BLANK` if there is none to show."""
    parts: tuple[Control, ...] = ()
    """A group's fields, or the one item of a list."""

    @property
    def description(self) -> str:
        return str(self.schema.get("description", "")).partition("\n\n")[0]

    @property
    def options(self) -> dict[str, Any]:
        """What may be chosen, by the text that the form sends for it."""
        if self.kind == "choices":
            return self.parts[0].options
        if self.schema.get("type") == "boolean":
            return {"yes": True, "no": False}
        values = [value for value in _listed(self.schema) if value is not None]
        plain = all(isinstance(v, str) and v and v.isprintable() and v == v.strip() for v in values)
        return {value if plain else json.dumps(value): value for value in values}

    @property
    def labels(self) -> dict[str, str]:
        """What the form shows for each of the `options`. An enum's member goes by its name."""
        if self.kind == "choices":
            return self.parts[0].labels
        names = self.schema.get(_NAMES, {})
        return {text: names.get(json.dumps(value), text) for text, value in self.options.items()}

    def text_of(self, value: Any) -> str:
        """The text to type or choose for a JSON value. Raises `ValueError` if there is none."""
        if self.kind == "json":
            return json.dumps(value, ensure_ascii=False)
        if self.kind == "choice":
            return list(self.options)[list(self.options.values()).index(value)]
        if self.kind == "duration":
            return typed_text.duration_text(typed_text.DURATIONS.validate_python(value))
        if not str(value).isprintable() or isinstance(value, list | dict):
            raise ValueError("not one line of text")
        return str(value).replace("T", " ") if self.kind == "date-time" else str(value)

    @property
    def empty(self) -> Any:
        """The empty value, or `BLANK`. It has a tick box, since a blank field means the default."""
        if self.kind == "text" and not self.schema.get("minLength"):
            return ""
        if self.kind in ("lines", "choices") and not self.schema.get("minItems"):
            return []
        optional_parts = not any(part.required for part in self.parts)
        return {} if self.kind == "group" and self.default is None and optional_parts else BLANK

    @property
    def shown_default(self) -> str | None:
        if self.default is BLANK or (self.kind == "group" and self.default is not None):
            return None
        if self.default is None:
            return "None"
        with contextlib.suppress(ValueError, TypeError):  # A default need not fit its annotation.
            if self.kind == "choice":
                return self.labels[self.text_of(self.default)]
            if self.kind == "choices" and self.default:
                return ", ".join(self.labels[self.parts[0].text_of(each)] for each in self.default)
            if self.kind == "duration":
                return self.text_of(self.default)
        bare = isinstance(self.default, str) and self.kind not in ("text", "json")
        text = str(self.default) if bare else json.dumps(self.default, ensure_ascii=False)
        return text if isinstance(self.default, int | float) else masked_as(self.label, text)

    @property
    def advice(self) -> str:
        """What to type."""
        if self.kind in ("choice", "switch"):
            return "Choose one of the options."
        if self.kind == "group":
            return "Fill in these fields."
        if self.kind == "choices":
            return f"Tick those that apply{_bounds(self.schema)}."
        if self.kind == "lines":
            return f"Type on each line {self.parts[0].noun}{_bounds(self.schema, ' lines')}."
        return f"Type {self.noun}."

    @property
    def noun(self) -> str:
        if self.kind != "json":
            return _SCALARS[self.kind] + _bounds(self.schema)
        return f"{'text, or ' if takes_text(self) else ''}JSON such as {example(self.schema, self)}"


def masked_as(label: str, text: str) -> str:
    """Masks credentials in a field's text. The label is what reveals that it is a password."""
    return masked(f"{label}={text}").removeprefix(f"{label}=")


def controls_of(job: Job[..., Any]) -> list[Control]:
    found = []
    for parameter in loading.parameters(job):
        schema = _schema_of(parameter.annotation)
        default = _as_json(parameter.default) if parameter.has_default else BLANK
        required = not parameter.has_default
        name = f"arg.{parameter.name}"
        found.append(_control(name, parameter.name, schema, schema, required, default, _LEVELS))
    return found


def resolved(schema: Schema, definitions: Schema) -> Schema:
    if "$ref" not in schema:
        return schema
    target = definitions["$defs"][schema["$ref"].rpartition("/")[2]]
    beside = {key: value for key, value in schema.items() if key != "$ref"}
    return resolved({**target, **beside}, definitions)


def alternatives(schema: Schema, definitions: Schema) -> list[Schema]:
    schema = resolved(schema, definitions)
    listed = schema.get("anyOf") or schema.get("oneOf")
    return (
        [each for one in listed for each in alternatives(one, definitions)] if listed else [schema]
    )


def takes_text(control: Control) -> bool:
    found = alternatives(control.schema, control.definitions)
    return any(each.get("type", "string") == "string" for each in found)


class _SchemaForForms(GenerateJsonSchema):
    """Adds what plain JSON Schema cannot say."""

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        names = self.ValidationsMapping.numeric
        bounds = {name: str(schema[key]) for key, name in names.items() if key in schema}
        return {"type": "number", "format": "decimal", **bounds}

    def enum_schema(self, schema: Any) -> dict[str, Any]:
        names = {
            json.dumps(to_jsonable_python(each.value)): each.name for each in schema["members"]
        }
        return {**super().enum_schema(schema), _NAMES: names}


def _schema_of(annotation: Any) -> Schema:
    try:
        return TypeAdapter(annotation).json_schema(schema_generator=_SchemaForForms)
    except PydanticUserError:
        return {}  # A class that validates itself need not describe itself. It is typed as JSON.


def _as_json(default: Any) -> Any:
    try:
        return to_jsonable_python(default, by_alias=True)
    except ValueError:
        return BLANK  # A sentinel: there is nothing to show, and leaving the field blank gives it.


def _control(
    name: str,
    label: str,
    whole: Schema,
    definitions: Schema,
    required: bool,
    default: Any,
    levels_left: int,
) -> Control:
    whole = resolved(whole, definitions)
    every = alternatives(whole, definitions)
    others = [each for each in every if each.get("type") != "null"]
    beside = {key: value for key, value in whole.items() if key not in ("anyOf", "oneOf")}
    schema = {**others[0], **beside} if len(others) == 1 else {**beside, "anyOf": others}
    nullable = len(others) < len(every) or None in _listed(schema)
    control = Control(
        name=name,
        label=label,
        kind=_scalar_kind(schema),
        schema=schema,
        definitions=definitions,
        required=required,
        nullable=nullable,
        default=default,
    )
    if schema.get("type") == "boolean" and not _listed(schema):
        two_states = not nullable and (required or isinstance(default, bool))
        return replace(control, kind="switch" if two_states else "choice")
    if schema.get("type") == "array" and schema.get("items") and levels_left:
        item = _control(name, label, schema["items"], definitions, True, BLANK, 0)
        if not item.nullable and (item.kind == "choice" or item.kind in _SCALARS):
            kind: Kind = "choices" if item.kind == "choice" else "lines"
            return replace(control, kind=kind, parts=(item,))
    if schema.get("properties") and levels_left:
        given = default if isinstance(default, dict) else {}
        parts = []
        for key, part in schema["properties"].items():
            own = given.get(key, part.get("default", BLANK))
            needed = key in schema.get("required", ()) and own is BLANK
            parts.append(
                _control(f"{name}.{key}", key, part, definitions, needed, own, levels_left - 1)
            )
        return replace(control, kind="group", parts=tuple(parts))
    return control


def _scalar_kind(schema: Schema) -> Kind:
    if _listed(schema):
        return "choice"
    if schema.get("format") == "decimal":
        return "decimal"
    kind: Any = schema.get("type")
    if kind == "string":
        kind = schema["format"] if schema.get("format") in _SCALARS else "text"
    return kind if kind in _SCALARS else "json"


def _listed(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _bounds(schema: Schema, unit: str = "") -> str:
    found = [text.format(schema[key]) + unit for key, text in _BOUNDS.items() if key in schema]
    return f" ({', '.join(found)})" if found else ""


def example(schema: Schema, control: Control) -> str:
    """JSON that fits the schema, which is the control's or that of a part of it."""
    return json.dumps(_example(schema, control.definitions, _LEVELS))[:200]


def _example(schema: Schema, definitions: Schema, levels_left: int) -> Any:
    schema = alternatives(schema, definitions)[0]
    if listed := _listed(schema):
        return listed[0]
    if schema.get("type") == "array":
        items = schema.get("prefixItems") or [schema.get("items", {})]
        return (
            [_example(item, definitions, levels_left - 1) for item in items] if levels_left else []
        )
    if schema.get("type") == "object":
        rest = schema.get("additionalProperties")
        parts = schema.get("properties") or {"name": rest if isinstance(rest, dict) else {}}
        return {
            k: _example(part, definitions, levels_left - 1)
            for k, part in parts.items()
            if levels_left
        }
    samples = {"date": "2027-03-01", "date-time": "2027-03-01T09:30:00Z", "string": "text"}
    other = {"boolean": True, "null": None}.get(schema.get("type", ""), 7)
    return samples.get(schema.get("format", ""), samples.get(schema.get("type", ""), other))
