"""What a run can wait for."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from tenure._model.values.stored_json import compact
from tenure._util.text import cleaned
from tenure._util.units import instant

LEVELS_LIMIT = 20
CHILDREN_LIMIT = 1_000_000
SIGNALS_LIMIT = 1_000
SIGNAL_SIZE_LIMIT = 1_000_000

CHILD_NEEDS_REVIEW = "child_needs_review"
"""The `reason` of a waiting run while one of its descendants needs review."""

Marker = Literal["children", "map", "room", "signal", "time", "line", "end"]
"""A run's `waiting` column. With `end`, its outcome is chosen and its children have yet to end."""


class Wait(NamedTuple):
    """One thing that a job asked for and did not find. Any one of a run's waits wakes it."""

    kind: Literal["children", "map", "room", "signal", "time"]
    """`room` is for a map that has no child under way, and whose job's backlog is full."""
    name: str = ""
    until: int | None = None
    """The time that is waited for, a signal's timeout, or when a map looks for room again."""
    children: Sequence[str] = ()
    """The ids of the children, all of which must end."""
    tolerate: int | None = None
    """How many children of a map may end without completing."""
    unwatched: int = 0
    """How many more children are joined. The job looks at those once `children` have ended."""
    signals_seen: int = 0
    """How many signals the run had. Any further one wakes it, in case of a rename."""


def dump(waits: Sequence[Wait]) -> str:
    return compact(waits)


def load(text: str | None) -> tuple[Wait, ...]:
    return tuple(Wait(*fields) for fields in json.loads(text or "[]"))


def earliest(times: Iterable[int | None]) -> int | None:
    return min((at for at in times if at is not None), default=None)


def describe(waits: Sequence[Wait]) -> str:
    """The run's message."""
    parts = [_describe(wait) for wait in waits[:3]]
    if len(waits) > 3:
        parts.append(f"for {len(waits) - 3:,} more")
    return cleaned(f"Waiting {', or '.join(parts)}.")


def _describe(wait: Wait) -> str:
    until = "" if wait.until is None else f"until {instant(wait.until):%Y-%m-%d %H:%M:%S} UTC"
    name = repr(cleaned(wait.name, 100))
    if wait.kind == "time":
        return f"{until} ({name})"
    if wait.kind == "signal":
        return f"for the signal {name} {until}".rstrip()
    if wait.kind in ("map", "room") and until:
        return f"for room under max_pending, to start more children of {name}"
    if wait.kind == "map":
        return f"for the children of {name}"
    if len(wait.children) == 1:
        return f"for its child {name}"
    return f"for {len(wait.children) + wait.unwatched:,} children"
