"""Numbers, times and values as the pages show them."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from tenure._features.monitoring import failures, wording
from tenure._features.monitoring.overview import COUNT_CAP

SHOWN = 20_000
"""How many characters of one value a page shows. The API has the rest."""


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 59.5:
        return f"{seconds:.1f}".removesuffix(".0") + " s" if seconds < 10 else f"{seconds:.0f} s"
    whole = round(seconds)
    for size, unit, part, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "min")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size:,} {unit}" + (f" {rest} {part_unit}" if rest else "")
    return f"{whole // 60} min" + (f" {whole % 60} s" if whole % 60 else "")


def roughly(seconds: float) -> str:
    """In one unit, and at least a second."""
    return " ".join(duration(max(1, round(seconds))).split()[:2])


def relative(seconds_ago: float) -> str:
    if abs(seconds_ago) < 1:
        return "just now"
    return f"{roughly(seconds_ago)} ago" if seconds_ago > 0 else f"in {roughly(-seconds_ago)}"


def number(value: int) -> str:
    return f"{value:,}"


def capped(count: int) -> str:
    return f"{COUNT_CAP:,}+" if count >= COUNT_CAP else f"{count:,}"


def words(code: str) -> str:
    return code.replace("_", " ")


def pretty(value: Any) -> str:
    return clipped(json.dumps(value, indent=2, ensure_ascii=False))


def clipped(text: str) -> str:
    return text if len(text) <= SHOWN else f"{text[:SHOWN]}\n… ({len(text) - SHOWN:,} more)"


def one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def shortened(text: str) -> str:
    """For a cell of a table."""
    return text if len(text) <= 200 else f"{text[:199]}…"


def counted(count: int, noun: str, cap: float = math.inf) -> str:
    return f"{count:,}+ {noun}s" if count >= cap else wording.counted(count, noun)


def around_ids(text: str) -> list[str]:
    """The text in pieces, of which every second one is a run's id."""
    return re.split(r"\b([0-9a-f]{26})\b", text)


def brief(message: str) -> str:
    """Without the sentence that tells an owner where an operator should look."""
    return re.sub(r" An operator can see it under run \w+\.", "", message)


def failure_count(count: int) -> str:
    return counted(count, "run", failures.COUNT_CAP)


FILTERS = {
    f.__name__: f
    for f in (
        duration,
        roughly,
        relative,
        number,
        capped,
        counted,
        failure_count,
        words,
        pretty,
        one_line,
        shortened,
        around_ids,
        brief,
    )
} | {"as_json": json.dumps}
