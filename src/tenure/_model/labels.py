"""A run's `meta` and `tags`: their limits, and how they are stored."""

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
    """Returns a copy of `meta`. Errors never quote it, because it is private."""
    if not isinstance(meta, Mapping):
        raise InvalidArguments(f"meta must be a dict, not a {type(meta).__name__}.")
    try:
        return dict(codec.load(codec.dump(dict(meta), META_LIMIT))) if meta else {}
    except stored_json.Unstorable as error:
        raise InvalidArguments(f"meta {error}.") from None


def checked_tags(tags: str | Iterable[str]) -> list[str]:
    """Returns the tags sorted, without duplicates."""
    if isinstance(tags, Mapping) or not isinstance(tags, Iterable):
        raise invalid("tags", tags, "a list of strings")
    found: set[str] = set()
    for tag in [tags] if isinstance(tags, str) else tags:
        found.add(checked(tag, "A tag"))
        if len(found) > TAGS_LIMIT:
            raise InvalidArguments(f"There are too many tags; the limit is {TAGS_LIMIT}.")
    return sorted(found)


def stored_meta(meta: Mapping[str, Any]) -> str | None:
    return codec.dump(meta) if meta else None


def meta_of(column: str | None) -> dict[str, Any]:
    """Raises `Unreadable`."""
    return dict(codec.load(column)) if column else {}


def united(*columns: str | None) -> tuple[str, ...] | None:
    """The tags in all of these columns, or `None` if they are too many for one run."""
    found = {tag for column in columns for tag in tags_of(column)}
    return tuple(sorted(found)) if len(found) <= TAGS_LIMIT else None


def tags_of(column: str | None) -> tuple[str, ...]:
    return tuple(json.loads(column)) if column else ()
