"""Items as bytes to hash: the same in every process, and however they are cut into batches."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import SchemaSerializer, core_schema, to_json, to_jsonable_python

from tenure._model.values import codec, stored_json
from tenure._util.text import digest
from tenure.errors import Misuse

_UNPACK = SchemaSerializer(core_schema.any_schema())


def fingerprint(items: list[Any]) -> bytes:
    try:
        text = _as_json(items)
        # A set is written as a list. If the only lists are the rows themselves, there is no set.
        brackets = text.count(b"[") - 1
        if brackets and brackets > sum(isinstance(item, list | tuple) for item in items):
            text = _as_json([_with_sorted_sets(item) for item in items])
        return text[1:-1] + b","
    except ValueError:
        if len(items) > 1:
            return b"".join(fingerprint([item]) for item in items)
    try:
        # This way escapes a lone surrogate.
        return stored_json.compact(to_jsonable_python(items[0], fallback=_plain)).encode() + b","
    except (ValueError, RecursionError) as cause:
        error = cause if isinstance(cause, stored_json.Unstorable) else "cannot be written as JSON"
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
    return to_json(value, bytes_mode="hex", fallback=_plain)


def _plain(value: object) -> object:
    """What pydantic cannot serialise by itself but a source often holds, such as a database row."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    raise stored_json.Unstorable(f"holds a {type(value).__name__}, which JSON cannot store")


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
