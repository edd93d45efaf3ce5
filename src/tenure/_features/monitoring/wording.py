"""Wording that reports share. The command line imports it for `--help`, so it needs no database."""

import math
import shlex


def span(seconds: float) -> str:
    """A length of time, in the one unit that suits it."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size):,} {unit}"
    return f"{math.ceil(seconds)} s"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def command(words: str, name: str) -> str:
    """A command line that ends in a user's text, quoted so that it is safe to paste."""
    end_of_options = "-- " if name.startswith("-") else ""
    return f"tenure {words} {end_of_options}{shlex.quote(name)}"
