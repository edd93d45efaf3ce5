"""Items as bytes to hash: the same in every process, and however they are cut into batches."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import SchemaSerializer, core_schema, to_json

from tenure._util import codec, stored_json
from tenure._util.text import digest
from tenure.errors import Misuse

_UNPACK = SchemaSerializer(core_schema.any_schema())


def fingerprint(items: list[Any]) -> bytes:
    try:
        text = _as_json(items)
        # Only a bracket that is not a row's own can be a set's, so flat rows go no further.
        brackets = text.count(b"[") - 1
        if brackets and brackets > sum(isinstance(item, list | tuple) for item in items):
            text = _as_json([_with_sorted_sets(item) for item in items])
        return text[1:-1] + b","
    except ValueError:
        if len(items) > 1:
            return b"".join(fingerprint([item]) for item in items)
    try:
        return stored_json.dump(items[0]).encode() + b","  # escapes a lone surrogate
    except stored_json.Unstorable as error:
        raise Misuse(
            f"An item of the source {error}, so a resume could not check it. "
            "Yield plain data, or use a callable source with a cursor."
        ) from None


def item_digest(item: object) -> str:
    """Tells items apart by their values and types, whatever the order of their dicts and sets."""
    try:
        return codec.digest(item)
    except stored_json.Unstorable:  # A job's annotations accept more than the codec alone does.
        return json_digest(item)


def json_digest(item: object) -> str:
    """Like `item_digest`, but two items with the same JSON count as the same."""
    return digest(json.dumps(json.loads(fingerprint([item])[:-1]), sort_keys=True))


def _as_json(value: Any) -> bytes:
    return to_json(value, bytes_mode="hex", fallback=stored_json.plain)


def _with_sorted_sets(item: Any) -> Any:
    """A set's order differs from process to process."""
    found = False

    def in_order(value: Any) -> Any:
        nonlocal found
        if isinstance(value, set | frozenset):
            found = True
            return sorted(map(in_order, value), key=_as_json)
        if isinstance(value, dict):
            return {key: in_order(each) for key, each in value.items()}
        return list(map(in_order, value)) if isinstance(value, list | tuple) else value

    ordered = in_order(_UNPACK.to_python(item))
    return ordered if found else item
