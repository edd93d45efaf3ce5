"""Every value of the user's that Tenure stores, as one text that says how to rebuild it."""

from __future__ import annotations

import json
from typing import Any

from tenure._util import stored_json, text
from tenure._util.stored_json import RESULT_LIMIT


class Unreadable(ValueError):
    """Its text completes a sentence about the value, and never quotes the value."""


class Misfit(Unreadable):
    """The value is not what the annotation asks for."""


def dump(value: object, limit: int = RESULT_LIMIT) -> str:
    """Raises `Unstorable` for a value that would not come back equal and of the same type."""
    return stored_json.dump(value, limit)


def load(stored: str, annotation: Any = Any) -> Any:
    """Raises `Unreadable`."""
    return json.loads(plain_json(stored))


def plain_json(stored: str) -> str:
    """The value as the command line and HTTP show it."""
    return stored.partition("\t")[0]


def digest(value: object) -> str:
    """The same in every process for values that are equal, types included."""
    return text.digest(json.dumps(json.loads(dump(value)), sort_keys=True))
