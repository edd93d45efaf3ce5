"""When a silent worker counts as lost."""

from __future__ import annotations


def is_lost(
    *, silent: float, present: bool, lease: float, healthy_for: float, absent_after: float
) -> bool:
    """`silent` is the age of its last beat, and `healthy_for` the time since the last outage."""
    if silent > healthy_for:
        # An outage takes the locks and the beats of live workers too.
        return healthy_for > lease
    return silent > lease or (not present and silent > absent_after)
