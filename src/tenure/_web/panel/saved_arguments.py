"""A schedule's stored arguments in its form: filling them in, and reading what was changed."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tenure._api.job import Job
from tenure._model.values import codec
from tenure._runs.starting.starter import declaration_of
from tenure._util.text import MASK
from tenure._web.panel import typed_arguments
from tenure._web.panel.controls import BLANK, Control, controls_of, masked_as
from tenure._web.panel.pages import FormValues, WrongFields
from tenure.errors import InvalidArguments

Pair = tuple[str, str]


class SavedArguments:
    def __init__(self, job: Job[..., Any], stored: str | None) -> None:
        self._job = job
        self._plain: dict[str, Any] = json.loads(codec.plain_json(stored or "{}"))
        try:
            self._values = declaration_of(job).arguments.load(stored or "{}") if stored else {}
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
            if control.label in self._values and _of(control, pairs) == _of(control, self._filled)
        }
        changed = [control for control in self.controls if control.label not in kept]
        return kept | typed_arguments.read(self._job, FormValues(pairs), changed)

    def _able_to_show(self, control: Control) -> Control:
        """A value that its control cannot hold, such as text of two lines, is shown as JSON."""
        if control.label not in self._plain:
            return control
        try:
            sent = FormValues(self._fields(control))
            found = typed_arguments.read(self._job, sent, [control])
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


def _of(control: Control, pairs: list[Pair]) -> set[Pair]:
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
