"""When a silent worker counts as lost."""

from __future__ import annotations

ABSENT_AFTER = 2.0
"""Seconds without a beat after which a worker without its presence lock is lost."""


def is_lost(*, silent: float, present: bool, lease: float, calm: float) -> bool:
    """`silent` is the age of its last beat; `calm`, the time since the last database outage."""
    if silent > calm:
        # An outage takes the locks and the beats of live workers too.
        return calm > lease
    return silent > lease or (not present and silent > ABSENT_AFTER)
