"""Reading a job's arguments from the controls of a form.

pydantic would take `true` for 1 and `0` for 1970-01-01. So each text must first have the shape
that its schema names, and only then is pydantic asked.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from tenure._api import loading
from tenure._api.job import Job
from tenure._model.values import codec
from tenure._runs.starting.starter import declaration_of
from tenure._util.text import MASK, cleaned
from tenure._web.panel import typed_text
from tenure._web.panel.controls import (
    BLANK,
    Control,
    Schema,
    alternatives,
    controls_of,
    example,
    masked_as,
    takes_text,
)
from tenure._web.panel.pages import FormValues, WrongFields
from tenure.errors import InvalidArguments

_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, Decimal),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_MOMENTS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "date-time": datetime.fromisoformat,
    "time": time.fromisoformat,
}


Path = tuple[int | str, ...]
"""The way to a part of a value: indexes of lists and names of fields."""


class _Wrong(ValueError):
    """Refuses a text. The message says what to type instead."""


def _advice_for(error: Exception, control: Control) -> str:
    return str(error) if isinstance(error, _Wrong) else control.advice


def read(
    job: Job[..., Any], values: FormValues, controls: Sequence[Control] | None = None
) -> dict[str, Any]:
    """The arguments that were typed. Raises `WrongFields`, with every field that is wrong."""
    arguments: dict[str, Any] = {}
    errors: dict[str, str] = {}
    parameters = {parameter.name: parameter for parameter in loading.parameters(job)}
    for control in controls_of(job) if controls is None else controls:
        parameter = parameters[control.label]
        reader = _Reader(values)
        value = reader.validated(control, TypeAdapter(parameter.annotation))
        errors |= reader.errors
        if value is not BLANK:
            arguments[parameter.name] = value
    if errors:
        raise WrongFields(errors)
    return arguments


class _Reader:
    def __init__(self, values: FormValues) -> None:
        self._values = values
        self._without_zone: set[str] = set()
        self.errors: dict[str, str] = {}

    def validated(self, control: Control, adapter: TypeAdapter[Any]) -> Any:
        value = self._value(control)
        if value is BLANK and (value := self._missing(control)) is BLANK:
            return BLANK
        try:
            return adapter.validate_json(json.dumps(value))
        except ValidationError as error:
            found = [(*_located(control, value, each), each) for each in error.errors()]
        # A schema does not say that a datetime must have no zone, so it is learnt from the error.
        naive = {at.name for at, _, each in found if each["type"] == "timezone_naive"}
        if naive - self._without_zone:
            self._without_zone |= naive
            return self.validated(control, adapter)
        for at, path, each in found:
            self.errors.setdefault(at.name, _worded(at, path, each))
        return BLANK

    def _missing(self, control: Control) -> Any:
        """The value of a control that was left alone, or `BLANK` if it needs none."""
        if not control.required or control.name in self.errors:
            return BLANK
        if control.kind == "switch":
            return False
        if control.kind == "group":
            return self._completed(control, {})
        self.errors[control.name] = control.advice
        return BLANK

    def _value(self, control: Control) -> Any:
        try:
            typed = self._typed(control)
        except ValueError as error:
            self.errors[control.name] = _advice_for(error, control)
            return BLANK
        given = [] if typed is BLANK else [typed]
        if control.nullable and f"none.{control.name}" in self._values:
            given.append(None)
        if control.empty is not BLANK and f"empty.{control.name}" in self._values:
            given.append(control.empty)
        if len(given) > 1:
            self.errors[control.name] = "Give a value or tick one box, but not both."
        return given[0] if given else BLANK

    def _typed(self, control: Control) -> Any:
        if control.kind == "group":
            parts = {part.label: self._value(part) for part in control.parts}
            typed = {label: value for label, value in parts.items() if value is not BLANK}
            return self._completed(control, typed) if typed else BLANK
        if control.kind == "switch":
            on = _SWITCH.get(self._values.get(control.name, "no"))
            if on is None:
                raise ValueError("neither on nor off")
            return BLANK if on == (control.default is True) else on
        if control.kind in ("choices", "lines"):
            texts = self._values.getlist(control.name)
            if control.kind == "lines":
                texts = [line.strip() for text in texts for line in text.split("\n")]
            return self._items(control.parts[0], [text for text in texts if text]) or BLANK
        text = self._values.get(control.name, "")
        text = text if control.kind == "text" else text.strip()
        return self._scalar(control, text) if text else BLANK

    def _items(self, item: Control, texts: list[str]) -> list[Any]:
        values = []
        for index, text in enumerate(texts):
            try:
                values.append(self._scalar(item, text))
            except ValueError as error:
                raise _Wrong(_at((index,), _advice_for(error, item))) from None
        return values

    def _completed(self, group: Control, typed: dict[str, Any]) -> dict[str, Any]:
        # Fields that were left alone keep the values that the form showed as their defaults.
        shown = group.default if isinstance(group.default, dict) else {}
        rest = {part.label: self._missing(part) for part in group.parts if part.label not in typed}
        return shown | {label: v for label, v in rest.items() if v is not BLANK} | typed

    def _scalar(self, control: Control, text: str) -> Any:
        kind = control.kind
        if kind == "choice":
            if text not in control.options:
                raise ValueError("not an option")
            return control.options[text]
        if kind in ("integer", "number", "decimal") and re.fullmatch(r"[\d.+-]+(,[\d.]+)+", text):
            raise _Wrong(f"{control.advice} A comma could mean two things: type 1.5, or 1500.")
        if kind == "integer":
            return int(text)
        if kind in ("number", "decimal"):
            number = typed_text.number(text)
            return text if kind == "decimal" else number  # As a float, a decimal would be rounded.
        if kind == "duration":
            return to_jsonable_python(typed_text.duration(text))
        if kind == "date-time":
            in_utc = control.name not in self._without_zone
            return typed_text.moment(text, in_utc=in_utc).isoformat()
        if kind == "time":
            return typed_text.time_of_day(text).isoformat()
        if kind == "date":
            return date.fromisoformat(text).isoformat()
        return _from_json(control, text) if kind == "json" else text


_SWITCH = {"yes": True, "true": True, "no": False, "false": False}


def _from_json(control: Control, text: str) -> Any:
    try:
        value = typed_text.exact_json(text)
        return (
            None if value is None and control.nullable else _fitted(value, control.schema, control)
        )
    except (ValueError, RecursionError) as error:
        if takes_text(control):
            return _fitted(text, control.schema, control)
        raise _Wrong(_advice_for(error, control)) from None


def _fitted(value: Any, schema: Schema | bool, control: Control, path: Path = ()) -> Any:
    """The value for pydantic, if it and its parts have the types that the schema names."""
    options = alternatives({} if isinstance(schema, bool) else schema, control.definitions)
    refusals = []
    for each in options:
        if (
            "type" not in each
            or type(value) in _JSON_TYPES[each["type"]]
            or _is_decimal(value, each)
        ):
            try:
                return _fitted_to_one(value, each, control, path)
            except _Wrong as refusal:
                refusals.append(refusal)
    raise refusals[0] if refusals else _misfit(options[0], control, path)


def _fitted_to_one(value: Any, schema: Schema, control: Control, path: Path) -> Any:
    if isinstance(value, list):
        first, rest = schema.get("prefixItems", []), schema.get("items", True)
        return [
            _fitted(item, first[i] if i < len(first) else rest, control, (*path, i))
            for i, item in enumerate(value)
        ]
    if isinstance(value, dict):
        named, rest = schema.get("properties", {}), schema.get("additionalProperties", True)
        return {
            key: _fitted(part, named.get(key, rest), control, (*path, key))
            for key, part in value.items()
        }
    if _is_decimal(value, schema):
        return str(value)  # pydantic reads a number through a float, but text exactly.
    try:
        if parse := _MOMENTS.get(schema.get("format", "")):
            parse(value)
        return typed_text.number(str(value)) if isinstance(value, Decimal) else value
    except ValueError:
        raise _misfit(schema, control, path) from None


def _is_decimal(value: Any, schema: Schema) -> bool:
    return schema.get("format") == "decimal" and type(value) in (int, Decimal, str)


def _misfit(schema: Schema, control: Control, path: Path) -> _Wrong:
    return _Wrong(
        _at(path, f"Type JSON such as {example(schema, control)}.") if path else control.advice
    )


def _located(control: Control, value: Any, error: Any) -> tuple[Control, Path]:
    """The control that an error is about, and the way to the wrong part within its value."""
    path: list[int | str] = []
    for index, step in enumerate(error["loc"], 1):
        missing = error["type"] == "missing" and index == len(error["loc"])
        inner = next(
            (p for p in control.parts if control.kind == "group" and p.label == step), None
        )
        indexes = range(len(value)) if isinstance(value, list) else ()
        # Any other step names the member of a union that pydantic tried.
        if step in (value if isinstance(value, dict) else indexes):
            value = value[step]
        elif not missing:
            continue
        control, path = (inner, []) if inner else (control, [*path, step])
    return control, tuple(path)


def _at(path: Path, advice: str) -> str:
    steps = (
        f"item {step + 1}" if isinstance(step, int) else f"field “{step:.80}”" for step in path
    )
    place = ", ".join(steps)
    return f"{place[0].upper()}{place[1:]}: {advice}" if path else advice


def _worded(control: Control, path: Path, error: Any) -> str:
    """Turns one of pydantic's errors into advice for the person."""
    kind = error["type"]
    if kind in ("value_error", "assertion_error"):
        # The application's own validator knows better than its schema.
        return _at(path, cleaned(str(error.get("ctx", {}).get("error", error["msg"])), 300))
    if kind == "missing" and path:
        return _at(path, "This is required.")
    # The control's own advice has the bounds of a number or a text, but of nothing else.
    is_bound = kind.startswith(("greater_", "less_", "too_", "multiple_"))
    unsaid = is_bound and control.kind not in ("integer", "number", "decimal", "lines", "choices")
    own_words = kind.startswith(("decimal_", "url_", "path_", "ip_"))
    if path or unsaid or own_words or kind.endswith(("_past", "_future")):
        return _at(path, cleaned(re.sub("^(Decimal input|Input)", "It", error["msg"]), 300) + ".")
    return control.advice


