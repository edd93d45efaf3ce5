"""Reading a job's arguments from the controls of a form.

pydantic would take `true` for 1 and `0` for 1970-01-01. So each text must first have the shape
that its schema names, and only then is pydantic asked.
"""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tenure._api import loading
from tenure._api.job import Job
from tenure._util.text import cleaned
from tenure._web.panel.controls import BLANK, Control, Schema, alternatives, controls_of, takes_text
from tenure._web.panel.pages import FormValues, WrongFields

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_MOMENTS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "date-time": datetime.fromisoformat,
    "time": time.fromisoformat,
}


def read(
    job: Job[..., Any], values: FormValues, stored: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The arguments that were typed. Raises `WrongFields`, with every field that is wrong."""
    arguments: dict[str, Any] = {}
    errors: dict[str, str] = {}
    for parameter, control in zip(loading.parameters(job), controls_of(job, stored), strict=True):
        reader = _Reader(values)
        value = reader.validated(control, TypeAdapter(parameter.annotation))
        errors |= reader.errors
        if value is not BLANK:
            arguments[parameter.name] = value
    if errors:
        raise WrongFields(errors)
    return arguments


def parse_json(text: str) -> Any:
    """Raises `ValueError`, also for what only Python's parser takes."""
    try:
        return json.loads(text, parse_constant=_number)
    except RecursionError:
        raise ValueError("nested too deeply") from None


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
            found = [(_control_at(control, each["loc"]), each) for each in error.errors()]
        # A schema does not say that a datetime must have no zone, so it is learnt from the error.
        naive = {at.name for at, each in found if each["type"] == "timezone_naive"}
        if naive - self._without_zone:
            self._without_zone |= naive
            return self.validated(control, adapter)
        for at, each in found:
            self.errors.setdefault(at.name, _advice(at, each))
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
        except ValueError:
            self.errors[control.name] = control.advice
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
            return [self._scalar(control.parts[0], text) for text in texts if text] or BLANK
        text = self._values.get(control.name, "")
        text = text if control.kind == "text" else text.strip()
        return self._scalar(control, text) if text else BLANK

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
        if kind == "integer":
            return int(text)
        if kind in ("number", "duration", "decimal"):
            number = _number(text)
            if kind == "duration":
                return f"{'-' if number < 0 else ''}PT{abs(number):f}S"
            return text if kind == "decimal" else number  # As a float, a decimal would be rounded.
        if kind == "date-time":
            moment = datetime.fromisoformat(text)
            as_typed = moment.tzinfo or control.name in self._without_zone
            return (moment if as_typed else moment.replace(tzinfo=UTC)).isoformat()
        if kind in _MOMENTS:
            return str(_MOMENTS[kind](text))
        if kind != "json":
            return text
        for value in _readings(text, takes_text(control)):
            if (value is None and control.nullable) or _fits(value, control.schema, control):
                return value
        raise ValueError("the wrong shape")


_SWITCH = {"yes": True, "true": True, "no": False, "false": False}


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        raise ValueError("not a number")
    return number


def _readings(text: str, as_text_too: bool) -> Iterator[Any]:
    with contextlib.suppress(ValueError):
        yield parse_json(text)
    if as_text_too:
        yield text


def _fits(value: Any, schema: Schema | bool, control: Control) -> bool:
    """Whether the value and its parts have the types that the schema names."""
    if isinstance(schema, bool):
        return schema
    return any(
        _fits_one(value, each, control) for each in alternatives(schema, control.definitions)
    )


def _fits_one(value: Any, schema: Schema, control: Control) -> bool:
    if "type" not in schema:
        return True
    if type(value) not in _JSON_TYPES[schema["type"]]:
        return False
    if isinstance(value, list):
        first, rest = schema.get("prefixItems", []), schema.get("items", True)
        return all(
            _fits(item, first[i] if i < len(first) else rest, control)
            for i, item in enumerate(value)
        )
    if isinstance(value, dict):
        named, rest = schema.get("properties", {}), schema.get("additionalProperties", True)
        return all(_fits(part, named.get(key, rest), control) for key, part in value.items())
    if (parse := _MOMENTS.get(schema.get("format", ""))) is not None:
        try:
            parse(value)
        except ValueError:
            return False
    return True


def _control_at(control: Control, path: tuple[int | str, ...]) -> Control:
    for step in path:
        if control.kind == "group":
            control = next((part for part in control.parts if part.label == step), control)
    return control


def _advice(control: Control, error: Any) -> str:
    if error["type"] in ("value_error", "assertion_error"):
        # The application's own validator knows better than its schema.
        return cleaned(str(error.get("ctx", {}).get("error", error["msg"])), 300)
    if error["type"].startswith(("decimal_", "url_", "path_", "ip_")) or error["type"].endswith(
        ("_past", "_future")
    ):
        return cleaned(re.sub("^(Decimal input|Input)", "It", error["msg"]), 300) + "."
    return control.advice
