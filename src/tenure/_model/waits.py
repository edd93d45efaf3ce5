"""The limits on trees, signals and messages, and the words that mark a waiting run."""

from __future__ import annotations

from collections.abc import Iterable

LEVELS_LIMIT = 20
CHILDREN_LIMIT = 1_000_000
SIGNALS_LIMIT = 1_000
SIGNAL_SIZE_LIMIT = 1_000_000
UNREAD_LIMIT = 10_000
MESSAGE_SIZE_LIMIT = 1_000_000
RACE_LIMIT = 1_000

CHILD_NEEDS_REVIEW = "child_needs_review"
"""The `reason` of a waiting run while one of its descendants needs review."""

Marker = str
"""A run's `waiting` column: the kind of its first wait, or one of two other words.

With `line`, the run waits for its key. With `end`, its end is chosen but its children live on.
"""


def earliest(times: Iterable[int | None]) -> int | None:
    return min((at for at in times if at is not None), default=None)
