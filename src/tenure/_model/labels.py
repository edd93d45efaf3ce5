"""A run's `meta` and `tags`: their limits, and how they are stored.

`meta` shares the `context` column with the trace. So a claim reads it with no more work, and a
worker of any release purges it together with the arguments.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from tenure._model.values import codec, stored_json
from tenure._util.text import checked
from tenure._util.units import invalid
from tenure.errors import InvalidArguments

META_LIMIT = 16 * 1024
TAGS_LIMIT = 20


def checked_meta(meta: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of it. No error quotes it, as it is private."""
    if not isinstance(meta, Mapping):
        raise InvalidArguments(f"meta must be a dict, not a {type(meta).__name__}.")
    try:
        return dict(codec.load(codec.dump(dict(meta), META_LIMIT))) if meta else {}
    except stored_json.Unstorable as error:
        raise InvalidArguments(f"meta {error}.") from None


def checked_tags(tags: str | Iterable[str]) -> list[str]:
    """Sorted, and each of them once."""
    if isinstance(tags, Mapping) or not isinstance(tags, Iterable):
        raise invalid("tags", tags, "a list of strings")
    found: set[str] = set()
    for tag in [tags] if isinstance(tags, str) else tags:
        found.add(checked(tag, "A tag"))
        if len(found) > TAGS_LIMIT:
            raise InvalidArguments(f"There are too many tags; the limit is {TAGS_LIMIT}.")
    return sorted(found)


def context_of(trace: str | None, meta: Mapping[str, Any]) -> str | None:
    if not meta:
        return trace
    return stored_json.compact({**json.loads(trace or "{}"), "meta": codec.dump(meta)})


def meta_of(context: str | None) -> dict[str, Any]:
    """Raises `Unreadable`."""
    meta = json.loads(context).get("meta", {}) if context else {}
    return dict(codec.load(meta) if isinstance(meta, str) else meta)


def trace_of(context: str | None) -> str | None:
    carrier = {name: text for name, text in json.loads(context or "{}").items() if name != "meta"}
    return json.dumps(carrier) if carrier else None


def united(*columns: str | None) -> tuple[str, ...] | None:
    """The tags in all of these columns, or `None` if they are too many for one run."""
    found = {tag for column in columns for tag in tags_of(column)}
    return tuple(sorted(found)) if len(found) <= TAGS_LIMIT else None


def tags_of(column: str | None) -> tuple[str, ...]:
    return tuple(json.loads(column)) if column else ()
