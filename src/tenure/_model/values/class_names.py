"""What a stored value calls a class, and how that class is found again without importing it."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PosixPath, PurePath, PurePosixPath
from typing import Any
from uuid import UUID

_USUAL = {
    kind.__name__: kind
    for kind in (
        *(type(None), bool, int, float, str, bytes, list, tuple, deque, dict, set, frozenset),
        *(Decimal, UUID, time, timedelta, Path, PosixPath, PurePath, PurePosixPath),
        *datetime.__mro__[-3:-1],  # `datetime` and `date`, even while freezegun replaces them
    )
}


def name_of(kind: type) -> str:
    if _USUAL.get(kind.__name__) is kind:
        return kind.__name__
    module = kind.__module__
    if module == "__main__":  # Another process imports this script by its name.
        main = sys.modules[module]
        module = main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "")).stem
    return f"{module}:{kind.__qualname__}"


def find(name: str, schema: Any) -> type:
    """Raises `LookupError`. The classes in an annotation's schema are found even if they moved."""
    if name in _USUAL:
        return _USUAL[name]
    module, _, qualname = name.rpartition(":")  # Format 0002 stored no module.
    loaded: Any = sys.modules.get(module)
    for part in qualname.split("."):
        loaded = getattr(loaded, "__dict__", {}).get(part)
    annotated = [kind for kind in _classes_in(schema) if kind.__qualname__ == qualname]
    for kind in (*(kind for kind in annotated if name_of(kind) == name), loaded):
        if isinstance(kind, type):
            return kind
    # No attribute of a module leads to a class that was made in a function.
    found = [kind for kind in _subclasses(object, qualname) if name_of(kind) == name] or annotated
    if not found:
        raise LookupError(f"holds a {name}, a class that this process has not loaded")
    if len({(*getattr(kind, "_fields", ()), kind.__module__) for kind in found}) > 1:
        raise LookupError(f"holds a {name}, and several classes have that name")
    return found[-1]


def _classes_in(schema: Any) -> Iterator[type]:
    if isinstance(schema, type | Enum):
        yield schema if isinstance(schema, type) else type(schema)
    elif isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _classes_in(part)


def _subclasses(base: type, qualname: str) -> Iterator[type]:
    kind: type
    for kind in type.__subclasses__(base):
        if kind.__base__ is base:
            yield from [kind] if kind.__qualname__ == qualname else []
            yield from _subclasses(kind, qualname)