# A schedule's stored arguments in its form: filling them in, and reading what was changed


Pair = tuple[str, str]


class SavedArguments:
    def __init__(self, job: Job[..., Any], stored: str | None) -> None:
        self._job = job
        self._plain: dict[str, Any] = json.loads(codec.plain_json(stored or "{}"))
        try:
            self._values = declaration_of(job).arguments.load(stored) if stored else {}
        except InvalidArguments:
            self._values = {}  # They no longer fit the job, which may be the reason for the edit.
        self.controls = [self._able_to_show(control) for control in controls_of(job)]
        self._filled = [pair for control in self.controls for pair in self._fields(control)]
        by_name = {each.name: each for control in self.controls for each in _with_parts(control)}
        self.shown = [(name, _masked(by_name.get(name), text)) for name, text in self._filled]
        """The form's fields, with credentials masked."""

    def read(self, sent: FormValues) -> dict[str, Any]:
        """An argument whose fields are as they were shown keeps its stored value, exactly."""
        hidden = {
            shown: true
            for shown, true in zip(self.shown, self._filled, strict=True)
            if shown != true
        }
        pairs = [(name, text.replace("\r\n", "\n")) for name, text in sent.multi_items()]
        pairs = [hidden.get(pair, pair) for pair in pairs]
        masked = {name for name, _ in hidden} & {name for name, text in pairs if MASK in text}
        if masked:
            advice = f"Type the secret again in the place of {MASK}, or leave this field as it was."
            raise WrongFields(dict.fromkeys(masked, advice))
        kept = {
            control.label: self._values[control.label]
            for control in self.controls
            if control.label in self._values
            and _fields_of(control, pairs) == _fields_of(control, self._filled)
        }
        changed = [control for control in self.controls if control.label not in kept]
        return kept | read(self._job, FormValues(pairs), changed)

    def _able_to_show(self, control: Control) -> Control:
        """The control, or a JSON one if it cannot hold the stored value, such as two lines."""
        if control.label not in self._plain:
            return control
        try:
            sent = FormValues(self._fields(control))
            found = read(self._job, sent, [control])
        except (WrongFields, ValueError, TypeError, AttributeError):
            found = None  # The stored value has another shape than the job now takes.
        stored = self._values.get(control.label, BLANK)
        if found is not None and (stored is BLANK or found.get(control.label, stored) == stored):
            return control
        return replace(control, kind="json", parts=())

    def _fields(self, control: Control) -> list[Pair]:
        return list(_filled_in(control, self._plain.get(control.label, BLANK)))


