"""Notes on what JSON does not say of a value, such as that a text is a date.

A note tells how to turn what was read from the JSON into the value. All its entries are optional:

    kind            the class to build, from `value` or `items`, or else from what was read
    binary          true if `value` or `items` holds bytes as data URLs
    parts, each     the notes on the value's parts: by label, or the same for every item
    unset           the fields of a model that were not set
    zone, factory   a datetime's time zone, and a defaultdict's factory
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PosixPath, PurePath, PurePosixPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tenure._model.values.stored_json import PLAIN, JsonForm, Unstorable, compact, form_of, refuse
from tenure._util import value_parts
from tenure._util.logs import warn_sparingly
from tenure._util.value_parts import CONTAINERS, SETS, fields_of, identical, is_model, parts_of

Note = dict[str, Any]

_USUAL = {
    kind.__name__: kind
    for kind in (
        *(type(None), bool, int, float, str, bytes, list, tuple, deque, dict, set, frozenset),
        *(Decimal, UUID, time, timedelta, Path, PosixPath, PurePath, PurePosixPath),
        # `datetime` and `date`, even while freezegun replaces them with subclasses.
        *(kind for kind in datetime.__mro__ if kind.__module__ == "datetime"),
    )
}
"""The classes that a note names without their module."""


class Notes:
    """Makes or applies the notes on one value, of which `form` wrote the JSON `written`."""

    def __init__(self, form: JsonForm, written: str) -> None:
        schema = None if form.annotation is Any else form.adapter.core_schema
        self._find = functools.cache(lambda name: _find_class(name, schema))
        self._written = [written]

    def make(self, value: Any, read: Any) -> Note:
        if identical(value, read):
            return {}
        note: Note = {}
        if not _alike(value, read):
            note, read = self._note_class(value, read)
        if is_model(value):
            _require_nothing_left_out(value, read)
            if unset := read.model_fields_set - value.model_fields_set:
                note["unset"] = sorted(unset)
        elif isinstance(value, defaultdict) and value.default_factory:
            if not isinstance(value.default_factory, type):
                raise Unstorable("holds a defaultdict whose factory is not a class")
            note["factory"] = self._name(value.default_factory)
        elif zone := _zone_of(value):
            note["zone"] = zone
        read_parts = [] if isinstance(read, SETS) else parts_of(read)
        found = list(map(self.make, parts_of(value), read_parts))
        first = found[: 2 if isinstance(value, dict) else 1]
        if isinstance(value, CONTAINERS) and any(first) and found == first * len(value):
            note["each"] = first
        elif any(found):
            labelled = zip(_labels(read, len(found)), found, strict=True)
            note["parts"] = {label: each for label, each in labelled if each}
        return note

    def _note_class(self, value: Any, read: Any) -> tuple[Note, Any]:
        """A note that turns `read` into the value's class, and the object that this note gives."""
        kind = type(value)
        if isinstance(value, Iterator):
            refuse(value)
        if isinstance(value, CONTAINERS):
            try:
                value_parts.assemble(kind, parts_of(value))
            except Exception:
                refuse(value)
            as_json = dict if isinstance(value, dict) else list
            if type(read) is as_json and len(read) == len(value):
                return {"kind": self._name(kind)}, read
            entry, (text, binary) = "items", PLAIN.write(parts_of(value))
            built = PLAIN.read(text, binary)
        else:
            entry, (text, binary, built) = "value", _written_by_class(value)
        note: Note = {"kind": self._name(kind)}
        data = json.loads(text)
        if identical(PLAIN.read(text, binary), read) or (kind is int and read == text):
            return note, built
        if isinstance(read, (str, bytes, *SETS)) and not binary and self._is_hidden(data):
            # A serializer has changed it, perhaps to seal it, so a note must not give it away.
            if kind is type(read) is str:
                return {}, read
            raise Unstorable(f"holds a {kind.__name__} that its serializer changes for good")
        if fields_of(value) is not None:
            self._written.append(text)
        return note | {entry: data} | ({"binary": True} if binary else {}), built

    def _is_hidden(self, data: Any) -> bool:
        """Whether `data` holds a text that the written JSON does not show."""
        if isinstance(data, str):
            return not any(compact(data)[1:-1] in text for text in reversed(self._written))
        return any(map(self._is_hidden, parts_of(data)))

    def _name(self, kind: type) -> str:
        try:
            found = _name_of(self._find(name := _name_of(kind)))
        except LookupError as error:
            raise Unstorable(str(error)) from None
        if found != name:
            raise Unstorable(f"holds a {name}, a name that its module gives to another class")
        return name

    def apply(self, note: Note, read: Any) -> Any:
        """Raises `LookupError` for a missing class, and anything for one that has changed."""
        kind = self._find(note["kind"]) if "kind" in note else None
        binary = note.get("binary", False)
        if "items" in note:
            read = PLAIN.read(compact(note["items"]), binary)
        elif "value" in note:
            read, kind = _build(kind, compact(note["value"]), binary), None
        elif kind and not issubclass(kind, CONTAINERS):
            read, kind = read if type(read) is kind else _build(kind, *PLAIN.write(read)), None
        parts = parts_of(read)
        if "each" in note and isinstance(read, CONTAINERS):
            parts = list(map(self.apply, itertools.cycle(note["each"]), parts))
        for index, label in enumerate(_labels(read, len(parts)) if "parts" in note else ()):
            # Format 0002 labelled a dict's values by position too.
            if own := note["parts"].get(label) or note["parts"].get(str(index)):
                parts[index] = self.apply(own, parts[index])
        if kind:
            read = value_parts.assemble(kind, parts)
        elif parts and ("each" in note or "parts" in note):
            read = value_parts.with_parts(read, parts)
        if "unset" in note and is_model(read):
            read.model_fields_set.difference_update(note["unset"])
        if "factory" in note and isinstance(read, defaultdict):
            read.default_factory = self._find(note["factory"])
        return _in_zone(read, note["zone"]) if "zone" in note else read


