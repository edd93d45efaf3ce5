"""When a silent worker counts as lost."""

from __future__ import annotations


def is_lost(
    *, silent: float, present: bool, lease: float, calm: float, absent_after: float
) -> bool:
    """`silent` is the age of its last beat; `calm`, the time since the last database outage."""
    if silent > calm:
        # An outage takes the locks and the beats of live workers too.
        return calm > lease
    return silent > lease or (not present and silent > absent_after)