def _filled_in(control: Control, value: Any) -> Iterator[Pair]:
    """The fields that a browser would send for this value. `BLANK` leaves the control alone."""
    name = control.name
    if control.kind == "switch":
        if (control.default if value is BLANK else value) is True:
            yield name, "yes"
    elif value is None and control.nullable:
        if control.default is not None:
            yield f"none.{name}", "yes"
    elif value is not BLANK and value == control.empty and control.kind != "group":
        if control.default != value:
            yield f"empty.{name}", "yes"
    elif control.kind == "group":
        given = {} if value is BLANK else value
        for part in control.parts:
            yield from _filled_in(part, given.get(part.label, BLANK))
    elif value is BLANK:
        return
    elif control.kind == "choices":
        yield from ((name, control.parts[0].text_of(each)) for each in value)
    elif control.kind == "lines":
        yield name, "\n".join(map(control.parts[0].text_of, value))
    else:
        yield name, control.text_of(value)


def _fields_of(control: Control, pairs: list[Pair]) -> set[Pair]:
    """Those of the fields that belong to the control or its parts, and are not blank."""
    prefixes = tuple(f"{tick}{control.name}." for tick in ("", "none.", "empty."))
    return {(name, text) for name, text in pairs if text and f"{name}.".startswith(prefixes)}


def _with_parts(control: Control) -> Iterator[Control]:
    yield control
    for part in control.parts if control.kind == "group" else ():
        yield from _with_parts(part)


def _masked(control: Control | None, text: str) -> str:
    if control is None or control.kind not in ("text", "lines", "json"):
        return text
    return masked_as(control.label, text)