def outline(value: Any) -> Any:
    """JSON that is the same only for values that are equal, types included."""
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    name = _name_of(kind)
    if (fields := fields_of(value)) is not None:
        return [name, outline(fields), sorted(value.model_fields_set) if is_model(value) else []]
    if isinstance(value, Iterator):
        refuse(value)
    if isinstance(value, CONTAINERS):
        items = list(map(outline, value.items() if isinstance(value, dict) else value))
        unordered = isinstance(value, (dict, *SETS)) and not isinstance(value, OrderedDict)
        return [name, sorted(items, key=repr) if unordered else items]
    if hasattr(value, "get_secret_value"):
        return [name, outline(value.get_secret_value())]
    return [name, *PLAIN.write(value), _zone_of(value)]


def _labels(read: Any, count: int) -> list[str]:
    """What a note calls each part: by its name or key, so that it survives a change of order."""
    labels = list(fields_of(read) or map(str, range(count)))
    for index, key in enumerate(read if isinstance(read, dict) else ()):
        if isinstance(key, str):
            labels[2 * index + 1] = f"[{key}]"
    return labels


def _alike(value: Any, read: Any) -> bool:
    """Whether two values have one class, and are equal or have parts that can be compared."""
    if type(value) is not type(read):
        return False
    if isinstance(value, SETS):  # Their order differs between processes, so parts have no label.
        return bool(outline(value) == outline(read))
    if isinstance(value, CONTAINERS):
        return len(value) == len(read)
    if isinstance(value, datetime):  # In an hour that the clocks repeat, `==` is false.
        return bool(value.isoformat() == read.isoformat())
    if (fields := fields_of(value)) is not None:
        return list(fields) == list(fields_of(read) or ())
    # Some classes define no equality. For others, such as arrays, `==` gives no truth value.
    if not any("__eq__" in vars(base) for base in type(value).__mro__[:-1]):
        return value is read or not isinstance(value, Enum)
    return (value == read) is not False


def _written_by_class(value: Any) -> tuple[str, bool, Any]:
    """The JSON from which the value's own class rebuilds it, and what that gives."""
    if hasattr(value, "get_secret_value"):
        raise Unstorable("holds a secret. A secret is never stored: pass its name, and look it up")
    kind: Any = type(value)
    for form, by_alias in ((form_of(kind), True), (form_of(kind), False), (PLAIN, True)):
        with contextlib.suppress(Exception):  # A class's own code may raise anything.
            text, binary = form.write(value, by_alias=by_alias)
            if _alike(value, built := _build(kind, text, binary)):
                return text, binary, built
    PLAIN.write(value)  # This may raise an error that names the cause.
    raise Unstorable(f"holds a {kind.__name__} that cannot be rebuilt from its JSON")


