"""Numbers, durations and times as people type them. What could mean two things is refused.

Each function raises `ValueError` for text that it does not take.
"""

from __future__ import annotations

import json
import math
import re
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_AMOUNT = re.compile(r"(\d+\.?\d*|\.\d+) ?([a-z]+),? *(?:and )?", re.ASCII)
_UNITS = {
    name: unit
    for unit, names in {
        "weeks": "w week weeks",
        "days": "d day days",
        "hours": "h hr hrs hour hours",
        "minutes": "m min mins minute minutes",
        "seconds": "s sec secs second seconds",
        "milliseconds": "ms",
    }.items()
    for name in names.split()
}
_CLOCK = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)? ?(?:([ap])\.?m\.?)? ?(Z|UTC|[+-].+)?", re.I
)
DURATIONS = TypeAdapter(timedelta)


def number(text: str) -> float:
    if not _NUMBER.fullmatch(text) or not math.isfinite(found := float(text)):
        raise ValueError("not a number")
    return found


def duration(text: str) -> timedelta:
    """`90`, `1h 30m`, `2 days`, `1:30:00` or `PT90S`. Not `1:30`, which may be hours or minutes."""
    sign, rest = (-1, text[1:]) if text.startswith("-") else (1, text)
    try:
        if _NUMBER.fullmatch(text):
            return timedelta(seconds=number(text))
        if rest.startswith("P"):
            return DURATIONS.validate_python(text)
        if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", rest):
            hours, minutes, seconds = map(float, clock.groups())
            return sign * timedelta(hours=hours, minutes=minutes, seconds=seconds)
        rest, total = rest.lower(), timedelta()
        while (part := _AMOUNT.match(rest)) and part[2] in _UNITS:
            total += timedelta(**{_UNITS[part[2]]: float(part[1])})
            if not (rest := rest[part.end() :]):
                return sign * total
    except OverflowError:
        raise ValueError("too long") from None
    raise ValueError("not a duration")


def duration_text(value: timedelta) -> str:
    """The exact text from which `duration` gives this value."""
    minutes, rest = divmod(abs(value), timedelta(minutes=1))
    seconds = f"{rest.total_seconds():f}".rstrip("0").rstrip(".") or "0"
    parts = {"d": minutes // 1440, "h": minutes // 60 % 24, "min": minutes % 60, "s": seconds}
    text = " ".join(f"{n} {unit}" for unit, n in parts.items() if n not in (0, "0")) or "0 s"
    return f"-{text}" if value < timedelta() else text


def time_of_day(text: str) -> time:
    """`9:30`, `09:30:15` or `9 pm`, perhaps with a zone."""
    if not (found := _CLOCK.fullmatch(text)) or not (found[2] or found[3]):
        raise ValueError("not a time")
    hour, minutes, half, zone = int(found[1]), found[2] or ":00", found[3], found[4] or ""
    if half:
        if not 1 <= hour <= 12:
            raise ValueError("not an hour of half a day")
        hour = hour % 12 + (12 if half in "pP" else 0)
    return time.fromisoformat(f"{hour:02}{minutes}{'Z' if zone.isalpha() else zone}")


def moment(text: str, *, in_utc: bool = True) -> datetime:
    """A date as `2027-03-01`, and perhaps a time. With `in_utc`, the default zone is UTC."""
    if not (found := re.fullmatch(r"(\d{4})-(\d\d?)-(\d\d?)(?:(?:T|,? +)(.+))?", text)):
        raise ValueError("not a date")
    day = datetime(int(found[1]), int(found[2]), int(found[3]))
    whole = datetime.combine(day, time_of_day(found[4])) if found[4] else day
    return whole.replace(tzinfo=UTC) if in_utc and whole.tzinfo is None else whole


def exact_json(text: str) -> Any:
    """JSON in which each number with a fraction is a `Decimal`, so that none is rounded yet."""
    return _loaded(text, Decimal)


class Rounded(ValueError):
    """A number has more digits than a float keeps."""


def plain_json(text: str) -> Any:
    """For a value whose type is not known. Raises `Rounded` rather than change a number."""

    def as_float(digits: str) -> float:
        if Decimal(repr(found := number(digits))) != Decimal(digits):
            raise Rounded(digits)
        return found

    return _loaded(text, as_float)


def _loaded(text: str, parse_float: Any) -> Any:
    try:
        # `number` refuses NaN and Infinity, which only Python's parser takes.
        return json.loads(text, parse_float=parse_float, parse_constant=number)
    except (RecursionError, ArithmeticError):
        raise ValueError("nested too deeply, or too large") from None
