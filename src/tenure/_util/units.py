"""Durations, instants, sizes, rates and addresses, as users write them and as they are stored."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

from tenure._util.base_errors import InvalidArguments

Duration = float | timedelta

SECOND = 1_000_000
"""Stored times and durations are whole microseconds."""
FOREVER = 100 * 365 * 86400.0
"""Longer durations are cut to this, so that every sum stays a valid time."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = (
    (end.replace(tzinfo=UTC) - _EPOCH) // timedelta(microseconds=1)
    for end in (datetime.min, datetime.max)
)
_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


def invalid(name: str, value: object, expected: str) -> Exception:
    return InvalidArguments(f"{name} must be {expected}, not {value!r:.80}.")


def seconds(value: Duration, name: str, *, positive: bool = False) -> float:
    amount = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise invalid(name, value, "a number of seconds or a timedelta")
    if not (amount > 0 if positive else amount >= 0):
        raise invalid(name, value, "more than zero" if positive else "zero or more")
    # Less than a microsecond would be stored as zero, which often means none at all.
    return float(amount and min(max(amount, 1 / SECOND), FOREVER))


def whole(value: int, name: str, low: int, high: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise invalid(name, value, f"a whole number from {low:,} to {high:,}")
    return int(value)


def micros(duration: float) -> int:
    return round(duration * SECOND)


def stamp(value: datetime, name: str) -> int:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise invalid(name, value, "a datetime with a time zone")
    return (value - _EPOCH) // timedelta(microseconds=1)


def showable_stamp(value: datetime, name: str) -> int:
    """`stamp`, for a time that is read back. Refuses one that `datetime` cannot hold in UTC."""
    if not _FIRST <= (stored := stamp(value, name)) <= _LAST:
        raise invalid(name, str(value), "a time within the years 1 to 9999 in UTC")
    return stored


def instant(stored: int) -> datetime:
    """Earlier releases stored times past the calendar's ends. Those are read as the nearest end."""
    return _EPOCH + timedelta(microseconds=min(max(stored, _FIRST), _LAST))


def size(value: int | str, name: str) -> int:
    if not isinstance(value, str):
        return whole(value, name, 1, 2**62)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])(i?))?B?\s*", value, re.IGNORECASE)
    power = " KMGT".index((match[2] or " ").upper()) if match else 0
    amount = float(match[1]) * (1024 if match[3] else 1000) ** power if match else 0
    if not 1 <= amount <= 2**62:
        raise invalid(name, value, 'a number of bytes, or a size such as "512MB"')
    return int(amount)


def address(text: str, name: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
        raise invalid(name, text, "a port, or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def rate(value: str) -> tuple[int, float]:
    """`"100/minute"` or `"5/10 seconds"` as a number of starts and a period."""
    pattern = r"\s*([1-9]\d{0,8})\s*/\s*([1-9]\d{0,3})?\s*(second|minute|hour|day)s?\s*"
    match = re.fullmatch(pattern, value) if isinstance(value, str) else None
    if not match:
        raise invalid("rate", value, 'like "100/minute" (per second, minute, hour or day)')
    return int(match[1]), int(match[2] or 1) * _PERIODS[match[3]]
