"""Every value of the user's that Tenure stores, as one text that says how to rebuild it.

The text is the value's plain JSON. Where reading that would give another value, a tab and a note
follow (see `type_notes`). No value can pass for a note, because compact JSON holds no tab. The
outermost note may also have these flags:

    urls    the JSON holds bytes as data URLs
    plain   the JSON is to be read without the annotation
    check   the value was of its annotation's type, and must still be
"""

from __future__ import annotations

import json
from typing import Any, cast

from tenure._model.values.stored_json import PLAIN, RESULT_LIMIT, JsonForm, form_of, parsed, sized
from tenure._util import text
from tenure._util.value_parts import identical


class Unreadable(ValueError):
    """A stored value cannot be rebuilt.

    The text completes a sentence that begins "The value", and never quotes the value.
    """


class Misfit(Unreadable):
    """The value is not what the annotation asks for."""


def dump(value: object, limit: int = RESULT_LIMIT, form: JsonForm = PLAIN) -> str:
    """Raises `Unstorable` for a value that would not come back equal and of the same type."""
    if form is PLAIN and (value is None or type(value) in (str, int)):
        return sized(value, limit)
    return joined(*split(value, form, limit, round_trip=False))


def load(stored: str, annotation: Any = Any) -> Any:
    """Raises `Unreadable`. An annotation checks and converts the value."""
    if annotation is Any and "\t" not in stored:
        return parsed(stored)
    plain, note = halves(stored)
    if annotation is Any:
        return rebuild(plain, note, PLAIN)
    try:
        form = form_of(annotation)
    except TypeError:  # It cannot be hashed.
        form = JsonForm(annotation)
    value = rebuild(plain, note | {"check": False} if note else note, form)
    return _converted(value, form) if note else value


def plain_json(stored: str) -> str:
    """The value as the command line and HTTP show it."""
    return halves(stored)[0] if "\t" in stored else stored


def digest(value: object) -> str:
    """A digest that is the same in every process for values that are equal, types included."""
    from tenure._model.values.type_notes import outline

    return text.digest(json.dumps(outline(value)))


def same(one: str, other: str) -> bool:
    """Whether two stored values are equal, types included."""
    try:
        return one == other or digest(load(one)) == digest(load(other))
    except Unreadable:
        return False


def joined(plain: str, note: dict[str, Any]) -> str:
    return f"{plain}\t{sized(note, RESULT_LIMIT)}" if note else plain


def halves(stored: str) -> tuple[str, dict[str, Any]]:
    plain, _, note = stored.partition("\t")
    if plain.endswith(","):  # Format 0002 stored arguments as `{"x":NOTES,<tab>"x":…}`.
        return "{" + note, json.loads(plain[:-1] + "}").popitem()[1]
    return plain, json.loads(note) if note else {}


def split(value: Any, form: JsonForm, limit: int, round_trip: bool) -> tuple[str, dict[str, Any]]:
    """The value's plain JSON, and its note, which is empty if the JSON is enough."""
    plain, binary = form.write(value, limit, round_trip)
    try:
        read, readable = form.read(plain, binary), True
    except Exception:  # An application's validator may raise anything.
        read, readable = PLAIN.read(plain, binary), False
    if readable and not binary and identical(value, read):
        return plain, {}
    from tenure._model.values.type_notes import Notes

    note = Notes(form, plain).make(value, read)
    if note or binary or not readable:
        alone = form is PLAIN or identical(read, PLAIN.read(plain, binary))
        flags = {"urls": binary, "plain": alone, "check": form.fits(value)}
        note |= {flag: True for flag, holds in flags.items() if holds}
    return plain, note


def rebuild(plain: str, note: dict[str, Any], form: JsonForm) -> Any:
    """The value, from its JSON and its note. A note made for an annotation needs that `form`.

    With `PLAIN`, as when a reader lacks the job's code, this returns the plain JSON's value.
    """
    try:
        read = (PLAIN if note.get("plain") else form).read(plain, note.get("urls", False))
    except ValueError as error:
        raise Misfit(f"does not fit its type: {problems(error)}") from None
    if not note or (form.annotation is Any and not note.get("plain")):
        return read
    from tenure._model.values.type_notes import Notes

    try:
        value = Notes(form, plain).apply(note, read)
    except Exception as error:
        if type(error) is LookupError:
            raise Unreadable(str(error)) from None
        raise Unreadable(f"no longer fits its class: {problems(error)}") from None
    return _converted(value, form) if note.get("check") and not form.fits(value) else value


def problems(error: Exception) -> str:
    """Describes a validation error without its values, since the text reaches statuses and logs."""
    if not hasattr(error, "errors"):
        return type(error).__name__
    found = cast("Any", error).errors(include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in found)


def _converted(value: Any, form: JsonForm) -> Any:
    try:
        return form.adapter.validate_python(value)
    except ValueError as error:
        raise Misfit(f"is a {type(value).__name__} that does not fit: {problems(error)}") from None
