"""Taking a value apart into its fields, items or keys and values, and putting it together again."""

from __future__ import annotations

import binascii
import contextlib
import copy
import dataclasses
import marshal
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

SETS = (set, frozenset)
CONTAINERS = (list, tuple, deque, dict, *SETS)
_DATA_URL = "data:application/octet-stream;base64,"


def identical(one: Any, other: Any) -> bool:
    """A quick test for the usual case, values of built-in types. False means "not known"."""
    try:
        # Version 2 writes each value's exact type, and nothing about the identity of objects.
        return type(one) is type(other) and marshal.dumps(one, 2) == marshal.dumps(other, 2)
    except ValueError:
        return False


def is_model(value: object) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a pydantic model or a dataclass, or `None` for any other value."""
    kind: Any = type(value)
    if is_model(value):
        own = {name: getattr(value, name, None) for name in kind.model_fields}
        return own | (value.__pydantic_extra__ or {})
    if dataclasses.is_dataclass(kind):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(kind)}
    return None


def parts_of(value: Any) -> list[Any]:
    """A value's items or fields. For a dict: first key, first value, second key, and so on."""
    if isinstance(value, dict):
        return [half for pair in value.items() for half in pair]
    return list(value if isinstance(value, CONTAINERS) else (fields_of(value) or {}).values())


def assemble(kind: Any, parts: list[Any]) -> Any:
    """A container of that kind."""
    if issubclass(kind, dict):
        entries = dict(zip(parts[::2], parts[1::2], strict=True))
        return kind(None, entries) if kind is defaultdict else kind(entries)
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)


def with_parts(value: Any, parts: list[Any]) -> Any:
    """A copy with these parts. It calls no validator, and works on a frozen class too."""
    if (fields := fields_of(value)) is None:
        changed = assemble(type(value), parts)
        if isinstance(value, defaultdict):
            changed.default_factory = value.default_factory
        return changed
    changed = copy.copy(value)
    extra = getattr(changed, "__pydantic_extra__", None) or {}
    for name, part in zip(fields, parts, strict=True):
        if name in extra:
            extra[name] = part
        else:
            object.__setattr__(changed, name, part)
    return changed


def with_data_urls(value: Any) -> Any:
    """A copy with a data URL for any bytes that are not UTF-8; or the value, if it has none."""
    if isinstance(value, bytes | bytearray) and value.decode(errors="ignore").encode() != value:
        return _DATA_URL.encode() + binascii.b2a_base64(value, newline=False)
    if isinstance(value, Iterator):
        raise ValueError("the first try at writing it may have used it up")
    parts = parts_of(value)
    changed = [with_data_urls(part) for part in parts]
    same = all(new is old for new, old in zip(changed, parts, strict=True))
    return value if same else with_parts(value, changed)


def from_data_urls(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_DATA_URL):
        with contextlib.suppress(ValueError):  # It may be text that only looks like one.
            return binascii.a2b_base64(value.removeprefix(_DATA_URL))
    parts = [from_data_urls(part) for part in parts_of(value)]
    return with_parts(value, parts) if parts else value