def _build(kind: Any, text: str, binary: bool) -> Any:
    if hasattr(kind, "fromisoformat"):  # This keeps a subclass, such as freezegun's.
        return kind.fromisoformat(json.loads(text))
    try:
        return form_of(kind).read(text, binary)
    except Exception:
        data = PLAIN.read(text, binary)
        if issubclass(kind, Enum):
            return {PLAIN.write(member)[0]: member for member in kind}[PLAIN.write(data)[0]]
        if issubclass(kind, str | int | float):
            return kind(data)
        if not dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_validator__"):
            raise
    # A plain dataclass's fields need not fit their annotations. Their own notes restore them.
    built = object.__new__(kind)  # type: ignore[arg-type]
    for field in dataclasses.fields(kind):
        known = field.name in data or field.default is dataclasses.MISSING
        object.__setattr__(built, field.name, data[field.name] if known else field.default)
    return built


def _require_nothing_left_out(model: Any, read: Any) -> None:
    names = [name for name, field in type(model).model_fields.items() if field.exclude]
    for name in (*names, *(model.__pydantic_private__ or ())):
        sent, arrived = getattr(model, name, None), getattr(read, name, None)
        if not _alike(sent, arrived) or (parts_of(sent) and sent != arrived):
            raise Unstorable(f"holds a {type(model).__name__}, which does not store its `{name}`")


def _zone_of(value: Any) -> str | None:
    zone = value.tzinfo if isinstance(value, datetime) else None
    return zone.key if isinstance(zone, ZoneInfo) else None


def _in_zone(moment: Any, key: str) -> Any:
    if not isinstance(moment, datetime):
        return moment
    try:
        zone = ZoneInfo(key)
    except ZoneInfoNotFoundError:
        if key != "UTC":
            warn_sparingly("Times in %s arrive with a fixed offset. Install tzdata.", key)
        return moment
    # `astimezone` would move a time that the clocks skip.
    same = moment.replace(tzinfo=zone)
    return same if same.utcoffset() == moment.utcoffset() else moment.astimezone(zone)


def _name_of(kind: type) -> str:
    if _USUAL.get(kind.__name__) is kind:
        return kind.__name__
    module = kind.__module__
    if module == "__main__":  # Another process imports this script by its name.
        main = sys.modules[module]
        module = main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "")).stem
    return f"{module}:{kind.__qualname__}"


def _find_class(name: str, schema: Any) -> type:
    """Raises `LookupError`. The classes in an annotation's schema are found even if they moved."""
    if name in _USUAL:
        return _USUAL[name]
    module, _, qualname = name.rpartition(":")  # Format 0002 stored no module.
    annotated = [kind for kind in _classes_in(schema) if kind.__qualname__ == qualname]
    for kind in (
        *(kind for kind in annotated if _name_of(kind) == name),
        attribute(module, qualname),
    ):
        if isinstance(kind, type):
            return kind
    # No attribute of a module leads to a class that was made in a function.
    found = [kind for kind in subclasses(object, qualname) if _name_of(kind) == name] or annotated
    if not found:
        raise LookupError(f"holds a {name}, a class that this process has not loaded")
    if len({(*getattr(kind, "_fields", ()), kind.__module__) for kind in found}) > 1:
        raise LookupError(f"holds a {name}, and several classes have that name")
    return found[-1]


def attribute(module: str, qualname: str) -> Any:
    """What a module that is loaded has under this name, or `None`. Nothing is imported."""
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(name)  # `getattr` could import it lazily
    return found


def _classes_in(schema: Any) -> Iterator[type]:
    if isinstance(schema, type | Enum):
        yield schema if isinstance(schema, type) else type(schema)
    elif isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _classes_in(part)


def subclasses(base: type, qualname: str) -> Iterator[type]:
    """The subclasses of `base` with this name, oldest first."""
    kind: type
    for kind in type.__subclasses__(base):
        if kind.__base__ is base:
            yield from [kind] if kind.__qualname__ == qualname else []
            yield from subclasses(kind, qualname)
